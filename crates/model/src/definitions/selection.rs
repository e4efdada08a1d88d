//! Which version of a flow a key gets, and what that version needs.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use toolgate_wire::Error;

use super::{Definitions, FlowDefinition, FlowTemplate, RUN_PLACEHOLDERS};
use crate::Key;
use crate::validator::Validator;

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct FlowParameter {
    pub name: String,
    /// It is not when a sibling template, or the model's argument, can stand in for it.
    pub required: bool,
}

impl Definitions {
    /// The environment that a run takes place in.
    pub fn environment_for(&self, key: &Key, asked: Option<String>) -> Result<Option<String>, Error> {
        let environment = key.environment(asked)?;
        environment.iter().try_for_each(|name| self.check_environment(name))?;
        Ok(environment)
    }

    /// The version that a run takes.
    pub fn flow_for(
        &self,
        key: &Key,
        name: &str,
        environment: Option<&str>,
        asked: Option<u32>,
    ) -> Result<(u32, &FlowDefinition), Error> {
        key.check_flow(name)?;
        if asked.is_some() {
            key.check_may_choose_version()?;
        }
        let flow = self.flow(name)?;
        let version = flow.choose(environment, asked)?;
        Ok((version, flow.version(version)?))
    }

    /// The placeholders in the templates that `entry` reaches, and in its tools' requests.
    pub fn parameters(
        &self,
        flow: &FlowDefinition,
        entry: &FlowTemplate,
        environment: Option<&str>,
    ) -> Vec<FlowParameter> {
        let mut required: BTreeMap<_, _> =
            flow.placeholders(entry).into_iter().map(|name| (name, flow.template(name).is_none())).collect();
        for tool in entry.tools.iter().flat_map(|entry| self.tools_matching(entry)) {
            let schema = tool.parameters.as_ref().and_then(|schema| Validator::of(schema).ok());
            for name in tool.placeholders(environment).filter(|name| !RUN_PLACEHOLDERS.contains(name)) {
                *required.entry(name).or_default() |= !schema.as_ref().is_some_and(|schema| schema.declares(name));
            }
        }
        required.into_iter().map(|(name, required)| FlowParameter { name: name.to_owned(), required }).collect()
    }
}
