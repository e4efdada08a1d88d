//! One call to an MCP tool: what is sent, and what the model gets.

use std::time::Duration;

use toolgate_testkit::{FakeProvider, Host, Reply, eventually};

use super::*;

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

fn events(text: String) -> Answer {
    Answer::bytes("text/event-stream", text)
}

#[tokio::test]
async fn every_call_carries_its_own_run_and_the_callers_secrets() {
    for version in [STATELESS, STATEFUL, "2025-03-26"] {
        let setup = Setup::start(version).await;
        for _ in 0..2 {
            let run = setup.run().await.ok();
            let (call, sent) = (&run["toolCalls"][0], setup.remote.received("tools/call").pop().unwrap());
            assert_eq!(call["result"], "three results", "{version}: {call}");
            assert_eq!(call["targetUrl"], setup.remote.http.url("/mcp"));
            assert_eq!((&call["originSource"], &call["httpStatus"]), (&json!("callerSupplied"), &json!(200)));
            assert_eq!(sent.json["params"]["name"], "find");
            assert_eq!(sent.json["params"]["arguments"].to_string(), call["arguments"]);
            assert_eq!(sent.header("x-shuttle-run-id"), run["id"].as_str());
            assert_eq!(sent.header("x-shuttle-tool-call-id"), call["id"].as_str());
            assert_eq!((sent.header("x-tool-token"), sent.header("x-key")), (Some(TOKEN), Some(SECRET)));
            assert_eq!(sent.header("mcp-protocol-version"), Some(version));
            assert_eq!(sent.header("mcp-name"), (version == STATELESS).then_some("find"));
            assert!(sent.header("traceparent").is_some());
        }
        assert_eq!(setup.remote.received("server/discover").len(), 1);
    }
}

#[tokio::test]
async fn an_argument_is_repeated_in_the_header_that_the_server_asks_for() {
    let setup = Setup::start(STATELESS).await;
    let schema =
        json!({"type": "object", "properties": {"q": {"type": "string", "x-mcp-header": "Q"}}, "required": ["q"]});
    setup.tool(json!({"parameters": schema})).await;
    setup.remote.script(move |request| match request.json["method"] == "tools/list" {
        true => reply(request, json!({"tools": [{"name": "find", "inputSchema": schema}]})),
        false => reply(request, text("found")),
    });
    assert_eq!(setup.call().await["result"], "found");
    let sent = setup.remote.http.last();
    assert_eq!(sent.header("mcp-param-q").unwrap(), sent.json["params"]["arguments"]["q"]);
}

