use bytes::Bytes;
use serde_json::{Value, json};

use crate::dialect::turn::argument_object;
use crate::dialect::{Context, Frames, Refusal, Turn};
use crate::json::Json;
use crate::provider::reply::Part;

pub(super) fn whole(context: &Context, turn: &Turn) -> Value {
    let (mut parts, unplaced) = parts(turn);
    if let (Some(last), Some(signature)) = (parts.last_mut(), unplaced) {
        last["thoughtSignature"] = signature.into();
    }
    response(context, turn, parts, true)
}

pub(super) fn stream(context: &Context, turn: &Turn) -> Frames {
    let chunk = |part: Value, last| frame(&response(context, turn, vec![part], last));
    let (parts, unplaced) = parts(turn);
    let mut frames = Frames::default();
    for part in parts {
        if !part.has("text") {
            frames.delta(chunk(part, false));
            continue;
        }
        frames.deltas(part["text"].text(), |text| {
            let mut piece = part.clone();
            piece["text"] = text.into();
            chunk(piece, false)
        });
    }
    let last = unplaced.map_or(json!({"text": ""}), |signature| json!({"text": "", "thoughtSignature": signature}));
    frames.close(chunk(last, true));
    frames
}

pub(super) fn error(_: &Context, error: &Refusal) -> Value {
    let status = match error.status {
        401 => "UNAUTHENTICATED",
        403 => "PERMISSION_DENIED",
        404 => "NOT_FOUND",
        429 => "RESOURCE_EXHAUSTED",
        503 => "UNAVAILABLE",
        504 => "DEADLINE_EXCEEDED",
        500.. => "INTERNAL",
        _ => "INVALID_ARGUMENT",
    };
    let mut body = json!({"error": {"code": error.status, "message": error.message, "status": status}});
    if let Some(reason) = error.code {
        body["error"]["details"] = json!([{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason}]);
    }
    body
}

pub(super) fn error_event(context: &Context, refusal: &Refusal) -> Bytes {
    frame(&error(context, refusal))
}

fn frame(value: &Value) -> Bytes {
    format!("data: {value}\r\n\r\n").into()
}

/// The parts, with the signature on the first call; or, where there is no call, with the signature beside them.
fn parts(turn: &Turn) -> (Vec<Value>, Option<&str>) {
    let mut signature = turn.signature.as_deref();
    let parts = turn.parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(json!({"text": text})),
        Part::Reasoning { text, .. } => (!text.is_empty()).then(|| json!({"text": text, "thought": true})),
        Part::Call { id, name, arguments } => {
            let mut part = json!({"functionCall": {"name": name, "args": argument_object(arguments)}});
            if let Some(id) = id {
                part["functionCall"]["id"] = id.as_str().into();
            }
            if let Some(signature) = signature.take() {
                part["thoughtSignature"] = signature.into();
            }
            Some(part)
        }
        Part::Native(part) => Some(part.clone()),
    });
    (parts.collect(), signature)
}

fn response(context: &Context, turn: &Turn, parts: Vec<Value>, last: bool) -> Value {
    let usage = turn.usage;
    let mut candidate = json!({"content": {"role": "model", "parts": parts}, "index": 0});
    let mut counts = json!({"promptTokenCount": usage.input, "totalTokenCount": usage.input});
    if last {
        candidate["finishReason"] =
            turn.finish_word(["STOP", "STOP", "MAX_TOKENS", "STOP", "PROHIBITED_CONTENT", "SAFETY"]).into();
        counts["totalTokenCount"] = (usage.input + usage.output).into();
        let more = [
            ("candidatesTokenCount", turn.visible_output()),
            ("thoughtsTokenCount", usage.reasoning),
            ("cachedContentTokenCount", usage.cache_read),
        ];
        more.into_iter().filter(|(_, count)| *count > 0).for_each(|(field, count)| counts[field] = count.into());
    }
    json!({
        "candidates": [candidate], "usageMetadata": counts,
        "modelVersion": context.model(), "responseId": format!("response-{}", context.serial),
    })
}
