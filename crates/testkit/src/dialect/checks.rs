//! The pieces that every dialect's rules are made of.

use std::collections::HashSet;

use serde_json::Value;

use super::{Context, Refusal, Verdict};
use crate::json::{Json, blocks};
use crate::{Host, Item};

/// Returns a 400 with this message, and optionally an error code, when the condition holds.
macro_rules! refuse_if {
    ($condition:expr, code $code:literal, $($message:tt)+) => {
        $crate::dialect::checks::refuse_any($condition.then_some(()), |()| format!($($message)+))
            .map_err(|refusal| $crate::dialect::Refusal { code: Some($code), ..refusal })?
    };
    ($condition:expr, $($message:tt)+) => {
        $crate::dialect::checks::refuse_any($condition.then_some(()), |()| format!($($message)+))?
    };
}

pub(super) const IMAGE_TYPES: &str = "image/jpeg image/png image/gif image/webp";

/// Returns a 400 about the offender, if there is one.
pub(super) fn refuse_any<T>(offender: Option<T>, message: impl FnOnce(T) -> String) -> Verdict {
    offender.map_or(Ok(()), |offender| Err(Refusal::new(400, message(offender))))
}

pub(super) fn among(word: &str, words: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

pub(super) fn unknown_field<'a>(object: &'a Value, known: &str) -> Option<&'a str> {
    object.entries().map(|(key, _)| key).find(|key| !among(key, known))
}

pub(super) fn first_set<'a>(object: &Value, fields: &'a str) -> Option<&'a str> {
    fields.split_whitespace().find(|field| object.has(field))
}

pub(super) fn repeated<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let mut seen = HashSet::new();
    names.into_iter().find(|name| !seen.insert(*name))
}

/// Whether the name is one to `longest` ASCII letters, digits and `marks`.
pub(super) fn spelled(name: &str, marks: &str, longest: usize) -> bool {
    (1..=longest).contains(&name.len()) && name.chars().all(|next| next.is_ascii_alphanumeric() || marks.contains(next))
}

pub(super) fn is_mistral_id(id: &str) -> bool {
    id.len() == 9 && spelled(id, "", 9)
}

pub(super) fn outside(number: &Value, least: f64, most: f64) -> bool {
    number.as_f64().is_some_and(|number| number < least || number > most)
}

pub(super) fn blank(text: &str) -> bool {
    text.trim().is_empty()
}

/// The names of the tools on offer, then those of the calls in the history.
pub(super) fn all_tool_names<'a>(context: &Context<'a>) -> impl Iterator<Item = &'a str> {
    let called = context.transcript.calls().into_iter().map(|call| call.name.as_str());
    context.transcript.tool_names().into_iter().chain(called)
}

/// The tool that the request forces without offering it.
pub(super) fn missing_forced_tool<'a>(context: &Context<'a>) -> Option<&'a str> {
    let crate::ToolChoice::Named(name) = &context.transcript.tool_choice else { return None };
    Some(name.as_str()).filter(|name| !context.transcript.tool_names().contains(name))
}

/// The media type of the first inline file that is of none of these types.
pub(super) fn unreadable_file(context: &Context, types: &str) -> Option<String> {
    let inline = context.transcript.files().into_iter().filter(|file| file.url.is_none());
    inline.map(|file| file.media_type).find(|media_type| !media_type.is_empty() && !among(media_type, types))
}

/// Each signed piece of reasoning: its text, its signature and the items before it.
pub(super) fn signed_reasoning<'a>(context: &Context<'a>) -> impl Iterator<Item = (&'a str, &'a str, &'a [Item])> {
    let items = &context.transcript.items;
    items.iter().enumerate().filter_map(|(index, item)| match item {
        Item::Reasoning { text, signature: Some(signature) } => Some((&**text, &**signature, &items[..index])),
        _ => None,
    })
}

/// Consecutive messages of one role, as one.
pub(super) struct Merged<'a> {
    /// The position of the first of them.
    pub index: usize,
    pub role: &'a str,
    pub blocks: Vec<Value>,
}

