//! The shapes that requests and replies share.

use serde::{Deserialize, Serialize};

use crate::json::{Json, Text, TextOr};

/// A whole message, or a fragment of one.
#[derive(Deserialize)]
pub(super) struct WireMessage {
    pub content: Option<TextOr<Vec<ContentPart>>>,
    pub refusal: Option<Text>,
    pub reasoning_content: Option<Text>,
    pub reasoning: Option<Text>,
    pub reasoning_details: Option<Vec<Json>>,
    pub tool_calls: Option<Vec<WireCall>>,
    pub function_call: Option<Box<Function>>,
    pub extra_content: Option<Json>,
    pub annotations: Option<Box<Json>>,
    pub audio: Option<Box<Audio>>,
    pub images: Option<Vec<serde::de::IgnoredAny>>,
}

#[derive(Deserialize)]
pub(super) struct Audio {
    pub data: Option<Text>,
    pub transcript: Option<Text>,
}

#[derive(Deserialize)]
pub(super) struct ContentPart {
    #[serde(rename = "type", default)]
    pub kind: PartKind,
    pub text: Option<Text>,
    pub refusal: Option<Text>,
    pub thinking: Option<TextOr<Vec<ContentPart>>>,
    pub signature: Option<Text>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum PartKind {
    #[default]
    Text,
    Refusal,
    Thinking,
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
pub(super) struct WireCall {
    pub index: Option<i64>,
    pub id: Option<Text>,
    pub function: Option<Function>,
    pub custom: Option<Function>,
    pub extra_content: Option<Json>,
}

#[derive(Default, Deserialize)]
pub(super) struct Function {
    pub name: Option<Text>,
    #[serde(alias = "input")]
    pub arguments: Option<TextOr<Json>>,
}

/// The state of a part. A host gets its reasoning back in the form in which it gave it.
#[derive(Default, Deserialize)]
pub(super) struct PartState {
    pub field: Option<ReasoningField>,
    /// The model that reasoned, if the catalog did not know that it could.
    pub model: Option<Text>,
    pub signature: Option<Text>,
    pub reasoning_details: Option<Vec<Json>>,
    pub extra_content: Option<Json>,
}

/// Where a message holds its reasoning as text.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ReasoningField {
    ReasoningContent,
    Reasoning,
    /// A `thinking` part of `content`.
    Thinking,
}

impl ContentPart {
    /// The words of a `thinking` part.
    pub fn thought(thinking: TextOr<Vec<Self>>) -> Text {
        match thinking {
            TextOr::Text(text) => text,
            TextOr::Other(parts) => Text::join(parts.iter().filter_map(|part| part.text.as_ref()), ""),
        }
    }
}

impl PartState {
    pub fn of(state: Option<&Json>) -> Self {
        state.and_then(|state| state.parse().ok()).unwrap_or_default()
    }
}
