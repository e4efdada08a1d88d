//! Gateway keys, of which only a hash is kept.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use ring::digest::{SHA256, digest};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use toolgate_model::{Grant, Key, Role, Rotation};
use toolgate_wire::{Error, Reason};

use super::{Kind, RegistryRow, Snapshot};
use crate::db::{damaged, from_json};
use crate::{Editor, Store};

/// The id of the key that `TOOLGATE_ADMIN_KEY` sets.
pub const ADMIN_KEY_ID: &str = "key_admin";

const UNKNOWN_KEY: &str = "The key is not valid here: it is mistyped, revoked or another gateway's. An admin makes one \
    with `toolgate keys create`, and starting the gateway with TOOLGATE_ADMIN_KEY replaces a lost admin key.";

pub(crate) type Hash = [u8; 32];

#[derive(Clone)]
pub(crate) struct Hashed {
    pub key: Arc<Key>,
    pub hash: Hash,
    /// The secrets that it had before it was rotated, each with the end of its grace.
    pub retired: Vec<(Hash, Timestamp)>,
}

/// What one secret opens.
#[derive(Clone)]
pub(crate) struct Access {
    key: Arc<Key>,
    grace_ends_at: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
struct StoredKey {
    sha256: String,
    grant: Grant,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    retired: Vec<(String, Timestamp)>,
}

impl Hashed {
    pub fn decode(id: String, body: &[u8]) -> Result<Self, Error> {
        let StoredKey { sha256, grant, retired } = from_json(body)?;
        let parse = |text: String| hex::FromHex::from_hex(text).map_err(damaged);
        let retired =
            retired.into_iter().map(|(hash, until)| Ok((parse(hash)?, until))).collect::<Result<_, Error>>()?;
        Ok(Self { key: Arc::new(Key { id, grant }), hash: parse(sha256)?, retired })
    }

    pub fn secrets(&self) -> impl Iterator<Item = (Hash, Access)> {
        let all = [(self.hash, None)].into_iter().chain(self.retired.iter().map(|(hash, until)| (*hash, Some(*until))));
        all.map(|(hash, grace_ends_at)| (hash, Access { key: self.key.clone(), grace_ends_at }))
    }
}

impl Store {
    /// The time that a comparison of hashes takes says nothing about the key.
    pub fn authenticate(&self, presented: &str) -> Result<Arc<Key>, Error> {
        let (registry, hash) = (&self.shared().registry, hash(presented));
        if let Some(admin) = registry.admin.load().as_ref().filter(|admin| admin.hash == hash) {
            return Ok(admin.key.clone());
        }
        let access = registry.snapshot().keys_by_hash.get(&hash).cloned();
        let Access { key, grace_ends_at } = access.ok_or_else(|| Error::new(Reason::Unauthorized, UNKNOWN_KEY))?;
        match grace_ends_at.filter(|end| *end <= Timestamp::now()) {
            Some(end) => {
                let message =
                    format!("The key was rotated, and this secret stopped working at {end:.0}. Use its new one.");
                Err(Error::new(Reason::Unauthorized, message))
            }
            None => key.check_not_expired().map(|()| key),
        }
    }

    /// The key from the environment, if there is one, then the stored ones from oldest to newest.
    pub fn keys(&self) -> Vec<Arc<Key>> {
        let (admin, snapshot) = (self.shared().registry.admin.load(), self.shared().registry.snapshot());
        admin.as_deref().into_iter().chain(snapshot.keys.values()).map(|hashed| hashed.key.clone()).collect()
    }

    pub fn key(&self, id: &str) -> Option<Arc<Key>> {
        self.hashed(id).map(|hashed| hashed.key)
    }

    /// A signature that every node makes alike, for as long as the key exists and has the same secret.
    pub fn sign_as(&self, key_id: &str, message: &str) -> Option<String> {
        Some(self.shared().registry.cipher.sign(&[&hex::encode(self.hashed(key_id)?.hash), message]))
    }

    fn hashed(&self, id: &str) -> Option<Hashed> {
        let registry = &self.shared().registry;
        match id {
            ADMIN_KEY_ID => registry.admin.load().as_deref().cloned(),
            _ => registry.snapshot().keys.get(id).cloned(),
        }
    }

