//! Walking a schema without mistaking a name or a value for a keyword.

use std::convert::Infallible;

use serde_json::{Map, Value};

use super::SchemaError;

/// More than any model's context holds.
pub(super) const MAX_BYTES: usize = 4 << 20;
/// How far `$ref`s are followed in order to write them out.
pub(super) const MAX_DEPTH: usize = 48;
const MAX_LOST: usize = 40;

pub(super) type Node = Map<String, Value>;

/// What a keyword's value is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holds {
    Schema,
    Schemas,
    NamedSchemas,
    Number,
    Count,
    Text,
    Flag,
    List,
    NamedLists,
    /// Some other constraint.
    Other,
}

/// `None` for a keyword that constrains nothing: a title, a default, a vendor's extension.
pub(super) fn constraint(keyword: &str) -> Option<Holds> {
    Some(match keyword {
        "items" | "additionalItems" | "unevaluatedItems" | "contains" | "not" | "if" | "then" | "else" => Holds::Schema,
        "additionalProperties" | "unevaluatedProperties" | "propertyNames" => Holds::Schema,
        "allOf" | "anyOf" | "oneOf" | "prefixItems" => Holds::Schemas,
        "properties" | "patternProperties" | "dependentSchemas" | "dependencies" => Holds::NamedSchemas,
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => Holds::Number,
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minContains" | "maxContains" => Holds::Count,
        "minProperties" | "maxProperties" => Holds::Count,
        "pattern" | "format" | "$ref" => Holds::Text,
        "uniqueItems" => Holds::Flag,
        "enum" | "required" => Holds::List,
        "dependentRequired" => Holds::NamedLists,
        "type" | "const" => Holds::Other,
        _ => return None,
    })
}

/// Calls `visit` with each schema directly inside `node`. `place` is a JSON pointer, extended for each call.
pub(super) fn children<E>(
    node: &mut Node,
    place: &mut String,
    visit: &mut dyn FnMut(&mut Value, &mut String) -> Result<(), E>,
) -> Result<(), E> {
    let mut at = |keyword: &str, step: Option<&str>, child: &mut Value| {
        let length = place.len();
        for step in [keyword].into_iter().chain(step) {
            place.push('/');
            place.push_str(&step.replace('~', "~0").replace('/', "~1"));
        }
        let outcome = visit(child, place);
        place.truncate(length);
        outcome
    };
    for (keyword, value) in node {
        let holds = if is_definitions(keyword) { Some(Holds::NamedSchemas) } else { constraint(keyword) };
        match (holds, value) {
            (Some(Holds::NamedSchemas), Value::Object(named)) => {
                named.iter_mut().try_for_each(|(name, child)| at(keyword, Some(name), child))?;
            }
            (Some(Holds::Schema | Holds::Schemas), Value::Array(list)) => {
                list.iter_mut().zip(0..).try_for_each(|(child, index)| at(keyword, Some(&index.to_string()), child))?;
            }
            (Some(Holds::Schema), child) => at(keyword, None, child)?,
            _ => {}
        }
    }
    Ok(())
}

/// Calls `visit` with every schema that is an object, and its place, parents first.
pub(super) fn try_each<E>(tree: &mut Value, visit: &mut dyn FnMut(&mut Node, &str) -> Result<(), E>) -> Result<(), E> {
    type Visit<'a, E> = dyn FnMut(&mut Node, &str) -> Result<(), E> + 'a;
    fn descend<E>(schema: &mut Value, place: &mut String, visit: &mut Visit<'_, E>) -> Result<(), E> {
        let Value::Object(node) = schema else { return Ok(()) };
        visit(node, place)?;
        children(node, place, &mut |child, place| descend(child, place, visit))
    }
    descend(tree, &mut String::new(), visit)
}

pub(super) fn each(tree: &mut Value, mut visit: impl FnMut(&mut Node, &str)) {
    let Ok(()) = try_each::<Infallible>(tree, &mut |node, place| {
        visit(node, place);
        Ok(())
    });
}

pub(super) fn is_definitions(keyword: &str) -> bool {
    matches!(keyword, "$defs" | "definitions")
}

pub(super) fn has_type(node: &Node, name: &str) -> bool {
    match node.get("type") {
        Some(Value::Array(names)) => names.iter().any(|each| each == name),
        other => other.is_some_and(|only| only == name),
    }
}

pub(super) fn list<'a>(node: &'a Node, keyword: &str) -> &'a [Value] {
    node.get(keyword).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

pub(super) fn properties(node: &Node) -> impl Iterator<Item = (&String, &Value)> {
    node.get("properties").and_then(Value::as_object).into_iter().flatten()
}

pub(super) fn required(node: &Node) -> impl Iterator<Item = &str> {
    list(node, "required").iter().filter_map(Value::as_str)
}

pub(super) fn declares(node: &Node, name: &str) -> bool {
    node.get("properties").is_some_and(|properties| properties.get(name).is_some())
}

pub(super) fn is_closed(node: &Node) -> bool {
    node.get("additionalProperties") == Some(&Value::Bool(false))
}

/// Adds to the list under `keyword`.
pub(super) fn push(node: &mut Node, keyword: &str, item: Value) {
    match node.get_mut(keyword) {
        Some(Value::Array(items)) => items.push(item),
        _ => _ = node.insert(keyword.into(), vec![item].into()),
    }
}

/// What adapting one schema has lost, and how much more it may copy.
#[derive(Clone)]
pub(super) struct Work {
    pub lost: Vec<String>,
    spare_bytes: usize,
}

impl Work {
    /// Growth is tied to the schema's own size, so that the cost of a request stays linear in its length.
    pub fn for_source(bytes: usize) -> Self {
        Self { lost: Vec::new(), spare_bytes: MAX_BYTES.min((64 << 10) + 16 * bytes) }
    }

    pub fn lose(&mut self, keyword: &str, place: &str) {
        if self.lost.len() < MAX_LOST {
            let place = if place.is_empty() { "the root".into() } else { format!("`{place:.200}`") };
            self.lost.push(format!("`{keyword}` at {place}"));
        }
    }

    pub fn spend(&mut self, bytes: usize) -> Result<(), SchemaError> {
        self.spare_bytes = self.spare_bytes.checked_sub(bytes).ok_or(SchemaError::GrowsTooLarge)?;
        Ok(())
    }

    pub fn copy(&mut self, value: &Value) -> Result<Value, SchemaError> {
        self.spend(value.to_string().len()).map(|()| value.clone())
    }
}
