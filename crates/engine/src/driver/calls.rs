//! A turn's calls: planned, written down, placed in parallel, and recorded as they return.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinError;
use toolgate_model::definitions::{Definitions, ToolDefinition, ToolType};
use toolgate_model::{Approver, CallRecord, Mask, Run, Status, Wait, WaitKind};
use toolgate_tools::{Arguments, CallContext, CallOutcome, FileAllowance, PlannedCall};
use toolgate_wire::{Call, Error, Failure, FailureReason, WarningReason};

use super::Driver;
use super::agent::ChildRun;
use super::builtins::Answering;
use crate::Event;
use crate::state::{CallChange, CallEnd, OpenCall, Outcome, RunState, Stage};

/// The record is written again this soon after a call has ended, so that it does not wait for slower calls.
const WRITE_OUTCOME_AFTER: Duration = Duration::from_millis(25);
/// Each write repeats the round's earlier results, so large ones are written less often.
const RESULT_BYTES_PER_MILLISECOND: usize = 8 << 10;

enum Action {
    /// The call goes nowhere.
    Refuse(Failure),
    /// With the wait for its result, if the tool is async.
    Place(Box<PlannedCall>, Arc<CallContext>, Option<Box<Wait>>),
    /// The gateway answers it itself.
    Answer(Answering),
    RunChild(Box<ChildRun>),
    Wait(Box<Wait>),
}

/// What a call's task gives back, with the call's position in its turn.
pub(super) enum Returned {
    Call(usize, CallOutcome),
    /// The child has ended, waits, or was stopped.
    Child(usize, Box<Run>),
}

