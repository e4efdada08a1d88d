//! Providers want a plain object at the root: no union, no reference and no other type.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Value, json};

use super::tree::{self, MAX_DEPTH, Node, Work};
use super::{SchemaError, refs};
use crate::json::Json;

const NOT_AT_ROOT: [&str; 7] = ["$ref", "allOf", "anyOf", "oneOf", "enum", "const", "not"];

/// Returns whether the schema describes no object, and so was wrapped in one.
pub(super) fn make_object(tree: &mut Value, work: &mut Work) -> Result<bool, SchemaError> {
    let Value::Object(root) = tree else { return Err(SchemaError::NotASchema) };
    if root.get("type").is_some_and(|name| name == "object") && !NOT_AT_ROOT.iter().any(|key| root.contains_key(*key)) {
        return Ok(false);
    }
    refs::detach_root(tree);
    let mut root = into_node(tree.take());
    let defs = root.shift_remove("$defs").unwrap_or_default();
    let id = root.shift_remove("$id");
    root.shift_remove("$schema");

    let lost_before = work.lost.len();
    let folded = Folder { defs: &defs, work }.fold(root.clone(), 0)?;
    let wrapped = folded.is_none();
    let mut object = Node::from_iter([("type".into(), "object".into())]);
    object.extend(folded.unwrap_or_else(|| {
        work.lost.truncate(lost_before);
        into_node(json!({"properties": {"value": root}, "required": ["value"], "additionalProperties": false}))
    }));
    object.entry("properties").or_insert_with(|| json!({}));
    object.extend(id.map(|id| ("$id".into(), id)));
    object.extend(defs.is_object().then(|| ("$defs".into(), defs)));
    *tree = object.into();
    Ok(wrapped)
}

/// Returns whether that could be done with nothing lost. A schema that constrains nothing allows more than objects.
pub(super) fn make_object_exactly(tree: &mut Value, work: &mut Work) -> Result<bool, SchemaError> {
    let lost_before = work.lost.len();
    let is_typed = tree.get("type").is_some();
    let wrapped = make_object(tree, work)?;
    let has_properties = tree.as_object().is_some_and(|root| tree::properties(root).next().is_some());
    Ok(!wrapped && work.lost.len() == lost_before && (is_typed || has_properties))
}

pub(super) fn wrap_value(value: &Json) -> Json {
    Json::object(|wrapper| _ = wrapper.field("value", value))
}

pub(super) fn unwrap_value(value: &Json) -> Option<Json> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Wrapper {
        value: Json,
    }
    value.is_object().then(|| value.parse::<Wrapper>().ok()).flatten().map(|wrapper| wrapper.value)
}

fn into_node(schema: Value) -> Node {
    match schema {
        Value::Object(node) => node,
        _ => Node::new(),
    }
}

struct Folder<'a> {
    defs: &'a Value,
    work: &'a mut Work,
}

impl Folder<'_> {
    /// The objects that `node` allows, as one schema with no `type`, or `None` if it allows none.
    fn fold(&mut self, mut node: Node, depth: usize) -> Result<Option<Node>, SchemaError> {
        if depth > MAX_DEPTH {
            return Err(SchemaError::TooDeep);
        }
        if !allows_objects(&node) {
            return Ok(None);
        }
        if node.shift_remove("type").is_some_and(|names| names.as_array().is_some_and(|names| names.len() > 1)) {
            self.work.lose("type", "");
        }
        for keyword in ["enum", "const", "not"] {
            if node.shift_remove(keyword).is_some() {
                self.work.lose(keyword, "");
            }
        }
        let mut parts = Vec::new();
        if let Some(reference) = node.shift_remove("$ref") {
            let definition = self.work.copy(refs::definition(self.defs, &reference).unwrap_or(&Value::Null))?;
            parts.push(self.fold_schema(definition, depth)?);
        }
        for part in take_list(&mut node, "allOf") {
            parts.push(self.fold_schema(part, depth)?);
        }
        for keyword in ["anyOf", "oneOf"] {
            let branches = take_list(&mut node, keyword);
            if branches.len() > 1 {
                self.work.lose(keyword, "");
            }
            if !branches.is_empty() {
                let objects = branches.into_iter().filter_map(|branch| self.fold_schema(branch, depth).transpose());
                parts.push(either(objects.collect::<Result<_, _>>()?));
            }
        }
        let parts: Option<Vec<Node>> = parts.into_iter().collect();
        Ok(parts.map(|parts| if parts.is_empty() { node } else { self.all([node].into_iter().chain(parts)) }))
    }

    fn fold_schema(&mut self, schema: Value, depth: usize) -> Result<Option<Node>, SchemaError> {
        if schema == false { Ok(None) } else { self.fold(into_node(schema), depth + 1) }
    }

    /// One object that keeps every part's constraints.
    fn all(&mut self, parts: impl Iterator<Item = Node>) -> Node {
        let (mut whole, mut variants) = (Node::new(), Variants::default());
        let (mut required, mut seen) = (Vec::new(), HashSet::new());
        let mut fewest_when_limited = usize::MAX;
        for mut part in parts {
            if part.get("additionalProperties").is_some_and(|others| *others != true) {
                fewest_when_limited = fewest_when_limited.min(tree::properties(&part).count());
            }
            variants.add(&mut part);
            required.extend(take_list(&mut part, "required").into_iter().filter(|name| seen.insert(name.to_string())));
            // A condition and its outcomes mean something only together.
            if whole.contains_key("if") && part.contains_key("if") {
                part.retain(|keyword, _| !matches!(keyword.as_str(), "if" | "then" | "else"));
                self.work.lose("if", "");
            }
            for (keyword, value) in part {
                match (whole.get_mut(&keyword), value) {
                    (None, value) => _ = whole.insert(keyword, value),
                    (Some(Value::String(known)), Value::String(more)) if keyword == "description" => {
                        known.extend(["\n", &more]);
                    }
                    (Some(known), value) if *known != value && tree::constraint(&keyword).is_some() => {
                        self.work.lose(&keyword, "");
                    }
                    _ => {}
                }
            }
        }
        // A part's limit on other properties no longer covers those that the other parts declare.
        if fewest_when_limited < variants.0.len() {
            self.work.lose("additionalProperties", "");
        }
        whole.insert("properties".into(), variants.joined_by("allOf"));
        whole.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
        whole
    }
}

