use bytes::{BufMut, Bytes};
use serde_json::{Value, json};

use crate::dialect::turn::argument_object;
use crate::dialect::{Context, Frames, Refusal, Turn};
use crate::provider::reply::Part;

pub(super) fn whole(_: &Context, turn: &Turn) -> Value {
    let block = |part: &Part| match part {
        Part::Text(text) => json!({"text": text}),
        Part::Reasoning { redacted: true, signature, .. } => {
            json!({"reasoningContent": {"redactedContent": signature}})
        }
        Part::Reasoning { text, signature, .. } => {
            json!({"reasoningContent": {"reasoningText": {"text": text, "signature": signature}}})
        }
        Part::Call { id, name, arguments } => json!({"toolUse": {
            "toolUseId": id.as_deref().unwrap_or_default(), "name": name, "input": argument_object(arguments),
        }}),
        Part::Native(block) => block.clone(),
    };
    json!({
        "output": {"message": {"role": "assistant", "content": turn.parts.iter().map(block).collect::<Value>()}},
        "stopReason": stop_reason(turn), "usage": usage(turn), "metrics": {"latencyMs": 1},
    })
}

pub(super) fn stream(_: &Context, turn: &Turn) -> Frames {
    let mut frames = Frames::default();
    frames.open(event("messageStart", json!({"role": "assistant"})));
    for (index, part) in turn.parts.iter().enumerate() {
        let delta = |delta: Value| event("contentBlockDelta", json!({"contentBlockIndex": index, "delta": delta}));
        let thought = |field: &str, piece: &str| delta(json!({"reasoningContent": {field: piece}}));
        match part {
            Part::Text(text) => frames.deltas(text, |piece| delta(json!({"text": piece}))),
            Part::Reasoning { redacted: true, signature, .. } => frames.push(thought("redactedContent", signature)),
            Part::Reasoning { text, signature, .. } => {
                frames.deltas(text, |piece| thought("text", piece));
                frames.push(thought("signature", signature));
            }
            Part::Call { id, name, arguments } => {
                let start = json!({"toolUse": {"toolUseId": id.as_deref().unwrap_or_default(), "name": name}});
                frames.push(event("contentBlockStart", json!({"contentBlockIndex": index, "start": start})));
                frames.deltas(arguments, |piece| delta(json!({"toolUse": {"input": piece}})));
            }
            Part::Native(_) => continue,
        }
        frames.push(event("contentBlockStop", json!({"contentBlockIndex": index})));
    }
    frames.close(event("messageStop", json!({"stopReason": stop_reason(turn)})));
    frames.close(event("metadata", json!({"usage": usage(turn), "metrics": {"latencyMs": 1}})));
    frames
}

pub(crate) fn exception(status: u16) -> &'static str {
    match status {
        401 | 403 => "AccessDeniedException",
        404 => "ResourceNotFoundException",
        408 => "ModelTimeoutException",
        424 => "ModelErrorException",
        429 => "ThrottlingException",
        503 | 529 => "ServiceUnavailableException",
        500.. => "InternalServerException",
        _ => "ValidationException",
    }
}

pub(super) fn error(_: &Context, error: &Refusal) -> Value {
    json!({"message": error.message})
}

pub(super) fn error_event(context: &Context, refusal: &Refusal) -> Bytes {
    let (first, rest) = exception(refusal.status).split_at(1);
    frame("exception", &(first.to_lowercase() + rest), &error(context, refusal))
}

fn event(name: &str, mut payload: Value) -> Bytes {
    // The real service pads every event.
    payload["p"] = "abcd".into();
    frame("event", name, &payload)
}

/// One message of AWS's event stream: two lengths, a checksum, string headers, the payload and a checksum of it all.
fn frame(kind: &str, name: &str, payload: &Value) -> Bytes {
    const STRING: u8 = 7;
    let mut headers = Vec::new();
    for (key, value) in
        [(&*format!(":{kind}-type"), name), (":content-type", "application/json"), (":message-type", kind)]
    {
        headers.put_u8(key.len() as u8);
        headers.put_slice(key.as_bytes());
        headers.put_u8(STRING);
        headers.put_u16(value.len() as u16);
        headers.put_slice(value.as_bytes());
    }
    let payload = payload.to_string();
    let mut frame = Vec::new();
    frame.put_u32((16 + headers.len() + payload.len()) as u32);
    frame.put_u32(headers.len() as u32);
    frame.put_u32(crc32fast::hash(&frame));
    frame.put_slice(&headers);
    frame.put_slice(payload.as_bytes());
    frame.put_u32(crc32fast::hash(&frame));
    frame.into()
}

fn stop_reason(turn: &Turn) -> &str {
    turn.finish_word(["end_turn", "tool_use", "max_tokens", "stop_sequence", "content_filtered", "content_filtered"])
}

fn usage(turn: &Turn) -> Value {
    let usage = turn.usage;
    json!({
        "inputTokens": turn.fresh_input(), "outputTokens": usage.output, "totalTokens": usage.input + usage.output,
        "cacheReadInputTokens": usage.cache_read, "cacheWriteInputTokens": usage.cache_write,
    })
}
