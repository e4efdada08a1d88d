use bytes::Bytes;
use serde_json::{Value, json};

use crate::dialect::frames::{DONE, data};
use crate::dialect::{Context, Frames, Refusal, Turn};
use crate::json::{Json, blocks};
use crate::provider::reply::Part;
use crate::{Finish, Host};

pub(super) fn whole(context: &Context, turn: &Turn) -> Value {
    let mut message = json!({"role": "assistant", "content": null});
    for part in &turn.parts {
        let addition = match part {
            Part::Text(text) => json!({text_field(turn): text}),
            Part::Reasoning { text, signature, .. } => reasoning(context.host, text, signature),
            Part::Call { id, name, arguments } => json!({"tool_calls": [call(id, name, arguments)]}),
            Part::Native(_) => continue,
        };
        for (field, more) in addition.entries() {
            message[field] = match (&message[field], more) {
                (Value::Null, _) => more.clone(),
                (Value::String(before), Value::String(more)) => format!("{before}{more}").into(),
                (before, _) => [blocks(before), blocks(more)].concat().into(),
            };
        }
    }
    let choice = json!({"index": 0, "message": message, "finish_reason": finish_reason(turn)});
    let mut body = envelope(context, "chat.completion", json!([choice]));
    body["usage"] = usage(context.host, turn);
    body
}

pub(super) fn stream(context: &Context, turn: &Turn) -> Frames {
    let host = context.host;
    let chunk = |delta: Value, finish: Option<&str>| {
        envelope(context, "chat.completion.chunk", json!([{"index": 0, "delta": delta, "finish_reason": finish}]))
    };
    let delta = |delta| data(chunk(delta, None));
    let mut frames = Frames::default();
    if host == Host::OpenRouter {
        frames.open(Bytes::from_static(b": OPENROUTER PROCESSING\n\n"));
    }
    frames.open(delta(json!({"role": "assistant", "content": ""})));
    let mut index = 0;
    for part in &turn.parts {
        match part {
            Part::Text(text) => frames.deltas(text, |piece| delta(json!({text_field(turn): piece}))),
            Part::Reasoning { text, signature, .. } if host != Host::OpenAiChat => {
                frames.deltas(text, |piece| delta(reasoning(host, piece, "")));
                if !signature.is_empty() {
                    frames.push(delta(reasoning(host, "", signature)));
                }
            }
            Part::Call { id, name, arguments } => {
                let at_once = matches!(host, Host::Mistral | Host::Groq | Host::Ollama);
                let mut opening = call(id, name, if at_once { arguments } else { "" });
                opening["index"] = index.into();
                let opening = delta(json!({"tool_calls": [opening]}));
                if at_once {
                    frames.delta(opening);
                } else {
                    frames.push(opening);
                    frames.deltas(arguments, |piece| {
                        delta(json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}))
                    });
                }
                index += 1;
            }
            Part::Reasoning { .. } | Part::Native(_) => {}
        }
    }

    let mut last = chunk(json!({}), Some(finish_reason(turn)));
    match host {
        Host::Mistral | Host::DeepSeek | Host::OpenRouter => last["usage"] = usage(host, turn),
        Host::Groq => last["x_groq"] = json!({"usage": usage(host, turn)}),
        _ => {}
    }
    let asked = context.body["stream_options"]["include_usage"] == true && !last.has("usage");
    frames.close(data(last));
    if asked {
        let mut totals = envelope(context, "chat.completion.chunk", json!([]));
        totals["usage"] = usage(host, turn);
        frames.close(data(totals));
    }
    frames.close(DONE);
    frames
}

pub(crate) fn error(context: &Context, error: &Refusal) -> Value {
    let Refusal { status, message, code } = error;
    let (kind, usual_code) = match status {
        401 => ("invalid_request_error", Some("invalid_api_key")),
        429 => ("rate_limit_error", Some("rate_limit_exceeded")),
        500.. => ("server_error", Some("server_error")),
        _ => ("invalid_request_error", None),
    };
    match context.host {
        Host::Mistral if *status == 401 => json!({"detail": message}),
        Host::Mistral => json!({
            "object": "error", "message": message, "type": kind, "param": null, "code": code, "raw_status_code": status,
        }),
        Host::OpenRouter => json!({"error": {"code": status, "message": message}}),
        Host::LlamaCpp => json!({"error": {"code": status, "message": message, "type": kind}}),
        Host::Xai if *status == 400 => json!({"code": "invalid-argument", "error": message}),
        _ => json!({"error": {"message": message, "type": kind, "param": null, "code": code.or(usual_code)}}),
    }
}

pub(super) fn error_event(context: &Context, refusal: &Refusal) -> Bytes {
    data(error(context, refusal))
}

pub(crate) fn call(id: &Option<String>, name: &str, arguments: &str) -> Value {
    let mut call = json!({"type": "function", "function": {"name": name, "arguments": arguments}});
    if let Some(id) = id {
        call["id"] = id.as_str().into();
    }
    call
}

fn envelope(context: &Context, object: &str, choices: Value) -> Value {
    let id = format!("chatcmpl-{}", context.serial);
    json!({"id": id, "object": object, "created": 1_798_761_600, "model": context.model(), "choices": choices})
}

/// The message fields in which this host shows reasoning.
fn reasoning(host: Host, text: &str, signature: &str) -> Value {
    match host {
        Host::OpenAiChat | Host::OpenAiResponses | Host::Azure => json!({}),
        Host::Mistral => json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}),
        Host::OpenRouter => {
            let mut detail =
                json!({"type": "reasoning.text", "text": text, "format": "anthropic-claude-v1", "index": 0});
            if !signature.is_empty() {
                detail["signature"] = signature.into();
            }
            json!({"reasoning": text, "reasoning_details": [detail]})
        }
        Host::Groq | Host::Ollama | Host::Vllm | Host::Together => json!({"reasoning": text}),
        _ => json!({"reasoning_content": text}),
    }
}

fn text_field(turn: &Turn) -> &'static str {
    if turn.finish == Finish::Refusal { "refusal" } else { "content" }
}

fn finish_reason(turn: &Turn) -> &str {
    turn.finish_word(["stop", "tool_calls", "length", "stop", "stop", "content_filter"])
}

fn usage(host: Host, turn: &Turn) -> Value {
    let counts = turn.usage;
    let mut usage = json!({
        "prompt_tokens": counts.input,
        "completion_tokens": if host == Host::Xai { turn.visible_output() } else { counts.output },
        "total_tokens": counts.input + counts.output,
        "prompt_tokens_details": {"cached_tokens": counts.cache_read},
    });
    if host != Host::Mistral {
        usage["prompt_tokens_details"]["cache_write_tokens"] = counts.cache_write.into();
        usage["completion_tokens_details"] = json!({"reasoning_tokens": counts.reasoning});
    }
    if host == Host::DeepSeek {
        usage["prompt_cache_hit_tokens"] = counts.cache_read.into();
        usage["prompt_cache_miss_tokens"] = counts.input.saturating_sub(counts.cache_read).into();
    }
    usage
}
