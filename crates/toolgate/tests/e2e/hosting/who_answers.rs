//! Which copy of the caller's app a call goes to.

use futures_util::future::join_all;
use serde_json::json;
use toolgate_testkit::{Answer, Reply, ToolServer};

use super::{Shop, failure_of};
use crate::support::*;

/// The accident that the design exists to prevent.
#[tokio::test]
async fn a_laptop_that_sends_no_origin_never_reaches_the_deployed_app() {
    let shop = Shop::open().await;
    let deployed = &shop.app;
    deployed.on("/search", Answer::json(json!({"results": []})));
    shop.tool(json!({"environmentOverrides": {"production": {"webUrl": deployed.url("/search")}}})).await;
    shop.model.script([super::search("local data"), Reply::text("An invented answer.")]);

    let response = shop.run_without_origin(json!({})).await;
    assert_eq!(deployed.connections(), 0);
    let told = shop.model.last().transcript.results()[0].clone();
    assert!(told.failed && told.content.contains("X-Shuttle-Callback-Url"), "{told:?}");
    assert_eq!(response.header("x-run-status"), Some("Degraded"));
    let run = record_of(&shop.gateway, &response.ok()).await;
    assert_eq!((&run["status"], failure_of(&run)), (&json!("Degraded"), &json!("callback_origin_missing")));
    assert!(run["toolCalls"][0]["targetUrl"].is_null() && run["toolCalls"][0]["originSource"].is_null());
}

#[tokio::test]
async fn every_row_of_the_table() {
    let shop = Shop::open().await;
    let servers = join_all([(); 4].map(|()| ToolServer::start())).await;
    let [laptop, deployed, vendor, stranger] = &servers[..] else { unreachable!() };
    servers.iter().for_each(|server| _ = server.on("/search", Answer::text("found")));
    shop.register(&[laptop.origin(), deployed.origin()]).await;

    for (written, bound, callback, expected) in [
        (None, None, Some(laptop), Ok((laptop, "callerSupplied"))),
        (None, None, None, Err("callback_origin_missing")),
        (None, None, Some(stranger), Err("callback_origin_not_allowed")),
        (None, Some(deployed), Some(laptop), Ok((deployed, "environmentBinding"))),
        (Some(vendor), None, Some(laptop), Ok((vendor, "toolDefinition"))),
        (Some(deployed), None, Some(laptop), Ok((laptop, "callerSupplied"))),
        (Some(deployed), None, Some(stranger), Err("callback_origin_not_allowed")),
        (Some(deployed), None, None, Ok((deployed, "toolDefinition"))),
    ] {
        let overrides = bound.map(|server| json!({"staging": {"webUrl": server.url("/search")}}));
        shop.tool(json!({"webUrl": written.map_or("/search".into(), |server| server.url("/search")), "environmentOverrides": overrides})).await;
        let before: usize = servers.iter().map(ToolServer::count).sum();
        shop.model.push(super::search("x"));
        let request = shop
            .run_without_origin(json!({"environment": "staging"}))
            .header("x-shuttle-callback-token", "a-long-token");
        let run = request
            .header("x-shuttle-callback-url", callback.map_or(String::new(), |server| server.url("/ignored?too")))
            .await
            .ok();

        assert_eq!(servers.iter().map(ToolServer::count).sum::<usize>() - before, usize::from(expected.is_ok()));
        match expected {
            Err(reason) => assert_eq!((failure_of(&run), &run["status"]), (&json!(reason), &json!("Degraded"))),
            Ok((server, source)) => {
                let call = &run["toolCalls"][0];
                assert_eq!(
                    (&call["targetUrl"], &call["originSource"]),
                    (&json!(server.url("/search?q=x")), &json!(source))
                );
                assert_eq!(server.last().header("x-tool-token").is_some(), source == "callerSupplied");
                assert_eq!(warns(&run, "callback_origin_missing"), callback.is_none());
            }
        }
    }
    assert_eq!(stranger.connections(), 0);
}

