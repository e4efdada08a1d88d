//! The queue of states that wait to be written, and the thread that commits them in groups.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;
use toolgate_model::{Checkpoint, Transition};
use toolgate_wire::{Error, Reason};

use super::tombstones::Tombstones;
use super::{Entry, conversations, write};
use crate::db::{Db, RETRY_AFTER, closed};
use crate::families;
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
    waiting: VecDeque<Queued>,
    /// Counts the group being written too.
    bytes: usize,
    /// Why the last write failed. Its group is back in the queue, so the next one shows whether the fault is over.
    failure: Option<Error>,
    is_closed: bool,
}

/// A state of a run's record, a checkpoint of its family, or both.
pub(crate) struct Write {
    pub entry: Option<Entry>,
    pub checkpoint: Option<Box<Checkpoint>>,
}

impl Write {
    /// About what it takes in memory.
    fn weight(&self) -> usize {
        let bodies = |it: &Checkpoint| {
            it.steps.iter().map(|(_, step)| step.len()).chain(it.events.iter().map(|(_, event)| event.len())).sum()
        };
        self.entry.as_ref().map_or(0, Entry::weight) + self.checkpoint.as_deref().map_or(0, bodies)
    }
}

struct Queued {
    write: Write,
    /// `None` once the caller has been told of a failure.
    caller: Option<oneshot::Sender<Written>>,
}

impl Queued {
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
    pub fn push(&self, write: Write) -> Result<oneshot::Receiver<Written>, Error> {
        let (caller, written) = oneshot::channel();
        let mut state = self.state.lock();
        if state.is_closed {
            return Err(closed());
        }
        state.bytes += write.weight();
        state.waiting.push_back(Queued { write, caller: Some(caller) });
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
    fn next_group(&self) -> Vec<Queued> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.waiting.is_empty() && !state.is_closed);
        let mut bytes = 0;
        let fitting = state.waiting.iter().take(MAX_GROUP).take_while(|next| {
            let has_room = bytes < MAX_GROUP_BYTES;
            bytes += next.write.weight();
            has_room
        });
        let count = fitting.count();
        state.waiting.drain(..count).collect()
    }

    /// `admitted` says for each checkpoint whether its node still drives its family.
    fn succeed(&self, group: Vec<Queued>, admitted: Vec<bool>) {
        let mut state = self.state.lock();
        state.bytes -= group.iter().map(|written| written.write.weight()).sum::<usize>();
        let recovered = state.failure.take().is_some();
        drop(state);
        let mut admitted = admitted.into_iter();
        for mut written in group {
            let is_fenced = written.write.checkpoint.is_some() && admitted.next() == Some(false);
            let taken = || Error::new(Reason::Conflict, "Another node has taken the run over, or it has been deleted.");
            written.tell(if is_fenced { Err(taken()) } else { Ok(()) });
        }
        if recovered {
            tracing::info!("runs are being recorded again");
        }
    }

    /// Tells every caller, keeps every entry, and waits before the next try.
    fn fail(&self, group: Vec<Queued>, error: Error) {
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
        let mut commit = || loop {
            let last_tombstone = tombstones.last;
            let committed = shared.database.write(|db| write_group(db, shared, &group, &mut known, &mut tombstones));
            // A save that failed on a new tombstone will leave that run out this time.
            if committed.as_ref().inspect_err(|_| known.clear()).is_ok() || tombstones.last == last_tombstone {
                break committed;
            }
        };
        // Writing twice is harmless, and a deadlock with another node's deletion is over at once.
        match commit().or_else(|error| shared.health.check().map_err(|_| error).and_then(|()| commit())) {
            Ok(admitted) => {
                let ended =
                    group.iter().filter_map(|queued| queued.write.entry.as_ref()).filter(|it| !it.tally.is_pending());
                shared.pools.give_back(ended.map(|entry| (entry.id.as_str(), entry.tally.spent())));
                announce(shared, &group);
                shared.queue.succeed(group, admitted);
            }
            Err(error) => shared.queue.fail(group, error),
        }
    }
}

/// Returns for each checkpoint whether it was written. A record that comes with one shares its fate.
fn write_group(
    db: &mut Db,
    shared: &Shared,
    group: &[Queued],
    known: &mut KnownLabels,
    tombstones: &mut Tombstones,
) -> Result<Vec<bool>, Error> {
    let checkpoints: Vec<_> = group.iter().filter_map(|queued| queued.write.checkpoint.as_deref()).collect();
    let (mut admitted, mut event_bytes) = (Vec::new(), 0);
    if !checkpoints.is_empty() {
        if !shared.settings.record_content && !shared.database.is_shared() {
            // A run's state is content, and must not stay in the file's free pages once it is deleted.
            db.query("PRAGMA secure_delete = ON", &[])?;
        }
        admitted = families::fence(db, shared.node, &checkpoints)?;
        let written: Vec<_> = checkpoints.iter().zip(&admitted).filter_map(|(it, ok)| ok.then_some(*it)).collect();
        event_bytes = families::write(db, shared, &written)?;
    }
    let mut verdicts = admitted.iter();
    let writes = group.iter().filter(|queued| queued.write.checkpoint.is_none() || verdicts.next() == Some(&true));
    let entries: Vec<_> = writes.filter_map(|queued| queued.write.entry.as_ref()).collect();
    if !entries.is_empty() || event_bytes != 0 {
        let entries = conversations::link(db, &entries)?;
        write::save(db, shared, entries.iter().map(|entry| &**entry), known, tombstones, event_bytes)?;
    }
    Ok(admitted)
}

/// Wakes whoever on this node follows one of the runs, and the scheduler if a family has been parked.
fn announce(shared: &Shared, group: &[Queued]) {
    let checkpoints = || group.iter().filter_map(|queued| queued.write.checkpoint.as_deref());
    let recorded = group.iter().filter_map(|queued| Some(&queued.write.entry.as_ref()?.id));
    shared.watchers.notify(recorded.chain(checkpoints().map(|checkpoint| &checkpoint.run_id)));
    if checkpoints().any(|checkpoint| matches!(checkpoint.transition, Some(Transition::Park { .. }))) {
        shared.due.notify_one();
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
