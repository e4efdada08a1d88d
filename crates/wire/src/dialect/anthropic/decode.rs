//! Reads a Messages reply. A whole one is read as the stream that it would have been.

use std::collections::BTreeMap;

use bytestring::ByteString;
use serde::Deserialize;
use serde_json::Value;

use super::blocks::{Block, BlockKind};
use super::usage::{Tally, WireUsage};
use crate::dialect::state::BlockState;
use crate::json::{Json, Text, TextBuf};
use crate::reply::{Assembler, Decoder, PartId, failure, parse};
use crate::{Error, FinishReason, Resume, WarningReason};

#[derive(Deserialize)]
struct WireMessage {
    content: Option<Vec<Json>>,
    stop_reason: Option<Text>,
    usage: Option<WireUsage>,
    input_transformations: Option<Vec<Transformation>>,
}

#[derive(Deserialize)]
struct Transformation {
    #[serde(rename = "type")]
    kind: Option<Text>,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: EventKind,
    #[serde(default)]
    index: u64,
    delta: Option<WireDelta>,
    content_block: Option<Json>,
    message: Option<Box<WireMessage>>,
    usage: Option<Box<WireUsage>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum EventKind {
    ContentBlockDelta,
    ContentBlockStart,
    ContentBlockStop,
    MessageStart,
    MessageDelta,
    MessageStop,
    Error,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct WireDelta {
    #[serde(alias = "thinking", alias = "partial_json")]
    text: Option<Text>,
    signature: Option<Text>,
    citation: Option<Json>,
    /// Of a block that the provider writes for itself, such as a summary of the context.
    content: Option<Json>,
    stop_reason: Option<Text>,
}

/// What a block has gathered that can be settled only at its end.
enum Open {
    Text {
        part: PartId,
        citations: Vec<Json>,
    },
    Thinking {
        part: PartId,
        signature: TextBuf,
    },
    /// `input` counts only if no delta follows.
    Call {
        part: PartId,
        input: Option<Json>,
    },
    Opaque {
        block: Json,
        input: TextBuf,
        content: Option<Json>,
    },
}

#[derive(Default)]
pub(super) struct AnthropicDecoder {
    open: BTreeMap<u64, Open>,
    usage: Tally,
}

impl Decoder for AnthropicDecoder {
    fn whole(&mut self, body: &ByteString, turn: &mut Assembler) -> Result<(), Error> {
        self.message(parse(body)?, turn)
    }

    fn event(&mut self, data: &ByteString, turn: &mut Assembler) -> Result<(), Error> {
        let Event { kind, index, delta, content_block, message, usage } = parse(data)?;
        if let Some(usage) = usage {
            self.usage.update(*usage, turn);
        }
        match kind {
            EventKind::ContentBlockDelta => delta.map_or(Ok(()), |delta| self.extend(index, delta, turn))?,
            EventKind::ContentBlockStart => content_block.map_or(Ok(()), |block| self.start(index, block, turn))?,
            EventKind::ContentBlockStop => self.stop(index, turn),
            EventKind::MessageStart => message.map_or(Ok(()), |message| self.message(*message, turn))?,
            EventKind::MessageDelta => self.finish(delta.and_then(|delta| delta.stop_reason), turn)?,
            EventKind::MessageStop => turn.close(),
            EventKind::Error => return Err(failure::reported(data)),
            EventKind::Other => {}
        }
        Ok(())
    }
}

impl AnthropicDecoder {
    fn message(&mut self, message: WireMessage, turn: &mut Assembler) -> Result<(), Error> {
        if let Some(usage) = message.usage {
            self.usage.update(usage, turn);
        }
        let mut changes = message.input_transformations.into_iter().flatten();
        if changes.any(|change| change.kind.is_none_or(|kind| kind == "thinking_dropped")) {
            let note =
                "The provider left out earlier thinking, because the model, tools or history have changed since.";
            turn.warnings.add(WarningReason::ReasoningDropped, note);
        }
        for block in message.content.unwrap_or_default() {
            self.start(0, block, turn)?;
            self.stop(0, turn);
        }
        self.finish(message.stop_reason, turn)
    }

    fn start(&mut self, index: u64, whole: Json, turn: &mut Assembler) -> Result<(), Error> {
        self.stop(index, turn);
        let block: Block = whole.parse().map_err(failure::unreadable)?;
        let open = match block.kind {
            BlockKind::Text => {
                let part = turn.open_content();
                turn.append(part, block.text.unwrap_or_default());
                Open::Text { part, citations: block.citations.unwrap_or_default() }
            }
            BlockKind::Thinking | BlockKind::RedactedThinking => {
                let part = turn.open_reasoning();
                turn.append(part, block.thinking.unwrap_or_default());
                if let Some(data) = block.data {
                    turn.set_state(part, Json::object(|state| _ = state.field("redacted", data)));
                }
                let mut signature = TextBuf::default();
                signature.push(&block.signature.unwrap_or_default());
                Open::Thinking { part, signature }
            }
            BlockKind::ToolUse => {
                let name = block.name.ok_or_else(|| failure::unreadable("a tool call has no name"))?;
                Open::Call { part: turn.open_call(block.id, name), input: block.input }
            }
            BlockKind::Other => Open::Opaque { block: whole, input: TextBuf::default(), content: None },
        };
        self.open.insert(index, open);
        Ok(())
    }

    fn extend(&mut self, index: u64, delta: WireDelta, turn: &mut Assembler) -> Result<(), Error> {
        let fragment = delta.text.unwrap_or_default();
        match self.open.get_mut(&index).ok_or_else(|| failure::unreadable("a delta belongs to no open block"))? {
            Open::Text { part, citations } => {
                turn.append(*part, fragment);
                citations.extend(delta.citation);
            }
            Open::Thinking { part, signature } => {
                turn.append(*part, fragment);
                signature.push(&delta.signature.unwrap_or_default());
            }
            Open::Call { part, .. } => turn.append(*part, fragment),
            Open::Opaque { input, content, .. } => {
                input.push(&fragment);
                *content = delta.content.or(content.take());
            }
        }
        Ok(())
    }

    fn stop(&mut self, index: u64, turn: &mut Assembler) {
        match self.open.remove(&index) {
            Some(Open::Text { part, citations }) if !citations.is_empty() => {
                turn.set_state(part, Json::object(|state| _ = state.field("citations", citations.as_slice())));
            }
            Some(Open::Thinking { part, signature }) if !signature.is_empty() => {
                turn.set_state(part, BlockState::signed(&signature.finish()));
            }
            Some(Open::Call { part, input: Some(input) }) if !turn.has_text(part) => {
                turn.append(part, input.stringify())
            }
            Some(Open::Opaque { block, input, content }) => {
                turn.opaque(completed(block, [("input", Json::inside(&input.finish()).ok()), ("content", content)]));
            }
            _ => {}
        }
    }

    fn finish(&mut self, reason: Option<Text>, turn: &mut Assembler) -> Result<(), Error> {
        let Some(reason) = reason else { return Ok(()) };
        while let Some(index) = self.open.keys().next().copied() {
            self.stop(index, turn);
        }
        match &*reason.decode() {
            "end_turn" => turn.finish(FinishReason::EndTurn),
            "tool_use" => turn.finish(FinishReason::ToolUse),
            "stop_sequence" => turn.finish(FinishReason::StopSequence),
            "max_tokens" | "model_context_window_exceeded" => turn.finish(FinishReason::MaxTokens),
            "refusal" => turn.finish(FinishReason::Refusal),
            "pause_turn" => turn.pause(Resume::AsItIs),
            "compaction" if turn.is_forwarded() => turn.pause(Resume::AsItIs),
            fault @ "schema_enforcement_failed" => return Err(failure::faulty_finish(fault)),
            other => turn.finish_unknown(other)?,
        }
        Ok(())
    }
}

/// A block as it started, with the fields that its deltas brought.
fn completed(block: Json, streamed: [(&str, Option<Json>); 2]) -> Json {
    streamed.into_iter().fold(block, |block, (key, value)| {
        match (value.and_then(|value| value.parse().ok()), block.parse()) {
            (Some(value), Ok(Value::Object(mut fields))) => {
                fields.insert(key.to_owned(), value);
                Json::from(&Value::Object(fields))
            }
            _ => block,
        }
    })
}
