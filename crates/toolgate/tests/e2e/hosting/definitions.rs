//! A bad definition is refused when it is saved, and changes nothing.

use serde_json::{Value, json};

use super::Shop;
use crate::support::*;

#[tokio::test]
async fn a_bad_tool_is_refused_with_its_field_named() {
    let shop = Shop::open().await;
    let before = shop.gateway.get("/api/v1/tools").await.ok();
    for (more, field) in [
        (json!({"webUrl": null}), "webUrl"),
        (json!({"webUrl": "//other.test/x"}), "webUrl"),
        (json!({"webUrl": "https://[[host]].shop.test/x"}), "webUrl"),
        (json!({"webURL": "/x"}), "webURL"),
        (json!({"method": "FETCH"}), "method"),
        (json!({"toolType": "agent", "webUrl": null, "flow": "nothing"}), "flow"),
        (json!({"parameters": {"type": "objekt"}}), "parameters"),
        (json!({"parameters": {"$ref": "https://schemas.shop.test/a.json"}}), "parameters"),
        (json!({"headers": {"X-A": "line\r\nbreak"}}), "headers"),
        (json!({"publicHeaders": {"Host": "other.test"}}), "publicHeaders"),
        (json!({"environmentOverrides": {"prod": {"webUrl": "/x"}}}), "environmentOverrides"),
    ] {
        let error =
            shop.gateway.put("/api/v1/tools/search", with(json!({"webUrl": "/new"}), more)).await.expect_status(422);
        assert!(error["message"].as_str().unwrap().contains(field), "{error}");
    }
    shop.gateway.post("/api/v1/tools", json!({"name": "search", "webUrl": "/new"})).await.expect_status(409);
    assert_eq!(shop.gateway.get("/api/v1/tools").await.ok(), before);
}

#[tokio::test]
async fn a_bad_flow_is_refused_with_its_field_named() {
    let shop = Shop::open().await;
    let main = |more| with(json!({"name": "main", "model": "builtin/probe", "template": "[[a]]"}), more);
    for (flow, named) in [
        (json!({"templates": []}), "templates"),
        (json!({"templates": [main(json!({}))], "entrypoint": "start"}), "entrypoint"),
        (json!({"templates": [main(json!({})), {"name": "a", "template": "[[main]]"}]}), "main > a > main"),
        (json!({"templates": [main(json!({})), main(json!({}))]}), "templates[1].name"),
        (json!({"templates": [main(json!({"model": "claude-sonet-5"}))]}), "templates[0].model"),
        (json!({"templates": [main(json!({"tools": ["nothing"]}))]}), "tools"),
        (
            json!({"templates": [main(json!({"parameters": {"temperature": 9}}))]}),
            "templates[0].parameters.temperature",
        ),
    ] {
        let error = shop.gateway.put("/api/v1/flows/main", flow).await.expect_status(422);
        assert!(error["message"].as_str().unwrap().contains(named), "{error}");
    }
    assert_eq!(shop.gateway.get("/api/v1/flows/main").await.ok()["version"], 1);
}

#[tokio::test]
async fn a_tool_that_a_run_or_a_rollback_needs_cannot_be_deleted() {
    let shop = Shop::open().await;
    let refused = async |why: &str| {
        let error = shop.gateway.delete("/api/v1/tools/search").await.expect_status(409);
        assert!(error["message"].as_str().unwrap().contains(why), "{error}");
    };
    let pin = async |version: Value| {
        let path = format!("/api/v1/flows/main/versions/{version}/environments");
        shop.gateway.post(&path, json!({"environment": "production"})).await.ok();
    };
    refused("newest").await;
    pin(json!(1)).await;
    let without_it = shop.flow("main", json!({"tools": []})).await;
    refused("version 1").await;
    pin(without_it).await;
    refused("rollback").await;

    pin(shop.flow("main", json!({"tools": [], "template": "Guess."})).await).await;
    shop.gateway.delete("/api/v1/tools/search").await.ok();
    let roll_back = || shop.gateway.post("/api/v1/flows/main/rollback", json!({"environment": "production"}));
    roll_back().await.ok();
    assert_eq!(roll_back().await.expect_status(422)["reason"], "tool_unknown");
}

#[tokio::test]
async fn an_agent_may_be_saved_before_its_flow_but_no_other_flow_may_list_it_until_then() {
    let shop = Shop::open().await;
    shop.gateway.put("/api/v1/tools/ask", json!({"toolType": "agent", "flow": "later"})).await.ok();
    let lists_it = json!({"templates": [{"name": "main", "model": "builtin/probe", "tools": ["ask"]}]});
    shop.gateway.put("/api/v1/flows/main", lists_it.clone()).await.expect_status(422);
    shop.gateway.put("/api/v1/flows/later", lists_it).await.ok();
}

#[tokio::test]
async fn the_headers_for_tools_and_values_hold_on_the_native_routes() {
    let shop = Shop::open().await;
    shop.tool(json!({"webUrl": "/search?a=[[a]]&b=[[b]]"})).await;
    shop.flow("main", json!({"tools": [], "model": "builtin/probe"})).await;
    let generate = json!({"model": "builtin/probe", "messages": [user("Hi")], "variables": {"a": "body", "b": "2"}});
    for (path, body) in
        [("/api/v1/generate", generate), ("/api/v1/flows/main/runs", json!({"parameters": {"a": "body", "b": null}}))]
    {
        let request = shop.as_app(shop.gateway.post(path, body)).header("x-shuttle-tools", "search");
        let run = request.header("x-shuttle-variables", r#"{"b": 2}"#).await.ok();
        assert!(run["toolCalls"][0]["targetUrl"].as_str().unwrap().ends_with("?a=body&b=2&q=probe"), "{run}");
    }
}

#[tokio::test]
async fn a_body_cannot_override_a_header_that_a_proxy_set() {
    let shop = Shop::open().await;
    for (header, value, body) in [
        ("x-shuttle-customer-id", "alice", json!({"customerId": ""})),
        ("x-shuttle-customer-id", "alice", json!({"customerId": "bob"})),
        ("x-shuttle-environment", "staging", json!({"environment": "production"})),
        ("x-shuttle-variables", r#"{"tenant": "alice"}"#, json!({"parameters": {"tenant": "bob"}})),
        ("x-shuttle-variables", r#"{"tenant": null}"#, json!({"parameters": {"tenant": "bob"}})),
    ] {
        let error = shop.run(body).header(header, value).await.expect_status(422);
        assert!(error["message"].as_str().unwrap().to_lowercase().contains(header), "{error}");
    }
    assert_eq!(shop.model.count(), 0);
    shop.run(json!({"customerId": "alice"})).header("x-shuttle-customer-id", "alice").await.ok();
}
