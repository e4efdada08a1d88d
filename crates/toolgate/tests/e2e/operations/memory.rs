//! What many streams, and a long mixed load, take in memory.
#![cfg(target_os = "linux")]

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use rustix::process::{Resource, getrlimit};
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep};
use toolgate_testkit::{Answer, At, Reply, ToolServer};

use super::site::*;
use super::trial::{self, mebibytes, reading};
use crate::support::user;

#[tokio::test]
async fn slow_streams_fit_in_50_kib_each() {
    // Both processes hold two sockets for each stream.
    let files = getrlimit(Resource::Nofile).maximum.unwrap();
    trial::set_limit(std::process::id(), "nofile", files);
    let count = trial::size(300, 10_000).min((files as usize - 40) / 2);
    let site = Site::sqlite().await;
    let node = site.node().start().await;
    let pace = Duration::from_millis(trial::size(500, 10_000));
    site.provider.always(Reply::text("word ".repeat(100)).pace(pace));
    ask(&node, json!({"model": "builtin/probe"})).await.ok();
    let idle = mebibytes(&node, "VmRSS");

    let (mut readers, under_way) = (JoinSet::new(), Arc::new(AtomicUsize::new(0)));
    while readers.len() < count {
        let batch = (readers.len()..count).take(100).map(|_| ask(&node, json!({"stream": true})).stream());
        for mut stream in join_all(batch).await {
            let under_way = under_way.clone();
            readers.spawn(async move {
                for _ in 0..4 {
                    stream.until("content.delta").await;
                }
                under_way.fetch_add(1, Ordering::Relaxed);
                stream.until("run.completed").await;
            });
        }
    }
    while under_way.load(Ordering::Relaxed) < count {
        assert!(readers.try_join_next().is_none(), "a stream ended early");
        sleep(Duration::from_millis(100)).await;
    }
    assert_eq!(reading(&node, "toolgate_runs_in_flight").await, count);
    let peak = mebibytes(&node, "VmHWM");
    println!("{count} streams: {peak} MiB at most, from {idle} MiB idle");
    // A small trial is mostly the allocator's slack.
    assert!(peak <= trial::size(idle + 48, count as u64 * 500 / 10_000));

    readers.shutdown().await;
    until("the runs to end", async || reading(&node, "toolgate_runs_in_flight").await == 0).await;
}

#[tokio::test]
#[ignore = "takes ten minutes"]
async fn memory_is_flat_under_a_mixed_load() {
    const A_SECOND: usize = 30;
    let (site, collector) = (Site::sqlite().await, ToolServer::start().await);
    collector.on("*", Answer::text(""));
    let node = site.node().env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.origin()).toml("[log]\nmax_bytes = 50000000");
    let node = node.toml("[limits]\nfirst_byte_timeout_ms = 3000").start().await;
    site.add_tool(&node).await;
    let (_, limited) = new_key(&[&node], json!({"budgetUsd": 1e6, "requestsPerMinute": 120})).await;
    site.provider.respond_with(|request| match request.transcript.texts()[0].split(' ').next().unwrap() {
        "long" => Reply::text("word ".repeat(200)),
        "slow" => Reply::text("word ".repeat(20)).pace(Duration::from_millis(100)),
        "down" => Reply::error(503, "down"),
        "broken" => Reply::text("one two three").reset(At::FirstDelta),
        "silent" => Reply::text("late").delay(Duration::from_secs(30)),
        _ => Reply::sensible(),
    });

    let mut clock = interval(Duration::from_secs(1) / A_SECOND as u32);
    clock.set_missed_tick_behavior(MissedTickBehavior::Burst);
    let (mut callers, mut samples, mut outcomes) = (JoinSet::new(), Vec::new(), BTreeMap::new());
    for index in 1..=600 * A_SECOND {
        clock.tick().await;
        let say = |text: &str, stream: bool| {
            ask(&node, json!({"messages": [user(&format!("{text} {index}"))], "stream": stream}))
        };
        let schema = json!({"type": "object", "properties": {format!("field{index}"): {"type": "string"}}});
        let request = match index % 10 {
            0 => say("large ".repeat(33_000).trim(), false),
            1 => ask(&node, json!({"serverTools": ["stock"], "customerId": index.to_string()})),
            2 => {
                ask(&node, json!({"model": format!("lab/m{index}"), "tools": [{"name": "own", "parameters": schema}]}))
            }
            3 => say("hello", false).key(&limited),
            4 => say("down", false),
            5 => say("broken", true),
            6 => say("silent", false),
            8 => say("long", true),
            _ => say("slow", true),
        };
        callers.spawn(async move {
            let outcome = match index % 10 {
                8 => {
                    let unread = request.stream().await;
                    sleep(Duration::from_secs(10)).await;
                    unread.rest().await.pop().unwrap().name
                }
                9 => {
                    let mut stream = request.stream().await;
                    while stream.next().await.is_some_and(|event| event.name != "content.delta") {}
                    "left".to_owned()
                }
                _ => request.await.status.to_string(),
            };
            (index % 10, outcome)
        });
        // On a busy machine the load slows down, and does not pile up.
        while let Some(ended) = if callers.len() < 300 { callers.try_join_next() } else { callers.join_next().await } {
            *outcomes.entry(ended.unwrap()).or_insert(0) += 1;
        }
        if index % (5 * A_SECOND) == 0 {
            samples.push(mebibytes(&node, "VmRSS"));
        }
    }
    callers.join_all().await;
    println!("by kind of request: {outcomes:?}");
    let median = |minute: &mut [u64]| *minute.select_nth_unstable(6).1;
    let minutes: Vec<_> = samples.chunks_mut(12).map(median).collect();
    println!("median MiB in each minute: {minutes:?}; at most {}", mebibytes(&node, "VmHWM"));
    let usual = ["200", "200", "200", "200", "502", "200", "504", "200", "run.completed", "left"];
    assert!(usual.into_iter().enumerate().all(|(kind, outcome)| outcomes.contains_key(&(kind, outcome.to_owned()))));
    assert!(minutes[9] * 10 <= minutes[4] * 11);
    until("all to be given back", async || reading(&node, "toolgate_in_flight_bytes").await == 0).await;
}
