//! What a request says, in the same terms on every dialect.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transcript {
    pub model: String,
    pub stream: bool,
    /// Every system text ahead of the conversation, joined by line feeds.
    pub system: String,
    pub items: Vec<Item>,
    /// The tools that the client runs. A free-form one reads as a function of one string, `input`.
    pub tools: Vec<Tool>,
    pub tool_choice: ToolChoice,
    /// The native structured-output schema.
    pub response_schema: Option<Value>,
    pub max_tokens: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    System,
    User,
    Assistant,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    Text(Role, String),
    /// Redacted or encrypted reasoning has its data as the signature. So has a signature on a Gemini part.
    Reasoning {
        text: String,
        signature: Option<String>,
    },
    Call(Call),
    Result(ToolResult),
    File(File),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    /// Empty when none was sent.
    pub id: String,
    pub name: String,
    /// Argument text that is not JSON reads as a string.
    pub arguments: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ToolResult {
    pub id: String,
    pub content: String,
    /// The dialect's own failure mark; always false where there is none (see [`crate::Dialect::marks_failures`]).
    pub failed: bool,
    pub files: Vec<File>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct File {
    /// Empty for a link that states none.
    pub media_type: String,
    pub name: Option<String>,
    pub data: Vec<u8>,
    pub url: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub schema: Value,
    pub strict: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ToolChoice {
    #[default]
    Auto,
    None,
    Any,
    Named(String),
}

impl ToolChoice {
    pub fn is_forced(&self) -> bool {
        matches!(self, Self::Any | Self::Named(_))
    }
}

impl Role {
    pub(crate) fn named(role: &str) -> Self {
        match role {
            "assistant" | "model" => Self::Assistant,
            "system" | "developer" => Self::System,
            _ => Self::User,
        }
    }
}

impl File {
    pub(crate) fn base64(media_type: &str, data: &str) -> Self {
        Self {
            media_type: media_type.to_owned(),
            data: BASE64_STANDARD.decode(data).unwrap_or_default(),
            ..Self::default()
        }
    }

    /// A `data:` URL or a link.
    pub(crate) fn at(url: &str) -> Self {
        match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
            Some((media_type, data)) => Self::base64(media_type, data),
            None => Self { url: Some(url.to_owned()), ..Self::default() },
        }
    }
}

impl ToolResult {
    /// A result made of these texts and files.
    pub(crate) fn of(id: &str, failed: bool, parts: impl IntoIterator<Item = Item>) -> Self {
        let parts = Transcript { items: parts.into_iter().collect(), ..Transcript::default() };
        Self { id: id.to_owned(), content: parts.texts().join("\n"), failed, files: parts.files() }
    }
}

impl Item {
    pub(crate) fn is_from_model(&self) -> bool {
        matches!(self, Self::Text(Role::Assistant, _) | Self::Reasoning { .. } | Self::Call(_))
    }
}

impl Transcript {
    /// Adds an item; system text that precedes the conversation joins [`Self::system`].
    pub(crate) fn push(&mut self, item: Item) {
        match item {
            Item::Text(Role::System, text) if self.items.is_empty() => {
                self.system += if self.system.is_empty() { "" } else { "\n" };
                self.system += &text;
            }
            other => self.items.push(other),
        }
    }

    pub(crate) fn extend(&mut self, items: impl IntoIterator<Item = Item>) {
        items.into_iter().for_each(|item| self.push(item));
    }

    fn pick<'a, T>(&'a self, pick: impl FnMut(&'a Item) -> Option<T>) -> Vec<T> {
        self.items.iter().filter_map(pick).collect()
    }

    /// The texts of all turns, in order.
    pub fn texts(&self) -> Vec<&str> {
        self.pick(|item| if let Item::Text(_, text) = item { Some(text.as_str()) } else { None })
    }

    pub fn calls(&self) -> Vec<&Call> {
        self.pick(|item| if let Item::Call(call) = item { Some(call) } else { None })
    }

    pub fn results(&self) -> Vec<&ToolResult> {
        self.pick(|item| if let Item::Result(result) = item { Some(result) } else { None })
    }

    /// The signatures and encrypted reasoning that were sent back.
    pub fn signatures(&self) -> Vec<&str> {
        self.pick(|item| if let Item::Reasoning { signature, .. } = item { signature.as_deref() } else { None })
    }

    /// Every file, whether in a turn or inside a result.
    pub fn files(&self) -> Vec<File> {
        let files = self.pick(|item| match item {
            Item::File(file) => Some(std::slice::from_ref(file)),
            Item::Result(result) => Some(&result.files),
            _ => None,
        });
        files.concat()
    }

    /// Each answered call with its result, in call order: matched by id, or by position where there are no ids.
    pub fn pairs(&self) -> Vec<(&Call, &ToolResult)> {
        let mut calls: Vec<(&Call, Option<&ToolResult>)> = Vec::new();
        for item in &self.items {
            match item {
                Item::Call(call) => calls.push((call, None)),
                Item::Result(result) => {
                    if let Some(open) = calls.iter_mut().find(|(call, found)| found.is_none() && call.id == result.id) {
                        open.1 = Some(result);
                    }
                }
                _ => {}
            }
        }
        calls.into_iter().filter_map(|(call, result)| Some((call, result?))).collect()
    }

    pub fn tool_names(&self) -> Vec<&str> {
        self.tools.iter().map(|tool| tool.name.as_str()).collect()
    }

    /// Whether the model can read this in the system prompt, a text or a result.
    pub fn mentions(&self, needle: &str) -> bool {
        self.system.contains(needle)
            || self.texts().iter().any(|text| text.contains(needle))
            || self.results().iter().any(|result| result.content.contains(needle))
    }

    /// What has been added since the model last spoke.
    pub fn news(&self) -> &[Item] {
        &self.items[self.items.iter().rposition(Item::is_from_model).map_or(0, |last| last + 1)..]
    }
}
