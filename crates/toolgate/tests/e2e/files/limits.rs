//! The bounds on a run's files, and on what a refused request may cost.

use toolgate_testkit::{Answer, Reply, ToolServer};

use super::*;
use crate::support::list;

/// A run whose model calls a tool `count` times in one turn. Each call returns a CSV file of about `bytes` bytes.
async fn run_with_files(gateway: &Gateway, fake: &FakeProvider, count: usize, bytes: usize) -> Value {
    let app = ToolServer::start().await;
    let table = format!("text\n{}", format!("{}\n", "x".repeat(999)).repeat(bytes / 1000));
    app.on("/report", Answer::bytes("text/csv", table));
    gateway.put("/api/v1/tools/report", json!({"webUrl": app.url("/report")})).await.ok();
    fake.push((0..count).fold(Reply::empty(), |turn, n| turn.and_call("report", json!({"n": n}))));
    fake.push(Reply::text("Done."));
    let body = json!({"model": BLIND, "messages": [user(&[])], "serverTools": ["report"]});
    gateway.post("/api/v1/generate", body).await.ok()
}

#[tokio::test]
async fn files_over_a_runs_limit_fail_alike_for_the_model_the_reply_and_the_record() {
    let (fake, builder) = with_blind_model().await;
    let limits = "[limits]\nrun_file_bytes = 250_000\ntool_response_bytes = 110_000";
    let gateway = builder.toml(limits).dev().start().await;
    // The larger files are refused before they are downloaded.
    for (bytes, reason) in [(100_000, "limit_exceeded"), (120_000, "response_too_large")] {
        let reply = run_with_files(&gateway, &fake, 8, bytes).await;
        let results: Vec<_> = list(&reply["messages"]).iter().filter_map(|message| message.get("result")).collect();
        let failed: Vec<_> = results.iter().map(|result| result["failure"]["reason"] == reason).collect();
        assert_eq!(failed.iter().filter(|failed| **failed).count(), 6);
        assert!(results.iter().map(|result| result["documents"][0].is_null()).eq(failed.iter().copied()));
        let record = record(&gateway, &reply).await;
        assert!(list(&record["toolCalls"]).iter().map(|call| call["failure"].is_object()).eq(failed));
        assert!((2 * bytes..3 * bytes).contains(&fake.last().text().len()));
    }
}

#[tokio::test]
async fn a_key_with_no_money_has_no_file_read_and_no_input_stored() {
    let fake = FakeProvider::start(Host::OpenAiResponses).await;
    let gateway = gateway().provider(&fake).start().await;
    let key = gateway.post("/api/v1/keys", json!({"name": "poor", "budgetUsd": 0})).await.ok();
    let key = key["key"].as_str().unwrap();
    // Reading this file would fail with 422.
    ask(&gateway, &fake.model(), &[file("broken.docx", "PK")]).key(key).await.expect_status(402);
    let body = json!({"model": fake.model(), "input": "canary ".repeat(1000)});
    gateway.post("/v1/responses", body).key(key).await.expect_status(402);
    assert!(gateway.files_containing("canary").is_empty());
    assert_eq!(list(&gateway.get("/api/v1/runs?status=Failed").await.ok()["data"]).len(), 2);
}
