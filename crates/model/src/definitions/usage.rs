//! What a flow's runs can reach.

use std::collections::HashSet;

use toolgate_wire::{Error, Reason};

use super::{Definitions, Flow};

impl Definitions {
    /// Whether a tool of the flow, or of an agent below it, has a placeholder of this name.
    pub fn tools_send(&self, flow: &str, environment: Option<&str>, name: &str) -> bool {
        let (mut flows, mut seen) = (vec![flow], HashSet::from([flow]));
        while let Some(flow) = flows.pop() {
            let version = self.flows.get(flow).and_then(|flow| flow.version(flow.choose(environment, None).ok()?).ok());
            let Some(entry) = version.and_then(|version| version.entry(None).ok()) else { continue };
            for tool in entry.tools.iter().flat_map(|listed| self.tools_matching(listed)) {
                if tool.placeholders(environment).any(|it| it == name) {
                    return true;
                }
                flows.extend(tool.flow.as_deref().filter(|child| seen.insert(child)));
            }
        }
        false
    }

    /// Refuses to delete a tool that a run could still need: one of the flow's newest version, which `development`
    /// runs, or of a version that a rollback would return to.
    pub(super) fn check_tools_are_kept(&self, before: &Self, name: &str, flow: &Flow) -> Result<(), Error> {
        let previous =
            flow.pins.iter().filter_map(|(environment, pins)| Some((Some(environment), *pins.iter().rev().nth(1)?)));
        let is_deleted = |listed: &&String| {
            self.tools_matching(listed).next().is_none() && before.tools_matching(listed).next().is_some()
        };
        for (environment, version) in [(None, flow.newest())].into_iter().chain(previous) {
            let mut listed = flow.version(version)?.templates.iter().flat_map(|template| &template.tools);
            let Some(tool) = listed.find(is_deleted) else { continue };
            let why = match environment {
                None => "It is the newest, so save the flow without the tool first".to_owned(),
                Some(environment) => format!(
                    "A rollback in `{environment}` would return to it. Wait for the next pin there, or unpin and pin again"
                ),
            };
            let message =
                format!("The tool `{tool}` cannot be deleted: version {version} of the flow `{name}` uses it. {why}.");
            return Err(Error::new(Reason::Conflict, message));
        }
        Ok(())
    }
}
