//! Fits a schema to a mode in which the provider holds the model to it.
//!
//! A constraint may be left out, since the gateway checks the answer against the caller's schema. An object may be
//! closed to properties that its schema never mentions. Anything else that would take an answer away from the model
//! means that the mode cannot be used.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::placement::isolate_ref;
use super::refs::DEFS;
use super::tree::{self, Node, Work};
use super::{Load, SchemaMode, SchemaRules};

const OPENAI_MAX_LEVELS: usize = 10;
const OPENAI_MAX_PROPERTIES: usize = 5000;
const OPENAI_MAX_ENUM_VALUES: usize = 1000;

/// The mode cannot express the schema.
struct Unfit;

fn ensure(holds: bool) -> Result<(), Unfit> {
    if holds { Ok(()) } else { Err(Unfit) }
}

pub(super) struct Enforced {
    pub tree: Value,
    /// The constraints that it leaves out.
    pub lost: Vec<String>,
    pub load: Load,
}

/// The schema for the mode of `rules`.
pub(super) fn fit(tree: &Value, rules: &SchemaRules) -> Option<Enforced> {
    let mode = rules.mode;
    if mode == SchemaMode::Open {
        return None;
    }
    let (mut tree, mut work, mut totals) = (tree.clone(), Work::for_source(0), Totals::default());
    let fitted = tree::try_each(&mut tree, &mut |node, place| {
        restate(node, place, mode, &mut work);
        check_shape(node, mode)?;
        node.retain(|keyword, value| {
            let kept = takes(mode, keyword, value);
            if !kept && tree::constraint(keyword).is_some() {
                work.lose(keyword, place);
            }
            kept
        });
        // What was left out may have been all that gave the value a shape.
        ensure(["type", "anyOf", "$ref"].iter().any(|keyword| node.contains_key(*keyword)))?;
        totals.count(node);
        Ok::<_, Unfit>(())
    });
    let load = Load { tools: 0, optional: totals.optional, unions: totals.unions };
    let fits = fitted.is_ok()
        && load.is_within(rules)
        && match mode {
            SchemaMode::Openai => {
                totals.properties <= OPENAI_MAX_PROPERTIES
                    && totals.enum_values <= OPENAI_MAX_ENUM_VALUES
                    && levels(&tree) <= OPENAI_MAX_LEVELS
            }
            _ => !is_recursive(&tree, mode == SchemaMode::Gemini),
        };
    fits.then_some(Enforced { tree, lost: work.lost, load })
}

/// Puts what the mode lacks in terms that it has.
fn restate(node: &mut Node, place: &str, mode: SchemaMode, work: &mut Work) {
    for keyword in ["allOf", "oneOf"] {
        let branches = tree::list(node, keyword).len();
        if !node.contains_key("anyOf") && (branches == 1 || (branches > 1 && keyword == "oneOf")) {
            if branches > 1 {
                work.lose(keyword, place);
            }
            let branches = node.shift_remove(keyword);
            node.extend(branches.map(|branches| ("anyOf".into(), branches)));
        }
    }
    if mode == SchemaMode::Gemini
        && let Some(only) = node.shift_remove("const")
    {
        node.insert("enum".into(), json!([only]));
    }
    if !["type", "anyOf", "$ref"].iter().any(|keyword| node.contains_key(*keyword)) {
        let mut names = Vec::new();
        for name in tree::list(node, "enum").iter().chain(node.get("const")).map(type_of) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        match names[..] {
            [] if node.contains_key("properties") => _ = node.insert("type".into(), "object".into()),
            [] => {}
            [only] => _ = node.insert("type".into(), only.into()),
            _ => _ = node.insert("type".into(), names.into()),
        }
    }
    if mode == SchemaMode::Openai {
        isolate_ref(node);
    }
    if mode == SchemaMode::Claude && tree::has_type(node, "object") && tree::properties(node).next().is_some() {
        node.entry("additionalProperties").or_insert(false.into());
    }
}

pub(crate) fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn check_shape(node: &Node, mode: SchemaMode) -> Result<(), Unfit> {
    let has = |keyword: &str| node.contains_key(keyword);
    // These can call for properties or items that nothing else declares.
    let shaping =
        ["allOf", "oneOf", "if", "patternProperties", "dependentSchemas", "dependentRequired", "minProperties"];
    ensure(!shaping.into_iter().any(has))?;
    ensure(!has("prefixItems") || mode == SchemaMode::Gemini)?;
    let stands_alone = || node.keys().filter(|keyword| tree::constraint(keyword).is_some()).count() == 1;
    ensure(!(has("anyOf") || has("$ref")) || stands_alone())?;
    let members = tree::properties(node).map(|(_, property)| property).chain(tree::list(node, "anyOf"));
    let definitions = node.get("$defs").and_then(Value::as_object).into_iter().flat_map(Node::values);
    ensure(members.chain(definitions).all(Value::is_object))?;
    ensure(!tree::has_type(node, "array") || node.get("items").is_some_and(Value::is_object))?;
    if !tree::has_type(node, "object") {
        return Ok(());
    }
    let (declared, required) = (tree::properties(node).count(), tree::required(node).count());
    ensure(tree::required(node).all(|name| tree::declares(node, name)))?;
    ensure(match mode {
        SchemaMode::Openai => tree::is_closed(node) && required == declared,
        SchemaMode::Claude => tree::is_closed(node),
        SchemaMode::Cohere => required > 0,
        _ => declared > 0 || has("additionalProperties"),
    })
}

