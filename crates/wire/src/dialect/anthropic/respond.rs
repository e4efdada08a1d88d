//! Writes a message for a client, whole or as events.

use bytes::Bytes;

use crate::dialect::downstream::marker::digits;
use crate::dialect::downstream::{Block, Client, Ending, Head, Request};
use crate::dialect::state::BlockState;
use crate::json::writer::{self, Encode, Object, Serde};
use crate::json::{Json, Text};
use crate::{Call, Error, FinishReason, Reason, State, Usage};

const NULL: Option<bool> = None;
/// What Anthropic's clients look for, to know that they should shorten the conversation.
const OVERFLOW: &str = "prompt is too long";

pub struct MessagesClient {
    model: Text,
    /// Providers do not all say which sequence ended a turn, so it is known only where there is one.
    only_stop: Option<Text>,
    index: usize,
    /// The type of the open block's deltas, and the field that holds their words.
    delta: Option<(&'static str, &'static str)>,
}

impl MessagesClient {
    pub(super) fn new(model: Text, stops: &[Text]) -> Self {
        Self { model, only_stop: stops.first().filter(|_| stops.len() == 1).cloned(), index: 0, delta: None }
    }

    fn head(&self, message: &mut Object<'_>, head: Head<'_>) {
        message.field("id", ["msg_", digits(head.run_id)].concat()).field("type", "message");
        message.field("role", "assistant").field("model", &self.model);
    }

    fn stop(&self, fields: &mut Object<'_>, finish: Option<FinishReason>) {
        let reason = finish.map(|finish| match finish {
            FinishReason::ContentFilter => FinishReason::Refusal,
            other => other,
        });
        let sequence = self.only_stop.as_ref().filter(|_| finish == Some(FinishReason::StopSequence));
        fields.field("stop_reason", Serde(reason)).field("stop_sequence", sequence);
        fields.field("stop_details", NULL).field("container", NULL);
    }

    fn delta(&self, kind: &'static str, key: &'static str, value: impl Encode, out: &mut Vec<u8>) {
        event(out, "content_block_delta", |event| {
            event.field("index", self.index).object("delta", |delta| _ = delta.field("type", kind).field(key, value));
        });
    }
}

impl Client for MessagesClient {
    const ANNOTATES: bool = false;
    const ID_HEADER: Option<&'static str> = Some("request-id");

    const NAMES: [&'static str; 5] =
        ["max_tokens", "top_p", "disable_parallel_tool_use", "tool_choice", "output_config.format"];

    fn read(body: Bytes, max_nesting: usize) -> Result<(Request, Self), Error> {
        super::request::request(body, max_nesting)
    }

    fn whole(&self, head: Head<'_>, blocks: &[Block], ending: Ending<'_>, out: &mut Vec<u8>) {
        writer::object(out, |message| {
            self.head(message, head);
            message.objects("content", blocks, |fields, block| write_block(fields, block, true));
            self.stop(message, ending.usage.finish_reason);
            usage(message, ending.usage).field("toolgate", ending.report);
        });
    }

    fn error(error: &Error, report: Option<&Json>, out: &mut Vec<u8>) {
        writer::object(out, |body| error_fields(body.field("type", "error"), error, report));
    }

    fn start(&mut self, head: Head<'_>, input: &Usage, out: &mut Vec<u8>) {
        event(out, "message_start", |event| {
            event.object("message", |message| {
                self.head(message, head);
                self.stop(message.array("content", |_| {}), None);
                usage(message, input);
            });
        });
    }

    fn open(&mut self, block: &Block, out: &mut Vec<u8>) {
        event(out, "content_block_start", |event| {
            event.field("index", self.index).object("content_block", |fields| write_block(fields, block, false));
        });
        self.delta = match block {
            Block::Text { .. } => Some(("text_delta", "text")),
            Block::Thought { .. } => Some(("thinking_delta", "thinking")),
            Block::Call { .. } => Some(("input_json_delta", "partial_json")),
            Block::Native(_) => None,
        };
    }

    fn words(&mut self, words: &Text, out: &mut Vec<u8>) {
        if let Some((kind, key)) = self.delta {
            self.delta(kind, key, words, out);
        }
    }

    fn all_words(&mut self, block: &Block, out: &mut Vec<u8>) {
        let words =
            if let Block::Call { call, .. } = block { Some(input(call).stringify()) } else { block.words().cloned() };
        words.filter(|words| !words.is_empty()).into_iter().for_each(|words| self.words(&words, out));
    }

    fn close(&mut self, block: &Block, out: &mut Vec<u8>) {
        match block {
            Block::Text { state, .. } => {
                let listed = citations(state).and_then(|list| list.parse::<Vec<Json>>().ok());
                listed.iter().flatten().for_each(|citation| self.delta("citations_delta", "citation", citation, out));
            }
            Block::Thought { token, redacted: false, .. } => self.delta("signature_delta", "signature", token, out),
            Block::Thought { .. } | Block::Native(_) | Block::Call { .. } => {}
        }
        self.abandon(out);
    }

    /// Every block must stop. The arguments of a call that was cut off then do not parse.
    fn abandon(&mut self, out: &mut Vec<u8>) {
        event(out, "content_block_stop", |event| _ = event.field("index", self.index));
        self.index += 1;
    }

    fn keep_alive(&mut self, _: Head<'_>, out: &mut Vec<u8>) {
        event(out, "ping", |_| {});
    }

    fn finish(&mut self, ending: Ending<'_>, out: &mut Vec<u8>) {
        event(out, "message_delta", |event| {
            event.object("delta", |delta| self.stop(delta, ending.usage.finish_reason));
            usage(event, ending.usage).field("toolgate", ending.report);
        });
        event(out, "message_stop", |event| _ = event.field("toolgate", ending.report));
    }

    fn fail(&mut self, error: &Error, ending: Ending<'_>, out: &mut Vec<u8>) {
        event(out, "error", |event| error_fields(event, error, Some(ending.report)));
    }
}

fn event(out: &mut Vec<u8>, kind: &'static str, fields: impl FnOnce(&mut Object<'_>)) {
    writer::event(out, Some(kind), |event| fields(event.field("type", kind)));
}

