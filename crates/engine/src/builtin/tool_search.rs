//! `search_tools`, which a run with `toolSearch` is offered in place of its stored tools.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::json;
use toolgate_model::definitions::{Definitions, ToolDefinition};
use toolgate_wire::json::{Json, Text};

pub(crate) const NAME: &str = "search_tools";
const MATCHES: usize = 5;
/// The model gets each tool's whole description with its declaration.
const SUMMARY_BYTES: usize = 200;

pub(crate) static TOOL: LazyLock<ToolDefinition> = LazyLock::new(|| {
    let query = json!({"type": "string", "description": "What the tool should do, in a few keywords."});
    let description = "Finds tools, which you can then call. You have many more tools than you can see, so search \
                       before you say that you cannot do or find out something.";
    ToolDefinition {
        name: NAME.into(),
        description: Some(description.into()),
        parameters: Some(Json::from(&json!({"type": "object", "properties": {"query": query}, "required": ["query"]}))),
        ..ToolDefinition::default()
    }
});

#[derive(Deserialize)]
pub(crate) struct Search {
    query: String,
}

/// The result of a search. Which tools have been found is read back from it, so the conversation is the only state.
#[derive(Serialize, Deserialize)]
struct Found {
    tools: Vec<Summary>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Summary {
    name: String,
    #[serde(default)]
    description: String,
}

impl Search {
    pub fn run(&self, definitions: &Definitions, is_allowed: impl Fn(&ToolDefinition) -> bool) -> String {
        let summarise = |tool: &ToolDefinition| {
            let first_line = tool.description.iter().flat_map(|text| text.lines()).next().unwrap_or_default();
            let description = first_line[..first_line.floor_char_boundary(SUMMARY_BYTES)].to_owned();
            Summary { name: tool.name.clone(), description }
        };
        let matches = definitions.search_tools(&self.query, MATCHES, is_allowed);
        let note = matches.is_empty().then(|| "No tool matches. Try other words.".to_owned());
        json!(Found { tools: matches.iter().map(|tool| summarise(tool)).collect(), note }).to_string()
    }
}

/// The names in the result of a search.
pub(crate) fn found_in(result: &Text) -> impl Iterator<Item = String> + use<> {
    serde_json::from_str::<Found>(&result.decode()).into_iter().flat_map(|found| found.tools).map(|tool| tool.name)
}
