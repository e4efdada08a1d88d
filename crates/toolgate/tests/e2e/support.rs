//! What the end-to-end tests share.

use serde_json::{Value, json};
use toolgate_testkit::{FakeProvider, Gateway, Host};

pub const BINARY: &str = env!("CARGO_BIN_EXE_toolgate");

/// The binary, not yet started, with no provider.
pub fn gateway() -> toolgate_testkit::GatewayBuilder {
    toolgate_testkit::Gateway::builder(BINARY)
}

/// A fake for each host, and one gateway in front of them all.
pub async fn gateway_with(hosts: &[Host]) -> (Gateway, Vec<Upstream>) {
    let mut builder = gateway();
    let mut upstreams = Vec::new();
    for host in hosts {
        let fake = FakeProvider::start(*host).await;
        builder = builder.provider(&fake);
        upstreams.push(Upstream { model: fake.model(), fake });
    }
    (builder.dev().start().await, upstreams)
}

pub struct Upstream {
    pub fake: FakeProvider,
    pub model: String,
}

pub fn user(text: &str) -> Value {
    json!({"type": "user", "value": text})
}

pub fn call(id: &str, name: &str, arguments: impl ToString) -> Value {
    json!({"type": "toolCall", "call": {"id": id, "name": name, "arguments": arguments.to_string()}})
}

pub fn result(id: &str, content: &str) -> Value {
    json!({"type": "toolResult", "result": {"id": id, "content": content}})
}

/// A tool with one required string.
pub fn tool(name: &str, property: &str) -> Value {
    json!({"name": name, "parameters": {"type": "object", "properties": {property: {"type": "string"}}, "required": [property]}})
}

/// `base` with the fields of `more`.
pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}"))
}

pub fn calls_in(reply: &Value) -> Vec<&Value> {
    list(&reply["messages"]).iter().filter_map(|message| message.get("call")).collect()
}

pub fn text_of(reply: &Value) -> String {
    let contents = list(&reply["messages"]).iter().filter(|message| message["type"] == "content");
    contents.map(|message| message["value"].as_str().unwrap()).collect()
}

pub fn warns(reply: &Value, reason: &str) -> bool {
    list(&reply["warnings"]).iter().any(|warning| warning["reason"] == reason)
}

/// The reply or the error, whole or streamed. Of a stream it checks the frame, and that its parts add up to its reply.
pub async fn outcome(gateway: &Gateway, path: &str, body: Value, stream: bool) -> Value {
    let response = gateway.post(path, with(body, json!({"stream": stream}))).await;
    if response.header("content-type") != Some("text/event-stream") {
        assert!(!stream || response.status >= 400, "{}", response.text);
        return response.json;
    }
    let events = response.events();
    let named =
        |name: &'static str| events.iter().filter(move |event| event.name == name).map(|event| &event.json["data"]);
    assert_eq!(events[0].name, "run.started");
    assert!(
        events.iter().all(|event| event.json["type"] == *event.name
            && event.json["runId"] == response.header("x-request-id").unwrap())
    );
    assert_eq!(named("run.completed").chain(named("run.failed")).count(), 1);
    let last = events.last().unwrap().json["data"].clone();
    if named("run.completed").count() == 1 {
        assert!(named("message").eq(list(&last["messages"])), "{}", response.text);
        assert_eq!(
            named("content.delta").map(|delta| delta["value"].as_str().unwrap()).collect::<String>(),
            text_of(&last)
        );
    }
    last
}

pub async fn generate(gateway: &Gateway, body: Value, stream: bool) -> Value {
    outcome(gateway, "/api/v1/generate", body, stream).await
}

/// The record of the run that gave this reply or error.
pub async fn record_of(gateway: &Gateway, outcome: &Value) -> Value {
    let id = outcome.get("id").unwrap_or(&outcome["runId"]).as_str().unwrap();
    gateway.get(&format!("/api/v1/runs/{id}")).await.ok()
}

/// The record of the newest run, once it has this status.
pub async fn newest_run_once(gateway: &Gateway, status: &str) -> Value {
    for _ in 0..600 {
        if let Some(run) = list(&gateway.get(&format!("/api/v1/runs?status={status}")).await.ok()["data"]).first() {
            return record_of(gateway, run).await;
        }
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    panic!("no run became {status}");
}
