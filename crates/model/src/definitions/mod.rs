//! Tools, flows, environments and callback origins, and the rules for changing them.

mod body_format;
mod bundle;
mod changes;
mod flow;
mod imported;
mod merge;
mod origins;
mod search;
mod secret;
mod selection;
mod selector;
mod style;
mod target;
mod template;
mod tool;
mod tool_url;
mod usage;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use body_format::BodyFormat;
pub use bundle::{Bundle, BundledFlow, BundledOrigin, PinnedVersion};
pub use changes::{Action, Change, changed_secrets};
pub use flow::{Flow, FlowDefinition, FlowTemplate};
pub use imported::Imported;
pub use origins::{Origins, RegisteredOrigin, Registration};
pub use search::{SearchIndex, covers, is_pattern};
pub use secret::Secret;
pub use selection::FlowParameter;
pub use selector::{SelectError, Selector};
pub use style::{Serialization, Style};
pub use target::{Target, TargetError};
pub use template::{Segment, Template, fold_name};
pub use tool::{Method, Override, RUN_PLACEHOLDERS, SecretMap, ToolDefinition, ToolType};
pub use tool_url::{COMPONENT, ToolUrl};
use toolgate_wire::catalog::Catalog;
use toolgate_wire::json::Json;
use toolgate_wire::{Error, Reason};

use crate::validator::Validator;

pub const DEVELOPMENT: &str = "development";
pub const PRODUCTION: &str = "production";

/// One immutable snapshot, which a run holds from start to end. An edit works on a copy.
#[derive(Clone, Debug)]
pub struct Definitions {
    pub tools: BTreeMap<String, Arc<ToolDefinition>>,
    pub flows: BTreeMap<String, Arc<Flow>>,
    pub environments: BTreeSet<String>,
    pub origins: Origins,
    pub index: SearchIndex,
}

impl Default for Definitions {
    fn default() -> Self {
        let environments = [DEVELOPMENT, "staging", PRODUCTION].map(String::from).into();
        let (origins, index) = Default::default();
        Self { tools: BTreeMap::new(), flows: BTreeMap::new(), environments, origins, index }
    }
}

impl Definitions {
    pub fn tool(&self, name: &str) -> Result<&Arc<ToolDefinition>, Error> {
        self.tools.get(name).ok_or_else(|| {
            Error::new(Reason::NotFound, format!("There is no tool named `{name}`. `GET /api/v1/tools` lists them."))
        })
    }

    pub fn flow(&self, name: &str) -> Result<&Arc<Flow>, Error> {
        self.flows.get(name).ok_or_else(|| {
            Error::new(
                Reason::FlowNotFound,
                format!("There is no flow named `{name}`. `GET /api/v1/flows` lists them."),
            )
        })
    }

    pub fn check_environment(&self, name: &str) -> Result<(), Error> {
        if self.environments.contains(name) {
            return Ok(());
        }
        let known = self.environments.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        Err(Error::new(Reason::EnvironmentUnknown, format!("There is no environment `{name}`. There are: {known}.")))
    }

    /// Creates or replaces a tool. A secret given as `null` keeps its stored value.
    pub fn put_tool(&mut self, mut tool: ToolDefinition) -> Result<Arc<ToolDefinition>, Error> {
        tool.check()?;
        tool.settle_secrets(self.tools.get(&tool.name).map(|stored| &**stored))?;
        let tool = Arc::new(tool);
        self.tools.insert(tool.name.clone(), tool.clone());
        Ok(tool)
    }

