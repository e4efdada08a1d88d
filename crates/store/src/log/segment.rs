//! A run under way is saved at every round. What its earlier rounds said is written once, as segments beside its record.

use serde::{Deserialize, Serialize};
use toolgate_model::{Offset, Run};
use toolgate_wire::Message;
use toolgate_wire::json::Text;

/// Writing less than this again costs less than a row of its own.
const MIN_SEGMENT_BYTES: usize = 16 << 10;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Segment {
    pub number: u32,
    system_prompt: Option<Text>,
    input: Vec<Message>,
    messages: Vec<Message>,
    first_call: usize,
    /// The arguments and the result of each.
    calls: Vec<(Text, Text)>,
}

impl Segment {
    /// All that has become final since the offset, if that is enough for a segment. The offset moves past it.
    pub fn next(run: &Run, offset: &mut Offset) -> Option<Self> {
        let Offset { segments: number, messages, calls: first_call } = *offset;
        let (system_prompt, input) = if number == 0 { (&run.system_prompt, &run.input[..]) } else { (&None, &[][..]) };
        let messages = &run.messages[messages..];
        let sizes = input.iter().chain(messages).map(Message::text_size);
        if sizes.chain(system_prompt.iter().map(|text| text.escaped().len())).sum::<usize>() < MIN_SEGMENT_BYTES {
            return None;
        }
        let ended =
            run.tool_calls[first_call..].iter().map_while(|it| Some((it.arguments.clone(), it.result.clone()?)));
        let calls: Vec<_> = ended.collect();
        *offset = Offset { segments: number + 1, messages: run.messages.len(), calls: first_call + calls.len() };
        let (system_prompt, input, messages) = (system_prompt.clone(), input.to_vec(), messages.to_vec());
        Some(Self { number, system_prompt, input, messages, first_call, calls })
    }
}

/// The run less what its segments hold. Each call stays, without its words, so that lists and sums need no segment.
pub(super) fn abridged(run: &Run, offset: Offset) -> Run {
    let messages = run.messages[offset.messages..].to_vec();
    let mut rest = Run { system_prompt: None, input: Vec::new(), messages, ..run.clone() };
    for call in &mut rest.tool_calls[..offset.calls] {
        (call.arguments, call.result) = (Text::EMPTY, Some(Text::EMPTY));
    }
    rest
}

pub(super) fn restored(mut run: Run, mut segments: Vec<Segment>) -> Run {
    segments.sort_unstable_by_key(|segment| segment.number);
    let mut earlier = Vec::new();
    for Segment { number, system_prompt, input, messages, first_call, calls } in segments {
        if number == 0 {
            (run.system_prompt, run.input) = (system_prompt, input);
        }
        earlier.extend(messages);
        for (call, (arguments, result)) in run.tool_calls.iter_mut().skip(first_call).zip(calls) {
            (call.arguments, call.result) = (arguments, Some(result));
        }
    }
    run.messages.splice(..0, earlier);
    run
}
