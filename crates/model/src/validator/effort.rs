//! Refuses a schema that is small to write and endless to check.
//!
//! Forty definitions that each apply the next twice fit in two kilobytes, and would occupy a core for good.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

const MAX_REFERENCED: usize = 1000;
/// How many schemas may apply to one value, and through how many steps.
const MAX_APPLICATIONS: usize = 10_000;
const MAX_STEPS: usize = 128;
/// Each schema is applied to each part of a value once at most, so their product bounds the time.
const MAX_PAIRS: usize = 200_000_000;
/// Each step at each level of a value is a call inside the last, on a worker's stack.
const MAX_NESTED_STEPS: usize = 1024;

/// What a schema can cost.
#[derive(Debug, Default)]
pub(super) struct Effort {
    schemas: usize,
    /// The longest chain of schemas that apply to one value.
    steps: usize,
}

impl Effort {
    pub fn of(root: &Value) -> Result<Self, String> {
        let mut counter = Counter { root, counted: HashMap::new() };
        let (mut effort, mut referenced) = (Self::default(), HashSet::new());
        for (value, _) in parts(root).filter(|(value, _)| value.is_object()) {
            referenced.extend(value["$ref"].as_str());
            if referenced.len() > MAX_REFERENCED {
                return Err(format!("it refers to more than {MAX_REFERENCED} definitions"));
            }
            effort.schemas += 1;
            effort.steps = effort.steps.max(counter.applications(value, 0)?.steps);
        }
        Ok(effort)
    }

    /// Refuses a value that would take this schema too long, or too deep.
    pub fn admit(&self, value: &Value) -> Result<(), String> {
        let (count, depth) = parts(value).fold((0, 0), |(count, most), (_, depth)| (count + 1, depth.max(most)));
        if self.schemas.saturating_mul(count) > MAX_PAIRS {
            return Err("it is too large to be checked against so large a schema".into());
        }
        if self.steps * depth > MAX_NESTED_STEPS {
            return Err("it is nested too deeply to be checked against this schema".into());
        }
        Ok(())
    }
}

/// For a schema that has no standard form. What a reference costs is known only if it is a plain pointer.
pub(super) fn check_references(root: &Value) -> Result<(), String> {
    for (schema, depth) in parts(root) {
        let is_lost = |target: &&str| referenced(root, schema).is_none() && !target.contains("//json-schema.org/");
        let dynamic = schema["$dynamicRef"].as_str().or(schema["$recursiveRef"].as_str());
        let rebased = schema["$id"].as_str().or(schema["id"].as_str()).filter(|_| depth > 1);
        if let Some(target) = schema["$ref"].as_str().filter(is_lost).or(dynamic).or(rebased) {
            return Err(format!("`{target:.200}` cannot be followed. Point each `$ref` inside it, as `#/$defs/NAME`"));
        }
    }
    Ok(())
}

/// The value and all that is inside it, each with its depth.
pub(super) fn parts(value: &Value) -> impl Iterator<Item = (&Value, usize)> {
    let mut unvisited = vec![(value, 1)];
    std::iter::from_fn(move || {
        let (value, depth) = unvisited.pop()?;
        let members = value.as_object().into_iter().flat_map(|members| members.values());
        unvisited.extend(members.chain(value.as_array().into_iter().flatten()).map(|inner| (inner, depth + 1)));
        Some((value, depth))
    })
}

pub(super) fn referenced<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
}

/// The schemas that `schema` applies to the value that it is itself applied to.
pub(super) fn applied<'a>(root: &'a Value, schema: &'a Value) -> impl Iterator<Item = &'a Value> {
    let branches = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
    let conditions = ["not", "if", "then", "else"].into_iter().filter_map(|keyword| schema.get(keyword));
    let dependent = ["dependentSchemas", "dependencies"].into_iter().filter_map(|keyword| schema[keyword].as_object());
    let dependent = dependent.flat_map(|schemas| schemas.values());
    branches.chain(conditions).chain(dependent).chain(referenced(root, schema))
}

#[derive(Clone, Copy)]
struct Applications {
    count: usize,
    steps: usize,
}

struct Counter<'a> {
    root: &'a Value,
    counted: HashMap<*const Value, Applications>,
}

impl<'a> Counter<'a> {
    fn applications(&mut self, schema: &'a Value, steps: usize) -> Result<Applications, String> {
        let mut sum = Applications { count: 1, steps: 1 };
        if !schema.is_object() {
            return Ok(sum);
        }
        if let Some(known) = self.counted.get(&std::ptr::from_ref(schema)) {
            return Ok(*known);
        }
        let endless =
            || "its `$ref`s lead round in a circle, or on and on, without reaching a property or an item".into();
        if steps > MAX_STEPS {
            return Err(endless());
        }
        for inner in applied(self.root, schema) {
            let inner = self.applications(inner, steps + 1)?;
            sum = Applications { count: sum.count + inner.count, steps: sum.steps.max(inner.steps + 1) };
            if sum.count > MAX_APPLICATIONS {
                return Err(format!("it applies more than {MAX_APPLICATIONS} schemas to one value"));
            }
        }
        if sum.steps > MAX_STEPS {
            return Err(endless());
        }
        self.counted.insert(schema, sum);
        Ok(sum)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(schema: &Value) -> Result<(), String> {
        Effort::of(schema).map(drop)
    }

    fn chain(length: usize, link: impl Fn(Value) -> Value) -> Value {
        let links = (0..length).map(|n| (format!("d{n}"), link(json!({"$ref": format!("#/$defs/d{}", n + 1)}))));
        json!({"$ref": "#/$defs/d0", "$defs": links.collect::<Value>()})
    }

    #[test]
    fn only_what_multiplies_on_one_value_is_refused() {
        assert_eq!(check(&chain(40, |next| json!({"properties": {"left": next, "right": next}}))), Ok(()));
        assert_eq!(check(&json!({"anyOf": [{"type": "null"}, {"items": {"$ref": "#"}}]})), Ok(()));
        assert!(check(&chain(40, |next| json!({"allOf": [next, next]}))).unwrap_err().contains("one value"));
        assert!(check(&json!({"anyOf": [{"$ref": "#"}]})).unwrap_err().contains("circle"));
        assert!(check(&chain(2000, |next| json!({"items": next}))).unwrap_err().contains("definitions"));
    }
}
