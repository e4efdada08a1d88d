//! Drives the dialects without a network. The fuzz targets use this file too.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use bytes::{BufMut, Bytes};
use serde::Deserialize;
use toolgate_wire::catalog::{Catalog, Model};
use toolgate_wire::dialect::Dialect;
use toolgate_wire::json::{self, Json, Text};
use toolgate_wire::reply::{Delta, DeltaKind, ModelTurn};
use toolgate_wire::{Ask, Error, Exchange, Message, Part, Prompt, Settings, Tool, Warnings};

pub fn model(name: &str) -> Arc<Model> {
    static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
        let config = r#"
            providers.lab = { dialect = "openai-chat", base_url = "http://127.0.0.1:1/v1" }
            providers.lab-responses = { dialect = "openai-responses", base_url = "http://127.0.0.1:1/v1" }
            providers.azure = { base_url = "http://127.0.0.1:1/openai/v1" }
        "#;
        let env = |name: &str| (name.ends_with("_API_KEY") || name.contains("TOKEN")).then(|| "key".to_owned());
        Catalog::new(&toml::from_str(config).unwrap(), &env).unwrap()
    });
    CATALOG.resolve(name).unwrap().remove(0)
}

/// The prompt in a request of the native API.
pub fn prompt(request: &[u8]) -> Result<Prompt, Error> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Request {
        system_prompt: Option<Text>,
        messages: Vec<Message>,
        tools: Vec<Tool>,
        response_schema: Option<Json>,
        parameters: Settings,
    }
    let Request { system_prompt, messages, tools, response_schema, parameters } =
        json::parse_request(Bytes::copy_from_slice(request), json::MAX_NESTING)?;
    let system = system_prompt.into_iter().map(Into::into).collect();
    Ok(Prompt { system, messages, tools, response_schema, settings: parameters, ..Prompt::default() })
}

pub fn prepare<'a>(prompt: &Prompt, model: &'a Model, ask: &Ask) -> Result<Exchange<'a>, Error> {
    Exchange::prepare(prompt, model, ask, &mut Warnings::default())
}

/// Reads a reply that arrives in chunks of the given sizes, and checks that its deltas add up to its turn.
pub fn read(model: &Model, streamed: bool, body: &[u8], size: impl FnMut() -> usize) -> Result<ModelTurn, Error> {
    read_with_tools(Vec::new(), model, streamed, body, size)
}

pub fn read_with_tools(
    tools: Vec<Tool>,
    model: &Model,
    streamed: bool,
    body: &[u8],
    mut size: impl FnMut() -> usize,
) -> Result<ModelTurn, Error> {
    let prompt = Prompt { messages: vec![Message::user("Hello")], tools, ..Prompt::default() };
    let mut reader = prepare(&prompt, model, &Ask::default())?.reader(streamed, true, 7);
    let (mut rest, mut deltas) = (Bytes::copy_from_slice(body), Vec::new());
    while !rest.is_empty() && !reader.is_closed() {
        reader.push(rest.split_to(size().clamp(1, rest.len())))?;
        deltas.extend(reader.deltas());
    }
    if !reader.is_closed() {
        reader.end()?;
    }
    deltas.extend(reader.deltas());
    let turn = reader.into_turn()?;
    assert_deltas_add_up(deltas, &turn);
    Ok(turn)
}

fn assert_deltas_add_up(deltas: Vec<Delta>, turn: &ModelTurn) {
    let mut parts: BTreeMap<usize, (String, String)> = BTreeMap::new();
    for Delta { part, kind } in deltas {
        let (label, fragment) = match kind {
            DeltaKind::Content(text) => ("content".to_owned(), text),
            DeltaKind::Reasoning(text) => ("reasoning".to_owned(), text),
            DeltaKind::Call { id, name, arguments } => (format!("call {id:?} {name:?}"), arguments),
            DeltaKind::Sealed(_) | DeltaKind::Provider(_) => continue,
        };
        parts.entry(part).or_insert((label, String::new())).1 += fragment.escaped();
    }
    let mut streamed = parts.into_values();
    for message in &turn.messages {
        let (label, text) = match &message.part {
            Part::Content(text) => ("content".to_owned(), text),
            Part::Reasoning(text) if !text.is_empty() => ("reasoning".to_owned(), text),
            Part::Call(call) => (format!("call {:?} {:?}", call.id, call.name), &call.arguments),
            _ => continue,
        };
        // A call that was cut off has been streamed, but is not in the turn.
        let kept = |(streamed, _): &(String, String)| *streamed == label || !streamed.starts_with("call");
        let (streamed_label, joined) = streamed.find(kept).expect("every part has deltas");
        let literal: Text = json::parse(&format!("\"{joined}\"").into()).unwrap();
        let no_arguments = message.call().is_some() && *text == "{}" && (literal.is_blank() || literal == "null");
        // A custom tool's input becomes an object only once it is whole.
        let is_custom = literal.is_empty() && text.decode().starts_with(r#"{"input":"#);
        assert_eq!(streamed_label, label);
        assert!(no_arguments || is_custom || literal == *text, "the deltas give {joined:?}, and the turn {text:?}");
    }
    assert!(streamed.all(|(label, _)| label.starts_with("call") && !turn.finish.is_whole()), "a streamed part is lost");
}

/// A stream with one event for each line.
pub fn stream(model: &Model, lines: &[u8]) -> Vec<u8> {
    let event = |line: &[u8]| match model.dialect {
        Some(Dialect::Bedrock) => frame(&header(":message-type", "event"), line),
        _ => [b"data: ", line, b"\n\n"].concat(),
    };
    lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).flat_map(event).collect()
}

pub fn header(name: &str, value: &str) -> Vec<u8> {
    const STRING: u8 = 7;
    [&[name.len() as u8], name.as_bytes(), &[STRING], &(value.len() as u16).to_be_bytes(), value.as_bytes()].concat()
}

/// A frame of AWS's event stream, with the right checksums whatever it holds.
pub fn frame(headers: &[u8], payload: &[u8]) -> Vec<u8> {
    let mut frame = Vec::new();
    frame.put_u32((16 + headers.len() + payload.len()) as u32);
    frame.put_u32(headers.len() as u32);
    frame.put_u32(crc32fast::hash(&frame));
    frame.put_slice(headers);
    frame.put_slice(payload);
    frame.put_u32(crc32fast::hash(&frame));
    frame
}
