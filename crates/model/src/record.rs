//! The record of a run, as it is stored.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_wire::catalog::{Model, Tier};
use toolgate_wire::json::Text;
use toolgate_wire::{Error, Failure, Message, Usage, Warnings};

use crate::transcript::Recording;
use crate::{Approval, ReplayStep, Thread, Verdict, Wait};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Run {
    pub id: String,
    pub status: Status,
    /// When it started.
    #[schemars(with = "String")]
    pub timestamp: Timestamp,
    pub milliseconds: u64,
    pub flow: Option<String>,
    pub version: Option<u32>,
    pub environment: Option<String>,
    /// The model that took the last turn, or that was to take the first.
    pub model: Option<ModelSummary>,
    pub tags: Vec<String>,
    pub callback_origin: Option<String>,
    /// The text of the last turn.
    pub output: Text,
    pub key_id: String,
    pub customer_id: Option<String>,
    /// The run whose `agent` tool started this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_run_id: Option<String>,
    /// A flow's rendered system prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_prompt: Option<Text>,
    /// The rendered prompt, or the messages since the last model turn.
    pub input: Vec<Message>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub input_truncated: bool,
    /// What the run added to the conversation.
    pub messages: Vec<Message>,
    /// Summed over its attempts and its child runs.
    pub usage: Usage,
    pub warnings: Warnings,
    pub error: Option<Error>,
    /// One for each request to a provider, failed ones too.
    pub responses: Vec<Attempt>,
    pub tool_calls: Vec<CallRecord>,
    /// It goes on without a caller, and its events are stored.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub background: bool,
    /// What it needs from outside, its children's needs included.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting_for: Vec<Wait>,
    #[serde(skip_serializing_if = "Thread::is_empty")]
    pub thread: Thread,
    /// The caller's, or that of the run which this one continues. See [`Self::conversation`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation_id: Option<String>,
    /// The run whose turns this one asked for again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay_of: Option<String>,
    /// A replay's turns.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<ReplayStep>,
    /// The worst of them, once all have been taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    #[serde(skip)]
    pub recording: Recording,
}

/// The id of a conversation that its caller did not name.
pub fn conversation_started_by(run_id: &str) -> String {
    run_id.replacen("run_", "conv_", 1)
}

impl Run {
    pub fn conversation(&self) -> String {
        self.conversation_id.clone().unwrap_or_else(|| conversation_started_by(&self.id))
    }

    /// Whether a tool may have acted, so that running the request again could repeat a side effect.
    pub fn placed_a_call(&self) -> bool {
        self.tool_calls.iter().any(CallRecord::may_have_gone_out)
    }

    /// The same, not counting calls that only read.
    pub fn placed_a_write(&self) -> bool {
        self.tool_calls.iter().any(|call| call.may_have_gone_out() && !call.read_only)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Status {
    #[default]
    Pending,
    /// It needs a decision, a result or the callback token.
    Waiting,
    Succeeded,
    /// There is an answer, but a tool call failed and was not made good, or the answer was cut off or refused.
    Degraded,
    Failed,
    /// The caller left, or someone cancelled it.
    Cancelled,
    /// Its gateway died.
    Interrupted,
}

impl Status {
    pub const ALL: [Self; 7] = [
        Self::Pending,
        Self::Waiting,
        Self::Succeeded,
        Self::Degraded,
        Self::Failed,
        Self::Cancelled,
        Self::Interrupted,
    ];

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Pending | Self::Waiting)
    }

    pub fn as_str(self) -> &'static str {
        ["Pending", "Waiting", "Succeeded", "Degraded", "Failed", "Cancelled", "Interrupted"][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelSummary {
    pub id: String,
    pub name: String,
    pub tier: Tier,
    pub publisher: String,
    pub provider: String,
}

impl From<&Model> for ModelSummary {
    fn from(model: &Model) -> Self {
        let (id, name, publisher) = (model.id.clone(), model.name.clone(), model.publisher.clone());
        Self { id, name, tier: model.tier, publisher, provider: model.provider.title.clone() }
    }
}

/// One request to a provider.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Attempt {
    /// The model's id.
    pub model: String,
    pub provider: String,
    pub round: u32,
    /// When it started, in milliseconds since the run did.
    pub offset_ms: u64,
    pub milliseconds: u64,
    pub text_response: Text,
    pub usage: Usage,
    /// Why it failed, or why its turn was not accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

/// One call to a tool that the gateway runs. With no result, it is under way or it waits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CallRecord {
    pub id: Text,
    pub name: Text,
    pub arguments: Text,
    pub round: u32,
    pub offset_ms: u64,
    pub milliseconds: u64,
    pub http_status: Option<u16>,
    /// What the model was given.
    pub result: Option<Text>,
    /// Where it went, without any secret. Null if it went nowhere.
    pub target_url: Option<String>,
    pub origin_source: Option<OriginSource>,
    /// The stored secrets that this origin was not trusted with.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub withheld_headers: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child_run_id: Option<String>,
    pub failure: Option<Failure>,
    /// It is a `GET`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
}

impl CallRecord {
    fn may_have_gone_out(&self) -> bool {
        self.target_url.is_some() || self.child_run_id.is_some()
    }
}

/// What decided which host answered a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum OriginSource {
    ToolDefinition,
    EnvironmentBinding,
    CallerSupplied,
}

impl OriginSource {
    pub fn as_str(self) -> &'static str {
        ["toolDefinition", "environmentBinding", "callerSupplied"][self as usize]
    }

    /// How it reads to people.
    pub fn badge(self) -> &'static str {
        ["tool definition", "environment binding", "caller-supplied origin"][self as usize]
    }
}

/// A run's id and its start. Ids sort by start, so the log only ever grows at one end and needs no index on time.
#[derive(Clone, Debug)]
pub struct RunId {
    pub id: String,
    pub timestamp: Timestamp,
}

impl RunId {
    pub fn now() -> Self {
        Self::at(Timestamp::now())
    }

    pub fn at(time: Timestamp) -> Self {
        let timestamp = Timestamp::from_microsecond(time.as_microsecond()).unwrap_or(time);
        Self { id: format!("run_{:014x}{:016x}", time.as_microsecond().max(0), rand::random::<u64>()), timestamp }
    }

    /// When the run with this id started.
    pub fn start_of(id: &str) -> Option<Timestamp> {
        Timestamp::from_microsecond(i64::from_str_radix(id.strip_prefix("run_")?.get(..14)?, 16).ok()?).ok()
    }

    /// Sorts after the id of every run that started before `time`, and before all others.
    pub fn floor(time: Timestamp) -> String {
        format!("run_{:014x}", time.as_microsecond().max(0))
    }
}
