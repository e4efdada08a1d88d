//! Where the value of a `[[name]]` comes from, and how it is encoded for its place.

use std::collections::{BTreeMap, HashMap, HashSet};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use toolgate_model::definitions::{COMPONENT, RUN_PLACEHOLDERS, Segment, Serialization, Template, fold_name};
use toolgate_model::{Variables, plain};
use toolgate_wire::json::{Json, Text};
use toolgate_wire::{Failure, FailureReason};

use crate::arguments::Arguments;
use crate::styles;

/// For what the tool's author wrote in a URL, whose own escapes and delimiters stand.
pub(crate) const LITERAL: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`').add(b'{').add(b'}').add(b'|').add(b'^');
const COOKIE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b',').add(b';').add(b'\\');

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    Path,
    Query,
    Cookie,
    Markup,
    Text,
}

/// What placeholders are filled from.
#[derive(Clone, Copy)]
pub(crate) struct Sources<'a> {
    /// The values of [`RUN_PLACEHOLDERS`], in their order.
    pub run: [Option<&'a str>; 3],
    pub variables: &'a Variables,
    pub arguments: &'a Arguments,
}

pub(crate) struct Filler<'a> {
    sources: Sources<'a>,
    styles: &'a BTreeMap<String, Serialization>,
    /// The arguments that have filled a placeholder.
    pub consumed: HashSet<String>,
    /// The caller's values that have filled one, by their folded names.
    pub supplied: HashMap<String, Json>,
}

impl<'a> Filler<'a> {
    pub fn new(sources: Sources<'a>, styles: &'a BTreeMap<String, Serialization>) -> Self {
        Self { sources, styles, consumed: HashSet::new(), supplied: HashMap::new() }
    }

    /// The filled text. Nothing, if it is only for an optional argument that the model left out.
    pub fn expand(&mut self, template: &str, place: Place) -> Result<Option<String>, Failure> {
        let (literal, escapes) = match place {
            Place::Path | Place::Query => (Some(LITERAL), Some(COMPONENT)),
            Place::Cookie => (None, Some(COOKIE)),
            Place::Markup | Place::Text => (None, None),
        };
        let mut filled = String::new();
        for segment in Template(template) {
            let name = match (segment, literal) {
                (Segment::Placeholder(name), _) => name,
                (Segment::Literal(text), Some(escapes)) => {
                    filled.extend(utf8_percent_encode(text, escapes));
                    continue;
                }
                (Segment::Literal(text), None) => {
                    filled += text;
                    continue;
                }
            };
            let value = self.whole(name)?.filter(|value| plain(value).is_some());
            match value.map(|value| styles::text(name, &value, self.styles.get(name).copied(), escapes)) {
                // An empty segment would name another resource, often the whole collection.
                text if place == Place::Path && text.as_ref().is_none_or(String::is_empty) => {
                    return Err(missing(name));
                }
                Some(text) if place == Place::Markup => filled += &markup(&text),
                Some(text) => filled += &text,
                // A caller's value is never dropped along with an argument.
                None if self.uses_caller(template) => return Err(missing(name)),
                None => return Ok(None),
            }
        }
        Ok(Some(filled))
    }

    /// The caller's value, or else the model's. The arguments are valid, so a declared one that is absent is optional.
    pub fn whole(&mut self, name: &str) -> Result<Option<Json>, Failure> {
        let arguments = self.sources.arguments;
        if let Some(value) = self.callers_value(name) {
            self.supplied.insert(fold_name(name), value.clone());
            return Ok(Some(value));
        }
        if !arguments.declares(name) || RUN_PLACEHOLDERS.contains(&name) {
            return Err(missing(name));
        }
        self.consumed.insert(name.to_owned());
        Ok(arguments.values.get(name).cloned())
    }

    /// Whether the model has no say in some placeholder of the text.
    pub fn uses_caller(&self, template: &str) -> bool {
        let is_models = |name: &str| self.sources.arguments.declares(name) && self.callers_value(name).is_none();
        !Template(template).placeholders().all(is_models)
    }

    fn callers_value(&self, name: &str) -> Option<Json> {
        match RUN_PLACEHOLDERS.iter().position(|own| *own == name) {
            Some(index) => self.sources.run[index].map(|text| Text::from(text).into()),
            None => self.sources.variables.get(name).filter(|value| plain(value).is_some()).cloned(),
        }
    }
}

/// The name in a text that is one placeholder and nothing else.
pub(crate) fn sole_placeholder(text: &str) -> Option<&str> {
    let mut segments = Template(text);
    if let (Some(Segment::Placeholder(name)), None) = (segments.next(), segments.next()) { Some(name) } else { None }
}

fn markup(text: &str) -> String {
    let escapes = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&apos;")];
    escapes.iter().fold(text.to_owned(), |text, (special, entity)| text.replace(*special, entity))
}

fn missing(name: &str) -> Failure {
    let message =
        format!("The tool needs a value for `{name}`, and neither the run's parameters nor the arguments have one.");
    Failure::new(422, FailureReason::PlaceholderMissing, message)
}
