//! Reads the tools of a client's Responses request, in its `tools` or in an item of its `input`.

use serde::Deserialize;

use crate::dialect::downstream::fields::{List, Open, read, required};
use crate::dialect::downstream::intake::Intake;
use crate::dialect::downstream::toolbox::{custom_tool, predefined_tool};
use crate::json::{Json, Members, Text};
use crate::spelling::ToolKind;
use crate::{Error, Tool};

#[derive(Deserialize)]
struct Head {
    #[serde(rename = "type")]
    kind: Text,
    execution: Option<Json>,
    environment: Option<Json>,
}

#[derive(Deserialize)]
struct Declaration {
    #[serde(rename = "type")]
    _kind: Text,
    #[serde(rename = "execution")]
    _execution: Option<Json>,
    name: Option<Text>,
    description: Option<Text>,
    parameters: Option<Json>,
    format: Option<Json>,
    strict: Option<bool>,
    defer_loading: Option<bool>,
    tools: Option<List<Json>>,
}

/// Where a list of tools stands.
#[derive(Default)]
pub(super) struct Scope {
    pub in_input: bool,
    namespace: Option<Text>,
    /// What the namespace says of all its tools. The first of them says it to the model.
    description: Option<Text>,
}

impl Scope {
    pub fn of_input() -> Self {
        Self { in_input: true, ..Self::default() }
    }
}

impl Intake {
    /// Returns the names of the tools, as functions.
    pub(super) fn response_tools(&mut self, list: List<Json>, mut scope: Scope) -> Result<Vec<Text>, Error> {
        let mut names = Vec::new();
        self.each("tools", list, |this, _, whole| {
            let head: Head = read("", &whole)?;
            if head.kind == "namespace" && scope.namespace.is_none() {
                let Declaration { name, description, tools, .. } = this.known("tools[]", read("", &whole)?);
                let inner = Scope { in_input: scope.in_input, namespace: Some(required("name", name)?), description };
                names.extend(this.response_tools(tools.unwrap_or_default(), inner)?);
            } else if let Some(kind) = head.client_kind() {
                names.push(this.response_tool(kind, read("", &whole)?, &mut scope)?);
            } else {
                this.hosted_tool(head.kind, whole);
            }
            Ok(())
        })?;
        Ok(names)
    }

    fn response_tool(&mut self, kind: ToolKind, declared: Open<Declaration>, scope: &mut Scope) -> Result<Text, Error> {
        let Declaration { name, description, parameters, format, strict, defer_loading, .. } =
            self.known("tools[]", declared);
        let name = if kind.is_named() { required("name", name)? } else { kind.tool_type().into() };
        let name = self.spell(kind, name, scope.namespace.clone());
        let description = match scope.description.take().filter(|about| !about.is_blank()) {
            Some(about) => Some(Text::join([&about].into_iter().chain(&description), "\n\n")),
            None => description,
        };
        let tool = match kind {
            ToolKind::Custom => custom_tool(name.clone(), description, format.as_ref()),
            ToolKind::Function | ToolKind::Search => {
                Tool { name: name.clone(), description, parameters, strict: strict == Some(true), ..Tool::default() }
            }
            _ => Tool { name: name.clone(), ..predefined_tool(kind.tool_type()).unwrap_or_default() },
        };
        if scope.in_input {
            self.redeclare(tool)
        } else {
            self.declare(tool, defer_loading == Some(true))
        }
        Ok(name)
    }
}

impl Head {
    /// `None` for a tool that the provider runs.
    fn client_kind(&self) -> Option<ToolKind> {
        ToolKind::of_tool(self.kind.escaped()).filter(|kind| match kind {
            ToolKind::Search => self.execution.as_ref().and_then(Json::as_text).is_some_and(|by| by == "client"),
            ToolKind::Shell => self.environment.as_ref().is_none_or(|it| Members::of(it).is("type", "local")),
            _ => true,
        })
    }
}
