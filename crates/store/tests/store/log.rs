use serde_json::json;
use toolgate_model::{Journal, Run, Status};
use toolgate_store::LogSettings;
use toolgate_wire::{Reason, WarningReason};

use crate::support::*;

on_both!(
    any_bytes_are_stored,
    the_last_state_stands_and_counts_once,
    closing_waits_for_writes_and_a_restart_interrupts_the_rest,
    deletion_takes_descendants_and_leaves_spend,
    old_runs_are_pruned,
    a_large_log_is_pruned_from_its_old_end,
    content_can_be_left_out,
    a_failing_database_refuses_new_runs_and_loses_none,
);

async fn any_bytes_are_stored(site: Site) {
    let store = site.open().await;
    // Longer than PostgreSQL can index, even compressed.
    let odd = format!(
        "\0'\"\\?1$1\u{10ffff}{}",
        (0..3000u32).map(|n| n.wrapping_mul(2_654_435_761).to_string()).collect::<String>()
    );
    let saved = run(json!({
        "output": odd, "tags": [odd, odd], "customerId": odd, "model": model(&format!("lab/{odd}")),
        "input": [{"type": "user", "value": odd}], "toolCalls": [{"name": odd}],
    }));
    store.save(&saved).await.unwrap();
    assert_eq!(store.run(&saved.id).await.unwrap().as_ref(), Some(&saved));
    assert_eq!(listed(&store, json!({"tag": odd, "customerId": odd, "tool": odd, "model": odd})).await, [saved.id]);
    assert_eq!(json!(usage(&store, json!({"groupBy": "customer"})).await)["data"][0]["customer"], odd);
    assert_eq!(store.run("\0").await, Ok(None));
}

async fn the_last_state_stands_and_counts_once(site: Site) {
    let store = site.open().await;
    let ended = run(json!({"tags": ["a"]}));
    let pending = Run { tags: vec!["early".into()], ..in_state(&ended, Status::Pending) };
    store.save(&pending).await.unwrap();
    assert_eq!(listed(&store, json!({"status": "Pending", "tag": "early"})).await, [&*ended.id]);
    assert_eq!(usage(&store, json!({})).await.total.runs, 0);

    store.save(&in_state(&ended, Status::Interrupted)).await.unwrap();
    save_all(&store, [&pending, &pending, &ended]).await;
    store.save(&ended).await.unwrap();
    assert_eq!(store.run(&ended.id).await.unwrap().as_ref(), Some(&ended));
    assert_eq!(listed(&store, json!({"status": "Succeeded", "tag": "a"})).await, [&*ended.id]);
    assert!(listed(&store, json!({"tag": "early"})).await.is_empty());
    let report = usage(&store, json!({"groupBy": "status"})).await;
    assert_eq!((report.data.len(), report.total.runs, report.total.cost_usd), (1, 1, Some(0.01)));
    assert_eq!(site.sql("SELECT bytes - (SELECT sum(length(record)) FROM runs) FROM log_size"), Some(0));
}

async fn closing_waits_for_writes_and_a_restart_interrupts_the_rest(site: Site) {
    let store = site.open().await;
    let runs: Vec<_> = (0..200).map(|index| run(json!({"status": (["Pending", "Failed"][index % 2])}))).collect();
    runs.iter().for_each(|run| drop(store.save(run)));
    store.close().await;
    assert!(!store.is_ready() && store.save(&runs[0]).await.is_err());

    let store = site.open().await;
    let interrupted = store.run(&runs[0].id).await.unwrap().unwrap();
    assert_eq!((interrupted.status, interrupted.error.unwrap().reason), (Status::Interrupted, Reason::Interrupted));
    for status in ["Interrupted", "Failed"] {
        assert_eq!(usage(&store, json!({"status": status})).await.total.cost_usd, Some(1.0));
    }
}

async fn deletion_takes_descendants_and_leaves_spend(site: Site) {
    let store = site.open().await;
    let parent = run(json!({"status": "Pending", "tags": ["a"]}));
    let child = run(json!({"parentRunId": parent.id}));
    let grandchild = run(json!({"parentRunId": child.id, "tags": ["a"]}));
    let theirs: Vec<_> = (0..300).map(|_| run(json!({"customerId": "acme"}))).collect();
    save_all(&store, theirs.iter().chain([&parent, &child, &grandchild])).await;
    assert_eq!(listed(&store, json!({"parentRunId": parent.id})).await, [child.id]);

    assert_eq!(store.editor(None).delete_customer_runs("acme").await, Ok(300));
    assert_eq!(listed(&store, json!({})).await.len(), 3);
    assert_eq!(
        (store.editor(None).delete_run(&parent.id).await, store.editor(None).delete_run(&parent.id).await),
        (Ok(true), Ok(false))
    );
    assert_eq!(
        site.sql("SELECT (SELECT count(*) FROM runs) + (SELECT count(*) FROM facets) + bytes FROM log_size"),
        Some(0)
    );

    store.save(&in_state(&parent, Status::Succeeded)).await.unwrap();
    assert!(listed(&store, json!({})).await.is_empty());
    assert_eq!(usage(&store, json!({})).await.total.runs, 303);
}

