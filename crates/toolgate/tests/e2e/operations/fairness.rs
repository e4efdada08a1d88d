//! What one key does leaves the gateway to the others, under a cap on memory.
#![cfg(target_os = "linux")]

use std::time::Instant;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpSocket, TcpStream};
use toolgate_testkit::{Gateway, Reply};

use super::limits::{capped, stayed_small};
use super::site::*;
use super::trial::{self, mebibytes, reading};

const MIB: usize = 1 << 20;
const IN_FLIGHT: &str = "toolgate_in_flight_bytes";

async fn key(node: &Gateway) -> String {
    new_key(&[node], json!({})).await.1
}

/// Sends a request with a body of `declared` bytes, of which only `sent` go out, and never reads.
async fn send(node: &Gateway, key: &str, line: &str, declared: usize, sent: &[u8]) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    let mut socket = socket.connect(([127, 0, 0, 1], node.port()).into()).await.unwrap();
    let head = format!("{line} HTTP/1.1\r\nhost: a\r\nx-api-key: {key}\r\ncontent-length: {declared}\r\n\r\n");
    // The gateway may refuse it and hang up half way.
    _ = socket.write_all(&[head.as_bytes(), sent].concat()).await;
    socket
}

async fn upload(node: &Gateway, key: &str, declared: usize, sent: &[u8]) -> TcpStream {
    send(node, key, &format!("POST {GENERATE}"), declared, sent).await
}

/// A new key's requests succeed one after another until `load` ends. Prints how long they took.
async fn others_are_served_during<T>(node: &Gateway, name: &str, load: impl Future<Output = T>) -> T {
    let (bystander, mut times) = (key(node).await, Vec::new());
    let mut request = async || {
        let since = Instant::now();
        ask(node, json!({"model": "builtin/probe"})).key(&bystander).await.ok();
        times.push(since.elapsed());
    };
    let outcome = tokio::select! {
        outcome = load => outcome,
        never = async { loop { request().await } } => never,
    };
    request().await;
    node.get("/readyz").await.ok();
    times.sort_unstable();
    let (count, median, most) = (times.len(), times[times.len() / 2], times[times.len() - 1]);
    println!("{name}: {count} other requests, median {median:.1?}, at most {most:.1?}");
    outcome
}

#[tokio::test]
async fn announcing_a_large_body_takes_no_room() {
    let site = Site::sqlite().await;
    let node = capped(&site).await;
    let key = key(&node).await;
    let _uploads = join_all((0..16).map(|_| upload(&node, &key, 32 * MIB - (16 << 10), b" "))).await;
    until("the uploads to begin", async || reading(&node, IN_FLIGHT).await >= 16 * (16 << 10)).await;
    ask(&node, json!({})).key(&key).await.ok();
    assert!(reading(&node, IN_FLIGHT).await < MIB);
}

#[tokio::test]
async fn unfinished_uploads_fill_only_their_own_keys_share() {
    let (site, cap) = (Site::sqlite().await, trial::size(16, 512) * MIB);
    let node = site.node().toml(format!("[limits]\nbytes_in_flight = {cap}")).start().await;
    trial::set_limit(node.pid(), "data", 1536 * MIB);
    let (key, most) = (key(&node).await, vec![b' '; cap / 16 - (16 << 10) - 1]);
    let load = async {
        let mut uploads = Vec::new();
        for _ in 0..16 {
            uploads.push(upload(&node, &key, most.len() + 1, &most).await);
        }
        until("the share to fill", async || reading(&node, IN_FLIGHT).await > cap / 2).await;
        uploads
    };
    let uploads = others_are_served_during(&node, "uploads", load).await;
    assert!(reading(&node, IN_FLIGHT).await <= cap / 4 * 3 + MIB);
    drop(uploads);
    until("all to be given back", async || reading(&node, IN_FLIGHT).await == 0).await;
    stayed_small(&node);
}

#[tokio::test]
async fn a_gateway_with_no_room_is_not_ready() {
    let site = Site::sqlite().await;
    let node = site.node().toml("[limits]\nbytes_in_flight = 100_000").start().await;
    let upload = upload(&node, &key(&node).await, 80_000, &[b' '; 79_999]).await;
    until("readiness to fail", async || node.get("/readyz").await.status == 503).await;
    assert_eq!(ask(&node, json!({})).await.header("retry-after"), Some("1"));
    drop(upload);
    until("readiness", async || node.get("/readyz").await.status == 200).await;
}

#[tokio::test]
async fn unread_replies_are_counted_and_do_not_hold_up_a_stop() {
    let site = Site::sqlite().await;
    let mut node = site.node().toml(format!("[limits]\nbytes_in_flight = {}", 40 * MIB)).start().await;
    let key = key(&node).await;
    site.provider.push(Reply::text("x".repeat(3 * MIB)));
    let path = format!("/api/v1/runs/{}", ask(&node, json!({})).key(&key).await.ok()["id"].as_str().unwrap());

    // A record holds the answer three times, so three of them fill the key's share.
    let mut unread = Vec::new();
    for count in 1..=3 {
        unread.push(send(&node, &key, &format!("GET {path}"), 0, b"").await);
        until("the reply to be counted", async || reading(&node, IN_FLIGHT).await >= count * 9 * MIB).await;
    }
    let refused = others_are_served_during(&node, "unread replies", node.get(&path).key(&key).into_future()).await;
    assert_eq!(refused.expect_status(503)["reason"], "overloaded");
    let _stalled = upload(&node, &key, 1000, b" ").await;
    assert!(node.terminate().await.success());
}

#[tokio::test]
async fn many_unicode_patterns_take_little_memory_and_are_enforced() {
    let site = Site::sqlite().await;
    let node = capped(&site).await;
    let name = |most: usize| json!({"type": "string", "pattern": format!(r"^\p{{L}}[\p{{L}} '-]{{1,{most}}}$")});
    let properties: Value = (0..200).map(|number| (format!("name{number}"), name(100 + number))).collect();
    let ask_for = |answer: Value| {
        site.provider.always(Reply::text(answer.to_string()));
        ask(&node, json!({"responseSchema": {"type": "object", "properties": properties}})).into_future()
    };
    others_are_served_during(&node, "patterns", ask_for(json!({"name7": "Zoë O'Brien"}))).await.ok();
    assert_eq!(ask_for(json!({"name7": "R2D2"})).await.expect_status(502)["reason"], "schema_violation");
    println!("at most {} MiB", mebibytes(&node, "VmHWM"));
    assert!(mebibytes(&node, "VmHWM") < 256);
}
