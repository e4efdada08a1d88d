//! A flow: versions of a set of prompt templates, and the version that each environment runs.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_wire::catalog::Catalog;
use toolgate_wire::json::{Json, null_as_default};
use toolgate_wire::{Error, Reason, Settings, ToolUse};

use super::{DEVELOPMENT, PRODUCTION, Template, check_name, check_schema, covers};
use crate::OnToolFailure;
use crate::request::check_settings;

/// Templates include one another by recursion, which this bounds.
const MAX_TEMPLATES: usize = 256;
/// How many pins of one environment can be rolled back.
const MAX_PIN_HISTORY: usize = 32;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flow {
    /// Version 1 comes first. A version never changes.
    pub versions: Vec<Arc<FlowDefinition>>,
    /// For each environment, the versions that have been pinned there, the present one last.
    pub pins: BTreeMap<String, Vec<u32>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct FlowDefinition {
    /// If given, it must be the name that the flow is saved under.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The template that a run starts from. The default is `main`, or else the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entrypoint: Option<String>,
    pub templates: Vec<FlowTemplate>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct FlowTemplate {
    pub name: String,
    /// A template that is only included in others needs none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub fallbacks: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_prompt: Option<String>,
    /// The user's message. `[[x]]` is the run's parameter `x`, or else the sibling template `x`.
    #[serde(deserialize_with = "null_as_default")]
    pub template: String,
    /// Stored tools, by name or by a pattern such as `shop_*`.
    #[serde(deserialize_with = "null_as_default")]
    pub tools: Vec<String>,
    /// The model is offered `search_tools` in place of `tools`, and can call what it finds.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "std::ops::Not::not")]
    pub tool_search: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response_schema: Option<Json>,
    #[serde(deserialize_with = "null_as_default")]
    pub parameters: Settings,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_tool_failure: Option<OnToolFailure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tool_calls: Option<u32>,
}

impl Flow {
    pub fn newest(&self) -> u32 {
        self.versions.len() as u32
    }

    pub fn version(&self, version: u32) -> Result<&Arc<FlowDefinition>, Error> {
        version.checked_sub(1).and_then(|index| self.versions.get(index as usize)).ok_or_else(|| {
            Error::new(Reason::NotFound, format!("The flow has no version {version}. Its newest is {}.", self.newest()))
        })
    }

    pub fn current_pins(&self) -> impl Iterator<Item = (&str, u32)> {
        self.pins.iter().filter_map(|(environment, history)| Some((environment.as_str(), *history.last()?)))
    }

    pub fn pinned(&self, environment: &str) -> Result<u32, Error> {
        self.pins.get(environment).and_then(|history| history.last().copied()).ok_or_else(|| {
            let message = format!("No version of the flow is pinned in `{environment}`. Pin one there first.");
            Error::new(Reason::VersionNotPinned, message)
        })
    }

    /// The version that a run takes.
    pub fn choose(&self, environment: Option<&str>, asked: Option<u32>) -> Result<u32, Error> {
        if let Some(version) = asked {
            return self.version(version).map(|_| version);
        }
        let may_take_newest = self.pins.is_empty() || environment.is_none_or(|name| name == DEVELOPMENT);
        self.pinned(environment.unwrap_or(PRODUCTION))
            .or_else(|unpinned| may_take_newest.then(|| self.newest()).ok_or(unpinned))
    }

    /// Whether its newest version or a pinned one does.
    pub(super) fn lists_tool(&self, name: &str) -> bool {
        let in_use = self.current_pins().map(|(_, version)| version).chain([self.newest()]);
        let mut templates = in_use.filter_map(|version| self.version(version).ok()).flat_map(|it| &it.templates);
        templates.any(|template| template.tools.iter().any(|entry| covers(entry, name)))
    }

    pub(super) fn pin(&mut self, environment: &str, version: u32) {
        let history = self.pins.entry(environment.to_owned()).or_default();
        history.push(version);
        history.dedup();
        history.drain(..history.len().saturating_sub(MAX_PIN_HISTORY));
    }
}

impl FlowDefinition {
    pub fn template(&self, name: &str) -> Option<&FlowTemplate> {
        self.templates.iter().find(|template| template.name == name)
    }

    /// The template that a run starts from.
    pub fn entry(&self, asked: Option<&str>) -> Result<&FlowTemplate, Error> {
        let entry = match asked.or(self.entrypoint.as_deref()) {
            Some(name) => self.template(name),
            None => self.template("main").or(self.templates.first()),
        };
        entry.ok_or_else(|| {
            let names: Vec<_> = self.templates.iter().map(|template| template.name.as_str()).collect();
            Error::invalid("entrypoint", format!("it names none of the templates ({})", names.join(", ")))
        })
    }

    /// The placeholders that a run from `entry` meets. One that names a sibling need not be supplied.
    pub fn placeholders<'a>(&'a self, entry: &'a FlowTemplate) -> BTreeSet<&'a str> {
        let mut found = BTreeSet::new();
        let mut texts = vec![entry.template.as_str(), entry.system_prompt.as_deref().unwrap_or_default()];
        while let Some(text) = texts.pop() {
            let new = Template(text).placeholders().filter(|name| found.insert(*name));
            texts.extend(new.filter_map(|name| self.template(name)).map(|sibling| sibling.template.as_str()));
        }
        found
    }

    /// Without a catalog, any model passes.
    pub(super) fn check(&self, catalog: Option<&Catalog>) -> Result<(), Error> {
        if !(1..=MAX_TEMPLATES).contains(&self.templates.len()) {
            return Err(Error::invalid("templates", format!("a flow has from 1 to {MAX_TEMPLATES}")));
        }
        let entry = self.entry(None)?;
        let (mut names, mut acyclic) = (HashSet::new(), HashSet::new());
        for (index, template) in self.templates.iter().enumerate() {
            let field = |name: &str| format!("templates[{index}].{name}");
            check_name(&field("name"), &template.name)?;
            if !names.insert(&template.name) {
                return Err(Error::invalid(field("name"), format!("another template is named `{}`", template.name)));
            }
            if template.name == entry.name && template.model.is_none() {
                return Err(Error::invalid(field("model"), "the entrypoint needs a model"));
            }
            template.check(catalog, field)?;
            self.check_acyclic(template, &mut Vec::new(), &mut acyclic)
                .map_err(|cycle| Error::invalid(field("template"), format!("templates form a cycle: {cycle}")))?;
        }
        Ok(())
    }

    fn check_acyclic<'a>(
        &'a self,
        from: &'a FlowTemplate,
        path: &mut Vec<&'a str>,
        cleared: &mut HashSet<&'a str>,
    ) -> Result<(), String> {
        if path.contains(&from.name.as_str()) {
            return Err(format!("{} > {}", path.join(" > "), from.name));
        }
        if !cleared.contains(from.name.as_str()) {
            path.push(&from.name);
            for sibling in Template(&from.template).placeholders().filter_map(|name| self.template(name)) {
                self.check_acyclic(sibling, path, cleared)?;
            }
            cleared.extend(path.pop());
        }
        Ok(())
    }
}

impl FlowTemplate {
    fn check(&self, catalog: Option<&Catalog>, field: impl Fn(&str) -> String) -> Result<(), Error> {
        let fallbacks = self.fallbacks.iter().map(|name| ("fallbacks", name));
        for (name, model) in self.model.iter().map(|name| ("model", name)).chain(fallbacks) {
            // Definitions move between gateways, so a provider that this one lacks is no fault of the flow.
            if let Some(unknown) = catalog
                .and_then(|catalog| catalog.resolve(model).err())
                .filter(|error| error.reason != Reason::ProviderNotConfigured)
            {
                return Err(Error::invalid(field(name), unknown.message.trim_end_matches('.')));
            }
        }
        if let Some(schema) = &self.response_schema {
            check_schema(&field("responseSchema"), schema)?;
        }
        let mut listed = HashSet::new();
        if let Some(repeated) = self.tools.iter().find(|tool| !listed.insert(*tool)) {
            return Err(Error::invalid(field("tools"), format!("`{repeated}` is listed twice")));
        }
        let can_call = match &self.parameters.tool_use {
            ToolUse::Any => !self.tools.is_empty(),
            ToolUse::Use(forced) => self.tools.iter().any(|entry| covers(entry, &forced.name.decode())),
            ToolUse::Auto | ToolUse::None => true,
        };
        if !can_call {
            return Err(Error::invalid(
                field("parameters.toolUse"),
                "it forces a call to a tool that is not in `tools`",
            ));
        }
        check_settings(&self.parameters, &field("parameters"))
    }
}
