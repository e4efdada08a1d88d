//! Makes up a small value that fits a JSON Schema.

use serde_json::{Map, Value, json};
use toolgate_wire::json::{Json, Text};

const MAX_DEPTH: usize = 32;
/// Bounds the work, and the size of the value, whatever the schema asks for.
const FUEL: u64 = 20_000;
const PATTERN_FUEL: u64 = 100;

pub(super) fn fitting(schema: &Json) -> Text {
    let root: Value = schema.parse().unwrap_or_default();
    Sampler { root: &root, fuel: FUEL }.value(&root, 0, 0).to_string().into()
}

struct Sampler<'a> {
    root: &'a Value,
    fuel: u64,
}

impl Sampler<'_> {
    /// `variant` makes the items of one array differ.
    fn value(&mut self, schema: &Value, depth: usize, variant: u64) -> Value {
        if depth > MAX_DEPTH || self.spend(1) == 0 {
            return Value::Null;
        }
        let listed = |keyword: &str| schema[keyword].get(variant as usize).or(schema[keyword].get(0));
        let default = schema.get("default").filter(|default| !default.is_null());
        if let Some(given) = schema.get("const").or(listed("examples")).or(default).or(listed("enum")) {
            return given.clone();
        }
        if let Some(merged) = self.merged(schema) {
            return self.value(&merged, depth + 1, variant);
        }
        let mut kinds =
            schema["type"].as_array().into_iter().flatten().chain([&schema["type"]]).filter_map(Value::as_str);
        let implied = if schema.get("items").is_some() {
            "array"
        } else if depth == 0 || schema.get("properties").is_some() {
            "object"
        } else {
            "string"
        };
        match kinds.clone().find(|kind| *kind != "null").or(kinds.next()).unwrap_or(implied) {
            "object" => {
                let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
                required
                    .map(|name| (name.to_owned(), self.value(&schema["properties"][name], depth + 1, variant)))
                    .collect()
            }
            "array" => {
                let wanted = schema["minItems"].as_u64().unwrap_or(u64::from(depth <= 2 && schema["maxItems"] != 0));
                let item = |index: u64| schema["prefixItems"].get(index as usize).unwrap_or(&schema["items"]);
                (0..self.spend(wanted)).map(|index| self.value(item(index), depth + 1, index)).collect()
            }
            "integer" | "number" => number(schema, variant),
            "boolean" => json!(variant == 0),
            "null" => Value::Null,
            _ => self.string(schema, variant).into(),
        }
    }

    /// The schema with its `$ref`, all of `allOf` and one branch of a union folded into it, if it has any.
    fn merged(&mut self, schema: &Value) -> Option<Value> {
        let referenced = schema["$ref"].as_str().and_then(|target| self.root.pointer(target.strip_prefix('#')?));
        let chosen = ["anyOf", "oneOf"].map(|keyword| schema[keyword].get(0));
        let parts: Vec<_> = referenced
            .into_iter()
            .chain(schema["allOf"].as_array().into_iter().flatten())
            .chain(chosen.into_iter().flatten())
            .collect();
        let is_own = |keyword: &str| !["$ref", "allOf", "anyOf", "oneOf", "$defs", "definitions"].contains(&keyword);
        let own = schema.as_object().filter(|_| !parts.is_empty())?.iter().filter(|(keyword, _)| is_own(keyword));
        let mut merged: Map<_, _> = own.map(|(keyword, value)| (keyword.clone(), value.clone())).collect();
        for (keyword, value) in parts.into_iter().filter_map(Value::as_object).flatten() {
            match (merged.get_mut(keyword), value) {
                (Some(Value::Object(known)), Value::Object(more)) => known.extend(more.clone()),
                (Some(Value::Array(known)), Value::Array(more)) if keyword == "required" => known.extend(more.clone()),
                (None, _) => _ = merged.insert(keyword.clone(), value.clone()),
                _ => {}
            }
        }
        Some(merged.into())
    }

    fn string(&mut self, schema: &Value, variant: u64) -> String {
        let formatted = match schema["format"].as_str() {
            Some("date-time") => "2027-01-01T00:00:00Z",
            Some("date") => "2027-01-01",
            Some("time") => "00:00:00Z",
            Some("duration") => "P1D",
            Some("hostname") => "example.test",
            Some("ipv4") => "127.0.0.1",
            Some("ipv6") => "::1",
            Some("json-pointer") => "/probe",
            Some("relative-json-pointer") => "0",
            Some("email") => "probe@example.test",
            Some("uri" | "url" | "iri") => "https://example.test/",
            Some("uuid") => "00000000-0000-4000-8000-000000000000",
            _ => "",
        };
        if !formatted.is_empty() {
            return formatted.to_owned();
        }
        let least = schema["minLength"].as_u64().unwrap_or(1);
        if let Some(pattern) = schema["pattern"].as_str()
            && self.spend(PATTERN_FUEL) > 0
            && let Some(text) = super::pattern::matching(pattern, least as usize)
        {
            return text;
        }
        let word = if variant == 0 { "probe".to_owned() } else { format!("{variant}probe") };
        let length = least.max(word.len() as u64).min(schema["maxLength"].as_u64().unwrap_or(u64::MAX));
        word.chars().cycle().take(self.spend(length) as usize).collect()
    }

    /// As much of `wanted` as is left.
    fn spend(&mut self, wanted: u64) -> u64 {
        let granted = wanted.min(self.fuel);
        self.fuel -= granted;
        granted
    }
}

