//! Definitions as documents: one for each tool, each flow's pins and each of its versions, the environments and the origins.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use toolgate_model::definitions::{Definitions, Flow, Origins, RegisteredOrigin, Secret, ToolDefinition};
use toolgate_wire::{Error, Reason};

use super::{Kind, RegistryRow, Snapshot};
use crate::cipher::Cipher;
use crate::db::{damaged, from_json};
use crate::{Editor, Store};

#[derive(Serialize, Deserialize)]
struct StoredTool {
    /// With `null` for each secret.
    definition: ToolDefinition,
    /// Sealed, by the path of the field.
    secrets: BTreeMap<String, String>,
}

/// Its pattern, its expiry and its environments.
#[derive(Serialize, Deserialize)]
struct StoredOrigin(String, Option<Timestamp>, #[serde(default)] BTreeSet<String>);

impl Store {
    pub fn definitions(&self) -> Arc<Definitions> {
        self.shared().registry.snapshot().definitions.clone()
    }

    /// What [`Editor::edit`] would answer. Nothing is stored.
    pub fn dry_run<T>(&self, change: impl FnOnce(&mut Definitions) -> Result<T, Error>) -> Result<T, Error> {
        edit_copy(&self.shared().registry.snapshot(), change).map(|(value, _)| value)
    }
}

impl Editor {
    /// Runs `change` on a copy of the latest definitions, and stores all of the difference or none of it.
    pub fn edit<T, F>(&self, change: F) -> impl Future<Output = Result<T, Error>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Definitions) -> Result<T, Error> + Send + 'static,
    {
        let editor = self.clone();
        let decide = |latest: &Snapshot, cipher: &Cipher| {
            let (value, edited) = edit_copy(latest, change)?;
            Ok((value, difference(&latest.definitions, &edited, cipher)?))
        };
        async move { editor.change(decide).await }
    }
}

fn edit_copy<T>(
    latest: &Snapshot,
    change: impl FnOnce(&mut Definitions) -> Result<T, Error>,
) -> Result<(T, Definitions), Error> {
    let mut edited = Definitions::clone(&latest.definitions);
    let value = change(&mut edited)?;
    edited.check_references(&latest.definitions)?;
    check_bound_keys(latest, &edited)?;
    Ok((value, edited))
}

fn check_bound_keys(latest: &Snapshot, edited: &Definitions) -> Result<(), Error> {
    for key in latest.keys.values().map(|stored| &stored.key) {
        if let Some(name) = key.grant.environment.as_ref().filter(|name| !edited.environments.contains(*name)) {
            let message = format!("The environment `{name}` cannot be deleted: the key `{}` is bound to it.", key.id);
            return Err(Error::new(Reason::Conflict, message));
        }
    }
    Ok(())
}

fn difference(before: &Definitions, after: &Definitions, cipher: &Cipher) -> Result<Vec<RegistryRow>, Error> {
    let mut documents = Vec::new();
    for (name, _, tool) in changed(&before.tools, &after.tools) {
        documents.push(tool_row(name, tool, cipher)?);
    }
    for (name, old, new) in changed(&before.flows, &after.flows) {
        documents.push(RegistryRow::new(Kind::Flow, name, new.map(|flow| &flow.pins))?);
        let [old, new] = [old, new].map(|flow| flow.map_or(&[][..], |flow| &flow.versions));
        for index in (0..old.len().max(new.len())).filter(|index| !same(old.get(*index), new.get(*index))) {
            documents.push(RegistryRow::new(Kind::FlowVersion, &format!("{name}/{:010}", index + 1), new.get(index))?);
        }
    }
    if before.environments != after.environments {
        documents.push(RegistryRow::new(Kind::Environments, "", Some(&after.environments))?);
    }
    if before.origins != after.origins {
        let store =
            |it: &RegisteredOrigin| StoredOrigin(it.pattern.to_string(), it.expires_at, it.environments.clone());
        let entries: Vec<_> = after.origins.live().map(store).collect();
        documents.push(RegistryRow::new(Kind::Origins, "", Some(&entries))?);
    }
    Ok(documents)
}

