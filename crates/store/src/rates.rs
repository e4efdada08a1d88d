//! `requestsPerMinute`: a sliding window in the database, so that it holds across nodes and restarts.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use toolgate_model::Key;
use toolgate_wire::{Error, Reason};

use crate::Store;
use crate::db::Db;
use crate::digest::key_label;

const WINDOW_MS: i64 = 60_000;

/// The keys that have used up their minute, each with the time at which it has room again. No other node can make
/// that sooner, so until then they are refused from memory.
#[derive(Default)]
pub(crate) struct FullWindows(Mutex<HashMap<i64, i64>>);

impl Store {
    pub(crate) async fn count_against_rate(&self, key: &Key) -> Result<(), Error> {
        let Some(limit) = key.grant.requests_per_minute else { return Ok(()) };
        let (owner, full) = (key_label(&key.id), &self.shared().full_windows.0);
        let known = full.lock().get(&owner).copied().filter(|until| (1..=WINDOW_MS).contains(&(until - now_ms())));
        let until = match known {
            Some(until) => until,
            None => {
                let Some(until) = self.write(move |db| count(db, owner, limit, now_ms)).await? else { return Ok(()) };
                let (mut full, now) = (full.lock(), now_ms());
                full.retain(|_, until| *until > now);
                full.insert(owner, until);
                until
            }
        };
        let wait = Duration::from_millis((until - now_ms()).clamp(1, WINDOW_MS).unsigned_abs());
        let message = format!(
            "This key may start {limit} runs a minute (`requestsPerMinute`). Try again in {} s.",
            wait.as_secs_f64().ceil()
        );
        Err(Error::new(Reason::RateLimited, message).retry_after(wait))
    }
}

fn now_ms() -> i64 {
    Timestamp::now().as_millisecond()
}

/// Counts one start, or returns when there will be room for it. A key has a row for each second at most, whatever its
/// limit, and a row leaves the window with the latest of its starts.
fn count(db: &mut Db, owner: i64, limit: u32, clock: impl Fn() -> i64) -> Result<Option<i64>, Error> {
    db.lock(owner)?;
    let now = clock();
    // A start far in the future was counted while the clock was wrong, and would hold its place until then.
    db.execute(
        "DELETE FROM starts WHERE owner = ?1 AND (latest <= ?2 OR latest > ?3)",
        &[owner.into(), (now - WINDOW_MS).into(), (now + WINDOW_MS).into()],
    )?;
    let window =
        db.row("SELECT CAST(sum(runs) AS BIGINT), min(latest) FROM starts WHERE owner = ?1", &[owner.into()])?;
    if window.sum(0)? >= limit.into() {
        return Ok(Some(window.integer(1)? + WINDOW_MS));
    }
    db.execute(
        "INSERT INTO starts VALUES (?1, ?2, 1, ?3)
         ON CONFLICT (owner, since) DO UPDATE SET runs = starts.runs + 1, latest = excluded.latest",
        &[owner.into(), (now / 1000).into(), now.into()],
    )?;
    Ok(None)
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
        let start = |at: i64| database.write(|db| count(db, 7, 2, || at)).unwrap();
        let times = [500, 30_000, 59_000, 60_499, 60_500, 61_000, 90_000];
        assert_eq!(times.map(start), [None, None, Some(60_500), Some(60_500), None, Some(90_000), None]);

        let far_ahead = 40 * 86_400_000;
        assert_eq!([far_ahead, far_ahead, 200_000].map(start), [None; 3], "a clock that was wrong locks no key out");
    }
}
