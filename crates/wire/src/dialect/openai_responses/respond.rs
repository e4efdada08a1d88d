//! Writes a response for a client, whole or as events.

use std::mem;

use bytes::Bytes;

use super::forward::{Forwarder, response_id};
use super::items::ItemState;
use super::shown::{item, item_id, item_state, summary_part, text_part};
use crate::dialect::downstream::openai::{self, error_fields};
use crate::dialect::downstream::{Block, Client, Ending, Head, Request};
use crate::json::writer::{self, Array, Encode, Object, Serde};
use crate::json::{Json, Members, Text, TextBuf};
use crate::reply::Frame;
use crate::spelling::{InputStream, Spellings, ToolKind, unwrap_input};
use crate::{Error, FinishReason, State, Usage};

pub struct ResponsesClient {
    /// The request's settings, which every response repeats.
    echo: Json,
    spellings: Spellings,
    forwarder: Forwarder,
    /// Empty until the stream has started.
    run_id: String,
    created: i64,
    sequence: u64,
    done: Vec<Json>,
    /// The place of the open item, or of the next.
    index: usize,
    /// The fields that every event about the open item has, and the name of its deltas if it has any.
    place: Json,
    delta: &'static str,
    words: TextBuf,
    /// For an open call to a custom tool: its text, and as much of that as has gone out.
    input: Option<(InputStream, TextBuf)>,
}

const INPUT_DELTA: &str = "response.custom_tool_call_input.delta";
const TEXT_DELTA: &str = "response.output_text.delta";

impl ResponsesClient {
    pub(super) fn new(echo: Json, spellings: Spellings, forwarder: Forwarder) -> Self {
        let (run_id, created, sequence, done, index, delta, words, input) = Default::default();
        let place = Json::EMPTY_OBJECT;
        Self { echo, spellings, forwarder, run_id, created, sequence, done, index, place, delta, words, input }
    }

    /// A request with this one's settings and no input, fit to be stored: it has no credentials of MCP servers.
    pub fn settings(&self) -> Json {
        let mut settings = Members::of(&self.echo);
        let without_credentials = |tool: Json| match Members::of(&tool) {
            mut server if server.is("type", "mcp") => server.put("authorization", None).put("headers", None).to_json(),
            _ => tool,
        };
        let tools: Vec<_> = settings.list("tools").into_iter().map(without_credentials).collect();
        settings.set("tools", tools.as_slice()).to_json()
    }

    fn close_call(&mut self, name: &Text, arguments: &Text, out: &mut Vec<u8>) {
        if let Some((_, sent)) = self.input.take() {
            let input = unwrap_input(arguments);
            if let Some(rest) = input.after(&sent.finish()).filter(|rest| !rest.is_empty()) {
                self.about_item(INPUT_DELTA, out, |event| _ = event.field("delta", rest));
            }
            self.about_item("response.custom_tool_call_input.done", out, |event| _ = event.field("input", input));
        } else if !self.delta.is_empty() {
            let name = self.spellings.of(name).name;
            self.about_item("response.function_call_arguments.done", out, |event| {
                event.field("name", name).field("arguments", arguments);
            });
        }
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
        fields.field("id", response_id(head)).field("object", "response");
        fields.field("created_at", head.created).field("status", outcome.status()).spread(&self.echo);
        let error = outcome.error.map(|error| {
            Json::object(|details| _ = details.field("code", Serde(error.reason)).field("message", &error.message))
        });
        let cause = outcome.cause().map(|cause| Json::object(|details| _ = details.field("reason", cause)));
        fields.field("error", error).field("incomplete_details", cause).array("output", output);
        let completed = outcome.ending.filter(|_| outcome.status() == "completed");
        fields.field("completed_at", completed.map(|ending| ending.completed));
        let Some(Ending { usage, report, .. }) = outcome.ending else {
            fields.field("usage", None::<bool>);
            return;
        };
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
                let id = item_id(head.run_id, index, block);
                output.object(|fields| item(fields, &id, block, block.words(), &self.spellings));
            }
        };
        writer::object(out, |fields| {
            self.response(fields, head, Progress { ending: Some(ending), error: None }, output)
        });
    }

    fn error(error: &Error, report: Option<&Json>, out: &mut Vec<u8>) {
        writer::object(out, |body| error_fields(body, error, report));
    }

    fn start(&mut self, head: Head<'_>, _: &Usage, out: &mut Vec<u8>) {
        if !self.run_id.is_empty() {
            return;
        }
        (self.run_id, self.created) = (head.run_id.to_owned(), head.created);
        self.about_response("response.created", Progress::default(), out);
        self.about_response("response.in_progress", Progress::default(), out);
    }

    fn open(&mut self, block: &Block, out: &mut Vec<u8>) {
        let (index, id) = (self.index, item_id(&self.run_id, self.index, block));
        let (delta, section) = match block {
            Block::Text { .. } => (TEXT_DELTA, Some("content_index")),
            Block::Thought { .. } => ("response.reasoning_summary_text.delta", Some("summary_index")),
            Block::Call { call, .. } => match self.spellings.of(&call.name).kind {
                ToolKind::Function => ("response.function_call_arguments.delta", None),
                ToolKind::Custom => (INPUT_DELTA, None),
                _ => ("", None),
            },
            Block::Native(_) => ("", None),
        };
        (self.delta, self.input) = (delta, (delta == INPUT_DELTA).then(Default::default));
        self.place = Json::object(|place| {
            place.field("item_id", &id).field("output_index", index);
            section.into_iter().for_each(|section| _ = place.field(section, 0));
        });
        self.event("response.output_item.added", out, |this, event| {
            event.field("output_index", index).object("item", |it| item(it, &id, block, None, &this.spellings));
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
        let words = match &mut self.input {
            Some((stream, sent)) => Some(stream.push(words)).inspect(|more| _ = sent.push(more)),
            None => (!kind.is_empty()).then(|| words.clone()),
        };
        let Some(words) = words.filter(|words| !words.is_empty()) else { return };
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
            Block::Call { call, .. } => self.close_call(&call.name, &words, out),
            Block::Thought { .. } | Block::Native(_) => {}
        }
        let (index, id) = (self.index, item_id(&self.run_id, self.index, block));
        let whole = Json::object(|fields| item(fields, &id, block, Some(&words), &self.spellings));
        self.event("response.output_item.done", out, |_, event| {
            event.field("output_index", index).field("item", &whole);
        });
        self.done.push(whole);
        self.index += 1;
    }

    /// A client runs a call once it is done, so this one never is.
    fn abandon(&mut self, _: &mut Vec<u8>) {
        (self.words, self.input) = Default::default();
        self.index += 1;
    }

    fn keep_alive(&mut self, head: Head<'_>, out: &mut Vec<u8>) {
        if self.forwarder.keep_alive(out) {
            return;
        }
        match self.run_id.is_empty() {
            true => self.start(head, &Usage::default(), out),
            false => self.about_response("response.in_progress", Progress::default(), out),
        }
        self.forwarder.added = self.sequence;
    }

    fn forward_whole(&self, head: Head<'_>, mut reply: Members, report: &Json, out: &mut Vec<u8>) {
        self.forwarder.response(head, &mut reply, Some(report));
        reply.encode(out);
    }

    fn forward(&mut self, head: Head<'_>, frame: &Frame, report: Option<&Json>, out: &mut Vec<u8>) {
        self.forwarder.event(head, frame, report, out);
    }

    fn take_over(&mut self) {
        self.sequence = self.forwarder.stop().unwrap_or(self.sequence);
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
