//! Refuses a schema that is small to write and endless to check.
//!
//! Forty definitions that each apply the next twice fit in two kilobytes, and would occupy a core for good.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

const MAX_REFERENCED: usize = 1000;
/// How many schemas may apply to one value, and through how many steps.
const MAX_APPLICATIONS: usize = 10_000;
const MAX_STEPS: usize = 128;

pub(super) fn check(root: &Value) -> Result<(), String> {
    let mut counter = Counter { root, counted: HashMap::new() };
    let mut referenced = HashSet::new();
    let mut unvisited = vec![root];
    while let Some(value) = unvisited.pop() {
        if let Some(reference) = value["$ref"].as_str() {
            referenced.insert(reference);
        }
        if referenced.len() > MAX_REFERENCED {
            return Err(format!("it refers to more than {MAX_REFERENCED} definitions"));
        }
        counter.applications(value, 0)?;
        unvisited.extend(value.as_object().into_iter().flat_map(|members| members.values()));
        unvisited.extend(value.as_array().into_iter().flatten());
    }
    Ok(())
}

struct Counter<'a> {
    root: &'a Value,
    counted: HashMap<*const Value, usize>,
}

impl Counter<'_> {
    /// How many schemas `schema` applies to the value that it is itself applied to.
    fn applications(&mut self, schema: &Value, steps: usize) -> Result<usize, String> {
        if !schema.is_object() {
            return Ok(1);
        }
        if let Some(count) = self.counted.get(&std::ptr::from_ref(schema)) {
            return Ok(*count);
        }
        if steps > MAX_STEPS {
            return Err(
                "its `$ref`s lead round in a circle, or on and on, without reaching a property or an item".into()
            );
        }
        let root = self.root;
        let referenced = schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
        let branches =
            ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
        let conditions = ["not", "if", "then", "else"].into_iter().filter_map(|keyword| schema.get(keyword));
        let dependent = schema["dependentSchemas"].as_object().into_iter().flat_map(|schemas| schemas.values());
        let mut count = 1;
        for applied in branches.chain(conditions).chain(dependent).chain(referenced) {
            count += self.applications(applied, steps + 1)?;
            if count > MAX_APPLICATIONS {
                return Err(format!("it applies more than {MAX_APPLICATIONS} schemas to one value"));
            }
        }
        self.counted.insert(schema, count);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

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