    /// Makes sure that some admin key works. Returns its secret if one had to be made.
    pub async fn ensure_admin(&self, from_environment: Option<&SecretString>) -> Result<Option<SecretString>, Error> {
        let admin = |name: &str| Grant { name: name.into(), role: Role::Admin, ..Grant::default() };
        // A variable that is set but blank must not make the empty string a key.
        if let Some(secret) = from_environment.map(|key| key.expose_secret().trim()).filter(|key| !key.is_empty()) {
            let key = Arc::new(Key { id: ADMIN_KEY_ID.into(), grant: admin("TOOLGATE_ADMIN_KEY") });
            self.shared().registry.admin.store(Some(Arc::new(Hashed { key, hash: hash(secret), retired: Vec::new() })));
            return Ok(None);
        }
        let works = |stored: &Hashed| stored.key.is_admin() && stored.key.check_not_expired().is_ok();
        self.editor(None)
            .change(move |latest, _| match latest.keys.values().any(works) {
                true => Ok((None, Vec::new())),
                false => mint(new_id(), admin("admin"), Vec::new()).map(|((_, secret), rows)| (Some(secret), rows)),
            })
            .await
    }
}

/// A key with its secret, which can never be read again.
type Minted = (Arc<Key>, SecretString);

impl Editor {
    pub async fn create_key(&self, grant: Grant) -> Result<Minted, Error> {
        grant.check()?;
        self.change(|latest, _| {
            grant.environment.iter().try_for_each(|name| latest.definitions.check_environment(name))?;
            mint(new_id(), grant, Vec::new())
        })
        .await
    }

    /// Gives the key a new secret. Its id stays, and with that its runs, budget, conversations and idempotency keys.
    pub async fn rotate_key(&self, id: &str, rotation: Rotation) -> Result<Minted, Error> {
        self.refuse_the_variables_key(id, "rotate")?;
        let id = id.to_owned();
        self.change(move |latest, _| {
            let (Hashed { key, hash, retired }, now) = (find(latest, &id)?, Timestamp::now());
            let grant = rotation.apply(key)?;
            let grace_ends_at = now + SignedDuration::from_secs(rotation.grace_seconds.unwrap_or(0).into());
            // No earlier secret outlasts this one, so a rotation with no grace ends them all.
            let earlier =
                retired.iter().filter(|(_, end)| *end > now).map(|(hash, end)| (hash, grace_ends_at.min(*end)));
            let retired = earlier.chain([(hash, grace_ends_at)]).map(|(hash, end)| (hex::encode(hash), end));
            mint(id, grant, retired.collect())
        })
        .await
    }

    pub async fn revoke_key(&self, id: &str) -> Result<(), Error> {
        self.refuse_the_variables_key(id, "revoke")?;
        let id = id.to_owned();
        self.change(move |latest, _| find(latest, &id).map(|_| ((), vec![RegistryRow::deleted(Kind::Key, &id)]))).await
    }

    fn refuse_the_variables_key(&self, id: &str, verb: &str) -> Result<(), Error> {
        if id == ADMIN_KEY_ID && self.key(id).is_some() {
            let message =
                format!("This key is set by TOOLGATE_ADMIN_KEY. To {verb} it, change that variable and restart.");
            return Err(Error::new(Reason::Conflict, message));
        }
        Ok(())
    }
}

fn find<'a>(latest: &'a Snapshot, id: &str) -> Result<&'a Hashed, Error> {
    latest.keys.get(id).ok_or_else(|| Error::new(Reason::NotFound, format!("There is no key with the id `{id}`.")))
}

fn new_id() -> String {
    format!("key_{:014x}{:08x}", Timestamp::now().as_microsecond(), rand::random::<u32>())
}

fn mint(id: String, grant: Grant, retired: Vec<(String, Timestamp)>) -> Result<(Minted, Vec<RegistryRow>), Error> {
    let secret = format!("tg_{}", hex::encode(rand::random::<[u8; 24]>()));
    let stored = StoredKey { sha256: hex::encode(hash(&secret)), grant, retired };
    let document = RegistryRow::new(Kind::Key, &id, Some(&stored))?;
    Ok(((Arc::new(Key { id, grant: stored.grant }), secret.into()), vec![document]))
}

fn hash(secret: &str) -> Hash {
    digest(&SHA256, secret.as_bytes()).as_ref().as_chunks().0[0]
}
