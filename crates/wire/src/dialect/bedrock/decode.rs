//! Reads a Converse reply.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytestring::ByteString;
use serde::de::IgnoredAny;

use super::shapes::{Block, CacheDetail, Event, Reasoning, Response, ToolUse, WireDelta, WireUsage};
use crate::dialect::state::BlockState;
use crate::json::{Json, Text, TextBuf};
use crate::reply::{Assembler, Decoder, PartId, failure, parse};
use crate::{Error, FinishReason};

/// What a block has gathered that can be settled only at its end.
enum Open {
    Text(PartId),
    Reasoning {
        part: PartId,
        signature: TextBuf,
        redacted: Vec<Text>,
    },
    Call(PartId),
    /// A call to a tool that the provider runs itself, and its result.
    HostedCall {
        start: Json,
        input: TextBuf,
    },
    HostedResult {
        start: Json,
        content: Vec<Json>,
    },
}

#[derive(Default)]
pub(super) struct BedrockDecoder {
    open: BTreeMap<u64, Open>,
    counted: bool,
}

impl Decoder for BedrockDecoder {
    fn whole(&mut self, body: &ByteString, turn: &mut Assembler) -> Result<(), Error> {
        let response: Response = parse(body)?;
        response.usage.into_iter().for_each(|usage| count(usage, turn));
        for block in response.output.and_then(|output| output.message.content).unwrap_or_default() {
            self.block(block, turn)?;
            self.stop(0, turn)?;
        }
        self.finish(response.stop_reason, turn)
    }

    fn event(&mut self, data: &ByteString, turn: &mut Assembler) -> Result<(), Error> {
        let event: Event = parse(data)?;
        match (event.content_block_index, event.start, event.delta) {
            (index, _, Some(delta)) => self.extend(index.unwrap_or(0), delta, turn)?,
            (index, Some(start), None) => self.start(index.unwrap_or(0), &start, turn)?,
            (Some(index), None, None) => self.stop(index, turn)?,
            (None, None, None) => self.finish(event.stop_reason, turn)?,
        }
        if let Some(usage) = event.usage {
            count(*usage, turn);
            self.counted = true;
        }
        // The counts come after the reason.
        if self.counted && turn.has_finished() {
            turn.close();
        }
        Ok(())
    }
}

impl BedrockDecoder {
    fn block(&mut self, whole: Json, turn: &mut Assembler) -> Result<(), Error> {
        let block: Block = whole.parse().map_err(failure::unreadable)?;
        if let Some(text) = block.text {
            self.text(0, text, turn)?;
        } else if let Some(cited) = block.citations_content {
            let mut texts = cited.content.into_iter().flatten().filter_map(|cited| cited.text);
            texts.try_for_each(|text| self.text(0, text, turn))?;
        } else if let Some(mut reasoning) = block.reasoning_content {
            self.reasoning(0, reasoning.reasoning_text.take().map_or(reasoning, |nested| *nested), turn)?;
        } else if let Some(call) = &block.tool_use {
            let call: ToolUse = call.parse().map_err(failure::unreadable)?;
            if call.is_hosted() {
                turn.opaque(whole);
            } else {
                let part = turn.open_call(call.tool_use_id, call.name);
                turn.append(part, call.input.unwrap_or(Json::EMPTY_OBJECT).stringify());
            }
        } else if let Some(kind) = kind_of(&whole) {
            if block.tool_result.is_none() {
                turn.unshown(&kind);
            }
            turn.opaque(whole);
        }
        Ok(())
    }

    /// Texts and reasoning have no start: their first delta opens them.
    fn start(&mut self, index: u64, start: &Json, turn: &mut Assembler) -> Result<(), Error> {
        self.stop(index, turn)?;
        let open = match start.parse().map_err(failure::unreadable)? {
            Block { tool_use: Some(start), .. } => match start.parse::<ToolUse>().map_err(failure::unreadable)? {
                call if call.is_hosted() => Open::HostedCall { start, input: TextBuf::default() },
                call => Open::Call(turn.open_call(call.tool_use_id, call.name)),
            },
            Block { tool_result: Some(start), .. } => Open::HostedResult { start, content: Vec::new() },
            Block { text: Some(text), .. } => return self.text(index, text, turn),
            _ => {
                kind_of(start).into_iter().for_each(|kind| turn.unshown(&kind));
                return Ok(());
            }
        };
        self.open.insert(index, open);
        Ok(())
    }

