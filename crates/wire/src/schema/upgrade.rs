//! Rewrites the forms of older drafts and of OpenAPI as draft 2020-12, and leaves out what no draft allows.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::tree::{self, Holds, Node, Work};

pub(super) fn upgrade(tree: &mut Value, work: &mut Work) {
    tree::each(tree, |node, place| {
        types(node, place, work);
        required_flags(node);
        bounds(node);
        tuples(node);
        dependencies(node);
        nullable(node);
        drop_malformed(node, place, work);
        if !place.is_empty() {
            node.shift_remove("$schema");
        }
    });
}

fn types(node: &mut Node, place: &str, work: &mut Work) {
    let Some(stated) = node.get_mut("type") else { return };
    let mut names = Vec::new();
    for name in stated.as_array().map_or(std::slice::from_ref(stated), Vec::as_slice) {
        let name = match name.as_str().map_or_else(|| name.to_string(), str::to_ascii_lowercase).as_str() {
            "object" | "dict" => "object",
            "array" | "list" | "tuple" => "array",
            "string" | "str" => "string",
            "integer" | "int" => "integer",
            "number" | "float" => "number",
            "boolean" | "bool" => "boolean",
            "null" if *stated != Value::Null => "null",
            other => {
                if !matches!(other, "any" | "null") {
                    work.lose("type", place);
                }
                names.clear();
                break;
            }
        };
        if !names.contains(&name) {
            names.push(name);
        }
    }
    match names[..] {
        [] => _ = node.shift_remove("type"),
        [only] if stated.is_string() => *stated = only.into(),
        _ => *stated = names.into(),
    }
}

/// Draft 3 marks a property as required on the property itself.
fn required_flags(node: &mut Node) {
    if node.get("required").is_some_and(Value::is_boolean) {
        node.shift_remove("required");
    }
    let flagged = tree::properties(node).filter(|(_, property)| property["required"] == true);
    for name in flagged.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
        tree::push(node, "required", name.into());
    }
    if let Some(Value::Array(names)) = node.get_mut("required") {
        let mut seen = HashSet::new();
        names.retain(|name| name.as_str().is_some_and(|name| seen.insert(name.to_owned())));
    }
}

/// In draft 4 `exclusiveMinimum` is a flag on `minimum`.
fn bounds(node: &mut Node) {
    for (exclusive, inclusive) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        let Some(&Value::Bool(flag)) = node.get(exclusive) else { continue };
        match flag.then(|| node.shift_remove(inclusive)).flatten() {
            Some(bound) => node[exclusive] = bound,
            None => _ = node.shift_remove(exclusive),
        }
    }
}

fn tuples(node: &mut Node) {
    let rest = node.shift_remove("additionalItems");
    if node.get("items").is_some_and(Value::is_array) {
        let first = node.shift_remove("items");
        node.extend(first.map(|first| ("prefixItems".into(), first)));
        node.extend(rest.map(|rest| ("items".into(), rest)));
    }
}

fn dependencies(node: &mut Node) {
    let Some(Value::Object(dependencies)) = node.shift_remove("dependencies") else { return };
    for (name, needs) in dependencies {
        let needs = if needs.is_string() { json!([needs]) } else { needs };
        let keyword = if needs.is_array() { "dependentRequired" } else { "dependentSchemas" };
        if let Value::Object(known) = node.entry(keyword).or_insert_with(|| json!({})) {
            known.insert(name, needs);
        }
    }
}

fn nullable(node: &mut Node) {
    if node.shift_remove("nullable") != Some(Value::Bool(true)) {
        return;
    }
    if ["$ref", "allOf", "anyOf", "oneOf", "const"].iter().any(|keyword| node.contains_key(*keyword)) {
        let (constraints, notes): (Node, Node) =
            std::mem::take(node).into_iter().partition(|(keyword, _)| tree::constraint(keyword).is_some());
        *node = notes;
        node.insert("anyOf".into(), json!([constraints, {"type": "null"}]));
        return;
    }
    for (keyword, nothing) in [("type", json!("null")), ("enum", Value::Null)] {
        match node.get_mut(keyword) {
            Some(Value::Array(allowed)) if !allowed.contains(&nothing) => allowed.push(nothing),
            Some(only @ Value::String(_)) if *only != nothing => *only = json!([only, nothing]),
            _ => {}
        }
    }
}

/// Providers check a schema against the meta-schema, and refuse the whole request for one such value.
fn drop_malformed(node: &mut Node, place: &str, work: &mut Work) {
    node.retain(|keyword, value| {
        let holds = tree::constraint(keyword).or((keyword == "$defs").then_some(Holds::NamedSchemas));
        let mut mend = |child: &mut Value| {
            if !child.is_object() && *child != false {
                if *child != true && !is_blank(child) {
                    work.lose(keyword, place);
                }
                *child = json!({});
            }
        };
        let sound = match (holds, &mut *value) {
            (Some(Holds::NamedSchemas), Value::Object(named)) => {
                named.values_mut().for_each(&mut mend);
                true
            }
            (Some(Holds::Schemas), Value::Array(list)) => {
                list.iter_mut().for_each(&mut mend);
                !list.is_empty()
            }
            (Some(Holds::NamedSchemas | Holds::Schemas), _) => false,
            (Some(Holds::Schema), value) => value.is_object() || value.is_boolean(),
            (Some(Holds::Number), value) => {
                value.as_f64().is_some_and(|number| number > 0.0 || keyword != "multipleOf")
            }
            (Some(Holds::Count), value) => value.as_f64().is_some_and(|count| count >= 0.0 && count.fract() == 0.0),
            (Some(Holds::Text), value) => value.is_string(),
            (Some(Holds::Flag), value) => value.is_boolean(),
            (Some(Holds::List), value) => value.is_array(),
            (Some(Holds::NamedLists), value) => value.as_object().is_some_and(|named| named.values().all(is_names)),
            (Some(Holds::Other), _) => true,
            (None, value) => match keyword.as_str() {
                "title" | "description" => value.is_string(),
                "examples" => value.is_array(),
                _ => true,
            },
        };
        if !sound && holds.is_some() && !is_blank(value) {
            work.lose(keyword, place);
        }
        sound
    });
}

/// Serializers write these for a field that was never set.
fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}

fn is_names(value: &Value) -> bool {
    let mut seen = HashSet::new();
    value.as_array().is_some_and(|names| names.iter().all(|name| name.as_str().is_some_and(|name| seen.insert(name))))
}