    /// Stores a discovered tool. An earlier import of it is refreshed; any other tool of its name is a conflict.
    pub fn import_tool(&mut self, mut tool: ToolDefinition) -> Result<Arc<ToolDefinition>, Error> {
        let name = tool.name.clone();
        if let Some(stored) = self.tools.get(&name) {
            if stored.tool_type != ToolType::Mcp || stored.web_url != tool.web_url {
                let message = format!("There is another tool named `{name}` already. Give a `prefix`, or delete it.");
                return Err(Error::new(Reason::Conflict, message));
            }
            (tool.timeout_ms, tool.approval, tool.wait_ms) = (stored.timeout_ms, stored.approval, stored.wait_ms);
            tool.max_result_bytes = stored.max_result_bytes;
            tool.select.clone_from(&stored.select);
            tool.environment_overrides.clone_from(&stored.environment_overrides);
        }
        self.put_tool(tool).map_err(|error| Error { message: format!("The tool `{name}`: {error}"), ..error })
    }

    pub fn delete_tool(&mut self, name: &str) -> Result<(), Error> {
        self.tool(name)?;
        self.tools.remove(name);
        Ok(())
    }

    /// Adds a version, unless the newest one is the same. Returns the version that now holds this definition.
    pub fn put_flow(&mut self, name: &str, mut definition: FlowDefinition, catalog: &Catalog) -> Result<u32, Error> {
        check_name("name", name)?;
        if definition.name.take().is_some_and(|inner| inner != name) {
            return Err(Error::invalid(
                "name",
                format!("it differs from `{name}`, the name that the flow is saved under"),
            ));
        }
        definition.check(Some(catalog))?;
        let flow = self.flows.entry(name.to_owned()).or_default();
        if flow.versions.last().is_none_or(|newest| !changes::alike(&**newest, &definition)) {
            Arc::make_mut(flow).versions.push(Arc::new(definition));
        }
        Ok(flow.newest())
    }

    pub fn delete_flow(&mut self, name: &str) -> Result<(), Error> {
        self.flow(name)?;
        self.flows.remove(name);
        Ok(())
    }

    pub fn pin(&mut self, name: &str, version: u32, environment: &str) -> Result<(), Error> {
        self.flow(name)?.version(version)?;
        self.check_environment(environment)?;
        self.edit_flow(name, |flow| flow.pin(environment, version))
    }

    pub fn unpin(&mut self, name: &str, environment: &str) -> Result<(), Error> {
        self.flow(name)?.pinned(environment)?;
        self.edit_flow(name, |flow| _ = flow.pins.remove(environment))
    }

    /// Pins in `to` the version that is pinned in `from`, and returns it.
    pub fn promote(&mut self, name: &str, from: &str, to: &str) -> Result<u32, Error> {
        self.check_environment(from)?;
        let version = self.flow(name)?.choose(Some(from), None)?;
        self.pin(name, version, to).map(|()| version)
    }

    /// Goes back to the version that was pinned before the present one, and returns it.
    pub fn roll_back(&mut self, name: &str, environment: &str) -> Result<u32, Error> {
        self.check_environment(environment)?;
        let earlier = self.flow(name)?.pins.get(environment).and_then(|history| history.iter().rev().nth(1).copied());
        let message = || format!("`{name}` had no earlier pin in `{environment}`. Pin a version by its number.");
        let version = earlier.ok_or_else(|| Error::new(Reason::Conflict, message()))?;
        self.edit_flow(name, |flow| _ = flow.pins.get_mut(environment).and_then(Vec::pop)).map(|()| version)
    }

    pub fn add_environment(&mut self, name: &str) -> Result<(), Error> {
        check_name("name", name)?;
        self.environments.insert(name.to_owned());
        Ok(())
    }

    pub fn delete_environment(&mut self, name: &str) -> Result<(), Error> {
        self.check_environment(name)?;
        self.environments.remove(name);
        Ok(())
    }

    fn edit_flow(&mut self, name: &str, edit: impl FnOnce(&mut Flow)) -> Result<(), Error> {
        self.flow(name)?;
        if let Some(flow) = self.flows.get_mut(name) {
            edit(Arc::make_mut(flow));
        }
        Ok(())
    }

