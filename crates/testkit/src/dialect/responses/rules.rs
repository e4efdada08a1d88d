use serde_json::Value;

use crate::dialect::checks::{among, missing_forced_tool, refuse_any};
use crate::dialect::gpt::{self, unknown_parameter};
use crate::dialect::{Context, Refusal, Verdict, compatible};
use crate::json::Json;
use crate::provider::signer::Signature;

const FIELDS: &str = "model input instructions tools tool_choice parallel_tool_calls stream stream_options store \
    include reasoning text temperature top_p top_logprobs max_output_tokens max_tool_calls metadata user background \
    previous_response_id conversation prompt prompt_cache_key prompt_cache_options prompt_cache_retention \
    safety_identifier service_tier truncation moderation context_management client_metadata";

pub(super) fn check(context: &Context) -> Verdict {
    let (body, input) = (context.body, context.body["input"].list());
    refuse_if!(context.model().is_empty(), "Missing required parameter: 'model'.");
    refuse_if!(
        input.is_empty() && body["input"].text().is_empty() && !body.has("previous_response_id"),
        code "missing_required_parameter", "One of \"input\" or \"previous_response_id\" must be provided."
    );
    compatible::check(context)?;
    for (index, tool) in body["tools"].list().iter().enumerate() {
        refuse_if!(
            tool["type"] == "function" && !tool.has("name"),
            "Missing required parameter: 'tools[{index}].name'."
        );
    }
    refuse_if!(body["tool_choice"].has("function"), "Missing required parameter: 'tool_choice.name'.");
    refuse_any(missing_forced_tool(context), |name| format!("Tool choice '{name}' not found in 'tools' parameter."))?;
    refuse_if!(
        context.transcript.tool_choice.is_forced()
            && body["tools"].list().is_empty()
            && context.transcript.tools.is_empty(),
        "Tool choice 'required' must be specified with 'tools' parameter."
    );
    if gpt::is_openai(context.host) {
        unknown_parameter("", body, FIELDS)?;
        gpt::check(context, &body["text"]["format"])?;
        for (index, item) in input.iter().enumerate() {
            shape(context, &format!("input[{index}]"), item)?;
        }
    }
    pairing(input, body.has("previous_response_id") || input.iter().any(|item| item["type"] == "item_reference"))?;
    reasoning(context, input)
}

fn shape(context: &Context, at: &str, item: &Value) -> Verdict {
    let (required, optional) = match item["type"].text() {
        "" | "message" => ("role content", "phase"),
        "function_call" => ("call_id name arguments", "namespace"),
        "function_call_output" => ("call_id output", ""),
        "reasoning" => (if context.strict { "id summary" } else { "summary" }, "content encrypted_content"),
        _ => return Ok(()),
    };
    unknown_parameter(
        &format!("{at}."),
        item,
        &format!("type id status internal_chat_message_metadata_passthrough {required} {optional}"),
    )?;
    refuse_any(required.split(' ').find(|field| !item.has(field)), |field| {
        format!("Missing required parameter: '{at}.{field}'.")
    })?;
    refuse_if!(item["call_id"] == "", "Invalid '{at}.call_id': empty string.");
    refuse_if!(
        item["call_id"].text().len() > 64,
        code "string_above_max_length", "Invalid '{at}.call_id': string too long. Expected a string with maximum length 64."
    );
    if item["type"] == "function_call" {
        refuse_if!(!item["arguments"].is_string(), "Invalid type for '{at}.arguments': expected a string.");
        refuse_if!(
            item.has("id") && !item["id"].text().starts_with("fc"),
            "Invalid '{at}.id'. Expected an ID that begins with 'fc'."
        );
    }
    let kinds = match item["role"].text() {
        "assistant" => "output_text refusal",
        _ if item["type"] == "reasoning" => "reasoning_text",
        _ => "input_text input_image input_file",
    };
    let mut parts = item["content"].list().iter().chain(item["output"].list()).map(|part| part["type"].text());
    refuse_any(parts.find(|kind| !among(kind, kinds)), |kind| {
        format!("Invalid value: '{kind}'. Supported values are: {kinds}.")
    })
}

/// With a stored history, an output may answer a call that the request does not show.
fn pairing(input: &[Value], stored_history: bool) -> Verdict {
    let mut open = Vec::new();
    for item in input {
        let id = item["call_id"].text();
        if among(item["type"].text(), "function_call custom_tool_call") {
            open.push(id);
        } else if among(item["type"].text(), "function_call_output custom_tool_call_output") {
            let answered = open.iter().position(|call| *call == id).map(|position| open.remove(position));
            refuse_if!(
                answered.is_none() && !stored_history,
                "No tool call found for function call output with call_id {id}."
            );
        }
    }
    refuse_any(open.first(), |id| format!("No tool output found for function call {id}."))
}

fn reasoning(context: &Context, input: &[Value]) -> Verdict {
    for (index, item) in input.iter().enumerate() {
        let id = item["id"].text();
        if item["type"] == "reasoning" {
            let next = input.get(index + 1).unwrap_or(&Value::Null);
            refuse_if!(
                gpt::is_openai(context.host)
                    && (next.is_null()
                        || among(next["role"].text(), "user system developer")
                        || next["type"] == "function_call_output"),
                "Item '{id}' of type 'reasoning' was provided without its required following item."
            );
            match item["encrypted_content"].as_str() {
                Some(content) => refuse_if!(
                    context.strict && matches!(context.signer.verify(content, id, context.transcript, &[]), Signature::Foreign | Signature::Edited),
                    code "invalid_encrypted_content", "The encrypted content for item {id} could not be verified."
                ),
                None if context.strict && gpt::is_openai(context.host) && context.body["store"] != true => {
                    return Err(Refusal::new(404, format!("Item with id '{id}' not found.")));
                }
                None => {}
            }
        } else if item["type"] != "item_reference"
            && let Some((response, _)) = id.split_once("_fake").and_then(|(_, rest)| rest.split_once('r'))
        {
            let wanted = format!("rs_fake{response}r");
            refuse_if!(
                !input[..index].iter().any(|earlier| earlier["id"].text().starts_with(&wanted)),
                "Item '{id}' of type '{}' was provided without its required 'reasoning' item.",
                item["type"].text()
            );
        }
    }
    Ok(())
}
