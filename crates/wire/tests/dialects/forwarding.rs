//! On a model of the client's own dialect, nothing is lost or added in either direction.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};
use toolgate_wire::dialect::downstream::{ChatClient, Client, MessagesClient, ResponsesClient};

use crate::harness::{model, stream};
use crate::passage::{Passage, documents};
use crate::support::Dice;

/// The changes that the manual lists.
const ALLOWED: [&str; 9] = [
    "added request.cache_control",
    "added request.stream_options",
    "added request.stream_options.include_usage",
    "lost the chunk of counts that was not asked for",
    "changed reply.id",
    "changed reply.response.id",
    "refused file_id",
    "refused vector_store_ids",
    "refused previous_response_id",
];

/// The exchanges that the gateway does change, and why.
const CHANGED: [(&str, &str); 5] = [
    ("pai-compatible-api-with-tool-calls-without-i-fbbb06-0", "a call without an id is given one"),
    ("pai-max-completion-tokens-67355d-0", "`<think>` in the text becomes reasoning"),
    ("pai-snowflake-thinking-streaming-c343b3-0", "a stream without a finish reason is given one"),
    ("rig-tool-output-serialization-0370dc-1", "an unknown host of Mistral's models may enforce their call ids"),
    ("pai-background-mode-reasoning-vcr-2bdf24-0", "`background` is the gateway's own"),
];

fn differences(path: &str, before: &Value, after: &Value, found: &mut BTreeSet<String>) {
    match (before, after) {
        (Value::Object(before), Value::Object(after)) => {
            for (name, value) in before {
                match after.get(name) {
                    Some(kept) => differences(&format!("{path}.{name}"), value, kept, found),
                    None => _ = found.insert(format!("lost {path}.{name}")),
                }
            }
            let added = after.keys().filter(|name| !before.contains_key(*name) && *name != "toolgate");
            found.extend(added.map(|name| match name.as_str() {
                "cache_control" => "added request.cache_control".to_owned(),
                _ => format!("added {path}.{name}"),
            }));
        }
        (Value::Array(before), Value::Array(after)) if before.len() == after.len() => {
            before.iter().zip(after).for_each(|(before, after)| differences(path, before, after, found));
        }
        // A cache mark needs a block to stand on.
        (Value::String(_), Value::Array(blocks)) if blocks.iter().all(|it| it["cache_control"].is_object()) => {
            differences(path, &json!([{"type": "text", "text": before}]), after, found);
        }
        _ => found.extend((before != after).then(|| format!("changed {path}"))),
    }
}

/// All that differs between the two ends of an exchange.
fn changes<C: Client>(provider: &str, request: &Value, reply: &[u8]) -> BTreeSet<String> {
    let model = model(&format!("{provider}/{}", request["model"].as_str().unwrap()));
    let passage = match Passage::<C>::ask(&model, request) {
        Ok(passage) => passage,
        Err(refusal) => {
            let passed = refusal.message.split_once("` in `quirks.passes`").and_then(|(it, _)| it.rsplit('`').next());
            return [format!("refused {}", passed.unwrap_or(&refusal.message))].into();
        }
    };
    let mut found = BTreeSet::new();
    differences("request", request, &passage.sent, &mut found);
    let mut written = documents(reply, request["stream"] == true);
    match passage.answer(reply) {
        Ok(read) => {
            let is_unasked = request["stream_options"]["include_usage"] != true;
            if written.pop_if(|last| is_unasked && last["choices"] == json!([])).is_some() {
                found.insert("lost the chunk of counts that was not asked for".into());
            }
            differences("reply", &written.into(), &read.into(), &mut found);
        }
        Err(error) => _ = found.insert(format!("failed: {error}")),
    }
    found
}

