//! Carries out a call to a stored tool.
//!
//! Planning is pure, and settles where a call goes before it is written down. A call that fails is a result for the
//! model, never an error of the run.

mod agent;
mod arguments;
mod external;
mod mcp;
mod outcome;
mod placeholders;
mod request;

use std::time::Duration;

use toolgate_model::definitions::{ToolDefinition, ToolType};
use toolgate_model::{CallRecord, Limits};
use toolgate_wire::{Call, Failure, FailureReason, Warnings};

pub(crate) use self::agent::Allowance;
use self::arguments::Arguments;
pub(crate) use self::mcp::Connections;
pub use self::mcp::Discovery;
pub(crate) use self::outcome::CallOutcome;
use self::request::ToolRequest;
use crate::session::Scope;

pub(crate) enum Action {
    /// The call goes nowhere.
    Refuse(CallOutcome),
    External(ToolRequest),
    Mcp(mcp::McpCall),
    Agent(agent::ChildRun),
}

/// Decides what the call at `position` in its turn will do, and notes in `record` where it will go.
pub(crate) fn plan(
    scope: &Scope<'_>,
    call: &Call,
    position: usize,
    record: &mut CallRecord,
    warnings: &mut Warnings,
) -> Action {
    let planned = find(scope, call, position).and_then(|tool| {
        let arguments = Arguments::check(tool, &call.arguments)?;
        match tool.tool_type {
            ToolType::External => ToolRequest::new(scope, tool, arguments, record, warnings).map(Action::External),
            ToolType::Mcp => ToolRequest::new(scope, tool, arguments, record, warnings)
                .map(|request| Action::Mcp(mcp::McpCall::new(tool, request))),
            ToolType::Agent => agent::ChildRun::new(scope, tool, arguments, record).map(Action::Agent),
        }
    });
    planned.unwrap_or_else(|failure| Action::Refuse(failure.into()))
}

pub(crate) async fn perform(scope: &Scope<'_>, action: Action, allowance: Allowance) -> CallOutcome {
    match action {
        Action::Refuse(outcome) => outcome,
        Action::External(request) => external::call(scope, &request).await,
        // Boxed, so that its large state does not weigh on every other call.
        Action::Mcp(call) => Box::pin(call.place(scope)).await,
        Action::Agent(child) => child.run(scope, allowance).await,
    }
}

fn find<'a>(scope: &'a Scope<'_>, call: &Call, position: usize) -> Result<&'a ToolDefinition, toolgate_wire::Failure> {
    let limit = scope.engine.limits.calls_per_turn;
    if position >= limit {
        return Err(Failure::new(
            429,
            FailureReason::TooManyCalls,
            format!("A turn may have {limit} calls. Make this one in the next."),
        ));
    }
    scope.job.tools.get(&*call.name.decode()).map(|tool| &**tool).ok_or_else(|| {
        let mut names: Vec<_> = scope.job.tools.keys().map(String::as_str).collect();
        names.sort_unstable();
        Failure::new(
            404,
            FailureReason::ToolUnknown,
            format!("There is no tool named `{}`. There are: {}.", call.name, names.join(", ")),
        )
    })
}

/// How long a call to an endpoint may take.
fn timeout(limits: &Limits, tool: &ToolDefinition) -> Duration {
    Duration::from_millis(tool.timeout_ms.map_or(limits.tool_timeout_ms, u64::from))
}