    /// Checks what definitions say of each other. It runs once a whole edit is made, so the order of its steps is free.
    pub fn check_references(&self, before: &Self) -> Result<(), Error> {
        // A name that was there before the edit has been deleted while in use; any other is a mistake in the edit.
        let missing = |existed: bool, reason, kind, name: &str, user: String| {
            Err(if existed {
                Error::new(Reason::Conflict, format!("The {kind} `{name}` cannot be deleted: {user} uses it."))
            } else {
                Error::new(reason, format!("There is no {kind} `{name}`, which {user} names. Create it first."))
            })
        };
        let environment = |name: &String, user: &dyn Fn() -> String| match self.environments.contains(name) {
            true => Ok(()),
            false => {
                missing(before.environments.contains(name), Reason::EnvironmentUnknown, "environment", name, user())
            }
        };
        for (name, tool) in &self.tools {
            // An agent may be saved before its flow, which may be the one that lists it.
            if let Some(flow) = tool.flow.as_ref().filter(|flow| !self.flows.contains_key(*flow))
                && (before.flows.contains_key(flow) || self.flows.values().any(|flow| flow.lists_tool(name)))
            {
                let user = format!("`flow` of the tool `{name}`");
                return missing(before.flows.contains_key(flow), Reason::InvalidRequest, "flow", flow, user);
            }
            for overridden in tool.environment_overrides.keys() {
                environment(overridden, &|| format!("`environmentOverrides` of the tool `{name}`"))?;
            }
        }
        for entry in self.origins.live() {
            let user = || format!("the callback origin `{}`", entry.pattern);
            entry.environments.iter().try_for_each(|name| environment(name, &user))?;
        }
        for (name, flow) in &self.flows {
            for pinned_in in flow.pins.keys() {
                environment(pinned_in, &|| format!("a pin of the flow `{name}`"))?;
            }
            let known_versions = before.flows.get(name).map_or(0, |flow| flow.newest());
            let just_saved = (flow.newest() > known_versions).then(|| flow.newest());
            for version in flow.current_pins().map(|(_, version)| version).chain(just_saved) {
                let mut used = flow.version(version)?.templates.iter().flat_map(|template| &template.tools);
                if let Some(tool) = used.find(|entry| self.tools_matching(entry).next().is_none()) {
                    let user = format!("`tools` in version {version} of the flow `{name}`");
                    return missing(
                        before.tools_matching(tool).next().is_some(),
                        Reason::ToolUnknown,
                        "tool",
                        tool,
                        user,
                    );
                }
            }
            if !flow.versions.is_empty() {
                self.check_tools_are_kept(before, name, flow)?;
            }
        }
        Ok(())
    }
}

/// Names stand in URL paths and in comma-separated headers.
pub fn fits_name(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-' | '.' | ':')
}

fn check_name(field: &str, name: &str) -> Result<(), Error> {
    if (1..=128).contains(&name.len()) && name.chars().all(fits_name) && name.contains(char::is_alphanumeric) {
        return Ok(());
    }
    Err(Error::invalid(field, format!("{name:?} is not a name. Use up to 128 letters, digits, `_`, `-`, `.` and `:`")))
}

fn check_schema(field: &str, schema: &Json) -> Result<Arc<Validator>, Error> {
    if !schema.is_object() {
        return Err(Error::invalid(field, r#"a JSON Schema is an object, such as {"type": "object"}"#));
    }
    Validator::of(schema).map_err(|problem| Error::invalid(field, problem))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spacing_makes_no_new_version_of_a_flow_but_the_order_of_a_schema_does() {
        let (mut all, catalog) = (Definitions::default(), Catalog::new(&Default::default(), &|_| None).unwrap());
        let schemas = [
            r#"{"title":"a","type":"object"}"#,
            r#"{ "title": "a", "type": "object" }"#,
            r#"{"type":"object","title":"a"}"#,
        ];
        let versions = schemas.map(|schema| {
            let flow =
                format!(r#"{{"templates":[{{"name":"main","model":"builtin/probe","responseSchema":{schema}}}]}}"#);
            all.put_flow("main", serde_json::from_str(&flow).unwrap(), &catalog).unwrap()
        });
        assert_eq!(versions, [1, 1, 2]);
    }
}
