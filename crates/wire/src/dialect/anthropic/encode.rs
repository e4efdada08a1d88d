//! Writes a Messages request.

use std::borrow::Cow;

use crate::catalog::ThinkingStyle;
use crate::dialect::state::BlockState;
use crate::dialect::{body, path_segment};
use crate::fit::{Choice, File, Fitted, FittedResult, Piece, PieceKind, Role, Thinking};
use crate::json::Text;
use crate::json::writer::{Array, Object};
use crate::{CacheMark, Effort, Outgoing};

/// The later version refuses sampling settings on every model, even those that can use them.
const VERSION: &str = "2023-06-01";
const VERTEX_VERSION: &str = "vertex-2023-10-16";
const BETA_HEADER: &str = "anthropic-beta";
pub const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";

pub(super) fn request(fitted: &Fitted<'_>) -> Outgoing {
    let Fitted { model, sampling, .. } = fitted;
    let counting = fitted.count_tokens;
    let body = body(fitted, |body| {
        if model.quirks.vertex {
            body.field("anthropic_version", VERTEX_VERSION);
        } else {
            body.field("model", &model.name);
        }
        if !counting {
            body.field("max_tokens", sampling.limit(model))
                .optional("stream", fitted.stream.then_some(true))
                .optional("temperature", sampling.temperature)
                .optional("top_p", sampling.top_p)
                .optional("stop_sequences", sampling.stops());
        }
        thinking(body, fitted);
        output_config(body, fitted);
        tools(body, fitted);
        cache_control(body, fitted.cache_automatically.then_some(CacheMark::FiveMinutes));
        if !fitted.system.is_empty() {
            body.objects("system", &fitted.system, |block, instruction| {
                cache_control(text(block, &instruction.text), instruction.cache);
            });
        }
        body.objects("messages", &fitted.turns, |message, turn| {
            message.field("role", if turn.role == Role::Model { "assistant" } else { "user" });
            message.array("content", |blocks| turn.pieces.iter().for_each(|piece| block(blocks, piece)));
        });
    });

    let path = match (model.quirks.vertex, fitted.stream) {
        (true, true) => format!("/models/{}:streamRawPredict", path_segment(model)),
        (true, false) => format!("/models/{}:rawPredict", path_segment(model)),
        (false, _) if counting => "/messages/count_tokens".to_owned(),
        (false, _) => "/messages".to_owned(),
    };
    let version = (!model.quirks.vertex).then_some(("anthropic-version", VERSION.into()));
    let mut headers: Vec<_> = version.into_iter().collect();
    let sent = fitted.extras.original_for(model).into_iter().flat_map(|original| original.headers());
    sent.filter(|(name, _)| *name == BETA_HEADER).for_each(|(_, betas)| add_beta(&mut headers, betas));
    if drops_unbound_thinking(fitted) {
        add_beta(&mut headers, BINDING_BETA);
    }
    Outgoing { path, headers, body }
}

pub(crate) fn add_beta(headers: &mut Vec<(&'static str, Cow<'static, str>)>, beta: &str) {
    match headers.iter_mut().find(|(name, _)| *name == BETA_HEADER) {
        Some((_, betas)) if betas.contains(beta) => {}
        Some((_, betas)) => *betas = format!("{betas},{beta}").into(),
        None => headers.push((BETA_HEADER, beta.to_owned().into())),
    }
}

/// A caller may change its tools or trim its history at any time. That should cost it old thinking, not the request.
pub fn drops_unbound_thinking(fitted: &Fitted<'_>) -> bool {
    fitted.model.quirks.thinking.bound_to_prefix && !fitted.thinking.is_off(fitted.model)
}

/// The `thinking` field, which Claude takes in the same form on every host.
pub fn thinking(body: &mut Object<'_>, fitted: &Fitted<'_>) {
    let quirks = &fitted.model.quirks.thinking;
    let droppable = drops_unbound_thinking(fitted);
    if fitted.thinking == Thinking::Default && !droppable {
        return;
    }
    body.object("thinking", |thinking| {
        match fitted.thinking {
            Thinking::Off => thinking.field("type", quirks.off_type.as_deref().unwrap_or("disabled")),
            Thinking::On(effort) if quirks.style == ThinkingStyle::Budget => {
                thinking.field("type", "enabled").field("budget_tokens", Thinking::budget(effort, fitted))
            }
            Thinking::On(_) | Thinking::Default => thinking.field("type", "adaptive").optional(
                "display",
                fitted.extras.shows_thinking.map(|shown| if shown { "summarized" } else { "omitted" }),
            ),
        };
        if droppable {
            thinking.object("block_binding", |binding| _ = binding.field("prefix_mismatch_behavior", "drop_block"));
        }
    });
}

/// The effort, for a model that takes one in place of a budget.
pub fn effort(fitted: &Fitted<'_>) -> Option<Effort> {
    match fitted.thinking {
        Thinking::On(effort) if fitted.model.quirks.thinking.style != ThinkingStyle::Budget => Some(effort),
        _ => None,
    }
}

