//! The queue of states that wait to be written, and the thread that commits them in groups.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;
use toolgate_wire::{Error, Reason};

use super::tombstones::Tombstones;
use super::{Entry, write};
use crate::db::{RETRY_AFTER, closed};
use crate::store::Shared;
use crate::usage::KnownLabels;

const MAX_GROUP: usize = 512;
const MAX_GROUP_BYTES: usize = 4 << 20;
const RETRY_EVERY: Duration = Duration::from_millis(250);

type Written = Result<(), Error>;

pub(crate) struct Queue {
    state: Mutex<State>,
    changed: Condvar,
    capacity: usize,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Waiting>,
    /// Counts the group being written too.
    bytes: usize,
    /// Why the last write failed. Its group is back in the queue, so the next one shows whether the fault is over.
    failure: Option<Error>,
    is_closed: bool,
}

struct Waiting {
    entry: Entry,
    /// `None` once the caller has been told of a failure.
    caller: Option<oneshot::Sender<Written>>,
}

impl Waiting {
    fn tell(&mut self, outcome: Written) {
        if let Some(caller) = self.caller.take() {
            _ = caller.send(outcome);
        }
    }
}

impl Queue {
    pub fn new(capacity: usize) -> Self {
        Self { state: Mutex::default(), changed: Condvar::new(), capacity }
    }

    pub fn admit(&self) -> Result<(), Error> {
        match &*self.state.lock() {
            State { is_closed: true, .. } => Err(closed()),
            State { failure: Some(error), .. } => Err(error.clone()),
            State { bytes, .. } if *bytes >= self.capacity => {
                let message = "Runs are arriving faster than the gateway's database records them. Try again shortly.";
                Err(Error::new(Reason::Overloaded, message).retry_after(RETRY_AFTER))
            }
            _ => Ok(()),
        }
    }

    /// Takes the entry even when the queue is full: only runs that were admitted can overfill it.
    pub fn push(&self, entry: Entry) -> Result<oneshot::Receiver<Written>, Error> {
        let (caller, written) = oneshot::channel();
        let mut state = self.state.lock();
        if state.is_closed {
            return Err(closed());
        }
        state.bytes += entry.weight();
        state.waiting.push_back(Waiting { entry, caller: Some(caller) });
        drop(state);
        self.changed.notify_one();
        Ok(written)
    }

    pub fn bytes(&self) -> usize {
        self.state.lock().bytes
    }

    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.changed.notify_one();
    }

    /// Waits for entries. Returns none only when the queue is closed and empty.
    fn next_group(&self) -> Vec<Waiting> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.waiting.is_empty() && !state.is_closed);
        let mut bytes = 0;
        let fitting = state.waiting.iter().take(MAX_GROUP).take_while(|next| {
            let has_room = bytes < MAX_GROUP_BYTES;
            bytes += next.entry.weight();
            has_room
        });
        let count = fitting.count();
        state.waiting.drain(..count).collect()
    }

    fn succeed(&self, group: Vec<Waiting>) {
        let mut state = self.state.lock();
        state.bytes -= group.iter().map(|written| written.entry.weight()).sum::<usize>();
        let recovered = state.failure.take().is_some();
        drop(state);
        group.into_iter().for_each(|mut written| written.tell(Ok(())));
        if recovered {
            tracing::info!("runs are being recorded again");
        }
    }

    /// Tells every caller, keeps every entry, and waits before the next try.
    fn fail(&self, group: Vec<Waiting>, error: Error) {
        let mut state = self.state.lock();
        group.into_iter().rev().for_each(|unwritten| state.waiting.push_front(unwritten));
        if state.failure.replace(error.clone()).is_none() {
            tracing::error!(%error, "runs cannot be recorded, so new ones are refused");
        }
        state.waiting.iter_mut().for_each(|unwritten| unwritten.tell(Err(error.clone())));
        if state.is_closed {
            tracing::error!(%error, records = state.waiting.len(), "stopping with records unwritten");
            state.waiting.clear();
        }
        self.changed.wait_while_for(&mut state, |state| !state.is_closed, RETRY_EVERY);
    }
}

pub(crate) fn write_until_closed(shared: &Shared) {
    #[cfg(target_os = "linux")]
    yield_to_requests();
    let (mut known, mut tombstones) = (KnownLabels::default(), Tombstones::default());
    loop {
        let group = shared.queue.next_group();
        if group.is_empty() {
            return;
        }
        let entries = || group.iter().map(|waiting| &waiting.entry);
        let mut commit = || loop {
            let last_tombstone = tombstones.last;
            let committed = shared.database.write(|db| write::save(db, shared, entries(), &mut known, &mut tombstones));
            // A save that failed on a new tombstone will leave that run out this time.
            if committed.as_ref().inspect_err(|_| known.clear()).is_ok() || tombstones.last == last_tombstone {
                break committed;
            }
        };
        // Writing twice is harmless, and a deadlock with another node's deletion is over at once.
        match commit().or_else(|error| shared.health.check().map_err(|_| error).and_then(|()| commit())) {
            Ok(()) => shared.queue.succeed(group),
            Err(error) => shared.queue.fail(group, error),
        }
    }
}

/// A batch thread does not preempt the one that wakes it, so on a busy core its groups grow and each run costs less.
#[cfg(target_os = "linux")]
fn yield_to_requests() {
    use thread_priority::{NormalThreadSchedulePolicy, ThreadPriority, ThreadSchedulePolicy};

    let batch = ThreadSchedulePolicy::Normal(NormalThreadSchedulePolicy::Batch);
    let usual_niceness = ThreadPriority::Os(Default::default());
    if let Err(error) =
        thread_priority::set_thread_priority_and_policy(thread_priority::thread_native_id(), usual_niceness, batch)
    {
        tracing::debug!(?error, "the log's writer keeps the normal scheduling policy");
    }
}
