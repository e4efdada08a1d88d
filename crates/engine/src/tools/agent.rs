//! Runs a flow as a tool, inside its parent's limits.

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::Instant;
use toolgate_model::definitions::ToolDefinition;
use toolgate_model::{CallRecord, FlowRun, RunId, RunOptions, RunRequest, Task, Variables};
use toolgate_wire::{Failure, FailureReason};

use super::CallOutcome;
use super::arguments::Arguments;
use crate::Context;
use crate::session::{Lineage, Scope, Session};

/// What the parent has left.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    pub rounds: u32,
    pub cost_usd: Option<f64>,
}

pub(crate) struct ChildRun {
    id: RunId,
    flow: String,
    variables: Variables,
    lineage: Lineage,
}

impl ChildRun {
    pub(super) fn new(
        scope: &Scope<'_>,
        tool: &ToolDefinition,
        arguments: Arguments,
        record: &mut CallRecord,
    ) -> Result<Self, Failure> {
        let limits = &scope.engine.limits;
        let depth = scope.lineage.as_ref().map_or(0, |lineage| lineage.depth) + 1;
        if depth > limits.agent_depth {
            return Err(Failure::new(
                422,
                FailureReason::AgentDepthExceeded,
                format!("Agents may nest {} deep, and no deeper.", limits.agent_depth),
            ));
        }
        let descendants = scope.descendants().clone();
        if descendants.fetch_add(1, Ordering::Relaxed) >= limits.child_runs {
            return Err(Failure::new(
                429,
                FailureReason::TooManyCalls,
                format!("A run may start {} child runs in all.", limits.child_runs),
            ));
        }

        // The arguments are the child's question, so a declared one fills its templates. In its tools' URLs the
        // caller's values still come first, and an undeclared argument has no say at all.
        let mut variables = scope.job.options.variables.clone();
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
        let deadline = own_deadline.map_or(scope.clock.deadline, |own| own.min(scope.clock.deadline));
        let lineage =
            Lineage { parent_run_id: scope.context.id.id.clone(), depth, deadline, descendants, template_values };
        let id = RunId::now();
        record.child_run_id = Some(id.id.clone());
        Ok(Self { id, flow: tool.flow.clone().unwrap_or_default(), variables, lineage })
    }

    /// Boxed, because a run that can hold a run has no fixed size.
    pub(super) fn run<'a>(self, scope: &'a Scope<'_>, allowance: Allowance) -> BoxFuture<'a, CallOutcome> {
        let Context { caller, definitions, cancel, .. } = scope.context;
        let context =
            Context { id: self.id, caller: caller.clone(), definitions: definitions.clone(), cancel: cancel.clone() };
        let options = RunOptions {
            variables: self.variables,
            max_tool_calls: Some(allowance.rounds),
            max_cost_usd: allowance.cost_usd,
            ..scope.job.options.clone()
        };
        let request = RunRequest { task: Task::Flow(FlowRun::named(self.flow, Vec::new())), options };
        Box::pin(async move {
            let child = Session::run(scope.engine, context, Box::new(request), None, Some(self.lineage)).await;
            let outcome = match &child.error {
                Some(error) => CallOutcome::failed(
                    error.code,
                    FailureReason::ChildRunFailed,
                    format!("The agent's run failed. {error}"),
                ),
                None => CallOutcome { content: child.output.to_string(), ..CallOutcome::default() },
            };
            CallOutcome { child: Some(Box::new(child)), ..outcome }
        })
    }
}
