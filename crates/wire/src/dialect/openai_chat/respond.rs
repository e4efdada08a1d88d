//! Writes a chat completion for a client, whole or in chunks.

use bytes::Bytes;

use super::messages::call_fields;
use super::sources;
use crate::dialect::downstream::marker::digits;
use crate::dialect::downstream::openai::{self, error_fields};
use crate::dialect::downstream::{Block, Client, Ending, Head, Request};
use crate::json::writer::{self, Object};
use crate::json::{self, Json, Members, Text, TextBuf};
use crate::reply::Frame;
use crate::spelling::Spellings;
use crate::{Call, Error, FinishReason, Usage};

/// Parts the texts of two rounds, which this dialect joins into one.
const GAP: &str = "\n\n";

pub struct ChatClient {
    model: Text,
    include_usage: bool,
    spellings: Spellings,
    /// The fields that every chunk repeats.
    head: Json,
    /// The field that the open block's words go in.
    field: Option<&'static str>,
    /// The arguments of an open call to a custom tool, which is written whole.
    custom: Option<TextBuf>,
    /// How many characters of `content` are out, and how many were when the open block began.
    spoken: usize,
    block_start: usize,
    /// They go out last and together, since OpenAI's SDK cannot join two lists of them.
    annotations: Vec<Json>,
    calls: usize,
    details: usize,
}

impl ChatClient {
    pub(super) fn new(model: Text, include_usage: bool, spellings: Spellings) -> Self {
        Self {
            model,
            include_usage,
            spellings,
            custom: None,
            head: Json::EMPTY_OBJECT,
            field: None,
            spoken: 0,
            block_start: 0,
            annotations: Vec::new(),
            calls: 0,
            details: 0,
        }
    }

    fn head(&self, body: &mut Object<'_>, head: Head<'_>, kind: &str) {
        body.field("id", ["chatcmpl-", digits(head.run_id)].concat()).field("object", kind);
        body.field("created", head.created).field("model", &self.model);
    }

    fn call(&self, entry: &mut Object<'_>, call: &Call, arguments: &Text) {
        call_fields(entry, &call.id, &call.name, arguments, &self.spellings);
    }

