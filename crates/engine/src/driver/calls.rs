//! A turn's calls: planned, written down, placed in parallel, and recorded as they return.

use std::sync::Arc;

use tokio::time::Instant;
use toolgate_model::definitions::{ToolDefinition, ToolType};
use toolgate_model::{CallRecord, Run, Status};
use toolgate_tools::{Arguments, CallContext, CallOutcome, PlannedCall};
use toolgate_wire::{Call, Error, Failure, FailureReason, WarningReason};

use super::agent::ChildRun;
use super::{Driver, WRITE_PENDING_AFTER};
use crate::Event;
use crate::state::{CallEnd, Outcome, RunState, Stage};

enum Action {
    /// The call goes nowhere.
    Refuse(Failure),
    Place(Box<PlannedCall>),
    RunChild(Box<ChildRun>),
}

/// What a call's task gives back.
pub(super) struct Returned {
    position: usize,
    outcome: CallOutcome,
    child: Option<Box<Run>>,
    milliseconds: u64,
}

impl<'a> Driver<'a> {
    /// If this fails, no call was placed.
    pub(super) async fn start_calls(&mut self, state: &mut RunState, positions: Vec<usize>) -> Result<(), Error> {
        self.release().await?;
        self.flush_listener().await?;
        self.check_may_go_on()?;

        let mut actions = Vec::with_capacity(positions.len());
        for &position in &positions {
            let (call, offset_ms) = (state.call(position), self.clock.elapsed_ms());
            let Call { id, name, arguments } = call.clone();
            let mut record = CallRecord { id, name, arguments, round: self.round, offset_ms, ..CallRecord::default() };
            actions.push(self.plan(call, position, &mut record).unwrap_or_else(Action::Refuse));
            self.apply(state, Outcome::Planned { position, record: Box::new(record), stage: Stage::Placed });
        }
        if let Err(unrecorded) = self.save().await.and_then(|()| self.clock.check()) {
            positions.into_iter().for_each(|position| self.apply(state, Outcome::Withdrawn(position)));
            return Err(unrecorded);
        }

        let agents = actions.iter().filter(|action| matches!(action, Action::RunChild(_))).count();
        let allowance = self.allowance(state, agents);
        for (position, action) in positions.into_iter().zip(actions) {
            if let Some(listener) = &mut self.listener {
                listener.event(Event::CallStarted(&self.record.tool_calls[state.record_index(position)]));
            }
            let (services, context) = (self.services.clone(), self.call_context().clone());
            self.placed.spawn(async move {
                let started = Instant::now();
                let (outcome, child) = match action {
                    Action::Refuse(failure) => (failure.into(), None),
                    Action::Place(call) => (services.tools.place(&context, *call).await, None),
                    Action::RunChild(child) => child.run(services, &context, allowance).await,
                };
                Returned { position, outcome, child, milliseconds: started.elapsed().as_millis() as u64 }
            });
        }
        Ok(())
    }

    /// Nothing cuts this short, not even the caller's leaving: a call that was placed has its outcome recorded.
    pub(super) async fn await_call(&mut self, state: &mut RunState) -> Result<(), Error> {
        self.flush_if_ready();
        let Returned { position, mut outcome, child, milliseconds } = match self.placed.join_next().await {
            Some(Ok(returned)) => returned,
            Some(Err(fault)) => std::panic::resume_unwind(fault.into_panic()),
            None => unreachable!("a run waits only for calls that it placed"),
        };
        if !outcome.documents.is_empty() {
            self.admit_files(&mut outcome).await;
        }
        let call = state.call(position);
        if outcome.redacted {
            let message = format!("The tool `{}` echoed a secret, which was masked.", call.name);
            self.record.warnings.add(WarningReason::SecretRedacted, message);
        }
        child.iter().for_each(|child| self.record.usage.add(&child.usage));
        let degraded = child.filter(|child| child.status == Status::Degraded);
        if let Some(child) = &degraded {
            let message = format!("The run {} of `{}` is degraded.", child.id, call.name);
            self.record.warnings.add(WarningReason::ChildRunDegraded, message);
        }
        let (http_status, child_degraded) = (outcome.http_status, degraded.is_some());
        let end = CallEnd { result: outcome.into_result(call), http_status, milliseconds, child_degraded };
        self.apply(state, Outcome::Ended(position, Box::new(end)));
        self.flush_if_ready();
        // The outcome reaches the log with the next write, which a slow model turn must not put off.
        self.save_due = Some(Instant::now() + WRITE_PENDING_AFTER);
        Ok(())
    }

    /// Decides what the call will do, and notes in `record` where it will go.
    fn plan(&mut self, call: &Call, position: usize, record: &mut CallRecord) -> Result<Action, Failure> {
        let tool = self.find(call, position)?;
        let arguments = Arguments::check(tool, &call.arguments)?;
        if tool.tool_type == ToolType::Agent {
            return self.plan_child(tool, &arguments, record).map(|child| Action::RunChild(Box::new(child)));
        }
        let context = self.call_context().clone();
        let planned = self.services.tools.plan(&context, tool, arguments, record, &mut self.record.warnings)?;
        Ok(Action::Place(Box::new(planned)))
    }

    fn find(&self, call: &Call, position: usize) -> Result<&'a ToolDefinition, Failure> {
        let (limit, tools) = (self.services.limits.calls_per_turn, &self.job.tools);
        if position >= limit {
            let message = format!("A turn may have {limit} calls. Make this one in the next.");
            return Err(Failure::new(429, FailureReason::TooManyCalls, message));
        }
        tools.get(&*call.name.decode()).map(|tool| &**tool).ok_or_else(|| {
            let mut names: Vec<_> = tools.keys().map(String::as_str).collect();
            names.sort_unstable();
            let message = format!("There is no tool named `{}`. There are: {}.", call.name, names.join(", "));
            Failure::new(404, FailureReason::ToolUnknown, message)
        })
    }

    fn call_context(&self) -> &Arc<CallContext> {
        self.call_context.get_or_init(|| {
            Arc::new(CallContext {
                run_id: self.record.id.clone(),
                caller: self.context.caller.clone(),
                options: self.job.options.clone(),
                definitions: self.context.definitions.clone(),
                mask: self.secrets().clone(),
                deadline: self.clock.deadline,
                cancel: self.context.cancel.clone(),
            })
        })
    }
}
