//! The rules of OpenAI's models, which hold on both of its APIs and on Azure.

use serde_json::Value;

use super::checks::{IMAGE_TYPES, all_tool_names, among, first_set, outside, refuse_any, spelled, unreadable_file};
use super::schema::{depth, has_type, is_open_object, nodes, optional_properties};
use super::{Context, Dialect, Refusal, Verdict};
use crate::Host;
use crate::json::Json;

const SHUT_DOWN: &str = "gpt-5 gpt-5-mini gpt-5-nano o3 o1 o3-mini o4-mini gpt-4 gpt-3.5-turbo";
const ALWAYS_REASON: &str = "gpt-6.3-astra gpt-6.2-astra gpt-6.2-sol gpt-6.1-sol gpt-6-astra";
const FORMATS: &str = "date-time time date duration email hostname ipv4 ipv6 uuid";
const UNSUPPORTED_KEYWORDS: &str = "patternProperties propertyNames uniqueItems contains minProperties maxProperties minLength maxLength oneOf allOf not";

pub(super) fn is_openai(host: Host) -> bool {
    matches!(host, Host::OpenAiChat | Host::OpenAiResponses | Host::Azure)
}

/// 5.4 for `gpt-5.4-mini`, and 0 for a model of another family.
pub(super) fn version(model: &str) -> f32 {
    model.split_once("gpt-").and_then(|(_, rest)| rest.split('-').next()?.parse().ok()).unwrap_or(0.0)
}

pub(super) fn effort<'a>(context: &Context<'a>) -> Option<&'a str> {
    context.body["reasoning_effort"].as_str().or(context.body["reasoning"]["effort"].as_str())
}

pub(super) fn reasons(context: &Context) -> bool {
    effort(context).map_or(version(context.model()) >= 5.5, |effort| effort != "none")
}

/// `output_format` is the object that holds the response schema and its `strict`.
pub(super) fn check(context: &Context, output_format: &Value) -> Verdict {
    let (body, model) = (context.body, context.model());
    let (version, chat) = (version(model), context.dialect() == Dialect::OpenAiChat);
    if context.strict && context.host != Host::Azure && among(model, SHUT_DOWN) {
        let message = format!("The model `{model}` does not exist or you do not have access to it.");
        return Err(Refusal { status: 404, message, code: Some("model_not_found") });
    }
    if let Some(effort) = effort(context) {
        let supported = match effort {
            "none" => !among(model, ALWAYS_REASON),
            "minimal" => version < 5.1,
            "max" => !chat && version >= 5.6,
            other => among(other, "low medium high xhigh"),
        };
        refuse_if!(!supported, code "unsupported_value", "Unsupported value: '{effort}' is not supported with the '{model}' model.");
    }
    let reasoning = reasons(context) && version >= 5.0;
    refuse_if!(
        chat && reasoning
            && version >= 5.4
            && !context.transcript.tools.is_empty()
            && (version != 5.5 || effort(context).is_some()),
        "Function tools with reasoning_effort are not supported for {model} in /v1/chat/completions. To use function \
         tools, use /v1/responses or set reasoning_effort to 'none'."
    );
    let sampling = first_set(body, "top_p presence_penalty frequency_penalty logit_bias logprobs top_logprobs")
        .or(outside(&body["temperature"], 1.0, 1.0).then_some("temperature"));
    let stop = first_set(body, "stop").filter(|_| among(model, "gpt-6.3-astra gpt-6-luna"));
    let field = sampling.filter(|_| reasoning).or(stop).unwrap_or_default();
    refuse_if!(!field.is_empty(), code "unsupported_parameter", "Unsupported parameter: '{field}' is not supported with this model.");
    refuse_if!(outside(&body["temperature"], 0.0, 2.0), "Invalid 'temperature': expected a value between 0 and 2.");
    refuse_if!(
        body["prompt_cache_options"]["ttl"] == "12h" && (chat || context.host == Host::Azure),
        "Invalid value: '12h'. Supported values are: '30m'."
    );
    refuse_if!(
        context.host == Host::Azure && context.strict && context.request.query_value("api-version").is_some(),
        "API version not supported"
    );

    refuse_any(all_tool_names(context).find(|name| !spelled(name, "_-", 64)), |name| {
        format!(
            "Invalid 'name': '{name}' does not match pattern. Expected at most 64 characters that match '^[a-zA-Z0-9_-]+$'."
        )
    })?;
    for tool in context.transcript.tools.iter().filter(|tool| tool.strict == Some(true)) {
        strict_schema(context, &format!("function '{}'", tool.name), &tool.schema)?;
    }
    if output_format["strict"] == true {
        strict_schema(
            context,
            &format!("response_format '{}'", output_format["name"].text()),
            &output_format["schema"],
        )?;
    }
    refuse_if!(output_format.has("schema") && !output_format.has("name"), "Missing required parameter: 'name'.");
    let unreadable = unreadable_file(context, &format!("{IMAGE_TYPES} application/pdf"))
        .filter(|media_type| chat || !(media_type.starts_with("text/") || media_type.starts_with("application/")));
    refuse_any(unreadable, |media_type| format!("Invalid file data: got unsupported MIME type '{media_type}'."))
}

fn strict_schema(context: &Context, owner: &str, schema: &Value) -> Verdict {
    let at = format!("Invalid schema for {owner}");
    refuse_if!(
        schema["type"] != "object" || schema.has("anyOf"),
        "{at}: schema must have type 'object' and not have 'anyOf' at the top level."
    );
    let all = nodes(schema);
    let properties = all.iter().flat_map(|node| node["properties"].entries()).count();
    refuse_if!(depth(schema) > 10, "{at}: {} levels of nesting exceeds limit of 10.", depth(schema));
    refuse_if!(properties > 5000, "{at}: {properties} parameters exceeds limit of 5000.");
    for node in all {
        refuse_if!(is_open_object(node), "{at}: 'additionalProperties' is required to be supplied and to be false.");
        refuse_any(optional_properties(node).next(), |name| {
            format!("{at}: 'required' is required to be an array including every key in properties. Missing '{name}'.")
        })?;
        if !context.strict {
            continue;
        }
        refuse_any(first_set(node, UNSUPPORTED_KEYWORDS), |keyword| format!("{at}: '{keyword}' is not permitted."))?;
        let format = node["format"].as_str().filter(|format| !among(format, FORMATS));
        refuse_any(format, |format| format!("{at}: '{format}' is not a valid format."))?;
        let looks_around = ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|mark| node["pattern"].text().contains(mark));
        refuse_if!(looks_around, "{at}: regex lookaround is not supported.");
        refuse_if!(
            has_type(node, "array") && first_set(&node["items"], "type $ref anyOf enum const").is_none(),
            "{at}: array items must have a 'type' key."
        );
    }
    Ok(())
}

pub(super) fn unknown_parameter(at: &str, object: &Value, known: &str) -> Verdict {
    let field = super::checks::unknown_field(object, known);
    refuse_if!(field.is_some(), code "unknown_parameter", "Unknown parameter: '{at}{}'.", field.unwrap_or_default());
    Ok(())
}
