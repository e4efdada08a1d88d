//! One valid conversation in every dialect, for tests to bend.

use serde_json::{Value, json};
use toolgate_testkit::{Dialect, FakeProvider, Host, Request};

#[derive(Clone)]
pub struct Conversation {
    pub model: String,
    pub body: Value,
    dialect: Dialect,
    stream: bool,
}

impl Conversation {
    /// A question, a call to `weather` and its result.
    pub fn answered(host: Host, model: &str) -> Self {
        let model = if model.is_empty() { host.model() } else { model };
        let (id, name, ask, about) = ("abcDEF123", "weather", "Rain?", "Looks outside");
        let schema = json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
        let arguments = json!({"city": "Lagos"});
        let mut body = match host.dialect() {
            Dialect::Anthropic => json!({
                "model": model, "max_tokens": 4096, "system": "Be brief.",
                "tools": [{"name": name, "description": about, "input_schema": schema}],
                "messages": [
                    {"role": "user", "content": [{"type": "text", "text": ask}]},
                    {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": name, "input": arguments}]},
                    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": "31C"}]},
                ],
            }),
            Dialect::OpenAiChat | Dialect::Cohere => json!({
                "model": model,
                "tools": [{"type": "function", "function": {"name": name, "description": about, "parameters": schema}}],
                "messages": [
                    {"role": "system", "content": "Be brief."},
                    {"role": "user", "content": ask},
                    {"role": "assistant", "tool_calls": [
                        {"id": id, "type": "function", "function": {"name": name, "arguments": arguments.to_string()}},
                    ]},
                    {"role": "tool", "tool_call_id": id, "content": "31C"},
                ],
            }),
            Dialect::OpenAiResponses => json!({
                "model": model, "instructions": "Be brief.",
                "tools": [{"type": "function", "name": name, "description": about, "parameters": schema}],
                "input": [
                    {"role": "user", "content": ask},
                    {"type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string()},
                    {"type": "function_call_output", "call_id": id, "output": "31C"},
                ],
            }),
            Dialect::Gemini => json!({
                "systemInstruction": {"parts": [{"text": "Be brief."}]},
                "tools": [{"functionDeclarations": [{"name": name, "description": about, "parametersJsonSchema": schema}]}],
                "contents": [
                    {"role": "user", "parts": [{"text": ask}]},
                    {"role": "model", "parts": [{
                        "functionCall": {"name": name, "args": arguments},
                        "thoughtSignature": "skip_thought_signature_validator",
                    }]},
                    {"role": "user", "parts": [{"functionResponse": {"name": name, "response": {"output": "31C"}}}]},
                ],
            }),
            Dialect::Bedrock => json!({
                "system": [{"text": "Be brief."}],
                "toolConfig": {"tools": [{"toolSpec": {"name": name, "description": about, "inputSchema": {"json": schema}}}]},
                "messages": [
                    {"role": "user", "content": [{"text": ask}]},
                    {"role": "assistant", "content": [{"toolUse": {"toolUseId": id, "name": name, "input": arguments}}]},
                    {"role": "user", "content": [{"toolResult": {"toolUseId": id, "content": [{"text": "31C"}]}}]},
                ],
            }),
        };
        match host {
            Host::DeepSeek => body["messages"][2]["reasoning_content"] = "".into(),
            Host::VertexClaude => edit(&mut body, &json!({"model": null, "anthropic_version": "vertex-2023-10-16"})),
            _ => {}
        }
        Self { model: model.to_owned(), body, dialect: host.dialect(), stream: false }
    }

    /// The question alone.
    pub fn question(host: Host, model: &str) -> Self {
        let mut conversation = Self::answered(host, model);
        let turns = conversation.turns();
        turns.truncate(turns.len() - 2);
        conversation
    }

    pub fn turns(&mut self) -> &mut Vec<Value> {
        let field = ["messages", "input", "contents"].into_iter().find(|field| self.body.get(field).is_some());
        self.body[field.expect("a history")].as_array_mut().expect("a list")
    }

    pub fn streamed(self) -> Self {
        let in_path = matches!(self.dialect, Dialect::Gemini | Dialect::Bedrock);
        Self { stream: true, ..if in_path { self } else { self.with(json!({"stream": true})) } }
    }

    /// Sets each `a/0/b` path to its value. Null removes; the index after a list's last appends.
    pub fn with(mut self, edits: Value) -> Self {
        edit(&mut self.body, &edits);
        self
    }

    pub fn to(&self, fake: &FakeProvider) -> Request {
        crate::request(fake, self.dialect, &self.model, self.stream, &self.body)
    }
}

fn edit(body: &mut Value, edits: &Value) {
    for (path, value) in edits.as_object().expect("edits by path") {
        set(body, path, value);
    }
}

fn set(target: &mut Value, path: &str, value: &Value) {
    match (path.split_once('/'), target) {
        (Some((index, rest)), Value::Array(list)) => {
            set(&mut list[index.parse::<usize>().expect("an index")], rest, value)
        }
        (Some((key, rest)), object) => set(&mut object[key], rest, value),
        (None, Value::Array(list)) => {
            let index: usize = path.parse().expect("an index");
            list.splice(index..list.len().min(index + 1), (!value.is_null()).then(|| value.clone()));
        }
        (None, Value::Object(object)) if value.is_null() => drop(object.remove(path)),
        (None, object) => object[path] = value.clone(),
    }
}
