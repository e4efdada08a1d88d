//! Which failed calls make an answer unreliable.

use serde_json::Value;
use toolgate_wire::FailureReason;
use toolgate_wire::json::{Json, Text};

use crate::{CallRecord, Run};

impl Run {
    /// The calls that failed and that no later call made good. Any of them makes the run `Degraded`.
    pub fn unresolved_failures(&self) -> impl Iterator<Item = &CallRecord> {
        self.tool_calls.iter().filter(|call| call.failure.is_some() && !made_good(call, &self.tool_calls))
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
