//! Writes the items of a response that the gateway made.

use super::items::ItemState;
use crate::State;
use crate::dialect::downstream::Block;
use crate::dialect::downstream::marker::digits;
use crate::dialect::downstream::token::Token;
use crate::json::writer::Object;
use crate::json::{Json, Text};
use crate::spelling::{Spelling, Spellings, ToolKind, unwrap_input};

pub(super) fn item_state(state: &Option<State>) -> ItemState {
    ItemState::of(state.as_ref().and_then(|state| state.value.as_ref()))
}

/// It names the run, since a client may send back the id alone.
pub(super) fn item_id(run_id: &str, index: usize, block: &Block) -> String {
    let (kind, own) = match block {
        Block::Call { state, .. } => ("fc", item_state(state).id),
        Block::Thought { .. } => ("rs", None),
        Block::Text { .. } | Block::Native(_) => ("msg", None),
    };
    format!("{kind}_{}_{index}{}", digits(run_id), own.map(|own| format!("_{own}")).unwrap_or_default())
}

/// Without `words`, the item is as a stream opens it.
pub(super) fn item(fields: &mut Object<'_>, id: &str, block: &Block, words: Option<&Text>, spellings: &Spellings) {
    let status = if words.is_some() { "completed" } else { "in_progress" };
    match block {
        Block::Text { state, .. } => {
            let ItemState { id: own, phase, annotations, .. } = item_state(state);
            let token = own.map(|_| Token { state: state.clone(), ..Token::default() }.write());
            let annotations = annotations.as_deref().unwrap_or_default();
            fields.field("id", id).field("type", "message").field("role", "assistant").field("status", status);
            fields.optional("phase", phase).optional("toolgate_state", token);
            fields.objects("content", words, |part, words| text_part(part, words, annotations))
        }
        Block::Thought { token, .. } => fields
            .field("id", id)
            .field("type", "reasoning")
            .objects("summary", words.filter(|words| !words.is_empty()), summary_part)
            .optional("encrypted_content", Some(token).filter(|token| !token.is_empty())),
        Block::Call { call, state, token } => {
            let mut spelling = spellings.of(&call.name);
            spelling.namespace = spelling.namespace.or(item_state(state).namespace);
            call_fields(fields.field("id", id).field("status", status), &call.id, &spelling, words);
            fields.optional("toolgate_state", token.as_ref())
        }
        Block::Native(whole) => fields.spread(whole),
    };
}

/// What a call has in a request and in a response alike. `arguments` are those of its function.
pub(super) fn call_fields(fields: &mut Object<'_>, id: &Text, spelling: &Spelling, arguments: Option<&Text>) {
    let Spelling { kind, name, namespace } = spelling;
    fields.field("type", kind.call_type()).field("call_id", id);
    fields.optional("name", kind.is_named().then_some(name)).optional("namespace", namespace.as_ref());
    fields.optional("execution", (*kind == ToolKind::Search).then_some("client"));
    let key = kind.argument_field();
    match kind {
        ToolKind::Function => fields.field(key, arguments.unwrap_or(&Text::EMPTY)),
        ToolKind::Custom => fields.field(key, arguments.map(unwrap_input).unwrap_or_default()),
        _ => fields.field(key, arguments.and_then(|it| Json::inside(it).ok()).unwrap_or(Json::EMPTY_OBJECT)),
    };
}

pub(super) fn text_part(part: &mut Object<'_>, words: &Text, annotations: &[Json]) {
    part.field("type", "output_text").field("text", words).field("annotations", annotations);
    part.array("logprobs", |_| {});
}

pub(super) fn summary_part(part: &mut Object<'_>, words: &Text) {
    part.field("type", "summary_text").field("text", words);
}
