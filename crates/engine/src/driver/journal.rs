//! Writes a run down as it goes: always its record, and its steps and events once it may have to go on elsewhere.

use std::borrow::Cow;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::Instant;
use toolgate_model::{Checkpoint, Offset, Opening, RecordWrite, Run, Status, Thread, Transition, Wait, WaitId};
use toolgate_wire::{Error, Message};

use super::Driver;
use crate::documents::RunFiles;
use crate::event_log::EventLog;
use crate::family::{Family, Flags};
use crate::state::{Outcome, RunState};
use crate::steps::{Position, Setup, Steps};
use crate::{Event, ReplyWhen};

/// A run that ends sooner than this is written once. A longer one is written first as `Pending`.
const WRITE_PENDING_AFTER: Duration = Duration::from_millis(100);
/// Events that come within this time of each other are written together.
const WRITE_EVENTS_AFTER: Duration = Duration::from_millis(25);

type Saving = BoxFuture<'static, Result<(), Error>>;

/// What the store does not have yet.
pub(super) struct Unsaved {
    /// When the next write is due.
    pub due: Option<Instant>,
    record_has_changed: bool,
    offset: Offset,
    pub steps: Steps,
    /// Only the first run of a background family has a log.
    pub events: Option<Box<EventLog>>,
    pub opened: Vec<Wait>,
    pub closed: Vec<WaitId>,
    /// The store has been told that the caller left.
    pub is_unattended: bool,
}

impl Unsaved {
    pub fn new() -> Self {
        let (offset, steps, events, opened, closed) = Default::default();
        let due = Some(Instant::now() + WRITE_PENDING_AFTER);
        Self { due, record_has_changed: true, offset, steps, events, opened, closed, is_unattended: false }
    }

    pub fn log(&mut self, event: Event<'_>) {
        if let Some(log) = &mut self.events {
            log.add(event);
            self.write_within(WRITE_EVENTS_AFTER);
        }
    }

    pub fn write_record_within(&mut self, delay: Duration) {
        self.record_has_changed = true;
        self.write_within(delay);
    }

    fn write_within(&mut self, delay: Duration) {
        self.due = self.due.into_iter().chain([Instant::now() + delay]).min();
    }
}

