//! Why an answer may be unreliable.

use serde_json::{Value, json};
use toolgate_wire::json::{Json, Text};
use toolgate_wire::{FailureReason, WarningReason, Warnings};

use crate::{CallRecord, Run, Status};

impl Run {
    /// The calls that failed and that no later call made good. Any of them makes the run `Degraded`.
    pub fn unresolved_failures(&self) -> impl Iterator<Item = &CallRecord> {
        let failed = self.tool_calls.iter().filter(|call| call.failure.is_some() && !call.was_denied());
        failed.filter(|call| !made_good(call, &self.tool_calls))
    }

    /// The causes of a `Degraded` status that `warnings` lacks, for a reader who cannot see the calls.
    pub fn degradation(&self) -> Warnings {
        let mut causes = Warnings::default();
        if self.status != Status::Degraded {
            return causes;
        }
        for (call, failure) in self.unresolved_failures().filter_map(|call| Some((call, call.failure.as_ref()?))) {
            let reason = failure.reason.as_deref().unwrap_or_default();
            let message = format!("The call to `{}` failed with {reason}: {}", call.name, failure.message);
            causes.add(WarningReason::ToolCallFailed, message);
        }
        if let Some(finish) = self.usage.finish_reason.filter(|finish| !finish.is_whole()) {
            causes.add(WarningReason::AnswerIncomplete, format!("The model stopped with {}.", json!(finish)));
        }
        causes
    }
}

impl CallRecord {
    /// A denial is a person's answer, not a fault.
    pub fn was_denied(&self) -> bool {
        self.approval.as_ref().is_some_and(|approval| !approval.approved)
    }
}

/// A later success counts if it had the same arguments. After invalid arguments, any later success counts.
fn made_good(failed: &CallRecord, calls: &[CallRecord]) -> bool {
    let was_invalid = failed.failure.as_ref().is_some_and(|failure| failure.is(FailureReason::InvalidArguments));
    let mut later =
        calls.iter().filter(|call| call.round > failed.round && call.name == failed.name && call.failure.is_none());
    later.any(|call| was_invalid || parsed(&call.arguments) == parsed(&failed.arguments))
}

fn parsed(arguments: &Text) -> Option<Value> {
    Json::inside(arguments).and_then(|json| json.parse()).ok()
}
