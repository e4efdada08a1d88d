use bytes::Bytes;
use serde_json::{Value, json};

use crate::dialect::frames::event;
use crate::dialect::turn::argument_object;
use crate::dialect::{Context, Frames, Refusal, Turn};
use crate::provider::reply::Part;

pub(super) fn whole(context: &Context, turn: &Turn) -> Value {
    message(context, turn.parts.iter().map(block).collect(), Some(stop_reason(turn)), usage(turn))
}

pub(super) fn stream(context: &Context, turn: &Turn) -> Frames {
    let mut frames = Frames::default();
    let mut early_usage = usage(turn);
    early_usage["output_tokens"] = 1.into();
    early_usage["output_tokens_details"]["thinking_tokens"] = 0.into();
    frames.open(event(json!({"type": "message_start", "message": message(context, Vec::new(), None, early_usage)})));
    frames.open(event(json!({"type": "ping"})));
    for (index, part) in turn.parts.iter().enumerate() {
        let start = |block| event(json!({"type": "content_block_start", "index": index, "content_block": block}));
        let delta = |kind: &str, field: &str, piece: &str| {
            event(json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, field: piece}}))
        };
        match part {
            Part::Text(text) => {
                frames.push(start(json!({"type": "text", "text": ""})));
                frames.deltas(text, |piece| delta("text_delta", "text", piece));
            }
            Part::Reasoning { text, redacted: false, signature } => {
                frames.push(start(json!({"type": "thinking", "thinking": "", "signature": ""})));
                frames.deltas(text, |piece| delta("thinking_delta", "thinking", piece));
                frames.push(delta("signature_delta", "signature", signature));
            }
            Part::Call { arguments, .. } => {
                let mut opening = block(part);
                opening["input"] = json!({});
                frames.push(start(opening));
                frames.push(delta("input_json_delta", "partial_json", ""));
                if arguments != "{}" {
                    frames.deltas(arguments, |piece| delta("input_json_delta", "partial_json", piece));
                }
            }
            Part::Reasoning { .. } | Part::Native(_) => frames.push(start(block(part))),
        }
        frames.push(event(json!({"type": "content_block_stop", "index": index})));
    }
    let delta = json!({"stop_reason": stop_reason(turn), "stop_sequence": null, "stop_details": null});
    frames.close(event(json!({"type": "message_delta", "delta": delta, "usage": usage(turn)})));
    frames.close(event(json!({"type": "message_stop"})));
    frames
}

pub(super) fn error(context: &Context, error: &Refusal) -> Value {
    let kind = match error.status {
        401 => "authentication_error",
        402 => "billing_error",
        403 => "permission_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        504 => "timeout_error",
        529 => "overloaded_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    json!({"type": "error", "error": {"type": kind, "message": error.message}, "request_id": format!("req_{}", context.serial)})
}

pub(super) fn error_event(context: &Context, refusal: &Refusal) -> Bytes {
    event(error(context, refusal))
}

fn message(context: &Context, content: Vec<Value>, stop_reason: Option<&str>, usage: Value) -> Value {
    json!({
        "id": format!("msg_{}", context.serial), "type": "message", "role": "assistant", "model": context.model(),
        "content": content, "stop_reason": stop_reason, "stop_sequence": null, "stop_details": null, "usage": usage,
    })
}

fn block(part: &Part) -> Value {
    match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Reasoning { redacted: true, signature, .. } => json!({"type": "redacted_thinking", "data": signature}),
        Part::Reasoning { text, signature, .. } => {
            json!({"type": "thinking", "thinking": text, "signature": signature})
        }
        Part::Call { id, name, arguments } => json!({
            "type": "tool_use", "id": id.as_deref().unwrap_or_default(), "name": name,
            "input": argument_object(arguments), "caller": {"type": "direct"},
        }),
        Part::Native(block) => block.clone(),
    }
}

fn stop_reason(turn: &Turn) -> &str {
    turn.finish_word(["end_turn", "tool_use", "max_tokens", "stop_sequence", "refusal", "refusal"])
}

fn usage(turn: &Turn) -> Value {
    json!({
        "input_tokens": turn.fresh_input(), "output_tokens": turn.usage.output,
        "cache_read_input_tokens": turn.usage.cache_read, "cache_creation_input_tokens": turn.usage.cache_write,
        "output_tokens_details": {"thinking_tokens": turn.usage.reasoning}, "service_tier": "standard",
    })
}
