//! Writes the `messages` of a Chat Completions request.

use super::shapes::{PartState, ReasoningField};
use crate::CacheMark;
use crate::catalog::{CacheStyle, Model};
use crate::dialect::anthropic::encode::cache_control;
use crate::dialect::gemini::encode::PLACEHOLDER_SIGNATURE;
use crate::fit::{File, Fitted, Piece, PieceKind, Role};
use crate::json::Text;
use crate::json::writer::{Array, Object, Paragraphs};
use crate::spelling::{Spellings, unwrap_input};

#[derive(Clone, Copy)]
enum Content<'a> {
    Text(&'a Text),
    File(&'a File),
    Thinking(&'a Text, Option<&'a Text>),
}

type Marked<'a> = (Content<'a>, Option<CacheMark>);

pub(super) fn write(list: &mut Array<'_>, fitted: &Fitted<'_>) {
    let model = fitted.model;
    if !fitted.system.is_empty() {
        let blocks = fitted.system.iter().map(|block| (Content::Text(&block.text), block.cache));
        list.object(|message| content(message.field("role", "system"), blocks, model));
    }
    for turn in &fitted.turns {
        let role = match turn.role {
            Role::Model => {
                list.object(|message| assistant(message, &turn.pieces, model, fitted.spellings));
                continue;
            }
            Role::System => "system",
            Role::User => "user",
        };
        turn.pieces.iter().for_each(|piece| result(list, piece, model));
        let said = turn.pieces.iter().filter_map(said);
        if said.clone().next().is_some() {
            list.object(|message| content(message.field("role", role), said, model));
        }
    }
}

fn said(piece: &Piece) -> Option<Marked<'_>> {
    match &piece.kind {
        PieceKind::Text(text) => Some((Content::Text(text), piece.cache)),
        PieceKind::File(file) => Some((Content::File(file), piece.cache)),
        _ => None,
    }
}

fn result(list: &mut Array<'_>, piece: &Piece, model: &Model) {
    let PieceKind::Result(result) = &piece.kind else { return };
    let words = (result.files.is_empty() || !result.content.is_blank()).then_some(Content::Text(&result.content));
    let last = usize::from(words.is_some()) + result.files.len() - 1;
    let parts = words.into_iter().chain(result.files.iter().map(Content::File)).enumerate();
    let parts = parts.map(|(position, part)| (part, piece.cache.filter(|_| position == last)));
    list.object(|message| content(message.field("role", "tool").field("tool_call_id", &result.id), parts, model));
}

fn assistant(message: &mut Object<'_>, pieces: &[Piece], model: &Model, spellings: &Spellings) {
    let quirks = &model.quirks.chat;
    let stateful = pieces.iter().filter(|piece| piece.state.is_some());
    let states: Vec<_> = stateful.map(|piece| (piece, PartState::of(piece.state.as_ref()))).collect();
    // One issuer may serve models that do not reason, and Groq and Mistral refuse to give them another's reasoning.
    let takes = |state: &PartState| {
        model.capabilities.reasoning || state.model.as_ref().is_some_and(|name| *name == model.name.as_str())
    };
    let thoughts = |field| {
        states.iter().filter_map(move |(piece, state)| match &piece.kind {
            PieceKind::Reasoning(text) if takes(state) && state.field == Some(field) => {
                Some((text, state.signature.as_ref()))
            }
            _ => None,
        })
    };

    let thinking =
        thoughts(ReasoningField::Thinking).map(|(text, signature)| (Content::Thinking(text, signature), None));
    content(message.field("role", "assistant"), thinking.chain(pieces.iter().filter_map(said)), model);
    for (key, field, required) in [
        ("reasoning_content", ReasoningField::ReasoningContent, quirks.needs_reasoning_content),
        ("reasoning", ReasoningField::Reasoning, false),
    ] {
        if required || thoughts(field).next().is_some() {
            message.field(key, Paragraphs(thoughts(field).map(|(text, _)| text)));
        }
    }
    let details = states.iter().flat_map(|(_, state)| &state.reasoning_details).flatten();
    if details.clone().next().is_some() {
        message.array("reasoning_details", |list| details.for_each(|detail| list.item(detail)));
    }
    calls(message, pieces, quirks.thought_signatures, spellings);
}

/// What a call has in a request and in a reply alike. `arguments` are those of its function.
pub(super) fn call_fields(call: &mut Object<'_>, id: &Text, name: &Text, arguments: &Text, spellings: &Spellings) {
    let (kind, key, value) = match spellings.get(name) {
        Some(_) => ("custom", "input", unwrap_input(arguments)),
        None => ("function", "arguments", arguments.clone()),
    };
    call.field("id", id).field("type", kind).object(kind, |inner| _ = inner.field("name", name).field(key, value));
}

fn calls(message: &mut Object<'_>, pieces: &[Piece], needs_signature: bool, spellings: &Spellings) {
    let calls = pieces.iter().filter_map(|piece| match &piece.kind {
        PieceKind::Call(call) => Some((piece, call)),
        _ => None,
    });
    if calls.clone().next().is_none() {
        return;
    }
    message.objects("tool_calls", calls.enumerate(), |object, (position, (piece, call))| {
        call_fields(object, &call.id, &call.name, &call.arguments_text, spellings);
        match PartState::of(piece.state.as_ref()).extra_content {
            None if needs_signature && position == 0 => object.object("extra_content", |extra| {
                extra.object("google", |google| _ = google.field("thought_signature", PLACEHOLDER_SIGNATURE));
            }),
            extra => object.optional("extra_content", extra),
        };
        cache_control(object, piece.cache);
    });
}

/// A plain string wherever one will do, since many hosts take nothing else.
fn content<'a>(message: &mut Object<'_>, parts: impl Iterator<Item = Marked<'a>> + Clone, model: &Model) {
    let texts = parts.clone().filter_map(|part| if let (Content::Text(text), None) = part { Some(text) } else { None });
    let count = parts.clone().count();
    // Texts that were apart under a cache mark must stay apart when the mark moves on, or the cache is missed.
    let joinable = count == 1 || model.quirks.cache == CacheStyle::Implicit;
    if count == 0 {
        message.field("content", None::<&Text>);
    } else if joinable && texts.clone().count() == count {
        message.field("content", Paragraphs(texts));
    } else {
        message.objects("content", parts, |object, (content, mark)| cache_control(part(object, content, model), mark));
    }
}

fn part<'a, 'b>(part: &'a mut Object<'b>, content: Content<'_>, model: &Model) -> &'a mut Object<'b> {
    match content {
        Content::Text(text) => part.field("type", "text").field("text", text),
        Content::Thinking(text, signature) => part
            .field("type", "thinking")
            .objects("thinking", [text], |chunk, text| _ = chunk.field("type", "text").field("text", text))
            .optional("signature", signature),
        Content::File(file) if file.is_image() => {
            part.field("type", "image_url").object("image_url", |image| _ = image.field("url", file.data_url()))
        }
        Content::File(file) => match file.media_type.strip_prefix("audio/") {
            Some(format) => part.field("type", "input_audio").object("input_audio", |audio| {
                audio.field("data", &file.base64).field("format", if format == "mpeg" { "mp3" } else { format });
            }),
            None if model.quirks.chat.document_url => part
                .field("type", "document_url")
                .field("document_url", file.data_url())
                .field("document_name", &file.name),
            None => part.field("type", "file").object("file", |document| {
                document.field("filename", file.typed_name()).field("file_data", file.data_url());
            }),
        },
    }
}