#[tokio::test]
async fn concurrent_callers_get_only_their_own_calls_and_no_token_is_kept() {
    let mut shop = Shop::open_with(gateway().dev().env("TOOLGATE_LOG", "trace")).await;
    let apps = [(ToolServer::start().await, "canary-token-of-ada"), (ToolServer::start().await, "canary-token-of-bob")];
    shop.register(&[apps[0].0.origin(), apps[1].0.origin()]).await;
    shop.tool(json!({"webUrl": "/search?who=[[who]]"})).await;
    let runs = (0..40).map(|number| {
        let (app, token) = &apps[number % 2];
        app.on_with("/search", |request| Answer::text(format!("{:?}", request.header("x-tool-token"))));
        let request = shop.run_without_origin(json!({"parameters": {"who": number % 2}, "stream": number % 4 < 2}));
        request.header("x-shuttle-callback-url", app.origin()).header("x-shuttle-callback-token", token).into_future()
    });
    for response in join_all(runs).await {
        assert!(response.text.contains("Succeeded") && !response.text.contains("canary"), "{}", response.text);
    }
    for (who, (app, token)) in apps.iter().enumerate() {
        assert_eq!(app.count(), 20);
        assert!(
            app.requests()
                .iter()
                .all(|call| call.header("x-tool-token") == Some(token)
                    && call.query_value("who") == Some(who.to_string()))
        );
    }
    assert!(shop.model.requests().iter().all(|request| !request.text().contains("canary")));
    shop.gateway.kill();
    assert!(shop.gateway.files_containing("canary").is_empty() && !shop.gateway.log().contains("canary"));
    assert!(!shop.gateway.files_containing("[redacted]").is_empty(), "the search for bytes can find what is there");
}

#[tokio::test]
async fn the_old_header_is_an_alias_that_tags_the_run_and_gives_way() {
    let shop = Shop::open().await;
    let other = ToolServer::start().await;
    let run = shop.run_without_origin(json!({})).header("x-shuttle-debug-url", shop.app.url("/")).await.ok();
    assert_eq!(
        (&run["status"], &run["tags"]),
        (&json!("Succeeded"), &json!([format!("DebugUrl:{}", shop.app.origin())]))
    );
    let run = shop.run(json!({})).header("x-shuttle-debug-url", other.origin()).await.ok();
    assert_eq!((&run["callbackOrigin"], other.connections()), (&json!(shop.app.origin()), 0));
    for not_a_url in ["laptop", "ftp://app.shop.test", "https://app.shop.test@other.test"] {
        shop.run(json!({})).header("x-shuttle-callback-url", not_a_url).await.expect_status(400);
    }
}

#[tokio::test]
async fn registering_an_origin_does_not_lift_the_address_guard() {
    for (builder, failure) in
        [(gateway(), json!("address_blocked")), (gateway().toml("[egress]\nallow = [\"127.0.0.0/8\"]"), json!(null))]
    {
        let shop = Shop::open_with(builder).await;
        assert_eq!(
            (failure_of(&shop.run(json!({})).await.ok()), shop.app.connections()),
            (&failure, usize::from(failure.is_null()))
        );
    }
}

#[tokio::test]
async fn origins_are_checked_when_saved_and_can_expire() {
    let shop = Shop::open().await;
    let path = "/api/v1/settings/callback-origins";
    for entry in ["*", "*.com", "https://app.shop.test/path", ""] {
        shop.gateway.put(path, json!({"origins": ["ok.shop.test", entry]})).await.expect_status(422);
    }
    assert_eq!(shop.gateway.get(path).await.ok(), json!({"origins": [shop.app.origin()]}));
    for (expiry, failure) in
        [("2020-01-01T00:00:00Z", json!("callback_origin_not_allowed")), ("2999-01-01T00:00:00+01:00", json!(null))]
    {
        shop.gateway.post(path, json!({"origin": shop.app.origin(), "expiresAt": expiry})).await.ok();
        assert_eq!(failure_of(&shop.run(json!({})).await.ok()), &failure);
    }
    assert_eq!(shop.gateway.delete(&format!("{path}?origin={}", shop.app.origin())).await.ok(), json!({"origins": []}));
}
