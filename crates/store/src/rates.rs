//! `requestsPerMinute`: a sliding window in the database, so that it holds across nodes and restarts.
//!
//! For a busy key, a node counts a batch of starts at once and hands them out from memory. It gives back those that it
//! does not use. A batch is a small share of what the window has left, so near the limit starts are counted one by one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use toolgate_model::Key;
use toolgate_wire::{Error, Reason};

use crate::Store;
use crate::db::Db;
use crate::digest::key_label;
use crate::store::Shared;

const WINDOW_MS: i64 = 60_000;
/// How long the starts of a batch can be used.
const BATCH_MS: i64 = 250;
/// A batch is at most this part of the starts that the window has left.
const SHARE: i64 = 16;
/// A full window is asked about again this often, because another node may give starts back.
const FULL_MS: i64 = 1000;

/// What this node knows of each key's window. One request at a time goes to the database for a key.
#[derive(Default)]
pub(crate) struct Windows(Mutex<HashMap<i64, Arc<tokio::sync::Mutex<Known>>>>);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Known {
    /// When the database was asked, in milliseconds.
    asked: i64,
    /// How many starts that counted, and how many of those are unused.
    batch: i64,
    unused: i64,
    /// If the window was full, when it has room again.
    full_until: i64,
}

impl Store {
    pub(crate) async fn count_against_rate(&self, key: &Key) -> Result<(), Error> {
        let Some(limit) = key.grant.requests_per_minute else { return Ok(()) };
        let owner = key_label(&key.id);
        let known = self.shared().windows.0.lock().entry(owner).or_default().clone();
        let mut known = known.lock().await;
        let now = now_ms();
        let is_within = |span: i64| (0..span).contains(&(now - known.asked));
        let is_known = (known.unused > 0 && is_within(BATCH_MS)) || (now < known.full_until && is_within(FULL_MS));
        if !is_known {
            // Starts that may or may not have been given back must not be given back again.
            let before = std::mem::take(&mut *known);
            *known = self.write(move |db| count(db, owner, limit, before, now_ms)).await?;
        }
        if known.unused > 0 {
            known.unused -= 1;
            return Ok(());
        }
        let wait = Duration::from_millis((known.full_until - now_ms()).clamp(1, WINDOW_MS).unsigned_abs());
        let message = format!(
            "This key may start {limit} runs a minute (`requestsPerMinute`). Try again in {} s.",
            wait.as_secs_f64().ceil()
        );
        Err(Error::new(Reason::RateLimited, message).retry_after(wait))
    }
}

impl Windows {
    /// Forgets the keys that have gone quiet, and gives their unused starts back.
    pub fn tidy(&self, shared: &Shared) -> Result<(), Error> {
        let (now, mut unused) = (now_ms(), Vec::new());
        self.0.lock().retain(|owner, known| match Arc::get_mut(known).map(tokio::sync::Mutex::get_mut) {
            Some(known) if !(0..FULL_MS).contains(&(now - known.asked)) => {
                unused.extend((known.unused > 0).then_some((*owner, *known)));
                false
            }
            _ => true,
        });
        unused.into_iter().try_for_each(|(owner, known)| shared.database.write(|db| give_back(db, owner, known)))
    }
}

fn now_ms() -> i64 {
    Timestamp::now().as_millisecond()
}

fn give_back(db: &mut Db, owner: i64, known: Known) -> Result<(), Error> {
    let row = (known.unused > 0).then(|| [owner.into(), (known.asked / 1000).into(), known.unused.into()]);
    db.each("UPDATE starts SET runs = runs - ?3 WHERE owner = ?1 AND since = ?2", row).map(drop)
}

/// Counts a batch of starts, which is larger if the one `before` was used up in time. A key has a row for each second at
/// most, whatever its limit, and a row leaves the window with the latest of its starts.
fn count(db: &mut Db, owner: i64, limit: u32, before: Known, clock: impl Fn() -> i64) -> Result<Known, Error> {
    db.lock(owner)?;
    give_back(db, owner, before)?;
    let now = clock();
    // A start far in the future was counted while the clock was wrong, and would hold its place until then.
    db.execute(
        "DELETE FROM starts WHERE owner = ?1 AND (latest <= ?2 OR latest > ?3)",
        &[owner.into(), (now - WINDOW_MS).into(), (now + WINDOW_MS).into()],
    )?;
    let window =
        db.row("SELECT CAST(sum(runs) AS BIGINT), min(latest) FROM starts WHERE owner = ?1", &[owner.into()])?;
    let left = i64::from(limit) - window.sum(0)?;
    if left <= 0 {
        return Ok(Known { asked: now, full_until: window.integer(1)? + WINDOW_MS, ..Known::default() });
    }
    let wanted = if now - before.asked < 2 * BATCH_MS { 2 * (before.batch - before.unused) } else { 1 };
    let batch = wanted.min(left / SHARE).max(1);
    let latest = if batch > 1 { now + BATCH_MS } else { now };
    db.execute(
        "INSERT INTO starts VALUES (?1, ?2, ?3, ?4) ON CONFLICT (owner, since) DO UPDATE
         SET runs = starts.runs + ?3, latest = CASE WHEN starts.latest > ?4 THEN starts.latest ELSE ?4 END",
        &[owner.into(), (now / 1000).into(), batch.into(), latest.into()],
    )?;
    Ok(Known { asked: now, batch, unused: batch, full_until: 0 })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::db::{Database, migrate};

    #[test]
    fn the_window_slides_and_refusals_do_not_count() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let database = Database::sqlite(file.path().to_owned());
        migrate(&database).unwrap();
        let start = |at: i64| database.write(|db| count(db, 7, 2, Known::default(), || at)).unwrap();
        let start = |at| Some(start(at).full_until).filter(|until| *until > 0);
        let times = [500, 30_000, 59_000, 60_499, 60_500, 61_000, 90_000];
        assert_eq!(times.map(start), [None, None, Some(60_500), Some(60_500), None, Some(90_000), None]);

        let far_ahead = 40 * 86_400_000;
        assert_eq!([far_ahead, far_ahead, 200_000].map(start), [None; 3], "a clock that was wrong locks no key out");
    }

    #[test]
    fn batches_grow_and_shrink_and_add_up_to_the_limit() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let database = Database::sqlite(file.path().to_owned());
        migrate(&database).unwrap();
        let (mut known, mut started, mut batches) = (Known::default(), 0, Vec::new());
        while known.full_until == 0 {
            known = database.write(|db| count(db, 7, 1000, known, || 5000)).unwrap();
            // Every third batch is half used.
            let used = if batches.len() % 3 == 2 { (known.batch + 1) / 2 } else { known.batch };
            (known.unused, started) = (known.unused - used, started + used);
            batches.push(known.batch);
        }
        assert_eq!((started, &batches[..3], batches[batches.len() - 2]), (1000, &[1, 2, 4][..], 1));
        assert!(batches.iter().max().is_some_and(|largest| (32..=1000 / SHARE).contains(largest)));
    }
}
