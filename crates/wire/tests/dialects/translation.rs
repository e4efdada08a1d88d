//! What each dialect makes of the others. Run with `INSTA_UPDATE=always` to accept a change, and read its diff.

use std::fmt::Write;

use serde_json::{Value, json};
use toolgate_wire::dialect::downstream::{ChatClient, Client, MessagesClient, ResponsesClient};

use crate::harness::{model, stream};
use crate::passage::Passage;
use crate::support::{call, result, sent, user};

/// A model of each dialect, and a stream of its.
const MODELS: [(&str, &str); 6] = [
    ("anthropic/claude-sonnet-5", include_str!("samples/anthropic.jsonl")),
    ("lab/any", include_str!("samples/openai-chat.jsonl")),
    ("lab-responses/any", include_str!("samples/openai-responses.jsonl")),
    ("google/gemini-3.8-flash", include_str!("samples/gemini.jsonl")),
    ("bedrock/global.anthropic.claude-sonnet-5", include_str!("samples/bedrock.jsonl")),
    ("cohere/command-a-03-2025", include_str!("samples/cohere.jsonl")),
];

/// One line for each member, or for each entry of a member that is a list.
fn lines(body: &Value) -> String {
    let member = |(name, value): (&String, &Value)| match value.as_array() {
        Some(entries) => entries.iter().map(|entry| format!("{name}[]: {entry}\n")).collect(),
        None => format!("{name}: {value}\n"),
    };
    body.as_object().unwrap().iter().map(member).collect()
}

fn on_each_model<C: Client>(request: &Value, own: &str) -> String {
    let mut shown = String::new();
    for (name, _) in MODELS.into_iter().filter(|(name, _)| *name != own) {
        let model = model(name);
        let passage = Passage::<C>::ask(&model, request).unwrap();
        write!(shown, "\n# {name}\n{}", lines(&passage.sent)).unwrap();
        passage.warnings.iter().for_each(|it| writeln!(shown, "! {}: {}", &*it.reason, it.message).unwrap());
    }
    shown
}

fn from_each_model<C: Client>(request: &Value, own: &str) -> String {
    let mut shown = String::new();
    for (name, events) in MODELS.into_iter().filter(|(name, _)| *name != own) {
        let model = model(name);
        let (_whole, events) = events.split_once('\n').unwrap();
        let read = Passage::<C>::ask(&model, request).unwrap().answer(&stream(&model, events.as_bytes())).unwrap();
        writeln!(shown, "\n# {name}").unwrap();
        // The response object is the same but for its output, and long.
        let is_repeat = |event: &&Value| event["response"].is_object() && name != MODELS[0].0;
        read.iter().filter(|event| !is_repeat(event)).for_each(|event| writeln!(shown, "{event}").unwrap());
    }
    shown
}

fn function(name: &str) -> Value {
    json!({"type": "function", "name": name, "parameters": {"type": "object", "properties": {"q": {"type": "string"}}}})
}

/// It has each kind of tool that a coding agent runs itself.
fn agent_request() -> Value {
    let deferred = |name| {
        let mut tool = function(name);
        tool["defer_loading"] = true.into();
        tool
    };
    let patch = json!({"type": "custom", "name": "patch", "description": "Edits files.",
        "format": {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"}});
    json!({
        "model": "any", "store": false, "prompt_cache_key": "session", "client_metadata": {"window": "1"},
        "tools": [
            patch, deferred("unloaded"), {"type": "web_search"},
            {"type": "tool_search", "execution": "client", "description": "Finds tools.", "parameters": function("")["parameters"]},
        ],
        "input": [
            {"type": "additional_tools", "role": "developer", "tools": [
                {"type": "namespace", "name": "clock", "description": "Time.", "tools": [function("now")]},
            ]},
            {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "Be brief."}]},
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Mend it."}]},
            {"type": "tool_search_call", "call_id": "call_1", "execution": "client", "arguments": {"q": "mail"}},
            {"type": "tool_search_output", "call_id": "call_1", "execution": "client", "tools": [
                {"type": "namespace", "name": "mail", "description": "Mail.", "tools": [deferred("send")]},
            ]},
            {"type": "function_call", "call_id": "call_2", "namespace": "clock", "name": "now", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "call_2", "output": "Noon."},
            {"type": "custom_tool_call", "call_id": "call_3", "name": "patch", "input": "+\"a\"\n"},
            {"type": "custom_tool_call_output", "call_id": "call_3", "output": "Done."},
        ],
    })
}

#[test]
fn responses_requests() {
    insta::assert_snapshot!(on_each_model::<ResponsesClient>(&agent_request(), "lab-responses/any"));
}

#[test]
fn messages_requests() {
    let schema = &function("")["parameters"];
    let request = json!({
        "model": "any", "max_tokens": 4000, "thinking": {"type": "adaptive"}, "output_config": {"effort": "low"},
        "context_management": {"edits": []}, "stop_sequences": ["END"],
        "system": [{"type": "text", "text": "x-anthropic-billing-header: cch=1;"}, {"type": "text", "text": "Be brief."}],
        "tools": [
            {"name": "search", "input_schema": schema},
            {"name": "loaded", "input_schema": schema, "defer_loading": true},
            {"name": "unloaded", "input_schema": schema, "defer_loading": true},
        ],
        "messages": [
            {"role": "user", "content": "Mend it."},
            {"role": "system", "content": "It is noon."},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "toolu_1", "name": "search", "input": {"q": "a"}}]},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "toolu_1", "content": [{"type": "tool_reference", "tool_name": "loaded"}]},
            ]},
        ],
    });
    insta::assert_snapshot!(on_each_model::<MessagesClient>(&request, "anthropic/claude-sonnet-5"));
}

