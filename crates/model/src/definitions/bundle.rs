//! All definitions as one document, which is kept in git and moved between gateways.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_wire::json::null_as_default;

use super::{Definitions, Flow, FlowDefinition, FlowTemplate, RegisteredOrigin, ToolDefinition};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a map of `environments`, `origins`, `tools` and `flows`")]
pub struct Bundle {
    /// The default is the three that a new gateway has.
    pub environments: Option<BTreeSet<String>>,
    #[serde(deserialize_with = "null_as_default")]
    pub origins: Vec<BundledOrigin>,
    #[serde(deserialize_with = "null_as_default")]
    pub tools: Vec<ToolDefinition>,
    #[serde(deserialize_with = "null_as_default")]
    pub flows: Vec<BundledFlow>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected an origin, or `origin` with `expiresAt` (RFC 3339) or `environments`"
)]
pub enum BundledOrigin {
    Plain(String),
    #[serde(rename_all = "camelCase")]
    Limited {
        origin: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[schemars(with = "Option<String>")]
        expires_at: Option<Timestamp>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        environments: Option<BTreeSet<String>>,
    },
}

/// A flow's newest version, with its pins and its past. A schema cannot pass through `flatten`, so the fields of
/// [`FlowDefinition`] are repeated.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a flow, with `name` and `templates`")]
pub struct BundledFlow {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entrypoint: Option<String>,
    pub templates: Vec<FlowTemplate>,
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub pins: BTreeMap<String, PinnedVersion>,
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub earlier_versions: BTreeMap<u32, FlowDefinition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", expecting = "expected `latest` or a version's number")]
pub enum PinnedVersion {
    /// The flow as the document has it.
    Latest,
    /// One of the document's `earlierVersions`, or else the version of that number that the gateway had already.
    #[serde(untagged)]
    Number(u32),
}

impl From<&Definitions> for Bundle {
    fn from(definitions: &Definitions) -> Self {
        Self {
            environments: Some(definitions.environments.clone()),
            origins: definitions.origins.live().map(BundledOrigin::from).collect(),
            tools: definitions.tools.values().map(|tool| ToolDefinition::clone(tool)).collect(),
            flows: definitions.flows.iter().filter_map(|(name, flow)| BundledFlow::new(name, flow)).collect(),
        }
    }
}

impl From<&RegisteredOrigin> for BundledOrigin {
    fn from(entry: &RegisteredOrigin) -> Self {
        let origin = entry.pattern.to_string();
        match (entry.expires_at, Some(entry.environments.clone()).filter(|names| !names.is_empty())) {
            (None, None) => Self::Plain(origin),
            (expires_at, environments) => Self::Limited { origin, expires_at, environments },
        }
    }
}

impl BundledFlow {
    fn new(name: &str, flow: &Flow) -> Option<Self> {
        let (newest, earlier) = flow.versions.split_last()?;
        let FlowDefinition { name: _, title, description, entrypoint, templates } = FlowDefinition::clone(newest);
        let pinned =
            |number| if number == flow.newest() { PinnedVersion::Latest } else { PinnedVersion::Number(number) };
        let pins = flow.current_pins().map(|(environment, number)| (environment.to_owned(), pinned(number))).collect();
        let earlier_versions = (1..).zip(earlier.iter().cloned().map(Arc::unwrap_or_clone)).collect();
        Some(Self { name: name.to_owned(), title, description, entrypoint, templates, pins, earlier_versions })
    }

    pub(super) fn latest(&self) -> FlowDefinition {
        FlowDefinition {
            name: None,
            title: self.title.clone(),
            description: self.description.clone(),
            entrypoint: self.entrypoint.clone(),
            templates: self.templates.clone(),
        }
    }
}
