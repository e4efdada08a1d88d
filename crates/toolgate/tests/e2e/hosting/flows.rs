//! Templates, versions, pins, and the keys that are bound to them.

use serde_json::{Value, json};

use super::Shop;
use crate::support::*;

const FLOW: &str = "/api/v1/flows/main";

/// The version that a run takes, or the reason that it cannot.
async fn version_run(shop: &Shop, body: Value) -> Value {
    let outcome = shop.run(body).await.json;
    outcome.get("version").unwrap_or(&outcome["reason"]).clone()
}

#[tokio::test]
async fn templates_take_parameters_then_siblings_and_expand_once() {
    let shop = Shop::open().await;
    let main = json!({"name": "main", "model": shop.model.model(), "systemPrompt": "[[rules]]", "template": "Sort [[item]] by [[n]] [[1]].", "parameters": {"maxTokens": 50}});
    shop.gateway.put(FLOW, json!({"templates": [{"name": "rules", "template": "Speak [[tongue]]."}, main]})).await.ok();
    let wanted = shop.gateway.get(&format!("{FLOW}/parameters")).await.ok();
    let required: Vec<_> =
        list(&wanted["parameters"]).iter().filter(|each| each["required"] == true).map(|each| &each["name"]).collect();
    assert_eq!(required, ["item", "n", "tongue"]);

    let error = shop.run(json!({"parameters": {"item": "x"}})).await.expect_status(422);
    assert!(
        error["reason"] == "parameter_missing"
            && error["message"].as_str().unwrap().contains("`n`, `tongue`")
            && shop.model.count() == 0
    );
    shop.run(json!({"parameters": {"item": "[[rules]]", "n": [2], "tongue": "Igbo"}, "maxTokens": 70, "messages": [user("Please.")]})).await.ok();
    let seen = shop.model.last().transcript;
    assert_eq!(
        (&*seen.system, seen.texts(), seen.max_tokens),
        ("Speak Igbo.", vec!["Sort [[rules]] by [2] [[1]].", "Please."], Some(70))
    );
}

#[tokio::test]
async fn templates_that_double_at_every_step_are_refused_quickly() {
    let shop = Shop::open_with(gateway().toml("[limits]\nbody_bytes = 100_000")).await;
    let doubling = (0..100).map(
        |n| json!({"name": format!("t{n}"), "model": "builtin/probe", "template": format!("[[t{0}]][[t{0}]]", n + 1)}),
    );
    shop.gateway.put(FLOW, json!({"templates": doubling.collect::<Value>()})).await.ok();
    assert_eq!(version_run(&shop, json!({"parameters": {"t100": "x"}})).await, "limit_exceeded");
}

#[tokio::test]
async fn a_run_takes_the_version_that_its_environment_has() {
    let shop = Shop::open().await;
    assert_eq!([shop.flow("main", json!({})).await, shop.flow("main", json!({"template": "Two"})).await], [1, 2]);
    assert_eq!(version_run(&shop, json!({"environment": "production"})).await, 2);

    shop.gateway.post(&format!("{FLOW}/versions/1/environments"), json!({"environment": "production"})).await.ok();
    for (body, expected) in [
        (json!({}), json!(1)),
        (json!({"environment": "production"}), json!(1)),
        (json!({"environment": "development"}), json!(2)),
        (json!({"environment": "staging"}), json!("version_not_pinned")),
        (json!({"environment": "qa"}), json!("environment_unknown")),
        (json!({"version": 2}), json!(2)),
        (json!({"version": 3}), json!("not_found")),
    ] {
        assert_eq!(version_run(&shop, body).await, expected);
    }
    shop.gateway.post(&format!("{FLOW}/versions/2/environments"), json!({"environment": "staging"})).await.ok();
    shop.gateway.post(&format!("{FLOW}/promote"), json!({"from": "staging", "to": "production"})).await.ok();
    assert_eq!(version_run(&shop, json!({})).await, 2);
    shop.gateway.post(&format!("{FLOW}/rollback"), json!({"environment": "production"})).await.ok();
    assert_eq!(version_run(&shop, json!({})).await, 1);
    assert_eq!(shop.gateway.get(&format!("{FLOW}/versions/1")).await.ok()["templates"][0]["template"], "Find it.");
}

#[tokio::test]
async fn a_key_does_only_what_it_was_granted() {
    let shop = Shop::open().await;
    let key =
        async |grant| shop.gateway.post("/api/v1/keys", with(json!({"name": "app", "role": "run"}), grant)).await.ok();
    for (grant, body, status) in [
        (json!({"environment": "staging"}), json!({"environment": "production"}), 403),
        (json!({"environment": "staging"}), json!({"version": 1}), 403),
        (json!({"flows": ["other"]}), json!({}), 403),
        (json!({"tools": []}), json!({}), 403),
        (json!({"models": ["claude-sonnet-5"]}), json!({"overrideModel": "builtin/probe"}), 403),
        (json!({"models": ["anthropic/*"], "flows": ["main"], "tools": ["search"]}), json!({}), 200),
    ] {
        shop.run(body).key(key(grant).await["key"].as_str().unwrap()).await.expect_status(status);
    }

    let (bound, admins) = (key(json!({"environment": "staging"})).await, shop.run(json!({})).await.ok());
    let secret = bound["key"].as_str().unwrap();
    let own = shop.run(json!({})).no_key().header("x-api-key", secret).await.ok();
    assert_eq!((&own["environment"], &own["keyId"]), (&json!("staging"), &bound["id"]));
    let read = async |path: String| shop.gateway.get(&path).key(secret).await;
    assert_eq!(list(&read("/api/v1/runs".into()).await.ok()["data"]).len(), 1);
    for (path, status) in [
        (format!("runs/{}", own["id"].as_str().unwrap()), 200),
        (format!("runs/{}", admins["id"].as_str().unwrap()), 404),
        ("models".into(), 200),
        ("tools".into(), 403),
        ("keys".into(), 403),
    ] {
        read(format!("/api/v1/{path}")).await.expect_status(status);
    }
    assert!(shop.gateway.files_containing(secret).is_empty());
    shop.gateway.delete(&format!("/api/v1/keys/{}", bound["id"].as_str().unwrap())).await.ok();
    read("/api/v1/models".into()).await.expect_status(401);
}
