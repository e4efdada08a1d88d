//! Short ways to write a test.

use serde_json::{Value, json};
use toolgate_wire::reply::ModelTurn;
use toolgate_wire::{Ask, Error};

use crate::harness::{model, prepare, prompt, read, stream};

/// The same numbers on every run.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 += 1;
        xxhash_rust::xxh3::xxh3_64(&self.0.to_le_bytes()) as usize % limit
    }
}

/// The path and the body that a native request becomes.
pub fn asked(name: &str, request: &Value, ask: &Ask) -> (String, Value) {
    let sent = prepare(&prompt(request.to_string().as_bytes()).unwrap(), &model(name), ask).unwrap().request;
    (sent.path, serde_json::from_slice(&sent.body).unwrap())
}

pub fn sent(name: &str, request: &Value) -> Value {
    asked(name, request, &Ask::default()).1
}

pub fn whole(name: &str, body: &Value) -> Result<ModelTurn, Error> {
    read(&model(name), false, body.to_string().as_bytes(), || usize::MAX)
}

pub fn streamed(name: &str, events: &[Value]) -> Result<ModelTurn, Error> {
    let (model, lines) = (model(name), events.iter().map(|event| format!("{event}\n")).collect::<String>());
    read(&model, true, &stream(&model, lines.as_bytes()), || 1)
}

/// The request that a caller sends after this turn, with every call answered.
pub fn continued(turn: &ModelTurn) -> Value {
    let calls = turn.messages.iter().filter_map(|message| message.call());
    let results = calls.map(|call| result(&call.id.decode(), "done"));
    let said = turn.messages.iter().map(|message| json!(message));
    let messages: Value = [user("Hello")].into_iter().chain(said).chain(results).collect();
    json!({"messages": messages})
}

pub fn warned(turn: &ModelTurn) -> Vec<&str> {
    turn.warnings.iter().map(|warning| &*warning.reason).collect()
}

pub fn user(text: &str) -> Value {
    json!({"type": "user", "value": text})
}

pub fn call(id: &str) -> Value {
    json!({"type": "toolCall", "call": {"id": id, "name": "find", "arguments": "{}"}})
}

pub fn result(id: &str, content: &str) -> Value {
    json!({"type": "toolResult", "result": {"id": id, "name": "find", "content": content}})
}

pub fn document(name: &str, media_type: &str) -> Value {
    json!({"name": name, "mediaType": media_type, "source": {"type": "base64", "data": "QUJD"}})
}
