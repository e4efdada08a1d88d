//! Takes a dialect through one exchange with a model of the catalog, for tests.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use crate::catalog::{Catalog, Model};
use crate::json::{self, Text};
use crate::reply::ModelTurn;
use crate::{Ask, Error, Exchange, Message, Part, Prompt, ToolResult, Warnings};

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let config = r#"providers = { llamacpp = {}, lab = { dialect = "openai-chat", base_url = "http://127.0.0.1:1" } }"#;
    let env = |name: &str| name.ends_with("_API_KEY").then(|| "key".to_owned());
    Catalog::new(&toml::from_str(config).unwrap(), &env).unwrap()
});

pub struct Trial {
    model: Arc<Model>,
    pub prompt: Prompt,
}

impl Trial {
    /// A user's greeting to `model`, with the tool `find`. The provider `lab` is an unknown host of Chat Completions.
    pub fn new(model: &str) -> Self {
        let model = CATALOG.resolve(model).unwrap().remove(0);
        let tools = parsed(json!([{"name": "find", "parameters": {"type": "object", "properties": {}}}]));
        Self { model, prompt: Prompt { messages: vec![Message::user("Hi")], tools, ..Prompt::default() } }
    }

    pub fn with_settings(mut self, settings: Value) -> Self {
        self.prompt.settings = parsed(settings);
        self
    }

    /// Adds the turn and a result for each of its calls, or else a user's message.
    pub fn after(mut self, turn: &ModelTurn) -> Self {
        let calls = turn.messages.iter().filter_map(Message::call);
        let result =
            |id: &Text| Part::Result(ToolResult { id: id.clone(), content: "ok".into(), ..ToolResult::default() });
        let results: Vec<_> = calls.map(|call| result(&call.id).into()).collect();
        self.prompt.messages.extend(turn.messages.iter().cloned());
        self.prompt.messages.extend(if results.is_empty() { vec![Message::user("More")] } else { results });
        self
    }

    pub fn request(&self) -> Value {
        serde_json::from_slice(&self.exchange().request.body).unwrap()
    }

    pub fn whole(&self, body: Value) -> Result<ModelTurn, Error> {
        self.read(false, body.to_string())
    }

    /// A string among the events is sent as it is.
    pub fn stream(&self, events: impl IntoIterator<Item = Value>) -> Result<ModelTurn, Error> {
        let data =
            |event: Value| format!("data: {}\n\n", event.as_str().map_or_else(|| event.to_string(), str::to_owned));
        self.read(true, events.into_iter().map(data).collect())
    }

    fn exchange(&self) -> Exchange<'_> {
        let ask = Ask { stream: true, ..Ask::default() };
        Exchange::prepare(&self.prompt, &self.model, &ask, &mut Warnings::default()).unwrap()
    }

    fn read(&self, streamed: bool, body: String) -> Result<ModelTurn, Error> {
        let mut reader = self.exchange().reader(streamed, true, 1);
        reader.push(body.into())?;
        reader.end()?;
        reader.into_turn()
    }
}

pub fn parsed<T: serde::de::DeserializeOwned>(value: Value) -> T {
    json::parse(&value.to_string().into()).unwrap()
}

/// A turn in a few words a part.
pub fn outline(turn: &ModelTurn) -> Vec<String> {
    let line = |message: &Message| match &message.part {
        Part::Content(text) => text.to_string(),
        Part::Reasoning(text) => format!("({text})"),
        Part::Call(call) => format!("{}{}", call.name, call.arguments),
        other => format!("{other:?}"),
    };
    turn.messages.iter().map(line).collect()
}

/// Input, output, cache read, cache write and reasoning.
pub fn counts(turn: &ModelTurn) -> [u64; 5] {
    let usage = turn.usage.unwrap();
    [usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens, usage.reasoning_tokens]
}
