//! Cohere's Chat API, version 2.

mod decode;
mod encode;

use serde::Deserialize;

use super::Upstream;
use crate::Outgoing;
use crate::catalog::Model;
use crate::fit::Fitted;
use crate::json::Json;
use crate::reply::Decoder;

pub(super) struct Cohere;

impl Upstream for Cohere {
    fn encode(&self, fitted: &Fitted<'_>) -> Outgoing {
        encode::request(fitted)
    }

    fn decoder(&self, _: &Model) -> Box<dyn Decoder> {
        Box::<decode::CohereDecoder>::default()
    }
}

/// Where reasoning came from, and so where it goes back. That is all its state: neither kind is signed.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(tag = "from", rename_all = "snake_case")]
enum Thought {
    Thinking,
    ToolPlan,
}

impl Thought {
    fn of(state: Option<&Json>) -> Option<Self> {
        state?.parse().ok()
    }

    fn state(self) -> Json {
        Json::object(|state| _ = state.field("from", if self == Self::Thinking { "thinking" } else { "tool_plan" }))
    }
}
