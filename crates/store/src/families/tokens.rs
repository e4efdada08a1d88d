//! The callback tokens of parked families. They are never written down, so only this node can use them.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use secrecy::SecretString;
use toolgate_model::{Checkpoint, Transition};
use toolgate_wire::Error;

use crate::db::Db;

const CHECKED_AT_ONCE: usize = 128;
/// A token is kept before the database names this node as its holder, so a new one is not checked.
const MIN_AGE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Tokens(Mutex<Held>);

#[derive(Default)]
struct Held {
    by_family: BTreeMap<Box<str>, (SecretString, Instant)>,
    last_checked: Box<str>,
}

impl Tokens {
    /// A token that was handed over meanwhile is newer, and stays.
    pub(super) fn keep_if_parked(&self, checkpoint: &Checkpoint) {
        if let Some(Transition::Park { token: Some(token), .. }) = &checkpoint.transition {
            let mut held = self.0.lock();
            held.by_family.entry(checkpoint.family.as_str().into()).or_insert((token.clone(), Instant::now()));
        }
    }

    pub(super) fn replace(&self, family: &str, token: SecretString) {
        self.0.lock().by_family.insert(family.into(), (token, Instant::now()));
    }

    pub(super) fn remove(&self, family: &str) -> Option<SecretString> {
        self.0.lock().by_family.remove(family).map(|(token, _)| token)
    }

    /// Checks the next few tokens, and forgets those whose family has ended or is another node's to continue.
    pub fn tidy(&self, db: &mut Db, node: i64) -> Result<(), Error> {
        let batch: Vec<Box<str>> = {
            let held = self.0.lock();
            let rest = held.by_family.range::<str, _>((Bound::Excluded(&*held.last_checked), Bound::Unbounded));
            rest.take(CHECKED_AT_ONCE).map(|(family, _)| family.clone()).collect()
        };
        let sql = "SELECT id FROM families WHERE id = ?1 AND (holder = ?2 OR node = ?2)";
        let found = db.each(sql, batch.iter().map(|family| [family.as_bytes().into(), node.into()]))?;
        let mut held = self.0.lock();
        for (family, found) in batch.iter().zip(found) {
            let is_old = held.by_family.get(family).is_some_and(|(_, since)| since.elapsed() > MIN_AGE);
            if found.rows.is_empty() && is_old {
                held.by_family.remove(family);
            }
        }
        held.last_checked = batch.get(CHECKED_AT_ONCE - 1).cloned().unwrap_or_default();
        Ok(())
    }
}