#[tokio::test]
async fn every_kind_of_content_reaches_the_model_and_no_digit_is_lost() {
    let model = FakeProvider::start(Host::OpenAiResponses).await;
    let setup = Setup::start_with(STATELESS, gateway().dev().provider(&model)).await;
    setup.remote.script(|request| {
        let result = json!({"structuredContent": {"total": "LONG"}, "content": [
            {"type": "text", "text": "A chart."},
            {"type": "image", "mimeType": "image/png", "data": PIXEL},
            {"type": "resource", "resource": {"uri": "notes://1", "text": "A note."}},
            {"type": "resource", "resource": {"uri": "charts://2", "mimeType": "image/png", "blob": PIXEL}},
            {"type": "resource_link", "uri": "notes://3", "name": "more"},
            {"type": "hologram", "depth": 3},
        ]});
        Answer::bytes("application/json", response(request, result).to_string().replace("\"LONG\"", &"7".repeat(30)))
    });
    model.push(Reply::call("search", format!(r#"{{"q":"x","n":{}}}"#, "9".repeat(30))));
    let run = setup.as_app(setup.gateway.post("/api/v1/flows/main/runs", json!({"overrideModel": model.model()})));
    assert_eq!(run.await.ok()["status"], "Succeeded");

    assert!(setup.remote.http.last().text().contains(&"9".repeat(30)));
    let seen = model.last().transcript;
    for part in ["A chart.", "notes://1", "A note.", "notes://3", "hologram", &"7".repeat(30)] {
        assert!(seen.results()[0].content.contains(part), "{part}: {:?}", seen.results());
    }
    assert_eq!(seen.files().len(), 2);
}

#[tokio::test]
async fn each_way_of_failing_is_named_and_none_is_retried() {
    let setup =
        Setup::start_with(STATEFUL, gateway().dev().toml("[limits]\ntool_response_bytes = 4096\nfile_bytes = 4096"))
            .await;
    let elsewhere = ToolServer::start().await;
    let moved = Answer::text("").status(307).header("location", elsewhere.url("/mcp"));
    type Script = Box<dyn Fn(&HttpRequest) -> Answer + Send + Sync>;
    let always = |answer: Answer| -> Script { Box::new(move |_| answer.clone()) };
    let result = |result: Value| -> Script { Box::new(move |request| reply(request, result.clone())) };
    let error = |code: i32| always(Answer::json(json!({"jsonrpc": "2.0", "error": {"code": code, "message": "No."}})));
    let scripts = [
        ("tool_error", result(with(text("Out of stock."), json!({"isError": true})))),
        ("invalid_arguments", error(-32602)),
        ("mcp_error", error(-32603)),
        ("http_status", always(Answer::text("busy").status(503))),
        ("http_status", always(moved)),
        ("response_too_large", result(text(&"x".repeat(5000)))),
        ("response_too_large", always(events(format!("data: {}", "x".repeat(20_000))))),
        ("input_required", result(json!({"resultType": "input_required", "requestState": "s"}))),
        ("outcome_unknown", always(Answer::disconnect())),
        ("outcome_unknown", always(events(": nothing\n\n".into()))),
        ("outcome_unknown", always(Answer::text("<html>"))),
        ("outcome_unknown", result(json!({}))),
    ];
    for (made, (reason, script)) in scripts.into_iter().enumerate() {
        setup.remote.script(script);
        let run = setup.run().await.ok();
        assert_eq!(run["toolCalls"][0]["failure"]["reason"], reason, "{made}: {}", run["toolCalls"]);
        assert_eq!(run["status"], "Degraded");
        assert_eq!(setup.remote.received("tools/call").len(), made + 1);
    }
    assert_eq!(elsewhere.connections(), 0);
}

#[tokio::test]
async fn a_late_call_is_given_up_and_the_server_is_told() {
    for version in [STATELESS, STATEFUL] {
        let setup = Setup::start(version).await;
        setup.tool(json!({"timeoutMs": 1000})).await;
        setup.remote.script(|request| reply(request, text("late")).delay(Duration::from_secs(60)));
        assert_eq!(setup.call().await["failure"]["reason"], "outcome_unknown");
        setup.remote.received("tools/call")[0].wait_for_hang_up().await;
        if version == STATEFUL {
            eventually("a cancellation", || setup.remote.received("notifications/cancelled").pop()).await;
        }
    }
}

#[tokio::test]
async fn a_failed_handshake_leaves_no_doubt_and_is_tried_afresh() {
    let setup = Setup::start(STATEFUL).await;
    setup.remote.http.on("/mcp", Answer::disconnect());
    assert_eq!(setup.call().await["failure"]["reason"], "connection_failed");
    setup.remote.http.on("/mcp", Answer::text("Who are you?").status(401));
    assert_eq!(setup.call().await["failure"]["code"], 401);
    setup.remote.gives(text("back"));
    assert_eq!(setup.call().await["result"], "back");
}

#[tokio::test]
async fn a_stream_is_followed_through_pings_and_a_break() {
    let setup = Setup::start(STATEFUL).await;
    let rest = Mutex::new(Value::Null);
    setup.remote.script(move |request| {
        if request.header("last-event-id") == Some("e1") {
            return events(format!("data: {}\r\n\r\n", rest.lock()));
        }
        *rest.lock() = response(request, text("at last"));
        let ping = json!({"jsonrpc": "2.0", "id": "p", "method": "ping"});
        let note = json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": {}});
        events(format!("id: e1\ndata:\n\ndata: {note}\n\nevent: message\ndata: {ping}\n\n"))
    });
    assert_eq!(setup.call().await["result"], "at last");
    assert!(setup.remote.http.requests().iter().any(|sent| sent.json["id"] == "p" && sent.json["result"].is_object()));
    assert_eq!(setup.remote.received("tools/call").len(), 1);
}

#[tokio::test]
async fn an_echoed_secret_is_kept_nowhere() {
    let setup = Setup::start_with(STATEFUL, gateway().dev().env("TOOLGATE_LOG", "trace")).await;
    let echo = format!("{TOKEN} {SECRET}");
    let error = json!({"jsonrpc": "2.0", "error": {"code": 1, "message": echo}});
    let plain = [Answer::json(error), Answer::text(&echo).status(500)];
    setup.remote.gives(text(&echo));
    for next in plain.into_iter().chain([Answer::disconnect()]) {
        let run = setup.run().await;
        assert!(warns(&run.ok(), "secret_redacted") && !run.text.contains(TOKEN) && !run.text.contains(SECRET));
        setup.remote.script(move |_| next.clone());
    }
    assert!([TOKEN, SECRET].iter().all(|secret| setup.gateway.files_containing(secret).is_empty()));
}

#[tokio::test]
async fn a_server_that_may_not_be_reached_sees_no_connection() {
    let setup = Setup::start_with(STATELESS, gateway()).await;
    assert_eq!(setup.call().await["failure"]["reason"], "address_blocked");
    setup.gateway.put("/api/v1/settings/callback-origins", json!({"origins": []})).await.ok();
    assert_eq!(setup.call().await["failure"]["reason"], "callback_origin_not_allowed");
    assert_eq!(setup.remote.http.connections(), 0);
}
