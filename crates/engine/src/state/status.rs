//! Whether an answer can be trusted.

use toolgate_model::{Run, Status};
use toolgate_wire::{FinishReason, WarningReason};

/// The status of a run that reached an answer.
pub(super) fn of_answered(run: &Run, child_degraded: bool) -> Status {
    let cut_off = run.usage.finish_reason.is_some_and(|reason| !reason.is_whole());
    let is_empty = run.usage.finish_reason != Some(FinishReason::ToolUse) && run.output.is_blank();
    let left_failed = run.unresolved_failures().next().is_some();
    let spoilers = [WarningReason::ToolCallUnreadable, WarningReason::PromptTruncated];
    let is_spoilt = spoilers.into_iter().any(|reason| run.warnings.has(reason));
    if cut_off || is_empty || is_spoilt || left_failed || child_degraded { Status::Degraded } else { Status::Succeeded }
}
