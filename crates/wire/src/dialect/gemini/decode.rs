//! Reads a generateContent reply. Each event of a stream has the shape of a whole one.

use std::collections::BTreeMap;

use bytestring::ByteString;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::dialect::state::BlockState;
use crate::json::{Json, Text};
use crate::reply::{Assembler, Decoder, PartId, failure, parse};
use crate::{Error, FinishReason, Resume, WarningReason};

const FILTERS: &[&str] = &[
    "SAFETY",
    "RECITATION",
    "LANGUAGE",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "ESCALATION",
    "MODEL_ARMOR",
    "PUP_LIMITED_DISABLED",
    "IMAGE_SAFETY",
    "IMAGE_PROHIBITED_CONTENT",
    "IMAGE_RECITATION",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    candidates: Option<Vec<Candidate>>,
    prompt_feedback: Option<Box<Feedback>>,
    usage_metadata: Option<WireUsage>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate {
    index: Option<u64>,
    content: Option<Content>,
    finish_reason: Option<Text>,
    finish_message: Option<Text>,
    continuation_token: Option<Text>,
}

#[derive(Deserialize)]
struct Content {
    parts: Option<Vec<Json>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WirePart {
    text: Option<Text>,
    thought: Option<bool>,
    thought_signature: Option<Text>,
    function_call: Option<Box<FunctionCall>>,
}

#[derive(Deserialize)]
struct FunctionCall {
    id: Option<Text>,
    name: Text,
    args: Option<Json>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Feedback {
    block_reason: Option<Text>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireUsage {
    prompt_token_count: Option<u64>,
    tool_use_prompt_token_count: Option<u64>,
    cached_content_token_count: Option<u64>,
    candidates_token_count: Option<u64>,
    thoughts_token_count: Option<u64>,
}

/// A text or a thought that the next part may continue.
#[derive(Clone, Copy)]
struct Run {
    part: PartId,
    thought: bool,
    signed: bool,
}

#[derive(Default)]
pub(super) struct GeminiDecoder {
    run: Option<Run>,
    streamed: bool,
}

impl Decoder for GeminiDecoder {
    fn whole(&mut self, body: &ByteString, turn: &mut Assembler) -> Result<(), Error> {
        let response: Response = parse(body)?;
        if response.error.is_some() {
            return Err(failure::reported(body));
        }
        if let Some(usage) = response.usage_metadata {
            count(&usage, turn);
        }
        if let Some(reason) = response.prompt_feedback.and_then(|feedback| feedback.block_reason) {
            turn.warnings.add(WarningReason::ContentFiltered, format!("The provider blocked the prompt: `{reason}`."));
            turn.finish(FinishReason::ContentFilter);
        }
        let first = response.candidates.into_iter().flatten().find(|candidate| candidate.index.unwrap_or(0) == 0);
        let Some(mut candidate) = first else { return Ok(()) };
        for part in candidate.content.take().and_then(|content| content.parts).unwrap_or_default() {
            self.part(part, turn)?;
        }
        finish(candidate, turn)
    }

    fn event(&mut self, data: &ByteString, turn: &mut Assembler) -> Result<(), Error> {
        self.streamed = true;
        self.whole(data, turn)
    }
}

impl GeminiDecoder {
    fn part(&mut self, whole: Json, turn: &mut Assembler) -> Result<(), Error> {
        let part: WirePart = whole.parse().map_err(failure::unreadable)?;
        let thought = part.thought == Some(true);
        let signature = part.thought_signature.filter(|signature| !signature.is_empty());
        let carrier = if let Some(call) = part.function_call {
            self.run = None;
            let opened = turn.open_call(call.id, call.name);
            turn.append(opened, call.args.unwrap_or(Json::EMPTY_OBJECT).stringify());
            opened
        } else if let Some(text) = part.text.filter(|text| !text.is_empty()) {
            let carrier = self.continued(thought, signature.is_some(), turn);
            turn.append(carrier, text);
            carrier
        } else if let Some(kind) = other_kind(&whole) {
            self.run = None;
            // The provider's own tools, and pictures that it only thought with, are no part of the answer.
            if !thought && !matches!(kind.as_str(), "toolCall" | "toolResponse") {
                turn.unshown(&kind);
            }
            turn.opaque(whole);
            return Ok(());
        } else if signature.is_none() {
            return Ok(());
        } else if let Some(run) = self.run.as_mut().filter(|run| !run.signed) {
            // A stream signs a text with an empty part after it, where a whole reply signs the text itself.
            run.signed = true;
            run.part
        } else {
            self.run = None;
            turn.opaque(whole);
            return Ok(());
        };
        if let Some(signature) = signature {
            turn.set_state(carrier, BlockState::signed(&signature));
        }
        Ok(())
    }

    /// The part that a text belongs to. A signed part is never merged with another, but a stream cuts it into many.
    fn continued(&mut self, thought: bool, signed: bool, turn: &mut Assembler) -> PartId {
        let apart = |run: &Run| if self.streamed { run.signed && signed } else { run.signed || signed };
        let run = match self.run.filter(|run| run.thought == thought && !apart(run)) {
            Some(run) => Run { signed: run.signed || signed, ..run },
            None => Run { part: if thought { turn.open_reasoning() } else { turn.open_content() }, thought, signed },
        };
        self.run.insert(run).part
    }
}

/// What a part holds that is neither a text nor a call.
fn other_kind(part: &Json) -> Option<String> {
    let fields: BTreeMap<String, Option<IgnoredAny>> = part.parse().ok()?;
    let mut keys = fields.into_iter().filter_map(|(key, value)| value.map(|_| key));
    keys.find(|key| !matches!(key.as_str(), "text" | "thought" | "thoughtSignature" | "partMetadata"))
}

fn finish(candidate: Candidate, turn: &mut Assembler) -> Result<(), Error> {
    let Some(reason) = candidate.finish_reason else { return Ok(()) };
    match (&*reason.decode(), candidate.continuation_token) {
        ("" | "FINISH_REASON_UNSPECIFIED", _) => {}
        ("STOP", _) => turn.finish(FinishReason::EndTurn),
        ("CONTINUATION", Some(token)) => turn.pause(Resume::Token(token)),
        ("MAX_TOKENS" | "CONTINUATION", _) => turn.finish(FinishReason::MaxTokens),
        (filter, _) if FILTERS.contains(&filter) => {
            turn.warnings.add(WarningReason::ContentFiltered, format!("The provider stopped the answer: `{filter}`."));
            turn.finish(FinishReason::ContentFilter);
        }
        (fault, _) => {
            let detail = candidate.finish_message.map(|message| format!(": {:.300}", message.decode()));
            return Err(failure::faulty_finish(format_args!("{fault}{}", detail.unwrap_or_default())));
        }
    }
    Ok(())
}

/// Each report restates all the counts, but Vertex also sends ones that hold none. Thoughts are counted apart.
fn count(reported: &WireUsage, turn: &mut Assembler) {
    if reported.prompt_token_count.or(reported.candidates_token_count).is_none() {
        return;
    }
    let sum = |first: Option<u64>, second: Option<u64>| first.unwrap_or(0).saturating_add(second.unwrap_or(0));
    let usage = turn.usage();
    usage.input_tokens = sum(reported.prompt_token_count, reported.tool_use_prompt_token_count);
    usage.cache_read_tokens = reported.cached_content_token_count.unwrap_or(0);
    usage.output_tokens = sum(reported.candidates_token_count, reported.thoughts_token_count);
    usage.reasoning_tokens = reported.thoughts_token_count.unwrap_or(0);
}