impl Driver<'_> {
    /// Made and listed on first use, so that a cancel can find the run.
    pub(super) fn family(&mut self) -> Arc<Family> {
        let new = || {
            let family =
                Arc::new(Family::new(self.record.id.clone(), 0, self.context.cancel.clone(), Flags::default()));
            self.services.driven.add(&family);
            family
        };
        self.family.get_or_insert_with(new).clone()
    }

    pub(super) fn flags(&self) -> Flags {
        self.family.as_ref().map(|family| *family.flags()).unwrap_or_default()
    }

    /// From now on the run's state is stored. The snapshot holds the files that its prompt names by URL.
    pub(super) fn begin_steps(&mut self, state: &RunState) {
        if self.unsaved.steps.has_begun() {
            return;
        }
        let mut state = Cow::Borrowed(state);
        if state.prompt.messages.iter().any(|message| !message.documents().is_empty()) {
            let documents = state.to_mut().prompt.messages.iter_mut().flat_map(Message::documents_mut);
            documents.for_each(|document| self.files.resolve(document));
        }
        let setup = Setup {
            models: self.job.models.iter().map(|model| model.id.clone()).collect(),
            options: self.job.options.clone(),
            depth: self.job.depth,
            had_token: self.job.had_token,
            trace: self.context.caller.trace,
            hides_calls: self.record.thread.hides_calls,
            keeps_files: self.record.thread.keeps_files,
        };
        self.unsaved.steps.begin(setup, self.position(), &state, self.record);
    }

    /// Without an outcome, the step holds only the attempts and the time that have been spent.
    pub(super) fn note_step(&mut self, outcome: Option<&Outcome>) {
        if self.unsaved.steps.has_begun() && !self.flags().is_frozen {
            self.unsaved.steps.add(outcome, self.position(), self.record);
        }
    }

    fn position(&self) -> Position {
        Position { model: self.model, remaining_ms: self.clock.remaining().as_millis() as u64 }
    }

    /// Makes the write that is due.
    pub(super) fn save_due(&mut self) {
        // Nothing depends on this write. If it fails, the final one will say so.
        match self.unsaved.record_has_changed {
            true => drop(self.save()),
            false => self.save_steps(None),
        }
    }

    /// Writes all but the record.
    pub(super) fn save_steps(&mut self, transition: Option<Transition>) {
        self.unsaved.due.take_if(|_| !self.unsaved.record_has_changed);
        if let Some(mut checkpoint) = self.take_checkpoint() {
            checkpoint.transition = transition;
            drop(self.services.families.checkpoint(RecordWrite::Unchanged, checkpoint));
        }
    }

    /// Writes the run as it stands.
    pub(super) fn save(&mut self) -> Saving {
        let (checkpoint, services) = (self.take_checkpoint(), self.services);
        self.write_record(|record, offset| match checkpoint {
            Some(checkpoint) => services.families.checkpoint(RecordWrite::Progress(record, offset), checkpoint),
            None => services.journal.save_progress(record, offset),
        })
    }

    /// The same for a stored run, with a record that does not depend on earlier writes.
    pub(super) fn save_whole(&mut self, status: Status, transition: Option<Transition>) -> Saving {
        (self.record.status, self.unsaved.offset) = (status, Offset::default());
        let (mut checkpoint, services) = (self.take_checkpoint().unwrap_or_default(), self.services);
        checkpoint.transition = transition;
        self.write_record(|record, _| services.families.checkpoint(RecordWrite::Whole(record), checkpoint))
    }

    fn write_record(&mut self, write: impl FnOnce(&Run, &mut Offset) -> Saving) -> Saving {
        self.family();
        (self.unsaved.due, self.unsaved.record_has_changed) = (None, false);
        self.record.milliseconds = self.clock.elapsed_ms();
        // The thread may be as large as the request. Only a background run's is read before the run has ended.
        let Thread { previous_run_id, answer_only, settings, input, .. } = &self.record.thread;
        let (settings, input) = if self.record.background { (settings.clone(), input.clone()) } else { (None, None) };
        let (previous_run_id, answer_only) = (previous_run_id.clone(), *answer_only);
        let bare = Thread { previous_run_id, answer_only, settings, input, ..Thread::default() };
        let thread = mem::replace(&mut self.record.thread, bare);
        let saving = write(&as_logged(self.files, self.record), &mut self.unsaved.offset);
        self.record.thread = thread;
        self.record.recording.mark_saved();
        saving
    }

    /// `None` unless the run or its family is stored.
    pub(super) fn take_checkpoint(&mut self) -> Option<Box<Checkpoint>> {
        if !self.unsaved.steps.has_begun() && !self.flags().is_stored {
            return None;
        }
        let family = self.family();
        let was_stored = mem::replace(&mut family.flags().is_stored, true);
        let is_background = family.flags().is_background;
        if is_background && self.job.depth == 0 && self.unsaved.events.is_none() {
            self.record.background = true;
            self.unsaved.events = Some(Box::new(EventLog::from_record(self.record)));
            // A node that is stopping hands the family on.
            self.services.driven.add(&family);
        }
        let Unsaved { steps, events, opened, closed, .. } = &mut self.unsaved;
        Some(Box::new(Checkpoint {
            family: family.id.clone(),
            epoch: family.epoch,
            opening: (!was_stored)
                .then_some(Opening { retry: self.context.retry.filter(|_| self.context.reply != ReplyWhen::Stored) }),
            run_id: self.record.id.clone(),
            steps: steps.take(),
            events: events.as_mut().map(|log| log.take(|it| self.files.keep_digests(it))).unwrap_or_default(),
            closed: mem::take(closed),
            opened: mem::take(opened),
            is_background,
            transition: None,
        }))
    }
}

/// The reply holds the files that tools returned. The log holds only their digests.
pub(super) fn as_logged<'a>(files: &RunFiles<'_>, record: &'a Run) -> Cow<'a, Run> {
    if record.messages.iter().all(|message| message.documents().is_empty()) {
        return Cow::Borrowed(record);
    }
    let mut logged = record.clone();
    logged.keep_files();
    logged.messages.iter_mut().for_each(|message| files.keep_digests(message));
    Cow::Owned(logged)
}
