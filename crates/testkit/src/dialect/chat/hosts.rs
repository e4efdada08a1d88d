//! Where each Chat Completions host departs from the others.

use serde_json::Value;

use crate::dialect::checks::{
    all_tool_names, among, chat_ids, first_set, is_mistral_id, refuse_any, spelled, unknown_field, unpaired,
};
use crate::dialect::claude::{self, Claude};
use crate::dialect::schema::nodes;
use crate::dialect::{Context, Refusal, Verdict, compatible, gpt};
use crate::json::Json;
use crate::{Host, Item, Role};

const SHARED_FIELDS: &str = "model messages tools tool_choice parallel_tool_calls stream stop temperature top_p n \
    max_tokens presence_penalty frequency_penalty response_format reasoning_effort prompt_cache_key metadata prediction";
const OPENAI_FIELDS: &str = "max_completion_tokens stream_options seed user logprobs top_logprobs logit_bias store \
    service_tier verbosity modalities audio moderation prompt_cache_options prompt_cache_retention safety_identifier \
    web_search_options";
const MESSAGE_FIELDS: &str = "role content name tool_calls tool_call_id";

pub(super) fn check(context: &Context) -> Verdict {
    compatible::check(context)?;
    match context.host {
        host if gpt::is_openai(host) => openai(context),
        Host::Mistral => mistral(context),
        Host::DeepSeek => deepseek(context),
        Host::Groq => groq(context),
        Host::OpenRouter => openrouter(context),
        Host::Fireworks => refuse_any(unknown_message_field(context, "reasoning_content"), |field| {
            format!("Extra inputs are not permitted, field: 'messages.{field}'")
        }),
        Host::Ollama | Host::Vllm | Host::LlamaCpp | Host::Compatible if context.strict => self_hosted(context),
        _ => Ok(()),
    }
}

fn messages<'a>(context: &Context<'a>) -> &'a [Value] {
    context.body["messages"].list()
}

fn parts<'a>(context: &Context<'a>, kind: &str) -> impl Iterator<Item = &'a Value> {
    messages(context).iter().flat_map(|message| message["content"].list()).filter(move |part| part["type"] == kind)
}

fn unknown_message_field<'a>(context: &Context<'a>, also_known: &str) -> Option<&'a str> {
    let known = format!("{MESSAGE_FIELDS} {also_known}");
    messages(context).iter().find_map(|message| unknown_field(message, &known))
}

fn id_length(context: &Context) -> Verdict {
    refuse_if!(
        context.transcript.calls().iter().any(|call| call.id.len() > 40),
        code "string_above_max_length", "Invalid 'tool_calls.id': string too long. Expected a string with maximum length 40."
    );
    Ok(())
}

fn openai(context: &Context) -> Verdict {
    let (body, model) = (context.body, context.model().to_lowercase());
    gpt::unknown_parameter("", body, &format!("{SHARED_FIELDS} {OPENAI_FIELDS}"))?;
    id_length(context)?;
    refuse_if!(
        body.has("stream_options") && !context.transcript.stream,
        "The 'stream_options' parameter is only allowed when 'stream' is enabled."
    );
    refuse_if!(
        body.has("parallel_tool_calls") && !body.has("tools"),
        "Invalid value for 'parallel_tool_calls': 'parallel_tool_calls' is only allowed when 'tools' are specified."
    );
    for file in parts(context, "file").map(|part| &part["file"]) {
        refuse_if!(context.host == Host::Azure, "Content blocks are expected to be either text or image_url type.");
        refuse_if!(
            !file.has("file_id") && !file["file_data"].text().starts_with("data:application/pdf;base64,"),
            "Invalid file data: expected a base64-encoded data URL with an application/pdf MIME type."
        );
    }
    if context.host == Host::Azure {
        refuse_if!(
            model.contains("mistral") && body.has("max_completion_tokens"),
            "max_completion_tokens: Extra inputs are not permitted"
        );
        let mut schemas = context.transcript.tools.iter().flat_map(|tool| nodes(&tool.schema));
        refuse_if!(
            model.contains("grok") && schemas.any(|node| node.has("$ref")),
            "Invalid schema: $ref is not supported."
        );
    }
    gpt::check(context, &body["response_format"]["json_schema"])
}

