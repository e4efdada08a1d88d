//! Writes a response for a client, whole or as events.

use std::mem;

use bytes::Bytes;

use super::items::ItemState;
use crate::dialect::downstream::marker::digits;
use crate::dialect::downstream::openai::{self, error_fields};
use crate::dialect::downstream::token::Token;
use crate::dialect::downstream::{Block, Client, Ending, Head, Request};
use crate::json::writer::{self, Array, Object, Serde};
use crate::json::{Json, Text, TextBuf};
use crate::{Error, FinishReason, State};

pub struct ResponsesClient {
    /// The request's settings, which every response repeats.
    echo: Json,
    run_id: String,
    created: i64,
    sequence: u64,
    done: Vec<Json>,
    /// The fields that every event about the open item has, and the name of its deltas.
    place: Json,
    delta: &'static str,
    words: TextBuf,
}

const TEXT_DELTA: &str = "response.output_text.delta";

impl ResponsesClient {
    pub(super) fn new(echo: Json) -> Self {
        let (run_id, done, words) = Default::default();
        Self { echo, run_id, created: 0, sequence: 0, done, place: Json::EMPTY_OBJECT, delta: "", words }
    }

    fn event(&mut self, kind: &str, out: &mut Vec<u8>, fields: impl FnOnce(&Self, &mut Object<'_>)) {
        writer::event(out, Some(kind), |event| {
            fields(self, event.field("type", kind).field("sequence_number", self.sequence));
        });
        self.sequence += 1;
    }

    fn about_item(&mut self, kind: &str, out: &mut Vec<u8>, fields: impl FnOnce(&mut Object<'_>)) {
        self.event(kind, out, |this, event| fields(event.spread(&this.place)));
    }

    fn about_response(&mut self, kind: &str, outcome: Progress<'_>, out: &mut Vec<u8>) {
        self.event(kind, out, |this, event| {
            let head = Head { run_id: &this.run_id, created: this.created };
            let output = |output: &mut Array<'_>| this.done.iter().for_each(|item| output.item(item));
            event.object("response", |response| this.response(response, head, outcome, output));
            event.optional("toolgate", outcome.ending.map(|ending| ending.report));
        });
    }

    fn response(
        &self,
        fields: &mut Object<'_>,
        head: Head<'_>,
        outcome: Progress<'_>,
        output: impl FnOnce(&mut Array<'_>),
    ) {
        fields.field("id", ["resp_", digits(head.run_id)].concat()).field("object", "response");
        fields.field("created_at", head.created).field("status", outcome.status()).spread(&self.echo);
        let error = outcome.error.map(|error| {
            Json::object(|details| _ = details.field("code", Serde(error.reason)).field("message", &error.message))
        });
        let cause = outcome.cause().map(|cause| Json::object(|details| _ = details.field("reason", cause)));
        fields.field("error", error).field("incomplete_details", cause).array("output", output);
        let Some(Ending { usage, report }) = outcome.ending else { return };
        let names = ["input_tokens", "input_tokens_details", "output_tokens", "output_tokens_details"];
        openai::usage(fields, names, usage).field("toolgate", report);
    }
}

/// How a response stands. It is in progress while it has no ending.
#[derive(Clone, Copy, Default)]
struct Progress<'a> {
    ending: Option<Ending<'a>>,
    error: Option<&'a Error>,
}

impl Progress<'_> {
    fn cause(self) -> Option<&'static str> {
        match self.ending.filter(|_| self.error.is_none())?.usage.finish_reason? {
            FinishReason::MaxTokens => Some("max_output_tokens"),
            FinishReason::Refusal | FinishReason::ContentFilter => Some("content_filter"),
            FinishReason::EndTurn | FinishReason::ToolUse | FinishReason::StopSequence => None,
        }
    }

    fn status(self) -> &'static str {
        match (self.ending, self.error, self.cause()) {
            (None, ..) => "in_progress",
            (_, Some(_), _) => "failed",
            (.., Some(_)) => "incomplete",
            _ => "completed",
        }
    }
}

impl Client for ResponsesClient {
    const NAMES: [&'static str; 5] =
        ["max_output_tokens", "top_p", "parallel_tool_calls", "tool_choice", "text.format"];

    fn read(body: Bytes, max_nesting: usize) -> Result<(Request, Self), Error> {
        super::request::request(body, max_nesting)
    }

    fn spells(state: &State) -> bool {
        let ItemState { id, namespace, .. } = ItemState::of(state.value.as_ref());
        id.is_some() || namespace.is_some()
    }

    fn whole(&self, head: Head<'_>, blocks: &[Block], ending: Ending<'_>, out: &mut Vec<u8>) {
        let output = |output: &mut Array<'_>| {
            for (index, block) in blocks.iter().enumerate() {
                output.object(|fields| item(fields, &item_id(head.run_id, index, block), block, block.words()));
            }
        };
        writer::object(out, |fields| {
            self.response(fields, head, Progress { ending: Some(ending), error: None }, output)
        });
    }

    fn error(error: &Error, report: Option<&Json>, out: &mut Vec<u8>) {
        writer::object(out, |body| error_fields(body, error, report));
    }

    fn start(&mut self, head: Head<'_>, out: &mut Vec<u8>) {
        (self.run_id, self.created) = (head.run_id.to_owned(), head.created);
        self.about_response("response.created", Progress::default(), out);
        self.about_response("response.in_progress", Progress::default(), out);
    }

