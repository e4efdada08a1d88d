//! `toolgate apply` with a folder, as a pipeline runs it.

use std::fs;

use serde_json::json;

use super::{contains_all, stored, toolgate};
use crate::support::gateway;

#[tokio::test]
async fn a_folder_is_one_document_whose_drift_is_an_exit_code() {
    let gateway = gateway().start().await;
    let write = |name: &str, text: &str| fs::write(gateway.dir().join("defs").join(name), text).unwrap();
    fs::create_dir_all(gateway.dir().join("defs/tools")).unwrap();
    toolgate(&gateway, "apply defs --prune").await.complains(&["defs holds no"]);

    write(
        "flow.yml",
        "flows: [{name: f, templates: [{name: main, model: builtin/probe, template: Go, tools: [a, b]}]}]",
    );
    write("tools/a.json", r#"{"tools": [{"name": "a", "webUrl": "/a"}]}"#);
    write("README.md", "Not definitions.");
    write(".hidden.yaml", "nor: these");
    for (second, said) in [
        ("tools:\n  - name: b\n    webUrl: b\n", "defs/tools/b.yaml, line 3:"),
        ("tools:\n  - name: b\n    url: /b\n", "defs/tools/b.yaml, line 3:"),
        ("tools:\n  - {name: a, webUrl: /b}\n", "defs/tools/b.yaml, line 2:"),
    ] {
        write("tools/b.yaml", second);
        toolgate(&gateway, "apply defs").await.complains(&[said]);
    }

    write("tools/b.yaml", "tools: [{name: b, webUrl: /b}]");
    contains_all(&toolgate(&gateway, "apply defs --check").await.exits(4).out, &["+ tool a", "+ tool b", "+ flow f"]);
    assert_eq!(stored(&gateway).await["tools"], json!([]));
    toolgate(&gateway, "apply defs").await.exits(0);
    toolgate(&gateway, "apply defs/flow.yml defs/tools --check --prune").await.exits(0);

    let answer = toolgate(&gateway, "run f -m Hello --json").await.json();
    assert_eq!([&answer["input"][0]["value"], &answer["input"][1]["value"]], ["Go", "Hello"]);
}

#[tokio::test]
async fn pruning_spares_a_previews_origin() {
    let gateway = gateway().start().await;
    let origins = "/api/v1/settings/callback-origins";
    gateway.post(origins, json!({"origin": "old.shop.test"})).await.ok();
    gateway.post(origins, json!({"origin": "pr-7.shop.test", "expiresAt": "2999-01-01T00:00:00Z"})).await.ok();
    super::apply(&gateway, "--prune", "origins: [app.shop.test]").await.exits(0);
    assert_eq!(gateway.get(origins).await.ok()["origins"], json!(["pr-7.shop.test", "app.shop.test"]));
}
