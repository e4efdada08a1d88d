//! The shapes that requests and replies share.

use serde::Deserialize;

use crate::json::{Json, Members, Text, TextOr};
use crate::spelling::{Spelling, Spellings, ToolKind, wrap_input};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ItemKind {
    Message,
    Reasoning,
    FunctionCall,
    /// Whatever else a tool that the provider runs has left.
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
pub(super) struct Item {
    pub id: Option<Text>,
    pub status: Option<Text>,
    pub content: Option<TextOr<Vec<ContentPart>>>,
    pub phase: Option<Text>,
    pub summary: Option<Vec<ContentPart>>,
    pub encrypted_content: Option<Text>,
    pub signature: Option<Text>,
    pub format: Option<Text>,
    pub call_id: Option<Text>,
    pub name: Option<Text>,
    pub namespace: Option<Text>,
    pub arguments: Option<TextOr<Json>>,
}

#[derive(Default, Deserialize)]
pub(super) struct ContentPart {
    pub text: Option<Text>,
    pub refusal: Option<Text>,
    pub annotations: Option<Vec<Json>>,
}

impl Item {
    /// An item of a reply. A call to one of the client's tools is read as a call to the function that stands for it.
    pub fn of_reply(whole: &Json, spellings: &Spellings) -> serde_json::Result<(ItemKind, Self)> {
        let read = Self::read(whole)?;
        if spellings.is_empty() || matches!(read.0, ItemKind::Message | ItemKind::Reasoning) {
            return Ok(read);
        }
        let members = Members::of(whole);
        let text = |name| members.get(name).and_then(|value| value.as_text());
        let kind = text("type").and_then(|kind| ToolKind::of_call(kind.escaped()));
        let Some(kind) = kind.filter(|_| !members.is("execution", "server")) else { return Ok(read) };
        let name = text("name").unwrap_or_else(|| kind.tool_type().into());
        let name = Spelling { kind, name, namespace: text("namespace") }.function_name();
        if spellings.get(&name).is_none() {
            return Ok(read);
        }
        let arguments = members.get(kind.argument_field()).map(|written| match written.as_text() {
            Some(input) if kind == ToolKind::Custom => wrap_input(&input),
            text => text.unwrap_or_else(|| written.stringify()),
        });
        let (id, call_id, status) = (text("id"), text("call_id"), text("status"));
        let call =
            Self { id, call_id, status, name: Some(name), arguments: arguments.map(TextOr::Text), ..Self::default() };
        Ok((ItemKind::FunctionCall, call))
    }

    /// An item of another kind may use the same names for other things, so its fields are not read.
    pub fn read(whole: &Json) -> serde_json::Result<(ItemKind, Self)> {
        #[derive(Deserialize)]
        struct Head {
            #[serde(rename = "type")]
            kind: ItemKind,
        }
        let Head { kind } = whole.parse()?;
        Ok((kind, if kind == ItemKind::Other { Self::default() } else { whole.parse()? }))
    }
}

/// The state of a text or a call. That of a reasoning or opaque part is its whole item.
#[derive(Default, Deserialize)]
pub(super) struct ItemState {
    /// Kept only for the item that follows reasoning.
    pub id: Option<Text>,
    pub phase: Option<Text>,
    pub namespace: Option<Text>,
    pub annotations: Option<Vec<Json>>,
}

impl ItemState {
    pub fn of(state: Option<&Json>) -> Self {
        state.and_then(|state| state.parse().ok()).unwrap_or_default()
    }
}

/// The state of reasoning that a message followed. OpenAI takes it back only before a message with that id, and most
/// clients have nowhere to keep one with a text.
#[derive(Deserialize)]
pub(super) struct Followed {
    pub thought: Json,
    pub next: ItemState,
}
