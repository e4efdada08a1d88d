//! What a caller asks for, whichever entrance it came by.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use toolgate_egress::Origin;
use toolgate_wire::json::{Json, Text};
use toolgate_wire::{Embeddings, Error, Message, Prompt, Settings, Warnings};

use crate::{Key, Thread, Trace};

/// The values that a run's `[[name]]` placeholders take.
pub type Variables = IndexMap<String, Json>;

pub struct RunRequest {
    pub task: Task,
    pub options: RunOptions,
}

pub enum Task {
    Generate(Generate),
    Flow(FlowRun),
    /// One call to a stored tool, with no model.
    Call {
        name: String,
        arguments: Text,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Generate {
    pub model: String,
    pub fallbacks: Vec<String>,
    /// Its `tools` are the caller's own: a call to one of them ends the run.
    pub prompt: Prompt,
    /// The stored tools that the gateway runs, by name or by pattern.
    pub server_tools: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct FlowRun {
    pub name: String,
    pub version: Option<u32>,
    pub entrypoint: Option<String>,
    pub override_model: Option<String>,
    /// What the request adds to the flow's prompt. Its messages follow the rendered template, and its settings win.
    pub additions: Prompt,
    /// Stored tools beside the template's own.
    pub server_tools: Vec<String>,
}

impl FlowRun {
    pub fn named(name: impl Into<String>, messages: Vec<Message>) -> Self {
        Self { name: name.into(), additions: Prompt { messages, ..Prompt::default() }, ..Self::default() }
    }
}

/// Its JSON has what a stored run still needs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RunOptions {
    pub variables: Variables,
    pub environment: Option<String>,
    pub tags: Vec<String>,
    pub customer_id: Option<String>,
    /// The record has it from the start, and child runs do not share it.
    #[serde(skip)]
    pub conversation_id: Option<String>,
    /// Rounds of calls. The answer comes on top.
    pub max_tool_calls: Option<u32>,
    pub max_cost_usd: Option<f64>,
    pub on_tool_failure: Option<OnToolFailure>,
    /// The model is offered a search over the stored tools in their place.
    pub tool_search: Option<bool>,
    /// What was left out in reading the request.
    #[serde(skip)]
    pub warnings: Warnings,
    #[serde(skip)]
    pub thread: Thread,
    #[serde(skip)]
    pub purpose: Purpose,
}

/// What a run wants from its model.
#[derive(Clone, Debug, Default)]
pub enum Purpose {
    #[default]
    Converse,
    CountTokens,
    /// The prompt's messages repeat the inputs, for the record.
    Embed(Embeddings),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnToolFailure {
    /// The model is told, and goes on.
    #[default]
    Continue,
    /// The run ends, as `tool_failed`.
    Abort,
}

/// Who is asking, and where their tools are. A child run shares its parent's.
#[derive(Clone, Debug)]
pub struct Caller {
    pub key: Arc<Key>,
    /// The key as it was presented, kept only so that an echo of it can be masked.
    pub key_secret: Option<SecretString>,
    pub callback_origin: Option<Origin>,
    pub callback_token: Option<SecretString>,
    /// The trace that the request is part of.
    pub trace: Trace,
}

impl Caller {
    pub fn new(key: Arc<Key>) -> Self {
        Self { key, key_secret: None, callback_origin: None, callback_token: None, trace: Trace::start() }
    }
}

/// A value as it is written into text: a string without its quotes, anything else as JSON. `null` is no value.
pub fn plain(value: &Json) -> Option<String> {
    let text = value.as_text().map(|text| text.decode().into_owned());
    text.or_else(|| (value.as_str() != "null").then(|| value.as_str().to_owned()))
}

/// Whether two values say the same. `17` and `"17"` do, since they fill a placeholder alike.
pub fn same_value(one: &Json, other: &Json) -> bool {
    let is_container = |value: &Json| value.as_str().starts_with(['{', '[']);
    let tree = |value: &Json| value.parse::<serde_json::Value>().ok();
    plain(one) == plain(other) || (is_container(one) && tree(one).is_some_and(|one| Some(one) == tree(other)))
}

/// Refuses values that no model takes.
pub fn check_settings(settings: &Settings, field: &str) -> Result<(), Error> {
    let (name, problem) = match settings {
        Settings { max_tokens: Some(0), .. } => ("maxTokens", "it must be at least 1"),
        Settings { temperature: Some(value), .. } if !(0.0..=2.0).contains(value) => {
            ("temperature", "it goes from 0 to 2")
        }
        Settings { top_p: Some(value), .. } if !(0.0..=1.0).contains(value) => ("topP", "it goes from 0 to 1"),
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("{field}.{name}"), problem))
}
