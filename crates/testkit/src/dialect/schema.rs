//! Walking a JSON Schema.

use std::collections::HashMap;

use serde_json::Value;

use crate::json::Json;

fn children(schema: &Value) -> impl Iterator<Item = &Value> {
    schema.entries().flat_map(|(keyword, value)| match keyword {
        "properties" | "patternProperties" | "$defs" | "definitions" => {
            value.entries().map(|(_, child)| child).collect()
        }
        "anyOf" | "oneOf" | "allOf" | "prefixItems" => value.list().iter().collect(),
        "items" | "additionalProperties" | "not" | "if" | "then" | "else" if value.is_object() => vec![value],
        _ => Vec::new(),
    })
}

/// The schema and every schema inside it.
pub(super) fn nodes(schema: &Value) -> Vec<&Value> {
    [schema].into_iter().chain(children(schema).flat_map(nodes)).collect()
}

pub(super) fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name || schema["type"].list().iter().any(|kind| kind == name)
}

pub(super) fn is_open_object(schema: &Value) -> bool {
    has_type(schema, "object") && schema["additionalProperties"] != false
}

pub(super) fn optional_properties(schema: &Value) -> impl Iterator<Item = &str> {
    let names = schema["properties"].entries().map(|(name, _)| name);
    names.filter(|name| !schema["required"].list().iter().any(|required| required == name))
}

/// How deeply objects are nested.
pub(super) fn depth(schema: &Value) -> usize {
    usize::from(schema.has("properties")) + children(schema).map(depth).max().unwrap_or(0)
}

/// Whether some reference leads back to itself. With `required_only`, optional properties and arrays break a cycle.
pub(super) fn is_recursive(root: &Value, required_only: bool) -> bool {
    /// `seen` maps each reference to whether it is still being followed.
    fn visit<'a>(schema: &'a Value, root: &'a Value, required_only: bool, seen: &mut HashMap<&'a str, bool>) -> bool {
        if let Some(pointer) = schema["$ref"].text().strip_prefix('#') {
            if let Some(open) = seen.get(pointer) {
                return *open;
            }
            seen.insert(pointer, true);
            if root.pointer(pointer).is_some_and(|target| visit(target, root, required_only, seen)) {
                return true;
            }
            seen.insert(pointer, false);
        }
        let required = schema["required"].list().iter().map(|name| &schema["properties"][name.text()]);
        let next: Vec<_> = if required_only { required.collect() } else { children(schema).collect() };
        next.into_iter().any(|child| visit(child, root, required_only, seen))
    }
    visit(root, root, required_only, &mut HashMap::new())
}
