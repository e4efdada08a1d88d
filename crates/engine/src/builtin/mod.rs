//! The tools that the gateway answers itself, from the run's own state.

pub(crate) mod long_results;
pub(crate) mod tool_search;

use serde::{Deserialize, Serialize};
use toolgate_model::definitions::ToolDefinition;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Builtin {
    SearchTools,
    ReadResult,
}

impl Builtin {
    pub fn tool(self) -> &'static ToolDefinition {
        match self {
            Self::SearchTools => &tool_search::TOOL,
            Self::ReadResult => &long_results::TOOL,
        }
    }
}
