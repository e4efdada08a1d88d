//! Runs a flow as a tool, inside its parent's limits.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::Instant;
use toolgate_model::definitions::ToolDefinition;
use toolgate_model::{CallRecord, FlowRun, Run, RunId, RunOptions, RunRequest, Task, Variables};
use toolgate_tools::{Arguments, CallContext, CallOutcome};
use toolgate_wire::{Failure, FailureReason};

use super::{Driver, lifecycle};
use crate::job::Lineage;
use crate::state::RunState;
use crate::{Context, Services};

/// What a parent has left for each child.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    rounds: u32,
    cost_usd: Option<f64>,
}

pub(super) struct ChildRun {
    id: RunId,
    flow: String,
    variables: Variables,
    lineage: Lineage,
}

impl Driver<'_> {
    pub(super) fn allowance(&self, state: &RunState, children: usize) -> Allowance {
        let spent = self.record.usage.cost_usd.unwrap_or_default();
        Allowance {
            rounds: state.rules.max_rounds - (state.turns - 1),
            cost_usd: self.job.options.max_cost_usd.map(|limit| (limit - spent) / children.max(1) as f64),
        }
    }

    pub(super) fn plan_child(
        &self,
        tool: &ToolDefinition,
        arguments: &Arguments,
        record: &mut CallRecord,
    ) -> Result<ChildRun, Failure> {
        let (limits, depth) = (&self.services.limits, self.job.depth + 1);
        if depth > limits.agent_depth {
            let message = format!("Agents may nest {} deep, and no deeper.", limits.agent_depth);
            return Err(Failure::new(422, FailureReason::AgentDepthExceeded, message));
        }
        let descendants = self.job.descendants.get_or_init(Arc::default).clone();
        if descendants.fetch_add(1, Ordering::Relaxed) >= limits.child_runs {
            let message = format!("A run may start {} child runs in all.", limits.child_runs);
            return Err(Failure::new(429, FailureReason::TooManyCalls, message));
        }

        // A declared argument fills the child's templates. In its tools' URLs the caller's values still come first.
        let mut variables = self.job.options.variables.clone();
        let mut template_values = variables.clone();
        for (name, value) in &arguments.values {
            if arguments.declares(name) {
                variables.entry(name.clone()).or_insert_with(|| value.clone());
                template_values.insert(name.clone(), value.clone());
            } else {
                template_values.entry(name.clone()).or_insert_with(|| value.clone());
            }
        }

        let own_deadline = tool.timeout_ms.map(|limit| Instant::now() + Duration::from_millis(limit.into()));
        let deadline = own_deadline.map_or(self.clock.deadline, |own| own.min(self.clock.deadline));
        let lineage = Lineage { parent_run_id: self.record.id.clone(), depth, deadline, descendants, template_values };
        let id = RunId::now();
        record.child_run_id = Some(id.id.clone());
        Ok(ChildRun { id, flow: tool.flow.clone().unwrap_or_default(), variables, lineage })
    }
}

impl ChildRun {
    /// Boxed, because a run that can hold a run has no fixed size.
    pub(super) fn run(
        self,
        services: Arc<Services>,
        parent: &CallContext,
        allowance: Allowance,
    ) -> BoxFuture<'static, (CallOutcome, Option<Box<Run>>)> {
        let CallContext { caller, definitions, cancel, .. } = parent;
        let context =
            Context { id: self.id, caller: caller.clone(), definitions: definitions.clone(), cancel: cancel.clone() };
        let options = RunOptions {
            variables: self.variables,
            max_tool_calls: Some(allowance.rounds),
            max_cost_usd: allowance.cost_usd,
            ..parent.options.clone()
        };
        let request = Box::new(RunRequest { task: Task::Flow(FlowRun::named(self.flow, Vec::new())), options });
        Box::pin(async move {
            let child = lifecycle::run(&services, context, request, None, Some(Box::new(self.lineage))).await.run;
            let outcome = match &child.error {
                Some(error) => {
                    let message = format!("The agent's run failed. {error}");
                    CallOutcome::failed(error.code, FailureReason::ChildRunFailed, message)
                }
                None => CallOutcome { content: child.output.to_string(), ..CallOutcome::default() },
            };
            (outcome, Some(Box::new(child)))
        })
    }
}