/// A block that is not `filled` is as a stream opens it.
fn write_block(fields: &mut Object<'_>, block: &Block, filled: bool) {
    let shown = |text: &Text| if filled { text.clone() } else { Text::EMPTY };
    match block {
        Block::Text { text, state, .. } => fields
            .field("type", "text")
            .field("text", shown(text))
            .field("citations", citations(state).filter(|_| filled)),
        Block::Thought { token, redacted: true, .. } => fields.field("type", "redacted_thinking").field("data", token),
        Block::Thought { text, token, .. } => {
            fields.field("type", "thinking").field("thinking", shown(text)).field("signature", shown(token))
        }
        Block::Native(whole) => fields.spread(whole),
        Block::Call { call, token, .. } => fields
            .field("type", "tool_use")
            .field("id", &call.id)
            .field("name", &call.name)
            .field("input", if filled { input(call) } else { Json::EMPTY_OBJECT })
            .object("caller", |caller| _ = caller.field("type", "direct"))
            .optional("toolgate_state", token.as_ref()),
    };
}

fn citations(state: &Option<State>) -> Option<Json> {
    BlockState::of(state.as_ref()?.value.as_ref()).citations
}

/// The dialect has no way to show arguments that are not an object, except inside one.
fn input(call: &Call) -> Json {
    let arguments = Json::inside(&call.arguments).ok().filter(Json::is_object);
    arguments.unwrap_or_else(|| Json::object(|wrapper| _ = wrapper.field("malformed_arguments", &call.arguments)))
}

fn usage<'a, 'b>(fields: &'a mut Object<'b>, usage: &Usage) -> &'a mut Object<'b> {
    let uncached = usage.input_tokens.saturating_sub(usage.cache_read_tokens).saturating_sub(usage.cache_write_tokens);
    fields.object("usage", |counts| {
        counts
            .field("input_tokens", uncached)
            .field("output_tokens", usage.output_tokens)
            .field("cache_read_input_tokens", usage.cache_read_tokens)
            .field("cache_creation_input_tokens", usage.cache_write_tokens)
            .object("output_tokens_details", |details| _ = details.field("thinking_tokens", usage.reasoning_tokens))
            .field("cache_creation", NULL)
            .field("server_tool_use", NULL)
            .field("service_tier", NULL)
            .field("inference_geo", NULL);
    })
}

fn error_fields(body: &mut Object<'_>, error: &Error, report: Option<&Json>) {
    let kind = match error.code {
        401 => "authentication_error",
        402 => "billing_error",
        403 => "permission_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        503 => "overloaded_error",
        504 => "timeout_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    body.object("error", |details| {
        details.field("type", kind).field("code", Serde(error.reason));
        match error.reason {
            Reason::ContextLengthExceeded => details.field("message", format!("{OVERFLOW}: {error}")),
            // The SDK's tool runner then sends whole conversations.
            Reason::ThreadUnsupported => details
                .field("message", &error.message)
                .object("details", |it| _ = it.field("error_code", "thread_unsupported_request")),
            _ => details.field("message", &error.message),
        };
    })
    .optional("toolgate", report);
}
