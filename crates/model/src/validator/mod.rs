//! Checks values against a JSON Schema as its author wrote it.

mod alphabet;
mod effort;
mod pattern;
mod problems;

use std::sync::{Arc, LazyLock};

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use serde_json::Value;
use toolgate_wire::json::Json;

use self::effort::{Effort, referenced};
use self::pattern::{HeldBytes, MATCH_CACHE_BYTES, MAX_BACKTRACKS, Pattern, within_limits};
use self::problems::describe;

/// Counted in the text of the schemas; their compiled forms are about [`COMPILED_PER_TEXT_BYTE`] times that.
const CACHED_SCHEMA_BYTES: u64 = 2 << 20;
const COMPILED_PER_TEXT_BYTE: usize = 32;
/// How far `$ref` and the combinators are followed to find what a schema declares.
const MAX_SCHEMA_HOPS: usize = 4;

static COMPILED: LazyLock<Cache<String, Arc<Validator>, SchemaSize>> =
    LazyLock::new(|| Cache::with_weighter(32, CACHED_SCHEMA_BYTES, SchemaSize));

#[derive(Clone)]
struct SchemaSize;

impl Weighter<String, Arc<Validator>> for SchemaSize {
    fn weight(&self, schema: &String, validator: &Arc<Validator>) -> u64 {
        (schema.len() + 256 + validator.patterns.bytes() / COMPILED_PER_TEXT_BYTE) as u64
    }
}

pub struct Validator {
    compiled: jsonschema::Validator,
    schema: Value,
    effort: Effort,
    patterns: HeldBytes,
    has_patterns: bool,
}

impl Validator {
    /// Compiles the schema, once. A `$ref` to anything outside it is an error, never a fetch.
    pub fn of(schema: &Json) -> Result<Arc<Self>, String> {
        COMPILED.get_or_insert_with(schema.as_str(), || {
            let written: Value = schema.parse().map_err(|cause| format!("it cannot be read: {cause}"))?;
            let standard = toolgate_wire::schema::standard(schema);
            // In the standard form every reference is a plain pointer, however it was written.
            if standard.is_none() {
                effort::check_references(&written)?;
            }
            let effort = Effort::of(standard.as_ref().unwrap_or(&written))?;
            // OpenAPI's `nullable`, and an older draft that is not named, must mean here what the model was told.
            let is_loose = schema.as_str().contains("\"nullable\"") || jsonschema::meta::validate(&written).is_err();
            let has_patterns = schema.as_str().contains("\"pattern");
            let schema = standard.filter(|_| is_loose).unwrap_or(written);
            let patterns = pattern::admit(&schema)?;
            let engine = jsonschema::PatternOptions::fancy_regex();
            let compiled = jsonschema::options()
                // Some providers enforce `format`, so an answer is held to it on all of them.
                .should_validate_formats(true)
                .with_keyword("pattern", |_, value, _| Pattern::keyword(value))
                .with_pattern_options(engine.backtrack_limit(MAX_BACKTRACKS).dfa_size_limit(MATCH_CACHE_BYTES))
                .build(&schema)
                .map_err(|cause| format!("it is not a usable JSON Schema: {}", describe(&cause)))?;
            Ok(Arc::new(Self { compiled, schema, effort, patterns, has_patterns }))
        })
    }

    /// The compiled schema, if getting it takes no work.
    pub fn cached(schema: &Json) -> Option<Arc<Self>> {
        COMPILED.get(schema.as_str())
    }

    /// Whether a check may take long enough to need a thread of its own.
    pub fn may_be_slow(&self) -> bool {
        self.has_patterns
    }

    /// Whether the schema names `name` as one of its object's properties.
    pub fn declares(&self, name: &str) -> bool {
        declares(&self.schema, &self.schema, name, MAX_SCHEMA_HOPS)
    }

    /// False if the schema's `type` rules an object out.
    pub fn allows_objects(&self) -> bool {
        match &self.schema["type"] {
            Value::String(only) => only == "object",
            Value::Array(types) => types.iter().any(|name| name == "object"),
            _ => true,
        }
    }

    /// Whether it is only what belongs under `properties`, such as `{"q": {"type": "string"}}`.
    pub fn is_bare_properties(&self) -> bool {
        let is_property = |(key, value): (&String, &Value)| {
            !jsonschema::Draft::Draft202012.is_known_keyword(key) && (value.get("type").is_some() || value == "string")
        };
        self.schema.as_object().is_some_and(|root| !root.is_empty() && root.iter().all(is_property))
    }

    /// What is wrong with the value, in words that a model can act on.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        self.effort.admit(value)?;
        if within_limits(|| self.compiled.is_valid(value))? {
            return Ok(());
        }
        let standard = toolgate_wire::schema::standard(&Json::from(&self.schema));
        Err(within_limits(|| problems::list(&self.compiled, standard.as_ref().unwrap_or(&self.schema), value))?)
    }
}