/// Each name whose value differs, with the old value and the new.
fn changed<'a, T: PartialEq>(
    before: &'a BTreeMap<String, Arc<T>>,
    after: &'a BTreeMap<String, Arc<T>>,
) -> impl Iterator<Item = (&'a str, Option<&'a T>, Option<&'a T>)> {
    let names = before.keys().chain(after.keys().filter(|name| !before.contains_key(*name)));
    let all = names.map(|name| (name, before.get(name), after.get(name)));
    let different = all.filter(|(_, old, new)| !same(*old, *new));
    different.map(|(name, old, new)| (name.as_str(), old.map(Arc::as_ref), new.map(Arc::as_ref)))
}

fn same<T: PartialEq>(old: Option<&Arc<T>>, new: Option<&Arc<T>>) -> bool {
    old.map(Arc::as_ptr) == new.map(Arc::as_ptr) || old == new
}

pub(super) fn apply(
    definitions: &mut Definitions,
    kind: Kind,
    name: String,
    body: Option<&[u8]>,
    cipher: &Cipher,
) -> Result<(), Error> {
    let Definitions { tools, flows, environments, origins, index: _ } = definitions;
    match (kind, body) {
        (Kind::Tool, Some(body)) => _ = tools.insert(name.clone(), Arc::new(open(&name, from_json(body)?, cipher)?)),
        (Kind::Tool, None) => _ = tools.remove(&name),
        (Kind::Flow, Some(body)) => Arc::make_mut(flows.entry(name).or_default()).pins = from_json(body)?,
        (Kind::Flow, None) => _ = flows.remove(&name),
        (Kind::FlowVersion, _) => {
            let (flow, version) = name.rsplit_once('/').unwrap_or_default();
            if let Some(flow) = flows.get_mut(flow) {
                set_version(Arc::make_mut(flow), version.parse().map_err(damaged)?, body)?;
            }
        }
        (Kind::Environments, Some(body)) => *environments = from_json(body)?,
        (Kind::Origins, Some(body)) => *origins = parse_origins(from_json(body)?)?,
        _ => {}
    }
    Ok(())
}

/// A version is replaced or dropped when its flow was deleted and made again.
fn set_version(flow: &mut Flow, version: usize, body: Option<&[u8]>) -> Result<(), Error> {
    let index = version.saturating_sub(1);
    match body.map(from_json).transpose()? {
        None => flow.versions.truncate(index),
        Some(definition) if index < flow.versions.len() => flow.versions[index] = definition,
        Some(definition) if index == flow.versions.len() => flow.versions.push(definition),
        Some(_) => return Err(damaged("a version of a flow is missing")),
    }
    Ok(())
}

fn parse_origins(entries: Vec<StoredOrigin>) -> Result<Origins, Error> {
    let entry = |StoredOrigin(pattern, expires_at, environments)| {
        Ok(RegisteredOrigin { pattern: pattern.parse().map_err(damaged)?, expires_at, environments })
    };
    entries.into_iter().map(entry).collect()
}

pub(super) fn tool_row(name: &str, tool: Option<&ToolDefinition>, cipher: &Cipher) -> Result<RegistryRow, Error> {
    let stored = tool.map(|tool| seal(name, tool.clone(), cipher)).transpose()?;
    RegistryRow::new(Kind::Tool, name, stored.as_ref())
}

fn seal(name: &str, mut definition: ToolDefinition, cipher: &Cipher) -> Result<StoredTool, Error> {
    let mut secrets = BTreeMap::new();
    for (field, secret) in definition.secrets_mut() {
        let plain = serde_json::to_vec(&(secret.expose(), &secret.origins)).map_err(damaged)?;
        secrets.insert(field.clone(), cipher.seal(&[name, &field], plain)?);
    }
    Ok(StoredTool { definition, secrets })
}

fn open(
    name: &str,
    StoredTool { mut definition, secrets }: StoredTool,
    cipher: &Cipher,
) -> Result<ToolDefinition, Error> {
    for (field, secret) in definition.secrets_mut() {
        let plain = secrets.get(&field).and_then(|sealed| cipher.open(&[name, &field], sealed.as_bytes()));
        let (value, origins): (Option<String>, BTreeSet<String>) = plain
            .and_then(|plain| serde_json::from_slice(&plain).ok())
            .ok_or_else(|| damaged(format_args!("`{field}` of the tool `{name}` does not decrypt")))?;
        *secret = Secret { value: value.map(Into::into), origins };
    }
    Ok(definition)
}
