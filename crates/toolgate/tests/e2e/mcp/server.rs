//! The gateway's own MCP server.

use super::*;

/// A request in either generation of the protocol. Neither needs an earlier one.
fn rpc(gateway: &Gateway, version: &str, method: &str, mut params: Value) -> Request {
    if version == STATELESS {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": version,
            "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
            "io.modelcontextprotocol/clientCapabilities": {},
        });
    }
    let request = gateway.post("/api/mcp", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
    let request = request.header("mcp-protocol-version", version).header("mcp-method", method);
    match params["name"].as_str() {
        Some(name) => request.header("mcp-name", name),
        None => request,
    }
}

pub fn use_tool(gateway: &Gateway, name: &str, arguments: Value) -> Request {
    rpc(gateway, STATELESS, "tools/call", json!({"name": name, "arguments": arguments}))
}

async fn answer(request: Request) -> Value {
    let mut response = request.await.ok();
    assert_eq!(response["result"]["isError"], false, "{response}");
    response["result"]["structuredContent"].take()
}

async fn error(request: Request) -> Value {
    let response = request.await.ok();
    assert_eq!(response["result"]["isError"], true, "{response}");
    serde_json::from_str(response["result"]["content"][0]["text"].as_str().unwrap()).unwrap()
}

#[tokio::test]
async fn a_flow_runs_with_the_callback_headers_and_reads_back_as_in_the_api() {
    let setup = Setup::start(STATELESS).await;
    let gateway = &setup.gateway;
    let ran = answer(setup.as_app(use_tool(gateway, "run_flow", json!({"flow": "main", "tags": ["mcp"]})))).await;
    assert_eq!(ran["toolCalls"][0]["originSource"], "callerSupplied");
    assert_eq!(setup.remote.http.last().header("x-tool-token"), Some(TOKEN));

    for version in [STATELESS, STATEFUL] {
        let read = rpc(gateway, version, "tools/call", json!({"name": "get_run", "arguments": {"runId": ran["id"]}}));
        assert_eq!(answer(read.header("host", "gateway.shop.test")).await, record_of(gateway, &ran).await);
    }
    assert_eq!(answer(use_tool(gateway, "list_runs", json!({"tag": "mcp"}))).await["data"][0]["id"], ran["id"]);

    let failed = error(use_tool(gateway, "run_flow", json!({"flow": "main", "onToolFailure": "abort"}))).await;
    assert_eq!(record_of(gateway, &failed).await["error"]["reason"], "tool_failed");
    let misspelt = error(use_tool(gateway, "run_flow", json!({"flow": "main", "enviroment": "staging"}))).await;
    assert!(misspelt["message"].as_str().unwrap().contains("enviroment"), "{misspelt}");
}

#[tokio::test]
async fn a_run_key_neither_sees_nor_calls_more_than_its_role_allows() {
    let setup = Setup::start(STATELESS).await;
    let (gateway, key) = (&setup.gateway, setup.run_key().await);
    let listed = async |request: Request| -> Vec<String> {
        let tools = request.await.ok();
        list(&tools["result"]["tools"]).iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    };
    let allowed = listed(rpc(gateway, STATEFUL, "tools/list", json!({})).key(&key)).await;
    assert_eq!(allowed, ["get_run", "list_runs", "run_flow", "follow_run", "approve_call", "deny_call", "cancel_run"]);
    let all = listed(rpc(gateway, STATELESS, "tools/list", json!({}))).await;
    assert!(all.len() > allowed.len());
    for name in all.iter().filter(|name| !allowed.contains(name)) {
        assert_eq!(error(use_tool(gateway, name, json!({"name": "main"})).key(&key)).await["code"], 403);
    }

    let of_the_admin = setup.run().await.ok();
    assert_eq!(error(use_tool(gateway, "get_run", json!({"runId": of_the_admin["id"]})).key(&key)).await["code"], 404);
    assert_eq!(answer(use_tool(gateway, "list_runs", json!({})).key(&key)).await["data"], json!([]));
}

