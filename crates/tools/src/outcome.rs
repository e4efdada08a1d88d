//! What came of a call.

use toolgate_model::Mask;
use toolgate_wire::{Call, Document, Failure, FailureReason, ToolResult};

#[derive(Clone, Default)]
pub struct CallOutcome {
    pub content: String,
    pub documents: Vec<Document>,
    pub failure: Option<Failure>,
    pub http_status: Option<u16>,
    /// A secret was masked in it.
    pub redacted: bool,
}

pub(crate) fn unknown(code: u16, cause: &str) -> Failure {
    let message = format!("{cause} It may or may not have taken effect, so check before calling it again.");
    Failure::new(code, FailureReason::OutcomeUnknown, message)
}

impl From<Failure> for CallOutcome {
    fn from(failure: Failure) -> Self {
        Self { content: failure.message.clone(), failure: Some(failure), ..Self::default() }
    }
}

impl CallOutcome {
    pub fn failed(code: u16, reason: FailureReason, message: impl Into<String>) -> Self {
        Failure::new(code, reason, message).into()
    }

    /// For a call that may have arrived, and whose answer did not.
    pub fn unknown(code: u16, cause: &str) -> Self {
        unknown(code, cause).into()
    }

    pub fn masked(mut self, mask: &Mask) -> Self {
        self.redacted |= mask.apply(&mut self.content);
        self.redacted |= self.failure.as_mut().is_some_and(|failure| mask.apply(&mut failure.message));
        self
    }

    pub fn into_result(self, call: &Call) -> ToolResult {
        let Self { content, documents, failure, .. } = self;
        ToolResult {
            id: call.id.clone(),
            name: call.name.clone(),
            content: content.into(),
            failure,
            documents,
            status: None,
        }
    }
}
