//! Listing and importing a server's tools.

use super::*;

fn page(names: impl IntoIterator<Item = String>, next: Option<String>) -> Value {
    let tools: Vec<_> =
        names.into_iter().map(|name| json!({"name": name, "inputSchema": {"type": "object"}})).collect();
    json!({"tools": tools, "nextCursor": next})
}

fn start_of(request: &HttpRequest) -> usize {
    request.json["params"]["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap())
}

impl Setup {
    fn discover(&self, more: Value) -> Request {
        let asked = with(json!({"webUrl": "/mcp", "headers": {"X-Key": SECRET}}), more);
        self.as_app(self.gateway.post("/api/v1/tools/discover", asked))
    }

    async fn stored(&self) -> Vec<String> {
        names(&self.gateway.get("/api/v1/tools").await.ok())
    }
}

fn names(tools: &Value) -> Vec<String> {
    list(&tools["data"]).iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn pages_are_followed_until_they_end_repeat_or_pass_the_cap() {
    for version in [STATELESS, STATEFUL] {
        let setup = Setup::start(version).await;
        setup.remote.script(|request| {
            let (start, end) = (start_of(request), start_of(request) + 3);
            reply(request, page((start..end.min(7)).map(|n| format!("t{n}")), (end < 7).then(|| end.to_string())))
        });
        assert_eq!(names(&setup.discover(json!({})).await.ok()).len(), 7);
        assert_eq!(setup.remote.received("tools/list")[2].header("x-tool-token"), Some(TOKEN));

        setup.remote.gives(page(["same".to_owned()], Some("1".into())));
        assert_eq!(names(&setup.discover(json!({})).await.ok()), ["same"]);

        setup.remote.script(|request| reply(request, page([], Some((start_of(request) + 1).to_string()))));
        assert!(setup.discover(json!({})).await.expect_status(422)["message"].as_str().unwrap().contains("100 pages"));
        assert_eq!(setup.stored().await, ["search"]);
    }
}

#[tokio::test]
async fn an_import_stores_all_or_nothing() {
    let setup = Setup::start(STATELESS).await;
    setup.remote.gives(page(["orders/list", "discover", "taken"].map(String::from), None));
    setup.gateway.put("/api/v1/tools/taken", json!({"webUrl": "/taken"})).await.ok();
    setup.discover(json!({"save": true})).await.expect_status(409);
    setup.discover(json!({"save": true, "only": ["discover", "absent"]})).await.expect_status(422);
    assert_eq!(setup.stored().await, ["search", "taken"]);

    for _ in 0..2 {
        let saved = setup.discover(json!({"save": true, "prefix": "crm_", "only": ["orders/list"]})).await.ok();
        assert_eq!(saved["data"], json!([setup.gateway.get("/api/v1/tools/crm_orders_list").await.ok()]));
        assert_eq!(saved["data"][0]["remoteName"], "orders/list");
        assert_eq!(saved["data"][0]["headers"], json!({"X-Key": null}));
    }
    setup.discover(json!({"save": true, "only": ["discover"]})).await.ok();
    assert_eq!(setup.gateway.get("/api/v1/tools/discover").await.ok()["toolType"], "mcp");
    setup.gateway.delete("/api/v1/tools/discover").await.ok();
}

#[tokio::test]
async fn discovery_is_held_to_the_rules_of_a_call() {
    let setup = Setup::start_with(STATELESS, gateway()).await;
    setup.discover(json!({})).key(&setup.run_key().await).await.expect_status(403);
    assert_eq!(setup.discover(json!({})).await.expect_status(422)["reason"], "address_blocked");
    let unnamed = setup.gateway.post("/api/v1/tools/discover", json!({"webUrl": "/mcp"})).await;
    assert!(unnamed.expect_status(422)["message"].as_str().unwrap().contains("X-Shuttle-Callback-Url"));
    assert_eq!(setup.remote.http.connections(), 0);

    let setup = Setup::start(STATELESS).await;
    setup.remote.gives(page([format!("for-{TOKEN}")], None));
    let echoed = setup.discover(json!({"save": true})).await;
    assert!(echoed.status == 422 && !echoed.text.contains(TOKEN), "{}", echoed.text);
}
