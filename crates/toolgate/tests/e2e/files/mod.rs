//! Files, from users, callers' tools, stored tools and URLs, through the real child process.

mod fitting;
mod limits;
mod processes;
mod stored_tools;
mod urls;
mod vision;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use toolgate_testkit::{FakeProvider, Gateway, GatewayBuilder, Host, Request, Response};

use crate::support::gateway;

/// A model that reads only text.
const BLIND: &str = "compatible/blind";
const PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAIAAAACCAIAAAD91JpzAAAAEElEQVR4nGNQSDgARAwQCgAgjgUB59mTewAAAABJRU5ErkJggg==";

fn fixture(name: &str) -> Vec<u8> {
    match name {
        "square.png" => BASE64_STANDARD.decode(PNG).unwrap(),
        "prices.csv" => "\u{FEFF}name;price\r\ntea;1,50\r\n".into(),
        _ => std::fs::read(format!("{}/../files/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap(),
    }
}

/// One row of black pixels.
fn bitmap(width: u32) -> Vec<u8> {
    let fields = [54 + 4 * width, 0, 54, 40, width, 1, 32 << 16 | 1, 0, 0, 0, 0, 0, 0];
    b"BM"
        .iter()
        .copied()
        .chain(fields.into_iter().flat_map(u32::to_le_bytes))
        .chain(vec![0; 4 * width as usize])
        .collect()
}

fn file(name: &str, bytes: impl AsRef<[u8]>) -> Value {
    json!({"name": name, "source": {"type": "base64", "data": BASE64_STANDARD.encode(bytes)}})
}

fn document(name: &str) -> Value {
    file(name, fixture(name))
}

/// `how` is `none` or a processor.
fn processed(mut document: Value, how: &str) -> Value {
    document["processing"] =
        if how == "none" { json!({"type": "none"}) } else { json!({"type": "directed", "processor": how}) };
    document
}

fn user(documents: &[Value]) -> Value {
    json!({"type": "user", "value": "Read this.", "documents": documents})
}

fn ask(gateway: &Gateway, model: &str, documents: &[Value]) -> Request {
    gateway.post("/api/v1/generate", json!({"model": model, "messages": [user(documents)]}))
}

/// A gateway, not yet started, that has [`BLIND`].
async fn with_blind_model() -> (FakeProvider, GatewayBuilder) {
    let fake = FakeProvider::start(Host::Compatible).await;
    let builder = gateway().provider(&fake).toml(format!("[models.\"{BLIND}\"]\ncapabilities.mediaTypes = []\n"));
    (fake, builder)
}

async fn record(gateway: &Gateway, reply: &Value) -> Value {
    gateway.get(&format!("/api/v1/runs/{}", reply["id"].as_str().unwrap())).await.ok()
}

fn warnings(reply: &Value, reason: &str) -> String {
    let of_its_kind = reply["warnings"].as_array().unwrap().iter().filter(|warning| warning["reason"] == reason);
    of_its_kind.map(|warning| warning["message"].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_refused(response: &Response, reason: &str, words: &[&str]) {
    let error = response.expect_status(422);
    assert_eq!(error["reason"], reason, "{error}");
    assert!(words.iter().all(|word| error["message"].as_str().unwrap().contains(word)), "{words:?} in {error}");
}
