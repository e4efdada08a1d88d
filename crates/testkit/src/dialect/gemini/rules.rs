//! The rules on a Gemini request's settings and tools.

use serde_json::Value;

use super::contents;
use super::read::{camel_cased, declarations, version};
use crate::dialect::checks::{among, first_set, missing_forced_tool, refuse_any, repeated, spelled, unknown_field};
use crate::dialect::schema::{is_recursive, nodes};
use crate::dialect::{Context, Refusal, Verdict};
use crate::json::Json;

const FIELDS: &str = "contents systemInstruction tools toolConfig generationConfig safetySettings cachedContent labels \
    continuationToken serviceTier model";
const CONFIG_FIELDS: &str = "temperature topP topK seed maxOutputTokens stopSequences candidateCount presencePenalty \
    frequencyPenalty responseMimeType responseSchema responseJsonSchema responseFormat responseModalities \
    responseLogprobs logprobs thinkingConfig mediaResolution speechConfig imageConfig";
const OPENAPI_KEYWORDS: &str = "type format title description nullable enum items minItems maxItems properties required \
    minProperties maxProperties minLength maxLength pattern example anyOf propertyOrdering default minimum maximum";

pub(super) fn check(context: &Context) -> Verdict {
    let (body, model) = (camel_cased(context.body), context.model());
    let retired = context.host.is_vertex() && among(model, "gemini-2.5-pro gemini-2.5-flash");
    let alias_on_v1 = model.ends_with("-latest") && context.request.path.starts_with("/v1/models/");
    if (context.strict && retired) || alias_on_v1 {
        return Err(Refusal::new(
            404,
            format!("models/{model} is not found, or is not supported for generateContent."),
        ));
    }
    refuse_if!(model.starts_with("gemini-omni"), "This model only supports Interactions API.");
    refuse_if!(
        context.transcript.stream && context.request.query_value("alt").as_deref() != Some("sse"),
        "This fake streams only with alt=sse; the real host would answer with one JSON array."
    );
    unknown_name("", &body, FIELDS)?;
    refuse_if!(
        body.has("cachedContent") && first_set(&body, "tools toolConfig systemInstruction").is_some(),
        "CachedContent can not be used with GenerateContent request setting system_instruction, tools or tool_config."
    );
    config(context, &body["generationConfig"])?;
    tools(context, &body)?;
    contents::check(context, &body)
}

pub(super) fn thinks(context: &Context) -> bool {
    camel_cased(&context.body["generationConfig"])["thinkingConfig"]["includeThoughts"] == true
}

pub(super) fn unknown_name(at: &str, object: &Value, known: &str) -> Verdict {
    refuse_any(unknown_field(object, known), |name| {
        format!("Invalid JSON payload received. Unknown name \"{name}\" at '{at}': Cannot find field.")
    })
}

fn config(context: &Context, config: &Value) -> Verdict {
    let (model, version, thinking) = (context.model(), version(context), &config["thinkingConfig"]);
    unknown_name("generation_config", config, CONFIG_FIELDS)?;
    unknown_name("generation_config.thinking_config", thinking, "includeThoughts thinkingBudget thinkingLevel")?;
    refuse_if!(
        first_set(config, "presencePenalty frequencyPenalty").is_some(),
        "Penalty is not enabled for this model"
    );
    let level = thinking["thinkingLevel"].text().to_uppercase();
    let supported = match level.as_str() {
        "" | "LOW" | "MEDIUM" | "HIGH" => true,
        "MINIMAL" => version < 3.7 && !model.starts_with("gemini-3.1-pro"),
        "XHIGH" => among(model, "gemini-4-neon gemini-4-hydrogen gemini-helium"),
        _ => false,
    };
    refuse_if!(!supported, "Thinking level {level} is not supported for this model.");

    openapi_schema("generation_config.response_schema", &config["responseSchema"])?;
    let schema = &config["responseJsonSchema"];
    refuse_if!(
        first_set(config, "responseSchema responseJsonSchema").is_some() && !config.has("responseMimeType"),
        "A response schema with a response mime type 'text/plain' is unsupported"
    );
    refuse_if!(is_recursive(schema, true), "ref loops are only supported if they include optional property values");
    refuse_if!(
        context.strict
            && nodes(schema)
                .iter()
                .any(|node| node.has("$ref") && node.entries().any(|(key, _)| !key.starts_with('$'))),
        "Schema.ref was set alongside unsupported fields."
    );
    let transcript = context.transcript;
    refuse_if!(
        transcript.response_schema.is_some()
            && !transcript.tools.is_empty()
            && (version < 3.0 || transcript.tool_choice.is_forced()),
        "Function calling with a response mime type: 'application/json' is unsupported"
    );
    Ok(())
}

fn tools(context: &Context, body: &Value) -> Verdict {
    let (tool_config, functions) = (&body["toolConfig"], !context.transcript.tools.is_empty());
    let calling = &tool_config["functionCallingConfig"];
    for (index, function) in declarations(body).enumerate() {
        let (at, name) = (format!("tools[0].function_declarations[{index}]"), function["name"].text());
        unknown_name(
            &at,
            function,
            "name description parameters parametersJsonSchema response responseJsonSchema behavior",
        )?;
        refuse_if!(
            !spelled(name, "_.:-", 128) || !name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_'),
            "{at}.name: Invalid function name. Must start with a letter or an underscore. Must be alphameric, \
             underscores, dots, colons or dashes, with a maximum length of 128."
        );
        refuse_if!(
            function.has("parameters") && function.has("parametersJsonSchema"),
            "{at}: parameters and parameters_json_schema are mutually exclusive."
        );
        openapi_schema(&format!("{at}.parameters"), &function["parameters"])?;
    }
    refuse_any(repeated(context.transcript.tool_names()), |name| {
        format!("Duplicate function declaration found: {name}")
    })?;
    refuse_if!(
        calling.has("mode") && !functions && context.strict,
        "Function calling config is set without function_declarations."
    );
    refuse_any(missing_forced_tool(context), |name| {
        format!("allowed_function_names: {name} is not in function_declarations.")
    })?;

    let vertex = context.host.is_vertex();
    let host_only = if vertex { "streamFunctionCallArguments" } else { "" };
    unknown_name("tool_config.function_calling_config", calling, &format!("mode allowedFunctionNames {host_only}"))?;
    let host_only = if vertex { "" } else { "includeServerSideToolInvocations" };
    unknown_name("tool_config", tool_config, &format!("functionCallingConfig retrievalConfig {host_only}"))?;
    let native = |tool| first_set(tool, "googleSearch urlContext codeExecution fileSearch googleMaps").is_some();
    if functions && body["tools"].list().iter().any(native) {
        refuse_if!(version(context) < 3.0, "Tool use with function calling is unsupported");
        refuse_if!(
            !vertex && tool_config["includeServerSideToolInvocations"] != true,
            "Please enable tool_config.include_server_side_tool_invocations to use Built-in tools with Function calling."
        );
    }
    Ok(())
}

fn openapi_schema(at: &str, schema: &Value) -> Verdict {
    for node in nodes(schema) {
        unknown_name(at, &camel_cased(node), OPENAPI_KEYWORDS)?;
        refuse_if!(
            node["type"].is_array(),
            "Unknown name \"type\" at '{at}': Proto field is not repeating, cannot start list."
        );
    }
    Ok(())
}
