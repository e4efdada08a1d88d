//! What a record keeps so that a client which does not hold its whole conversation can go on from it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_wire::json::Json;
use toolgate_wire::{Document, FinishReason, Message};

use crate::Run;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Thread {
    /// The run that `previous_response_id` named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_run_id: Option<String>,
    /// All that the request added to that run's conversation, uncut.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Vec<Message>>,
    /// What a stored response repeats of its request, such as its tools.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<Json>,
    /// The files behind the digests in the run's `messages`, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Document>,
    /// The client's reply must parse as JSON, so it leaves out what the model said between rounds.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub answer_only: bool,
    /// The stored response was offered stored tools, which changes the ids that its calls are shown under.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub runs_tools: bool,
    /// The client is not shown the gateway's calls, so it cannot send their files back with its own results.
    #[serde(skip)]
    pub hides_calls: bool,
    /// The client asked for the response to be stored.
    #[serde(skip)]
    pub keeps_files: bool,
    /// The provider's own unstreamed reply, on its way to a client of the same dialect. It is never stored.
    #[serde(skip)]
    pub provider_reply: Option<Json>,
}

impl Thread {
    pub fn is_empty(&self) -> bool {
        self.previous_run_id.is_none() && self.input.is_none() && self.files.is_empty() && !self.answer_only
    }
}

impl Run {
    /// Sets aside the files that a later request will need, before the record loses them to digests.
    pub fn keep_files(&mut self) {
        let awaits_results = self.usage.finish_reason == Some(FinishReason::ToolUse);
        if self.thread.keeps_files || (self.thread.hides_calls && awaits_results) {
            self.thread.files = self.messages.iter().flat_map(Message::documents).cloned().collect();
        }
    }

    /// Puts the files back into a record's `messages`. False if they were not kept.
    pub fn recover_files(&mut self) -> bool {
        let mut files = std::mem::take(&mut self.thread.files).into_iter();
        let mut digests = self.messages.iter_mut().flat_map(Message::documents_mut);
        digests.all(|digest| files.next().map(|file| *digest = file).is_some())
    }
}