/// The preset for a recorded host, or else `other`.
fn provider(host: &str, other: &'static str) -> &'static str {
    let presets = [
        ("azure.com", "azure"),
        ("anthropic.com", "anthropic"),
        ("api.openai.com", "openai"),
        ("mistral.ai", "mistral"),
        ("deepseek.com", "deepseek"),
        ("groq.com", "groq"),
        ("x.ai", "xai"),
        ("openrouter.ai", "openrouter"),
    ];
    presets.into_iter().find(|(end, _)| host.ends_with(end)).map_or(other, |(_, name)| name)
}

fn check_recordings<C: Client>(name: &str, other: &'static str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../../shared/recordings/{name}.jsonl"));
    let Ok(file) = std::fs::read_to_string(path) else {
        let notice = format!("skipped: ../shared/recordings/{name}.jsonl is not there\n");
        return std::io::stderr().write_all(notice.as_bytes()).unwrap();
    };
    let recordings = file.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let has_tag = |recording: &Value, tag: &str| recording["tags"].as_array().unwrap().contains(&tag.into());
    let accepted: Vec<_> = recordings.filter(|it| it["status"] == 200 && !has_tag(it, "error_in_200")).collect();
    let mut by_change = BTreeMap::<String, Vec<&str>>::new();
    for recording in &accepted {
        let [id, host, reply] = ["id", "host", "body"].map(|field| recording[field].as_str().unwrap());
        for change in changes::<C>(provider(host, other), &recording["request"], reply.as_bytes()) {
            by_change.entry(change).or_default().push(id);
        }
    }
    let counts: Vec<_> = by_change.iter().map(|(change, ids)| (change, ids.len())).collect();
    println!("{name}: {} exchanges, {counts:?}", accepted.len());
    by_change.values_mut().for_each(|ids| ids.retain(|id| CHANGED.iter().all(|(known, _)| known != id)));
    by_change.retain(|change, ids| !ids.is_empty() && !ALLOWED.contains(&change.as_str()));
    assert!(by_change.is_empty() && !accepted.is_empty(), "{by_change:#?}");
}

#[test]
fn recorded_messages() {
    check_recordings::<MessagesClient>("anthropic", "anthropic");
}

#[test]
fn recorded_chat_completions() {
    check_recordings::<ChatClient>("openai-chat", "lab");
}

#[test]
fn recorded_mistral_completions() {
    check_recordings::<ChatClient>("mistral", "mistral");
}

#[test]
fn recorded_responses() {
    check_recordings::<ResponsesClient>("openai-responses", "lab-responses");
}

/// Adds a field that nobody knows to one object in three, at any depth.
fn sprinkle(value: &mut Value, dice: &mut Dice) {
    match value {
        Value::Object(fields) => {
            fields.iter_mut().filter(|(name, _)| *name != "properties").for_each(|(_, inner)| sprinkle(inner, dice));
            if dice.below(3) == 0 {
                let unknown = [json!("é\n"), json!(1.5), json!(null), json!({"type": "text", "id": [true]})];
                fields.insert(format!("future_{}", dice.below(1000)), unknown[dice.below(unknown.len())].clone());
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| sprinkle(item, dice)),
        _ => {}
    }
}

fn check_unknown_fields<C: Client>(provider: &str, request: Value, whole: Value, events: Value) {
    let mut dice = Dice(11);
    for round in 0..200 {
        let streamed = round % 2 == 0;
        let (mut request, mut reply) = (request.clone(), if streamed { events.clone() } else { whole.clone() });
        request["stream"] = streamed.into();
        sprinkle(&mut request, &mut dice);
        sprinkle(&mut reply, &mut dice);
        let body = match reply.as_array() {
            Some(events) => {
                let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
                stream(&model("lab/any"), lines.as_bytes())
            }
            None => reply.to_string().into_bytes(),
        };
        let mut found = changes::<C>(provider, &request, &body);
        found.retain(|change| change.starts_with("refused") || !ALLOWED.contains(&change.as_str()));
        assert!(found.is_empty(), "{found:?}\n{request}\n{reply}");
    }
}

#[test]
fn unknown_fields_pass_at_every_level_of_messages() {
    let call = json!({"type": "tool_use", "id": "toolu_1", "name": "find", "input": {}});
    let request = json!({
        "model": "claude-sonnet-5", "max_tokens": 2000, "system": [{"type": "text", "text": "Be brief."}],
        "thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}, "metadata": {"user_id": "u"},
        "tools": [{"name": "find", "input_schema": {"type": "object"}}], "tool_choice": {"type": "auto"},
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Go."}, {"type": "future_block", "size": 1}]},
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}, call]},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "toolu_1", "content": [{"type": "text", "text": "4"}]},
            ]},
        ],
    });
    let (usage, text) = (json!({"input_tokens": 3, "output_tokens": 2}), json!({"type": "text", "text": "Four."}));
    let whole =
        json!({"id": "msg_1", "content": [text, {"type": "future_block"}], "stop_reason": "end_turn", "usage": usage});
    let events = json!([
        {"type": "message_start", "message": {"id": "msg_1", "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Four."}},
        {"type": "future_event"},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]);
    check_unknown_fields::<MessagesClient>("anthropic", request, whole, events);
}

