//! OpenAPI's schemas as JSON Schemas that stand alone: what they refer to is gathered under `$defs`.

use std::collections::{HashMap, HashSet};

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

use super::names::identifier;
use super::supplied::Supplied;
use crate::unused_name;

pub type Object = Map<String, Value>;

const MAX_HOPS: usize = 32;
/// References written out for one body. Without a cap, schemas that each name the next twice would double each time.
const MAX_WRITTEN_OUT: usize = 1000;

const HOLD_SCHEMAS: [&str; 16] = [
    "items",
    "prefixItems",
    "contains",
    "additionalItems",
    "unevaluatedItems",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "contentSchema",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
];
const HOLD_NAMED_SCHEMAS: [&str; 3] = ["properties", "patternProperties", "dependentSchemas"];
/// They say nothing of what a request may hold, or mean something only where the schema stood.
const DROPPED: [&str; 9] =
    ["xml", "externalDocs", "discriminator", "nullable", "writeOnly", "$id", "$schema", "$defs", "definitions"];

pub struct Converter<'a> {
    pub document: &'a Value,
    /// In 3.0, whatever stands beside a `$ref` is ignored.
    is_3_0: bool,
    /// Each reference met, by the name that it has under `$defs`.
    references: HashMap<String, &'a str>,
    names: HashMap<&'a str, String>,
    /// The names that converted schemas have used, but for those that were then written out.
    used: Vec<String>,
    written_out: usize,
}

impl<'a> Converter<'a> {
    pub fn new(document: &'a Value) -> Self {
        let is_3_0 = document["openapi"].to_string().trim_matches('"').starts_with("3.0");
        Self { document, is_3_0, references: HashMap::new(), names: HashMap::new(), used: Vec::new(), written_out: 0 }
    }

    pub fn convert(&mut self, schema: &'a Value) -> Result<Value, String> {
        let fields = match schema {
            Value::Object(fields) => fields,
            Value::Array(each) => return each.iter().map(|schema| self.convert(schema)).collect(),
            Value::Null => return Ok(json!({})),
            other => return Ok(other.clone()),
        };
        let ignores_siblings = self.is_3_0 && fields.contains_key("$ref");
        let mut out = Map::new();
        for (keyword, value) in fields {
            let converted = match keyword.as_str() {
                "$ref" => format!("#/$defs/{}", self.name(value)?).into(),
                keyword if DROPPED.contains(&keyword) || keyword.starts_with("x-") => continue,
                keyword if ignores_siblings && keyword != "description" => continue,
                keyword if HOLD_SCHEMAS.contains(&keyword) => self.convert(value)?,
                keyword if HOLD_NAMED_SCHEMAS.contains(&keyword) => {
                    let sent: Vec<_> = entries(value).filter(|(_, field)| !self.is_read_only(field)).collect();
                    let named = sent.into_iter().map(|(name, field)| Ok((name.clone(), self.convert(field)?)));
                    named.collect::<Result<Object, String>>()?.into()
                }
                "required" if value.is_array() => {
                    let fields: Vec<_> = self.forms(schema).map(|form| &form["properties"]).collect();
                    let is_sent = |name: &str| !fields.iter().any(|fields| self.is_read_only(&fields[name]));
                    list(value).filter(|name| name.as_str().is_none_or(is_sent)).cloned().collect()
                }
                _ => value.clone(),
            };
            out.insert(keyword.clone(), converted);
        }
        Ok(modernised(out, schema["nullable"] == true || schema["x-nullable"] == true))
    }

    /// What a converted `$ref` stands for, to be written in its place.
    pub fn target(&mut self, reference: &Value, depth: usize) -> Result<Value, String> {
        self.written_out += 1;
        if depth > MAX_HOPS || self.written_out > MAX_WRITTEN_OUT {
            return Err("its schema is made of itself, or of too many others".to_owned());
        }
        let name = reference.as_str().unwrap_or_default().trim_start_matches("#/$defs/");
        if let Some(index) = self.used.iter().position(|used| used == name) {
            self.used.remove(index);
        }
        self.definition(name)
    }

    /// The `$defs` that the converted schemas need, if any.
    pub fn definitions(&mut self) -> Result<Option<(String, Value)>, String> {
        let mut gathered = Map::new();
        while let Some(name) = self.used.pop() {
            if !gathered.contains_key(&name) {
                let definition = self.definition(&name)?;
                gathered.insert(name, definition);
            }
        }
        gathered.sort_keys();
        Ok((!gathered.is_empty()).then(|| ("$defs".to_owned(), gathered.into())))
    }

    /// Whether a value of this schema can be of the type `kind`.
    pub fn may_be(&self, schema: &'a Value, kind: &str) -> bool {
        let sign = if kind == "object" { "properties" } else { "items" };
        self.forms(schema).any(|form| match form.get("type") {
            Some(kinds) => kinds == kind || list(kinds).any(|listed| listed == kind),
            None => form.get(sign).is_some(),
        })
    }

