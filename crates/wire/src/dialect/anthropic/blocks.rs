//! The shapes that requests and replies share.

use serde::Deserialize;

use crate::json::{Json, Text};

#[derive(Deserialize)]
pub(super) struct Block {
    #[serde(rename = "type")]
    pub kind: BlockKind,
    pub text: Option<Text>,
    pub citations: Option<Vec<Json>>,
    pub thinking: Option<Text>,
    pub signature: Option<Text>,
    pub data: Option<Json>,
    pub id: Option<Text>,
    pub name: Option<Text>,
    pub input: Option<Json>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum BlockKind {
    Text,
    Thinking,
    RedactedThinking,
    ToolUse,
    #[serde(other)]
    Other,
}
