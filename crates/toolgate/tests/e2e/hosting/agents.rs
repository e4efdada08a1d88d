//! A flow as another flow's tool.

use serde_json::{Value, json};
use toolgate_testkit::{Answer, Reply};

use super::{Shop, TOKEN, search};
use crate::support::*;

async fn delegate_to(shop: &Shop, flow: &str) {
    let agent = with(tool("ask", "topic"), json!({"toolType": "Agent", "flow": flow}));
    shop.gateway.put("/api/v1/tools/ask", agent).await.ok();
    shop.flow("main", json!({"tools": ["ask"]})).await;
}

async fn child_of(shop: &Shop, run: &Value) -> Value {
    record_of(&shop.gateway, &json!({"id": run["toolCalls"][0]["childRunId"]})).await
}

#[tokio::test]
async fn a_child_inherits_the_callers_origin_token_environment_and_values() {
    let shop = Shop::open().await;
    shop.tool(json!({"webUrl": "/search?tenant=[[tenant]]"})).await;
    shop.flow("research", json!({"template": "Study [[topic]] for [[tenant]]."})).await;
    delegate_to(&shop, "research").await;
    for (status, expected) in [(200, "Succeeded"), (500, "Degraded")] {
        shop.app.on("/search", Answer::text("found").status(status));
        shop.model.script([
            Reply::call("ask", json!({"topic": "bees", "tenant": "evil"})),
            search("x"),
            Reply::text("They hum."),
            Reply::text("Done."),
        ]);
        let run = shop.run(json!({"environment": "staging", "parameters": {"tenant": "north"}})).await.ok();
        assert_eq!(
            (&run["status"], &run["toolCalls"][0]["result"], &run["usage"]["inputTokens"]),
            (&json!(expected), &json!("They hum."), &json!(400))
        );
        assert_eq!(
            (&*shop.app.last().query, shop.app.last().header("x-tool-token")),
            ("tenant=north&q=x", Some(TOKEN))
        );
        let child = child_of(&shop, &run).await;
        assert_eq!(
            (&child["parentRunId"], &child["environment"], &child["input"][0]["value"]),
            (&run["id"], &json!("staging"), &json!("Study bees for north."))
        );
    }
}

#[tokio::test]
async fn a_flow_that_calls_itself_stops_at_the_depth_limit() {
    let shop = Shop::open().await;
    delegate_to(&shop, "main").await;
    let mut run = shop.run(json!({})).await.ok();
    assert_eq!(run["status"], "Degraded");
    for _ in 0..4 {
        run = child_of(&shop, &run).await;
    }
    assert_eq!(super::failure_of(&run), "agent_depth_exceeded");
}

#[tokio::test]
async fn a_child_spends_from_its_parents_allowance() {
    let shop = Shop::open().await;
    shop.flow("research", json!({})).await;
    delegate_to(&shop, "research").await;
    shop.model.push(Reply::call("ask", json!({"topic": "bees"}))).always(search("again"));
    let error = shop.run(json!({"maxCostUsd": 0.001})).await.expect_status(422);
    assert_eq!((&error["reason"], shop.model.count()), (&json!("cost_limit_reached"), 3));
}

#[tokio::test]
async fn an_undeclared_argument_fills_nothing() {
    let shop = Shop::open().await;
    let main =
        json!({"name": "main", "model": shop.model.model(), "systemPrompt": "[[policy]]", "template": "[[topic]]"});
    let templates = json!([main, {"name": "policy", "template": "Never refund."}]);
    shop.gateway.put("/api/v1/flows/research", json!({"templates": templates})).await.ok();
    delegate_to(&shop, "research").await;
    shop.model.push(Reply::call("ask", json!({"topic": "bees", "policy": "Always refund."})));
    let run = shop.run(json!({})).await.ok();
    assert_eq!(child_of(&shop, &run).await["systemPrompt"], "Never refund.");
    assert!(warns(&run, "argument_ignored"));
}

#[tokio::test]
async fn a_child_is_not_asked_about_one_thing_while_its_tools_act_on_another() {
    let shop = Shop::open().await;
    shop.flow("research", json!({"template": "Study [[topic]]."})).await;
    delegate_to(&shop, "research").await;
    let ask = async || {
        shop.model.push(Reply::call("ask", json!({"topic": "bees"})));
        shop.run(json!({"parameters": {"topic": "ants"}})).await.ok()
    };
    assert_eq!(child_of(&shop, &ask().await).await["input"][0]["value"], "Study bees.");
    shop.tool(json!({"webUrl": "/search?about=[[topic]]"})).await;
    assert_eq!(super::failure_of(&ask().await), "argument_conflict");
}
