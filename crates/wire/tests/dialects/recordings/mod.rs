//! Exchanges recorded from real providers, each judged by a plain reading of its body.
//!
//! None is left out. They are not part of the repository. Without `../shared/recordings` these tests say so and pass.

mod errors;
mod reading;

use std::io::Write;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;
use toolgate_wire::Part;
use toolgate_wire::reply::{ModelTurn, failure};

use self::reading::Reading;
use crate::harness::{model, read};
use crate::support::Dice;

fn check_file(name: &str, model_name: &str, reading: fn(&[Value], &mut Reading)) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../../shared/recordings/{name}.jsonl"));
    let Ok(file) = std::fs::read_to_string(path) else {
        // The test harness would hide what `println!` writes.
        let notice = format!("skipped: ../shared/recordings/{name}.jsonl is not there\n");
        return std::io::stderr().write_all(notice.as_bytes()).unwrap();
    };
    let (model, mut dice) = (model(model_name), Dice(3));
    let (mut turns, mut streams, mut errors, mut wrong) = (0, 0, 0, Vec::new());
    for line in file.lines() {
        let recording: Value = serde_json::from_str(line).unwrap();
        let mut expect =
            |holds: bool, what: String| wrong.extend((!holds).then(|| format!("{}: {what}", recording["id"])));
        let body = match recording["bodyBase64"].as_str() {
            Some(encoded) => BASE64.decode(encoded).unwrap(),
            None => recording["body"].as_str().unwrap().into(),
        };
        let status = recording["status"].as_u64().unwrap() as u16;
        if status != 200 {
            let (error, body) = (failure::from_response(status, &body), serde_json::from_slice(&body).unwrap());
            expect(errors::is_sensible(&error, status, &body), format!("{error:?}"));
            errors += 1;
            continue;
        }

        let streamed = recording["stream"] == true;
        let outcome = read(&model, streamed, &body, || usize::MAX);
        for longest in [1, 16, 300, 5000] {
            let again = read(&model, streamed, &body, || 1 + dice.below(longest));
            expect(format!("{again:?}") == format!("{outcome:?}"), format!("differs in chunks of up to {longest}"));
        }
        let mut expected = Reading::default();
        reading(&reading::events(&body, streamed), &mut expected);
        match (outcome, expected.failure.take()) {
            (Ok(turn), None) => {
                let (found, expected) = (summary(&turn, &expected), expected.settled());
                expect(found == expected, format!("\n   found {found:?}\nexpected {expected:?}"));
                turns += 1;
                streams += usize::from(streamed);
            }
            (Err(error), Some(words)) => {
                expect(error.code == 502 && error.message.contains(&words), format!("{error:?}"));
                errors += 1;
            }
            (outcome, words) => expect(false, format!("found {outcome:?}, expected the error {words:?}")),
        }
    }
    println!("{name}: {turns} turns ({streams} streamed) and {errors} errors");
    assert!(wrong.is_empty() && turns > 0, "{} are wrong:\n{}", wrong.len(), wrong.join("\n"));
}

fn summary(turn: &ModelTurn, expected: &Reading) -> Reading {
    let mut summary = Reading { finish: Some(turn.finish), ..Reading::default() };
    for message in &turn.messages {
        match &message.part {
            Part::Content(text) => summary.text += &text.decode(),
            Part::Reasoning(text) => summary.thought(&text.decode().into()),
            Part::Call(call) => {
                // An id is minted where the provider gave none or gave it before.
                let given = |id: &String| expected.calls.iter().any(|call| call.id == *id);
                let id = Some(call.id.to_string()).filter(given).unwrap_or_default();
                summary.call(&id.into(), &call.name.decode().into(), &call.arguments.decode().into());
            }
            _ => {}
        }
    }
    summary.tokens = turn.usage.map(|usage| {
        [
            usage.input_tokens,
            usage.cache_read_tokens,
            usage.cache_write_tokens,
            usage.output_tokens,
            usage.reasoning_tokens,
        ]
    });
    summary.normalised()
}

#[test]
fn anthropic() {
    check_file("anthropic", "anthropic/any", reading::anthropic);
}

#[test]
fn openai_chat() {
    check_file("openai-chat", "lab/any", reading::chat);
}

#[test]
fn mistral() {
    check_file("mistral", "mistral/any", reading::chat);
}

#[test]
fn openai_responses() {
    check_file("openai-responses", "openai/any", reading::responses);
}

#[test]
fn gemini() {
    check_file("gemini", "google/any", reading::gemini);
}

#[test]
fn bedrock() {
    check_file("bedrock", "bedrock/any", reading::bedrock);
}

#[test]
fn cohere() {
    check_file("cohere", "cohere/any", reading::cohere);
}
