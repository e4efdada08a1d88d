//! Writes a Converse request.

use super::files::Files;
use crate::catalog::ThinkingStyle;
use crate::dialect::anthropic::encode as claude;
use crate::dialect::state::BlockState;
use crate::dialect::{body, path_segment};
use crate::fit::{Choice, Fitted, FittedResult, Piece, PieceKind, Role, Thinking};
use crate::json::Json;
use crate::json::writer::{Array, Object};
use crate::{CacheMark, Effort, Outgoing};

pub(super) fn request(fitted: &Fitted<'_>) -> Outgoing {
    let Fitted { model, sampling, .. } = fitted;
    let body = body(fitted, |body| {
        // A thinking budget must lie below the limit, so Claude's is never left to the host's default.
        let limit = if model.quirks.claude { Some(sampling.limit(model)) } else { sampling.max_tokens };
        body.object("inferenceConfig", |config| {
            config
                .optional("maxTokens", limit)
                .optional("temperature", sampling.temperature)
                .optional("topP", sampling.top_p)
                .optional("stopSequences", sampling.stops());
        });
        let extras = if model.quirks.claude { claude_extras } else { effort };
        let extras = Json::object(|fields| extras(fields, fitted));
        body.optional("additionalModelRequestFields", Some(extras).filter(|extras| *extras != Json::EMPTY_OBJECT));
        output_config(body, fitted);
        tool_config(body, fitted);
        if !fitted.system.is_empty() {
            body.array("system", |blocks| {
                for instruction in &fitted.system {
                    blocks.object(|block| _ = block.field("text", &instruction.text));
                    cache_point(blocks, instruction.cache);
                }
            });
        }
        let mut files = Files::default();
        body.objects("messages", &fitted.turns, |message, turn| {
            let role = match turn.role {
                Role::System => "system",
                Role::User => "user",
                Role::Model => "assistant",
            };
            message.field("role", role);
            message.array("content", |blocks| turn.pieces.iter().for_each(|piece| block(blocks, piece, &mut files)));
        });
    });
    let action = if fitted.stream { "converse-stream" } else { "converse" };
    Outgoing { path: format!("/model/{}/{action}", path_segment(model)), headers: Vec::new(), body }
}

fn claude_extras(fields: &mut Object<'_>, fitted: &Fitted<'_>) {
    claude::thinking(fields, fitted);
    if let Some(effort) = claude::effort(fitted) {
        fields.object("output_config", |config| _ = config.field("effort", effort.as_str()));
    }
    if claude::drops_unbound_thinking(fitted) {
        fields.array("anthropic_beta", |betas| betas.item(claude::BINDING_BETA));
    }
    if fitted.choice == Choice::None {
        fields.object("tool_choice", |choice| _ = choice.field("type", "none"));
    } else if fitted.sampling.parallel_calls == Some(false) {
        // Bedrock merges this with `toolChoice`, and refuses a type that both state.
        fields.object("tool_choice", |choice| {
            choice.optional("type", (fitted.choice == Choice::Auto).then_some("auto"));
            choice.field("disable_parallel_tool_use", true);
        });
    }
}

fn effort(fields: &mut Object<'_>, fitted: &Fitted<'_>) {
    let effort = match fitted.thinking {
        Thinking::Default => return,
        Thinking::Off => Effort::None.as_str(),
        Thinking::On(effort) => effort.as_str(),
    };
    match fitted.model.quirks.thinking.style {
        ThinkingStyle::Nested => fields.object("reasoning", |reasoning| _ = reasoning.field("effort", effort)),
        _ => fields.field("reasoning_effort", effort),
    };
}

fn output_config(body: &mut Object<'_>, fitted: &Fitted<'_>) {
    let Some(schema) = &fitted.output else { return };
    body.object("outputConfig", |config| {
        config.object("textFormat", |format| {
            format.field("type", "json_schema").object("structure", |structure| {
                structure.object("jsonSchema", |named| {
                    named.field("name", "answer").field("schema", schema.json.as_str());
                });
            });
        });
    });
}

fn tool_config(body: &mut Object<'_>, fitted: &Fitted<'_>) {
    if fitted.tools.is_empty() {
        return;
    }
    body.object("toolConfig", |config| {
        match &fitted.choice {
            Choice::Auto | Choice::None => config,
            Choice::Any => config.object("toolChoice", |choice| _ = choice.field("any", Json::EMPTY_OBJECT)),
            Choice::Named(name) => {
                config.object("toolChoice", |choice| _ = choice.object("tool", |tool| _ = tool.field("name", name)))
            }
        }
        .array("tools", |tools| {
            for tool in &fitted.tools {
                tagged(tools, "toolSpec", |spec| {
                    spec.field("name", &tool.name)
                        .optional("description", tool.description.as_ref())
                        .object("inputSchema", |schema| _ = schema.field("json", &tool.schema.json))
                        .optional("strict", tool.strict.then_some(true));
                });
                cache_point(tools, tool.cache);
            }
        });
    });
}

fn block(blocks: &mut Array<'_>, piece: &Piece, files: &mut Files) {
    match &piece.kind {
        PieceKind::Text(text) => blocks.object(|block| _ = block.field("text", text)),
        PieceKind::File(file) => blocks.object(|block| files.write(block, file)),
        PieceKind::Call(call) => tagged(blocks, "toolUse", |fields| {
            fields.field("toolUseId", &call.id).field("name", &call.name).field("input", &call.arguments);
        }),
        PieceKind::Result(answer) => tagged(blocks, "toolResult", |fields| result(fields, answer, files)),
        PieceKind::Opaque => piece.state.iter().for_each(|whole| blocks.item(whole)),
        PieceKind::Reasoning(thoughts) => match BlockState::of(piece.state.as_ref()) {
            BlockState { redacted: Some(data), .. } => {
                tagged(blocks, "reasoningContent", |content| _ = content.field("redactedContent", data));
            }
            BlockState { signature: Some(signature), .. } if !signature.is_empty() => {
                tagged(blocks, "reasoningContent", |content| {
                    content
                        .object("reasoningText", |text| _ = text.field("text", thoughts).field("signature", signature));
                });
            }
            _ => {}
        },
    }
    cache_point(blocks, piece.cache);
}

fn result(fields: &mut Object<'_>, result: &FittedResult, files: &mut Files) {
    fields.field("toolUseId", &result.id).optional("status", result.failed.then_some("error"));
    fields.array("content", |content| {
        content.object(|block| _ = block.field("text", &result.content));
        result.files.iter().for_each(|file| content.object(|block| files.write(block, file)));
    });
}

fn cache_point(blocks: &mut Array<'_>, mark: Option<CacheMark>) {
    if let Some(mark) = mark {
        tagged(blocks, "cachePoint", |point| {
            point.field("type", "default").optional("ttl", (mark == CacheMark::OneHour).then_some("1h"));
        });
    }
}

/// A member of one of Converse's unions: an object with one key, which names its kind.
fn tagged(list: &mut Array<'_>, kind: &'static str, fields: impl FnOnce(&mut Object<'_>)) {
    list.object(|member| _ = member.object(kind, fields));
}