impl Driver<'_> {
    /// If this fails, no call was placed.
    pub(super) async fn start_calls(&mut self, state: &mut RunState, positions: Vec<usize>) -> Result<(), Error> {
        self.release().await?;
        self.flush_listener().await?;
        self.check_may_go_on()?;
        self.check_key()?;

        let is_first_planning = self.record.tool_calls.len() == state.record_index(0);
        let actions: Vec<_> = positions.into_iter().map(|position| (position, self.plan(state, position))).collect();
        // A run that only reads can simply start again, unless its family is stored already.
        let only_reads = actions.iter().all(|(_, action)| match action {
            Action::Refuse(_) | Action::Answer(_) => true,
            Action::Place(call, _, result) => call.is_repeatable() && result.is_none(),
            Action::RunChild(_) | Action::Wait(_) => false,
        });
        if !only_reads || self.flags().is_stored {
            self.begin_steps(state);
        }
        let opens_waits = !self.unsaved.opened.is_empty();
        let started = actions.into_iter().filter(|(_, action)| !matches!(action, Action::Wait(_)));
        if let Err(unrecorded) = self.save().await.and_then(|()| self.clock.check()) {
            match is_first_planning && !opens_waits {
                true => self.apply(state, Outcome::Withdrawn),
                false => started.for_each(|(position, _)| self.move_call(state, position, Stage::Ready)),
            }
            return Err(unrecorded);
        }

        let started: Vec<_> = started.collect();
        let children = started.iter().filter(|(_, action)| matches!(action, Action::RunChild(_))).count();
        for (position, action) in started {
            let index = state.record_index(position);
            if !matches!(&action, Action::RunChild(child) if child.has_begun) {
                self.emit(|record| Event::CallStarted(&record.tool_calls[index]));
            }
            let services = self.services.clone();
            match action {
                Action::Refuse(failure) => self.placed.spawn(async move { Returned::Call(position, failure.into()) }),
                Action::Place(call, context, _) => self
                    .placed
                    .spawn(async move { Returned::Call(position, services.tools.place(&context, *call).await) }),
                Action::Answer(answer) => self.placed.spawn_blocking(move || Returned::Call(position, answer())),
                Action::RunChild(child) => {
                    let running = self.run_child(*child, state, children);
                    self.placed.spawn(async move { Returned::Child(position, running.await) })
                }
                Action::Wait(_) => continue,
            };
        }
        Ok(())
    }

    /// Nothing cuts this short, not even the caller's leaving: a call that was placed has its outcome recorded.
    pub(super) async fn await_placed_calls(&mut self, state: &mut RunState) {
        while !self.placed.is_empty() {
            self.await_one(state).await;
        }
    }

    pub(super) async fn take_returned(&mut self, state: &mut RunState, joined: Result<Returned, JoinError>) {
        match joined.unwrap_or_else(|fault| std::panic::resume_unwind(fault.into_panic())) {
            Returned::Call(position, outcome) => self.take_response(state, position, outcome).await,
            Returned::Child(position, child) => self.take_child(state, position, *child).await,
        }
    }

    /// Records what came of a call. `child` is the run that an agent tool started.
    pub(super) async fn end_call(
        &mut self,
        state: &mut RunState,
        position: usize,
        mut outcome: CallOutcome,
        child: Option<&Run>,
    ) {
        let index = state.record_index(position);
        let milliseconds = self.clock.elapsed_ms().saturating_sub(self.record.tool_calls[index].offset_ms);
        if !outcome.documents.is_empty() {
            Box::pin(self.admit_files(&mut outcome)).await;
        }
        self.trim_result(state, position, &mut outcome).await;
        let call = &state.calls()[position].call;
        if outcome.redacted {
            let message = format!("The tool `{}` echoed a secret, which was masked.", call.name);
            self.record.warnings.add(WarningReason::SecretRedacted, message);
        }
        child.iter().for_each(|child| self.record.usage.add(&child.usage));
        let degraded = child.filter(|child| child.status == Status::Degraded);
        if let Some(child) = degraded {
            let message = format!("The run {} of `{}` is degraded.", child.id, call.name);
            self.record.warnings.add(WarningReason::ChildRunDegraded, message);
        }
        let (first, http_status, child_degraded) = (state.record_index(0), outcome.http_status, degraded.is_some());
        let end = CallEnd { result: outcome.into_result(call), http_status, milliseconds, child_degraded };
        self.apply(state, Outcome::Call(position, CallChange::Ended(Box::new(end))));
        self.flush_if_ready();

        self.save_steps(None);
        let results = self.record.tool_calls[first..].iter().filter_map(|call| call.result.as_ref());
        let slack = results.map(|result| result.escaped().len()).sum::<usize>() / RESULT_BYTES_PER_MILLISECOND;
        self.unsaved.write_record_within(WRITE_OUTCOME_AFTER + Duration::from_millis(slack as u64));
    }

    pub(super) fn move_call(&mut self, state: &mut RunState, position: usize, stage: Stage) {
        self.apply(state, Outcome::Call(position, CallChange::Moved(stage)));
        self.unsaved.write_record_within(WRITE_OUTCOME_AFTER);
    }

    /// Decides what a call does next, and applies that to the state.
    fn plan(&mut self, state: &mut RunState, position: usize) -> Action {
        let open = &state.calls()[position];
        let Call { id, name, arguments } = open.call.clone();
        let earlier = self.record.tool_calls.get(state.record_index(position)).cloned().unwrap_or_default();
        let offset_ms = if earlier.child_run_id.is_some() { earlier.offset_ms } else { self.clock.elapsed_ms() };
        let CallRecord { approval, child_run_id, .. } = earlier;
        let round = state.turns;
        let mut record =
            CallRecord { id, name, arguments, round, offset_ms, approval, child_run_id, ..Default::default() };
        let mut binding = None;
        let action = match self.plan_builtin(state, position) {
            Some(planned) => planned.map(Action::Answer),
            None => self.choose_action(open, position, &mut record, &mut binding),
        };
        let action = action.unwrap_or_else(Action::Refuse);
        let stage = match &action {
            Action::Refuse(_) | Action::Answer(_) | Action::RunChild(_) => {
                Stage::Placed { repeatable: true, result: None }
            }
            Action::Place(call, _, result) => {
                self.unsaved.opened.extend(result.as_deref().cloned());
                Stage::Placed { repeatable: call.is_repeatable(), result: result.clone() }
            }
            Action::Wait(wait) => {
                self.family().flags().is_background = true;
                self.unsaved.opened.push(Wait::clone(wait));
                Stage::Waiting(wait.clone())
            }
        };
        self.apply(state, Outcome::Call(position, CallChange::Planned { record: Box::new(record), stage, binding }));
        action
    }

    /// Notes in `record` where the call will go, and in `binding` what an approval of it would be for.
    fn choose_action(
        &mut self,
        open: &OpenCall,
        position: usize,
        record: &mut CallRecord,
        binding: &mut Option<String>,
    ) -> Result<Action, Failure> {
        if let Some(child) = self.begun_child(record) {
            return Ok(Action::RunChild(child));
        }
        let (tool, context) = match open.binding {
            Some(_) => self.tool_as_it_is_now(&open.call)?,
            None => (self.find(&open.call, position)?, self.call_context().clone()),
        };
        let arguments = Arguments::check(&tool, &open.call.arguments)?;
        let planned = match tool.tool_type {
            ToolType::Agent => None,
            _ => Some(self.services.tools.plan(&context, &tool, &arguments, record, &mut self.record.warnings)?),
        };

        let approver = tool.approver(self.job.options.environment.as_deref());
        if approver.is_some() || open.binding.is_some() {
            let target = planned.as_ref().map(PlannedCall::digest).or_else(|| tool.flow.clone()).unwrap_or_default();
            // What the caller approved is not approved if the tool has come to need an admin.
            let target = format!("{target}{}", if approver == Some(Approver::Admin) { " by an admin" } else { "" });
            if open.binding.is_none() {
                *binding = Some(target);
                let wait = Wait { approver, ..self.wait_for(WaitKind::Approval, &tool, record) };
                return Ok(Action::Wait(Box::new(wait)));
            }
            if open.binding != Some(target) {
                (record.target_url, record.origin_source) = (None, None);
                return Err(tool_changed());
            }
        }

        let Some(call) = planned else { return self.plan_child(&tool, &arguments, record).map(Action::RunChild) };
        if call.wants_token() && self.job.had_token && context.caller.callback_token.is_none() {
            return Ok(Action::Wait(Box::new(self.wait_for(WaitKind::Token, &tool, record))));
        }
        let result = tool.is_async.then(|| Box::new(self.wait_for(WaitKind::Result, &tool, record)));
        Ok(Action::Place(Box::new(call), context, result))
    }

    fn find(&self, call: &Call, position: usize) -> Result<Arc<ToolDefinition>, Failure> {
        let (limit, tools) = (self.services.limits.calls_per_turn, &self.job.tools);
        if position >= limit {
            let message = format!("A turn may have {limit} calls. Make this one in the next.");
            return Err(Failure::new(429, FailureReason::TooManyCalls, message));
        }
        tools.get(&*call.name.decode()).cloned().ok_or_else(|| {
            let mut names: Vec<_> = tools.keys().map(String::as_str).collect();
            names.sort_unstable();
            let message = format!("There is no tool named `{}`. There are: {}.", call.name, names.join(", "));
            Failure::new(404, FailureReason::ToolUnknown, message)
        })
    }

    /// An approval may be hours old, so its call is planned again on the newest definitions.
    fn tool_as_it_is_now(&self, call: &Call) -> Result<(Arc<ToolDefinition>, Arc<CallContext>), Failure> {
        let definitions = self.services.families.definitions();
        let tool = definitions.tools.get(&*call.name.decode()).cloned().ok_or_else(tool_changed)?;
        let mask = self.mask_with(Some(&tool));
        Ok((tool, self.new_call_context(definitions, mask)))
    }

    fn call_context(&self) -> &Arc<CallContext> {
        self.call_context
            .get_or_init(|| self.new_call_context(self.context.definitions.clone(), self.secrets().clone()))
    }

    fn new_call_context(&self, definitions: Arc<Definitions>, mask: Mask) -> Arc<CallContext> {
        Arc::new(CallContext {
            run_id: self.record.id.clone(),
            caller: self.context.caller.clone(),
            options: self.job.options.clone(),
            definitions,
            mask,
            files: FileAllowance::new(&self.services.limits),
            deadline: self.clock.deadline,
            cancel: self.context.cancel.clone(),
        })
    }
}

fn tool_changed() -> Failure {
    let message = "The tool was changed or deleted after approval was asked for, so it was not called.";
    Failure::new(409, FailureReason::ToolChanged, message)
}
