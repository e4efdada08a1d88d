//! What becomes of a run when it has no step to take: it ends, it is parked, or it goes back to its parent.

use tokio::time::Instant;
use toolgate_model::{Checkpoint, RecordWrite, Run, Status, Transition, Wait, WaitKind};
use toolgate_wire::{Error, Message, Reason, WarningReason};

use super::admission::forget_refused_input;
use super::journal::as_logged;
use super::{Driver, Halt};
use crate::documents::RunFiles;
use crate::state::{Outcome, RunState, Step};
use crate::{Context, ReplyWhen, Services};

impl Driver<'_> {
    /// Drives the run as far as this node takes it. Returns the number of its last logged event.
    pub(super) async fn run_to_a_halt(&mut self, state: &mut RunState) -> u64 {
        if self.context.reply == ReplyWhen::Stored {
            Box::pin(self.send_to_background(state)).await;
            return self.leave();
        }
        loop {
            match self.drive(state).await {
                Halt::Done => break self.end(state.result(self.record)).await,
                halt => {
                    if !Box::pin(self.pause(state, halt)).await {
                        break;
                    }
                }
            }
        }
        self.leave()
    }

    /// Whether the run is only interrupted by this error, and can be continued from its steps.
    pub(super) fn may_go_on_elsewhere(&self, error: &Error) -> bool {
        let flags = self.flags();
        let is_outage = error.reason == Reason::StoreUnavailable && flags.is_background;
        flags.is_stored && !flags.is_cancelled && !flags.is_frozen && (error.reason == Reason::Cancelled || is_outage)
    }

    /// Ends the run's state with an error, after the children that wait.
    pub(super) async fn fail(&mut self, state: &mut RunState, mut error: Error) {
        if error.reason == Reason::Cancelled && self.flags().is_cancelled {
            error.message = "The run was cancelled.".into();
        }
        self.end_children(state, &error).await;
        self.unsaved.closed.extend(state.waits().map(Wait::id));
        self.apply(state, Outcome::Failed(error));
    }

    /// Commits the record of a run that has ended.
    pub(super) async fn end(&mut self, result: Result<Status, Error>) {
        end_with(self.record, result);
        self.record.milliseconds = self.clock.elapsed_ms();
        let mut checkpoint = self.take_checkpoint();
        let (is_root, is_cancelled) = (self.job.depth == 0, self.flags().is_cancelled);
        let has_caller = |context: &Context| context.reply != ReplyWhen::Never && !context.cancel.is_cancelled();
        let ends_now = !has_caller(self.context);
        if let Some(checkpoint) = checkpoint.as_mut().filter(|_| is_root && ends_now) {
            checkpoint.transition = Some(Transition::End { answered: is_cancelled });
        }
        let is_committed = finish(self.services, self.context, self.files, self.record, checkpoint).await;
        // Until the reply is on its way, a retry must still find the run. So this is a write of its own.
        if let Some(mut checkpoint) = self.take_checkpoint().filter(|_| is_root && !ends_now) {
            checkpoint.transition = Some(Transition::End { answered: is_committed && has_caller(self.context) });
            drop(self.services.families.checkpoint(RecordWrite::Unchanged, checkpoint));
        }
    }

    /// Lets go of the family. Returns the number of the last logged event.
    pub(super) fn leave(&mut self) -> u64 {
        if let Some(family) = self.family.as_ref().filter(|_| self.job.depth == 0) {
            self.services.driven.remove(family);
        }
        self.unsaved.events.as_ref().map_or(0, |log| log.last)
    }

    /// Stores a run before its first turn, for any node to take.
    async fn send_to_background(&mut self, state: &mut RunState) {
        let documents: Vec<_> = state.prompt.messages.iter().flat_map(Message::documents).collect();
        let files = self.files;
        if let Err(error) = self.within_run(files.fetch_all(&documents)).await {
            return self.end(Err(error)).await;
        }
        self.family().flags().is_background = true;
        self.park(state, Status::Pending).await;
    }

    /// Deals with a run that has not ended. Returns whether it is to be driven again.
    async fn pause(&mut self, state: &mut RunState, halt: Halt) -> bool {
        match halt {
            Halt::Stopped(_) if state.next() == Step::Done => {}
            _ if self.job.depth > 0 => {
                self.suspend(state, if matches!(halt, Halt::Waiting) { Status::Waiting } else { Status::Pending });
                return false;
            }
            Halt::Waiting if self.fetch_news(state).await => {}
            Halt::Waiting if self.may_stay(state) => self.stay(state).await,
            Halt::Stopped(error) if !self.flags().is_background => {
                self.note_step(None);
                self.family().flags().is_frozen = true;
                self.fail(state, error).await;
            }
            _ => {
                self.park(state, if matches!(halt, Halt::Waiting) { Status::Waiting } else { Status::Pending }).await;
                return false;
            }
        }
        true
    }

    /// A token reaches a run only when a node takes it, so a run that needs one cannot stay.
    fn may_stay(&self, state: &RunState) -> bool {
        self.context.reply == ReplyWhen::Ended
            && !self.context.cancel.is_cancelled()
            && state.waits().all(|wait| wait.kind != WaitKind::Token)
    }

    /// Waits in memory, for a caller whose request stays open.
    async fn stay(&mut self, state: &RunState) {
        let (family, since) = (self.family(), Instant::now());
        let mut news = family.news.subscribe();
        self.flush_if_ready();
        drop(self.save_whole(Status::Waiting, None));
        while self.is_idle(state) && family.stop.run_until_cancelled(news.changed()).await.is_some() {}
        self.clock.extend(since.elapsed());
        self.call_context.take();
        if !self.is_idle(state) {
            _ = self.save_whole(Status::Pending, None).await;
        }
    }

    async fn park(&mut self, state: &RunState, status: Status) {
        self.begin_steps(state);
        self.note_step(None);
        let answered = self.context.reply == ReplyWhen::EndedOrWaiting && !self.context.cancel.is_cancelled();
        let (due_now, token) = (status == Status::Pending, self.context.caller.callback_token.clone());
        let parked = self.save_whole(status, Some(Transition::Park { answered, due_now, token }));
        // The write stays queued, so the run still goes on. But nobody can promise the caller that.
        if let Err(unrecorded) = parked.await {
            self.record.error = Some(unrecorded);
        }
    }

    /// Gives a child run back to its parent, which enters it again when it can go on.
    fn suspend(&mut self, state: &RunState, status: Status) {
        self.begin_steps(state);
        self.note_step(None);
        drop(self.save_whole(status, None));
        self.family().children.lock().insert(self.record.id.clone(), self.unsaved.steps.take_kept());
    }
}

