//! A client that speaks any of the three dialects, and checks the frame of every stream that it reads.

use serde_json::{Value, json};
use toolgate_testkit::{Event, Gateway, Response};

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Chat,
    Responses,
    Messages,
}

impl Api {
    pub const ALL: [Self; 3] = [Self::Chat, Self::Responses, Self::Messages];

    pub fn path(self) -> &'static str {
        ["/v1/chat/completions", "/v1/responses", "/v1/messages"][self as usize]
    }

    pub fn history(self) -> &'static str {
        if self == Self::Responses { "input" } else { "messages" }
    }
}

/// A conversation that opens with a question, and offers the client's own tool `show`.
#[derive(Clone)]
pub struct Talk {
    pub api: Api,
    pub body: Value,
    pub headers: Vec<(&'static str, String)>,
}

/// What a reply holds, whichever way it came.
#[derive(Debug, Default)]
pub struct Said {
    /// What a faithful client appends to its history.
    pub turn: Vec<Value>,
    pub text: String,
    pub calls: Vec<(String, String)>,
    pub finish: String,
    pub output_tokens: u64,
    pub report: Value,
}

impl Talk {
    pub fn new(api: Api, model: &str, stream: bool) -> Self {
        let show = tool("show", "what");
        let declaration = match api {
            Api::Chat => json!({"type": "function", "function": show}),
            Api::Responses => with(show, json!({"type": "function"})),
            Api::Messages => json!({"name": "show", "input_schema": show["parameters"]}),
        };
        let question = json!({"role": "user", "content": "Find it."});
        let mut body = json!({"model": model, "stream": stream, "tools": [declaration], api.history(): [question]});
        if api == Api::Chat && stream {
            body["stream_options"] = json!({"include_usage": true});
        }
        Self { api, body, headers: Vec::new() }
    }

    /// One for each dialect, whole and streamed.
    pub fn every(model: &str) -> impl Iterator<Item = Self> {
        Api::ALL.into_iter().flat_map(move |api| [false, true].map(|stream| Self::new(api, model, stream)))
    }

