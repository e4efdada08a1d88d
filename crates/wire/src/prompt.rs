//! Everything that a model is given for one turn, before it is fitted to any provider.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::dialect::Dialect;
use crate::json::{Json, Text, TextOr, null_as_default};
use crate::{CacheMark, Extras, Message, Part};

/// Its JSON loses nothing, because a run that waits is stored with it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Prompt {
    pub system: Vec<Instruction>,
    #[serde(with = "crate::stored")]
    pub messages: Vec<Message>,
    #[serde(with = "crate::stored")]
    pub tools: Vec<Tool>,
    pub hosted_tools: Vec<HostedTool>,
    pub response_schema: Option<Json>,
    pub settings: Settings,
    pub extras: Extras,
}

/// One block of the system prompt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Instruction {
    pub text: Text,
    pub cache: Option<CacheMark>,
}

impl From<Text> for Instruction {
    fn from(text: Text) -> Self {
        Self { text, cache: None }
    }
}

/// A tool as the model sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ToolDeclaration")]
pub struct Tool {
    pub name: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<Text>,
    /// A JSON Schema for the arguments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parameters: Option<Json>,
    /// Asks the provider to enforce the schema while the model writes.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "std::ops::Not::not")]
    pub strict: bool,
    #[serde(skip)]
    pub cache: Option<CacheMark>,
    /// The id of the call whose result first offered it, if it was not offered from the start.
    #[serde(skip)]
    pub found_by: Option<Text>,
}

/// A tool that the provider runs itself, such as its web search. Only its own dialect can carry it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostedTool {
    pub dialect: Dialect,
    pub kind: Text,
    pub declaration: Json,
}

/// How the model should answer. A setting that the model refuses is left out, with a warning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_p: Option<f64>,
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub stop: Vec<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Reasoning>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parallel_tool_calls: Option<bool>,
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub cache: Caching,
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub tool_use: ToolUse,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reasoning {
    pub effort: Effort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

impl Effort {
    pub fn as_str(self) -> &'static str {
        ["none", "minimal", "low", "medium", "high", "xhigh", "max"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Caching {
    /// Marks a tool loop's prefix for the provider's prompt cache.
    #[default]
    Auto,
    Off,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "NativeToolUse", into = "NativeToolUse")]
pub enum ToolUse {
    #[default]
    Auto,
    None,
    Any,
    Use(Box<Tool>),
}

impl ToolUse {
    pub fn forces_a_call(&self) -> bool {
        matches!(self, Self::Any | Self::Use(_))
    }
}

impl Prompt {
    /// Moves the system messages that open the conversation into the system prompt.
    pub fn lift_system(&mut self) {
        let known = self.system.len();
        self.system.extend(self.messages.iter().map_while(|message| match &message.part {
            Part::System(text) => Some(Instruction { text: text.clone(), cache: message.cache }),
            _ => None,
        }));
        let lifted = self.messages.drain(..self.system.len() - known);
        let Some(original) = &mut self.extras.original else { return };
        let notes = &mut original.notes;
        let mut items = Vec::new();
        for (message, block) in lifted.zip(&self.system[known..]) {
            match message.item {
                Some(item) => items.push(item),
                None => notes.earlier_system.push(block.text.clone()),
            }
        }
        items.dedup();
        (notes.system_items, notes.system_blocks) = (items.len(), self.system.len());
        notes.silent_items.append(&mut items);
        notes.silent_items.sort_unstable();
    }

    /// About how many bytes of text a model would read, not counting files.
    pub fn text_size(&self) -> usize {
        let system = self.system.iter().map(|block| block.text.escaped().len());
        let tools = self.tools.iter().map(|tool| {
            let description = tool.description.as_ref().map_or(0, |text| text.escaped().len());
            tool.name.escaped().len() + description + tool.parameters.as_ref().map_or(0, |schema| schema.as_str().len())
        });
        system.chain(tools).chain(self.messages.iter().map(Message::text_size)).sum()
    }

    /// `tools`, and the tool that `toolUse` names. Where both declare it, `toolUse` wins.
    pub fn offered_tools(&self) -> impl Iterator<Item = &Tool> {
        let forced = if let ToolUse::Use(tool) = &self.settings.tool_use { Some(&**tool) } else { None };
        let unlisted = forced.filter(|forced| self.tools.iter().all(|tool| tool.name != forced.name));
        let listed = self.tools.iter().map(move |tool| {
            forced.filter(|forced| forced.name == tool.name && forced.parameters.is_some()).unwrap_or(tool)
        });
        listed.chain(unlisted)
    }
}

/// Whether the model may, must not or must call a tool. `use` names the tool in `toolCall`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(inline)]
struct NativeToolUse {
    #[serde(rename = "type")]
    kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call: Option<Box<Tool>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Kind {
    Auto,
    None,
    Any,
    Use,
}

impl TryFrom<NativeToolUse> for ToolUse {
    type Error = &'static str;

    fn try_from(native: NativeToolUse) -> Result<Self, Self::Error> {
        match (native.kind, native.tool_call) {
            (Kind::Auto, None) => Ok(Self::Auto),
            (Kind::None, None) => Ok(Self::None),
            (Kind::Any, None) => Ok(Self::Any),
            (Kind::Use, Some(tool)) => Ok(Self::Use(tool)),
            _ => Err("the type `use` needs a `toolCall`, and no other type takes one"),
        }
    }
}

impl From<ToolUse> for NativeToolUse {
    fn from(tool_use: ToolUse) -> Self {
        let (kind, tool_call) = match tool_use {
            ToolUse::Auto => (Kind::Auto, None),
            ToolUse::None => (Kind::None, None),
            ToolUse::Any => (Kind::Any, None),
            ToolUse::Use(tool) => (Kind::Use, Some(tool)),
        };
        Self { kind, tool_call }
    }
}

pub(crate) fn one_or_many<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<Text>, D::Error> {
    Ok(match Option::deserialize(input)? {
        Some(TextOr::Text(one)) => vec![one],
        Some(TextOr::Other(many)) => many,
        None => Vec::new(),
    })
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
