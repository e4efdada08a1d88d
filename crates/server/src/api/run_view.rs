//! A run as the API shows it. The stored record also holds what only the gateway needs, such as whole files.

use std::borrow::Cow;

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, Serializer};
use toolgate_model::{Attempt, CallRecord, ModelSummary, ReplayStep, Run, Status, Verdict, Wait};
use toolgate_wire::json::Text;
use toolgate_wire::{Error, Message, Usage, Warnings};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Run")]
pub struct RunView<'a> {
    id: &'a str,
    status: Status,
    /// When it started.
    #[schemars(with = "String")]
    timestamp: Timestamp,
    milliseconds: u64,
    flow: Option<&'a str>,
    version: Option<u32>,
    environment: Option<&'a str>,
    /// The model that took the last turn, or that was to take the first.
    model: Option<&'a ModelSummary>,
    tags: &'a [String],
    callback_origin: Option<&'a str>,
    /// The text of the last turn.
    output: &'a Text,
    key_id: &'a str,
    customer_id: Option<&'a str>,
    /// The run whose `agent` tool started this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_run_id: Option<&'a str>,
    /// Shared by runs that continue one another.
    conversation_id: String,
    /// For a replay, the run whose turns it asked for again.
    #[serde(skip_serializing_if = "Option::is_none")]
    replay_of: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    verdict: Option<Verdict>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    steps: &'a [ReplayStep],
    /// A flow's rendered system prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    system_prompt: Option<&'a Text>,
    /// The rendered prompt, or the messages since the last model turn.
    input: &'a [Message],
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    input_truncated: bool,
    /// What the run added to the conversation.
    messages: &'a [Message],
    /// Summed over its attempts and its child runs.
    usage: &'a Usage,
    warnings: &'a Warnings,
    error: Option<&'a Error>,
    /// One for each request to a provider, failed ones too.
    responses: &'a [Attempt],
    tool_calls: &'a [CallRecord],
    /// It was started in the background, or has waited.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    background: bool,
    /// What it needs from outside, its children's needs included.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    waiting_for: &'a [Wait],
    #[serde(skip_serializing_if = "Option::is_none")]
    thread: Option<ThreadView<'a>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Thread")]
struct ThreadView<'a> {
    /// The run that `previous_response_id` named.
    previous_run_id: &'a str,
}

impl<'a> From<&'a Run> for RunView<'a> {
    fn from(run: &'a Run) -> Self {
        Self {
            id: &run.id,
            status: run.status,
            timestamp: run.timestamp,
            milliseconds: run.milliseconds,
            flow: run.flow.as_deref(),
            version: run.version,
            environment: run.environment.as_deref(),
            model: run.model.as_ref(),
            tags: &run.tags,
            callback_origin: run.callback_origin.as_deref(),
            output: &run.output,
            key_id: &run.key_id,
            customer_id: run.customer_id.as_deref(),
            parent_run_id: run.parent_run_id.as_deref(),
            conversation_id: run.conversation(),
            replay_of: run.replay_of.as_deref(),
            verdict: run.verdict,
            steps: &run.steps,
            system_prompt: run.system_prompt.as_ref(),
            input: &run.input,
            input_truncated: run.input_truncated,
            messages: &run.messages,
            usage: &run.usage,
            warnings: &run.warnings,
            error: run.error.as_ref(),
            responses: &run.responses,
            tool_calls: &run.tool_calls,
            background: run.background,
            waiting_for: &run.waiting_for,
            thread: run.thread.previous_run_id.as_deref().map(|previous_run_id| ThreadView { previous_run_id }),
        }
    }
}

/// A run that a handler returns. It is written as its [`RunView`].
pub struct RunReply(pub Run);

impl Serialize for RunReply {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        RunView::from(&self.0).serialize(out)
    }
}

impl JsonSchema for RunReply {
    fn schema_name() -> Cow<'static, str> {
        RunView::schema_name()
    }

    fn schema_id() -> Cow<'static, str> {
        RunView::schema_id()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        RunView::json_schema(generator)
    }
}
