//! The tools that a provider runs or defines itself.

use super::FittedTool;
use crate::catalog::Model;
use crate::json::Json;
use crate::{Error, HostedTool, Message, Prompt, WarningReason, Warnings};

/// What Claude calls when it has nothing to do until a running call has a result.
pub(crate) const WAIT_TOOL: &str = "wait";

fn is_served(tool: &HostedTool, prompt: &Prompt, model: &Model) -> bool {
    // A request with OpenAI's own kinds of tool has OpenAI's hosted ones too.
    let is_foreign =
        model.quirks.forward.functions_only && prompt.extras.original.as_ref().is_some_and(|it| it.notes.is_extended);
    Some(tool.dialect) == model.dialect && !is_foreign
}

/// Refuses a request that makes no sense without a tool which the model's provider lacks.
pub(super) fn check(prompt: &Prompt, model: &Model) -> Result<(), Error> {
    let is_forced = prompt.extras.original.as_ref().is_some_and(|original| original.notes.forces_hosted_tool);
    let lacking = prompt.hosted_tools.iter().find(|tool| !is_served(tool, prompt, model));
    match lacking.filter(|_| is_forced || prompt.tools.is_empty()) {
        Some(tool) => {
            let problem = format!("`{}` is run by its own provider, and {} is not served by it", tool.kind, model.id);
            Err(Error::invalid("tools", problem))
        }
        None => Ok(()),
    }
}

/// For a translated request, which defers no tool and so needs no search.
pub(super) fn declarations(prompt: &Prompt, model: &Model, warnings: &mut Warnings) -> Vec<Json> {
    let wanted = prompt.hosted_tools.iter().filter(|tool| !tool.searches_tools());
    let (served, lacking): (Vec<_>, Vec<_>) = wanted.partition(|tool| is_served(tool, prompt, model));
    for tool in lacking {
        let message = format!(
            "The tool `{:.64}` was left out: {} is not served by the provider that runs it.",
            tool.kind.decode(),
            model.id
        );
        warnings.add(WarningReason::ParameterDropped, message);
    }
    served.into_iter().map(|tool| tool.declaration.clone()).collect()
}

/// Whether the conversation has a running call, and the model can be told so in its own terms.
pub(super) fn takes_async_results(prompt: &Prompt, model: &Model, tools: &[FittedTool]) -> bool {
    let is_declared = |message: &Message| message.call().is_none_or(|call| tools.iter().any(|it| it.name == call.name));
    model.quirks.tools.async_results
        && prompt.messages.iter().filter_map(Message::result).any(|result| result.is_running())
        && prompt.response_schema.is_none()
        && tools.iter().all(|tool| tool.name != WAIT_TOOL)
        && prompt.messages.iter().all(is_declared)
}

pub(super) fn wait_tool() -> Json {
    Json::object(|tool| _ = tool.field("type", "wait_20261101").field("name", WAIT_TOOL))
}
