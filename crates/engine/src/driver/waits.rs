//! Calls that wait: for their tool's response, for a decision, for an async result or for the callback token.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};
use toolgate_model::definitions::ToolDefinition;
use toolgate_model::{Answer, AsyncResult, CallRecord, Transition, Wait, WaitKind};
use toolgate_tools::CallOutcome;
use toolgate_wire::{Error, FailureReason};

use super::Driver;
use crate::state::{CallChange, Outcome, RunState, Stage};

impl Driver<'_> {
    pub(super) fn wait_for(&self, kind: WaitKind, tool: &ToolDefinition, call: &CallRecord) -> Wait {
        let CallRecord { id: call_id, name, arguments, target_url, origin_source, .. } = call.clone();
        let expires_at = Timestamp::now().checked_add(tool.wait()).unwrap_or(Timestamp::MAX);
        let run_id = self.record.id.clone();
        Wait { kind, run_id, call_id, name, arguments, target_url, origin_source, approver: None, expires_at }
    }

    /// Whether nothing is under way, and nothing has arrived that the run waits for.
    pub(super) fn is_idle(&self, state: &RunState) -> bool {
        self.placed.is_empty() && !self.flags().is_cancelled && self.answered_call(state).is_none()
    }

    /// Takes in one thing: an answer from outside, or a call that has returned.
    pub(super) async fn await_news(&mut self, state: &mut RunState) -> Result<(), Error> {
        match self.answered_call(state) {
            Some(position) => self.take_answer(state, position).await,
            // It is not idle, so it has been cancelled.
            None if self.placed.is_empty() => return self.clock.check(),
            None => {
                let family = self.family();
                let mut news = family.news.subscribe();
                if self.answered_call(state).is_none() {
                    self.await_one_or(state, async { _ = news.changed().await }).await;
                }
            }
        }
        Ok(())
    }

    pub(super) async fn await_one(&mut self, state: &mut RunState) {
        self.await_one_or(state, std::future::pending()).await;
    }

    /// Returns when a call has been recorded, a write has been made, or `news` has come.
    async fn await_one_or(&mut self, state: &mut RunState, news: impl Future<Output = ()>) {
        self.flush_if_ready();
        let (due, context) = (self.unsaved.due, self.context);
        let reports_leaving = self.job.depth == 0 && !self.unsaved.is_unattended;
        tokio::select! {
            Some(joined) = self.placed.join_next() => self.take_returned(state, joined).await,
            () = async { sleep_until(due.unwrap_or_else(Instant::now)).await }, if due.is_some() => self.save_due(),
            // A retry may come while the calls are still under way. It must know that it is one.
            () = context.cancel.cancelled(), if reports_leaving => {
                self.unsaved.is_unattended = true;
                self.save_steps(Some(Transition::Unattended));
            }
            () = news => {}
        }
    }

    /// Asks the store for answers that are still on their way to this node. Returns whether the run can go on.
    pub(super) async fn fetch_news(&mut self, state: &RunState) -> bool {
        let family = self.family();
        family.deliver(self.services.families.inbox(&family.id, family.epoch).await.unwrap_or_default());
        // An answer that no call waits for would keep the family due for ever.
        let mut answers = family.answers();
        let unwanted = answers.extract_if(|id, _| state.waits().all(|wait| wait.id() != *id));
        self.unsaved.closed.extend(unwanted.map(|(id, _)| id));
        drop(answers);
        !self.is_idle(state)
    }

    /// Takes a tool's response. That of an async tool may only say that the result will follow.
    pub(super) async fn take_response(&mut self, state: &mut RunState, position: usize, outcome: CallOutcome) {
        let Stage::Placed { result: Some(wait), .. } = state.calls()[position].stage.clone() else {
            return self.end_call(state, position, outcome, None).await;
        };
        let has_result = matches!(self.family().answers().get(&wait.id()), Some(Answer::Result(_)));
        let is_unknown = outcome.failure.as_ref().is_some_and(|failure| failure.is(FailureReason::OutcomeUnknown));
        if outcome.http_status == Some(202) || (is_unknown && has_result) {
            self.family().flags().is_background = true;
            self.move_call(state, position, Stage::Waiting(wait));
            return self.save_steps(None);
        }
        self.unsaved.closed.push(wait.id());
        self.end_call(state, position, outcome, None).await;
    }

    /// The first call for which an answer has arrived, or for whose child one has.
    fn answered_call(&self, state: &RunState) -> Option<usize> {
        let answers = self.family.as_ref()?.answers();
        let is_answered = |wait: &Wait| !answers.is_empty() && answers.contains_key(&wait.id());
        state.calls().iter().position(|open| open.stage.waits().iter().any(is_answered))
    }

    async fn take_answer(&mut self, state: &mut RunState, position: usize) {
        let Stage::Waiting(wait) = state.calls()[position].stage.clone() else {
            return self.move_call(state, position, Stage::Ready);
        };
        let Some(answer) = self.family().answers().remove(&wait.id()) else { return };
        let outcome = match (answer, wait.kind) {
            (Answer::Decision(mut approval), _) => {
                approval.by.iter_mut().chain(&mut approval.message).for_each(|text| _ = self.secrets().apply(text));
                self.unsaved.closed.push(wait.id());
                self.unsaved.write_record_within(Duration::ZERO);
                return self.apply(state, Outcome::Call(position, CallChange::Decided(approval)));
            }
            (Answer::Result(AsyncResult { content, failure, documents }), _) => {
                let content = failure
                    .as_ref()
                    .filter(|_| content.is_empty())
                    .map_or(content.to_string(), |it| it.message.clone());
                CallOutcome { content, documents, failure, ..CallOutcome::default() }.masked(self.secrets())
            }
            (Answer::Expired, WaitKind::Approval) => {
                let message = "Nobody approved the call in time, so it was not placed.";
                CallOutcome::failed(408, FailureReason::ApprovalExpired, message)
            }
            (Answer::Expired, WaitKind::Result) => {
                CallOutcome::unknown(504, "The tool did not deliver its result in time.")
            }
            (Answer::Expired, WaitKind::Token) => {
                let message = "The callback token was lost and not sent again in time, so the call was not placed.";
                CallOutcome::failed(408, FailureReason::CallbackTokenMissing, message)
            }
        };
        // The wait is closed after the outcome is written, or a crash between the two would lose the answer.
        self.end_call(state, position, outcome, None).await;
        self.unsaved.closed.push(wait.id());
    }
}
