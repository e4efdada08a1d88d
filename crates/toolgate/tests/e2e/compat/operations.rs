//! Embeddings, token counts and the list of models.

use serde_json::json;
use toolgate_testkit::{Answer, ToolServer};

use crate::support::*;

#[tokio::test]
async fn embeddings_and_counts_are_runs_like_any_other() {
    let host = ToolServer::start().await;
    let vectors =
        json!({"object": "list", "data": [{"index": 0, "embedding": [0.123456]}], "usage": {"prompt_tokens": 7}});
    host.on_each("/embeddings", [Answer::text("busy").status(503), Answer::json(vectors.clone())]);
    host.on("/messages/count_tokens", Answer::json(json!({"input_tokens": 41})));
    let providers = ["openai", "anthropic"].map(|name| format!("[providers.{name}]\nbase_url = {:?}\n", host.origin()));
    let gateway = gateway().toml(providers.concat()).start().await;

    let request = json!({"model": "text-embedding-3-small", "input": ["a", "b"], "dimensions": 1});
    let reply = gateway.post("/v1/embeddings", request.clone()).await.ok();
    assert_eq!((&reply["data"], &host.last().json), (&vectors["data"], &request));
    let record = record_of(&gateway, &reply["toolgate"]).await;
    assert_eq!((list(&record["responses"]).len(), &record["usage"]["inputTokens"]), (2, &json!(7)));
    assert!(!record.to_string().contains("0.123456"));

    gateway.post("/v1/embeddings", with(request.clone(), json!({"model": "claude-sonnet-5"}))).await.expect_status(400);
    let key = gateway.post("/api/v1/keys", json!({"name": "narrow", "models": ["anthropic/*"]})).await.ok();
    gateway.post("/v1/embeddings", request).key(key["key"].as_str().unwrap()).await.expect_status(403);

    let count = |model| json!({"model": model, "messages": [{"role": "user", "content": "word ".repeat(400)}]});
    let exact = gateway.post("/v1/messages/count_tokens", count("claude-sonnet-5")).await.ok();
    assert_eq!((&exact["input_tokens"], &exact["toolgate"]["costUsd"]), (&json!(41), &json!(0.0)));
    assert!(host.last().json["max_tokens"].is_null() && exact["toolgate"]["estimated"].is_null());
    let judged = gateway.post("/v1/messages/count_tokens", count("openai/gpt-5.5")).await.ok();
    assert!((400..600).contains(&judged["input_tokens"].as_u64().unwrap()));
    assert!(warns(&judged["toolgate"], "token_count_estimated") && host.count() == 3);
}

#[tokio::test]
async fn the_list_has_the_aliases_and_flows_that_a_key_may_use() {
    let gateway = gateway().toml("[aliases]\nquick = [\"builtin/probe\"]").start().await;
    let template = json!({"name": "main", "model": "quick", "template": "Go."});
    gateway.put("/api/v1/flows/go", json!({"templates": [template]})).await.ok();
    let listed = gateway.get("/v1/models").await.ok();
    let ids: Vec<_> = list(&listed["data"]).iter().map(|entry| entry["id"].as_str().unwrap()).collect();
    assert_eq!(ids, ["builtin/probe", "quick", "flow/go"]);

    let key = gateway.post("/api/v1/keys", json!({"name": "narrow", "models": [], "flows": []})).await.ok();
    for id in ids {
        let path = format!("/v1/models/{id}");
        assert_eq!(gateway.get(&path).await.ok()["id"], id);
        gateway.get(&path).key(key["key"].as_str().unwrap()).await.expect_status(404);
    }
}
