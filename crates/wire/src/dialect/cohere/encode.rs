//! Writes a Chat request.

use super::Thought;
use crate::Outgoing;
use crate::dialect::body;
use crate::fit::{Choice, Fitted, Piece, PieceKind, Role, Thinking};
use crate::json::Text;
use crate::json::writer::{Array, Object};

pub(super) fn request(fitted: &Fitted<'_>) -> Outgoing {
    let Fitted { model, sampling, .. } = fitted;
    let body = body(fitted, |body| {
        body.field("model", &model.name)
            .optional("stream", fitted.stream.then_some(true))
            .optional("max_tokens", sampling.max_tokens)
            .optional("temperature", sampling.temperature)
            .optional("p", sampling.top_p)
            .optional("stop_sequences", sampling.stops())
            .optional("seed", sampling.seed);
        match fitted.thinking {
            Thinking::Default => &mut *body,
            Thinking::Off => body.object("thinking", |thinking| _ = thinking.field("type", "disabled")),
            Thinking::On(effort) => body.object("thinking", |thinking| {
                thinking.field("type", "enabled").field("token_budget", Thinking::budget(effort, fitted));
            }),
        };
        if let Some(schema) = &fitted.output {
            body.object("response_format", |format| {
                format.field("type", "json_object").field("json_schema", &schema.json);
            });
        }
        tools(body, fitted);
        body.array("messages", |messages| {
            if let Some(text) = fitted.system_text() {
                messages.object(|message| _ = message.field("role", "system").field("content", text));
            }
            for turn in &fitted.turns {
                match turn.role {
                    Role::System => said(messages, "system", &turn.pieces),
                    Role::User => said(messages, "user", &turn.pieces),
                    Role::Model => model_turn(messages, &turn.pieces, !fitted.thinking.is_off(model)),
                }
            }
        });
    });
    Outgoing { path: "/chat".to_owned(), headers: Vec::new(), body }
}

fn tools(body: &mut Object<'_>, fitted: &Fitted<'_>) {
    if fitted.tools.is_empty() {
        return;
    }
    let choice = match fitted.choice {
        Choice::Auto => None,
        Choice::None => Some("NONE"),
        Choice::Any | Choice::Named(_) => Some("REQUIRED"),
    };
    body.optional("tool_choice", choice);
    body.objects("tools", &fitted.tools, |declaration, tool| {
        declaration.field("type", "function").object("function", |function| {
            // A tool with neither a description nor arguments is refused.
            let description = tool.description.as_ref().unwrap_or(&tool.name);
            function.field("name", &tool.name).field("description", description).field("parameters", &tool.schema.json);
        });
    });
}

/// One message for each result, and one for what follows them.
fn said(messages: &mut Array<'_>, role: &str, pieces: &[Piece]) {
    let mut rest = pieces;
    while let [Piece { kind: PieceKind::Result(result), .. }, after @ ..] = rest {
        messages.object(|message| {
            message.field("role", "tool").field("tool_call_id", &result.id).field("content", &result.content);
        });
        rest = after;
    }
    match rest {
        [] => {}
        [Piece { kind: PieceKind::Text(only), .. }] => {
            messages.object(|message| _ = message.field("role", role).field("content", only));
        }
        many => messages.object(|message| {
            message.field("role", role).array("content", |blocks| {
                for piece in many {
                    match &piece.kind {
                        PieceKind::Text(text) => typed(blocks, "text", text),
                        PieceKind::File(file) => blocks.object(|block| {
                            block.field("type", "image_url");
                            block.object("image_url", |image| _ = image.field("url", file.data_url()));
                        }),
                        _ => {}
                    }
                }
            });
        }),
    }
}

/// Text beside calls is refused, and some models refuse it as a `tool_plan` too, so it gets a message of its own.
fn model_turn(messages: &mut Array<'_>, pieces: &[Piece], thinks: bool) {
    let thoughts = |wanted| {
        joined(pieces, |piece| match &piece.kind {
            PieceKind::Reasoning(text) if Thought::of(piece.state.as_ref()) == Some(wanted) => Some(text),
            _ => None,
        })
    };
    let mut thinking = thoughts(Thought::Thinking).filter(|_| thinks);
    let calls =
        || pieces.iter().filter_map(|piece| if let PieceKind::Call(call) = &piece.kind { Some(call) } else { None });
    let has_calls = calls().next().is_some();

    if let Some(text) = joined(pieces, |piece| if let PieceKind::Text(text) = &piece.kind { Some(text) } else { None })
    {
        messages.object(|message| {
            message.field("role", "assistant");
            match thinking.take_if(|_| !has_calls) {
                Some(thinking) => message.array("content", |blocks| {
                    typed(blocks, "thinking", &thinking);
                    typed(blocks, "text", &text);
                }),
                None => message.field("content", text),
            };
        });
    }
    if !has_calls {
        return;
    }
    messages.object(|message| {
        message.field("role", "assistant").optional("tool_plan", thoughts(Thought::ToolPlan));
        if let Some(thinking) = thinking {
            message.array("content", |blocks| typed(blocks, "thinking", &thinking));
        }
        message.objects("tool_calls", calls(), |fields, call| {
            fields.field("id", &call.id).field("type", "function").object("function", |function| {
                function.field("name", &call.name).field("arguments", &call.arguments_text);
            });
        });
    });
}

fn joined<'a>(pieces: &'a [Piece], pick: impl FnMut(&'a Piece) -> Option<&'a Text>) -> Option<Text> {
    let mut texts = pieces.iter().filter_map(pick).filter(|text| !text.is_blank()).peekable();
    let first = texts.next()?;
    Some(if texts.peek().is_none() { first.clone() } else { Text::join([first].into_iter().chain(texts), "\n\n") })
}

/// A block whose one field is named as its type is.
fn typed(blocks: &mut Array<'_>, kind: &'static str, text: &Text) {
    blocks.object(|block| _ = block.field("type", kind).field(kind, text));
}
