//! Writes a Chat Completions request.

use super::messages;
use crate::catalog::ThinkingStyle;
use crate::dialect::anthropic::encode::{self as claude, cache_control};
use crate::dialect::body;
use crate::fit::{Choice, Fitted, Thinking};
use crate::json::writer::Object;
use crate::{CacheMark, Outgoing};

pub(super) fn request(fitted: &Fitted<'_>) -> Outgoing {
    let Fitted { model, sampling, .. } = fitted;
    let quirks = &model.quirks.chat;
    let body = body(fitted, |body| {
        body.field("model", &model.name)
            .optional(
                if quirks.max_completion_tokens { "max_completion_tokens" } else { "max_tokens" },
                sampling.max_tokens,
            )
            .optional("temperature", sampling.temperature)
            .optional("top_p", sampling.top_p)
            .optional("stop", sampling.stops())
            .optional(if quirks.random_seed { "random_seed" } else { "seed" }, sampling.seed)
            .optional("stream", fitted.stream.then_some(true));
        if fitted.stream && !quirks.refuses_stream_options {
            body.object("stream_options", |options| _ = options.field("include_usage", true));
        }
        thinking(body, fitted);
        if let Some(schema) = &fitted.output {
            body.object("response_format", |format| {
                format.field("type", "json_schema").object("json_schema", |named| {
                    named.field("name", "response").field("schema", &schema.json).field("strict", schema.strict);
                });
            });
        }
        tools(body, fitted);
        cache_control(body, fitted.cache_automatically.then_some(CacheMark::FiveMinutes));
        body.array("messages", |list| messages::write(list, fitted));
    });
    Outgoing { path: "/chat/completions".to_owned(), headers: Vec::new(), body }
}

fn thinking(body: &mut Object<'_>, fitted: &Fitted<'_>) {
    let Some(effort) = fitted.thinking.effort().map(|effort| effort.as_str()) else { return };
    let on = fitted.thinking != Thinking::Off;
    match fitted.model.quirks.thinking.style {
        ThinkingStyle::Effort => _ = body.field("reasoning_effort", effort),
        ThinkingStyle::Nested => _ = body.object("reasoning", |reasoning| _ = reasoning.field("effort", effort)),
        ThinkingStyle::Switch => {
            body.object("thinking", |thinking| _ = thinking.field("type", if on { "enabled" } else { "disabled" }))
                .optional("reasoning_effort", on.then_some(effort));
        }
        // The dialect has no field for a budget, so hosts that take one take Claude's.
        ThinkingStyle::Budget => claude::thinking(body, fitted),
    }
}

fn tools(body: &mut Object<'_>, fitted: &Fitted<'_>) {
    if !fitted.has_tools {
        return;
    }
    match &fitted.choice {
        Choice::Auto => &mut *body,
        Choice::None => body.field("tool_choice", "none"),
        Choice::Any => body.field("tool_choice", "required"),
        Choice::Named(name) => body.object("tool_choice", |choice| {
            choice.field("type", "function").object("function", |function| _ = function.field("name", name));
        }),
    };
    let unasked = fitted.model.quirks.chat.parallel_needs_asking.then_some(true);
    body.optional("parallel_tool_calls", fitted.sampling.parallel_calls.or(unasked)).array("tools", |tools| {
        fitted.hosted_tools.iter().for_each(|tool| tools.item(tool));
        for tool in &fitted.tools {
            tools.object(|declaration| {
                declaration.field("type", "function").object("function", |function| {
                    function
                        .field("name", &tool.name)
                        .optional("description", tool.description.as_ref())
                        .field("parameters", &tool.schema.json)
                        .optional("strict", tool.strict.then_some(true));
                });
                cache_control(declaration, tool.cache);
            });
        }
    });
}
