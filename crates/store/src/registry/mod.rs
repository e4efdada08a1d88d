//! Definitions, keys and budgets: stored as documents, served from memory.
//!
//! Every change writes its documents under the next revision. A node catches up by applying the documents that are newer
//! than its snapshot, and takes in its own changes the same way.

mod changes;
mod definitions;
mod followers;
mod keys;
mod sign_outs;
mod snapshot;

use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption, Guard};
pub(crate) use followers::follow_until_closed;
pub use keys::ADMIN_KEY_ID;
pub(crate) use snapshot::{Kind, RegistryRow, Snapshot};
use toolgate_wire::Error;

use crate::cipher::Cipher;
use crate::db::{Database, Db};
use crate::{Editor, OpenError, audit};

pub(crate) struct Registry {
    cipher: Cipher,
    snapshot: ArcSwap<Snapshot>,
    /// The key from `TOOLGATE_ADMIN_KEY`, which is never stored.
    admin: ArcSwapOption<keys::Hashed>,
}

impl Registry {
    /// Makes revisions commit in their order, so that a node that has seen one has seen all before it.
    pub fn lock(db: &mut Db) -> Result<(), Error> {
        db.lock(0)
    }

    pub fn is_new(db: &mut Db) -> Result<bool, Error> {
        Ok(db.query("SELECT revision FROM documents LIMIT 1", &[])?.is_empty())
    }

    /// The first start leaves a sealed sample, so a wrong key shows before any secret depends on it.
    pub fn load(database: &Database, cipher: Cipher) -> Result<Self, OpenError> {
        let registry = Self::new(cipher);
        database.write(|db| {
            Registry::lock(db)?;
            match Self::fits(db, &registry.cipher)? {
                Some(fits) => fits.ok_or(OpenError::WrongKey)?,
                None => put(db, &[key_sample(&registry.cipher)?], 1)?,
            }
            Ok::<_, OpenError>(registry.refresh(db)?)
        })?;
        Ok(registry)
    }

    pub fn cipher(&self) -> &Cipher {
        &self.cipher
    }

    /// Whether the database's secrets are encrypted with this key. `None` if it has no key yet.
    pub fn fits(db: &mut Db, cipher: &Cipher) -> Result<Option<bool>, Error> {
        let kind = Kind::KeySample.as_str();
        let sample = db.texts("SELECT body FROM documents WHERE kind = ?1", &[kind.into()])?.pop();
        Ok(sample.map(|sample| cipher.open(&[kind], sample.as_bytes()).is_some()))
    }

    pub fn encrypt_again(db: &mut Db, old: Cipher, new: &Cipher) -> Result<(), Error> {
        let latest = Self::new(old).catch_up(db)?;
        let tools = latest.definitions.tools.iter().map(|(name, tool)| definitions::tool_row(name, Some(tool), new));
        put(db, &tools.chain([key_sample(new)]).collect::<Result<Vec<_>, _>>()?, latest.revision + 1)
    }

    fn new(cipher: Cipher) -> Self {
        Self { cipher, snapshot: ArcSwap::default(), admin: ArcSwapOption::empty() }
    }

    pub fn snapshot(&self) -> Guard<Arc<Snapshot>> {
        self.snapshot.load()
    }

    /// Takes in what other nodes have changed.
    pub fn refresh(&self, db: &mut Db) -> Result<Arc<Snapshot>, Error> {
        self.catch_up(db).inspect(|latest| self.publish(latest))
    }

    fn catch_up(&self, db: &mut Db) -> Result<Arc<Snapshot>, Error> {
        let mut snapshot = self.snapshot.load_full();
        let sql = "SELECT kind, name, body, revision FROM documents WHERE revision > ?1";
        let mut rows = db.query(sql, &[snapshot.revision.into()])?;
        // A flow comes before its versions, and those in their order.
        rows.sort_unstable_by(|a, b| a.0[..2].cmp(&b.0[..2]));
        for row in rows {
            let next = Arc::make_mut(&mut snapshot);
            let kind = Kind::parse(row.bytes(0)?)?;
            next.apply(kind, row.text(1)?, row.optional_bytes(2)?, &self.cipher)?;
            next.revision = next.revision.max(row.integer(3)?);
        }
        Ok(snapshot)
    }

    fn publish(&self, next: &Arc<Snapshot>) {
        self.snapshot.rcu(|current| Arc::clone(if next.revision > current.revision { next } else { current }));
    }
}

impl Editor {
    /// Decides on the latest state, with no other change in between on any node, and stores the documents decided on.
    /// Returns once every node serves them. The audit list gets an entry for each.
    pub(crate) async fn change<T: Send + 'static>(
        &self,
        decide: impl FnOnce(&Snapshot, &Cipher) -> Result<(T, Vec<RegistryRow>), Error> + Send + 'static,
    ) -> Result<T, Error> {
        let by = self.by.clone();
        let changed = self.with(move |shared| {
            let registry = &shared.registry;
            let (value, next) = shared.database.write(|db| {
                Registry::lock(db)?;
                let latest = registry.refresh(db)?;
                let (value, documents) = decide(&latest, &registry.cipher)?;
                put(db, &documents, latest.revision + 1)?;
                let next = registry.catch_up(db)?;
                audit::add(db, &changes::describe(by.as_deref(), &documents, &latest, &next)).map(|()| (value, next))
            })?;
            registry.publish(&next);
            Ok((value, next.revision))
        });
        let (value, revision) = changed.await?;
        self.wait_for_followers(revision).await;
        Ok(value)
    }
}

fn key_sample(cipher: &Cipher) -> Result<RegistryRow, Error> {
    let body = Some(cipher.seal(&[Kind::KeySample.as_str()], Vec::new())?.into_bytes());
    Ok(RegistryRow { kind: Kind::KeySample, name: String::new(), body })
}

fn put(db: &mut Db, documents: &[RegistryRow], revision: i64) -> Result<(), Error> {
    let sql = "INSERT INTO documents VALUES (?1, ?2, ?3, ?4)
               ON CONFLICT (kind, name) DO UPDATE SET body = excluded.body, revision = excluded.revision";
    let rows = documents.iter().map(|RegistryRow { kind, name, body }| {
        [kind.as_str().into(), name.into(), body.as_ref().into(), revision.into()]
    });
    db.each(sql, rows).map(drop)
}
