//! Each line of a table is `MODEL | EDITS | MESSAGE`: the edits that make a valid conversation invalid, and part of
//! the refusal. An empty model is the host's usual one, and the message `ok` marks a near miss that must be accepted.

use serde_json::{Value, json};
use toolgate_testkit::{FakeProvider, Host, Request};

use crate::conversation::Conversation;

/// Tables are headed by `[host]` lines.
async fn check(tables: &str) {
    let mut fake = FakeProvider::start(Host::Compatible).await;
    let mut wrong = Vec::new();
    for line in tables.lines().filter(|line| !line.is_empty()) {
        if let Some(host) = Host::ALL.into_iter().find(|host| line == format!("[{}]", host.name())) {
            fake = FakeProvider::start(host).await;
            continue;
        }
        let [model, edits, message] = line.split('|').map(str::trim).collect::<Vec<_>>()[..] else { panic!("{line}") };
        let edits = serde_json::from_str(edits).unwrap_or_else(|cause| panic!("{line}: {cause}"));
        let reply = Conversation::answered(fake.host(), model).with(edits).to(&fake).await;
        let refused =
            (400..500).contains(&reply.status) && fake.last().refusal.is_some_and(|why| why.contains(message));
        if !if message == "ok" { reply.status == 200 } else { refused } {
            wrong.push(format!("{line}\n    {} {:?}", reply.status, fake.last().refusal));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn anthropic() {
    check(include_str!("anthropic.txt")).await;
}

#[tokio::test]
async fn openai() {
    check(include_str!("openai.txt")).await;
}

#[tokio::test]
async fn gemini() {
    check(include_str!("gemini.txt")).await;
}

#[tokio::test]
async fn bedrock() {
    check(include_str!("bedrock.txt")).await;
}

#[tokio::test]
async fn other_hosts() {
    check(include_str!("others.txt")).await;
}

#[tokio::test]
async fn claude_limits_what_it_compiles() {
    let object = |count: usize, property: Value, required: bool| {
        let names: Vec<_> = (0..count).map(|index| format!("p{index}")).collect();
        let properties: Value = names.iter().map(|name| (name, property.clone())).collect();
        let required = if required { names } else { Vec::new() };
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
    };
    let tools = |count: usize, schema: Value| {
        let tool = |index| json!({"name": format!("t{index}"), "input_schema": schema, "strict": true});
        json!({"tools": (0..count).map(tool).collect::<Value>()})
    };
    let cases = [
        (tools(21, object(0, json!({}), true)), "Too many strict tools"),
        (tools(1, object(25, json!({"type": "string"}), false)), "too many optional parameters"),
        (tools(1, object(17, json!({"type": ["string", "null"]}), true)), "union types"),
    ];
    for (edits, message) in cases {
        check(&format!("[anthropic]\n | {edits} | {message}\nclaude-opus-5-6 | {edits} | ok")).await;
    }
}

#[tokio::test]
async fn a_hosted_provider_wants_a_key_and_a_known_path() {
    for host in Host::ALL {
        let fake = FakeProvider::start(host).await;
        let keyless = Conversation::answered(host, "").to(&fake).no_key().header("x-goog-api-key", "").await;
        let expected = match host {
            Host::Ollama | Host::Vllm | Host::LlamaCpp | Host::Compatible => 200,
            Host::Gemini | Host::Bedrock => 403,
            _ => 401,
        };
        assert_eq!(keyless.status, expected, "{host:?}");
        Request::new("POST", &(fake.base_url() + "/elsewhere")).key("key").await.expect_status(404);
    }
}

#[tokio::test]
async fn the_newer_anthropic_version_takes_no_sampling() {
    let fake = FakeProvider::start(Host::Anthropic).await;
    let request = Conversation::answered(Host::Anthropic, "claude-haiku-4-5").with(json!({"temperature": 1})).to(&fake);
    request.clone().await.ok();
    let error = request.header("anthropic-version", "2026-10-21").await.expect_status(400);
    assert_eq!(
        error["error"],
        json!({"type": "invalid_request_error", "message": "`temperature` is deprecated for this model."})
    );
}
