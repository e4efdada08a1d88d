//! `toolgate export`, and moving definitions between gateways.

use serde_json::{Value, json};
use toolgate_testkit::Gateway;

use super::{against, apply, contains_all, feed, stored, toolgate};
use crate::support::gateway;

async fn save_versions(gateway: &Gateway, prompts: &[(&str, &str)]) {
    for (model, prompt) in prompts {
        let flow = json!({"templates": [{"name": "main", "model": model, "template": prompt}]});
        gateway.put("/api/v1/flows/sort", flow).await.ok();
    }
}

async fn pin(gateway: &Gateway, version: u32, environment: &str) {
    let path = format!("/api/v1/flows/sort/versions/{version}/environments");
    gateway.post(&path, json!({"environment": environment})).await.ok();
}

async fn versions(gateway: &Gateway) -> Value {
    gateway.get("/api/v1/flows/sort/versions").await.ok()["data"].take()
}

#[tokio::test]
async fn a_new_gateway_gets_the_same_definitions() {
    let laptop = gateway().toml("[aliases]\nretired = [\"builtin/probe\"]").start().await;
    let tool = r#"{"webUrl": "/search", "headers": {"X-Api-Key": "sesame-one"},
        "parameters": {"type": "object", "properties": {"z": {"maximum": 1.50}, "a": {"title": "\u00e9"}}},
        "environmentOverrides": {"qa": {"headers": {}, "secretQuery": {"key": "sesame-two"}}}}"#;
    laptop.post("/api/v1/environments", json!({"name": "qa"})).await.ok();
    laptop.request("PUT", "/api/v1/tools/search").body("application/json", tool).await.ok();
    for origin in [json!({"origin": "*.shop.test"}), json!({"origin": "pr.test", "expiresAt": "2999-01-01T00:00:00Z"})]
    {
        laptop.post("/api/v1/settings/callback-origins", origin).await.ok();
    }
    let probe = "builtin/probe";
    save_versions(&laptop, &[("retired", "one"), (probe, "two: \n  # no \r\n"), (probe, "three"), (probe, "four")])
        .await;
    pin(&laptop, 2, "production").await;
    pin(&laptop, 4, "qa").await;

    let variables = [("TOOL_SEARCH_X_API_KEY", "sesame-one"), ("TOOL_SEARCH_QA_KEY", "sesame-two")];
    for format in ["", "--json"] {
        let file = toolgate(&laptop, &format!("export {format}")).await.exits(0).out;
        contains_all(&file, &["${TOOL_SEARCH_X_API_KEY}", "${TOOL_SEARCH_QA_KEY}"]);
        assert!(!file.contains("sesame"));

        let fresh = gateway().start().await;
        feed(against(&fresh, "apply -").envs(variables), &file).await.exits(0);
        assert_eq!(stored(&fresh).await.to_string(), stored(&laptop).await.to_string());
        assert_eq!(versions(&fresh).await, versions(&laptop).await);
        for gateway in [&laptop, &fresh] {
            let again = feed(against(gateway, "apply - --prune").envs(variables), &file).await.exits(0);
            assert_eq!(again.out, "Nothing to change.\n");
        }
    }
}

#[tokio::test]
async fn a_pin_follows_its_content_onto_a_gateway_with_another_history() {
    let (laptop, production) = (gateway().start().await, gateway().start().await);
    save_versions(&laptop, &["draft", "tried", "new"].map(|prompt| ("builtin/probe", prompt))).await;
    save_versions(&production, &["old", "hotfix"].map(|prompt| ("builtin/probe", prompt))).await;
    pin(&laptop, 2, "production").await;

    let file = toolgate(&laptop, "export").await.exits(0).out;
    apply(&production, "", &file).await.exits(0);
    assert_eq!(apply(&production, "", &file).await.out, "Nothing to change.\n");
    let all = versions(&production).await;
    let prompts: Vec<_> = all.as_array().unwrap().iter().map(|it| it["templates"][0]["template"].clone()).collect();
    assert_eq!(prompts, ["old", "hotfix", "tried", "new"]);
    assert_eq!(all[0]["pins"], json!({"production": 3}));
}
