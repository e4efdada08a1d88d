//! A tool has one flat object of arguments, so the fields of a request's body stand beside its parameters.

use serde_json::{Map, Value, json};

use super::schema::{Converter, Object, entries, list};

pub const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// They would count or judge the URL's arguments along with the body's fields.
const OVER_ALL_FIELDS: [&str; 5] = ["minProperties", "maxProperties", "propertyNames", "enum", "const"];

/// The schema of an object with its fields in view: references at its top are written out, and `allOf` is joined.
pub fn opened(schemas: &mut Converter<'_>, schema: Value, depth: usize) -> Result<Object, String> {
    let Value::Object(mut schema) = schema else { return Ok(Map::new()) };
    let kinds = schema.shift_remove("type");
    if kinds.is_some_and(|kinds| kinds != "object" && !list(&kinds).any(|kind| kind == "object")) {
        return Err("a tool sends a JSON object, not a list or a single value".to_owned());
    }
    let mut parts = Vec::new();
    parts.extend(schema.shift_remove("$ref").map(|target| schemas.target(&target, depth)).transpose()?);
    for keyword in COMBINATORS {
        let Some(Value::Array(mut branches)) = schema.shift_remove(keyword) else { continue };
        branches.retain(|branch| branch["type"] != "null");
        if keyword == "allOf" || branches.len() == 1 {
            parts.extend(branches);
        } else {
            let branches = branches.into_iter().map(|branch| opened(schemas, branch, depth + 1));
            schema.insert(keyword.to_owned(), json!(branches.collect::<Result<Vec<_>, _>>()?));
        }
    }
    let mut joined = Map::new();
    for part in parts {
        join(&mut joined, opened(schemas, part, depth + 1)?);
    }
    join(&mut joined, schema);
    Ok(joined)
}

fn join(whole: &mut Object, part: Object) {
    for (keyword, value) in part {
        match (whole.get_mut(&keyword), value) {
            (Some(Value::Object(known)), Value::Object(fields)) if keyword == "properties" => {
                for (name, field) in fields {
                    let both = known.get(&name).filter(|old| **old != field).map(|old| json!({"allOf": [old, field]}));
                    known.insert(name, both.unwrap_or(field));
                }
            }
            (Some(Value::Array(known)), Value::Array(mut items)) if keyword == "required" || keyword == "allOf" => {
                items.retain(|item| !known.contains(item));
                known.extend(items);
            }
            (Some(known), value) if *known != value && !matches!(&*keyword, "title" | "description" | "examples") => {
                join(whole, Map::from_iter([("allOf".to_owned(), json!([{keyword: value}]))]));
            }
            (_, value) => _ = whole.insert(keyword, value),
        }
    }
}

/// Every field that the body may have, in any of its forms.
pub fn property_names(schema: &Object) -> Vec<String> {
    let own = schema.get("properties").into_iter().flat_map(entries).map(|(name, _)| name.clone());
    let branches = COMBINATORS.into_iter().filter_map(|keyword| schema.get(keyword)).flat_map(list);
    own.chain(branches.filter_map(Value::as_object).flat_map(property_names)).collect()
}

/// The tool's `parameters`: the arguments for the URL, then the body's fields.
pub fn with_arguments(
    body: Option<Object>,
    arguments: Object,
    required: Vec<Value>,
    notes: &mut Vec<String>,
) -> Object {
    let mut body = body.unwrap_or_else(|| Map::from_iter([("additionalProperties".to_owned(), false.into())]));
    if !arguments.is_empty() {
        admit(&mut body, &arguments, notes);
        // They show a body, which is only a part of the arguments.
        body.retain(|keyword, _| !matches!(keyword.as_str(), "examples" | "default"));
    }
    let mut whole = Map::from_iter([("type".to_owned(), "object".into()), ("properties".to_owned(), arguments.into())]);
    whole.extend((!required.is_empty()).then(|| ("required".to_owned(), required.into())));
    join(&mut whole, body);
    whole
}

/// Lets the URL's arguments pass each form of the body.
fn admit(schema: &mut Object, arguments: &Object, notes: &mut Vec<String>) {
    for keyword in OVER_ALL_FIELDS {
        notes.extend(
            schema.shift_remove(keyword).map(|_| format!("the body's `{keyword}` is left for the API to check")),
        );
    }
    for (_, branches) in schema.iter_mut().filter(|(keyword, _)| COMBINATORS.contains(&keyword.as_str())) {
        for branch in branches.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            admit(branch, arguments, notes);
            branch.shift_remove("examples");
            if branch.contains_key("additionalProperties") || branch.contains_key("unevaluatedProperties") {
                join(branch, Map::from_iter([("properties".to_owned(), arguments.clone().into())]));
            }
        }
    }
}
