//! Stand-ins for the property names that a provider refuses.
//!
//! A name has one stand-in throughout a schema, and that ends in a hash of the name. No other key is spelt the same,
//! so a value is translated in one pass over its text, whatever unions and references its schema has.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::tree::{self, Node, Work};
use crate::json::{self, Json};

const MAX_LENGTH: usize = 64;
const HASH_LENGTH: usize = 6;

pub(super) fn is_plain(name: &str) -> bool {
    (1..=MAX_LENGTH).contains(&name.len()) && name.chars().all(is_plain_char)
}

fn is_plain_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-')
}

/// A plain name that resembles `name`, and is the same for the same `identity` unless that one is taken.
pub(super) fn alias(name: &str, identity: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let stem = name.chars().map(|c| if is_plain_char(c) { c } else { '_' }).take(MAX_LENGTH - HASH_LENGTH - 1);
    let stem: String = stem.collect();
    let mut seed = 0;
    loop {
        let hash = xxh3_64_with_seed(identity.as_bytes(), seed) >> (64 - 4 * HASH_LENGTH);
        let alias = format!("{}_{hash:0HASH_LENGTH$x}", stem.trim_matches('_'));
        if !is_taken(&alias) {
            return alias;
        }
        seed += 1;
    }
}

#[derive(Debug, Default)]
pub(super) struct Renames {
    aliases: HashMap<String, String>,
    originals: HashMap<String, String>,
}

pub(super) fn rename(tree: &mut Value, work: &mut Work) -> Renames {
    let (mut taken, mut refused) = (HashSet::new(), Vec::new());
    tree::each(tree, |node, _| {
        for (name, _) in tree::properties(node) {
            if taken.insert(name.clone()) && !is_plain(name) {
                refused.push(name.clone());
            }
        }
    });
    let mut renames = Renames::default();
    for name in refused {
        let alias = alias(&name, &name, |alias| taken.contains(alias) || renames.originals.contains_key(alias));
        renames.originals.insert(alias.clone(), name.clone());
        renames.aliases.insert(name, alias);
    }
    if !renames.is_empty() {
        tree::each(tree, |node, place| renames.rename_in(node, place, work));
    }
    renames
}

impl Renames {
    pub fn is_empty(&self) -> bool {
        self.aliases.is_empty()
    }

    /// Roughly, in memory.
    pub fn bytes(&self) -> usize {
        self.aliases.iter().map(|(name, alias)| 2 * (name.len() + alias.len() + 2 * size_of::<String>())).sum()
    }

    pub fn apply(&self, value: &Json) -> Json {
        replace_keys(value, &self.aliases)
    }

    pub fn undo(&self, value: &Json) -> Json {
        replace_keys(value, &self.originals)
    }

    fn rename_in(&self, node: &mut Node, place: &str, work: &mut Work) {
        if tree::properties(node).any(|(name, _)| !is_plain(name)) && node.shift_remove("propertyNames").is_some() {
            work.lose("propertyNames", place);
        }
        for (keyword, value) in node {
            match (keyword.as_str(), value) {
                ("properties", Value::Object(properties)) => {
                    // The stand-in may have lost the name's meaning, as it does for any other alphabet.
                    for (name, property) in properties.iter_mut().filter(|(name, _)| !is_plain(name)) {
                        property
                            .as_object_mut()
                            .map(|property| property.entry("title").or_insert(name.as_str().into()));
                    }
                    self.rename_keys(properties);
                }
                ("dependentSchemas", Value::Object(named)) => self.rename_keys(named),
                ("dependentRequired", Value::Object(named)) => {
                    self.rename_keys(named);
                    named.values_mut().for_each(|names| self.rename_listed(names));
                }
                ("required", names) => self.rename_listed(names),
                ("const" | "enum" | "default" | "examples", sample) => {
                    if let Ok(renamed) = self.apply(&Json::from(&*sample)).parse() {
                        *sample = renamed;
                    }
                }
                _ => {}
            }
        }
    }

    fn rename_keys(&self, named: &mut Node) {
        let renamed = |(name, value)| (self.aliases.get(&name).cloned().unwrap_or(name), value);
        *named = std::mem::take(named).into_iter().map(renamed).collect();
    }

    fn rename_listed(&self, names: &mut Value) {
        for name in names.as_array_mut().into_iter().flatten() {
            if let Some(alias) = name.as_str().and_then(|name| self.aliases.get(name)) {
                *name = alias.as_str().into();
            }
        }
    }
}

/// Works on the text, so that numbers keep their spelling.
fn replace_keys(value: &Json, names: &HashMap<String, String>) -> Json {
    if names.is_empty() {
        return value.clone();
    }
    let mut out = String::new();
    let mut rest = value.as_str();
    while let Some(start) = rest.find('"') {
        let mut strings = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Json>();
        let Some(Ok(string)) = strings.next() else { break };
        let (before, after) = (&rest[..start], &rest[start + string.as_str().len()..]);
        let key = string.as_text().filter(|_| after.trim_start().starts_with(':'));
        let replaced = key.and_then(|key| names.get(&*key.decode())).map(|name| Value::from(name.as_str()).to_string());
        out.extend([before, replaced.as_deref().unwrap_or(string.as_str())]);
        rest = after;
    }
    out.push_str(rest);
    json::parse(&out.into()).unwrap_or_else(|_| value.clone())
}