    /// Whether a value of this schema is an object, as far as it says.
    pub fn is_object(&self, schema: &'a Value) -> bool {
        !["array", "string", "number", "integer", "boolean"].iter().any(|kind| self.may_be(schema, kind))
    }

    /// The properties of an object of this schema, in all of its forms.
    pub fn fields(&self, schema: &'a Value) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
        self.forms(schema).flat_map(|form| entries(&form["properties"]))
    }

    /// Whether a body of this schema is a file, or has one or a list of them as a field.
    pub fn holds_file(&self, schema: &'a Value) -> bool {
        let values = self.fields(schema).map(|(_, field)| field).chain([schema]).flat_map(|value| self.forms(value));
        values.flat_map(|value| self.forms(&value["items"]).chain([value])).any(|form| {
            form["format"] == "binary"
                || form["type"] == "file"
                || form["contentMediaType"] == "application/octet-stream"
        })
    }

    /// A property at any depth of `value` that the run supplies. `value` is a part of the document, converted or not.
    pub fn find_field(&self, value: &Value, supplied: Supplied<'_>) -> Option<String> {
        let (mut pending, mut seen) = (vec![value], HashSet::new());
        while let Some(value) = pending.pop().filter(|_| !supplied.0.is_empty()) {
            let mut fields = entries(&value["properties"]).filter(|(_, field)| field["readOnly"] != true);
            if let Some((name, _)) = fields.find(|(name, _)| supplied.covers(name)) {
                return Some(name.clone());
            }
            if let Some(reference) = value["$ref"].as_str().filter(|reference| seen.insert(*reference)) {
                let original = self.references.get(reference.trim_start_matches("#/$defs/"));
                pending.extend(follow(self.document, original.unwrap_or(&reference)));
            }
            pending.extend(list(value).chain(entries(value).map(|(_, inner)| inner)));
        }
        None
    }

    /// The schema, and all that it is composed of.
    fn forms(&self, schema: &'a Value) -> impl Iterator<Item = &'a Value> + use<'a> {
        let (document, mut pending, mut seen) = (self.document, vec![schema], HashSet::new());
        std::iter::from_fn(move || {
            let form = pending.pop()?;
            let reference = form["$ref"].as_str().filter(|reference| seen.insert(*reference));
            pending.extend(reference.and_then(|reference| follow(document, reference).ok()));
            pending.extend(["allOf", "anyOf", "oneOf"].into_iter().flat_map(|keyword| list(&form[keyword])));
            Some(form)
        })
    }

    /// The server sets such a field, so a request leaves it out.
    fn is_read_only(&self, field: &'a Value) -> bool {
        field["readOnly"] == true || resolve(self.document, field).is_ok_and(|field| field["readOnly"] == true)
    }

    fn name(&mut self, reference: &'a Value) -> Result<String, String> {
        let reference = reference.as_str().unwrap_or_default();
        follow(self.document, reference)?;
        let name = self.names.entry(reference).or_insert_with(|| {
            let last = identifier(reference.rsplit('/').next().unwrap_or_default());
            unused_name(&last, |name| name.is_empty() || self.references.contains_key(name))
        });
        self.references.insert(name.clone(), reference);
        self.used.push(name.clone());
        Ok(name.clone())
    }

    fn definition(&mut self, name: &str) -> Result<Value, String> {
        self.convert(follow(self.document, self.references.get(name).copied().unwrap_or_default())?)
    }
}

/// Rewrites what only OpenAPI 3.0 says.
fn modernised(mut schema: Object, nullable: bool) -> Value {
    for (exclusive, inclusive) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(is_exclusive) = schema.get(exclusive).and_then(Value::as_bool) {
            schema.shift_remove(exclusive);
            let bound = is_exclusive.then(|| schema.shift_remove(inclusive)).flatten();
            schema.extend(bound.map(|bound| (exclusive.to_owned(), bound)));
        }
    }
    if let Some(example) = schema.shift_remove("example") {
        schema.entry("examples").or_insert(json!([example]));
    }
    match schema.get_mut("type") {
        Some(kind @ Value::String(_)) if nullable => *kind = json!([kind.take(), "null"]),
        None if nullable => return json!({"anyOf": [schema, {"type": "null"}]}),
        _ => {}
    }
    schema.into()
}

/// The object that `value` is, or refers to.
pub fn resolve<'a>(document: &'a Value, mut value: &'a Value) -> Result<&'a Value, String> {
    for _ in 0..MAX_HOPS {
        let Some(reference) = value["$ref"].as_str() else { return Ok(value) };
        value = follow(document, reference)?;
    }
    Err("its `$ref`s go round in a circle".to_owned())
}

fn follow<'a>(document: &'a Value, reference: &str) -> Result<&'a Value, String> {
    let pointer = reference.strip_prefix('#').ok_or_else(|| {
        format!("it refers to `{reference}`, outside the document. Bundle the document into one file")
    })?;
    let target = document.pointer(&percent_decode_str(pointer).decode_utf8_lossy());
    target.ok_or_else(|| format!("it refers to `{reference}`, which the document lacks"))
}

pub fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
