//! The neutral conversation: one flat list of messages, whose JSON is the native API's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::{Json, Text, null_as_default};
use crate::{Document, Error, FailureReason, OpenEnum};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "NativeMessage", into = "NativeMessage")]
pub struct Message {
    pub part: Part,
    pub state: Option<State>,
    pub cache: Option<CacheMark>,
    /// The item of the prompt's [`crate::Original`] that this was read from. It means nothing in any other prompt.
    pub item: Option<u32>,
}

impl PartialEq for Message {
    fn eq(&self, other: &Self) -> bool {
        (&self.part, &self.state, self.cache) == (&other.part, &other.state, other.cache)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    /// An instruction in mid-conversation. The ones that open it are in [`crate::Prompt::system`].
    System(Text),
    User {
        text: Text,
        documents: Vec<Document>,
    },
    Content(Text),
    Reasoning(Text),
    /// Something in a model's turn that only its issuer understands. It is all in the message's state.
    Opaque,
    Call(Call),
    Result(ToolResult),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Call {
    pub id: Text,
    pub name: Text,
    /// A JSON object, written inside a string.
    #[serde(default, deserialize_with = "null_as_default")]
    pub arguments: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolResult {
    pub id: Text,
    #[serde(default, deserialize_with = "null_as_default")]
    pub name: Text,
    #[serde(default, deserialize_with = "null_as_default")]
    pub content: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<ResultStatus>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub documents: Vec<Document>,
}

/// `running` keeps the call open for later results. Any other result ends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ResultStatus {
    Running,
    Completed,
    Failed,
}

impl ToolResult {
    pub fn is_running(&self) -> bool {
        self.status == Some(ResultStatus::Running) && self.failure.is_none()
    }
}

/// Why a tool call failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Failure {
    pub success: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<OpenEnum<FailureReason>>,
    #[serde(deserialize_with = "null_as_default")]
    pub message: String,
}

impl Failure {
    pub fn new(code: u16, reason: FailureReason, message: impl Into<String>) -> Self {
        Self { success: false, code: Some(code.into()), reason: Some(reason.into()), message: message.into() }
    }

    pub fn is(&self, reason: FailureReason) -> bool {
        self.reason == Some(reason.into())
    }
}

impl From<Error> for Failure {
    fn from(Error { code, reason, message, .. }: Error) -> Self {
        Self { success: false, code: Some(code.into()), reason: Some(OpenEnum::parse(reason.into())), message }
    }
}

/// What a provider needs back, such as a signature. It goes to no other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// See [`crate::catalog::Model::issuer`].
    pub issuer: Text,
    /// In a form that the issuer's dialect chose. It has been through the caller's hands, so it may be anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,
    /// What the gateway said to the model just before this turn. Thinking that is bound to its history needs it again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preface: Option<Text>,
}

/// Asks the provider to cache the prompt up to here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CacheMark {
    FiveMinutes,
    OneHour,
}

impl Message {
    pub fn user(text: impl Into<Text>) -> Self {
        Part::User { text: text.into(), documents: Vec::new() }.into()
    }

    pub fn is_from_model(&self) -> bool {
        matches!(self.part, Part::Content(_) | Part::Reasoning(_) | Part::Opaque | Part::Call(_))
    }

    pub fn call(&self) -> Option<&Call> {
        if let Part::Call(call) = &self.part { Some(call) } else { None }
    }

    pub fn result(&self) -> Option<&ToolResult> {
        if let Part::Result(result) = &self.part { Some(result) } else { None }
    }

    /// The id of a call, or of the call that a result answers.
    pub(crate) fn call_id_mut(&mut self) -> Option<&mut Text> {
        match &mut self.part {
            Part::Call(Call { id, .. }) | Part::Result(ToolResult { id, .. }) => Some(id),
            _ => None,
        }
    }

    pub fn content(&self) -> Option<&Text> {
        if let Part::Content(text) = &self.part { Some(text) } else { None }
    }

    pub fn documents(&self) -> &[Document] {
        match &self.part {
            Part::User { documents, .. } | Part::Result(ToolResult { documents, .. }) => documents,
            _ => &[],
        }
    }