    fn call_delta(&self, out: &mut Vec<u8>, fields: impl Fn(&mut Object<'_>)) {
        self.delta(out, |delta| _ = delta.objects("tool_calls", [()], |it, ()| fields(it.field("index", self.calls))));
    }

    fn delta(&self, out: &mut Vec<u8>, fields: impl Fn(&mut Object<'_>)) {
        writer::event(out, None, |chunk| choice(chunk.spread(&self.head), "delta", None, fields));
    }
}

impl Client for ChatClient {
    const FORGETFUL: bool = true;

    const NAMES: [&'static str; 5] = ["max_tokens", "top_p", "parallel_tool_calls", "tool_choice", "response_format"];

    fn read(body: Bytes, max_nesting: usize) -> Result<(Request, Self), Error> {
        super::request::request(body, max_nesting)
    }

    fn whole(&self, head: Head<'_>, blocks: &[Block], ending: Ending<'_>, out: &mut Vec<u8>) {
        let (mut content, mut reasoning) = (TextBuf::default(), TextBuf::default());
        let (mut annotations, mut spoken) = (Vec::new(), 0);
        for block in blocks {
            match block {
                Block::Text { text, state, after_gap } => {
                    if *after_gap && spoken > 0 {
                        content.push_str(GAP);
                        spoken += GAP.len();
                    }
                    annotations.extend(sources::nested(state, spoken));
                    content.push(text);
                    spoken += text.decode().chars().count();
                }
                Block::Thought { text, .. } => _ = reasoning.push(text),
                Block::Native(_) | Block::Call { .. } => {}
            }
        }
        let (content, reasoning) = (content.finish(), reasoning.finish());
        let calls = blocks.iter().filter_map(|it| if let Block::Call { call, .. } = it { Some(call) } else { None });
        let has_calls = calls.clone().next().is_some();
        let details = blocks.iter().filter_map(Detail::of);
        writer::object(out, |body| {
            self.head(body, head, "chat.completion");
            choice(body, "message", Some(finish_reason(ending.usage)), |message| {
                message.field("role", "assistant");
                message.field("content", Some(&content).filter(|content| !(has_calls && content.is_empty())));
                message.field("refusal", None::<&Text>);
                message.optional("annotations", Some(annotations.as_slice()).filter(|list| !list.is_empty()));
                message.optional("reasoning_content", Some(&reasoning).filter(|reasoning| !reasoning.is_empty()));
                if details.clone().next().is_some() {
                    message.objects("reasoning_details", details.clone().enumerate(), Detail::write);
                }
                if has_calls {
                    message.objects("tool_calls", calls.clone(), |entry, call| self.call(entry, call, &call.arguments));
                }
            });
            usage(body, ending);
        });
    }

    fn error(error: &Error, report: Option<&Json>, out: &mut Vec<u8>) {
        writer::object(out, |body| error_fields(body, error, report));
    }

    fn start(&mut self, head: Head<'_>, _: &Usage, out: &mut Vec<u8>) {
        self.head = Json::object(|fields| self.head(fields, head, "chat.completion.chunk"));
        self.delta(out, |delta| _ = delta.field("role", "assistant").field("content", ""));
    }

    fn open(&mut self, block: &Block, out: &mut Vec<u8>) {
        self.field = match block {
            Block::Text { after_gap, .. } => {
                if self.spoken > 0 && *after_gap {
                    self.delta(out, |delta| _ = delta.field("content", GAP));
                    self.spoken += GAP.len();
                }
                self.block_start = self.spoken;
                Some("content")
            }
            Block::Thought { .. } => Some("reasoning_content"),
            Block::Call { call, .. } if self.spellings.get(&call.name).is_none() => {
                self.call_delta(out, |entry| self.call(entry, call, &Text::EMPTY));
                Some("arguments")
            }
            Block::Call { .. } => {
                self.custom = Some(TextBuf::default());
                None
            }
            Block::Native(_) => None,
        };
    }

    fn words(&mut self, words: &Text, out: &mut Vec<u8>) {
        match (self.field, &mut self.custom) {
            (_, Some(arguments)) => _ = arguments.push(words),
            (Some(field @ "arguments"), _) => {
                self.call_delta(out, |entry| _ = entry.object("function", |function| _ = function.field(field, words)));
            }
            (Some(field), _) => {
                self.delta(out, |delta| _ = delta.field(field, words));
                if field == "content" {
                    self.spoken += words.decode().chars().count();
                }
            }
            (None, _) => {}
        }
    }

    fn close(&mut self, block: &Block, out: &mut Vec<u8>) {
        if let Block::Text { state, .. } = block {
            self.annotations.extend(sources::nested(state, self.block_start));
        }
        if let Some(detail) = Detail::of(block) {
            self.delta(out, |delta| _ = delta.objects("reasoning_details", [(self.details, detail)], Detail::write));
            self.details += 1;
        }
        if let Block::Call { call, .. } = block {
            if let Some(arguments) = self.custom.take().map(TextBuf::finish) {
                self.call_delta(out, |entry| self.call(entry, call, &arguments));
            }
            self.calls += 1;
        }
    }

    fn abandon(&mut self, _: &mut Vec<u8>) {
        self.calls += usize::from(self.custom.take().is_none());
    }

    fn keep_alive(&mut self, head: Head<'_>, out: &mut Vec<u8>) {
        self.head = Json::object(|fields| self.head(fields, head, "chat.completion.chunk"));
        self.delta(out, |delta| _ = delta.field("content", ""));
    }

    fn forward_end(&mut self, head: Head<'_>, frames: &[Frame], report: &Json, out: &mut Vec<u8>) {
        // The gateway asks for the counts on every stream, and a client that did not may expect a choice in each chunk.
        let is_only_usage = |frame: &Frame| {
            json::parse(&frame.data)
                .is_ok_and(|chunk: Members| chunk.list("choices").is_empty() && chunk.get("usage").is_some())
        };
        let shown: Vec<_> = frames.iter().filter(|frame| self.include_usage || !is_only_usage(frame)).collect();
        let last = shown.iter().rposition(|frame| frame.data.starts_with('{'));
        for (position, frame) in shown.into_iter().enumerate() {
            self.forward(head, frame, (Some(position) == last).then_some(report), out);
        }
    }

    fn finish(&mut self, ending: Ending<'_>, out: &mut Vec<u8>) {
        if !self.annotations.is_empty() {
            self.delta(out, |delta| _ = delta.field("annotations", self.annotations.as_slice()));
        }
        writer::event(out, None, |chunk| {
            choice(chunk.spread(&self.head), "delta", Some(finish_reason(ending.usage)), |_| {});
            chunk.optional("toolgate", (!self.include_usage).then_some(ending.report));
        });
        if self.include_usage {
            writer::event(out, None, |chunk| usage(chunk.spread(&self.head).array("choices", |_| {}), ending));
        }
        out.extend_from_slice(b"data: [DONE]\n\n");
    }

    fn fail(&mut self, error: &Error, ending: Ending<'_>, out: &mut Vec<u8>) {
        writer::event(out, None, |body| error_fields(body, error, Some(ending.report)));
    }
}

/// An entry of `reasoning_details`, in the form that OpenRouter's clients know to send back.
#[derive(Clone, Copy)]
struct Detail<'a> {
    text: Option<&'a Text>,
    token: &'a Text,
}

impl<'a> Detail<'a> {
    fn of(block: &'a Block) -> Option<Self> {
        match block {
            Block::Thought { text, token, .. } if !token.is_empty() => {
                Some(Self { text: Some(text).filter(|text| !text.is_empty()), token })
            }
            Block::Call { token: Some(token), .. } => Some(Self { text: None, token }),
            _ => None,
        }
    }

    fn write(entry: &mut Object<'_>, (index, Self { text, token }): (usize, Self)) {
        match text {
            Some(text) => entry.field("type", "reasoning.text").field("text", text).field("signature", token),
            None => entry.field("type", "reasoning.encrypted").field("data", token),
        }
        .field("index", index);
    }
}

fn choice(body: &mut Object<'_>, key: &'static str, finish: Option<&str>, fields: impl Fn(&mut Object<'_>)) {
    body.array("choices", |choices| {
        choices.object(|choice| {
            choice.field("index", 0).object(key, fields).field("logprobs", None::<bool>).field("finish_reason", finish);
        });
    });
}

fn finish_reason(usage: &Usage) -> &'static str {
    match usage.finish_reason {
        Some(FinishReason::ToolUse) => "tool_calls",
        Some(FinishReason::MaxTokens) => "length",
        Some(FinishReason::Refusal | FinishReason::ContentFilter) => "content_filter",
        Some(FinishReason::EndTurn | FinishReason::StopSequence) | None => "stop",
    }
}

fn usage(body: &mut Object<'_>, Ending { usage, report, .. }: Ending<'_>) {
    let names = ["prompt_tokens", "prompt_tokens_details", "completion_tokens", "completion_tokens_details"];
    openai::usage(body, names, usage).field("toolgate", report);
}
