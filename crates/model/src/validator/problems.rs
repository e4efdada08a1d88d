//! Says what is wrong with a value, where that can be afforded.
//!
//! The library's verdict remembers what it has seen, but its errors do not: they try every branch of a union at every
//! level. Under a recursive union of four, a value that is nine deep takes seconds.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::Value;

use super::effort::{applied, parts, referenced};

const MAX_VISITS: usize = 200_000;
const MAX_PROBLEMS: usize = 8;
const MAX_PROBLEM_CHARS: usize = 300;

/// `schema` is the one that was compiled, with every reference as a plain pointer.
pub(super) fn list(compiled: &jsonschema::Validator, schema: &Value, value: &Value) -> String {
    if (Walk { root: schema, visits: MAX_VISITS }).visit(schema, value).is_none() {
        return "it does not fit, and is too large or too deeply nested to say where".into();
    }
    let mut problems = Vec::new();
    compiled.iter_errors(value).for_each(|error| gather(&error, &mut problems));
    problems.join("; ")
}

/// Where only one branch of a union takes the value's type, as with an optional object, that branch says the most.
fn gather(error: &ValidationError<'_>, problems: &mut Vec<String>) {
    if let Kind::AnyOf { context } | Kind::OneOfNotValid { context } = error.kind() {
        let is_of_type = |inner: &ValidationError<'_>| {
            matches!(inner.kind(), Kind::Type { .. }) && inner.instance_path() == error.instance_path()
        };
        let mut meant = context.iter().filter(|branch| !branch.iter().any(is_of_type));
        if let (Some(only), None) = (meant.next(), meant.next()) {
            return only.iter().for_each(|inner| gather(inner, problems));
        }
    }
    if problems.len() < MAX_PROBLEMS {
        problems.push(describe(error));
    }
}

pub(super) fn describe(error: &ValidationError<'_>) -> String {
    // The library quotes the value first, and the value may be long.
    let quoted = error.to_string();
    let problem = if quoted.len() > MAX_PROBLEM_CHARS { error.masked().to_string() } else { quoted };
    let problem: String = problem.chars().take(MAX_PROBLEM_CHARS).collect();
    match error.instance_path().to_string() {
        root if root.is_empty() => problem,
        path => format!("at {path}: {problem}"),
    }
}

/// Goes everywhere that listing the errors could, and gives up when its visits are spent.
struct Walk<'a> {
    root: &'a Value,
    visits: usize,
}

impl<'a> Walk<'a> {
    fn spend(&mut self, visits: usize) -> Option<()> {
        self.visits.checked_sub(visits).map(|left| self.visits = left)
    }

    fn visit(&mut self, schema: &'a Value, value: &Value) -> Option<()> {
        self.spend(1)?;
        if schema["$ref"].is_string() {
            referenced(self.root, schema)?;
        }
        // The error of each branch holds a copy of the value.
        for branches in ["anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()) {
            let size = |part: &Value| 1 + part.as_str().map_or(0, str::len) / 256;
            parts(value).try_for_each(|(part, _)| self.spend(size(part) * branches.len().max(1)))?;
        }
        applied(self.root, schema).try_for_each(|inner| self.visit(inner, value))?;
        for (name, member) in value.as_object().into_iter().flatten() {
            self.spend(1)?;
            let own = schema["properties"].get(name).or(schema.get("additionalProperties"));
            let patterned = schema["patternProperties"].as_object().into_iter().flat_map(|named| named.values());
            let mut all = patterned.chain(own).chain(schema.get("unevaluatedProperties"));
            all.try_for_each(|inner| self.visit(inner, member))?;
        }
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            self.spend(1)?;
            let own = schema["prefixItems"].get(index).or(schema["items"].get(index)).or(schema.get("items"));
            let others = ["additionalItems", "unevaluatedItems", "contains"].map(|keyword| schema.get(keyword));
            others.into_iter().flatten().chain(own).try_for_each(|inner| self.visit(inner, item))?;
        }
        Some(())
    }
}