    fn extend(&mut self, index: u64, delta: WireDelta, turn: &mut Assembler) -> Result<(), Error> {
        if let Some(reasoning) = delta.reasoning_content {
            self.reasoning(index, *reasoning, turn)?;
        }
        if let Some(text) = delta.text.filter(|text| !text.is_empty()) {
            self.text(index, text, turn)?;
        }
        match (delta.tool_use.and_then(|call| call.input), delta.tool_result, self.open.get_mut(&index)) {
            (None, None, _) => {}
            (Some(fragment), _, Some(Open::Call(part))) => turn.append(*part, fragment),
            (Some(fragment), _, Some(Open::HostedCall { input, .. })) => _ = input.push(&fragment),
            (_, Some(blocks), Some(Open::HostedResult { content, .. })) => content.extend(blocks),
            _ => return Err(failure::unreadable("a delta belongs to no open block")),
        }
        Ok(())
    }

    fn text(&mut self, index: u64, fragment: Text, turn: &mut Assembler) -> Result<(), Error> {
        let part = if let Some(Open::Text(part)) = self.open.get(&index) {
            *part
        } else {
            self.stop(index, turn)?;
            let part = turn.open_content();
            self.open.insert(index, Open::Text(part));
            part
        };
        turn.append(part, fragment);
        Ok(())
    }

    fn reasoning(&mut self, index: u64, delta: Reasoning, turn: &mut Assembler) -> Result<(), Error> {
        if !matches!(self.open.get(&index), Some(Open::Reasoning { .. })) {
            self.stop(index, turn)?;
            let part = turn.open_reasoning();
            self.open.insert(index, Open::Reasoning { part, signature: TextBuf::default(), redacted: Vec::new() });
        }
        if let Some(Open::Reasoning { part, signature, redacted }) = self.open.get_mut(&index) {
            turn.append(*part, delta.text.unwrap_or_default());
            signature.push(&delta.signature.unwrap_or_default());
            redacted.extend(delta.redacted_content);
        }
        Ok(())
    }

    fn stop(&mut self, index: u64, turn: &mut Assembler) -> Result<(), Error> {
        match self.open.remove(&index) {
            Some(Open::Reasoning { part, redacted, .. }) if !redacted.is_empty() => {
                let data = joined_base64(&redacted).map_err(failure::unreadable)?;
                turn.set_state(part, Json::object(|state| _ = state.field("redacted", data)));
            }
            Some(Open::Reasoning { part, signature, .. }) if !signature.is_empty() => {
                turn.set_state(part, BlockState::signed(&signature.finish()));
            }
            Some(Open::HostedCall { start, input }) => {
                let input = Json::inside(&input.finish()).unwrap_or(Json::EMPTY_OBJECT);
                turn.opaque(Json::object(|block| {
                    _ = block.object("toolUse", |to| _ = to.spread(&start).field("input", input))
                }));
            }
            Some(Open::HostedResult { start, content }) => {
                turn.opaque(Json::object(|block| {
                    _ = block.object("toolResult", |to| _ = to.spread(&start).field("content", &content[..]))
                }));
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(&mut self, reason: Option<Text>, turn: &mut Assembler) -> Result<(), Error> {
        let Some(reason) = reason else { return Ok(()) };
        while let Some(index) = self.open.keys().next().copied() {
            self.stop(index, turn)?;
        }
        turn.finish(match &*reason.decode() {
            "end_turn" => FinishReason::EndTurn,
            "tool_use" => FinishReason::ToolUse,
            "stop_sequence" => FinishReason::StopSequence,
            "max_tokens" | "model_context_window_exceeded" => FinishReason::MaxTokens,
            "guardrail_intervened" | "content_filtered" => FinishReason::ContentFilter,
            "refusal" => FinishReason::Refusal,
            other => return Err(failure::faulty_finish(other)),
        });
        Ok(())
    }
}

fn kind_of(block: &Json) -> Option<String> {
    block.parse::<BTreeMap<String, IgnoredAny>>().ok()?.into_keys().next()
}

/// Each fragment has its own padding, so it is their bytes that join.
fn joined_base64(fragments: &[Text]) -> Result<Text, base64::DecodeError> {
    if let [only] = fragments {
        return Ok(only.clone());
    }
    let mut bytes = Vec::new();
    fragments.iter().try_for_each(|fragment| BASE64.decode_vec(&*fragment.decode(), &mut bytes))?;
    Ok(BASE64.encode(bytes).into())
}

/// `inputTokens` leaves the cache out.
fn count(reported: WireUsage, turn: &mut Assembler) {
    let usage = turn.usage();
    usage.output_tokens = reported.output_tokens.unwrap_or(0);
    usage.cache_read_tokens = reported.cache_read_input_tokens.unwrap_or(0);
    usage.cache_write_tokens = reported.cache_write_input_tokens.unwrap_or(0);
    let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
    usage.input_tokens = reported.input_tokens.unwrap_or(0).saturating_add(cached);
    let is_long = |detail: &CacheDetail| detail.ttl.as_ref().is_some_and(|ttl| *ttl == "1h");
    let long = reported.cache_details.into_iter().flatten().find(is_long);
    usage.long_cache_write_tokens = long.and_then(|detail| detail.input_tokens).unwrap_or(0);
}
