//! Writes a generateContent request.

use std::mem;

use crate::Outgoing;
use crate::catalog::ThinkingStyle;
use crate::dialect::state::BlockState;
use crate::dialect::{body, path_segment};
use crate::fit::{Choice, File, Fitted, FittedResult, Piece, PieceKind, Role, Thinking};
use crate::json::Text;
use crate::json::writer::{Array, Object};

/// What Google takes in place of a signature, on a call that the model did not make itself.
pub const PLACEHOLDER_SIGNATURE: &str = "skip_thought_signature_validator";

pub(super) fn request(fitted: &Fitted<'_>) -> Outgoing {
    let body = body(fitted, |body| {
        body.optional("continuationToken", fitted.continuation.as_ref());
        body.object("generationConfig", |config| generation_config(config, fitted));
        tools(body, fitted);
        if let Some(text) = fitted.system_text() {
            body.object("systemInstruction", |system| {
                system.objects("parts", [text], |part, text| _ = part.field("text", text));
            });
        }
        body.objects("contents", &fitted.turns, |content, turn| {
            content.field("role", if turn.role == Role::Model { "model" } else { "user" });
            let mut first_call = true;
            content.array("parts", |parts| turn.pieces.iter().for_each(|piece| part(parts, piece, &mut first_call)));
        });
    });
    let method = if fitted.stream { "streamGenerateContent?alt=sse" } else { "generateContent" };
    Outgoing { path: format!("/models/{}:{method}", path_segment(fitted.model)), headers: Vec::new(), body }
}

fn generation_config(config: &mut Object<'_>, fitted: &Fitted<'_>) {
    let Fitted { model, sampling, .. } = fitted;
    config
        .optional("maxOutputTokens", sampling.max_tokens)
        .optional("temperature", sampling.temperature)
        .optional("topP", sampling.top_p)
        .optional("stopSequences", sampling.stops())
        .optional("seed", sampling.seed);
    if let Some(schema) = &fitted.output {
        config.field("responseMimeType", "application/json").field("responseJsonSchema", &schema.json);
    }
    match fitted.thinking {
        Thinking::Default => config,
        Thinking::Off => config.object("thinkingConfig", |thinking| _ = thinking.field("thinkingBudget", 0)),
        Thinking::On(effort) => config.object("thinkingConfig", |thinking| {
            match model.quirks.thinking.style {
                ThinkingStyle::Budget => thinking.field("thinkingBudget", Thinking::budget(effort, fitted)),
                _ => thinking.field("thinkingLevel", effort.as_str().to_ascii_uppercase()),
            }
            .field("includeThoughts", true);
        }),
    };
}

fn tools(body: &mut Object<'_>, fitted: &Fitted<'_>) {
    if fitted.tools.is_empty() {
        return;
    }
    let mode = match fitted.choice {
        Choice::Auto => fitted.tools.iter().any(|tool| tool.strict).then_some("VALIDATED"),
        Choice::None => Some("NONE"),
        Choice::Any | Choice::Named(_) => Some("ANY"),
    };
    if let Some(mode) = mode {
        body.object("toolConfig", |config| {
            config.object("functionCallingConfig", |calling| {
                calling.field("mode", mode);
                if let Choice::Named(name) = &fitted.choice {
                    calling.array("allowedFunctionNames", |names| names.item(name));
                }
            });
        });
    }
    body.objects("tools", [&fitted.tools], |group, tools| {
        group.objects("functionDeclarations", tools, |declaration, tool| {
            declaration
                .field("name", &tool.name)
                .optional("description", tool.description.as_ref())
                .field("parametersJsonSchema", &tool.schema.json);
        });
    });
}

fn part(parts: &mut Array<'_>, piece: &Piece, first_call: &mut bool) {
    let signature = || BlockState::of(piece.state.as_ref()).signature.filter(|signature| !signature.is_empty());
    match &piece.kind {
        PieceKind::Text(text) => {
            parts.object(|part| _ = part.field("text", text).optional("thoughtSignature", signature()));
        }
        PieceKind::Reasoning(text) => parts.object(|part| {
            part.field("text", text).field("thought", true).optional("thoughtSignature", signature());
        }),
        PieceKind::Call(call) => parts.object(|part| {
            part.object("functionCall", |function| {
                function.field("id", &call.id).field("name", &call.name).field("args", &call.arguments);
            });
            // Of calls in parallel, only the first is signed.
            let needs_signature = mem::take(first_call);
            let placeholder = || needs_signature.then(|| Text::from(PLACEHOLDER_SIGNATURE));
            part.optional("thoughtSignature", signature().or_else(placeholder));
        }),
        PieceKind::Result(answer) => parts.object(|part| _ = part.object("functionResponse", |to| result(to, answer))),
        PieceKind::File(attached) => parts.object(|part| file(part, attached)),
        PieceKind::Opaque => piece.state.iter().for_each(|whole| parts.item(whole)),
    }
}

fn result(function: &mut Object<'_>, result: &FittedResult) {
    function.field("id", &result.id).field("name", &result.name);
    // Always a string: in an object, a `$ref` key would be read as a pointer to a part.
    function.object("response", |response| {
        response.field(if result.failed { "error" } else { "output" }, &result.content);
    });
    if !result.files.is_empty() {
        function.objects("parts", &result.files, file);
    }
}

fn file(part: &mut Object<'_>, file: &File) {
    part.object("inlineData", |data| _ = data.field("mimeType", &file.media_type).field("data", &file.base64));
}