    pub fn with(mut self, more: Value) -> Self {
        self.body = with(self.body, more);
        self
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub async fn send(&self, gateway: &Gateway) -> Response {
        let request = gateway.post(self.api.path(), self.body.clone());
        self.headers.iter().fold(request, |request, (name, value)| request.header(name, value)).await
    }

    pub async fn ask(&self, gateway: &Gateway) -> Said {
        let response = self.send(gateway).await;
        assert_eq!(response.status, 200, "{:?}: {}", self.api, response.text);
        let reply = match self.api {
            _ if self.body["stream"] == false => response.json.clone(),
            Api::Chat => gather_chunks(&response.events()),
            Api::Responses => gather_items(&response.events()),
            Api::Messages => gather_blocks(&response.events()),
        };
        assert_eq!(reply["toolgate"]["runId"], response.header("x-request-id").unwrap());
        read(self.api, &reply)
    }

    /// Appends the turn, and a result for each of its calls.
    pub fn answer(&mut self, said: &Said) {
        let results = said.calls.iter().map(|(id, _)| match self.api {
            Api::Chat => json!({"role": "tool", "tool_call_id": id, "content": "shown"}),
            Api::Responses => json!({"type": "function_call_output", "call_id": id, "output": "shown"}),
            Api::Messages => {
                json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": "shown"}]})
            }
        });
        self.body[self.api.history()].as_array_mut().unwrap().extend(said.turn.iter().cloned().chain(results));
    }
}

impl Said {
    /// Takes these fields out of the turn at every depth, as a client does that keeps only what it knows.
    pub fn forget(&mut self, fields: &[&str]) {
        fn strip(value: &mut Value, fields: &[&str]) {
            match value {
                Value::Object(object) => {
                    object.retain(|name, _| !fields.contains(&name.as_str()));
                    object.values_mut().for_each(|inner| strip(inner, fields));
                }
                Value::Array(items) => items.iter_mut().for_each(|inner| strip(inner, fields)),
                _ => {}
            }
        }
        self.turn.iter_mut().for_each(|item| strip(item, fields));
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn read(api: Api, reply: &Value) -> Said {
    let (usage, message) = (&reply["usage"], &reply["choices"][0]["message"]);
    let output_tokens = usage["output_tokens"].as_u64().or(usage["completion_tokens"].as_u64()).unwrap();
    let mut said = Said { output_tokens, report: reply["toolgate"].clone(), ..Said::default() };
    (said.turn, said.finish) = match api {
        Api::Chat => (vec![message.clone()], text(&reply["choices"][0]["finish_reason"])),
        Api::Responses => (list(&reply["output"]).to_vec(), text(&reply["status"])),
        Api::Messages => (vec![json!({"role": "assistant", "content": reply["content"]})], text(&reply["stop_reason"])),
    };
    said.text = text(&message["content"]);
    for part in items(&message["tool_calls"]).chain(items(&reply["output"])).chain(items(&reply["content"])) {
        match part["type"].as_str().unwrap() {
            "function" => said.calls.push((text(&part["id"]), text(&part["function"]["name"]))),
            "function_call" => said.calls.push((text(&part["call_id"]), text(&part["name"]))),
            "tool_use" => said.calls.push((text(&part["id"]), text(&part["name"]))),
            "message" => said.text += &text(&part["content"][0]["text"]),
            _ => said.text += &text(&part["text"]),
        }
    }
    said
}

fn append(target: &mut Value, more: &Value) {
    *target = (text(target) + &text(more)).into();
}

fn gather_chunks(events: &[Event]) -> Value {
    let (done, chunks) = events.split_last().unwrap();
    assert_eq!(done.data, "[DONE]");
    assert!(chunks.iter().all(|chunk| chunk.json["id"] == chunks[0].json["id"]));
    let (mut message, mut finishes) = (json!({}), Vec::new());
    for choice in chunks.iter().flat_map(|chunk| items(&chunk.json["choices"])) {
        finishes.extend(choice["finish_reason"].as_str());
        for (name, more) in choice["delta"].as_object().unwrap() {
            for entry in items(more) {
                let mut known: Vec<_> = items(&message[name]).cloned().collect();
                let index = entry["index"].as_u64().unwrap() as usize;
                match known.get_mut(index) {
                    Some(begun) if name == "tool_calls" => {
                        append(&mut begun["function"]["arguments"], &entry["function"]["arguments"]);
                    }
                    Some(begun) => ["text", "signature"].iter().for_each(|it| append(&mut begun[it], &entry[it])),
                    None => known.push(entry.clone()),
                }
                assert_eq!(index, known.len() - 1);
                message[name] = known.into();
            }
            if more.is_string() {
                append(&mut message[name], more);
            }
        }
    }
    assert_eq!((finishes.len(), &message["role"]), (1, &json!("assistant")));
    with(chunks.last().unwrap().json.clone(), json!({"choices": [{"message": message, "finish_reason": finishes[0]}]}))
}

fn gather_items(events: &[Event]) -> Value {
    assert!(events.iter().enumerate().all(|(position, event)| event.json["sequence_number"] == position));
    let named = |name: &'static str| events.iter().filter(move |event| event.name == name).map(|event| &event.json);
    assert_eq!((events[0].name.as_str(), named("response.created").count()), ("response.created", 1));
    let response = events.last().unwrap().json["response"].clone();
    assert!(named("response.output_item.done").map(|event| &event["item"]).eq(list(&response["output"])));
    for (position, added) in named("response.output_item.added").enumerate() {
        assert_eq!(
            (&added["output_index"], &added["item"]["id"]),
            (&json!(position), &response["output"][position]["id"])
        );
    }
    let streamed: String = named("response.output_text.delta").map(|event| text(&event["delta"])).collect();
    assert_eq!(streamed, read(Api::Responses, &response).text);
    response
}

fn gather_blocks(events: &[Event]) -> Value {
    let events: Vec<_> = events.iter().filter(|event| event.name != "ping").collect();
    let [start, middle @ .., end, stop] = &events[..] else { panic!("{events:?}") };
    assert_eq!([&start.name, &end.name, &stop.name], ["message_start", "message_delta", "message_stop"]);
    let mut content = Vec::new();
    for block in middle.split_inclusive(|event| event.name == "content_block_stop") {
        assert!(block.iter().all(|event| event.json["index"] == content.len()), "{block:?}");
        let (mut whole, mut input) = (block[0].json["content_block"].clone(), String::new());
        for (name, more) in block.iter().filter_map(|event| event.json["delta"].as_object()).flatten() {
            match name.as_str() {
                "type" => {}
                "partial_json" => input += &text(more),
                "citation" => whole["citations"] = json!([more]),
                name => append(&mut whole[name], more),
            }
        }
        if !input.is_empty() {
            whole["input"] = serde_json::from_str(&input).unwrap();
        }
        content.push(whole);
    }
    with(with(end.json.clone(), end.json["delta"].clone()), json!({"content": content}))
}
