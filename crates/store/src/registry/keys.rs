//! Gateway keys, of which only a hash is kept.

use std::sync::Arc;

use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use toolgate_model::{Grant, Key, Role};
use toolgate_wire::{Error, Reason};

use super::{Kind, RegistryRow};
use crate::Store;
use crate::db::{damaged, from_json};

/// The id of the key that `TOOLGATE_ADMIN_KEY` sets.
pub const ADMIN_KEY_ID: &str = "key_admin";

pub(crate) type Hash = [u8; 32];

#[derive(Clone)]
pub(crate) struct Hashed {
    pub key: Arc<Key>,
    pub hash: Hash,
}

#[derive(Serialize, Deserialize)]
struct StoredKey {
    sha256: String,
    grant: Grant,
}

impl Hashed {
    pub fn decode(id: String, body: &[u8]) -> Result<Self, Error> {
        let StoredKey { sha256, grant } = from_json(body)?;
        Ok(Self { key: Arc::new(Key { id, grant }), hash: hex::FromHex::from_hex(sha256).map_err(damaged)? })
    }
}

impl Store {
    /// The time that a comparison of hashes takes says nothing about the key.
    pub fn authenticate(&self, presented: &str) -> Option<Arc<Key>> {
        let (registry, hash) = (&self.shared().registry, hash(presented));
        match &*registry.admin.load() {
            Some(admin) if admin.hash == hash => Some(admin.key.clone()),
            _ => registry.snapshot().keys_by_hash.get(&hash).cloned(),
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

    /// The secret is returned here and can never be read again.
    pub async fn create_key(&self, grant: Grant) -> Result<(Arc<Key>, SecretString), Error> {
        grant.check()?;
        self.change(|latest, _| {
            grant.environment.iter().try_for_each(|name| latest.definitions.check_environment(name))?;
            mint(grant).map(|(key, secret, document)| ((key, secret), vec![document]))
        })
        .await
    }

    pub async fn revoke_key(&self, id: &str) -> Result<(), Error> {
        if id == ADMIN_KEY_ID && self.key(id).is_some() {
            let message = "This key is set by TOOLGATE_ADMIN_KEY. To revoke it, change that variable and restart.";
            return Err(Error::new(Reason::Conflict, message));
        }
        let id = id.to_owned();
        self.change(move |latest, _| match latest.keys.contains_key(&id) {
            true => Ok(((), vec![RegistryRow::deleted(Kind::Key, &id)])),
            false => Err(Error::new(Reason::NotFound, format!("There is no key with the id `{id}`."))),
        })
        .await
    }

    /// Sees to it that some admin key exists. Returns its secret if one had to be made.
    pub async fn ensure_admin(&self, from_environment: Option<&SecretString>) -> Result<Option<SecretString>, Error> {
        let admin = |name: &str| Grant { name: name.into(), role: Role::Admin, ..Grant::default() };
        // A variable that is set but blank must not make the empty string a key.
        if let Some(secret) = from_environment.map(|key| key.expose_secret().trim()).filter(|key| !key.is_empty()) {
            let key = Arc::new(Key { id: ADMIN_KEY_ID.into(), grant: admin("TOOLGATE_ADMIN_KEY") });
            self.shared().registry.admin.store(Some(Arc::new(Hashed { key, hash: hash(secret) })));
            return Ok(None);
        }
        self.change(move |latest, _| match latest.keys.values().any(|stored| stored.key.is_admin()) {
            true => Ok((None, Vec::new())),
            false => mint(admin("admin")).map(|(_, secret, document)| (Some(secret), vec![document])),
        })
        .await
    }
}

fn mint(grant: Grant) -> Result<(Arc<Key>, SecretString, RegistryRow), Error> {
    let id = format!("key_{:014x}{:08x}", Timestamp::now().as_microsecond(), rand::random::<u32>());
    let secret = format!("tg_{}", hex::encode(rand::random::<[u8; 24]>()));
    let stored = StoredKey { sha256: hex::encode(hash(&secret)), grant };
    let document = RegistryRow::new(Kind::Key, &id, Some(&stored))?;
    Ok((Arc::new(Key { id, grant: stored.grant }), secret.into(), document))
}

fn hash(secret: &str) -> Hash {
    digest(&SHA256, secret.as_bytes()).as_ref().as_chunks().0[0]
}
