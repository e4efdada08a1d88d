//! Writes a Responses request.

use super::items::{Followed, Item, ItemKind, ItemState};
use super::request::ENCRYPTED_REASONING;
use super::shown::call_fields;
use crate::dialect::body;
use crate::fit::{Choice, File, Fitted, FittedResult, FittedTool, Piece, PieceKind, Role};
use crate::json::writer::{Array, Object, Paragraphs};
use crate::json::{Json, Text};
use crate::spelling::{Spellings, ToolKind};
use crate::{Effort, Outgoing};

pub(super) fn request(fitted: &Fitted<'_>) -> Outgoing {
    let Fitted { model, sampling, .. } = fitted;
    let body = body(fitted, |body| {
        body.field("model", &model.name)
            .field("store", false)
            .optional("stream", fitted.stream.then_some(true))
            .optional("max_output_tokens", sampling.max_tokens)
            .optional("temperature", sampling.temperature)
            .optional("top_p", sampling.top_p);
        reasoning(body, fitted);
        if let Some(schema) = &fitted.output {
            body.object("text", |text| {
                text.object("format", |format| {
                    format.field("type", "json_schema").field("name", "response");
                    format.field("schema", &schema.json).field("strict", schema.strict);
                });
            });
        }
        tools(body, fitted);
        body.array("input", |input| {
            // Some models never cache `instructions`.
            if !fitted.system.is_empty() {
                let blocks = Paragraphs(fitted.system.iter().map(|block| &block.text));
                input.object(|message| _ = message.field("role", "system").field("content", blocks));
            }
            let found: Vec<_> = fitted.found_tools().map(|tool| &tool.name).collect();
            for turn in &fitted.turns {
                match turn.role {
                    Role::Model => model_turn(input, &turn.pieces, fitted.spellings, &found),
                    Role::User => other_turn(input, "user", &turn.pieces, fitted.spellings),
                    Role::System => other_turn(input, "system", &turn.pieces, fitted.spellings),
                }
            }
        });
    });
    Outgoing { path: "/responses".to_owned(), headers: Vec::new(), body }
}

fn reasoning(body: &mut Object<'_>, fitted: &Fitted<'_>) {
    let quirks = &fitted.model.quirks.responses;
    let (effort, thinks) = (fitted.thinking.effort(), !fitted.thinking.is_off(fitted.model));
    let summarized = quirks.summaries && thinks && fitted.extras.shows_thinking.unwrap_or(effort.is_some());
    if effort.is_some() || summarized {
        body.object("reasoning", |reasoning| {
            reasoning.optional("effort", effort.map(Effort::as_str)).optional("summary", summarized.then_some("auto"));
        });
    }
    let encrypted = (quirks.encrypted_reasoning && thinks).then_some(ENCRYPTED_REASONING);
    let asked = if fitted.extras.original_for(fitted.model).is_some() { &fitted.extras.include[..] } else { &[] };
    if encrypted.is_some() || !asked.is_empty() {
        body.array("include", |include| {
            encrypted.iter().for_each(|name| include.item(name));
            asked.iter().for_each(|name| include.item(name));
        });
    }
}

fn tools(body: &mut Object<'_>, fitted: &Fitted<'_>) {
    if !fitted.has_tools {
        return;
    }
    match &fitted.choice {
        Choice::Auto => &mut *body,
        Choice::Named(name) => {
            body.object("tool_choice", |choice| _ = choice.field("type", "function").field("name", name))
        }
        other => body.field("tool_choice", if *other == Choice::Any { "required" } else { "none" }),
    };
    body.optional("parallel_tool_calls", fitted.sampling.parallel_calls).array("tools", |tools| {
        fitted.hosted_tools.iter().for_each(|tool| tools.item(tool));
        fitted.tools.iter().for_each(|tool| tools.object(|declaration| function(declaration, tool)));
    });
}

fn function(declaration: &mut Object<'_>, tool: &FittedTool) {
    declaration
        .field("type", "function")
        .field("name", &tool.name)
        .optional("description", tool.description.as_ref())
        .field("parameters", &tool.schema.json)
        // Left out, it would be taken as true, and the model would fill in every optional field.
        .field("strict", tool.strict);
}

