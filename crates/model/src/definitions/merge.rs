//! Brings a gateway's definitions into line with a [`Bundle`].

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use toolgate_wire::catalog::Catalog;
use toolgate_wire::{Error, Reason};

use super::changes::{alike, changed_secrets};
use super::{
    Bundle, BundledFlow, BundledOrigin, Change, Definitions, Flow, FlowDefinition, Origins, PinnedVersion,
    ToolDefinition, check_name,
};

impl Definitions {
    /// Adds and replaces what the bundle holds. `prune` also deletes what it lacks. A second merge changes nothing.
    pub fn merge(&mut self, bundle: Bundle, prune: bool, catalog: &Catalog) -> Result<Vec<Change>, Error> {
        let before = self.clone();
        let tools = distinct("tools", bundle.tools.iter().map(|tool| &tool.name))?;
        let flows = distinct("flows", bundle.flows.iter().map(|flow| &flow.name))?;
        if prune {
            self.tools.retain(|name, _| tools.contains(name));
            self.flows.retain(|name, _| flows.contains(name));
            let kept = bundle.environments.clone().unwrap_or_else(|| Self::default().environments);
            self.environments.retain(|name| kept.contains(name));
        }
        for name in bundle.environments.into_iter().flatten() {
            check_name("environments", &name)?;
            self.environments.insert(name);
        }
        self.merge_origins(&bundle.origins, prune)?;
        for tool in bundle.tools {
            let place = within("tool", &tool.name);
            self.merge_tool(tool).map_err(place)?;
        }
        for flow in &bundle.flows {
            self.merge_flow(flow, prune, catalog).map_err(within("flow", &flow.name))?;
        }
        Ok(Change::between(&before, self))
    }

    fn merge_origins(&mut self, entries: &[BundledOrigin], prune: bool) -> Result<(), Error> {
        let mut listed = Origins::default();
        for entry in entries {
            match entry {
                BundledOrigin::Plain(origin) => listed.add(origin, None)?,
                BundledOrigin::Limited { origin, expires_at, environments } => {
                    listed.add(origin, *expires_at)?;
                    listed.set_environments(origin, environments.clone())?;
                }
            }
        }
        let updated = self.origins.live().filter_map(|known| {
            // A preview registers its own origin, with an expiry, so no file lists it.
            let stays = !prune || known.expires_at.is_some();
            listed.live().find(|entry| entry.pattern == known.pattern).or(stays.then_some(known))
        });
        let added = listed.live().filter(|entry| self.origins.live().all(|known| known.pattern != entry.pattern));
        self.origins = updated.chain(added).cloned().collect();
        Ok(())
    }

    fn merge_tool(&mut self, tool: ToolDefinition) -> Result<(), Error> {
        let stored = self.tools.get(&tool.name).cloned();
        let new = self.put_tool(tool)?;
        if let Some(stored) = stored.filter(|old| alike(old, &new) && changed_secrets(old, &new).is_empty()) {
            self.tools.insert(stored.name.clone(), stored);
        }
        Ok(())
    }

    /// Two gateways number a flow's versions differently once their histories part, so a pin follows the content.
    fn merge_flow(&mut self, bundled: &BundledFlow, prune: bool, catalog: &Catalog) -> Result<(), Error> {
        check_name("name", &bundled.name)?;
        let mut flow = self.flows.get(&bundled.name).map(|flow| Flow::clone(flow)).unwrap_or_default();
        let earlier = &bundled.earlier_versions;
        let shares_history = flow.versions.len() <= earlier.len()
            && flow.versions.iter().zip(earlier.values()).all(|(stored, listed)| alike(&**stored, listed));
        let known = flow.versions.len();

        let mut numbers = BTreeMap::new();
        for (index, (number, definition)) in earlier.iter().enumerate() {
            let is_pinned = bundled.pins.values().any(|pin| *pin == PinnedVersion::Number(*number));
            let here = if shares_history && index < known {
                index as u32 + 1
            } else if !shares_history && !is_pinned {
                continue;
            } else if let Some(found) = find(&flow, definition, *number).filter(|_| !shares_history) {
                found
            } else {
                // A version that nothing runs may name a model that has since been retired.
                append(&mut flow, definition.clone(), is_pinned.then_some(catalog))
                    .map_err(within("earlier version", &number.to_string()))?
            };
            numbers.insert(*number, here);
        }
        let latest = append(&mut flow, bundled.latest(), Some(catalog))?;

        flow.pins.retain(|environment, _| !prune || bundled.pins.contains_key(environment));
        for (environment, pin) in &bundled.pins {
            let version = match *pin {
                PinnedVersion::Latest => latest,
                PinnedVersion::Number(number) if numbers.contains_key(&number) => numbers[&number],
                // A version that this merge has just added has its number by chance, and may not be the one meant.
                PinnedVersion::Number(number) if (1..=known).contains(&(number as usize)) => number,
                PinnedVersion::Number(number) => {
                    let problem = format!(
                        "neither `earlierVersions` nor the gateway has a version {number}. Write `latest` for the flow \
                         as it is here, or add that version, as `toolgate export` does"
                    );
                    return Err(Error::invalid(format!("pins.{environment}"), problem));
                }
            };
            flow.pin(environment, version);
        }
        self.flows.insert(bundled.name.clone(), Arc::new(flow));
        Ok(())
    }
}

/// The version that holds `definition`: `usual` if that does, else the first.
fn find(flow: &Flow, definition: &FlowDefinition, usual: u32) -> Option<u32> {
    let definition = FlowDefinition { name: None, ..definition.clone() };
    let holds = |number: &u32| flow.version(*number).is_ok_and(|stored| alike(&**stored, &definition));
    [usual].into_iter().chain(1..=flow.newest()).find(holds)
}

fn append(flow: &mut Flow, mut definition: FlowDefinition, catalog: Option<&Catalog>) -> Result<u32, Error> {
    definition.name = None;
    if flow.versions.last().is_none_or(|newest| !alike(&**newest, &definition)) {
        definition.check(catalog)?;
        flow.versions.push(Arc::new(definition));
    }
    Ok(flow.newest())
}

fn distinct<'a>(field: &str, names: impl Iterator<Item = &'a String>) -> Result<HashSet<&'a String>, Error> {
    let mut seen = HashSet::new();
    for (index, name) in names.enumerate() {
        let field = format!("{field}[{index}].name");
        check_name(&field, name)?;
        if !seen.insert(name) {
            return Err(Error::invalid(field, format!("`{name}` is defined twice")));
        }
    }
    Ok(seen)
}

fn within(kind: &str, name: &str) -> impl FnOnce(Error) -> Error + use<> {
    let place = format!("In the {kind} `{name}`");
    move |error| Error::new(Reason::InvalidRequest, format!("{place}: {error}"))
}
