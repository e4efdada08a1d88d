//! Gives the arguments of a call in text the types that its tool's schema asks for.

use indexmap::IndexMap;
use serde_json::Value;

use super::Found;
use crate::json::{Json, Text};
use crate::schema::type_of;

/// How far references and combinators are followed.
const MAX_HOPS: usize = 4;

pub(super) enum Written<'a> {
    Call(Text, Arguments<'a>),
    Content(&'a str),
}

pub(super) enum Arguments<'a> {
    Json(Json),
    Fields(Vec<(&'a str, Raw<'a>)>),
}

/// A value between two tags.
pub(super) enum Raw<'a> {
    String(&'a str),
    Untyped(&'a str),
}

impl Written<'_> {
    /// Nothing if the tool was not offered, or the arguments are not an object with distinct names.
    pub fn typed(self, tools: &[(Text, Json)]) -> Option<Found> {
        let (name, arguments) = match self {
            Self::Content(text) => return Some(Found::Content(text.to_owned())),
            Self::Call(name, arguments) => (name, arguments),
        };
        let schema: Value = tools.iter().find(|(offered, _)| *offered == name)?.1.parse().ok()?;
        let mut fields = IndexMap::<String, Json>::new();
        match arguments {
            Arguments::Json(json) => {
                fields = json.parse().ok()?;
                // Llama often writes a number or a boolean in quotes.
                for (key, value) in &mut fields {
                    let types = types_of(&schema, key);
                    let quoted = value.as_text().filter(|_| !types.is_empty() && !types.contains(&"string"));
                    if let Some(unquoted) = quoted.and_then(|text| read_as(&text.decode(), &types)) {
                        *value = unquoted;
                    }
                }
            }
            Arguments::Fields(written) => {
                for (key, raw) in written {
                    let (text, typed) = match raw {
                        Raw::String(text) => (text, None),
                        Raw::Untyped(text) => (text, read_as(text, &types_of(&schema, key))),
                    };
                    if fields.insert(key.to_owned(), typed.unwrap_or_else(|| Text::from(text).into())).is_some() {
                        return None;
                    }
                }
            }
        }
        let arguments = Json::object(|object| fields.iter().for_each(|(key, value)| _ = object.entry(key, value)));
        Some(Found::Call { name, arguments })
    }
}

/// The text as a value of one of these types, or of any if none is given. Nothing if it is best left a string.
fn read_as(text: &str, types: &[&str]) -> Option<Json> {
    let takes_string = types.contains(&"string");
    let spelt = match text.trim() {
        "True" => "true",
        "False" => "false",
        "None" if !takes_string => "null",
        other => other,
    };
    let json = Json::inside(&spelt.into()).ok()?;
    let kind = type_of(&json.parse().ok()?);
    // Where both would do, `007` or `true` may well be a string, and a whole object hardly is.
    let is_ambiguous = takes_string && matches!(kind, "number" | "boolean");
    (kind != "string" && !is_ambiguous && (types.is_empty() || types.contains(&kind))).then_some(json)
}

/// The types that the argument `key` may have.
fn types_of<'a>(root: &'a Value, key: &str) -> Vec<&'a str> {
    let declarations = forms(root, vec![root]).into_iter().filter_map(|form| form["properties"].get(key)).collect();
    let types = forms(root, declarations).into_iter().flat_map(|form| {
        let named = items(&form["type"]).chain([&form["type"]]).filter_map(Value::as_str);
        named.chain(items(&form["enum"]).chain(form.get("const")).map(|value| -> &str { type_of(value) }))
    });
    types.map(|kind| if kind == "integer" { "number" } else { kind }).collect()
}

/// These schemas, and those that they are composed of, each once.
fn forms<'a>(root: &'a Value, mut level: Vec<&'a Value>) -> Vec<&'a Value> {
    let (mut all, mut followed) = (Vec::new(), std::collections::HashSet::new());
    for _ in 0..=MAX_HOPS {
        for form in std::mem::take(&mut level) {
            let reference = form["$ref"].as_str().filter(|reference| followed.insert(*reference));
            level.extend(reference.and_then(|reference| root.pointer(reference.strip_prefix('#')?)));
            level.extend(["allOf", "anyOf", "oneOf"].into_iter().flat_map(|keyword| items(&form[keyword])));
            all.push(form);
        }
    }
    all
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