fn output_config(body: &mut Object<'_>, fitted: &Fitted<'_>) {
    let effort = effort(fitted);
    if effort.is_none() && fitted.output.is_none() {
        return;
    }
    body.object("output_config", |config| {
        config.optional("effort", effort.map(Effort::as_str));
        if let Some(schema) = &fitted.output {
            config.object("format", |format| _ = format.field("type", "json_schema").field("schema", &schema.json));
        }
    });
}

fn tools(body: &mut Object<'_>, fitted: &Fitted<'_>) {
    if !fitted.has_tools {
        return;
    }
    let one_at_a_time = fitted.sampling.parallel_calls == Some(false) && fitted.choice != Choice::None;
    if fitted.choice != Choice::Auto || one_at_a_time {
        body.object("tool_choice", |choice| {
            match &fitted.choice {
                Choice::Auto => choice.field("type", "auto"),
                Choice::None => choice.field("type", "none"),
                Choice::Any => choice.field("type", "any"),
                Choice::Named(name) => choice.field("type", "tool").field("name", name),
            }
            .optional("disable_parallel_tool_use", one_at_a_time.then_some(true));
        });
    }
    body.array("tools", |tools| {
        fitted.hosted_tools.iter().for_each(|tool| tools.item(tool));
        let found = fitted.found_tools().map(|tool| (tool, Some(true)));
        for (tool, defer_loading) in fitted.tools.iter().map(|tool| (tool, None)).chain(found) {
            tools.object(|declaration| {
                declaration
                    .field("name", &tool.name)
                    .optional("description", tool.description.as_ref())
                    .field("input_schema", &tool.schema.json)
                    .optional("strict", tool.strict.then_some(true))
                    .optional("defer_loading", defer_loading);
                cache_control(declaration, tool.cache);
            });
        }
    });
}

fn block(blocks: &mut Array<'_>, piece: &Piece) {
    let mut marked = |fields: &dyn Fn(&mut Object<'_>)| {
        blocks.object(|block| {
            fields(block);
            cache_control(block, piece.cache);
        });
    };
    let state = || BlockState::of(piece.state.as_ref());
    match &piece.kind {
        PieceKind::Text(words) => marked(&|block| _ = text(block, words).optional("citations", state().citations)),
        PieceKind::File(attached) => marked(&|block| file(block, attached)),
        PieceKind::Result(answer) => marked(&|block| result(block, answer)),
        PieceKind::Call(call) => marked(&|block| {
            block
                .field("type", "tool_use")
                .field("id", &call.id)
                .field("name", &call.name)
                .field("input", &call.arguments);
        }),
        PieceKind::Opaque => piece.state.iter().for_each(|whole| blocks.item(whole)),
        PieceKind::Reasoning(thoughts) => match state() {
            BlockState { redacted: Some(data), .. } => {
                blocks.object(|block| _ = block.field("type", "redacted_thinking").field("data", data));
            }
            BlockState { signature: Some(signature), .. } if !signature.is_empty() => blocks.object(|block| {
                block.field("type", "thinking").field("thinking", thoughts).field("signature", signature);
            }),
            _ => {}
        },
    }
}

fn text<'a, 'b>(block: &'a mut Object<'b>, words: &Text) -> &'a mut Object<'b> {
    block.field("type", "text").field("text", words)
}

fn file(block: &mut Object<'_>, file: &File) {
    block.field("type", if file.is_image() { "image" } else { "document" }).object("source", |source| {
        source.field("type", "base64").field("media_type", &file.media_type).field("data", &file.base64);
    });
    block.optional("title", (!file.is_image()).then_some(&file.name));
}

fn result(block: &mut Object<'_>, result: &FittedResult) {
    block
        .field("type", "tool_result")
        .field("tool_use_id", &result.id)
        .optional("is_error", result.failed.then_some(true))
        .optional("status", result.running.then_some("running"));
    // The references stand for the whole result, and may not be mixed with text.
    if !result.found.is_empty() {
        block.objects("content", &result.found, |it, tool| {
            _ = it.field("type", "tool_reference").field("tool_name", &tool.name)
        });
        return;
    }
    let words = Some(&result.content).filter(|content| !content.is_blank());
    if result.files.is_empty() {
        block.field("content", words.unwrap_or(&Text::EMPTY));
        return;
    }
    block.array("content", |content| {
        words.into_iter().for_each(|words| content.object(|block| _ = text(block, words)));
        result.files.iter().for_each(|attached| content.object(|block| file(block, attached)));
    });
}

pub fn cache_control(block: &mut Object<'_>, mark: Option<CacheMark>) {
    if let Some(mark) = mark {
        block.object("cache_control", |control| {
            control.field("type", "ephemeral").optional("ttl", (mark == CacheMark::OneHour).then_some("1h"));
        });
    }
}
