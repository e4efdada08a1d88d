//! What must hold for any bytes at all. The fuzz targets use this file too.

use std::sync::{Arc, LazyLock};

use serde::de::IgnoredAny;
use serde_json::{Value, json};
use toolgate_wire::catalog::Model;
use toolgate_wire::reply::{ModelTurn, failure};
use toolgate_wire::{Ask, Message, Part, Prompt, Tool, ToolResult};

use crate::harness::{self, frame, prepare, read, read_with_tools, stream};

/// One model for each dialect, and then some whose quirks differ most from those.
pub static MODELS: LazyLock<[Arc<Model>; 13]> = LazyLock::new(|| {
    [
        "anthropic/claude-sonnet-5-6",
        "lab/any",
        "openai/gpt-5.5",
        "google/gemini-3.8-flash",
        "bedrock/global.anthropic.claude-sonnet-5-6",
        "cohere/command-a-plus-05-2026",
        "mistral/mistral-large-latest",
        "anthropic/claude-haiku-4-5",
        "openrouter/google/gemini-3.8-flash",
        "deepseek/deepseek-flash",
        "google/gemini-2.5-flash-lite",
        "bedrock/global.amazon.nova-2-lite-v1:0",
        "bedrock/us.meta.llama4-maverick-17b-instruct-v1:0",
    ]
    .map(harness::model)
});

/// The first byte chooses the model, the second how the rest is delivered, and the third where it is cut.
pub fn any_reply(input: &[u8]) {
    let [model, delivery, cut, rest @ ..] = input else { return };
    let model = &MODELS[usize::from(*model) % MODELS.len()];
    let (streamed, body) = match delivery % 5 {
        0 => (false, rest.to_vec()),
        1 => (true, rest.to_vec()),
        // Chance would never get past a checksum, and seldom past the framing.
        2 => (true, stream(model, rest)),
        3 => {
            let (headers, payload) = rest.split_at(rest.len().min(usize::from(*cut)));
            (true, frame(headers, payload))
        }
        _ => {
            let error = failure::from_response(400 + u16::from(*cut), rest);
            return assert!(error.message.len() < 10_000 && (400..600).contains(&error.code));
        }
    };
    let whole = read(model, streamed, &body, || usize::MAX);
    let mut sizes = (1..=usize::from(*cut) + 1).rev().cycle();
    let in_pieces = read(model, streamed, &body, || sizes.next().unwrap());
    match (whole, in_pieces) {
        (Ok(whole), Ok(in_pieces)) => {
            assert_eq!(format!("{whole:?}"), format!("{in_pieces:?}"));
            assert_continues(model, whole);
        }
        (whole, in_pieces) => assert_eq!(whole.err(), in_pieces.err()),
    }
}

/// The first byte chooses how many characters each delta has. The rest is what an open model wrote.
pub fn any_text(input: &[u8]) {
    let [size, rest @ ..] = input else { return };
    let (model, letters) = (&MODELS[1], Vec::from_iter(String::from_utf8_lossy(rest).chars()));
    let parts = |size: usize| {
        let delta = |piece| json!({"choices": [{"delta": {"content": String::from_iter(piece)}}]}).to_string() + "\n";
        let lines = letters.chunks(size).map(delta).collect::<String>() + r#"{"choices":[{"finish_reason":"stop"}]}"#;
        let tools = vec![Tool { name: "find".into(), ..Tool::default() }];
        let turn = read_with_tools(tools, model, true, &stream(model, lines.as_bytes()), || usize::MAX).unwrap();
        Vec::from_iter(turn.messages.into_iter().map(|message| message.part))
    };
    assert_eq!(parts(usize::from(*size) + 1), parts(usize::MAX));
}

/// A turn that was given to the caller can be sent back.
fn assert_continues(model: &Model, turn: ModelTurn) {
    let result = |message: &Message| Some(ToolResult { id: message.call()?.id.clone(), ..ToolResult::default() });
    let results: Vec<_> = turn.messages.iter().filter_map(result).map(|result| Part::Result(result).into()).collect();
    let messages = [vec![Message::user("Hello")], turn.messages, results].concat();
    serde_json::to_string(&messages).unwrap();
    let body = prepare(&Prompt { messages, ..Prompt::default() }, model, &Ask::default()).unwrap().request.body;
    serde_json::from_slice::<IgnoredAny>(&body).unwrap();
}

/// The first byte chooses the model and the second how it is asked. The rest is a request of the native API.
pub fn any_request(input: &[u8]) {
    let [model, ask, request @ ..] = input else { return };
    let model = &MODELS[usize::from(*model) % MODELS.len()];
    let ask = Ask { stream: ask & 1 != 0, insist: ask & 2 != 0, resume: None, ..Ask::default() };
    let Ok(prompt) = harness::prompt(request) else { return };
    assert_encodes(&prompt, model, &ask);
}

/// Returns whether the model takes the prompt.
pub fn assert_encodes(prompt: &Prompt, model: &Model, ask: &Ask) -> bool {
    let Ok(exchange) = prepare(prompt, model, ask) else { return false };
    assert_json(&exchange.request.body);
    assert_eq!(prepare(prompt, model, ask).unwrap().request.body, exchange.request.body);
    true
}

pub fn assert_json(body: &[u8]) {
    // `Value` refuses half a surrogate pair, as providers do, but also valid JSON that is beyond its own limits.
    if let Err(error) = serde_json::from_slice::<Value>(body) {
        let own_limit =
            ["number out of range", "recursion limit"].iter().any(|limit| error.to_string().contains(limit));
        assert!(own_limit && serde_json::from_slice::<IgnoredAny>(body).is_ok(), "{error}: {}", body.escape_ascii());
    }
}
