//! Reads a Chat reply.

use bytestring::ByteString;
use serde::Deserialize;

use super::Thought;
use crate::json::Text;
use crate::reply::{Assembler, Decoder, PartId, failure, parse};
use crate::{Error, FinishReason, Reason};

/// A whole reply, or the `delta` of an event.
#[derive(Deserialize)]
struct Body<M> {
    message: Option<M>,
    finish_reason: Option<Text>,
    error: Option<Text>,
    usage: Option<Box<WireUsage>>,
}

#[derive(Deserialize)]
struct WireMessage {
    content: Option<Vec<Block>>,
    tool_plan: Option<Text>,
    tool_calls: Option<Vec<WireCall>>,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: EventKind,
    index: Option<u64>,
    delta: Option<Body<MessageDelta>>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum EventKind {
    ToolCallStart,
    ToolCallDelta,
    ContentStart,
    MessageEnd,
    Error,
    #[serde(other)]
    Other,
}

/// Has one item where a whole message has a list.
#[derive(Deserialize)]
struct MessageDelta {
    content: Option<Block>,
    tool_plan: Option<Text>,
    tool_calls: Option<WireCall>,
}

/// The first event has `[]` in the place of this and of a call, which serde reads as the default.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    text: Option<Text>,
    thinking: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireCall {
    id: Option<Text>,
    function: Function,
}

#[derive(Default, Deserialize)]
struct Function {
    name: Option<Text>,
    arguments: Option<Text>,
}

#[derive(Deserialize)]
struct WireUsage {
    tokens: Option<Counts>,
    billed_units: Option<Counts>,
    cached_tokens: Option<f64>,
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: Option<f64>,
    output_tokens: Option<f64>,
    reasoning_tokens: Option<f64>,
}

#[derive(Default)]
pub(super) struct CohereDecoder {
    /// The part that is being written, and its kind if it is not the answer's text.
    run: Option<(Option<Thought>, PartId)>,
}

impl Decoder for CohereDecoder {
    fn whole(&mut self, body: &ByteString, turn: &mut Assembler) -> Result<(), Error> {
        let mut body: Body<WireMessage> = parse(body)?;
        if let Some(message) = body.message.take() {
            for block in message.content.unwrap_or_default() {
                self.run = None;
                self.block(block, turn);
            }
            self.write(Some(Thought::ToolPlan), message.tool_plan, turn);
            message.tool_calls.into_iter().flatten().try_for_each(|call| self.call(0, call, turn))?;
        }
        finish(body, turn)
    }

    fn event(&mut self, data: &ByteString, turn: &mut Assembler) -> Result<(), Error> {
        if &**data == "[DONE]" {
            turn.close();
            return Ok(());
        }
        let Event { kind, index, delta } = parse(data).map_err(|error| failure::within(data).unwrap_or(error))?;
        let index = index.unwrap_or(0);
        match kind {
            EventKind::Error => return Err(failure::reported(data)),
            EventKind::ContentStart => self.run = None,
            EventKind::MessageEnd => turn.close(),
            _ => {}
        }
        let Some(mut delta) = delta else { return Ok(()) };
        if let Some(message) = delta.message.take() {
            self.block(message.content.unwrap_or_default(), turn);
            self.write(Some(Thought::ToolPlan), message.tool_plan, turn);
            let call = message.tool_calls.unwrap_or_default();
            if kind == EventKind::ToolCallStart {
                self.call(index, call, turn)?;
            } else if kind == EventKind::ToolCallDelta {
                let part = turn.at(index).ok_or_else(|| failure::unreadable("a delta belongs to no call"))?;
                turn.append(part, call.function.arguments.unwrap_or_default());
            }
        }
        finish(delta, turn)
    }
}

impl CohereDecoder {
    fn block(&mut self, block: Block, turn: &mut Assembler) {
        self.write(Some(Thought::Thinking), block.thinking, turn);
        self.write(None, block.text, turn);
    }

    fn write(&mut self, kind: Option<Thought>, fragment: Option<Text>, turn: &mut Assembler) {
        let Some(fragment) = fragment.filter(|fragment| !fragment.is_empty()) else { return };
        let part = match (self.run, kind) {
            (Some((open, part)), _) if open == kind => part,
            (_, None) => turn.open_content(),
            (_, Some(thought)) => {
                let part = turn.open_reasoning();
                turn.set_state(part, thought.state());
                part
            }
        };
        self.run = Some((kind, part));
        turn.append(part, fragment);
    }

    fn call(&mut self, index: u64, call: WireCall, turn: &mut Assembler) -> Result<(), Error> {
        let name = call.function.name.ok_or_else(|| failure::unreadable("a tool call has no name"))?;
        self.run = None;
        let part = turn.open_call(call.id, name);
        turn.bind(index, part);
        turn.append(part, call.function.arguments.unwrap_or_default());
        Ok(())
    }
}

fn finish<M>(body: Body<M>, turn: &mut Assembler) -> Result<(), Error> {
    if let Some(reported) = body.usage
        && let Some(counts) = reported.tokens.as_ref().or(reported.billed_units.as_ref())
    {
        let whole = |count: Option<f64>| count.unwrap_or(0.0).round() as u64;
        let usage = turn.usage();
        usage.input_tokens = whole(counts.input_tokens);
        usage.output_tokens = whole(counts.output_tokens);
        usage.reasoning_tokens = whole(counts.reasoning_tokens);
        usage.cache_read_tokens = whole(reported.cached_tokens);
        // Cohere does not charge for the prompt that it wraps round a conversation.
        if let Some(billed) = reported.billed_units {
            let (input_tokens, output_tokens) = (whole(billed.input_tokens), whole(billed.output_tokens));
            turn.bill.items = vec![(None, crate::Usage { input_tokens, output_tokens, ..Default::default() })];
        }
    }
    if let Some(error) = body.error.filter(|error| !error.is_blank()) {
        return Err(failure::reported(&error.decode()));
    }
    let Some(reason) = body.finish_reason else { return Ok(()) };
    turn.finish(match &*reason.decode() {
        "COMPLETE" => FinishReason::EndTurn,
        "TOOL_CALL" => FinishReason::ToolUse,
        "STOP_SEQUENCE" => FinishReason::StopSequence,
        "MAX_TOKENS" => FinishReason::MaxTokens,
        "TIMEOUT" => return Err(Error::new(Reason::ProviderTimeout, "It ran out of time before the end of the turn.")),
        other => return Err(failure::faulty_finish(other)),
    });
    Ok(())
}
