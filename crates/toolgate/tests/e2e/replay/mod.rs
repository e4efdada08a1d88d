//! Transcripts, conversations, search and replay.

mod conversations;
mod steps;
mod transcripts;

use serde_json::{Value, json};
use toolgate_testkit::{Gateway, Request};

use crate::operations::site::*;
use crate::support::*;

fn path_of(run: &Value, rest: &str) -> String {
    format!("/api/v1/runs/{}{rest}", run.get("id").unwrap_or(&run["runId"]).as_str().unwrap())
}

async fn transcript_of(node: &Gateway, run: &Value) -> Value {
    node.get(&path_of(run, "/transcript")).await.ok()
}

fn replay(node: &Gateway, run: &Value, body: Value) -> Request {
    node.post(&path_of(run, "/replay"), body)
}

/// Sends the history with one more message of the user's, and appends both that and the reply.
async fn say(node: &Gateway, history: &mut Vec<Value>, text: &str, more: Value) -> Value {
    history.push(user(text));
    let reply = ask(node, with(json!({"messages": history}), more)).await.ok();
    history.extend_from_slice(list(&reply["messages"]));
    reply
}

/// The kind and the main text of each message.
fn gist(messages: &[Value]) -> Vec<(&Value, &Value)> {
    fn text(message: &Value) -> &Value {
        let texts = [&message["value"], &message["call"]["arguments"], &message["result"]["content"]];
        texts.into_iter().find(|text| text.is_string()).unwrap()
    }
    messages.iter().map(|message| (&message["type"], text(message))).collect()
}

/// About `bytes` of text that no other `seed` gives.
fn prose(seed: usize, bytes: usize) -> String {
    (0..bytes / 10).map(|word| format!("w{:08} ", seed * 1000 + word)).collect::<String>() + "end."
}

async fn listed(node: &Gateway, query: &str) -> Vec<Value> {
    list(&node.get(&format!("/api/v1/runs?{query}")).await.ok()["data"]).iter().map(|run| run["id"].clone()).collect()
}
