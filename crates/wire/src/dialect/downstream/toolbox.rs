//! The tools of a client's request, wherever it declares them, and which of them the model is offered.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use super::intake::Intake;
use crate::json::{Json, Members, Text};
use crate::spelling::{Spelling, ToolKind};
use crate::{HostedTool, Tool, ToolUse};

/// Where a provider's own tool names files that the provider stores.
const STORED_FILES: [(&str, &str); 3] = [
    ("file_id", "container.file_ids"),
    ("file_id", "input_image_mask.file_id"),
    ("vector_store_ids", "vector_store_ids"),
];

#[derive(Default)]
pub(super) struct Toolbox {
    /// The tools that are offered only once the conversation has loaded them.
    deferred: HashSet<Text>,
    /// Each tool's position, once the conversation declares one of its own.
    positions: HashMap<Text, usize>,
    /// The only tools that the model may call, if the request limits them.
    allowed: Option<HashSet<Text>>,
}

impl Intake {
    /// Declare a request's `tools` before reading its conversation.
    pub(crate) fn declare(&mut self, tool: Tool, is_deferred: bool) {
        if is_deferred {
            self.toolbox.deferred.insert(tool.name.clone());
        }
        self.request.prompt.tools.push(tool);
    }

    /// A tool that the conversation itself declares, which replaces any other of its name.
    pub(crate) fn redeclare(&mut self, tool: Tool) {
        self.notes.is_extended = true;
        self.load_tool(&tool.name);
        let (tools, positions) = (&mut self.request.prompt.tools, &mut self.toolbox.positions);
        if positions.is_empty() {
            positions.extend(tools.iter().map(|tool| tool.name.clone()).zip(0..));
        }
        match tools.get_mut(*positions.entry(tool.name.clone()).or_insert(usize::MAX)) {
            Some(known) => *known = tool,
            None => {
                positions.insert(tool.name.clone(), tools.len());
                tools.push(tool);
            }
        }
    }

    pub(crate) fn load_tool(&mut self, name: &Text) {
        if !self.toolbox.deferred.is_empty() {
            self.toolbox.deferred.remove(name);
        }
    }

    pub(crate) fn unload_tool(&mut self, name: Text) {
        self.toolbox.deferred.insert(name);
    }

    /// Returns the tool's name as a function.
    pub(crate) fn spell(&mut self, kind: ToolKind, name: Text, namespace: Option<Text>) -> Text {
        self.notes.spellings.add(Spelling { kind, name, namespace: namespace.filter(|it| !it.is_empty()) })
    }

    pub(crate) fn hosted_tool(&mut self, kind: Text, declaration: Json) {
        let members = Members::of(&declaration);
        for (name, path) in STORED_FILES {
            if members.get(path).is_some_and(|ids| ids.as_str() != "[]") {
                self.provider_state(name, path);
            }
        }
        // An advisor is a second model of the provider's.
        if kind.escaped().starts_with("advisor") {
            self.other_models.extend(members.get("model").and_then(|model| model.as_text()));
        }
        self.request.prompt.hosted_tools.push(HostedTool { dialect: self.dialect, kind, declaration });
    }

    /// `name` is a function's, or the name or type of a hosted tool. Call this once the tools are known.
    pub(crate) fn force(&mut self, name: Text) {
        let prompt = &self.request.prompt;
        let is_hosted = prompt.hosted_tools.iter().any(|it| it.kind == name || it.declares(&name));
        if is_hosted && prompt.hosted_tools.len() + prompt.tools.len() > 1 {
            self.untranslatable("tool_choice", "a provider's own tool can be forced here only as the one tool");
        }
        self.load_tool(&name);
        self.notes.forces_hosted_tool = is_hosted;
        self.request.prompt.settings.tool_use =
            if is_hosted { ToolUse::Any } else { ToolUse::Use(Box::new(Tool { name, ..Tool::default() })) };
    }

    pub(crate) fn allow_only(&mut self, allowed: HashSet<Text>) {
        let hosted = &mut self.request.prompt.hosted_tools;
        hosted.retain(|it| allowed.contains(&it.kind) || it.names().iter().any(|it| allowed.contains(it)));
        self.toolbox.allowed = Some(allowed);
    }

    pub(super) fn settle_tools(&mut self) {
        let (prompt, spellings) = (&mut self.request.prompt, &self.notes.spellings);
        self.notes.tool_count = prompt.tools.len();
        self.notes.is_extended |= !spellings.is_empty() || self.request.compacts;
        // Only its provider can run a hosted search, so any other model is offered all that it could have found.
        let has_hosted_search = prompt.hosted_tools.iter().any(HostedTool::searches_tools);
        let Toolbox { deferred, allowed, .. } = &self.toolbox;
        let is_allowed = |name: &Text| {
            let Spelling { name: own, namespace, .. } = spellings.of(name);
            allowed.as_ref().is_none_or(|it| [name, &own].into_iter().chain(&namespace).any(|name| it.contains(name)))
        };
        if allowed.is_some() || !deferred.is_empty() {
            let is_withheld = |name: &&Text| !is_allowed(name) || (deferred.contains(*name) && !has_hosted_search);
            prompt.extras.withheld = prompt.tools.iter().map(|tool| &tool.name).filter(is_withheld).cloned().collect();
        }
    }
}

/// The function that stands for a tool which takes any text. `format` may hold a grammar for that text.
pub(crate) fn custom_tool(name: Text, description: Option<Text>, format: Option<&Json>) -> Tool {
    let format = format.map(Members::of).unwrap_or_default();
    // Chat Completions nests the grammar, and Responses does not.
    let field = |name: &str| format.get(name).or_else(|| format.get(&format!("grammar.{name}")))?.as_text();
    let mut about = "The tool's whole input, as plain text. Do not encode it as JSON a second time.".to_owned();
    if let Some((syntax, grammar)) = field("syntax").zip(field("definition")) {
        about += &format!(" It must match this {syntax} grammar:\n{grammar}");
    }
    let parameters = Json::object(|schema| {
        schema.field("type", "object").field("required", ["input"].as_slice()).object("properties", |properties| {
            properties.object("input", |input| _ = input.field("type", "string").field("description", &about));
        });
    });
    Tool { name, description, parameters: Some(parameters), ..Tool::default() }
}

/// The function that stands for a tool which a provider defines and its client runs, by the tool's type.
pub(crate) fn predefined_tool(kind: &str) -> Option<Tool> {
    static TOOLS: LazyLock<Members> = LazyLock::new(|| {
        crate::json::parse(&include_str!("../../../catalog/client-tools.json").into())
            .expect("the tests read this file")
    });
    // Anthropic ends a type with the date of its version.
    let family = kind.trim_end_matches(|letter: char| letter.is_ascii_digit()).trim_end_matches('_');
    TOOLS.iter().find(|(name, _)| *name == family)?.1.parse().ok()
}
