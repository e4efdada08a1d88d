//! All that a run's model was given and said, and the bodies of its requests to providers.
//!
//! A client sends its whole conversation again with each turn. So a [`Recording`] cuts a run into [`Piece`]s, and names
//! the large ones by their content. The store writes only what it does not have yet.

mod chain;
mod recording;
mod skeleton;

use serde::{Deserialize, Serialize};
use toolgate_wire::json::{Json, Text};
use toolgate_wire::{Message, Part, Settings, Tool};

pub use self::chain::{Chain, ChunkId, Content, HashSecret};
pub use self::recording::{Recorder, Recording};
use crate::{FlowRun, Run, Variables};

/// A part of a transcript. The pieces of one slot are joined in order.
#[derive(Clone, Debug)]
pub struct Piece {
    pub slot: Slot,
    pub content: Content,
}

/// All but a request hold one JSON value on each line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Slot {
    Options,
    Schema,
    System,
    Tools,
    /// Those that were first offered in this round, such as the ones that a search found.
    AddedTools(u32),
    /// A flow's first message. It may be rendered anew for each turn, so the others do not build on it.
    Template,
    /// Absent if the record's `input` has them all.
    Messages,
    /// Those messages, and then the ones that the run added.
    Reply,
    /// The skeleton of the request behind this attempt and its retries. Empty if it was not kept.
    Request(u32),
}

#[derive(Clone, Debug, Default)]
pub struct Transcript {
    pub system: Vec<Text>,
    /// The messages that the run started with. Its record has those that it added.
    pub messages: Vec<Message>,
    pub tools: Vec<Tool>,
    /// The tools that were offered later, each with its first round.
    pub added_tools: Vec<(u32, Tool)>,
    pub response_schema: Option<Json>,
    pub options: TranscriptOptions,
    /// Only the record is left, which has no earlier turns, tools or parameters.
    pub is_partial: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TranscriptOptions {
    #[serde(skip_serializing_if = "is_default")]
    pub parameters: Settings,
    #[serde(skip_serializing_if = "is_default")]
    pub variables: Variables,
    /// The types of the tools that the provider runs itself. Their declarations may hold credentials.
    #[serde(skip_serializing_if = "is_default")]
    pub hosted_tools: Vec<Text>,
    #[serde(skip_serializing_if = "is_default")]
    pub flow: Option<FlowAdditions>,
}

/// What a flow's run got from its request and not from the flow. Another version can be rendered from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FlowAdditions {
    #[serde(skip_serializing_if = "is_default")]
    pub entrypoint: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub override_model: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub parameters: Settings,
    #[serde(skip_serializing_if = "is_default")]
    pub server_tools: Vec<String>,
    /// For a child run, whose templates were filled with these and not with its variables.
    #[serde(skip_serializing_if = "is_default")]
    pub template_values: Option<Variables>,
    #[serde(skip_serializing_if = "is_default")]
    pub has_schema: bool,
    /// How many of the last system blocks, of the last messages and of the first tools are the request's.
    #[serde(skip_serializing_if = "is_default")]
    pub system: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub messages: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub tools: usize,
}

impl FlowAdditions {
    pub fn new(asked: &FlowRun, template_values: Option<&Variables>) -> Self {
        Self {
            entrypoint: asked.entrypoint.clone(),
            override_model: asked.override_model.clone(),
            parameters: asked.additions.settings.clone(),
            server_tools: asked.server_tools.clone(),
            template_values: template_values.cloned(),
            has_schema: asked.additions.response_schema.is_some(),
            system: asked.additions.system.len(),
            messages: asked.additions.messages.len(),
            tools: asked.additions.tools.len(),
        }
    }
}

impl Transcript {
    /// What the record alone tells.
    pub fn partial(run: &Run) -> Self {
        let system = run.system_prompt.iter().cloned().collect();
        Self { system, messages: run.input.clone(), is_partial: true, ..Self::default() }
    }

    pub fn all_tools(&self) -> impl Iterator<Item = &Tool> {
        self.tools.iter().chain(self.added_tools.iter().map(|(_, tool)| tool))
    }

    pub fn system_prompt(&self) -> Option<Text> {
        (!self.system.is_empty()).then(|| Text::join(&self.system, "\n\n"))
    }

    /// The body of a request, or `None` if the skeleton was not made from this transcript.
    pub fn request(&self, run: &Run, skeleton: &str) -> Option<String> {
        skeleton::fill(skeleton, &self.system, &self.messages.iter().chain(&run.messages).collect::<Vec<_>>())
    }
}

/// The one text of a message that can be long.
pub fn main_text(message: &Message) -> Option<&Text> {
    match &message.part {
        Part::System(text) | Part::User { text, .. } | Part::Content(text) | Part::Reasoning(text) => Some(text),
        Part::Call(call) => Some(&call.arguments),
        Part::Result(result) => Some(&result.content),
        Part::Opaque => None,
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
