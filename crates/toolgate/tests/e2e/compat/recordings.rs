//! Requests that real clients sent. Each is served, or refused with its cause named.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use serde_json::Value;
use toolgate_testkit::{Host, Reply};

use super::client::Api;
use crate::support::*;

/// A recorded address is never fetched: the file is given inline instead.
fn inline_urls(value: &mut Value) {
    match value {
        Value::Object(object) => {
            for (name, inner) in object {
                match inner.as_str() {
                    Some(url) if name.ends_with("url") && !url.starts_with("data:") => {
                        *inner = "data:text/plain,a".into()
                    }
                    Some(url) if !name.starts_with('$') && url.starts_with("http") => {
                        *inner = "data:text/plain,a".into()
                    }
                    _ => inline_urls(inner),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(inline_urls),
        _ => {}
    }
}

#[tokio::test]
async fn recorded_requests_are_served_or_refused_by_name() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/recordings");
    if !folder.is_dir() {
        // The test harness would hide what `println!` writes.
        return std::io::stderr().write_all(b"skipped: ../shared/recordings is not there\n").unwrap();
    }
    let files = [
        ("openai-chat", Api::Chat),
        ("mistral", Api::Chat),
        ("openai-responses", Api::Responses),
        ("anthropic", Api::Messages),
    ];
    let (gateway, upstreams) =
        gateway_with(&[Host::OpenAiChat, Host::OpenAiResponses, Host::Anthropic, Host::Gemini]).await;
    let mut faults = Vec::new();
    for (file, api) in files {
        let lines = std::fs::read_to_string(folder.join(format!("{file}.jsonl"))).unwrap();
        for Upstream { fake, model } in [&upstreams[api as usize], &upstreams[3]] {
            fake.as_recorded().respond_with(|request| {
                // A fake makes no sample of a schema that it is only told of in words.
                let asks_for_an_object = request.transcript.system.ends_with(r#"{"type":"object"}"#)
                    || request.text().contains("json_object");
                if asks_for_an_object { Reply::text("{}") } else { Reply::sensible() }
            });
            let mut outcomes = BTreeMap::<String, usize>::new();
            for line in lines.lines() {
                let recorded: Value = serde_json::from_str(line).unwrap();
                let mut body = with(recorded["request"].clone(), serde_json::json!({"model": model}));
                inline_urls(&mut body);
                let response = gateway.post(api.path(), body).await;
                let (code, message) = (&response.json["error"]["code"], &response.json["error"]["message"]);
                let named = message.as_str().and_then(|message| message.split('`').nth(1)).filter(|name| *name != "?");
                let outcome = match (response.status, code.as_str(), named) {
                    (200, ..) if !response.text.contains(r#""status":"Failed""#) => "served".to_owned(),
                    // A field of another host reaches the provider, as it would without the gateway.
                    (400, Some("provider_rejected"), _) if fake.host() != Host::Gemini => {
                        "refused by the provider".into()
                    }
                    (400, Some(code), Some(name)) if code != "provider_rejected" => format!("{code} {name}"),
                    _ => {
                        faults.push(format!("{} on {model}: {:.400}", recorded["id"], response.text));
                        continue;
                    }
                };
                *outcomes.entry(outcome).or_default() += 1;
            }
            println!("{file} on {model}: {outcomes:?}");
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
