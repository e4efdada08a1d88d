//! Tools for a model whose host has none. The prompt describes them, and calls and results are text.
//!
//! The form is Hermes's, which more open models were trained on than any other.

use super::{FittedCall, FittedResult, FittedTool};
use crate::json::{Json, Text};

/// The end of the system prompt.
pub(super) fn instruction(tools: &[FittedTool]) -> Text {
    let declare = |tool: &FittedTool| {
        let declaration = Json::object(|fields| {
            fields.field("name", &tool.name).optional("description", tool.description.as_ref());
            fields.field("parameters", &tool.schema.json);
        });
        format!("{}\n", declaration.as_str())
    };
    let declarations: String = tools.iter().map(declare).collect();
    format!(
        "You have access to the following tools:\n<tools>\n{declarations}</tools>\n\
         To call a tool, answer in exactly this format:\n\
         <tool_call>\n{{\"name\": \"function_name\", \"arguments\": {{\"argument\": \"value\"}}}}\n</tool_call>"
    )
    .into()
}

/// What follows a turn's results. Without it a very small model repeats its call, or the result with its tags.
pub(super) fn after_results(wants_json: bool) -> Text {
    format!("If that is enough, now tell me the answer in {}.", if wants_json { "JSON" } else { "plain words" }).into()
}

pub(super) fn call(call: &FittedCall) -> Text {
    let (name, arguments) = (call.name.escaped(), call.arguments.as_str());
    format!("<tool_call>\n{{\"name\": \"{name}\", \"arguments\": {arguments}}}\n</tool_call>").into()
}

pub(super) fn result(result: &FittedResult) -> Text {
    // It stands in a user's turn, so it must not be able to close its own tag and speak as the user.
    let content = result.content.decode().replace("</tool_response", "<\\/tool_response");
    format!("The tool `{}` returned:\n<tool_response>\n{content}\n</tool_response>", result.name).into()
}
