//! Gives each tool a name that the provider accepts, and remembers the way back.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::scramble;
use crate::catalog::NameRule;
use crate::json::Text;
use crate::reply::Renamed;
use crate::schema::Adapted;
use crate::spelling::Spellings;
use crate::{Message, Prompt};

/// Holds only the tools that look different on the wire, which is usually none.
#[derive(Default)]
pub(super) struct Names {
    aliases: HashMap<Text, Text>,
    reshaping: HashMap<Text, Arc<Adapted>>,
}

impl Names {
    /// The tools in `spelled` are written as their client spells them, and so need no other name.
    pub fn new(prompt: &Prompt, rule: NameRule, spelled: &Spellings) -> Self {
        let all = || {
            let called = prompt.messages.iter().filter_map(Message::call).map(|call| &call.name);
            prompt.offered_tools().map(|tool| &tool.name).chain(called)
        };
        let mut names = Self::default();
        let mut taken: Option<HashSet<Text>> = None;
        for name in all().filter(|name| !accepts(rule, &name.decode()) && spelled.get(name).is_none()) {
            let taken = taken.get_or_insert_with(|| all().cloned().collect());
            names.aliases.entry(name.clone()).or_insert_with(|| {
                let mut aliases = (0..).map(|salt| alias(&name.decode(), salt));
                aliases.find(|alias| taken.insert(alias.clone())).unwrap_or_default()
            });
        }
        names
    }

    pub fn note_schema(&mut self, name: &Text, schema: &Arc<Adapted>) {
        if schema.reshapes_values() {
            self.reshaping.insert(name.clone(), schema.clone());
        }
    }

    pub fn is_aliased(&self, name: &Text) -> bool {
        self.aliases.contains_key(name)
    }

    pub fn on_wire(&self, name: &Text) -> Text {
        self.aliases.get(name).unwrap_or(name).clone()
    }

    /// The tool's schema, if its arguments have another shape on the wire.
    pub fn reshaping(&self, name: &Text) -> Option<&Adapted> {
        self.reshaping.get(name).map(|schema| &**schema)
    }

    /// What the caller knows each changed tool as, by its name on the wire.
    pub fn into_originals(self) -> HashMap<Text, Renamed> {
        let original = |name: &Text| Renamed { name: name.clone(), reshaping: self.reshaping.get(name).cloned() };
        self.aliases.keys().chain(self.reshaping.keys()).map(|name| (self.on_wire(name), original(name))).collect()
    }
}

fn accepts(rule: NameRule, name: &str) -> bool {
    let (max, punctuation, starts_as_identifier): (_, &[u8], _) = match rule {
        NameRule::Slug64 => (64, b"_-", false),
        NameRule::Slug128 => (128, b"_-", false),
        NameRule::Dotted128 => (128, b"_-.:", true),
        NameRule::Identifier64 => (64, b"_", true),
    };
    (1..=max).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || punctuation.contains(&byte))
        && (!starts_as_identifier || name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_'))
}

/// Readable, so that the model still knows what the tool does, and valid under every rule.
fn alias(name: &str, salt: u64) -> Text {
    let readable: String = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    // Long names differ at the end: what comes first is usually a namespace.
    let readable = &readable[readable.len().saturating_sub(52)..];
    let lead = if readable.starts_with(|first: char| first.is_ascii_alphabetic()) { "" } else { "t" };
    format!("{lead}{readable}_{}", scramble(name.as_bytes(), salt, 8)).into()
}
