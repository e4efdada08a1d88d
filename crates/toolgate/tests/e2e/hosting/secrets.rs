//! Stored secrets go only where they are trusted, and never come back.

use serde_json::json;
use toolgate_testkit::{Answer, ToolServer};

use super::{Shop, TOKEN};
use crate::support::*;

#[tokio::test]
async fn an_echoed_secret_is_masked_and_none_is_stored_in_clear() {
    let mut shop = Shop::open().await;
    let secrets = json!({"headers": {"X-Api-Key": "canary-header", "X-TOOL-TOKEN": "canary-stale"}, "secretQuery": {"sig": "canary/query"}});
    shop.tool(with(secrets, json!({"publicHeaders": {"X-Api-Version": "2"}}))).await;
    for status in [200, 403] {
        shop.app.on_with("/search", move |request| {
            Answer::text(format!("{} {:?}", request.query, request.headers)).status(status)
        });
        let run = shop.call(json!({"q": "x", "sig": "forged"}), json!({})).await;
        let sent = shop.app.last();
        assert_eq!((&*sent.query, sent.header("x-api-key")), ("q=x&sig=canary%2Fquery", Some("canary-header")));
        assert_eq!(sent.headers.get_all("x-tool-token").iter().collect::<Vec<_>>(), [TOKEN]);
        assert!(warns(&run, "secret_redacted"));
        for text in [run.to_string(), shop.model.last().text()] {
            assert!(!text.contains("canary") && !text.contains(TOKEN), "{text}");
        }
    }
    let stored = shop.gateway.get("/api/v1/tools/search").await.ok();
    assert_eq!(
        (&stored["headers"], &stored["secretQuery"]),
        (&json!({"X-Api-Key": null, "X-TOOL-TOKEN": null}), &json!({"sig": null}))
    );
    shop.gateway.kill();
    assert!(shop.gateway.files_containing("canary").is_empty());
    shop.gateway.restart().await;
    shop.call(json!({"q": "x"}), json!({})).await;
    assert_eq!(shop.app.last().header("x-api-key"), Some("canary-header"));
}

#[tokio::test]
async fn an_origin_under_a_wildcard_gets_the_token_but_no_stored_secret() {
    let shop = Shop::open().await;
    shop.register(&["*.tunnel.localhost".to_owned()]).await;
    shop.tool(json!({"headers": {"X-Api-Key": "canary-header"}, "publicHeaders": {"X-V": "2"}, "callbackTokenHeader": "X-Mine"})).await;
    let run = shop
        .run(json!({}))
        .header("x-shuttle-callback-url", format!("http://ada.tunnel.localhost:{}", shop.app.port()))
        .await
        .ok();
    assert_eq!(
        ["x-api-key", "x-v", "x-mine", "x-tool-token"].map(|name| shop.app.last().header(name).map(str::to_owned)),
        [None, Some("2".into()), Some(TOKEN.into()), None]
    );
    assert_eq!(run["toolCalls"][0]["withheldHeaders"], json!(["X-Api-Key"]));
}

#[tokio::test]
async fn null_keeps_a_secret_only_for_the_hosts_that_it_was_given_for() {
    let shop = Shop::open().await;
    let elsewhere = ToolServer::start().await.url("/search");
    shop.tool(json!({"webUrl": shop.app.url("/search"), "headers": {"X-Api-Key": "canary-header"}})).await;
    for (change, status) in [
        (json!({"webUrl": elsewhere}), 422),
        (json!({"webUrl": "/search", "environmentOverrides": {"staging": {"webUrl": elsewhere}}}), 422),
        (json!({"webUrl": "/search"}), 200),
        (json!({"webUrl": elsewhere}), 422),
        (json!({"webUrl": shop.app.url("/search?v=2")}), 200),
    ] {
        shop.gateway
            .put("/api/v1/tools/search", with(change, json!({"headers": {"X-Api-Key": null}})))
            .await
            .expect_status(status);
    }
    shop.run(json!({})).await.ok();
    assert_eq!(shop.app.last().header("x-api-key"), Some("canary-header"));
}

#[tokio::test]
async fn a_token_that_overlaps_an_echoed_secret_uncovers_none_of_it() {
    let shop = Shop::open().await;
    shop.tool(json!({"headers": {"X-Api-Key": "sk-live-abcdef123456"}})).await;
    shop.app.on("/search", Answer::text("the-request-carried-the-key:sk-live-abcdef123456"));
    let run = shop.run(json!({})).header("x-shuttle-callback-token", "the-request-carried-the-key:sk-").await.ok();
    assert_eq!(run["toolCalls"][0]["result"], "[redacted]");
}

#[tokio::test]
async fn an_ordinary_header_is_not_masked_in_a_tools_data() {
    let shop = Shop::open().await;
    let headers = json!({"Notion-Version": "2022-06-28", "accept": "application/json", "Content-Language": "en-GB-oxendict",
                         "User-Agent": "shop-assistant", "Authorization": "Bearer canary-header"});
    shop.tool(json!({"headers": headers, "secretQuery": {"api-version": "2024-10-21"}})).await;
    let data = "2022-06-28 2024-10-21 application/json en-GB-oxendict shop-assistant";
    shop.app.on("/search", Answer::text(format!("{data} canary-header")));
    assert_eq!(shop.run(json!({})).await.ok()["toolCalls"][0]["result"], format!("{data} [redacted]"));
}
