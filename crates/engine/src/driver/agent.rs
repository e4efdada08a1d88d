//! Runs a flow as a tool, inside its parent's limits.

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::Instant;
use toolgate_model::definitions::ToolDefinition;
use toolgate_model::{CallRecord, FlowRun, Run, RunId, RunOptions, RunRequest, Status, Task, Variables, plain};
use toolgate_tools::{Arguments, CallOutcome};
use toolgate_wire::{Error, Failure, FailureReason, Reason, WarningReason};

use super::halt::end_with;
use super::resume::{Entry, enter};
use super::{Driver, start};
use crate::job::Lineage;
use crate::state::{RunState, Stage};
use crate::steps::Steps;
use crate::{Context, ReplyWhen};

pub(super) struct ChildRun {
    id: RunId,
    /// An earlier driver started it.
    pub has_begun: bool,
    beginning: Beginning,
}

enum Beginning {
    /// With the error that it is to end with at once, if there is one.
    Steps(Vec<Vec<u8>>, Option<Error>),
    Flow {
        name: String,
        variables: Variables,
        template_values: Variables,
        timeout: Option<Duration>,
    },
}

impl Driver<'_> {
    /// The call's child, if that has stored any steps.
    pub(super) fn begun_child(&mut self, record: &CallRecord) -> Option<Box<ChildRun>> {
        let id = record.child_run_id.clone()?;
        let steps = self.family().children.lock().get(&id)?.clone();
        let id = RunId { id, ..RunId::now() };
        Some(Box::new(ChildRun { id, has_begun: true, beginning: Beginning::Steps(steps, None) }))
    }

    pub(super) fn plan_child(
        &mut self,
        tool: &ToolDefinition,
        arguments: &Arguments,
        record: &mut CallRecord,
    ) -> Result<Box<ChildRun>, Failure> {
        let limits = &self.services.limits;
        if self.job.depth >= limits.agent_depth {
            let message = format!("Agents may nest {} deep, and no deeper.", limits.agent_depth);
            return Err(Failure::new(422, FailureReason::AgentDepthExceeded, message));
        }
        if self.family().descendants.fetch_add(1, Ordering::Relaxed) >= limits.child_runs {
            let message = format!("A run may start {} child runs in all.", limits.child_runs);
            return Err(Failure::new(429, FailureReason::TooManyCalls, message));
        }

        // Only a declared argument fills the child's templates. It may differ from the run's own value of that name,
        // unless the child's tools send that value: they would act on something other than what the child was asked.
        let (flow, environment) = (tool.flow.clone().unwrap_or_default(), self.job.options.environment.as_deref());
        let mut variables = self.job.options.variables.clone();
        let mut template_values = variables.clone();
        for (name, value) in arguments.values.iter().filter(|(_, value)| plain(value).is_some()) {
            if !arguments.declares(name) {
                let message =
                    format!("The model's argument `{name}` was left out: `{}` does not declare it.", tool.name);
                self.record.warnings.add(WarningReason::ArgumentIgnored, message);
                continue;
            }
            let own = variables.entry(name.clone()).or_insert_with(|| value.clone());
            if let Err(conflict) = arguments.check_agrees(name, Some(own))
                && self.context.definitions.tools_send(&flow, environment, name)
            {
                return Err(conflict);
            }
            template_values.insert(name.clone(), value.clone());
        }
        let timeout = tool.timeout_ms.map(|limit| Duration::from_millis(limit.into()));
        let beginning = Beginning::Flow { name: flow, variables, template_values, timeout };

        // A child that stored no step placed no call, so it starts again under its id.
        let (has_begun, new) = (record.child_run_id.is_some(), RunId::now());
        let id = RunId { id: record.child_run_id.get_or_insert(new.id).clone(), timestamp: new.timestamp };
        Ok(Box::new(ChildRun { id, has_begun, beginning }))
    }

    /// Takes the child as far as it goes, and gives its record. `siblings` share what the parent may still spend.
    pub(super) fn run_child(
        &mut self,
        child: ChildRun,
        state: &RunState,
        siblings: usize,
    ) -> BoxFuture<'static, Box<Run>> {
        let (services, family, deadline) = (self.services.clone(), self.family(), self.clock.deadline);
        let context = Context { id: child.id, reply: ReplyWhen::Never, retry: None, ..self.context.clone() };
        match child.beginning {
            Beginning::Steps(steps, fault) => Box::pin(async move {
                family.children.lock().remove(&context.id.id);
                Box::new(match Steps::restore(steps) {
                    Ok(restored) => {
                        let entry = Entry { restored, family, deadline: Some(deadline), events: None, fault };
                        enter(&services, context, entry, None).await.run
                    }
                    Err(cause) => {
                        let mut unread = Run { id: context.id.id, ..Run::default() };
                        let message = format!("Its stored state cannot be read: {cause}.");
                        end_with(&mut unread, Err(Error::new(Reason::Interrupted, message)));
                        unread
                    }
                })
            }),
            Beginning::Flow { name, variables, template_values, timeout } => {
                let spent = self.record.usage.cost_usd.unwrap_or_default();
                let max_cost_usd = self.job.options.max_cost_usd.map(|limit| (limit - spent) / siblings as f64);
                // The child's own template says how it loops, within what `lineage` leaves it.
                let (max_tool_calls, on_tool_failure) = (None, None);
                let options =
                    RunOptions { variables, max_cost_usd, max_tool_calls, on_tool_failure, ..self.job.options.clone() };
                let request = Box::new(RunRequest { task: Task::Flow(FlowRun::named(name, Vec::new())), options });
                let lineage = Box::new(Lineage {
                    parent_run_id: self.record.id.clone(),
                    depth: self.job.depth + 1,
                    deadline: timeout.map_or(deadline, |timeout| deadline.min(Instant::now() + timeout)),
                    rounds: state.rules.max_rounds - (state.turns - 1),
                    aborts_on_failure: state.rules.aborts_on_failure,
                    had_token: self.job.had_token,
                    family,
                    template_values,
                });
                Box::pin(async move { Box::new(start(&services, context, request, None, Some(lineage)).await.run) })
            }
        }
    }

    pub(super) async fn take_child(&mut self, state: &mut RunState, position: usize, child: Run) {
        let outcome = match (child.status, &child.error) {
            (Status::Waiting, _) => return self.move_call(state, position, Stage::ChildWaiting(child.waiting_for)),
            (Status::Pending, _) => return self.move_call(state, position, Stage::Ready),
            (_, Some(error)) => CallOutcome::failed(
                error.code,
                FailureReason::ChildRunFailed,
                format!("The agent's run failed. {error}"),
            ),
            (_, None) => CallOutcome { content: child.output.to_string(), ..CallOutcome::default() },
        };
        self.end_call(state, position, outcome, Some(&child)).await;
    }

    /// Ends the children that wait or were stopped, because their parent is about to fail.
    pub(super) async fn end_children(&mut self, state: &mut RunState, cause: &Error) {
        let error = match cause.reason {
            Reason::Cancelled => cause.clone(),
            _ => Error::new(Reason::Cancelled, format!("Its parent failed. {cause}")),
        };
        for position in 0..state.calls().len() {
            let call = self.record.tool_calls.get(state.record_index(position)).filter(|call| call.result.is_none());
            let Some(mut child) = call.cloned().and_then(|call| self.begun_child(&call)) else { continue };
            if let Beginning::Steps(_, fault) = &mut child.beginning {
                *fault = Some(error.clone());
            }
            let child = self.run_child(*child, state, 1).await;
            self.take_child(state, position, *child).await;
        }
    }
}