async fn old_runs_are_pruned(site: Site) {
    let store = site.open().await;
    let old: Vec<_> = (0..600).map(|_| run_at(ago(31 * 24), json!({"tags": ["a"]}))).collect();
    let recent = run_at(ago(29 * 24), json!({"tags": ["a"]}));
    save_all(&store, old.iter().chain([&recent])).await;
    until("one run is left", async || listed(&store, json!({})).await == [&*recent.id]).await;
    assert_eq!(site.sql("SELECT count(*) FROM facets"), Some(1));
    assert_eq!(usage(&store, json!({})).await.total.runs, 601);
}

async fn a_large_log_is_pruned_from_its_old_end(site: Site) {
    let store = site.open_with(LogSettings { max_bytes: 350_000, ..LogSettings::default() }).await;
    let runs: Vec<_> = (0..10).map(|hours| run_at(ago(hours), json!({"output": "x".repeat(100_000)}))).collect();
    let pending = run_at(ago(20), json!({"status": "Pending"}));
    save_all(&store, runs.iter().chain([&pending])).await;
    let kept = [&*runs[0].id, &runs[1].id, &runs[2].id, &pending.id];
    until("the log fits", async || listed(&store, json!({})).await == kept).await;
}

async fn content_can_be_left_out(site: Site) {
    let store = site.open_with(LogSettings { record_content: false, ..LogSettings::default() }).await;
    let error = json!({"code": 502, "reason": "schema_violation", "message": "canary"});
    let saved = run(json!({
        "input": [{"type": "user", "value": "canary"}], "messages": [{"type": "content", "value": "canary"}],
        "output": "canary", "error": error, "warnings": [{"reason": "odd", "message": "canary"}],
        "responses": [{"model": "lab/small", "textResponse": "canary", "error": error}],
        "toolCalls": [{"name": "search", "arguments": "canary", "result": "canary", "failure": {"message": "canary"},
                       "targetUrl": "https://shop.test/s?q=canary"}],
    }));
    store.save(&saved).await.unwrap();
    let stored = store.run(&saved.id).await.unwrap().unwrap();
    assert!(site.holds("schema_violation") && !site.holds("canary"));
    assert_eq!(stored.tool_calls[0].target_url.as_deref(), Some("https://shop.test/s"));
    assert_eq!(stored.warnings.last().unwrap().reason, WarningReason::ContentNotRecorded);
}

async fn a_failing_database_refuses_new_runs_and_loses_none(site: Site) {
    let store = site.open().await;
    let ended = run(json!({}));
    store.save(&in_state(&ended, Status::Pending)).await.unwrap();

    site.sql("ALTER TABLE rollups RENAME TO elsewhere");
    let error = store.save(&ended).await.unwrap_err();
    assert_eq!((error.reason, error.retry_after.is_some()), (Reason::StoreUnavailable, true));
    assert_eq!(store.admit().unwrap_err().code, 503);
    assert_eq!(status(&store, &ended).await, Some(Status::Pending));

    site.sql("ALTER TABLE elsewhere RENAME TO rollups");
    until("the store is ready", async || store.is_ready()).await;
    assert_eq!(status(&store, &ended).await, Some(Status::Succeeded));
    assert_eq!(usage(&store, json!({})).await.total.runs, 1);
}

#[tokio::test]
async fn a_full_queue_refuses_new_runs_and_loses_none() {
    let site = Site::sqlite();
    let store = site.open_with(LogSettings { queue_bytes: 100_000, ..LogSettings::default() }).await;
    let stall = site.connect_to_sqlite();
    stall.execute_batch("BEGIN IMMEDIATE").unwrap();
    let writes: Vec<_> = (0..5).map(|_| store.save(&run(json!({"output": "x".repeat(30_000)})))).collect();
    assert_eq!(store.admit().unwrap_err().reason, Reason::Overloaded);

    drop(stall);
    futures_util::future::try_join_all(writes).await.unwrap();
    assert!(store.is_ready());
    assert_eq!(listed(&store, json!({})).await.len(), 5);
}
