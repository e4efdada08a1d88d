//! Tools that a client runs itself, but does not declare as plain functions.
//!
//! To the gateway each is a function with a name of its own. A [`Spelling`] says how the client's dialect writes it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::json::{Json, Members, Text};

/// OpenAI's name for the namespace of the tools that are in no other.
const DEFAULT_NAMESPACE: &str = "functions";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ToolKind {
    Function,
    /// It takes any text, which is its function's one argument, `input`.
    Custom,
    Search,
    ApplyPatch,
    Shell,
    LocalShell,
}

impl ToolKind {
    /// Each with the type of its declaration in Responses, of its call, and of its call's output.
    const TYPES: [(Self, [&str; 3]); 6] = [
        (Self::Function, ["function", "function_call", "function_call_output"]),
        (Self::Custom, ["custom", "custom_tool_call", "custom_tool_call_output"]),
        (Self::Search, ["tool_search", "tool_search_call", "tool_search_output"]),
        (Self::ApplyPatch, ["apply_patch", "apply_patch_call", "apply_patch_call_output"]),
        (Self::Shell, ["shell", "shell_call", "shell_call_output"]),
        (Self::LocalShell, ["local_shell", "local_shell_call", "local_shell_call_output"]),
    ];

    fn find(column: usize, name: &str) -> Option<Self> {
        Self::TYPES.iter().find(|(_, types)| types[column] == name).map(|(kind, _)| *kind)
    }

    pub fn of_tool(name: &str) -> Option<Self> {
        Self::find(0, name)
    }

    pub fn of_call(name: &str) -> Option<Self> {
        Self::find(1, name)
    }

    pub fn of_output(name: &str) -> Option<Self> {
        Self::find(2, name)
    }

    /// For a kind that has one tool, this is also the tool's name.
    pub fn tool_type(self) -> &'static str {
        Self::TYPES[self as usize].1[0]
    }

    pub fn call_type(self) -> &'static str {
        Self::TYPES[self as usize].1[1]
    }

    pub fn output_type(self) -> &'static str {
        Self::TYPES[self as usize].1[2]
    }

    /// Whether its declarations and calls give a name.
    pub fn is_named(self) -> bool {
        matches!(self, Self::Function | Self::Custom)
    }

    /// The member of a call that holds what the model wrote.
    pub fn argument_field(self) -> &'static str {
        match self {
            Self::Function | Self::Search => "arguments",
            Self::Custom => "input",
            Self::ApplyPatch => "operation",
            Self::Shell | Self::LocalShell => "action",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spelling {
    pub kind: ToolKind,
    pub name: Text,
    pub namespace: Option<Text>,
}

impl Spelling {
    /// The tool's name as a function.
    pub fn function_name(&self) -> Text {
        match self.namespace.as_ref().filter(|namespace| **namespace != DEFAULT_NAMESPACE) {
            Some(namespace) => {
                Text::join([namespace, &self.name], if namespace.escaped().ends_with("__") { "" } else { "__" })
            }
            None => self.name.clone(),
        }
    }
}

/// By the tools' names as functions. A plain function has none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Spellings(BTreeMap<String, Spelling>);

impl Spellings {
    pub const NONE: &Self = &Self(BTreeMap::new());

    /// Returns the tool's name as a function.
    pub fn add(&mut self, spelling: Spelling) -> Text {
        let name = spelling.function_name();
        if spelling.kind != ToolKind::Function || spelling.namespace.is_some() {
            self.0.insert(name.to_string(), spelling);
        }
        name
    }

    pub fn get(&self, name: &Text) -> Option<&Spelling> {
        self.0.get(&*name.decode())
    }

    /// The same, with a plain function's for any other name.
    pub fn of(&self, name: &Text) -> Spelling {
        self.get(name).cloned().unwrap_or_else(|| Spelling {
            kind: ToolKind::Function,
            name: name.clone(),
            namespace: None,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The arguments of the function that stands for a custom tool.
pub(crate) fn wrap_input(input: &Text) -> Text {
    Json::object(|arguments| _ = arguments.field("input", input)).stringify()
}

/// The text for a custom tool. A model may have named its one argument otherwise, or written no object at all.
pub(crate) fn unwrap_input(arguments: &Text) -> Text {
    let members = Json::inside(arguments).as_ref().map(Members::of).unwrap_or_default();
    let only = || members.iter().next().filter(|_| members.iter().count() == 1).map(|(_, value)| value.clone());
    members.get("input").or_else(only).and_then(|input| input.as_text()).unwrap_or_else(|| arguments.clone())
}

/// Reads a custom tool's text out of its function's arguments, while they are still being written.
#[derive(Default)]
pub(crate) struct InputStream {
    pending: String,
    phase: Phase,
}

#[derive(Default, PartialEq)]
enum Phase {
    #[default]
    BeforeText,
    InText,
    Done,
}

impl InputStream {
    /// More of the text, which may be none.
    pub fn push(&mut self, fragment: &Text) -> Text {
        if self.phase == Phase::Done {
            return Text::EMPTY;
        }
        self.pending += &fragment.decode();
        if self.phase == Phase::BeforeText {
            let Some((quote, _)) = self.pending.match_indices('"').nth(2) else { return Text::EMPTY };
            let opening: String = self.pending.drain(..=quote).filter(|letter| !letter.is_whitespace()).collect();
            self.phase = if opening == r#"{"input":""# { Phase::InText } else { Phase::Done };
            return self.push(&Text::EMPTY);
        }
        let (bytes, mut end) = (self.pending.as_bytes(), 0);
        while end < bytes.len() && bytes[end] != b'"' {
            let length = match &bytes[end..] {
                // The two halves of a surrogate pair go out together.
                [b'\\', b'u', b'd' | b'D', b'8'..=b'9' | b'a'..=b'b' | b'A'..=b'B', ..] => 12,
                [b'\\', b'u', ..] => 6,
                [b'\\', ..] => 2,
                _ => 1,
            };
            if end + length > bytes.len() {
                break;
            }
            end += length;
        }
        let read = self.pending.get(..end).and_then(|part| serde_json::from_str::<String>(&format!("\"{part}\"")).ok());
        if read.is_none() || bytes.get(end) == Some(&b'"') {
            self.phase = Phase::Done;
        } else {
            self.pending.drain(..end);
        }
        read.unwrap_or_default().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_custom_tools_text_is_the_same_however_its_arguments_are_cut() {
        let arguments = r#"{ "input" : "a\"b\\\n\u00e9é\ud83d\udeb2" }"#;
        let letters: Vec<_> = arguments.chars().collect();
        for size in 1..=letters.len() {
            let mut stream = InputStream::default();
            let read = letters.chunks(size).map(|chunk| stream.push(&String::from_iter(chunk).into()).to_string());
            assert_eq!(read.collect::<String>(), unwrap_input(&arguments.into()).to_string(), "in chunks of {size}");
        }
    }

    #[test]
    fn a_custom_tool_gets_what_the_model_meant() {
        for (arguments, input) in [(r#"{"patch":"x"}"#, "x"), (r#"{"a":"y","input":"x"}"#, "x"), ("x", "x")] {
            assert_eq!(unwrap_input(&arguments.into()), input);
        }
    }
}
