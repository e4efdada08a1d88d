//! Reads a chat completion. A whole one is read as a stream of one chunk.

use bytestring::ByteString;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::calls::Calls;
use super::details::Details;
use super::shapes::{ContentPart, PartKind, ReasoningField, WireCall, WireMessage};
use super::sources::Sources;
use super::usage::WireUsage;
use crate::catalog::{Model, PriceOptions};
use crate::json::writer::Serde;
use crate::json::{Json, Text, TextOr};
use crate::reply::{Assembler, Decoder, PartId, failure, parse};
use crate::{Error, FinishReason, Reason};

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<WireChoice>>,
    usage: Option<Box<WireUsage>>,
    service_tier: Option<Text>,
    x_groq: Option<Groq>,
    citations: Option<Box<Json>>,
    error: Option<IgnoredAny>,
    /// Of an error with no envelope.
    message: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Groq {
    usage: Option<Box<WireUsage>>,
    error: Option<Box<Json>>,
}

#[derive(Deserialize)]
struct WireChoice {
    index: Option<u64>,
    delta: Option<Box<WireMessage>>,
    message: Option<Box<WireMessage>>,
    finish_reason: Option<Text>,
    /// What a router's own upstream said.
    native_finish_reason: Option<Box<Text>>,
    error: Option<Box<Json>>,
}

#[derive(Default)]
pub(super) struct ChatDecoder {
    reasoning_outside_output: bool,
    unlisted_reasoner: Option<String>,
    /// A message or a delta has come, if only an empty one.
    began: bool,
    refused: bool,
    finish: Option<FinishReason>,
    calls: Calls,
    /// The reasoning part that came last, whose state is set.
    thought: Option<PartId>,
    /// The content or call that came last.
    answer: Option<PartId>,
    details: Details,
    /// The part whose state holds all of the turn's `details`.
    keeper: Option<PartId>,
    details_kept: bool,
    sources: Sources,
    /// The content that came last, whose state holds the `sources`.
    text: Option<PartId>,
}

impl Decoder for ChatDecoder {
    fn whole(&mut self, body: &ByteString, turn: &mut Assembler) -> Result<(), Error> {
        self.chunk(body, false, turn)?;
        self.end(turn)
    }

    fn event(&mut self, data: &ByteString, turn: &mut Assembler) -> Result<(), Error> {
        if data == "[DONE]" {
            turn.close();
            return self.end(turn);
        }
        self.chunk(data, true, turn)
    }
}

impl ChatDecoder {
    pub fn new(model: &Model) -> Self {
        Self {
            reasoning_outside_output: model.quirks.chat.reasoning_outside_output,
            unlisted_reasoner: (!model.capabilities.reasoning).then(|| model.name.clone()),
            ..Self::default()
        }
    }

    fn chunk(&mut self, data: &ByteString, streamed: bool, turn: &mut Assembler) -> Result<(), Error> {
        let Chunk { choices, usage, service_tier, x_groq, citations, error, message } = parse(data)?;
        turn.bill.options.update(PriceOptions { service_tier, ..PriceOptions::default() });
        citations.iter().for_each(|urls| self.sources.list(urls));
        let (groq_usage, groq_error) = x_groq.map_or((None, None), |groq| (groq.usage, groq.error));
        if let Some(usage) = usage.or(groq_usage) {
            usage.count(self.reasoning_outside_output, turn);
        }
        if error.is_some() || (message.is_some() && choices.is_none()) {
            return Err(failure::reported(data));
        }
        let choice = choices.into_iter().flatten().find(|choice| !streamed || choice.index.unwrap_or(0) == 0);
        if let Some(error) = choice.as_ref().and_then(|choice| choice.error.as_ref()).or(groq_error.as_ref()) {
            return Err(failure::reported(error.as_str()));
        }
        let Some(WireChoice { delta, message, finish_reason, native_finish_reason, .. }) = choice else {
            return Ok(());
        };
        // Some streams repeat all that they have said so far in `message`.
        let message = if streamed { delta.or(message.filter(|_| !self.began)) } else { message };
        if let Some(message) = message {
            self.began = true;
            self.message(*message, streamed, turn)?;
        }
        match finish_reason.filter(|reason| !reason.is_empty()) {
            Some(reason) => self.conclude(finish(&reason, native_finish_reason.as_deref(), turn)?, turn),
            None => Ok(()),
        }
    }

