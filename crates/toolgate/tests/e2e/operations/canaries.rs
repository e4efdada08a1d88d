//! With a canary as every secret, nothing that the gateway gives out or keeps holds one.

use std::time::Duration;

use serde_json::json;
use toolgate_testkit::{ADMIN_KEY, Answer, At, Postgres, Reply, Request, ToolServer};

use super::site::*;
use crate::support::{list, with};

const PROVIDER_KEY: &str = "canary-provider";

async fn no_canary_escapes(site: Site) {
    let collector = ToolServer::start().await;
    collector.on_each("*", [Answer::text("canary-otlp").status(401), Answer::text("")]);
    let proxy = collector.origin().replace("://", "://user:canary-proxy@");
    let node = site.node().toml(format!("[egress]\nproxy = \"{proxy}\"\n[limits]\nfirst_byte_timeout_ms = 2000"));
    let node = node
        .env("LAB_FAKE_KEY", PROVIDER_KEY)
        .env("TOOLGATE_METRICS_KEY", "canary-metrics")
        .env("TOOLGATE_LOG", "trace");
    let node = node.env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.origin());
    let mut node = node.env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=canary-otlp").start().await;
    let (_, key) = new_key(&[&node], json!({})).await;
    let (_, broke) = new_key(&[&node], json!({"budgetUsd": 0, "requestsPerMinute": 1})).await;

    let mut seen = Vec::new();
    let mut send = async |request: Request, status: Option<u16>| {
        let reply = request.await;
        assert!(status.is_none_or(|status| status == reply.status), "{}", reply.text);
        seen.push(format!("{:?} {}", reply.headers, reply.text));
    };
    let tool = json!({"name": "stock", "webUrl": "/stock", "timeoutMs": 1000,
        "headers": {"Authorization": "Bearer canary-header"}, "secretQuery": {"sig": "canary/query"}});
    send(node.put("/api/v1/settings/callback-origins", json!({"origins": [site.tools.origin()]})), Some(200)).await;
    send(node.put("/api/v1/tools/stock", tool.clone()), Some(200)).await;
    for mistake in [
        json!({"headers": {"A": "canary\nsplit"}}),
        json!({"headers": "canary-misplaced"}),
        json!({"secretQuery": ["canary"]}),
    ] {
        send(node.put("/api/v1/tools/stock", with(tool.clone(), mistake)), Some(422)).await;
    }
    let run = |stream: bool| {
        let request = ask(&node, json!({"serverTools": ["stock"], "stream": stream})).key(&key);
        request.header("x-shuttle-callback-url", site.tools.origin()).header("x-shuttle-callback-token", "canary-token")
    };

    send(run(false).key("canary-wrong-key"), Some(401)).await;
    send(node.get("/api/v1/keys").key(&key), Some(403)).await;
    send(run(false).key(&broke), Some(402)).await;
    send(run(true).key(&broke), Some(429)).await;
    send(run(false).header("x-shuttle-callback-url", &proxy), Some(400)).await;
    send(run(true).header("x-shuttle-callback-url", collector.origin()), Some(200)).await;

    for (index, (status, delay)) in [(200, 0), (200, 0), (302, 0), (403, 0), (503, 0), (200, 5)].into_iter().enumerate()
    {
        let known = key.clone();
        site.tools.on_with("/stock", move |call| {
            let echo = format!("{} {:?} {:?} {known}", call.query, call.query_pairs(), call.headers);
            Answer::text(echo)
                .status(status)
                .header("location", format!("/?{}", call.query))
                .delay(Duration::from_secs(delay))
        });
        send(run(index % 2 == 1), Some(200)).await;
    }
    let sent = site.tools.last();
    assert_eq!(
        [sent.header("authorization"), sent.header("x-tool-token")],
        [Some("Bearer canary-header"), Some("canary-token")]
    );
    site.tools.on("/stock", Answer::disconnect());
    send(run(false), Some(200)).await;

    let echo = format!("The key {PROVIDER_KEY} is refused.");
    site.provider.push(Reply::text("late").delay(Duration::from_secs(10)));
    let errors = [400, 401, 429, 500].map(|status| Reply::error(status, &echo).header("retry-after-ms", "1"));
    let others = [
        Reply::error_in_200(400, &echo),
        Reply::text("one two").fail(At::FirstDelta, 400, &echo),
        Reply::raw(200, "application/json", format!(r#"{{"choices":"{PROVIDER_KEY}"}}"#)),
    ];
    for failure in errors.into_iter().chain(others) {
        site.provider.always(failure);
        send(run(false), None).await;
        send(run(true), None).await;
    }
    assert_eq!(site.provider.last().header("authorization"), Some(&*format!("Bearer {PROVIDER_KEY}")));

    let runs = node.get("/api/v1/runs").await.ok();
    let records = list(&runs["data"]).iter().map(|run| format!("/api/v1/runs/{}", run["id"].as_str().unwrap()));
    for path in
        records.chain(["/api/v1/runs", "/api/v1/tools", "/api/v1/keys", "/api/v1/usage", "/metrics"].map(String::from))
    {
        send(node.get(&path), Some(200)).await;
    }
    let secrets = ["canary", &key, &broke, ADMIN_KEY, SECRET_KEY, Postgres::PASSWORD];
    let in_files =
        |node: &toolgate_testkit::Gateway| secrets.iter().flat_map(|secret| node.files_containing(secret)).next();
    assert_eq!(in_files(&node), None);
    assert!(node.terminate().await.success());
    assert_eq!(in_files(&node), None);

    assert!(collector.count() > 1 && collector.requests().iter().all(|batch| batch.path == "/v1/traces"));
    seen.extend(collector.requests().iter().map(|batch| batch.text()));
    seen.extend(site.provider.requests().iter().map(|request| request.text()));
    seen.extend(site.database_url.iter().map(|url| every_row(url)));
    for secret in secrets {
        assert_eq!(seen.iter().find(|text| text.contains(secret)), None, "{secret}");
    }
    println!("{} runs, {} texts and every file searched", list(&runs["data"]).len(), seen.len());
}

fn every_row(url: &str) -> String {
    let server = Postgres::shared().unwrap();
    let tables = server.sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'");
    let table = |name| server.sql(url, &format!("SET bytea_output = 'escape'; SELECT * FROM {name}"));
    let rows: String = tables.lines().map(table).collect();
    assert!(rows.contains("[redacted]"));
    rows
}

#[tokio::test]
async fn on_sqlite() {
    no_canary_escapes(Site::sqlite().await).await;
}

#[tokio::test]
async fn on_postgres() {
    let Some(site) = Site::postgres().await else { return };
    no_canary_escapes(site).await;
}
