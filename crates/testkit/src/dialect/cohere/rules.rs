use serde_json::Value;

use crate::dialect::checks::{
    Unpaired, all_tool_names, among, blank, chat_ids, outside, refuse_any, repeated, spelled, unknown_field, unpaired,
};
use crate::dialect::{Context, Refusal, Verdict};
use crate::json::{Json, blocks};

const FIELDS: &str = "model messages tools tool_choice strict_tools stream documents citation_options response_format \
    safety_mode max_tokens stop_sequences temperature seed frequency_penalty presence_penalty k p logprobs thinking priority";

pub(super) fn check(context: &Context) -> Verdict {
    let (body, messages) = (context.body, context.body["messages"].list());
    let message_fields = "role content tool_calls tool_call_id tool_plan citations";
    let unknown =
        unknown_field(body, FIELDS).or(messages.iter().find_map(|message| unknown_field(message, message_fields)));
    if let Some(field) = unknown {
        return Err(Refusal::new(422, format!("unknown field: parameter '{field}' is not a valid field.")));
    }
    refuse_if!(context.model().is_empty(), "invalid request: model is required");
    refuse_if!(messages.is_empty(), "invalid request: messages must not be empty");
    refuse_if!(
        outside(&body["temperature"], 0.0, 1.0),
        "invalid request: temperature must be between 0 and 1.0 inclusive."
    );
    refuse_if!(outside(&body["p"], 0.01, 0.99), "invalid request: p must be between 0.01 and 0.99 inclusive.");
    refuse_if!(
        context.strict && body.has("frequency_penalty") && body.has("presence_penalty"),
        "invalid request: cannot specify both frequency_penalty and presence_penalty."
    );
    tools(context)?;
    for (index, message) in messages.iter().enumerate() {
        refuse_if!(
            index > 0 && message["role"] == "system" && context.strict,
            "invalid request: system turn must be the first in the list."
        );
        self::message(message)?;
    }
    refuse_if!(
        repeated(context.transcript.calls().iter().map(|call| &*call.id)).is_some(),
        "invalid request: cannot have duplicate tool ids."
    );
    refuse_any(unpaired(chat_ids(&body["messages"])), |(fault, _, id)| match fault {
        Unpaired::Unanswered => format!("invalid request: tool call {id} has no tool result."),
        Unpaired::Orphan => format!("invalid request: tool call id not found in previous tool calls: {id}"),
        Unpaired::AnsweredTwice => format!("invalid request: cannot have duplicate tool ids: {id}"),
    })
}

pub(super) fn thinks(context: &Context) -> bool {
    among(context.model(), "command-a-plus-05-2026 command-a-reasoning-08-2025")
        && context.body["thinking"]["type"] != "disabled"
}

fn tools(context: &Context) -> Verdict {
    let (body, tools) = (context.body, &context.transcript.tools);
    refuse_if!(
        all_tool_names(context)
            .any(|name| !spelled(name, "_", usize::MAX) || name.starts_with(|first: char| first.is_ascii_digit())),
        "invalid request: tool names can only contain certain characters (A-Za-z0-9_) and can't begin with a digit."
    );
    refuse_if!(
        tools.iter().any(|tool| tool.description.is_empty() && tool.schema["properties"].entries().next().is_none())
            && context.strict,
        "invalid request: tool must have at least a description, input, or output."
    );
    refuse_if!(
        body.has("response_format") && !tools.is_empty(),
        "invalid request: response_format is not supported with tools."
    );
    refuse_if!(
        body.has("response_format") && !among(body["response_format"]["type"].text(), "text json_object"),
        "invalid request: response_format type must be text or json_object."
    );
    if body.has("tool_choice") {
        refuse_if!(
            !among(body["tool_choice"].text(), "REQUIRED NONE"),
            "invalid request: tool_choice must be REQUIRED or NONE."
        );
        let old = context.model().starts_with("command-r") && !context.model().starts_with("command-r7b");
        refuse_if!(old, "invalid request: tool_choice is not supported for this model.");
    }
    Ok(())
}

fn message(message: &Value) -> Verdict {
    let (role, content, calls) = (message["role"].text(), blocks(&message["content"]), message["tool_calls"].list());
    let kinds = match role {
        "system" => "text",
        "user" => "text image_url",
        "assistant" => "text thinking",
        "tool" => "text document",
        _ => return Err(Refusal::new(422, format!("invalid role: {role}"))),
    };
    refuse_any(content.iter().find(|part| !among(part["type"].text(), kinds)), |part| {
        format!("invalid request: unrecognized content type {} in a {role} message.", part["type"])
    })?;
    refuse_if!(
        role != "tool"
            && calls.is_empty()
            && content.iter().all(|part| part["type"] == "text" && blank(part["text"].text())),
        "invalid request: message must not be empty in a turn."
    );
    refuse_if!(
        calls.iter().any(|call| call["type"] != "function"),
        "invalid request: tool call must be of type function."
    );
    Ok(())
}