pub(crate) fn end_with(record: &mut Run, result: Result<Status, Error>) {
    record.status = match &result {
        Ok(status) => *status,
        Err(error) if error.reason == Reason::Cancelled => Status::Cancelled,
        Err(_) => Status::Failed,
    };
    record.error = result.err();
}

/// Commits a final record and shows it to the observer. Returns false, and fails the run, if it could not be committed.
pub(super) async fn finish(
    services: &Services,
    context: &Context,
    files: &RunFiles<'_>,
    record: &mut Run,
    checkpoint: Option<Box<Checkpoint>>,
) -> bool {
    let is_stored = checkpoint.is_some();
    if !is_stored {
        forget_refused_input(record);
    }
    let saved = match checkpoint {
        Some(checkpoint) => services.families.checkpoint(RecordWrite::Whole(&as_logged(files, record)), checkpoint),
        None => services.journal.save(&as_logged(files, record)),
    };
    record.recording.mark_saved();
    let unrecorded = saved.await.err();
    if let Some(error) = unrecorded.clone() {
        // The journal keeps trying. When it succeeds, the record must not pass for what the caller got.
        if !is_stored {
            let mut late = record.clone();
            let message = "The caller got a 503, because the run could not be recorded in time.";
            late.warnings.add(WarningReason::RecordedLate, message);
            drop(services.journal.save(&as_logged(files, &late)));
        }
        end_with(record, Err(error));
    }
    services.observer.run_ended(context, record);
    unrecorded.is_none()
}