#[test]
fn chat_requests() {
    let request = json!({
        "model": "any", "max_tokens": 500, "seed": 4, "stop": "END", "parallel_tool_calls": false,
        "tools": [
            {"type": "function", "function": {"name": "find", "parameters": function("")["parameters"]}},
            {"type": "custom", "custom": {"name": "patch"}},
        ],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "name": "Ann", "content": "Mend it."},
            {"role": "assistant", "tool_calls": [{"id": "call_1", "type": "custom", "custom": {"name": "patch", "input": "+a"}}]},
            {"role": "tool", "tool_call_id": "call_1", "content": "Done."},
        ],
    });
    insta::assert_snapshot!(on_each_model::<ChatClient>(&request, "lab/any"));
}

#[test]
fn responses_streams() {
    let request = json!({"model": "any", "stream": true, "input": "Go."});
    insta::assert_snapshot!(from_each_model::<ResponsesClient>(&request, "lab-responses/any"));
}

#[test]
fn messages_streams() {
    let request =
        json!({"model": "any", "stream": true, "max_tokens": 99, "messages": [{"role": "user", "content": "Go."}]});
    insta::assert_snapshot!(from_each_model::<MessagesClient>(&request, "anthropic/claude-sonnet-5"));
}

#[test]
fn chat_streams() {
    let request = json!({"model": "any", "stream": true, "messages": [{"role": "user", "content": "Go."}]});
    insta::assert_snapshot!(from_each_model::<ChatClient>(&request, "lab/any"));
}

#[test]
fn a_result_that_is_still_running() {
    let mut running = result("a", "");
    running["result"]["status"] = "running".into();
    let tools = json!([{"name": "find"}]);
    let waiting = json!({"tools": tools, "messages": [user("Go."), call("a"), running]});
    let said = json!({"type": "content", "value": "It has begun."});
    let finished = json!({"tools": tools, "messages": [user("Go."), call("a"), running, said, result("a", "Found.")]});
    let names = MODELS.map(|(name, _)| name).into_iter().chain(["openai/gpt-6.3-astra"]);
    let show = |name| format!("\n# {name}\n{}then\n{}", lines(&sent(name, &waiting)), lines(&sent(name, &finished)));
    insta::assert_snapshot!(names.map(show).collect::<String>());
}

#[test]
fn calls_come_back_as_the_client_declared_its_tools() {
    let model = model("lab/any");
    let passage = Passage::<ResponsesClient>::ask(&model, &agent_request()).unwrap();
    let declared = passage.sent["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]["name"]);
    let calls = declared.enumerate().map(|(index, name)| {
        let arguments = if name == "patch" { json!({"input": "+\"b\"\n"}) } else { json!({"q": "b"}) };
        json!({"id": format!("new_{index}"), "function": {"name": name, "arguments": arguments.to_string()}})
    });
    let reply =
        json!({"choices": [{"message": {"tool_calls": calls.collect::<Value>()}, "finish_reason": "tool_calls"}]});
    let read = passage.answer(reply.to_string().as_bytes()).unwrap();
    insta::assert_snapshot!(lines(&json!({"output": read[0]["output"]})));
}

#[test]
fn a_hosted_tool_that_is_forced_or_alone_is_refused_elsewhere() {
    let model = model("lab/any");
    let search = json!({"type": "web_search"});
    for (tools, choice) in [(json!([search]), json!("auto")), (json!([search, function("find")]), search.clone())] {
        let request = json!({"model": "any", "input": "Go.", "tools": tools, "tool_choice": choice});
        let refusal = Passage::<ResponsesClient>::ask(&model, &request).err().unwrap();
        assert!(refusal.code == 422 && refusal.message.starts_with("`tool"), "{refusal}");
    }
}