pub(super) fn merged(messages: &Value) -> Vec<Merged<'_>> {
    let mut turns: Vec<Merged> = Vec::new();
    for (index, message) in messages.list().iter().enumerate() {
        let (role, blocks) = (message["role"].text(), blocks(&message["content"]));
        match turns.last_mut() {
            Some(last) if last.role == role => last.blocks.extend(blocks),
            _ => turns.push(Merged { index, role, blocks }),
        }
    }
    turns
}

/// The calls that one turn makes and those that it answers.
#[derive(Default)]
pub(super) struct Ids<'a> {
    pub index: usize,
    pub calls: Vec<&'a str>,
    pub results: Vec<&'a str>,
}

#[derive(PartialEq)]
pub(super) enum Unpaired {
    Unanswered,
    Orphan,
    AnsweredTwice,
}

/// The first id, with its turn's position, that breaks the rule that a turn answers exactly the calls of the one before.
pub(super) fn unpaired<'a>(turns: impl IntoIterator<Item = Ids<'a>>) -> Option<(Unpaired, usize, &'a str)> {
    let mut before = Ids::default();
    for turn in turns.into_iter().chain([Ids::default()]) {
        let absent = |ids: &[&'a str], others: &[&str]| ids.iter().copied().find(|id| !others.contains(id));
        let fault = (absent(&turn.results, &before.calls).map(|id| (Unpaired::Orphan, turn.index, id)))
            .or(absent(&before.calls, &turn.results).map(|id| (Unpaired::Unanswered, before.index, id)))
            .or(repeated(turn.results.iter().copied()).map(|id| (Unpaired::AnsweredTwice, turn.index, id)));
        if fault.is_some() {
            return fault;
        }
        before = turn;
    }
    None
}

/// The ids of Chat-shaped messages, where a run of `tool` messages is one turn.
pub(super) fn chat_ids(messages: &Value) -> Vec<Ids<'_>> {
    let mut turns: Vec<Ids> = Vec::new();
    for (index, message) in messages.list().iter().enumerate() {
        let results = Vec::from_iter((message["role"] == "tool").then(|| message["tool_call_id"].text()));
        let calls = message["tool_calls"].list().iter().map(|call| call["id"].text()).collect();
        match turns.last_mut() {
            Some(last) if !last.results.is_empty() && !results.is_empty() => last.results.extend(results),
            _ => turns.push(Ids { index, calls, results }),
        }
    }
    turns
}

/// A key must be in a header that the host reads.
pub(super) fn credentials(context: &Context) -> Verdict {
    let request = context.request;
    let sent = |name| request.header(name).is_some_and(|value| !blank(value));
    let bearer = request.bearer().is_some_and(|key| !blank(key));
    let signed = request.header("authorization").is_some_and(|value| {
        value.starts_with("AWS4-HMAC-SHA256 ") && value.contains("/bedrock/aws4_request") && sent("x-amz-date")
    });
    let (accepted, status, message) = match context.host {
        Host::Ollama | Host::Vllm | Host::LlamaCpp | Host::Compatible => return Ok(()),
        Host::Anthropic => (bearer || sent("x-api-key"), 401, "x-api-key header is required"),
        Host::Gemini => (sent("x-goog-api-key"), 403, "Method doesn't allow unregistered callers. Please use API Key."),
        Host::VertexGemini | Host::VertexClaude => {
            (bearer, 401, "Request is missing required authentication credential.")
        }
        Host::Bedrock => (bearer || signed, 403, "Missing Authentication Token"),
        Host::Azure => {
            (bearer || sent("api-key"), 401, "Access denied due to invalid subscription key or wrong API endpoint.")
        }
        Host::Mistral | Host::Groq => (bearer, 401, "Invalid API Key"),
        Host::Cohere => (bearer, 401, "no api key supplied"),
        _ => (bearer, 401, "You didn't provide an API key."),
    };
    if accepted { Ok(()) } else { Err(Refusal::new(status, message)) }
}