fn takes(mode: SchemaMode, keyword: &str, value: &Value) -> bool {
    use SchemaMode::{Claude, Cohere, Gemini, Openai};
    let text = value.as_str().unwrap_or_default();
    let is_scalar = |value: &Value| !value.is_object() && !value.is_array();
    let all = |test: &dyn Fn(&Value) -> bool| value.as_array().is_some_and(|values| values.iter().all(test));
    match (keyword, mode) {
        ("type" | "title" | "description" | "$ref" | "$defs" | "anyOf" | "items", _) => true,
        ("properties" | "required" | "additionalProperties", _) => true,
        ("enum", Gemini) => all(&|value| value.is_string() || value.is_number()),
        ("enum", _) => all(&is_scalar),
        ("const", _) => is_scalar(value),
        ("default", Claude) | ("$schema", Openai) | ("format" | "prefixItems" | "propertyOrdering", Gemini) => true,
        ("minimum" | "maximum" | "minItems" | "maxItems", Openai | Gemini) => true,
        ("exclusiveMinimum" | "exclusiveMaximum" | "multipleOf", Openai) => true,
        ("minItems", Claude) => value.as_u64().is_some_and(|count| count <= 1),
        ("format", _) => match text {
            "date-time" | "date" | "time" | "uuid" => true,
            "duration" | "email" | "hostname" | "ipv4" | "ipv6" => mode != Cohere,
            "uri" => mode == Claude,
            _ => false,
        },
        ("pattern", Openai | Claude) => is_simple_pattern(text),
        _ => false,
    }
}

/// It has no look-around, back-reference, word boundary or Unicode class, and no count of three digits or more.
fn is_simple_pattern(pattern: &str) -> bool {
    let bytes = pattern.as_bytes();
    !(0..bytes.len()).any(|at| {
        matches!(
            bytes[at..],
            [b'(', b'?', b'=' | b'!' | b'<', ..]
                | [b'\\', b'1'..=b'9' | b'b' | b'B' | b'k' | b'p' | b'P', ..]
                | [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b',' | b'}', ..]
        )
    })
}

#[derive(Default)]
struct Totals {
    properties: usize,
    optional: usize,
    unions: usize,
    enum_values: usize,
}

impl Totals {
    fn count(&mut self, node: &Node) {
        let declared = tree::properties(node).count();
        self.properties += declared;
        self.optional += declared.saturating_sub(tree::required(node).count());
        self.unions += usize::from(node.contains_key("anyOf") || tree::list(node, "type").len() > 1);
        self.enum_values += tree::list(node, "enum").len();
    }
}

/// The schemas that describe a value or its parts, once a schema has been fitted.
fn parts(node: &Node, required_only: bool) -> impl Iterator<Item = &Value> {
    let required: HashSet<_> = tree::required(node).collect();
    let properties = tree::properties(node).filter(move |(name, _)| !required_only || required.contains(name.as_str()));
    let lists = tree::list(node, "anyOf").iter().chain(tree::list(node, "prefixItems"));
    properties
        .map(|(_, property)| property)
        .chain(lists)
        .chain(node.get("items"))
        .chain(node.get("additionalProperties"))
}

fn definitions(tree: &Value) -> impl Iterator<Item = (&String, &Value)> {
    tree["$defs"].as_object().into_iter().flatten()
}

/// How deeply objects and arrays nest.
fn levels(schema: &Value) -> usize {
    let Value::Object(node) = schema else { return 0 };
    let own = usize::from(tree::has_type(node, "object") || tree::has_type(node, "array"));
    own + parts(node, false).chain(definitions(schema).map(|(_, each)| each)).map(levels).max().unwrap_or(0)
}

/// Whether a definition leads back to itself. It does not recurse through references, whose chains can be very long.
fn is_recursive(tree: &Value, required_only: bool) -> bool {
    let named = definitions(tree).map(|(name, schema)| (name.as_str(), schema)).chain([("#", tree)]);
    let mut leads_to = HashMap::<&str, Vec<&str>>::new();
    let mut referrers = HashMap::<&str, usize>::new();
    for (name, schema) in named {
        let targets = leads_to.entry(name).or_default();
        let mut open = vec![schema];
        while let Some(schema) = open.pop() {
            targets.extend(schema["$ref"].as_str().map(|reference| reference.trim_start_matches(DEFS)));
            open.extend(schema.as_object().into_iter().flat_map(|node| parts(node, required_only)));
        }
        targets.iter().for_each(|target| *referrers.entry(target).or_default() += 1);
    }
    // Whatever nothing refers to is on no cycle. Taking such away, one by one, leaves only cycles.
    let mut free: Vec<_> = leads_to.keys().copied().filter(|name| !referrers.contains_key(name)).collect();
    while let Some(name) = free.pop() {
        for target in leads_to.remove(name).unwrap_or_default() {
            let count = referrers.entry(target).or_default();
            *count -= 1;
            free.extend((*count == 0).then_some(target));
        }
    }
    !leads_to.is_empty()
}
