//! Says the same thing in the way that a provider wants it said. Nothing is lost here.

use serde_json::{Value, json};

use super::tree::{self, MAX_DEPTH, Node, Work};
use super::{SchemaError, SchemaRules, refs};

pub(super) fn fit(tree: &mut Value, rules: &SchemaRules, work: &mut Work) -> Result<(), SchemaError> {
    let Value::Object(root) = tree else { return Ok(()) };
    if rules.refuses_identifiers {
        root.retain(|keyword, _| !matches!(keyword.as_str(), "$schema" | "$id"));
    }
    if rules.refuses_refs {
        let defs = root.shift_remove("$defs").unwrap_or_default();
        inline(tree, &defs, 0, work)?;
    } else if rules.misreads_refs && root.contains_key("$defs") {
        let mut written_out = root.clone();
        let defs = written_out.shift_remove("$defs").unwrap_or_default();
        let mut written_out = Value::Object(written_out);
        if inline(&mut written_out, &defs, 0, &mut work.clone()).is_ok() {
            *tree = written_out;
        }
    }
    tree::each(tree, |node, _| {
        if rules.needs_items && tree::has_type(node, "array") {
            state_items(node);
        }
        if rules.bare_refs {
            isolate_ref(node);
        }
    });
    Ok(())
}

fn inline(schema: &mut Value, defs: &Value, depth: usize, work: &mut Work) -> Result<(), SchemaError> {
    let Value::Object(node) = schema else { return Ok(()) };
    tree::children(node, &mut String::new(), &mut |child, _| inline(child, defs, depth + 1, work))?;
    let Some(reference) = node.shift_remove("$ref") else { return Ok(()) };
    let definition = refs::definition(defs, &reference).filter(|_| depth < MAX_DEPTH).ok_or(SchemaError::TooDeep)?;
    let mut definition = work.copy(definition)?;
    inline(&mut definition, defs, depth + 1, work)?;
    match definition {
        Value::Object(mut definition) if node.keys().all(|keyword| tree::constraint(keyword).is_none()) => {
            definition.append(node);
            *node = definition;
        }
        definition => tree::push(node, "allOf", definition),
    }
    Ok(())
}

/// Those that want an array's items want an object root's properties too.
pub(super) fn state_properties(root: &mut Value, rules: &SchemaRules) {
    if rules.needs_items && root.get("properties").is_none() {
        root["properties"] = json!({});
    }
}

fn state_items(node: &mut Node) {
    if node.get("items") == Some(&Value::Bool(false)) {
        let most = tree::list(node, "prefixItems").len() as u64;
        let stated = node.get("maxItems").and_then(Value::as_u64);
        node.insert("maxItems".into(), stated.map_or(most, |stated| stated.min(most)).into());
    }
    if !node.get("items").is_some_and(Value::is_object) {
        node.insert("items".into(), json!({}));
    }
}

/// Moves a `$ref` that has company into a union of one.
pub(super) fn isolate_ref(node: &mut Node) {
    if node.keys().any(|keyword| !keyword.starts_with('$'))
        && let Some(reference) = node.shift_remove("$ref")
    {
        let keyword = if node.contains_key("anyOf") { "allOf" } else { "anyOf" };
        tree::push(node, keyword, json!({"$ref": reference}));
    }
}
