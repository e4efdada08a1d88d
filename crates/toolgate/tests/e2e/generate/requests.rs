//! A request that cannot be served is refused, with its cause, before any provider hears of it.

use serde_json::json;
use toolgate_testkit::{FakeProvider, Host};

use crate::support::*;

#[tokio::test]
async fn each_refusal_names_its_cause() {
    let fake = FakeProvider::start(Host::Anthropic).await;
    let config = "[limits]\nmessages = 5\ntools = 2\n[models.\"anthropic/mute\"]\ncapabilities = { toolUse = false }";
    let gateway = gateway().toml(config).provider(&fake).start().await;
    let (go, k1, k2) = (user("Go"), call("k1", "a", "{}"), call("k2", "a", "{}"));
    let deep = (0..200).fold(json!({}), |inner, _| json!({"not": inner}));
    for (more, status, reason, named) in [
        (json!({"messages": [go, k1, k2, result("k1", ""), go]}), 422, "unpaired_tool_call", "k2"),
        (json!({"messages": [go, k1, result("k1", ""), result("k1", "")]}), 422, "unpaired_tool_call", "k1"),
        (json!({"messages": [go, result("k9", "")]}), 422, "unpaired_tool_call", "k9"),
        (json!({"messages": []}), 422, "invalid_request", "messages"),
        (json!({"messages": [go, {"type": "user", "value": 7}]}), 422, "invalid_request", "messages[1].value"),
        (json!({"messages": [go, go, go, go, go, go]}), 422, "limit_exceeded", "messages"),
        (json!({"enviroment": "production"}), 422, "invalid_request", "enviroment"),
        (json!({"environment": "prod"}), 422, "environment_unknown", "production"),
        (json!({"parameters": {"max_tokens": 5}}), 422, "invalid_request", "max_tokens"),
        (json!({"parameters": {"toolUse": {"type": "any"}}}), 422, "invalid_request", "toolUse"),
        (json!({"tools": [tool("a", "x"), tool("a", "y")]}), 422, "invalid_request", "`a`"),
        (json!({"tools": [tool("a", "x"), tool("b", "x"), tool("c", "x")]}), 422, "limit_exceeded", "tools"),
        (json!({"tools": [{"name": "a", "parameters": deep}]}), 422, "invalid_request", "nest"),
        (json!({"serverTools": ["nothing"]}), 422, "tool_unknown", "nothing"),
        (json!({"responseSchema": {"type": "objekt"}}), 422, "invalid_request", "responseSchema"),
        (json!({"model": "anthropic/mute", "tools": [tool("a", "x")]}), 422, "tool_use_unsupported", "mute"),
        (json!({"model": "anthropic/mute", "maxCostUsd": 1}), 422, "price_unknown", "mute"),
        (json!({"model": "claude-sonet-5"}), 404, "model_not_found", "claude-sonnet-5"),
        (json!({"model": "gemini-3.8-flash"}), 422, "provider_not_configured", "GEMINI_API_KEY"),
    ] {
        for stream in [false, true] {
            let request = with(json!({"model": fake.model(), "messages": [go], "stream": stream}), more.clone());
            let error = gateway.post("/api/v1/generate", request).await.expect_status(status);
            assert_eq!(
                (&error["success"], &error["code"], &error["reason"]),
                (&json!(false), &json!(status), &json!(reason)),
                "{error}"
            );
            assert!(error["message"].as_str().unwrap().contains(named), "{error}");
        }
    }
    assert_eq!(fake.count(), 0);
}

#[tokio::test]
async fn a_body_that_is_not_json_or_is_too_large_is_refused() {
    let gateway = gateway().toml("[limits]\nbody_bytes = 100_000\nbytes_in_flight = 80_000").start().await;
    let sized =
        |length| json!({"model": "builtin/probe", "messages": [user(&"x".repeat(length))]}).to_string().into_bytes();
    for (body, status) in [
        (b"{\"model\":".to_vec(), 400),
        (vec![b'"', 0xff, b'"'], 400),
        (sized(4_000_000), 413),
        (sized(90_000), 503),
        (sized(50_000), 200),
    ] {
        let response = gateway.request("POST", "/api/v1/generate").body("application/json", body).await;
        assert_eq!(
            (response.status, response.header("retry-after").is_some()),
            (status, status == 503),
            "{}",
            response.text
        );
    }
}

#[tokio::test]
async fn the_record_keeps_only_what_is_new_and_cuts_it() {
    let gateway = gateway().start().await;
    let messages =
        [user("old"), json!({"type": "content", "value": "older answer"}), user("new"), user(&"\"é\n".repeat(100_000))];
    let response = gateway
        .post(
            "/api/v1/generate",
            json!({"model": "builtin/probe", "messages": messages, "tags": ["a"], "customerId": "c"}),
        )
        .await;
    assert_eq!(
        (response.header("x-request-id"), response.header("x-run-status")),
        (response.json["id"].as_str(), Some("Succeeded"))
    );
    let run = record_of(&gateway, &response.json).await;
    assert_eq!(
        (&run["input"][0]["value"], &run["inputTruncated"], &run["tags"], &run["customerId"]),
        (&json!("new"), &json!(true), &json!(["a"]), &json!("c"))
    );
    assert!((200_000..=256 << 10).contains(&run["input"].to_string().len()));
}
