//! One party never gets another's secrets or powers.

use serde_json::{Value, json};
use toolgate_testkit::{Answer, ToolServer};

use super::{Shop, failure_of};
use crate::support::*;

const ORIGINS: &str = "/api/v1/settings/callback-origins";

impl Shop {
    async fn key(&self, grant: Value) -> String {
        let key = self.gateway.post("/api/v1/keys", with(json!({"name": "app"}), grant)).await.ok();
        key["key"].as_str().unwrap().to_owned()
    }

    /// The secret that the app gets in this environment, and the names that the record says were withheld.
    async fn secret_in(&self, environment: &str) -> Value {
        let run = self.run(json!({"environment": environment})).await.ok();
        assert_eq!(failure_of(&run), &Value::Null);
        json!([self.app.last().header("x-key"), run["toolCalls"][0]["withheldHeaders"]])
    }
}

#[tokio::test]
async fn a_secret_beside_an_absolute_url_stays_behind_when_the_call_moves() {
    let (shop, production) = (Shop::open().await, ToolServer::start().await);
    production.on("/search", Answer::text("live"));
    shop.register(&[shop.app.origin(), production.origin()]).await;
    shop.tool(json!({"webUrl": production.url("/search"), "headers": {"X-Key": "live-secret"}})).await;
    assert_eq!(shop.secret_in("development").await, json!([null, ["X-Key"]]));
    shop.run(json!({})).header("x-shuttle-callback-url", production.origin()).await.ok();
    assert_eq!(production.last().header("x-key"), Some("live-secret"));
}

#[tokio::test]
async fn an_overrides_secret_goes_only_to_an_origin_that_names_its_environment() {
    let shop = Shop::open().await;
    let overrides = json!({"production": {"headers": {"X-Key": "live-secret"}}});
    shop.tool(json!({"headers": {"X-Key": "test-secret"}, "environmentOverrides": overrides})).await;
    assert_eq!(shop.secret_in("staging").await, json!(["test-secret", null]));
    assert_eq!(shop.secret_in("production").await, json!([null, ["X-Key"]]));
    shop.gateway.post(ORIGINS, json!({"origin": shop.app.origin(), "environments": ["production"]})).await.ok();
    assert_eq!(shop.secret_in("production").await, json!(["live-secret", null]));
}

#[tokio::test]
async fn an_origin_serves_only_its_environments_and_keeps_them() {
    let mut shop = Shop::open().await;
    let origin = shop.app.origin();
    for (environments, status) in [(json!([]), 422), (json!(["prod"]), 422), (json!(["staging"]), 200)] {
        shop.gateway.post(ORIGINS, json!({"origin": origin, "environments": environments})).await.expect_status(status);
    }
    shop.register(std::slice::from_ref(&origin)).await;
    shop.gateway.post(ORIGINS, json!({"origin": origin, "expiresAt": "2999-01-01T00:00:00Z"})).await.ok();
    let exported = shop.gateway.get("/api/v1/definitions").await.ok();
    shop.register(&[]).await;
    shop.gateway.post("/api/v1/definitions", exported).await.ok();
    shop.gateway.restart().await;
    assert_eq!(shop.gateway.get(ORIGINS).await.ok()["environments"], json!({&origin: ["staging"]}));
    shop.gateway.delete("/api/v1/environments/staging").await.expect_status(409);

    let refused = json!("callback_origin_not_allowed");
    for (environment, failure) in
        [(json!("staging"), &Value::Null), (json!("production"), &refused), (Value::Null, &refused)]
    {
        assert_eq!(failure_of(&shop.run(json!({"environment": environment})).await.ok()), failure);
    }
    shop.gateway.post(ORIGINS, json!({"origin": origin, "environments": null})).await.ok();
    assert_eq!(failure_of(&shop.run(json!({})).await.ok()), &Value::Null);
}

#[tokio::test]
async fn a_key_with_flows_is_confined_to_them() {
    let shop = Shop::open().await;
    let ask = json!({"model": "builtin/probe", "messages": [user("Hi")]});
    let chat = |model| json!({"model": model, "messages": [{"role": "user", "content": "Hi"}]});
    let naming_a_model = [
        shop.gateway.post("/api/v1/generate", ask.clone()),
        shop.gateway.post("/v1/chat/completions", chat("builtin/probe")),
        shop.run(json!({"overrideModel": "builtin/probe"})),
    ];
    let adding_a_tool = [
        shop.gateway.post("/api/v1/generate", with(ask, json!({"serverTools": ["search"]}))),
        shop.gateway.post("/v1/chat/completions", chat("flow/main")).header("x-shuttle-tools", "search"),
        shop.run(json!({})).header("x-shuttle-tools", "search"),
    ];
    for (lists, model_status, tool_status) in [
        (json!({}), 403, 403),
        (json!({"models": ["*"]}), 200, 403),
        (json!({"models": ["*"], "tools": ["search"]}), 200, 200),
    ] {
        let key = shop.key(with(json!({"flows": ["main"]}), lists)).await;
        assert_eq!(shop.run(json!({})).key(&key).await.ok()["status"], "Succeeded");
        for (requests, status) in [(&naming_a_model, model_status), (&adding_a_tool, tool_status)] {
            for request in requests {
                request.clone().key(&key).await.expect_status(status);
            }
        }
        let listed = shop.gateway.get("/api/v1/models").key(&key).await.ok();
        assert_eq!(list(&listed["data"]).is_empty(), model_status == 403);
    }
}
