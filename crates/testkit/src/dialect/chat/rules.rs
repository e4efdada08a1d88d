//! The rules that all Chat Completions hosts share.

use serde_json::Value;

use super::hosts;
use crate::Host;
use crate::dialect::checks::{Unpaired, among, chat_ids, missing_forced_tool, refuse_any, unpaired};
use crate::dialect::{Context, Verdict, gpt};
use crate::json::{Json, blocks};

pub(super) fn check(context: &Context) -> Verdict {
    let body = context.body;
    refuse_if!(context.model().is_empty(), "you must provide a model parameter");
    refuse_if!(body["messages"].list().is_empty(), "Invalid 'messages': empty array.");
    hosts::check(context)?;
    for (index, message) in body["messages"].list().iter().enumerate() {
        self::message(context, &format!("messages[{index}]"), message)?;
    }
    refuse_any(unpaired(chat_ids(&body["messages"])), |(fault, _, id)| match fault {
        Unpaired::Unanswered => format!(
            "An assistant message with 'tool_calls' must be followed by tool messages responding to each \
             'tool_call_id'. The following tool_call_ids did not have response messages: {id}"
        ),
        Unpaired::Orphan => {
            format!("Messages with role 'tool' must be a response to a preceding message with 'tool_calls': {id}")
        }
        Unpaired::AnsweredTwice => format!("Duplicate value for 'tool_call_id' of '{id}'."),
    })?;
    refuse_if!(
        context.strict && body.has("tool_choice") && body["tools"].list().is_empty(),
        "Invalid value for 'tool_choice': 'tool_choice' is only allowed when 'tools' are specified."
    );
    refuse_if!(
        body["tools"].list().iter().any(|tool| among(tool["type"].text(), "function") && !tool["function"].has("name")),
        "Missing required parameter: 'tools[0].function'."
    );
    refuse_any(missing_forced_tool(context), |name| {
        format!("Invalid value for 'tool_choice': no function named '{name}' was specified in the 'tools' parameter.")
    })
}

pub(super) fn thinks(context: &Context) -> bool {
    match context.host {
        Host::DeepSeek => context.body["thinking"]["type"] != "disabled" && gpt::effort(context) != Some("none"),
        host => !gpt::is_openai(host) && gpt::effort(context).is_some_and(|effort| effort != "none"),
    }
}

fn message(context: &Context, at: &str, message: &Value) -> Verdict {
    let (role, content, calls) = (message["role"].text(), blocks(&message["content"]), &message["tool_calls"]);
    let mistral = context.host == Host::Mistral;
    refuse_if!(
        !(among(role, "system user assistant tool") || (role == "developer" && gpt::is_openai(context.host))),
        "Invalid value: '{at}.role' does not support '{role}'."
    );
    refuse_if!(
        calls.as_array().is_some_and(Vec::is_empty) && context.strict,
        code "empty_array", "Invalid '{at}.tool_calls': empty array. Expected an array with minimum length 1."
    );
    refuse_if!(
        content.is_empty() && calls.list().is_empty(),
        "Invalid value for '{at}.content': expected a string, got null."
    );
    refuse_if!(
        !mistral
            && context.host != Host::OpenRouter
            && role != "user"
            && content.iter().any(|part| !among(part["type"].text(), "text refusal")),
        "Invalid '{at}'. Files and images are only allowed for messages with role 'user', not '{role}'."
    );
    for call in calls.list() {
        refuse_if!(call["id"].text().is_empty(), "Missing required parameter: '{at}.tool_calls.id'.");
        refuse_if!(!mistral && call["type"] != "function", "Missing required parameter: '{at}.tool_calls.type'.");
        refuse_if!(
            !mistral && !call["function"]["arguments"].is_string(),
            "Invalid type for '{at}.tool_calls.function.arguments': expected a string."
        );
    }
    Ok(())
}