#[tokio::test]
async fn a_waiting_run_is_approved_denied_or_cancelled() {
    let (gateway, app) = (&gateway().dev().start().await, toolgate_testkit::ToolServer::start().await);
    app.on("/refund", toolgate_testkit::Answer::text("Refunded."));
    let refund = json!({"webUrl": app.url("/refund"), "method": "POST", "approval": "caller"});
    gateway.put("/api/v1/tools/refund", refund).await.ok();
    let template = json!({"name": "main", "model": "builtin/probe", "template": "Go.", "tools": ["refund"]});
    gateway.put("/api/v1/flows/main", json!({"templates": [template]})).await.ok();

    for (tool, status, said) in [
        ("deny_call", "Succeeded", "Why?"),
        ("cancel_run", "Cancelled", ""),
        ("approve_call", "Succeeded", "Refunded."),
    ] {
        let started = answer(use_tool(gateway, "run_flow", json!({"flow": "main", "background": true}))).await;
        let run = json!({"runId": started["id"]});
        let waiting = answer(use_tool(gateway, "follow_run", run.clone())).await;
        assert_eq!((&waiting["status"], app.count()), (&json!("Waiting"), 0));
        let verdict = json!({"callId": waiting["waitingFor"][0]["callId"], "message": "Why?"});
        answer(use_tool(gateway, tool, if tool == "cancel_run" { run.clone() } else { with(run.clone(), verdict) }))
            .await;
        let ended = answer(use_tool(gateway, "follow_run", run)).await;
        assert!(ended["status"] == status && ended["output"].as_str().unwrap().contains(said), "{ended}");
    }
    assert_eq!(app.count(), 1);
}

#[tokio::test]
async fn definitions_are_edited_under_the_rules_of_the_api() {
    let gateway = &gateway().env("TOOLGATE_LOG", "trace").start().await;
    let stock = json!({"name": "stock", "webUrl": "/stock", "headers": {"X-Key": SECRET}});
    assert_eq!(answer(use_tool(gateway, "save_tool", stock)).await["headers"], json!({"X-Key": null}));
    for (version, text) in [(1, "Count."), (2, "Count again.")] {
        let template = json!({"name": "main", "model": "builtin/probe", "template": text, "tools": ["stock"]});
        let saved = answer(use_tool(gateway, "save_flow", json!({"name": "count", "templates": [template]}))).await;
        assert_eq!(saved["version"], version);
        answer(use_tool(gateway, "pin_flow", with(saved, json!({"environment": "staging"})))).await;
    }
    let pin = json!({"name": "count", "environment": "staging"});
    answer(use_tool(gateway, "roll_back_flow", pin.clone())).await;
    let first = answer(use_tool(gateway, "get_flow", json!({"name": "count", "version": 1}))).await;
    assert_eq!((&first["templates"][0]["template"], &first["pins"]), (&json!("Count."), &json!({"staging": 1})));
    assert_eq!(error(use_tool(gateway, "delete_tool", json!({"name": "stock"}))).await["reason"], "conflict");

    answer(use_tool(gateway, "unpin_flow", pin)).await;
    answer(use_tool(gateway, "delete_flow", json!({"name": "count"}))).await;
    answer(use_tool(gateway, "delete_tool", json!({"name": "stock"}))).await;
    for listing in ["list_tools", "list_flows"] {
        assert_eq!(answer(use_tool(gateway, listing, json!({}))).await["data"], json!([]));
    }
    assert!(gateway.files_containing(SECRET).is_empty());
}

#[tokio::test]
async fn it_wants_a_key_limits_the_body_and_opens_no_session() {
    let gateway = &gateway().toml("[limits]\nbody_bytes = 4096").start().await;
    let hello =
        json!({"protocolVersion": STATEFUL, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    rpc(gateway, STATEFUL, "initialize", hello.clone()).no_key().await.expect_status(401);
    let opened = rpc(gateway, STATEFUL, "initialize", hello).await;
    assert_eq!(opened.ok()["result"]["protocolVersion"], STATEFUL);
    assert_eq!(opened.header("mcp-session-id"), None);
    use_tool(gateway, "get_run", json!({"runId": "x".repeat(5000)})).await.expect_status(413);
    gateway.get("/api/mcp").await.expect_status(405);
}