#[test]
fn unknown_fields_pass_at_every_level_of_chat_completions() {
    let call = |id| json!({"index": 0, "id": id, "type": "function", "function": {"name": "find", "arguments": "{}"}});
    let request = json!({
        "model": "gpt-4.1", "seed": 4, "stop": ["END"], "response_format": {"type": "text"},
        "tools": [{"type": "function", "function": {"name": "find", "parameters": {"type": "object", "properties": {}}}}],
        "tool_choice": {"type": "function", "function": {"name": "find"}},
        "messages": [
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "Go."}, {"type": "future_part"}]},
            {"role": "assistant", "tool_calls": [call("call_1")]},
            {"role": "tool", "tool_call_id": "call_1", "content": "4"},
        ],
    });
    let (said, usage) = (json!({"tool_calls": [call("call_2")]}), json!({"prompt_tokens": 3, "completion_tokens": 2}));
    let whole = json!({"id": "c", "choices": [{"message": said, "finish_reason": "tool_calls"}], "usage": usage});
    let events = json!([
        {"id": "c", "choices": [{"delta": said}]},
        {"id": "c", "choices": [{"delta": {}, "finish_reason": "tool_calls"}], "usage": usage},
    ]);
    check_unknown_fields::<ChatClient>("openai", request, whole, events);
}

#[test]
fn unknown_fields_pass_at_every_level_of_responses() {
    let patch = json!({"type": "custom", "name": "patch", "format": {"type": "text"}});
    let request = json!({
        "model": "gpt-5.5", "store": false, "reasoning": {"effort": "low"}, "text": {"verbosity": "low"},
        "tools": [{"type": "namespace", "name": "files", "description": "Files.", "tools": [patch]}, {"type": "future_tool"}],
        "input": [
            {"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "find"}]},
            {"role": "user", "content": [{"type": "input_text", "text": "Go."}]},
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2ln"},
            {"type": "custom_tool_call", "call_id": "call_1", "namespace": "files", "name": "patch", "input": "+a"},
            {"type": "custom_tool_call_output", "call_id": "call_1", "output": [{"type": "input_text", "text": "Done."}]},
            {"type": "future_item"},
        ],
    });
    let call = json!({"type": "function_call", "id": "fc_1", "call_id": "call_2", "name": "find", "arguments": "{}"});
    let whole = json!({"id": "resp_1", "status": "completed", "output": [call], "usage": {"input_tokens": 3, "output_tokens": 2}});
    let events = json!([
        {"type": "response.created", "sequence_number": 0, "response": {"id": "resp_1", "status": "in_progress"}},
        {"type": "response.future", "sequence_number": 1},
        {"type": "response.output_item.done", "sequence_number": 2, "output_index": 0, "item": call},
        {"type": "response.completed", "sequence_number": 3, "response": whole},
    ]);
    check_unknown_fields::<ResponsesClient>("openai", request, whole, events);
}