fn mistral(context: &Context) -> Verdict {
    let (body, model) = (context.body, context.model());
    let known = format!("{SHARED_FIELDS} random_seed safe_prompt prompt_mode");
    if let Some(field) = unknown_field(body, &known).or(unknown_message_field(context, "prefix")) {
        return Err(Refusal::new(422, format!("{field}: Extra inputs are not permitted")));
    }
    refuse_any(all_tool_names(context).find(|name| !spelled(name, "_-", 64)), |name| {
        format!(
            "Function name was {name} but must be a-z, A-Z, 0-9, or contain underscores and dashes, with a maximum length of 64."
        )
    })?;
    if context.strict || model.starts_with("voxtral") {
        mistral_template(context)?;
    }
    refuse_if!(unpaired(chat_ids(&body["messages"])).is_some(), code "3230", "Not the same number of function calls and responses");
    for message in messages(context).iter().filter(|message| message["role"] == "assistant") {
        refuse_if!(
            message["content"].text().is_empty() && message["content"].list().is_empty() && message["tool_calls"].list().is_empty(),
            code "3240", "Assistant message must have either content or tool_calls, but not none."
        );
    }
    let last = messages(context).last().unwrap_or(&Value::Null);
    refuse_if!(
        last["role"] == "assistant" && last["prefix"] != true,
        code "3230", "Expected last role User or Tool (or Assistant with prefix True) for serving but got assistant"
    );
    let efforts = if model.contains("large") { "low medium high" } else { "none high" };
    refuse_any(
        gpt::effort(context).filter(|effort| model.starts_with("mistral-") && !among(effort, efforts)),
        |effort| format!("reasoning_effort '{effort}' is not supported for this model"),
    )?;
    refuse_if!(
        model.starts_with("codestral") && parts(context, "image_url").next().is_some(),
        code "3051", "Image input is not enabled for this model"
    );
    Ok(())
}

/// Mistral's own API has dropped these for most models, but its chat template enforces them wherever it runs.
fn mistral_template(context: &Context) -> Verdict {
    for id in context.transcript.calls().iter().map(|call| &call.id) {
        refuse_if!(!is_mistral_id(id), code "3280", "Tool call id was {id} but must be a-z, A-Z, 0-9, with a length of 9.");
    }
    refuse_if!(
        messages(context).windows(2).any(|pair| pair[0]["role"] == "tool" && pair[1]["role"] == "user"),
        code "3230", "Unexpected role 'user' after role 'tool'"
    );
    Ok(())
}

fn deepseek(context: &Context) -> Verdict {
    refuse_if!(
        context.body["response_format"]["type"] == "json_schema",
        "This response_format type is unavailable now"
    );
    refuse_if!(
        parts(context, "file").next().is_some(),
        "Failed to deserialize the JSON body into the target type: unknown variant `file`, expected `text`"
    );
    if !super::rules::thinks(context) || context.model() == "deepseek-chat" {
        return Ok(());
    }
    refuse_if!(context.transcript.tool_choice.is_forced(), "Thinking mode does not support this tool_choice");
    let mut current_turn = messages(context).iter().rev().take_while(|message| message["role"] != "user");
    refuse_if!(
        current_turn.any(|message| message.has("tool_calls") && !message.has("reasoning_content")),
        "The `reasoning_content` in the thinking mode must be passed back to the API."
    );
    Ok(())
}

fn groq(context: &Context) -> Verdict {
    let body = context.body;
    let unsupported =
        unknown_message_field(context, "reasoning").or(first_set(body, "logprobs top_logprobs logit_bias"));
    refuse_any(unsupported, |field| format!("property '{field}' is unsupported"))?;
    refuse_if!(
        among(body["response_format"]["type"].text(), "json_object json_schema")
            && !context.transcript.tools.is_empty(),
        "json mode cannot be combined with tool/function calling"
    );
    refuse_if!(
        context.model().contains("gpt-oss") && gpt::effort(context) == Some("none"),
        "`reasoning_effort` must be one of `low`, `medium`, or `high`"
    );
    Ok(())
}

/// The upstream provider's rules show through.
fn openrouter(context: &Context) -> Verdict {
    let model = context.model();
    refuse_if!(!model.contains('/'), "{model} is not a valid model ID");
    let claude = Claude::named(model);
    refuse_if!(
        (gpt::effort(context) == Some("none") || context.body["reasoning"]["enabled"] == false)
            && (model.contains("gpt-oss") || claude.as_ref().is_some_and(|claude| claude.off_switch().is_none())),
        "Reasoning is mandatory for this endpoint and cannot be disabled."
    );
    if !context.strict {
        return Ok(());
    }
    refuse_if!(context.has_foreign_signature(&[]), "Invalid `signature` in `thinking` block");
    match model.split('/').next() {
        Some("anthropic") => claude::tools(context).and_then(|()| claude::history(context)),
        Some("mistralai") => mistral_template(context),
        Some("openai") => id_length(context),
        _ => Ok(()),
    }
}

fn self_hosted(context: &Context) -> Verdict {
    let late_system = context.transcript.items.iter().any(|item| matches!(item, Item::Text(Role::System, _)));
    refuse_if!(
        late_system || messages(context).iter().filter(|message| message["role"] == "system").count() > 1,
        "System message must be at the beginning."
    );
    refuse_if!(
        context.host != Host::Compatible && parts(context, "file").next().is_some(),
        "unsupported content[].type"
    );
    refuse_if!(
        context.host == Host::Ollama && context.transcript.files().iter().any(|file| file.url.is_some()),
        "invalid image input"
    );
    refuse_if!(
        context.host == Host::LlamaCpp && context.body["tool_choice"].is_object(),
        "Field 'tool_choice': type must be string, but is object"
    );
    if context.model().to_lowercase().contains("mistral") { mistral_template(context) } else { Ok(()) }
}