fn number(schema: &Value, variant: u64) -> Value {
    let bound = |keyword: &str| schema[keyword].as_f64();
    let whole = schema["type"] != "number";
    let allowed = |value: &f64| {
        bound("minimum").is_none_or(|min| *value >= min)
            && bound("maximum").is_none_or(|max| *value <= max)
            && bound("exclusiveMinimum").is_none_or(|min| *value > min)
            && bound("exclusiveMaximum").is_none_or(|max| *value < max)
    };
    let step = bound("multipleOf").unwrap_or(1.0);
    let (low, high) = (bound("minimum").or(bound("exclusiveMinimum")), bound("maximum").or(bound("exclusiveMaximum")));
    let near = |edge: f64| [0.0, 1.0, -1.0].map(|steps| ((edge / step).round() + steps + variant as f64) * step);
    let between = low.zip(high).filter(|_| !whole).map(|(low, high)| low.midpoint(high));
    let value =
        [Some(step), low, high].into_iter().flatten().flat_map(near).chain(between).find(allowed).unwrap_or(step);
    if value.fract() == 0.0 { json!(value as i64) } else { json!(value) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_fits_its_schema() {
        let schema = json!({
            "type": "object",
            "required": ["a", "b", "c", "d", "e", "f"],
            "properties": {
                "a": {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 5},
                "b": {"type": ["null", "string"], "minLength": 9},
                "c": {"type": "array", "minItems": 3, "uniqueItems": true, "items": {"$ref": "#/$defs/node"}},
                "d": {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
                "e": {"anyOf": [{"enum": ["x"]}, {"type": "null"}]},
                "f": {"allOf": [{"required": ["g"]}, {"properties": {"g": {"type": "boolean"}}}]}
            },
            "$defs": {"node": {"type": "object", "required": ["id"], "properties": {"id": {"type": "integer"}, "next": {"$ref": "#/$defs/node"}}}}
        });
        let sample: Value = serde_json::from_str(&fitting(&(&schema).into()).decode()).unwrap();
        assert!(jsonschema::is_valid(&schema, &sample), "{sample}");
    }

    #[test]
    fn a_sample_text_has_its_pattern_or_format() {
        let patterns = [r"^[A-Z]{3}-\d+$", r"^(inv|ord)_\w{4,}$", r"^\+?[1-9]\d{1,14}$", r"^[^@\s]+@.+\.[a-z]{2,}$"];
        let patterns = patterns.map(|pattern| json!({"type": "string", "pattern": pattern, "minLength": 9}));
        let formats =
            ["hostname", "ipv4", "ipv6", "iri", "json-pointer", "relative-json-pointer", "email", "uri-template"];
        for schema in patterns.into_iter().chain(formats.map(|format| json!({"type": "string", "format": format}))) {
            let schema = Json::from(&schema);
            let sample = serde_json::from_str(&fitting(&schema).decode()).unwrap();
            assert_eq!(toolgate_model::Validator::of(&schema).unwrap().check(&sample), Ok(()));
        }
        assert_eq!(crate::probe::pattern::matching("((a{999}){999}){999}", 1), None);
    }
}