    fn open(&mut self, block: &Block, out: &mut Vec<u8>) {
        let (index, id) = (self.done.len(), item_id(&self.run_id, self.done.len(), block));
        let (delta, section) = match block {
            Block::Text { .. } => (TEXT_DELTA, Some("content_index")),
            Block::Thought { .. } => ("response.reasoning_summary_text.delta", Some("summary_index")),
            Block::Call { .. } | Block::Native(_) => ("response.function_call_arguments.delta", None),
        };
        self.delta = delta;
        self.place = Json::object(|place| {
            place.field("item_id", &id).field("output_index", index);
            section.into_iter().for_each(|section| _ = place.field(section, 0));
        });
        self.event("response.output_item.added", out, |_, event| {
            event.field("output_index", index).object("item", |fields| item(fields, &id, block, None));
        });
        if let Block::Text { .. } = block {
            self.about_item("response.content_part.added", out, |event| {
                event.object("part", |part| text_part(part, &Text::EMPTY, &[]));
            });
        }
    }

    fn words(&mut self, words: &Text, out: &mut Vec<u8>) {
        let kind = self.delta;
        if self.words.is_empty() && kind.starts_with("response.reasoning") {
            self.about_item("response.reasoning_summary_part.added", out, |event| {
                event.object("part", |part| summary_part(part, &Text::EMPTY));
            });
        }
        self.words.push(words);
        self.about_item(kind, out, |event| {
            event.field("delta", words).optional("logprobs", (kind == TEXT_DELTA).then_some(NO_LOGPROBS));
        });
    }

    fn close(&mut self, block: &Block, out: &mut Vec<u8>) {
        let words = mem::take(&mut self.words).finish();
        match block {
            Block::Text { state, .. } => {
                self.about_item("response.output_text.done", out, |event| {
                    event.field("text", &words).field("logprobs", NO_LOGPROBS);
                });
                let annotations = item_state(state).annotations.unwrap_or_default();
                self.about_item("response.content_part.done", out, |event| {
                    event.object("part", |part| text_part(part, &words, &annotations));
                });
            }
            Block::Thought { .. } if !words.is_empty() => {
                self.about_item("response.reasoning_summary_text.done", out, |event| _ = event.field("text", &words));
                self.about_item("response.reasoning_summary_part.done", out, |event| {
                    event.object("part", |part| summary_part(part, &words));
                });
            }
            Block::Call { call, .. } => self.about_item("response.function_call_arguments.done", out, |event| {
                event.field("name", &call.name).field("arguments", &words);
            }),
            Block::Thought { .. } | Block::Native(_) => {}
        }
        let index = self.done.len();
        let whole = Json::object(|fields| item(fields, &item_id(&self.run_id, index, block), block, Some(&words)));
        self.event("response.output_item.done", out, |_, event| {
            event.field("output_index", index).field("item", &whole);
        });
        self.done.push(whole);
    }

    fn finish(&mut self, ending: Ending<'_>, out: &mut Vec<u8>) {
        let outcome = Progress { ending: Some(ending), error: None };
        self.about_response(&["response.", outcome.status()].concat(), outcome, out);
    }

    fn fail(&mut self, error: &Error, ending: Ending<'_>, out: &mut Vec<u8>) {
        // The event's fields are documented as flat, but the SDKs raise only on a nested `error`.
        self.event("error", out, |_, event| {
            event.field("code", Serde(error.reason)).field("message", &error.message);
            error_fields(event.field("param", openai::param(error)), error, Some(ending.report));
        });
        self.about_response("response.failed", Progress { ending: Some(ending), error: Some(error) }, out);
    }
}

const NO_LOGPROBS: &[f64] = &[];

fn item_state(state: &Option<State>) -> ItemState {
    ItemState::of(state.as_ref().and_then(|state| state.value.as_ref()))
}

/// It names the run, since a client may send back the id alone.
fn item_id(run_id: &str, index: usize, block: &Block) -> String {
    let (kind, own) = match block {
        Block::Call { state, .. } => ("fc", item_state(state).id),
        Block::Thought { .. } => ("rs", None),
        Block::Text { .. } | Block::Native(_) => ("msg", None),
    };
    format!("{kind}_{}_{index}{}", digits(run_id), own.map(|own| format!("_{own}")).unwrap_or_default())
}

/// Without `words`, the item is as a stream opens it.
fn item(fields: &mut Object<'_>, id: &str, block: &Block, words: Option<&Text>) {
    let status = if words.is_some() { "completed" } else { "in_progress" };
    match block {
        Block::Text { state, .. } => {
            let ItemState { id: own, phase, annotations, .. } = item_state(state);
            let token = own.map(|_| Token { state: state.clone(), ..Token::default() }.write());
            fields.field("id", id).field("type", "message").field("role", "assistant").field("status", status);
            fields.optional("phase", phase).optional("toolgate_state", token);
            fields
                .objects("content", words, |part, words| text_part(part, words, annotations.as_deref().unwrap_or(&[])))
        }
        Block::Thought { token, .. } => fields
            .field("id", id)
            .field("type", "reasoning")
            .objects("summary", words.filter(|words| !words.is_empty()), summary_part)
            .optional("encrypted_content", Some(token).filter(|token| !token.is_empty())),
        Block::Call { call, state, token } => fields
            .field("id", id)
            .field("type", "function_call")
            .field("status", status)
            .field("call_id", &call.id)
            .field("name", &call.name)
            .optional("namespace", item_state(state).namespace)
            .field("arguments", words.unwrap_or(&Text::EMPTY))
            .optional("toolgate_state", token.as_ref()),
        Block::Native(whole) => fields.spread(whole),
    };
}

fn text_part(part: &mut Object<'_>, words: &Text, annotations: &[Json]) {
    part.field("type", "output_text").field("text", words).field("annotations", annotations);
}

fn summary_part(part: &mut Object<'_>, words: &Text) {
    part.field("type", "summary_text").field("text", words);
}
