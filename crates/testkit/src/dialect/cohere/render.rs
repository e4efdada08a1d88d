use bytes::Bytes;
use serde_json::{Value, json};

use crate::dialect::chat::call;
use crate::dialect::frames::{DONE, event};
use crate::dialect::{Context, Frames, Refusal, Turn};
use crate::provider::reply::Part;

pub(super) fn whole(context: &Context, turn: &Turn) -> Value {
    let (mut content, mut calls, mut plan) = (Vec::new(), Vec::new(), String::new());
    for part in &turn.parts {
        match part {
            Part::Text(text) if has_calls(turn) => plan += text,
            Part::Text(text) => content.push(json!({"type": "text", "text": text})),
            Part::Reasoning { text, .. } => content.push(json!({"type": "thinking", "thinking": text})),
            Part::Call { id, name, arguments } => calls.push(call(id, name, arguments)),
            Part::Native(_) => {}
        }
    }
    let fields = [
        ("role", json!("assistant")),
        ("content", content.into()),
        ("tool_plan", plan.into()),
        ("tool_calls", calls.into()),
    ];
    let message: Value = fields.into_iter().filter(|(_, value)| *value != json!([]) && value != "").collect();
    json!({"id": id(context), "message": message, "finish_reason": finish_reason(turn), "usage": usage(turn)})
}

pub(super) fn stream(context: &Context, turn: &Turn) -> Frames {
    let emit = |kind: &str, index: usize, message: Value| {
        event(json!({"type": kind, "index": index, "delta": {"message": message}}))
    };
    let mut frames = Frames::default();
    let blank = json!({"role": "assistant", "content": [], "tool_plan": "", "tool_calls": [], "citations": []});
    frames.open(event(json!({"type": "message-start", "id": id(context), "delta": {"message": blank}})));
    let (mut blocks, mut calls) = (0, 0);
    for part in &turn.parts {
        match part {
            Part::Text(text) if has_calls(turn) => frames.deltas(text, |piece| {
                event(json!({"type": "tool-plan-delta", "delta": {"message": {"tool_plan": piece}}}))
            }),
            Part::Text(text) | Part::Reasoning { text, .. } => {
                let kind = if matches!(part, Part::Text(_)) { "text" } else { "thinking" };
                frames.push(emit("content-start", blocks, json!({"content": {"type": kind, kind: ""}})));
                frames.deltas(text, |piece| emit("content-delta", blocks, json!({"content": {kind: piece}})));
                frames.push(event(json!({"type": "content-end", "index": blocks})));
                blocks += 1;
            }
            Part::Call { id, name, arguments } => {
                frames.push(emit("tool-call-start", calls, json!({"tool_calls": call(id, name, "")})));
                frames.deltas(arguments, |piece| {
                    emit("tool-call-delta", calls, json!({"tool_calls": {"function": {"arguments": piece}}}))
                });
                frames.push(event(json!({"type": "tool-call-end", "index": calls})));
                calls += 1;
            }
            Part::Native(_) => {}
        }
    }
    frames.close(event(
        json!({"type": "message-end", "delta": {"finish_reason": finish_reason(turn), "usage": usage(turn)}}),
    ));
    frames.close(DONE);
    frames
}

pub(super) fn error(context: &Context, error: &Refusal) -> Value {
    json!({"id": id(context), "message": error.message})
}

pub(super) fn error_event(_: &Context, refusal: &Refusal) -> Bytes {
    event(json!({"type": "message-end", "delta": {"finish_reason": "ERROR", "error": refusal.message}}))
}

fn id(context: &Context) -> String {
    format!("00000000-0000-4000-8000-{:012}", context.serial)
}

/// Text beside calls is the tool plan.
fn has_calls(turn: &Turn) -> bool {
    turn.parts.iter().any(|part| matches!(part, Part::Call { .. }))
}

fn finish_reason(turn: &Turn) -> &str {
    turn.finish_word(["COMPLETE", "TOOL_CALL", "MAX_TOKENS", "STOP_SEQUENCE", "COMPLETE", "ERROR"])
}

fn usage(turn: &Turn) -> Value {
    let usage = turn.usage;
    json!({
        "billed_units": {"input_tokens": usage.input, "output_tokens": usage.output},
        "tokens": {"input_tokens": usage.input, "output_tokens": usage.output, "reasoning_tokens": usage.reasoning},
        "cached_tokens": usage.cache_read,
    })
}
