//! The life of the child processes, as Linux shows it.
#![cfg(target_os = "linux")]

use std::fs;

use toolgate_testkit::eventually;

use super::*;
use crate::support::BINARY;

fn children(gateway: &Gateway) -> Vec<String> {
    let parent = format!("\nPPid:\t{}\n", gateway.pid());
    let processes = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path().display().to_string());
    let is_live_child = |status: String| status.contains(&parent) && !status.contains("(zombie)");
    processes.filter(|process| fs::read_to_string(format!("{process}/status")).is_ok_and(is_live_child)).collect()
}

/// A page that takes seconds to parse.
fn slow() -> [Value; 1] {
    [json!({"name": "slow.html", "source": {"type": "text", "text": "<p><b>a</b>".repeat(400_000)}})]
}

#[tokio::test]
async fn a_child_gets_no_secret_bounds_the_queue_and_dies_with_its_run() {
    let (_blind, builder) = with_blind_model().await;
    let gateway = builder.toml("[files]\nworkers = 1\nqueue = 0\n").start().await;
    let cached = [document("prices.csv")];
    ask(&gateway, BLIND, &cached).await.ok();

    let request = tokio::spawn(ask(&gateway, BLIND, &slow()).try_send());
    let environment = eventually("a child", || {
        let child = children(&gateway).pop()?;
        fs::read_to_string(format!("{child}/cmdline")).ok().filter(|line| line.contains("file-worker"))?;
        fs::read_to_string(format!("{child}/environ")).ok().filter(|environment| !environment.is_empty())
    });
    assert_eq!(environment.await, "MIMALLOC_ARENA_EAGER_COMMIT=0\0");

    let refused = ask(&gateway, BLIND, &[document("report.docx")]).await;
    assert_eq!((refused.status, refused.header("retry-after")), (503, Some("1")));
    ask(&gateway, BLIND, &cached).await.ok();

    // Another key neither waits for that one's work nor is refused for it.
    let other = gateway.post("/api/v1/keys", json!({"name": "other"})).await.ok();
    ask(&gateway, BLIND, &[document("ledger.xlsx")]).key(other["key"].as_str().unwrap()).await.ok();

    request.abort();
    eventually("the child's end", || children(&gateway).is_empty().then_some(())).await;
    ask(&gateway, BLIND, &[document("report.docx")]).await.ok();
}

#[tokio::test]
async fn a_file_that_needs_too_much_memory_is_refused() {
    let (_blind, builder) = with_blind_model().await;
    let gateway = builder.toml("[files]\nmemory_bytes = 1000000\n").start().await;
    assert_refused(&ask(&gateway, BLIND, &slow()).await, "file_unreadable", &["slow.html", "memory"]);
}

#[tokio::test]
async fn files_are_read_after_the_binary_was_replaced() {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let installed = directory.path().join("toolgate");
    fs::hard_link(BINARY, &installed).unwrap();
    let fake = FakeProvider::start(Host::Compatible).await;
    let gateway = Gateway::builder(&installed).provider(&fake).start().await;
    fs::remove_file(&installed).unwrap();
    fs::write(&installed, "another version").unwrap();
    ask(&gateway, &fake.model(), &[document("report.docx")]).await.ok();
    assert!(fake.last().transcript.mentions("# Quarterly report"));
}
