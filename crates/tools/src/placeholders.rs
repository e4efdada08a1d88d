//! Fills a tool's URL, so that neither the model's values nor the caller's can replace the other's.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use toolgate_model::definitions::{COMPONENT, Segment, Template, ToolUrl};
use toolgate_model::{Variables, plain};
use toolgate_wire::json::Json;
use toolgate_wire::{Failure, FailureReason};

use crate::arguments::{Arguments, invalid};

/// For what the tool's author wrote, whose own escapes and delimiters stand.
const LITERAL: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`').add(b'{').add(b'}').add(b'|').add(b'^');

pub(crate) struct FilledUrl {
    pub path: String,
    /// Encoded `key=value` pairs.
    pub query: Vec<String>,
    /// The arguments that are still to be sent.
    pub rest: Variables,
    /// The undeclared arguments that were left out because they could have shadowed a value that is not the model's to give.
    pub ignored: Vec<String>,
}

struct Filler<'a> {
    variables: &'a Variables,
    arguments: &'a Arguments,
    consumed: HashSet<&'a str>,
    /// The folded names under which the caller's values, or secrets, travel. A secret has no value here.
    callers: HashMap<String, Option<Json>>,
    /// How many placeholders the caller has filled.
    filled_by_caller: usize,
}

/// `rest_in_query` says whether the remaining arguments will stand beside the URL's own pairs.
pub(crate) fn fill<'a>(
    url: &ToolUrl<'a>,
    secret_keys: impl Iterator<Item = &'a String>,
    variables: &'a Variables,
    arguments: &'a Arguments,
    rest_in_query: bool,
) -> Result<FilledUrl, Failure> {
    let callers = secret_keys.map(|key| (fold(key), None)).collect();
    let mut filler = Filler { variables, arguments, consumed: HashSet::new(), callers, filled_by_caller: 0 };
    let path = filler.expand(url.path, true).map_err(missing)?;
    // Some servers decode a path before they resolve it, so an escaped slash parts segments too.
    if percent_decode_str(&path).decode_utf8_lossy().split(['/', '\\']).any(|segment| matches!(segment, "." | "..")) {
        return Err(invalid("a value in the URL's path may not be, or hold, `.` or `..` as a segment".into()));
    }

    let (mut query, mut keys) = (Vec::new(), HashMap::new());
    for (key, value) in url.pairs() {
        let filled_before = filler.filled_by_caller;
        let value = match value.map(|value| filler.expand(value, false)).transpose() {
            Ok(value) => value,
            // The arguments are valid, so a declared one that is absent is optional. A caller's value is never dropped with it.
            Err(name) if arguments.declares(name) && !filler.uses_caller(value.unwrap_or_default()) => continue,
            Err(name) => return Err(missing(name)),
        };
        let folded = fold(&percent_decode_str(key).decode_utf8_lossy());
        let decoded = percent_decode_str(value.as_deref().unwrap_or_default()).decode_utf8_lossy();
        let sent = Json::from(&serde_json::Value::from(decoded));
        if filler.filled_by_caller > filled_before {
            filler.callers.entry(folded.clone()).or_insert_with(|| Some(sent.clone()));
        }
        keys.insert(folded, Some(sent));
        let key = utf8_percent_encode(key, LITERAL);
        query.push(value.map_or_else(|| key.to_string(), |value| format!("{key}={value}")));
    }

    let supplied: HashSet<_> = variables.keys().map(|name| fold(name)).collect();
    let (mut rest, mut ignored) = (Variables::new(), Vec::new());
    for (name, value) in arguments.values.iter().filter(|(name, _)| !filler.consumed.contains(name.as_str())) {
        let whole = fold(name);
        if arguments.declares(name) {
            if let Some(sent) = filler.callers.get(&whole).or(keys.get(&whole).filter(|_| rest_in_query)) {
                arguments.check_agrees(name, sent.as_ref())?;
                continue;
            }
        } else {
            // PHP and Rails read `id[]` as `id`.
            let stem = fold(name.split('[').next().unwrap_or_default());
            let is_taken =
                |name| filler.callers.contains_key(name) || keys.contains_key(name) || supplied.contains(name);
            if is_taken(&whole) || is_taken(&stem) {
                ignored.push(name.clone());
                continue;
            }
        }
        rest.insert(name.clone(), value.clone());
    }
    Ok(FilledUrl { path, query, rest, ignored })
}

impl<'a> Filler<'a> {
    /// The filled text, or the name of a placeholder that has no value.
    fn expand(&mut self, template: &'a str, in_path: bool) -> Result<String, &'a str> {
        let mut filled = String::new();
        for segment in Template(template) {
            let (text, escapes) = match segment {
                Segment::Literal(text) => (text.into(), LITERAL),
                // An empty segment would name another resource, often the whole collection.
                Segment::Placeholder(name) => match self.value(name).filter(|value| !(in_path && value.is_empty())) {
                    Some(value) => (value, COMPONENT),
                    None => return Err(name),
                },
            };
            _ = write!(filled, "{}", utf8_percent_encode(&text, escapes));
        }
        Ok(filled)
    }

    fn value(&mut self, name: &'a str) -> Option<String> {
        if let Some(supplied) = self.variables.get(name).and_then(plain) {
            self.callers.insert(fold(name), self.variables.get(name).cloned());
            self.filled_by_caller += 1;
            return Some(supplied);
        }
        let argument = self.arguments.values.get(name).filter(|_| self.arguments.declares(name))?;
        self.consumed.insert(name);
        plain(argument)
    }

    fn uses_caller(&self, template: &str) -> bool {
        Template(template)
            .placeholders()
            .any(|name| self.variables.contains_key(name) || !self.arguments.declares(name))
    }
}

/// Frameworks bind `schema_id`, `SchemaId` and `schema.id` to the same field, so they count as one name.
fn fold(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}

fn missing(name: &str) -> Failure {
    let message = format!(
        "The tool's URL needs a value for `{name}`, and neither the run's parameters nor the arguments have one."
    );
    Failure::new(422, FailureReason::PlaceholderMissing, message)
}
