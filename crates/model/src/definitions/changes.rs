//! How two snapshots of the definitions differ, told without any secret.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{BundledOrigin, Definitions, ToolDefinition};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub action: Action,
    /// `environment`, `origin`, `tool` or `flow`.
    pub kind: String,
    pub name: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
    /// The fields whose secret has a new value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_secrets: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Delete,
}

impl Change {
    pub(super) fn between(old: &Definitions, new: &Definitions) -> Vec<Self> {
        let mut changes = Vec::new();
        for ((kind, mut before), (_, mut after)) in views(old).into_iter().zip(views(new)) {
            for name in before.keys().chain(after.keys()).cloned().collect::<BTreeSet<_>>() {
                let tools = old.tools.get(&name).zip(new.tools.get(&name)).filter(|_| kind == "tool");
                let changed_secrets = tools.map(|(old, new)| changed_secrets(old, new)).unwrap_or_default();
                let (before, after) = (before.remove(&name), after.remove(&name));
                let action = match (&before, &after) {
                    (None, _) => Action::Create,
                    (_, None) => Action::Delete,
                    _ if alike(&before, &after) && changed_secrets.is_empty() => continue,
                    _ => Action::Update,
                };
                changes.push(Self { action, kind: kind.to_owned(), name, before, after, changed_secrets });
            }
        }
        changes
    }
}

fn views(definitions: &Definitions) -> [(&'static str, BTreeMap<String, Value>); 4] {
    let Definitions { tools, flows, environments, origins, index: _ } = definitions;
    let flows = flows.iter().map(|(name, flow)| {
        let mut view = json!(flow.versions.last());
        view["version"] = flow.newest().into();
        view["pins"] = Value::from_iter(flow.current_pins());
        (name.clone(), view)
    });
    let origins = origins.live().map(|entry| (entry.pattern.to_string(), json!(BundledOrigin::from(entry))));
    [
        ("environment", environments.iter().map(|name| (name.clone(), json!(name))).collect()),
        ("origin", origins.collect()),
        ("tool", tools.iter().map(|(name, tool)| (name.clone(), json!(tool))).collect()),
        ("flow", flows.collect()),
    ]
}

/// Equal but for how their JSON was spaced and escaped. The order of keys counts, since a model sees it.
pub(super) fn alike<T: Serialize>(one: &T, other: &T) -> bool {
    let text = |value| serde_json::to_value(value).map(|tree| tree.to_string()).ok();
    text(one).is_some_and(|one| Some(one) == text(other))
}

/// The fields whose secret has a new value.
pub fn changed_secrets(old: &ToolDefinition, new: &ToolDefinition) -> Vec<String> {
    let (mut old, mut new) = (old.clone(), new.clone());
    let old: BTreeMap<_, _> = old.secrets_mut().collect();
    let changed =
        new.secrets_mut().filter(|(field, new)| old.get(field).is_some_and(|old| old.expose() != new.expose()));
    changed.map(|(field, _)| field).collect()
}
