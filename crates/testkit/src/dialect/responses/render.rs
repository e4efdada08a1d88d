use std::cell::Cell;

use bytes::Bytes;
use serde_json::{Value, json};

use super::read::declared;
use crate::Finish;
pub(super) use crate::dialect::chat::error;
use crate::dialect::frames::event;
use crate::dialect::turn::argument_object;
use crate::dialect::{Context, Frames, Refusal, Turn};
use crate::json::Json;
use crate::provider::reply::Part;

/// An item's id tells which response it came from, and with an `r` that the response had reasoning.
pub(crate) fn item_id(kind: &str, serial: u64, reasoned: bool, index: usize) -> String {
    format!("{kind}_fake{serial}{}{index}", if reasoned { 'r' } else { 'x' })
}

pub(super) fn whole(context: &Context, turn: &Turn) -> Value {
    let reason = turn.finish_word(["", "", "max_output_tokens", "", "", "content_filter"]);
    let mut response = response(context, if reason.is_empty() { "completed" } else { "incomplete" });
    if !reason.is_empty() {
        response["incomplete_details"] = json!({"reason": reason});
    }
    response["output"] = (0..turn.parts.len()).map(|index| item(context, turn, index)).collect();
    let usage = turn.usage;
    response["usage"] = json!({
        "input_tokens": usage.input, "output_tokens": usage.output, "total_tokens": usage.input + usage.output,
        "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
    });
    response
}

pub(super) fn stream(context: &Context, turn: &Turn) -> Frames {
    let sequence = Cell::new(0);
    let emit = |kind: &str, place: &Value, fields: Value| {
        let head = json!({"type": format!("response.{kind}"), "sequence_number": sequence.replace(sequence.get() + 1)});
        event(head.entries().chain(place.entries()).chain(fields.entries()).map(|(k, v)| (k, v.clone())).collect())
    };
    let mut frames = Frames::default();
    for kind in ["created", "in_progress"] {
        frames.open(emit(kind, &Value::Null, json!({"response": response(context, "in_progress")})));
    }
    for (index, part) in turn.parts.iter().enumerate() {
        let done = item(context, turn, index);
        let outer = json!({"output_index": index});
        let mut place = json!({"item_id": done["id"], "output_index": index});
        frames.push(emit("output_item.added", &outer, json!({"item": unfinished(part, done.clone())})));
        match part {
            Part::Text(text) => {
                let content = &done["content"][0];
                let (kind, field) = (content["type"].text(), if content.has("text") { "text" } else { "refusal" });
                let mut blank = content.clone();
                blank[field] = "".into();
                place["content_index"] = 0.into();
                frames.push(emit("content_part.added", &place, json!({"part": blank})));
                frames.deltas(text, |piece| emit(&format!("{kind}.delta"), &place, json!({"delta": piece})));
                frames.push(emit(&format!("{kind}.done"), &place, json!({field: text})));
                frames.push(emit("content_part.done", &place, json!({"part": content})));
            }
            Part::Reasoning { text, .. } if !text.is_empty() => {
                place["summary_index"] = 0.into();
                let blank = json!({"part": {"type": "summary_text", "text": ""}});
                frames.push(emit("reasoning_summary_part.added", &place, blank));
                frames.deltas(text, |piece| emit("reasoning_summary_text.delta", &place, json!({"delta": piece})));
                frames.push(emit("reasoning_summary_text.done", &place, json!({"text": text})));
                frames.push(emit("reasoning_summary_part.done", &place, json!({"part": done["summary"][0]})));
            }
            Part::Call { .. } if done.has("input") => {
                let input = done["input"].text();
                frames.deltas(input, |piece| emit("custom_tool_call_input.delta", &place, json!({"delta": piece})));
                frames.push(emit("custom_tool_call_input.done", &place, json!({"input": input})));
            }
            Part::Call { arguments, .. } => {
                frames
                    .deltas(arguments, |piece| emit("function_call_arguments.delta", &place, json!({"delta": piece})));
                frames.push(emit("function_call_arguments.done", &place, json!({"arguments": arguments})));
            }
            Part::Reasoning { .. } | Part::Native(_) => {}
        }
        frames.push(emit("output_item.done", &outer, json!({"item": done})));
    }
    let response = whole(context, turn);
    frames.close(emit(response["status"].text(), &Value::Null, json!({"response": response})));
    frames
}

pub(super) fn error_event(context: &Context, refusal: &Refusal) -> Bytes {
    let code = &error(context, refusal)["error"]["code"];
    event(json!({"type": "error", "code": code, "message": refusal.message, "param": null}))
}

pub(crate) fn failed(context: &Context, error: &Value) -> Value {
    let mut response = response(context, "failed");
    response["error"] = error["error"].clone();
    response
}

fn response(context: &Context, status: &str) -> Value {
    json!({
        "id": format!("resp_{}", context.serial), "object": "response", "created_at": 1_798_761_600, "status": status,
        "model": context.model(), "error": null, "incomplete_details": null, "output": [], "usage": null,
        "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
    })
}

fn item(context: &Context, turn: &Turn, index: usize) -> Value {
    let reasoned = turn.parts[..=index].iter().any(|part| matches!(part, Part::Reasoning { .. }));
    let id = |kind| item_id(kind, context.serial, reasoned, index);
    let cut = turn.finish == Finish::MaxTokens && index + 1 == turn.parts.len();
    let status = if cut { "incomplete" } else { "completed" };
    match &turn.parts[index] {
        Part::Text(text) => {
            let content = match turn.finish {
                Finish::Refusal => json!({"type": "refusal", "refusal": text}),
                _ => json!({"type": "output_text", "text": text, "annotations": []}),
            };
            let phase = if turn.finish == Finish::ToolUse { "commentary" } else { "final_answer" };
            json!({"id": id("msg"), "type": "message", "role": "assistant", "status": status, "phase": phase, "content": [content]})
        }
        Part::Reasoning { text, signature, .. } => {
            let summary = if text.is_empty() { json!([]) } else { json!([{"type": "summary_text", "text": text}]) };
            json!({"id": id("rs"), "type": "reasoning", "summary": summary, "encrypted_content": signature})
        }
        Part::Call { id: call_id, name, arguments } => {
            let declaration = declared(context.body).find(|(_, tool)| tool["name"] == *name);
            let mut call = match declaration.filter(|(_, tool)| tool["type"] == "custom") {
                Some(_) => {
                    json!({"id": id("ctc"), "type": "custom_tool_call", "input": argument_object(arguments)["input"]})
                }
                None => json!({"id": id("fc"), "type": "function_call", "arguments": arguments}),
            };
            (call["status"], call["name"]) = (status.into(), name.as_str().into());
            call["call_id"] = call_id.as_deref().unwrap_or_default().into();
            if let Some((namespace, _)) = declaration.filter(|(namespace, _)| namespace.is_string()) {
                call["namespace"] = namespace.clone();
            }
            call
        }
        Part::Native(item) => item.clone(),
    }
}

/// The item as it is first announced. Its encrypted content is only partial, as the real one may be.
fn unfinished(part: &Part, mut item: Value) -> Value {
    let blanks = match part {
        Part::Text(_) => json!({"status": "in_progress", "content": []}),
        Part::Reasoning { signature, .. } => json!({"summary": [], "encrypted_content": signature[..8]}),
        Part::Call { .. } if item.has("input") => json!({"status": "in_progress", "input": ""}),
        Part::Call { .. } => json!({"status": "in_progress", "arguments": ""}),
        Part::Native(_) => Value::Null,
    };
    blanks.entries().for_each(|(field, blank)| item[field] = blank.clone());
    item
}
