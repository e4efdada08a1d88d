//! A run as lists show it. Its JSON is the record's with the bulky fields left out, so a small record is read as one.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_model::{CallRecord, ModelSummary, OriginSource, Run, Status, Verdict, Wait};
use toolgate_wire::{Error, Failure, Usage, Warnings};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RunSummary {
    pub id: String,
    pub status: Status,
    #[schemars(with = "String")]
    pub timestamp: Timestamp,
    pub milliseconds: u64,
    pub flow: Option<String>,
    pub version: Option<u32>,
    pub environment: Option<String>,
    pub model: Option<ModelSummary>,
    pub tags: Vec<String>,
    pub callback_origin: Option<String>,
    pub key_id: String,
    pub customer_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_run_id: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub conversation_id: String,
    /// For a replay, the run whose turns it asked for again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay_of: Option<String>,
    /// For a replay that took every turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    pub usage: Usage,
    pub warnings: Warnings,
    pub error: Option<Error>,
    pub tool_calls: Vec<CallSummary>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting_for: Vec<Wait>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CallSummary {
    pub name: String,
    pub http_status: Option<u16>,
    pub target_url: Option<String>,
    pub origin_source: Option<OriginSource>,
    pub failure: Option<Failure>,
}

impl RunSummary {
    /// A conversation's first run is stored without that id.
    pub(super) fn with_conversation(mut self) -> Self {
        if self.conversation_id.is_empty() {
            self.conversation_id = toolgate_model::conversation_started_by(&self.id);
        }
        self
    }
}

impl From<&Run> for RunSummary {
    fn from(run: &Run) -> Self {
        Self {
            id: run.id.clone(),
            status: run.status,
            timestamp: run.timestamp,
            milliseconds: run.milliseconds,
            flow: run.flow.clone(),
            version: run.version,
            environment: run.environment.clone(),
            model: run.model.clone(),
            tags: run.tags.clone(),
            callback_origin: run.callback_origin.clone(),
            key_id: run.key_id.clone(),
            customer_id: run.customer_id.clone(),
            parent_run_id: run.parent_run_id.clone(),
            conversation_id: run.conversation_id.clone().unwrap_or_default(),
            replay_of: run.replay_of.clone(),
            verdict: run.verdict,
            usage: run.usage,
            warnings: run.warnings.clone(),
            error: run.error.clone(),
            tool_calls: run.tool_calls.iter().map(Into::into).collect(),
            waiting_for: run.waiting_for.clone(),
        }
    }
}

impl From<&CallRecord> for CallSummary {
    fn from(call: &CallRecord) -> Self {
        Self {
            name: call.name.to_string(),
            http_status: call.http_status,
            target_url: call.target_url.clone(),
            origin_source: call.origin_source,
            failure: call.failure.clone(),
        }
    }
}