fn allows_objects(node: &Node) -> bool {
    let has = |keyword: &str| node.contains_key(keyword);
    let typed = if has("type") { tree::has_type(node, "object") } else { has("properties") || !has("items") };
    typed
        && node.get("const").is_none_or(Value::is_object)
        && (!has("enum") || tree::list(node, "enum").iter().any(Value::is_object))
}

fn take_list(node: &mut Node, keyword: &str) -> Vec<Value> {
    match node.shift_remove(keyword) {
        Some(Value::Array(items)) => items,
        _ => Vec::new(),
    }
}

/// One object that allows what any branch does, and whose description tells the model of the choice.
fn either(mut branches: Vec<Node>) -> Option<Node> {
    if branches.len() < 2 {
        return branches.pop();
    }
    let mut required: Vec<_> = tree::required(&branches[0]).collect();
    for branch in &branches {
        let own: HashSet<_> = tree::required(branch).collect();
        required.retain(|name| own.contains(name));
    }
    let mut whole = Node::new();
    let forms: Vec<_> = branches.iter().map(describe).collect();
    whole
        .insert("description".into(), format!("Give one of these sets of properties: {}.", forms.join("; or ")).into());
    whole.insert("required".into(), required.into());
    if branches.iter().all(|branch| tree::is_closed(branch) && !branch.contains_key("patternProperties")) {
        whole.insert("additionalProperties".into(), false.into());
    }
    let mut variants = Variants::default();
    branches.iter_mut().for_each(|branch| variants.add(branch));
    whole.insert("properties".into(), variants.joined_by("anyOf"));
    Some(whole)
}

fn describe(branch: &Node) -> String {
    let required: HashSet<_> = tree::required(branch).collect();
    let declared = tree::properties(branch).map(|(name, property)| {
        let fixed = property.get("const").or_else(|| property["enum"].as_array().filter(|all| all.len() == 1)?.first());
        let value = fixed.map(|value| format!(" = {value}")).unwrap_or_default();
        format!("{name}{value}{}", if required.contains(name.as_str()) { "" } else { " (optional)" })
    });
    let others = tree::required(branch).filter(|name| !tree::declares(branch, name)).map(str::to_owned);
    format!("{{{}}}", declared.chain(others).collect::<Vec<_>>().join(", "))
}

/// Each property with the list of its distinct schemas, in the order met.
#[derive(Default)]
struct Variants(Node, HashSet<(String, String)>);

impl Variants {
    fn add(&mut self, part: &mut Node) {
        for (name, schema) in into_node(part.shift_remove("properties").unwrap_or_default()) {
            if self.1.insert((name.clone(), schema.to_string())) {
                tree::push(&mut self.0, &name, schema);
            }
        }
    }

    fn joined_by(mut self, keyword: &str) -> Value {
        for schemas in self.0.values_mut() {
            *schemas = if schemas.get(1).is_none() { schemas[0].take() } else { json!({ keyword: schemas.take() }) };
        }
        self.0.into()
    }
}