/// OpenAI refuses reasoning without the item that followed it, and an item's id without the reasoning before it.
/// So the two go together, and no other item has an id.
fn model_turn(input: &mut Array<'_>, pieces: &[Piece], spellings: &Spellings, found: &[&Text]) {
    let (mut thoughts, mut next) = (Vec::new(), None);
    for piece in pieces {
        let is = |kind, state: &Json| Item::read(state).is_ok_and(|(found, _)| found == kind);
        let mut state = match (&piece.kind, &piece.state) {
            (PieceKind::Reasoning(_), Some(state)) => {
                // The message that belongs between the two is not there.
                if next.take().is_some() {
                    thoughts.clear();
                }
                let (thought, follower) = match state.parse() {
                    Ok(Followed { thought, next }) => (thought, Some(next)),
                    Err(_) => (state.clone(), None),
                };
                thoughts.extend(Some(thought).filter(|thought| is(ItemKind::Reasoning, thought)));
                next = follower;
                continue;
            }
            (PieceKind::Opaque, _) => ItemState::default(),
            (_, state) => ItemState::of(state.as_ref()),
        };
        if let (Some(ItemState { id, phase, .. }), PieceKind::Text(_)) = (next.take(), &piece.kind) {
            (state.id, state.phase) = (state.id.or(id), state.phase.or(phase));
        }
        let id = state.id.as_ref().filter(|_| !thoughts.is_empty());
        let mut thought = |input: &mut Array<'_>| thoughts.drain(..).for_each(|item: Json| input.item(item));
        match &piece.kind {
            PieceKind::Call(call) => {
                thought(input);
                let mut spelling = spellings.of(&call.name);
                // A tool that is declared in the input is in a namespace of its own name.
                let own = found.contains(&&call.name).then(|| call.name.clone());
                spelling.namespace = spelling.namespace.or(state.namespace.take()).or(own);
                input.object(|item| {
                    item.optional("id", id.filter(|_| spelling.kind == ToolKind::Function));
                    item.optional("status", (!spelling.kind.is_named()).then_some("completed"));
                    call_fields(item, &call.id, &spelling, Some(&call.arguments_text));
                });
            }
            PieceKind::Text(text) => {
                // A call is known by its `call_id`, but a message that has lost its id cannot follow reasoning.
                if id.is_some() {
                    thought(input);
                }
                input.object(|item| assistant(item, text, id, &state));
            }
            _ => piece.state.iter().filter(|state| is(ItemKind::Other, state)).for_each(|item| {
                thought(input);
                input.item(item);
            }),
        }
        thoughts.clear();
    }
}

fn assistant(item: &mut Object<'_>, text: &Text, id: Option<&Text>, state: &ItemState) {
    item.field("type", "message").field("role", "assistant").optional("phase", state.phase.as_ref());
    match id {
        Some(id) => item.field("id", id).field("status", "completed").objects("content", [text], |part, text| {
            let annotations = state.annotations.as_deref().unwrap_or_default();
            part.field("type", "output_text").field("text", text).field("annotations", annotations);
        }),
        None => item.field("content", text),
    };
}

fn other_turn(input: &mut Array<'_>, role: &str, pieces: &[Piece], spellings: &Spellings) {
    let (results, said) = pieces.split_at(pieces.partition_point(|piece| matches!(piece.kind, PieceKind::Result(_))));
    for piece in results {
        let PieceKind::Result(result) = &piece.kind else { continue };
        input.object(|item| {
            let kind = spellings.of(&result.name).kind;
            item.field("type", kind.output_type()).field("call_id", &result.id);
            match kind {
                // The tools that a search found are not in the log.
                ToolKind::Search => {
                    item.field("execution", "client").array("tools", |_| {});
                    return;
                }
                ToolKind::Shell => {
                    item.objects("output", [result], shell_output);
                    return;
                }
                ToolKind::ApplyPatch => _ = item.field("status", if result.failed { "failed" } else { "completed" }),
                _ => {}
            }
            if result.files.is_empty() {
                item.field("output", &result.content);
                return;
            }
            item.array("output", |parts| {
                Some(&result.content).filter(|text| !text.is_blank()).into_iter().for_each(|words| text(parts, words));
                result.files.iter().for_each(|attached| file(parts, attached));
            });
        });
    }
    for piece in results {
        if let PieceKind::Result(result) = &piece.kind
            && !result.found.is_empty()
        {
            input.object(|item| {
                item.field("type", "additional_tools").field("role", "developer").objects(
                    "tools",
                    &result.found,
                    function,
                );
            });
        }
    }
    if said.is_empty() {
        return;
    }
    let texts = said.iter().filter_map(|piece| if let PieceKind::Text(text) = &piece.kind { Some(text) } else { None });
    input.object(|message| {
        message.field("role", role);
        if texts.clone().count() == said.len() {
            message.field("content", Paragraphs(texts));
            return;
        }
        message.array("content", |parts| {
            for piece in said {
                match &piece.kind {
                    PieceKind::Text(words) => text(parts, words),
                    PieceKind::File(attached) => file(parts, attached),
                    _ => {}
                }
            }
        });
    });
}

fn shell_output(output: &mut Object<'_>, result: &FittedResult) {
    output.field("stdout", &result.content).field("stderr", "");
    output.object("outcome", |outcome| _ = outcome.field("type", "exit").field("exit_code", i32::from(result.failed)));
}

fn text(parts: &mut Array<'_>, words: &Text) {
    parts.object(|part| _ = part.field("type", "input_text").field("text", words));
}

fn file(parts: &mut Array<'_>, file: &File) {
    parts.object(|part| {
        if file.is_image() {
            part.field("type", "input_image").field("image_url", file.data_url()).field("detail", "auto");
        } else {
            part.field("type", "input_file").field("filename", file.typed_name()).field("file_data", file.data_url());
        }
    });
}