    pub fn documents_mut(&mut self) -> &mut [Document] {
        match &mut self.part {
            Part::User { documents, .. } | Part::Result(ToolResult { documents, .. }) => documents,
            _ => &mut [],
        }
    }

    /// About how many bytes it takes as JSON, not counting files.
    pub fn text_size(&self) -> usize {
        let texts = match &self.part {
            Part::System(text) | Part::User { text, .. } | Part::Content(text) | Part::Reasoning(text) => {
                text.escaped().len()
            }
            Part::Opaque => 0,
            Part::Call(call) => [&call.id, &call.name, &call.arguments].map(|text| text.escaped().len()).iter().sum(),
            Part::Result(result) => {
                result.content.escaped().len() + result.failure.as_ref().map_or(0, |failure| failure.message.len())
            }
        };
        let state = self.state.as_ref().and_then(|state| state.value.as_ref());
        80 + texts + state.map_or(0, |value| value.as_str().len())
    }
}

impl From<Part> for Message {
    fn from(part: Part) -> Self {
        Self { part, state: None, cache: None, item: None }
    }
}

/// One message. `type` says which of the other fields it has.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct NativeMessage {
    #[serde(rename = "type")]
    kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<Call>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<ToolResult>,
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    documents: Vec<Document>,
    /// Opaque state, such as a signature. Send it back as it came.
    #[serde(default, deserialize_with = "null_as_default")]
    data: Data,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(inline)]
enum Kind {
    System,
    User,
    Content,
    Reasoning,
    ToolCall,
    ToolResult,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
struct Data {
    #[serde(skip_serializing_if = "Option::is_none")]
    issuer: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    preface: Option<Text>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    opaque: bool,
}

impl TryFrom<NativeMessage> for Message {
    type Error = &'static str;

    fn try_from(
        NativeMessage { kind, value, call, result, documents, data }: NativeMessage,
    ) -> Result<Self, Self::Error> {
        let part = match (kind, value, call, result) {
            (Kind::User, text, None, None) if text.is_some() || !documents.is_empty() => {
                Part::User { text: text.unwrap_or_default(), documents }
            }
            _ if !documents.is_empty() => return Err("`documents` belong on a `user` message or inside a `result`"),
            (Kind::System, Some(text), None, None) => Part::System(text),
            (Kind::Content, Some(text), None, None) => Part::Content(text),
            (Kind::Reasoning, _, None, None) if data.opaque => Part::Opaque,
            (Kind::Reasoning, text, None, None) => Part::Reasoning(text.unwrap_or_default()),
            (Kind::ToolCall, None, Some(call), None) => Part::Call(call),
            (Kind::ToolResult, None, None, Some(result)) => Part::Result(result),
            (Kind::ToolCall, ..) => return Err("a `toolCall` message has `call`, and no `value` or `result`"),
            (Kind::ToolResult, ..) => return Err("a `toolResult` message has `result`, and no `value` or `call`"),
            _ => return Err("a message of this type has `value`, and no `call` or `result`"),
        };
        let state = data.issuer.map(|issuer| State { issuer, value: data.state, preface: data.preface });
        Ok(Self { state, ..part.into() })
    }
}

impl From<Message> for NativeMessage {
    fn from(Message { part, state, .. }: Message) -> Self {
        let opaque = matches!(part, Part::Opaque);
        let data = state.map_or_else(Data::default, |State { issuer, value, preface }| Data {
            issuer: Some(issuer),
            state: value,
            preface,
            opaque,
        });
        let new = |kind, value| Self { kind, value, call: None, result: None, documents: Vec::new(), data };
        match part {
            Part::System(text) => new(Kind::System, Some(text)),
            Part::User { text, documents } => Self { documents, ..new(Kind::User, Some(text)) },
            Part::Content(text) => new(Kind::Content, Some(text)),
            Part::Reasoning(text) => new(Kind::Reasoning, Some(text)),
            Part::Opaque => new(Kind::Reasoning, Some(Text::EMPTY)),
            Part::Call(call) => Self { call: Some(call), ..new(Kind::ToolCall, None) },
            Part::Result(result) => Self { result: Some(result), ..new(Kind::ToolResult, None) },
        }
    }
}
