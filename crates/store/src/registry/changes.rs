//! Describes a change to the documents for the audit list. Every change passes here, so none can be left out.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use toolgate_model::Key;
use toolgate_model::definitions::{RegisteredOrigin, ToolDefinition};

use super::{Kind, RegistryRow, Snapshot};
use crate::audit::{AuditAction, AuditEntry, AuditKind};

pub(super) fn describe(by: Option<&Key>, rows: &[RegistryRow], old: &Snapshot, new: &Snapshot) -> Vec<AuditEntry> {
    let entry = |kind, name: &str, was: bool, is: bool| {
        let action = match (was, is) {
            (false, _) => AuditAction::Create,
            (true, true) => AuditAction::Update,
            (true, false) => AuditAction::Delete,
        };
        AuditEntry::new(by, action, kind, name)
    };
    // Environments and origins are each one document, which holds a list.
    let of_list = |kind, members: fn(&Snapshot) -> BTreeMap<String, Value>| {
        let (before, after) = (members(old), members(new));
        let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        let changed = names.into_iter().filter(|name| before.get(*name) != after.get(*name));
        let describe = |name: &String| {
            entry(kind, name, before.contains_key(name), after.contains_key(name)).with(json!(after.get(name)))
        };
        changed.map(describe).collect::<Vec<_>>()
    };
    let mut entries = Vec::new();
    for RegistryRow { kind, name, .. } in rows {
        match kind {
            Kind::Tool => {
                let [before, after] = [old, new].map(|snapshot| snapshot.definitions.tools.get(name));
                let fields = before.zip(after).map(|(before, after)| changed_fields(before, after));
                entries.push(
                    entry(AuditKind::Tool, name, before.is_some(), after.is_some()).with(json!({"fields": fields})),
                );
            }
            Kind::Flow => {
                let [before, after] = [old, new].map(|snapshot| snapshot.definitions.flows.get(name));
                let detail =
                    after.map(|flow| json!({"version": flow.newest(), "pins": Value::from_iter(flow.current_pins())}));
                entries.push(entry(AuditKind::Flow, name, before.is_some(), after.is_some()).with(json!(detail)));
            }
            Kind::Key => {
                let [before, after] = [old, new].map(|snapshot| snapshot.keys.get(name));
                let mut entry = entry(AuditKind::Key, name, before.is_some(), after.is_some());
                if before.zip(after).is_some_and(|(before, after)| before.hash != after.hash) {
                    entry.action = AuditAction::Rotate;
                }
                entries.push(entry.with(json!(after.or(before).map(|stored| &stored.key.grant))));
            }
            Kind::Budget => {
                let [before, after] = [old, new].map(|snapshot| snapshot.budgets.get(&name.parse().ok()?));
                entries.extend(after.or(before).map(|stored| {
                    let entry = entry(AuditKind::Budget, &stored.customer_id, before.is_some(), after.is_some());
                    entry.with(json!(stored.budget))
                }));
            }
            Kind::Environments => entries.extend(of_list(AuditKind::Environment, |snapshot| {
                snapshot.definitions.environments.iter().map(|name| (name.clone(), Value::Null)).collect()
            })),
            Kind::Origins => entries.extend(of_list(AuditKind::Origin, |snapshot| {
                let detail = |origin: &RegisteredOrigin| {
                    let environments = Some(&origin.environments).filter(|names| !names.is_empty());
                    (origin.pattern.to_string(), json!({"expiresAt": origin.expires_at, "environments": environments}))
                };
                snapshot.definitions.origins.live().map(detail).collect()
            })),
            // A version is written together with its flow's own document.
            Kind::FlowVersion | Kind::KeySample | Kind::SignOuts => {}
        }
    }
    entries
}

/// Only the names, since a value may be a secret.
fn changed_fields(before: &ToolDefinition, after: &ToolDefinition) -> BTreeSet<String> {
    let (old, new) = (json!(before), json!(after));
    let names = [&old, &new].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
    let mut changed: BTreeSet<_> = names.filter(|name| old[name] != new[name]).cloned().collect();
    changed.extend(toolgate_model::definitions::changed_secrets(before, after));
    changed
}
