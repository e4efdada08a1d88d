//! Patterns over stored tools, and searching them.

use super::*;

async fn store_more(shop: &Shop) {
    for (name, description) in [
        ("shop_refund", "Refunds an order."),
        ("shop_orders", "Lists a customer's orders, with their refunds."),
        ("hr_refund", "Refunds travel expenses."),
    ] {
        let tool = json!({"description": description, "webUrl": "/search"});
        shop.gateway.put(&format!("/api/v1/tools/{name}"), tool).await.ok();
    }
}

#[tokio::test]
async fn the_list_of_tools_is_ranked_by_a_query() {
    let shop = Shop::open().await;
    let names = async |query: &str| {
        let found = shop.gateway.get(&format!("/api/v1/tools?{query}")).await.ok();
        list(&found["data"]).iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert!(names("q=refunding").await.is_empty());
    store_more(&shop).await;
    assert_eq!(names("q=refunding+my+expenses&limit=2").await, ["hr_refund", "shop_refund"]);
    assert_eq!(names("q=&limit=2").await, ["hr_refund", "search"]);
}

fn offered(shop: &Shop) -> Vec<String> {
    list(&shop.model.last().http.json["tools"]).iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
}

fn find(query: &str) -> Reply {
    Reply::call("search_tools", json!({"query": query}))
}

#[tokio::test]
async fn a_pattern_stands_for_the_tools_that_the_key_may_use() {
    let shop = Shop::open().await;
    store_more(&shop).await;
    shop.flow("main", json!({"tools": ["shop_*", "*_refund"]})).await;
    shop.model.always(Reply::text("Done."));
    shop.run(json!({})).await.ok();
    assert_eq!(offered(&shop), ["shop_orders", "shop_refund", "hr_refund"]);

    let key = shop.gateway.post("/api/v1/keys", json!({"name": "shop", "tools": ["shop_o*"]})).await.ok()["key"].take();
    let ask = |pattern| {
        let body = json!({"model": shop.model.model(), "messages": [user("Go.")], "serverTools": [pattern]});
        shop.gateway.post("/api/v1/generate", body)
    };
    ask("*").key(key.as_str().unwrap()).await.ok();
    assert_eq!(offered(&shop), ["shop_orders"]);
    assert_eq!(ask("hr_*").key(key.as_str().unwrap()).await.status, 403);
    assert_eq!(ask("shpo_*").await.json["reason"], "tool_unknown");
}

#[tokio::test]
async fn only_what_a_search_found_can_be_called_and_claudes_prefix_stays() {
    let shop = Shop::open().await;
    store_more(&shop).await;
    shop.flow("main", json!({"tools": ["shop_*", "search"], "toolSearch": true})).await;
    let refund = || Reply::call("shop_refund", json!({}));
    shop.model.script([refund(), find("refund travel expenses"), refund(), Reply::text("Done.")]);
    let run = shop.run(json!({})).await.ok();
    assert_eq!((failure_of(&run), &run["status"], shop.app.count()), (&json!("tool_unknown"), &json!("Succeeded"), 1));

    let (first, last) = (shop.model.requests()[0].http.json.clone(), shop.model.last().http.json);
    assert_eq!(offered(&shop), ["search_tools", "shop_refund", "shop_orders"]);
    let (listed, deferred) = list(&last["tools"]).split_at(1);
    assert!(listed == list(&first["tools"]) && deferred.iter().all(|tool| tool["defer_loading"] == true));
    assert_eq!(
        last["messages"][4]["content"][0]["content"][0],
        json!({"type": "tool_reference", "tool_name": "shop_refund"})
    );
}

#[tokio::test]
async fn a_found_tool_stays_callable_on_every_dialect_when_the_caller_continues() {
    let (gateway, upstreams) = gateway_with(&Host::DIALECTS).await;
    let app = ToolServer::start().await;
    app.on("/refund", Answer::text("Refunded."));
    gateway.put("/api/v1/tools/refund", json!({"webUrl": app.url("/refund")})).await.ok();
    for Upstream { fake, model } in &upstreams {
        let mut body = json!({"model": model, "messages": [user("Go.")], "serverTools": ["*"], "toolSearch": true});
        fake.script([find("refunds"), Reply::text("Shall I?"), Reply::call("refund", json!({})), Reply::text("Done.")]);
        let first = generate(&gateway, body.clone(), false).await;
        body["messages"] = [&[user("Go.")], list(&first["messages"]), &[user("Yes.")]].concat().into();
        let second = generate(&gateway, body, true).await;
        assert_eq!(second["toolCalls"][0]["result"], "Refunded.", "{model}: {second}");
        fake.assert_none_refused();
    }
    let (requests, last) = (upstreams[1].fake.requests(), upstreams[1].fake.last().http.json);
    assert_eq!(requests[0].http.json["tools"], last["tools"]);
    assert_eq!(last["input"][3]["type"], "additional_tools");
    assert!(list(&last["input"]).iter().any(|item| item["name"] == "refund" && item["namespace"] == "refund"));
}

#[tokio::test]
async fn each_call_over_mcp_is_a_run_under_the_usual_rules() {
    let shop = Shop::open().await;
    store_more(&shop).await;
    let key = shop.gateway.post("/api/v1/keys", json!({"name": "agent", "tools": ["s*"]})).await.ok()["key"].take();
    let rpc = async |method: &str, params: Value| {
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        shop.as_app(shop.gateway.post("/api/mcp/tools", message)).key(key.as_str().unwrap()).await.json
    };
    let call = async |name: &str, arguments| rpc("tools/call", json!({"name": name, "arguments": arguments})).await;
    let listed = rpc("tools/list", json!({})).await;
    let names: Vec<_> = list(&listed["result"]["tools"]).iter().map(|tool| &tool["name"]).collect();
    assert_eq!(names, ["search", "shop_orders", "shop_refund"]);

    let result = call("search", json!({"q": "a"})).await["result"].take();
    assert_eq!((&result["content"][0]["text"], &result["isError"]), (&json!("three results"), &json!(false)));
    let run = record_of(&shop.gateway, &result["_meta"]["toolgate"]).await;
    assert_eq!((&run["status"], &run["toolCalls"][0]["originSource"]), (&json!("Succeeded"), &json!("callerSupplied")));
    assert_eq!(call("search", json!({})).await["result"]["isError"], true);
    assert!(call("hr_refund", json!({})).await["error"].is_object());

    shop.tool(json!({"method": "POST", "approval": "admin"})).await;
    let approve = async {
        let wait = newest_run_once(&shop.gateway, "Waiting").await["waitingFor"][0].take();
        assert_eq!(shop.app.count(), 1);
        let [run, call] = ["runId", "callId"].map(|field| wait[field].as_str().unwrap());
        shop.gateway.post(&format!("/api/v1/runs/{run}/calls/{call}/decision"), json!({"approve": true})).await.ok();
    };
    let (approved, ()) = tokio::join!(call("search", json!({"q": "b"})), approve);
    assert_eq!(approved["result"]["content"][0]["text"], "three results", "{approved}");
    assert_eq!((shop.app.last().json, shop.model.count()), (json!({"q": "b"}), 0));
}
