//! Whether an answer can be trusted.

use serde_json::Value;
use toolgate_model::{CallRecord, Run, Status};
use toolgate_wire::json::{Json, Text};
use toolgate_wire::{FailureReason, FinishReason};

/// The status of a run that reached an answer.
pub(super) fn of_answered(run: &Run, child_degraded: bool) -> Status {
    let cut_off = run.usage.finish_reason.is_some_and(|reason| !reason.is_whole());
    let is_empty = run.usage.finish_reason != Some(FinishReason::ToolUse) && run.output.is_blank();
    // A denial is a person's answer, not a fault.
    let has_failed = |call: &&CallRecord| call.failure.is_some() && call.approval.as_ref().is_none_or(|it| it.approved);
    let left_failed = run.tool_calls.iter().filter(has_failed).any(|call| !made_good(call, &run.tool_calls));
    if cut_off || is_empty || left_failed || child_degraded { Status::Degraded } else { Status::Succeeded }
}

/// A success with other arguments answers another question, unless the failed ones asked no valid question at all.
fn made_good(failed: &CallRecord, calls: &[CallRecord]) -> bool {
    let was_invalid = failed.failure.as_ref().is_some_and(|failure| failure.is(FailureReason::InvalidArguments));
    let mut later =
        calls.iter().filter(|call| call.round > failed.round && call.name == failed.name && call.failure.is_none());
    later.any(|call| was_invalid || meaning(&call.arguments) == meaning(&failed.arguments))
}

fn meaning(arguments: &Text) -> Option<Value> {
    Json::inside(arguments).and_then(|json| json.parse()).ok()
}
