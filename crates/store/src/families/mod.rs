//! Runs that wait, and runs that outlive their caller or their node.
//!
//! A transaction that changes a family first locks its row in `families`, so that a node's checkpoints, answers from
//! outside and a takeover happen one after another.

mod answers;
mod checkpoints;
mod follow;
mod ownership;
mod tokens;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use jiff::Timestamp;
use toolgate_model::definitions::Definitions;
use toolgate_model::{Attendance, Checkpoint, Due, Families, Inbox, Key, RecordWrite, StoredFamily, Taker};
use toolgate_wire::Error;

pub use self::answers::Decision;
pub(crate) use self::answers::{ANSWERED_WAITS, encrypt_answers_again, without_answered};
pub(crate) use self::checkpoints::{delete_with_runs, fence, write};
pub(crate) use self::follow::Watchers;
pub use self::follow::{Progress, RunWatch};
pub(crate) use self::ownership::{IS_IN_THE_BACKGROUND, expire, release_orphans};
pub(crate) use self::tokens::Tokens;
use crate::Store;
use crate::log::{Entry, Write};

/// How soon a node learns of what another has done.
const POLL_SHARED: Duration = Duration::from_millis(100);
/// A node that has the database to itself is told of every change, and polls only for waits that expire.
const POLL_ALONE: Duration = Duration::from_millis(500);

/// The values of `waits.state`.
const OPEN: i64 = 0;
const ANSWERED: i64 = 1;
const CLOSED: i64 = 2;

impl Families for Store {
    fn checkpoint(
        &self,
        record: RecordWrite<'_>,
        checkpoint: Box<Checkpoint>,
    ) -> BoxFuture<'static, Result<(), Error>> {
        let record_content = self.shared().settings.record_content;
        let entry = match record {
            RecordWrite::Unchanged => None,
            RecordWrite::Progress(run, offset) => Some(Entry::of_progress(run, offset, record_content)),
            RecordWrite::Whole(run) => Some(Entry::new(run, record_content)),
        };
        self.shared().tokens.keep_if_parked(&checkpoint);
        self.queue(entry.transpose().map(|entry| Write { entry, checkpoint: Some(checkpoint) }))
    }

    fn news(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { _ = tokio::time::timeout(self.poll_every(), self.shared().due.notified()).await })
    }

    fn due(&self, limit: usize) -> BoxFuture<'_, Result<Vec<Due>, Error>> {
        Box::pin(self.with(move |shared| shared.database.read(|db| ownership::due(db, shared.node, limit))))
    }

    fn inbox<'a>(&'a self, family: &'a str, epoch: i64) -> BoxFuture<'a, Result<Inbox, Error>> {
        let family = family.to_owned();
        Box::pin(self.with(move |shared| shared.database.write(|db| ownership::inbox(db, shared, &family, epoch))))
    }

    fn take<'a>(&'a self, family: &'a str, taker: Taker) -> BoxFuture<'a, Result<Option<StoredFamily>, Error>> {
        let family = family.to_owned();
        Box::pin(self.with(move |shared| {
            let taken = shared.database.write(|db| ownership::take(db, shared, &family, taker))?;
            Ok(taken.map(|taken| StoredFamily { token: shared.tokens.remove(&family), ..taken }))
        }))
    }

    fn started_by(&self, fingerprint: [u8; 32]) -> BoxFuture<'_, Result<Vec<(String, Attendance)>, Error>> {
        Box::pin(
            self.with(move |shared| shared.database.read(|db| ownership::started_by(db, shared.node, fingerprint))),
        )
    }

    fn key(&self, id: &str) -> Option<Arc<Key>> {
        Store::key(self, id).filter(|key| key.check_not_expired().is_ok())
    }

    fn definitions(&self) -> Arc<Definitions> {
        Store::definitions(self)
    }
}

impl Store {
    fn poll_every(&self) -> Duration {
        if self.shared().database.is_shared() { POLL_SHARED } else { POLL_ALONE }
    }
}

fn now_ms() -> i64 {
    Timestamp::now().as_millisecond()
}
