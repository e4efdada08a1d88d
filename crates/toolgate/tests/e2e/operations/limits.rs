//! Each default limit from both sides, in a gateway whose memory is capped.
#![cfg(target_os = "linux")]

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use toolgate_testkit::{Answer, Gateway, Reply, Request};

use super::site::*;
use super::trial::{self, mebibytes};
use crate::support::user;

const MIB: usize = 1 << 20;

pub async fn capped(site: &Site) -> Gateway {
    // The cap counts all that the allocator reserves, used or not, and it starts with a gibibyte.
    let node = site.node().start().await;
    trial::set_limit(node.pid(), "data", 1536 * MIB);
    site.add_tool(&node).await;
    node
}

pub fn stayed_small(node: &Gateway) {
    let peak = mebibytes(node, "VmHWM");
    println!("at most {peak} MiB");
    assert!(peak < 768);
}

/// `request` makes one of the given size. Past the limit, the reply must hold `cause`.
async fn both_sides(name: &str, limit: usize, cause: &str, request: impl Fn(usize) -> Request) {
    assert_eq!(request(limit).await.ok()["status"], "Succeeded", "{name}");
    refused(name, cause, request(limit + 1)).await;
}

async fn refused(name: &str, cause: &str, request: Request) {
    let since = Instant::now();
    let reply = request.await;
    assert!(reply.text.contains(cause) && reply.json["status"] != "Succeeded", "{name}: {:.500}", reply.text);
    println!("{name}: {} {cause} after {:.0?}", reply.status, since.elapsed());
}

fn raw(node: &Gateway, body: String) -> Request {
    node.request("POST", GENERATE).body("application/json", body)
}

/// The usual question, with one more field written as it is.
fn with_field(field: &str) -> String {
    format!("{{{field},{}", &question(json!({})).to_string()[1..])
}

#[tokio::test]
async fn limits_on_a_request() {
    let site = Site::sqlite().await;
    let node = capped(&site).await;
    site.provider.always(Reply::text("ok"));
    let frame = with_field(r#""systemPrompt":"""#).len();
    let body = |bytes: usize| raw(&node, with_field(&format!(r#""systemPrompt":"{}""#, "x".repeat(bytes - frame))));
    both_sides("body", 32 * MIB, "body_too_large", body).await;

    let nested =
        |depth| raw(&node, with_field(&format!(r#""variables":{{"a":{}{}}}"#, "[".repeat(depth), "]".repeat(depth))));
    assert_eq!(nested(125).await.status, 200);
    refused("nesting", "nest", nested(129)).await;
    let tools = |count| (0..count).map(|index| json!({"name": format!("t{index}")})).collect::<Value>();
    both_sides("tools", 1024, "[limits] tools", |count| ask(&node, json!({"tools": tools(count)}))).await;
    both_sides("messages", 20_000, "[limits] messages", |count| {
        ask(&node, json!({"messages": vec![user("a"); count]}))
    })
    .await;
    stayed_small(&node);
}

#[tokio::test]
async fn a_large_body_of_tiny_values_is_refused_before_it_is_parsed() {
    let site = Site::sqlite().await;
    let node = capped(&site).await;
    let many = |item: &str| format!("{item},").repeat(trial::size(8, 31) * MIB / (item.len() + 1)) + item;
    let schema = format!(r#""responseSchema":{{"enum":[{}]}}"#, many("0"));
    refused("values in a schema", "limit_exceeded", raw(&node, with_field(&schema))).await;
    refused(
        "stop texts",
        "limit_exceeded",
        raw(&node, with_field(&format!(r#""parameters":{{"stop":[{}]}}"#, many("\"\"")))),
    )
    .await;
    let messages = format!(r#"{{"model":"lab/small","messages":[{}]}}"#, many(r#"{"type":"user","value":""}"#));
    refused("tiny messages", "limit_exceeded", raw(&node, messages)).await;
    stayed_small(&node);
}

#[tokio::test]
async fn limits_on_tools() {
    let site = Site::sqlite().await;
    let node = capped(&site).await;
    let run = |turns: Vec<Reply>, answer: Answer| {
        site.tools.on("/stock", answer);
        site.provider.script(turns).always(Reply::text("ok"));
        ask(&node, json!({"serverTools": ["stock"]}))
    };
    let call = || Reply::call("stock", "{}");
    both_sides("a tool's response", MIB, "response_too_large", |bytes| {
        run(vec![call()], Answer::text("x".repeat(bytes)))
    })
    .await;
    let calls = |count| (0..count).fold(Reply::empty(), |turn, index| turn.and_call("stock", json!({"n": index})));
    both_sides("calls", 64, "too_many_calls", |count| run(vec![calls(count)], Answer::text("1"))).await;
    both_sides("rounds", 16, "tool_limit_reached", |count| run(vec![call(); count], Answer::text("1"))).await;
    if trial::is_full() {
        let slow = |steps| Answer::text("1").delay(Duration::from_millis(1500 * steps as u64 + 500));
        both_sides("a tool's time", 19, "within 30s", |steps| run(vec![call()], slow(steps))).await;
    }
    stayed_small(&node);
}

#[tokio::test]
async fn limits_on_files() {
    let site = Site::sqlite().await;
    let node = capped(&site).await;
    site.provider.always(Reply::text("ok"));
    site.tools
        .on_with("/file", |request| Answer::text("x".repeat(request.query_value("bytes").unwrap().parse().unwrap())));
    let files = |count: usize, bytes: usize| {
        let url = |index| site.tools.url(&format!("/file?bytes={bytes}&copy={index}"));
        let documents: Value = (0..count).map(|index| json!({"source": {"type": "url", "url": url(index)}})).collect();
        ask(&node, json!({"messages": [{"type": "user", "value": "Read.", "documents": documents}]}))
    };
    both_sides("URL files", 20, "url_files", |count| files(count, 10)).await;
    if trial::is_full() {
        both_sides("a file", 20 * MIB, "the limit of 20971520 bytes", |bytes| files(1, bytes)).await;
    }
    stayed_small(&node);
}