    fn message(&mut self, message: WireMessage, streamed: bool, turn: &mut Assembler) -> Result<(), Error> {
        let plain = [
            (ReasoningField::ReasoningContent, message.reasoning_content),
            (ReasoningField::Reasoning, message.reasoning),
        ];
        let plain = plain.into_iter().find_map(|(field, text)| Some((field, text.filter(|text| !text.is_empty())?)));
        match (message.reasoning_details.filter(|details| !details.is_empty()), plain) {
            (Some(details), plain) => self.detailed(details, plain.map(|(_, text)| text), turn)?,
            (None, Some((field, text))) => _ = self.think(field, text, turn),
            (None, None) => {}
        }
        message.annotations.iter().for_each(|list| self.sources.annotate(list));
        if message.images.is_some_and(|images| !images.is_empty()) {
            turn.unshown("image");
        }
        if let Some(audio) = message.audio {
            if audio.data.is_some_and(|data| !data.is_empty()) {
                turn.unshown("audio");
            }
            if message.content.is_none() {
                self.say(audio.transcript.unwrap_or_default(), turn);
            }
        }
        match message.content {
            Some(TextOr::Text(text)) => self.say(text, turn),
            Some(TextOr::Other(parts)) => parts.into_iter().for_each(|part| self.part(part, turn)),
            None => {}
        }
        self.refuse(message.refusal, turn);

        let listed = message.tool_calls.unwrap_or_default();
        // A host that gives both gives the same call twice.
        let legacy = message
            .function_call
            .filter(|it| listed.is_empty() && it.name.as_ref().is_some_and(|name| !name.is_empty()));
        // It has no id, and a client that is forwarded the reply needs none.
        let id = legacy.as_ref().filter(|_| turn.is_forwarded()).map(|_| "function_call".into());
        let legacy = legacy.map(|function| WireCall { id, function: Some(*function), ..WireCall::default() });
        let mut signed = message.extra_content;
        for mut call in listed.into_iter().chain(legacy) {
            // Gemini has signed the message in place of its first call.
            call.extra_content = call.extra_content.or(signed.take().filter(|_| self.calls.is_empty()));
            self.leave_thought(turn);
            if self.calls.is_empty() && !self.sources.is_empty() {
                self.keep_state(turn);
            }
            self.answer = self.calls.add(call, streamed, turn).or(self.answer);
        }
        Ok(())
    }

    fn part(&mut self, part: ContentPart, turn: &mut Assembler) {
        match part.kind {
            PartKind::Text => self.say(part.text.unwrap_or_default(), turn),
            PartKind::Refusal => self.refuse(part.refusal, turn),
            PartKind::Thinking => {
                let text = part.thinking.map(ContentPart::thought).unwrap_or_default();
                let signature = part.signature.filter(|signature| !signature.is_empty());
                if text.is_empty() && signature.is_none() {
                    return;
                }
                let thought = self.think(ReasoningField::Thinking, text, turn);
                if signature.is_some() {
                    turn.set_state(thought, self.plain_state(ReasoningField::Thinking, signature));
                }
            }
            PartKind::Other => turn.unshown("non-text content"),
        }
    }

    fn say(&mut self, text: Text, turn: &mut Assembler) {
        if !text.is_empty() {
            self.leave_thought(turn);
            let part = *self.answer.insert(turn.current_content());
            self.text = Some(part);
            turn.append(part, text);
        }
    }

    fn refuse(&mut self, refusal: Option<Text>, turn: &mut Assembler) {
        if let Some(refusal) = refusal.filter(|refusal| !refusal.is_empty()) {
            self.refused = true;
            self.say(refusal, turn);
        }
    }

    fn think(&mut self, field: ReasoningField, text: Text, turn: &mut Assembler) -> PartId {
        let part = turn.current_reasoning();
        if self.thought.replace(part) != Some(part) {
            turn.set_state(part, self.plain_state(field, None));
        }
        turn.append(part, text);
        part
    }

