//! The tools of a forwarded request.

use std::sync::Arc;

use foldhash::HashMap;

use super::Forward;
use crate::dialect::Dialect;
use crate::fit::choice::Offer;
use crate::fit::names::Names;
use crate::fit::{Choice, Fitted, FittedTool, declare};
use crate::json::{Json, Members, Text};
use crate::schema::{self, Adapted, SchemaRules};
use crate::{Error, ToolUse, WarningReason, Warnings};

/// The client's tools whose schemas the model would refuse, each with the schema that it takes.
pub(super) type Schemas = HashMap<Text, Arc<Adapted>>;

impl Forward<'_> {
    /// `None` if a name or a value would have to change too, which takes a translation of every call.
    pub(super) fn refused_schemas(&self, names: &Names) -> Option<Schemas> {
        let Self { prompt, original, model, .. } = self;
        let declared = &prompt.tools[..original.notes.tool_count];
        let called = prompt.messages.iter().filter(|it| it.item.is_some()).filter_map(|it| it.call());
        if declared.iter().map(|tool| &tool.name).chain(called.map(|call| &call.name)).any(|it| names.is_aliased(it)) {
            return None;
        }
        let rules = SchemaRules { misreads_refs: false, ..model.quirks.schemas };
        let mut schemas = Schemas::default();
        for tool in declared.iter().filter(|tool| original.notes.spellings.get(&tool.name).is_none()) {
            // OpenAI's dialects take a tool without a schema.
            if tool.parameters.is_none() && self.dialect() != Dialect::Anthropic {
                continue;
            }
            let adapted = schema::for_tool(tool.parameters.as_ref(), false, &rules).ok()?;
            if adapted.reshapes_values() {
                return None;
            }
            if Some(&adapted.json) != tool.parameters.as_ref() {
                schemas.insert(tool.name.clone(), adapted);
            }
        }
        Some(schemas)
    }

    pub(super) fn stored_tools(&self, names: &mut Names, warnings: &mut Warnings) -> Result<Vec<FittedTool>, Error> {
        let stored = self.prompt.offered_tools().skip(self.original.notes.tool_count);
        declare(stored, self.prompt, self.model, &Offer::All, Default::default(), names, warnings)
    }

    /// `written` has the stored tools and the choice, as `additions` does.
    pub(super) fn fit_tools(
        &self,
        body: &mut Members,
        written: &Members,
        additions: &Fitted<'_>,
        schemas: &Schemas,
        warnings: &mut Warnings,
    ) {
        let is_as_sent = match (&self.original.notes.tool_use, &additions.choice) {
            (ToolUse::Auto, Choice::Auto) | (ToolUse::None, Choice::None) | (ToolUse::Any, Choice::Any) => true,
            (ToolUse::Use(tool), Choice::Named(name)) => tool.name == *name,
            _ => false,
        };
        if additions.has_tools && !is_as_sent {
            body.put("tool_choice", written.get("tool_choice"));
        }
        if schemas.is_empty() && additions.tools.is_empty() {
            return;
        }
        let mut tools = body.list("tools");
        if !schemas.is_empty() {
            tools.iter_mut().for_each(|tool| self.replace_schema(tool, schemas, warnings));
        }
        tools.extend(written.list("tools"));
        body.put("tools", (!tools.is_empty()).then(|| Json::of(tools.as_slice())));
    }

    fn replace_schema(&self, tool: &mut Json, schemas: &Schemas, warnings: &mut Warnings) {
        let (name, schema) = match self.dialect() {
            Dialect::Anthropic => ("name", "input_schema"),
            Dialect::OpenaiChat => ("function.name", "function.parameters"),
            _ => ("name", "parameters"),
        };
        let mut members = Members::of(tool);
        let Some((name, adapted)) = members.get(name).and_then(|it| schemas.get_key_value(&it.as_text()?)) else {
            return;
        };
        for constraint in &adapted.lost {
            let message = format!("{} does not get {constraint} of the tool `{name}`.", self.model.id);
            warnings.add(WarningReason::SchemaConstraintLost, message);
        }
        *tool = members.set(schema, &adapted.json).to_json();
    }
}
