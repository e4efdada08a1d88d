//! `${NAME}` references, which stand for secrets in a definitions file.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use crate::document::items;

/// Replaces each reference in a secret field by its variable's value. Text anywhere else is left alone.
pub fn fill(definitions: &mut Value, variable: impl Fn(&str) -> Option<String>) -> Result<(), String> {
    let mut unset = BTreeSet::new();
    for (path, secret) in secret_fields(definitions) {
        let Value::String(text) = secret else { continue };
        let value = |name: &str| variable(name).or_else(|| unset.insert(name.to_owned()).then(String::new));
        *text = expand(text, value).ok_or_else(|| {
            format!("`{}`: write a reference as ${{NAME}}, or $${{ for the characters themselves", path.join("."))
        })?;
    }
    match Vec::from_iter(unset).join(", ") {
        names if names.is_empty() => Ok(()),
        names => Err(format!("not set in the environment: {names}. Set each, or write `null` to keep a stored secret")),
    }
}

/// `None` if a reference is malformed.
fn expand(mut text: &str, mut value: impl FnMut(&str) -> Option<String>) -> Option<String> {
    let mut filled = String::new();
    while let Some((before, after)) = text.split_once("${") {
        filled += before;
        if before.ends_with('$') {
            filled.push('{');
            text = after;
            continue;
        }
        let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let (name, rest) = after.split_once('}').filter(|(name, _)| is_name(name.trim()))?;
        filled.extend(value(name.trim()));
        text = rest;
    }
    Some(filled + text)
}

/// Puts a reference in each secret field, and returns the variables' names.
pub fn refer(definitions: &mut Value) -> Vec<String> {
    let (mut names, mut taken) = (Vec::new(), HashSet::new());
    for (path, secret) in secret_fields(definitions) {
        // The prefix keeps a tool named `openai` from being handed OPENAI_API_KEY.
        let words =
            path.iter().filter(|word| !matches!(word.as_str(), "environmentOverrides" | "headers" | "secretQuery"));
        let stem = words.fold("TOOL".to_owned(), |stem, word| format!("{stem}_{word}"));
        let stem = stem.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_ascii_uppercase();
        let name = super::unused_name(&stem, |name| !taken.insert(name.to_owned()));
        *secret = format!("${{{name}}}").into();
        names.push(name);
    }
    names
}

/// Each secret, by the tool's name and the path within the tool.
fn secret_fields(definitions: &mut Value) -> Vec<(Vec<String>, &mut Value)> {
    let mut found = Vec::new();
    for tool in items(definitions, "tools") {
        let name = tool["name"].as_str().unwrap_or_default().to_owned();
        collect(vec![name], tool, &mut found);
    }
    found
}

fn collect<'a>(path: Vec<String>, holder: &'a mut Value, found: &mut Vec<(Vec<String>, &'a mut Value)>) {
    for (field, entries) in holder.as_object_mut().into_iter().flatten() {
        for (name, value) in entries.as_object_mut().into_iter().flatten() {
            let path = [&path[..], &[field.clone(), name.clone()]].concat();
            match field.as_str() {
                "headers" | "secretQuery" => found.push((path, value)),
                "environmentOverrides" => collect(path, value, found),
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_not_expanded_again_and_a_malformed_reference_is_refused() {
        let value = |name: &str| Some(format!("${{{name}{name}}}"));
        assert_eq!(expand("Bearer ${A}, $${B} $C ${ D }", value).unwrap(), "Bearer ${AA}, ${B} $C ${DD}");
        for malformed in ["${A", "${}", "${A:-fallback}"] {
            assert_eq!(expand(malformed, value), None, "{malformed}");
        }
    }

    #[test]
    fn two_secrets_never_share_a_variable() {
        let tool = |name| json!({"name": name, "headers": {"key": null}, "secretQuery": {"key": null}});
        let names = refer(&mut json!({"tools": [tool("a-b"), tool("a_b")]}));
        assert_eq!(names, ["TOOL_A_B_KEY", "TOOL_A_B_KEY_2", "TOOL_A_B_KEY_3", "TOOL_A_B_KEY_4"]);
    }
}
