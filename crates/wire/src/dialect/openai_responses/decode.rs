//! Reads a response and its events.

use bytestring::ByteString;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::items::ItemKind;
use super::output::{Output, Place};
use crate::catalog::PriceOptions;
use crate::json::{Json, Text};
use crate::reply::{Assembler, Decoder, failure, parse};
use crate::{Error, FinishReason};

#[derive(Deserialize)]
struct Response {
    status: Option<Text>,
    output: Option<Vec<Json>>,
    incomplete_details: Option<Incomplete>,
    error: Option<Json>,
    usage: Option<WireUsage>,
    service_tier: Option<Text>,
}

#[derive(Deserialize)]
struct Incomplete {
    reason: Option<Text>,
}

#[derive(Deserialize)]
struct WireUsage {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    input_tokens_details: Option<Details>,
    output_tokens_details: Option<Details>,
}

#[derive(Default, Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    cache_write_tokens_details: Option<CacheWrites>,
    reasoning_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct CacheWrites {
    ttl_12h_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type", default)]
    kind: EventKind,
    output_index: Option<u64>,
    item_id: Option<Text>,
    summary_index: Option<u64>,
    content_index: Option<u64>,
    delta: Option<Json>,
    /// All that the deltas said, or would have.
    #[serde(alias = "arguments")]
    text: Option<Box<Json>>,
    item: Option<Box<Json>>,
    response: Option<Box<Response>>,
    error: Option<IgnoredAny>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
enum EventKind {
    #[serde(rename = "response.output_text.delta", alias = "response.output_text.done")]
    Text,
    #[serde(rename = "response.function_call_arguments.delta", alias = "response.function_call_arguments.done")]
    Arguments,
    #[serde(rename = "response.reasoning_summary_text.delta", alias = "response.reasoning_text.delta")]
    Reasoning,
    #[serde(rename = "response.refusal.delta")]
    Refusal,
    #[serde(rename = "response.output_item.added")]
    ItemAdded,
    #[serde(rename = "response.output_item.done")]
    ItemDone,
    #[serde(rename = "response.completed", alias = "response.done")]
    Completed,
    #[serde(rename = "response.incomplete")]
    Incomplete,
    #[serde(rename = "response.failed", alias = "response.cancelled")]
    Failed,
    #[serde(rename = "error", alias = "response.error")]
    Error,
    #[default]
    Untyped,
    #[serde(other)]
    Other,
}

impl Decoder for Output {
    fn whole(&mut self, body: &ByteString, turn: &mut Assembler) -> Result<(), Error> {
        conclude(self, parse(body)?, None, turn)
    }

    fn event(&mut self, data: &ByteString, turn: &mut Assembler) -> Result<(), Error> {
        if data == "[DONE]" {
            turn.close();
            return Ok(());
        }
        let event: Event = parse(data)?;
        let place = Place { index: event.output_index, id: event.item_id };
        let mut last = |response: Option<Box<Response>>, implied| {
            turn.close();
            let response = response.ok_or_else(|| failure::unreadable("its last event holds no response"))?;
            conclude(self, *response, Some(implied), turn)
        };
        let kind = match event.kind {
            EventKind::Text | EventKind::Refusal => ItemKind::Message,
            EventKind::Arguments => ItemKind::FunctionCall,
            EventKind::Reasoning => ItemKind::Reasoning,
            EventKind::Completed => return last(event.response, "completed"),
            EventKind::Incomplete => return last(event.response, "incomplete"),
            EventKind::Failed => return last(event.response, "failed"),
            EventKind::ItemAdded => return event.item.map_or(Ok(()), |item| self.added(place, &item, turn)),
            EventKind::ItemDone => return event.item.map_or(Ok(()), |item| self.done(place, *item, turn)),
            EventKind::Untyped if event.error.is_some() => return Err(failure::reported(data)),
            EventKind::Error => return Err(failure::reported(data)),
            EventKind::Untyped | EventKind::Other => return Ok(()),
        };
        self.refused |= event.kind == EventKind::Refusal;
        match (event.delta.and_then(|delta| delta.as_text()), event.text.and_then(|text| text.as_text())) {
            (Some(delta), _) => self.extend(place, kind, (event.summary_index, event.content_index), delta, turn),
            (None, Some(whole)) => self.restate(place, kind, whole, turn),
            (None, None) => {}
        }
        Ok(())
    }
}

/// `implied` is the status that the event's name stands for.
fn conclude(output: &mut Output, response: Response, implied: Option<&str>, turn: &mut Assembler) -> Result<(), Error> {
    if let Some(reported) = response.usage {
        let of_input = reported.input_tokens_details.unwrap_or_default();
        let usage = turn.usage();
        usage.input_tokens = reported.input_tokens.unwrap_or(0);
        usage.output_tokens = reported.output_tokens.unwrap_or(0);
        usage.cache_read_tokens = of_input.cached_tokens.unwrap_or(0);
        usage.cache_write_tokens = of_input.cache_write_tokens.unwrap_or(0);
        usage.long_cache_write_tokens =
            of_input.cache_write_tokens_details.and_then(|it| it.ttl_12h_tokens).unwrap_or(0);
        usage.reasoning_tokens =
            reported.output_tokens_details.and_then(|details| details.reasoning_tokens).unwrap_or(0);
    }
    turn.bill.options.update(PriceOptions { service_tier: response.service_tier, ..PriceOptions::default() });
    if let Some(error) = response.error {
        return Err(failure::reported(error.as_str()));
    }
    output.complete(response.output.unwrap_or_default(), turn)?;

    let status = response.status.as_ref().map(Text::decode);
    let cause = response.incomplete_details.and_then(|details| details.reason);
    let cause = cause.as_ref().map(Text::decode).filter(|cause| !cause.is_empty());
    let status = implied.filter(|implied| *implied != "completed").or(status.as_deref()).or(implied);
    turn.finish(match (status, cause.as_deref()) {
        (None, _) => return Ok(()),
        (Some("completed"), None) if output.refused => FinishReason::Refusal,
        (Some("completed"), None) if output.cut_off => FinishReason::MaxTokens,
        (Some("completed"), None) => FinishReason::EndTurn,
        (Some("completed" | "incomplete"), Some("max_output_tokens" | "max_tokens")) => FinishReason::MaxTokens,
        (Some("completed" | "incomplete"), Some("content_filter")) => FinishReason::ContentFilter,
        (Some("incomplete"), Some(cause)) => return turn.finish_unknown(cause),
        (Some(status), cause) => return Err(failure::faulty_finish(cause.unwrap_or(status))),
    });
    Ok(())
}
