//! `toolgate serve`: its config, its first key and its refusals to start.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn the_first_start_makes_an_admin_key_and_shows_it_once() {
    let mut gateway = gateway().without_env("TOOLGATE_ADMIN_KEY").start().await;
    let key = gateway.stdout().split_whitespace().last().unwrap().to_owned();
    gateway.get("/api/v1/keys").no_key().await.expect_status(401);
    for open in ["/healthz", "/readyz"] {
        gateway.get(open).no_key().await.ok();
    }
    assert!(gateway.terminate().await.success());
    gateway.restart().await;
    assert_eq!(list(&gateway.get("/api/v1/keys").key(&key).await.ok()["data"]).len(), 1);
    assert!(gateway.log().matches("Admin key").count() <= 1);
}

#[tokio::test]
async fn an_unknown_config_key_is_named_with_its_line_but_not_its_value() {
    for (config, key) in
        [("[limits]\n\nbody_byts = 1", "body_byts"), ("[providers.lab]\r\n\r\napi_key = \"sk-canary\"", "api_key")]
    {
        let said = gateway().toml(config).try_start().await.err().unwrap().to_string();
        assert!(said.contains("line 3") && said.contains(key) && !said.contains("canary"), "{said}");
    }
}

#[tokio::test]
async fn a_wrong_secret_key_stops_the_start() {
    let mut gateway = gateway().env("TOOLGATE_SECRET_KEY", "11".repeat(32)).start().await;
    gateway.put("/api/v1/tools/a", json!({"webUrl": "/a", "headers": {"X-A": "canary-header"}})).await.ok();
    gateway.kill();
    let failure =
        gateway.restart_with(|builder| builder.env("TOOLGATE_SECRET_KEY", "22".repeat(32))).await.unwrap_err();
    assert!(failure.to_string().contains("TOOLGATE_SECRET_KEY"), "{failure}");
}