    fn plain_state(&self, field: ReasoningField, signature: Option<Text>) -> Json {
        Json::object(|state| {
            state
                .field("field", Serde(field))
                .optional("model", self.unlisted_reasoner.as_ref())
                .optional("signature", signature);
        })
    }

    fn detailed(&mut self, details: Vec<Json>, plain: Option<Text>, turn: &mut Assembler) -> Result<(), Error> {
        let within = self.details.add(details)?;
        let text = plain.unwrap_or(within);
        if !text.is_empty() || self.answer.is_none() {
            let part = *self.thought.insert(turn.current_reasoning());
            turn.append(part, text);
        }
        // Reasoning that ends a turn is never sent back, so details that come after the answer stay with the answer.
        self.keeper = self.keeper.or(self.answer).or(self.thought);
        Ok(())
    }

    /// A streaming client is given a reasoning part's state when the next part opens.
    fn leave_thought(&mut self, turn: &mut Assembler) {
        if self.keeper.is_some() && !self.details_kept {
            self.keep_state(turn);
        }
    }

    fn keep_state(&mut self, turn: &mut Assembler) {
        self.details_kept = self.keeper.is_some();
        let citing = self.text.filter(|_| !self.sources.is_empty());
        for part in self.keeper.into_iter().chain(citing) {
            let state = Json::object(|state| {
                if self.keeper == Some(part) {
                    state.array("reasoning_details", |list| self.details.write(list));
                }
                if citing == Some(part) {
                    state.array("annotations", |list| self.sources.write(list));
                }
            });
            turn.set_state(part, state);
        }
    }

    /// A reason may come more than once, and a later one does not make a cut-off turn whole.
    fn conclude(&mut self, reason: FinishReason, turn: &mut Assembler) -> Result<(), Error> {
        let reason = if self.refused && reason.is_whole() { FinishReason::Refusal } else { reason };
        if self.finish.is_none() {
            self.keep_state(turn);
            if reason.is_whole() && self.calls.lack_a_name() {
                return Err(failure::unreadable("a tool call has no name"));
            }
        }
        if self.finish.is_none() || !reason.is_whole() {
            turn.finish(*self.finish.insert(reason));
        }
        Ok(())
    }

    /// The host has said that this is all. Some never give a reason.
    fn end(&mut self, turn: &mut Assembler) -> Result<(), Error> {
        match self.finish {
            Some(_) => self.keep_state(turn),
            None if self.answer.is_some() || !self.calls.is_empty() => self.conclude(FinishReason::EndTurn, turn)?,
            _ => {}
        }
        Ok(())
    }
}

fn finish(reason: &Text, native: Option<&Text>, turn: &Assembler) -> Result<FinishReason, Error> {
    let native = native.map(Text::decode);
    Ok(match (&*reason.decode().to_ascii_lowercase(), native.as_deref()) {
        (_, Some(fault @ "MALFORMED_FUNCTION_CALL")) => return Err(failure::faulty_finish(fault)),
        ("refusal", _) | (_, Some("refusal")) => FinishReason::Refusal,
        ("length" | "model_length" | "max_tokens", _)
        | (_, Some("max_tokens" | "max_output_tokens" | "MAX_TOKENS")) => FinishReason::MaxTokens,
        ("stop_sequence", _) | ("stop", Some("stop_sequence")) => FinishReason::StopSequence,
        ("stop" | "eos" | "eos_token" | "end_turn", _) => FinishReason::EndTurn,
        ("tool_calls" | "function_call" | "tool_use", _) => FinishReason::ToolUse,
        ("content_filter", _) => FinishReason::ContentFilter,
        (outage @ "insufficient_system_resource", _) => {
            return Err(Error::new(Reason::ProviderUnavailable, failure::faulty_finish(outage).message));
        }
        (other, _) if other != "error" && turn.is_forwarded() => FinishReason::MaxTokens,
        _ => return Err(failure::faulty_finish(reason)),
    })
}
