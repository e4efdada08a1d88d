//! A small, seeded stand-in for the fuzz targets: sample replies and requests, damaged at random.

use crate::clients::any_client_request;
use crate::harness::{read, stream};
use crate::invariants::{MODELS, any_reply, any_request, any_text};
use crate::support::Dice;

/// In the order of [`MODELS`]. The first line is a whole reply, and the others are the events of the same as a stream.
const REPLIES: [&str; 6] = [
    include_str!("samples/anthropic.jsonl"),
    include_str!("samples/openai-chat.jsonl"),
    include_str!("samples/openai-responses.jsonl"),
    include_str!("samples/gemini.jsonl"),
    include_str!("samples/bedrock.jsonl"),
    include_str!("samples/cohere.jsonl"),
];
const REQUEST: &str = include_str!("samples/request.json");
/// In the order of the routes of [`any_client_request`].
const CLIENT_REQUESTS: [&str; 4] = [
    include_str!("samples/client-chat.json"),
    include_str!("samples/client-responses.json"),
    include_str!("samples/client-messages.json"),
    include_str!("samples/client-embeddings.json"),
];

const VALUES: &[&str] = &["null", "[]", "{}", "-1", "18446744073709551615", r#""""#, r#"" ""#, r#""\ud83d""#, "true"];

/// Most of the damage leaves the JSON valid, so that it reaches the code behind the parser.
fn mutate(sample: &[u8], dice: &mut Dice) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..=dice.below(2) {
        let at = dice.below(bytes.len() + 1);
        let next = |from: usize, marks: &[u8]| (from..bytes.len()).find(|at| marks.contains(&bytes[*at]));
        let after = |from, marks: &[u8]| next(from, marks).map_or(bytes.len(), |at| at + 1);
        let (range, replacement) = match dice.below(8) {
            0 => (at..at, vec![dice.below(256) as u8]),
            1 => (at..bytes.len(), Vec::new()),
            2 => (after(at, b"\n")..after(after(at, b"\n"), b"\n"), Vec::new()),
            3 => {
                let other = after(dice.below(bytes.len() + 1), b"\n");
                (after(at, b"\n")..after(at, b"\n"), bytes[other..after(other, b"\n")].to_vec())
            }
            _ => {
                let start = after(at, b":");
                let mut values = serde_json::Deserializer::from_slice(&bytes[start..]).into_iter::<serde_json::Value>();
                values.next();
                (start..start + values.byte_offset(), VALUES[dice.below(VALUES.len())].into())
            }
        };
        bytes.splice(range, replacement);
    }
    bytes
}

#[test]
fn each_sample_is_the_same_turn_whole_and_streamed() {
    for (model, sample) in MODELS.iter().zip(REPLIES) {
        let (whole, events) = sample.split_once('\n').unwrap();
        let whole = read(model, false, whole.as_bytes(), || 64).unwrap();
        let streamed = read(model, true, &stream(model, events.as_bytes()), || 1).unwrap();
        assert_eq!(whole.messages.last().and_then(|last| last.call()).unwrap().arguments, r#"{"town":"Łódź"}"#);
        assert_eq!((whole.messages, whole.finish, whole.usage), (streamed.messages, streamed.finish, streamed.usage));
    }
}

#[test]
fn a_stream_that_ends_early_is_never_a_shorter_answer() {
    for (model, sample) in MODELS.iter().zip(REPLIES) {
        let body = stream(model, sample.split_once('\n').unwrap().1.as_bytes());
        let complete = read(model, true, &body, || usize::MAX).unwrap();
        for end in 0..body.len() {
            match read(model, true, &body[..end], || usize::MAX) {
                Ok(turn) => assert_eq!(turn.messages, complete.messages, "{} at {end}", model.id),
                Err(error) => assert!(error.reason.is_transient(), "{} at {end}: {error}", model.id),
            }
        }
    }
}

#[test]
fn damaged_replies_keep_the_invariants() {
    let mut dice = Dice(1);
    for (model, sample) in REPLIES.iter().enumerate() {
        let (whole, events) = sample.split_once('\n').unwrap();
        let framed = stream(&MODELS[model], events.as_bytes());
        let deliveries = [whole.as_bytes(), &framed, events.as_bytes(), events.as_bytes(), whole.as_bytes()];
        for (delivery, sample) in deliveries.into_iter().enumerate().cycle().take(600) {
            let choices = [model, delivery, dice.below(256)].map(|choice| choice as u8);
            any_reply(&[&choices, &mutate(sample, &mut dice)[..]].concat());
        }
    }
}

#[test]
fn damaged_calls_in_text_keep_the_invariants() {
    let mut dice = Dice(1);
    for sample in include_str!("samples/calls-in-text.txt").split("\n\n").cycle().take(1500) {
        any_text(&[&[dice.below(12) as u8], &mutate(sample.as_bytes(), &mut dice)[..]].concat());
    }
}

#[test]
fn damaged_requests_keep_the_invariants() {
    let mut dice = Dice(2);
    for model in &*MODELS {
        let prompt = crate::harness::prompt(REQUEST.as_bytes()).unwrap();
        crate::harness::prepare(&prompt, model, &Default::default()).unwrap();
    }
    for _ in 0..1000 {
        let choices = [dice.below(256) as u8, dice.below(4) as u8];
        any_request(&[&choices, &mutate(REQUEST.as_bytes(), &mut dice)[..]].concat());
    }
}

/// `TOOLGATE_MUTATIONS` sets how many are tried on each route.
#[test]
fn damaged_client_requests_keep_the_invariants() {
    let count = std::env::var("TOOLGATE_MUTATIONS").map_or(400, |count| count.parse().unwrap());
    let mut dice = Dice(3);
    for (route, sample) in (0..).zip(CLIENT_REQUESTS) {
        let is_served = |model: usize, body: &[u8]| any_client_request(&[&[model as u8, route], body].concat());
        assert!(is_served(usize::from(route == 3), sample.as_bytes()), "{sample}");
        let served = (0..count).filter(|_| is_served(dice.below(256), &mutate(sample.as_bytes(), &mut dice))).count();
        println!("route {route}: {served} of {count} reached a model");
        assert!(served > 0);
    }
}
