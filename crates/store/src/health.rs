//! Whether the node is running, and in touch with a shared database.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use parking_lot::{Condvar, Mutex};
use toolgate_wire::Error;

use crate::db::unavailable;

/// A node that has not heard from the database for this long takes no runs.
pub(crate) const MAX_SILENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Health {
    stopped: Mutex<bool>,
    stopping: Condvar,
    /// A node that cannot follow the others' edits may not know of a revoked key.
    pub edits: Heartbeat,
    /// A node that cannot renew its lease will soon be taken for dead.
    pub lease: Heartbeat,
}

impl Health {
    pub fn check(&self) -> Result<(), Error> {
        self.edits.check().and_then(|()| self.lease.check())
    }

    pub fn stop(&self) {
        *self.stopped.lock() = true;
        self.stopping.notify_all();
    }

    /// Returns whether the node is still running.
    pub fn sleep(&self, time: Duration) -> bool {
        let mut stopped = self.stopped.lock();
        self.stopping.wait_while_for(&mut stopped, |stopped| !*stopped, time);
        !*stopped
    }
}

/// How the last of a thread's regular visits to the database went. With SQLite there are none.
#[derive(Default)]
pub(crate) struct Heartbeat(ArcSwapOption<Result<Instant, Error>>);

impl Heartbeat {
    pub fn check(&self) -> Result<(), Error> {
        match self.0.load().as_deref() {
            Some(Err(error)) => Err(error.clone()),
            Some(Ok(heard)) if heard.elapsed() > MAX_SILENCE => Err(unavailable("it has stopped answering")),
            _ => Ok(()),
        }
    }

    /// Only the first of a series of failures is logged.
    pub fn note(&self, task: &str, outcome: Result<(), Error>) {
        let before = self.0.swap(Some(Arc::new(outcome.clone().map(|()| Instant::now()))));
        if let (Err(error), None | Some(Ok(_))) = (outcome, before.as_deref()) {
            tracing::error!(%error, "cannot {task}");
        }
    }
}
