//! What the forms store, and what they say when they cannot. The browser test saves them as they are drawn.

use serde_json::json;

use super::{ORIGINS, assert_shows, between, html, submit};
use crate::support::gateway;

#[tokio::test]
async fn an_origin_is_limited_to_the_ticked_environments() {
    let gateway = gateway().start().await;
    let stored = async || gateway.get("/api/v1/settings/callback-origins").await.ok()["environments"].clone();
    submit(&gateway, ORIGINS, &[("origins", "app.shop.test")]).await;
    submit(&gateway, ORIGINS, &[("origin", "app.shop.test"), ("environment.staging", "on")]).await;
    submit(&gateway, ORIGINS, &[("origins", "app.shop.test\nother.shop.test")]).await;
    assert_eq!(stored().await, json!({"app.shop.test": ["staging"]}));
    assert_shows(&html(&gateway, ORIGINS).await, &[r#"name="environment.staging" checked"#]);
    submit(&gateway, ORIGINS, &[("origin", "app.shop.test")]).await;
    assert!(stored().await.is_null());
}

#[tokio::test]
async fn origins_are_checked_line_by_line() {
    let gateway = gateway().start().await;
    let stored = async || gateway.get("/api/v1/settings/callback-origins").await.ok()["origins"].clone();
    let refused =
        submit(&gateway, ORIGINS, &[("origins", "app.shop.test\r\n\r\n*.com\r\nhttps://shop.test/path")]).await;
    assert_eq!(refused.status, 422);
    assert_shows(
        &refused.text,
        &["Line 3: the wildcard", "Line 4: it must not have a path", "app.shop.test\n\n*.com\n"],
    );
    assert_eq!(stored().await, json!([]));

    submit(&gateway, ORIGINS, &[("origins", "\u{feff} App.Shop.test \r\n\r\nlocalhost:5173\r\n")])
        .await
        .expect_status(303);
    assert_eq!(stored().await, json!(["app.shop.test", "localhost:5173"]));
}

#[tokio::test]
async fn a_stale_form_does_not_undo_a_change_unasked() {
    let gateway = gateway().start().await;
    let save = async |page: &str| {
        submit(
            &gateway,
            ORIGINS,
            &[("origins", "a.shop.test"), ("seen", between(page, r#"name="seen" value=""#, "\""))],
        )
        .await
    };
    let opened = html(&gateway, ORIGINS).await;
    gateway.post("/api/v1/settings/callback-origins", json!({"origin": "preview.shop.test"})).await.ok();
    let warned = save(&opened).await;
    assert_eq!(warned.status, 409);
    assert_eq!(save(&warned.text).await.status, 303);
}

#[tokio::test]
async fn a_tools_form_keeps_all_that_was_typed_but_its_secrets() {
    let gateway = gateway().start().await;
    let secret = "the-secret-of-the-shop";
    let send = async |path: &str, url: &str, parameters: &str, value: &str| {
        let row = [("secrets[0].name", "X-Api-Key"), ("secrets[0].value", value)];
        submit(&gateway, path, &[("name", "search"), ("webUrl", url), ("parameters", parameters), row[0], row[1]]).await
    };
    let refused = send("/console/new/tool", "/search", "{\r\n  type: 1\r\n}", secret).await;
    assert_eq!(refused.status, 422);
    assert_shows(&refused.text, &["See the marked field", "line 2", "  type: 1", "/search", "type it again"]);
    assert!(!refused.text.contains(secret));

    send("/console/new/tool", "/search", "", secret).await.expect_status(303);
    assert_shows(&send("/console/new/tool", "/other", "", secret).await.text, &["another tool has this name"]);
    send("/console/tools/search", "/find", "", "").await.expect_status(303);
    let stored = gateway.get("/api/v1/tools/search").await.ok();
    assert_eq!((&stored["webUrl"], &stored["headers"]), (&json!("/find"), &json!({"X-Api-Key": null})));
    assert_shows(&send("/console/tools/search", &gateway.url("/find"), "", "").await.text, &["give the value again"]);
    assert!(!html(&gateway, "/console/tools/search").await.contains(secret));

    gateway.put("/api/v1/settings/callback-origins", json!({"origins": ["*.tunnel.test"]})).await.ok();
    let preview = async |origin: &str| html(&gateway, &format!("/console/tools/search?origin={origin}")).await;
    assert_shows(
        &preview("https://a.tunnel.test").await,
        &["https://a.tunnel.test/find", "caller-supplied origin", "not trusted with"],
    );
    assert_shows(&preview("https://stranger.test").await, &["Nobody.", "is not registered"]);
}

#[tokio::test]
async fn a_flow_is_written_compared_and_pinned() {
    let gateway = gateway().start().await;
    let write = async |path: &str, model: &str, prompt: &str| {
        let main = [("templates[1].name", "main"), ("templates[1].model", model), ("templates[1].template", prompt)];
        let removed = [("templates[0].name", "old"), ("templates[0].remove", "on"), ("templates[2].name", "")];
        submit(&gateway, path, &[&[("name", "größe")], &main[..], &removed].concat()).await
    };
    let refused = write("/console/new/flow", "no-such-model", "Be brief.").await;
    assert_shows(&refused.text, &["See the marked field", "Be brief."]);
    assert!(between(&refused.text, r#"name="templates[0].model""#, ">").contains("aria-invalid"));

    let page = "/console/flows/gr%C3%B6%C3%9Fe";
    let created = write("/console/new/flow", "builtin/probe", "Be brief.\r\nSize [[item]].").await;
    assert_eq!(created.header("location"), Some(&*format!("{page}?saved")));
    write(&format!("{page}/edit"), "builtin/probe", "Be brief.\r\nWeigh [[item]].").await.expect_status(303);
    assert_shows(&html(&gateway, page).await, &["Be brief.</span>", "Size [[item]].</del>", "Weigh [[item]].</ins>"]);

    for (action, version, pins) in [
        ("pin", "1", json!({"staging": 1})),
        ("pin", "2", json!({"staging": 2})),
        ("rollback", "", json!({"staging": 1})),
        ("unpin", "", json!({})),
    ] {
        submit(&gateway, page, &[("environment", "staging"), ("do", action), ("pin", version)])
            .await
            .expect_status(303);
        assert_eq!(gateway.get(&page.replace("/console", "/api/v1")).await.ok()["pins"], pins);
    }
}

#[tokio::test]
async fn a_new_key_is_shown_once_and_can_be_revoked() {
    let gateway = gateway().start().await;
    let (keys, environments) = ("/console/settings/keys", "/console/settings/environments");
    submit(&gateway, environments, &[("name", "preview")]).await.expect_status(303);
    let create = async |budget: &str| {
        submit(
            &gateway,
            keys,
            &[("name", "shop"), ("environment", "preview"), ("budgetUsd", budget), ("budgetPeriod", "day")],
        )
        .await
    };
    assert_shows(&create("NaN").await.text, &["it must be a number", r#"value="shop""#]);
    let created = create("$12.50").await.text;
    let secret = between(&created, r#"id="minted">"#, "<");
    gateway.get("/api/v1/models").key(secret).await.ok();
    let listed = html(&gateway, keys).await;
    assert!(listed.contains("$0.00 of $12.50") && !listed.contains(secret));
    assert_eq!(submit(&gateway, environments, &[("delete", "preview")]).await.status, 409);

    submit(&gateway, &format!("{keys}/{}", between(&listed, &format!("action=\"{keys}/"), "\"")), &[])
        .await
        .expect_status(303);
    assert_eq!(gateway.get("/api/v1/models").key(secret).await.status, 401);
    submit(&gateway, environments, &[("delete", "preview")]).await.expect_status(303);
}

#[tokio::test]
async fn what_is_in_use_is_not_deleted() {
    let gateway = gateway().start().await;
    gateway
        .put("/api/v1/flows/f", json!({"templates": [{"name": "main", "model": "builtin/probe", "template": "Go."}]}))
        .await
        .ok();
    let agent = [("name", "t"), ("toolType", "agent"), ("flow", "f"), ("webUrl", "/typed/before/the/type/changed")];
    submit(&gateway, "/console/new/tool", &agent).await.expect_status(303);
    let run = gateway.post("/api/v1/flows/f/runs", json!({})).await.ok();

    assert_shows(&submit(&gateway, "/console/flows/f/delete", &[]).await.text, &["cannot be deleted"]);
    for path in ["tools/t", "flows/f", &format!("runs/{}", run["id"].as_str().unwrap())] {
        let deleted = submit(&gateway, &format!("/console/{path}/delete"), &[]).await;
        assert_shows(&html(&gateway, deleted.header("location").unwrap()).await, &["Deleted."]);
        assert_eq!(gateway.get(&format!("/api/v1/{path}")).await.status, 404);
    }
}