fn declares(root: &Value, schema: &Value, name: &str, hops: usize) -> bool {
    let branches = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
    schema["properties"].get(name).is_some()
        || (hops > 0 && branches.chain(referenced(root, schema)).any(|branch| declares(root, branch, name, hops - 1)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn older_forms_are_read_and_broken_ones_refused() {
        let of = |schema: Value| Validator::of(&Json::from(&schema));
        assert!(of(json!({"type": "string", "nullable": true})).unwrap().check(&Value::Null).is_ok());
        let positive = of(json!({"minimum": 0, "exclusiveMinimum": true})).unwrap();
        assert!(positive.check(&json!(1)).is_ok() && positive.check(&json!(0)).is_err());
        assert!(of(json!({"type": "strng"})).is_err());
        let meta = json!({"$ref": "https://json-schema.org/draft/2020-12/schema"});
        assert!(of(json!({"items": meta})).is_ok());
        assert!(of(json!({"$anchor": "top", "items": {"$ref": "#top"}})).is_ok());
        assert!(of(json!({"$anchor": "top", "items": {"$ref": "#top"}, "contains": meta})).is_err());
        assert!(of(json!({"$schema": "https://schemas.test/unknown", "type": "string"})).is_ok());
    }

    fn problems(schema: &Value, value: &Value) -> Option<String> {
        Validator::of(&Json::from(schema)).unwrap().check(value).err()
    }

    fn nested(depth: usize, leaf: Value) -> Value {
        (0..depth).fold(leaf, |inner, _| json!({"arg": inner, "op": "d"}))
    }

    #[test]
    fn a_deep_value_under_a_recursive_schema_is_judged_at_once() {
        let own = json!({"$ref": "#"});
        let node = |op| json!({"type": "object", "properties": {"arg": own, "op": {"const": op}}});
        let union = json!({"oneOf": [{"type": "number"}, node("a"), node("b"), node("c"), node("d")]});
        let twice = json!({"type": ["number", "object"], "allOf": [{"properties": {"arg": own}}, {"properties": {"arg": own}}]});
        let closed = json!({"anyOf": [{"type": "number"}, node("c"), node("d")], "unevaluatedProperties": false});
        for schema in [union, twice, closed] {
            assert_eq!(problems(&schema, &nested(100, json!(1))), None);
            assert!(problems(&schema, &nested(100, json!("x"))).unwrap().contains("to say where"));
            assert!(!problems(&schema, &nested(2, json!("x"))).unwrap().contains("to say where"));
        }
    }

    #[test]
    fn a_long_chain_of_schemas_takes_only_values_that_the_stack_can_hold() {
        let mut chain: Value = (0..60)
            .map(|n| (format!("d{n}"), json!({"allOf": [{"$ref": format!("#/$defs/d{}", n + 1)}], "minProperties": 1})))
            .collect();
        chain["d60"] = json!({"properties": {"arg": {"$ref": "#"}}});
        let schema = json!({"$ref": "#/$defs/d0", "$defs": chain});
        let judge = move || {
            assert_eq!(problems(&schema, &nested(7, json!(1))), None);
            assert!(problems(&schema, &nested(7, json!({}))).unwrap().starts_with("at /arg/arg"));
            assert!(problems(&schema, &nested(120, json!(1))).unwrap().contains("too deeply to be checked"));
        };
        // Half of what a worker has.
        std::thread::Builder::new().stack_size(4 << 20).spawn(judge).unwrap().join().unwrap();
    }

    #[test]
    fn a_pattern_holds_wherever_it_stands() {
        let name = json!({"type": "string", "pattern": r"^\p{Lu}[\p{L} ]{1,100}$"});
        for (schema, good, bad) in [
            (name.clone(), json!("Éa"), json!("éa")),
            (json!({"items": name}), json!(["Éa"]), json!(["éa"])),
            (json!({"properties": {"pattern": name}}), json!({"pattern": "Éa"}), json!({"pattern": "éa"})),
            (json!({"propertyNames": name}), json!({"Éa": 1}), json!({"éa": 1})),
        ] {
            assert_eq!(problems(&schema, &good), None);
            assert!(problems(&schema, &bad).unwrap().contains(r#""éa" does not match"#), "{schema}");
        }
        assert!(Validator::of(&Json::from(&json!({"pattern": "(a"}))).is_err());
    }

    #[test]
    fn a_pattern_that_is_given_up_on_passes_nothing() {
        let endless = json!({"pattern": r"^(a|aa)+\1b"});
        for schema in [json!({"not": endless}), endless] {
            assert!(problems(&schema, &json!("a".repeat(60))).unwrap().contains("too long to match"), "{schema}");
        }
    }

    #[test]
    fn a_problem_inside_an_optional_object_is_named_and_formats_count() {
        let due = json!({"type": "object", "properties": {"day": {"type": "string", "format": "date"}}});
        let schema = json!({"properties": {"due": {"anyOf": [due, {"type": "null"}]}, "id": {"format": "int64"}}});
        assert_eq!(problems(&schema, &json!({"due": {"day": "2027-02-28"}, "id": "x"})), None);
        assert!(problems(&schema, &json!({"due": {"day": "next Tuesday"}})).unwrap().starts_with("at /due/day"));
    }
}
