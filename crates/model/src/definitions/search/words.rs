//! The words that a tool or a query is searched by.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use frostem::{Algorithm, Stemmer};
use serde_json::Value;

use crate::definitions::ToolDefinition;

/// How many times a word of the name, and of the description, counts. A word of the parameters counts once.
const NAME_WEIGHT: usize = 4;
const DESCRIPTION_WEIGHT: usize = 2;
/// The outermost parameters come first. A schema of many pages would otherwise match every query.
const MAX_PARAMETER_BYTES: usize = 2000;

static STOP_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| stop_words::get("en").iter().copied().collect());

/// Turns text into stems, each followed by a space. It stems each distinct word once.
#[derive(Default)]
pub struct Stems(HashMap<String, String>);

impl Stems {
    pub fn of_tool(&mut self, tool: &ToolDefinition) -> String {
        let schema = tool.parameters.as_ref().and_then(|schema| schema.parse().ok()).unwrap_or_default();
        let name = self.of_text(&tool.name).repeat(NAME_WEIGHT);
        let description = self.of_text(tool.description.as_deref().unwrap_or_default()).repeat(DESCRIPTION_WEIGHT);
        [name, description, self.of_text(&parameter_text(&schema))].concat()
    }

    pub fn of_text(&mut self, text: &str) -> String {
        let mut stems = String::new();
        for word in text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
            if !self.0.contains_key(word) {
                self.0.insert(word.to_owned(), stems_of(word));
            }
            stems += &self.0[word];
        }
        stems
    }
}

/// `getPDFLink` counts as `get`, `pdf`, `link` and itself. Text written without spaces counts as pairs of characters.
fn stems_of(word: &str) -> String {
    let letters: Vec<char> = word.chars().collect();
    let starts_part = |at: usize| {
        let (before, here) = (letters[at - 1], letters[at]);
        let ends_acronym = letters.get(at + 1).is_some_and(|next| next.is_lowercase());
        before.is_numeric() != here.is_numeric()
            || is_unspaced(before) != is_unspaced(here)
            || (here.is_uppercase() && (before.is_lowercase() || ends_acronym))
    };
    let (mut parts, mut start) = (Vec::new(), 0);
    for end in (1..letters.len()).filter(|at| starts_part(*at)).chain([letters.len()]) {
        let part = &letters[std::mem::replace(&mut start, end)..end];
        parts.extend(part.windows(if is_unspaced(part[0]) { part.len().min(2) } else { part.len() }));
    }
    if parts.len() > 1 {
        parts.push(&letters);
    }
    let stemmer = Stemmer::new(Algorithm::English);
    let parts = parts.into_iter().map(|part| String::from_iter(part).to_lowercase());
    let telling = parts.filter(|part| !STOP_WORDS.contains(part.as_str()) && !part.chars().all(char::is_numeric));
    telling.map(|part| stemmer.stem(&part).into_owned() + " ").collect()
}

/// Thai, kana and Chinese characters.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

/// The parameters' names, descriptions and allowed values, level by level.
fn parameter_text(schema: &Value) -> String {
    let (mut text, mut level) = (String::new(), vec![schema]);
    while !level.is_empty() && text.len() < MAX_PARAMETER_BYTES {
        for schema in std::mem::take(&mut level) {
            let members = |keyword: &str| schema[keyword].as_object().into_iter().flatten();
            let items = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
            let names = members("properties").map(|(name, _)| name.as_str());
            let values = items("enum").filter_map(Value::as_str);
            text.extend(names.chain(schema["description"].as_str()).chain(values).flat_map(|part| [part, " "]));
            level.extend(["properties", "$defs", "definitions"].into_iter().flat_map(members).map(|(_, inner)| inner));
            level.extend(["allOf", "anyOf", "oneOf"].into_iter().flat_map(items).chain(schema.get("items")));
        }
    }
    text.truncate(text.floor_char_boundary(MAX_PARAMETER_BYTES));
    text
}
