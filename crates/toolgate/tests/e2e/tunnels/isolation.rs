//! Whose calls a listener gets, and where it places them.

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn two_keys_share_a_name_and_no_calls() {
    let node = gateway().start().await;
    define(&node).await;
    let (url, mut developers) = (node.origin(), Vec::new());
    for name in ["first", "second"] {
        let ((id, key), app) = (new_key(&[&node], json!({"role": "run"})).await, ToolServer::start().await);
        app.on("*", Answer::text(name));
        developers.push((name, id, listen(&url, &key, &app).await, key, app));
    }
    let runs = developers.iter().cycle().take(40).map(async |(name, _, _, key, _)| {
        assert_eq!(call_of(run(&url, "refund").key(key)).await["result"], *name);
    });
    join_all(runs).await;
    // Not even an admin's run reaches another key's tunnel.
    assert_eq!(call_of(run(&url, "refund")).await["failure"]["reason"], "tunnel_offline");
    assert!(developers.iter().all(|(.., app)| app.count() == 20));

    let (_, id, listener, key, app) = &mut developers[0];
    let listed = async |key: &str| list(&node.get("/api/v1/tunnels").key(key).await.ok()["data"]).len();
    assert_eq!((listed(key).await, listed(ADMIN_KEY).await), (1, 2));
    let mut second = start_listener(&url, key, &app.origin());
    assert_eq!(second.exit_code().await, Some(1));
    assert!(second.output().contains("Another listener"));
    let poll = json!({"listener": 1, "node": 0, "number": 1, "serving": [], "closing": false});
    let status = node.put("/api/v1/tunnels/bo", json!({"listener": 1, "target": app.origin()})).key(key).await.ok();
    let poll = with(poll, json!({"node": status["nodes"][0]}));
    node.post("/api/v1/tunnels/ada/polls", poll).key(key).await.expect_status(409);

    node.delete(&format!("/api/v1/keys/{id}")).await.ok();
    assert_eq!(listener.exit_code().await, Some(1));
    let (_, viewer) = new_key(&[&node], json!({"role": "viewer"})).await;
    assert_eq!(start_listener(&url, &viewer, &app.origin()).exit_code().await, Some(1));
}

#[tokio::test]
async fn the_listener_calls_only_its_target() {
    let (gateway, app, other) = (ToolServer::start().await, ToolServer::start().await, ToolServer::start().await);
    app.on("*", Answer::text("").status(307).header("location", other.url("/")));
    let host = format!("127.0.0.1:{}", other.port());
    let headers = json!([["host", base64::Engine::encode(&base64::prelude::BASE64_STANDARD, &host)]]);
    let paths = [other.url("/"), format!("@{host}/"), format!("//{host}/"), "/moved".to_owned()];
    let call = |(id, path)| json!({"id": id, "tool": "t", "method": "GET", "path": path, "headers": headers, "body": "", "timeoutMs": 30_000});
    let work = |calls: Vec<Value>| Answer::json(json!({"calls": calls, "more": true}));
    let polls = [work(paths.iter().enumerate().map(call).collect()), work(Vec::new()).delay(Duration::from_secs(20))];
    gateway.on("/api/v1/tunnels/ada", Answer::json(json!({"nodes": [1], "registered": true})));
    gateway.on_each("/api/v1/tunnels/ada/polls", polls).on("/api/v1/tunnels/ada/parts", work(Vec::new()));

    let _listener = listen(&gateway.origin(), ADMIN_KEY, &app).await;
    let parts = || gateway.requests().iter().filter(|request| request.path.ends_with("/parts")).count();
    eventually("an answer to every call", || (parts() >= paths.len()).then_some(())).await;
    assert_eq!((app.count(), other.connections()), (2, 0));
    let own_host = format!("127.0.0.1:{}", app.port());
    let is_clean = |header: Option<&str>, key: Option<&str>| header == Some(&own_host) && key.is_none();
    assert!(app.requests().iter().all(|request| is_clean(request.header("host"), request.header("x-api-key"))));
}
