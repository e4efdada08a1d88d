//! Decides how `toolUse` is made to hold: by the provider's own setting, by what is offered, or in words.

use super::names::Names;
use super::settings::Thinking;
use crate::catalog::{ChoiceKind, Model};
use crate::json::Text;
use crate::{Effort, Prompt, ToolUse};

/// The choice that goes on the wire.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Choice {
    Auto,
    None,
    Any,
    Named(Text),
}

impl Choice {
    pub fn forces_a_call(&self) -> bool {
        matches!(self, Self::Any | Self::Named(_))
    }
}

/// The tools that are declared.
pub(super) enum Offer {
    All,
    OnlyForced,
    /// Empty declarations of the tools that the history called.
    Stubs,
    Nothing,
}

pub(super) struct Plan {
    pub offer: Offer,
    /// Earlier calls and results are told as text, to a model that cannot take them without tools.
    pub calls_as_text: bool,
    pub forbids_calls: bool,
    /// Nothing but the model's good will makes the choice hold.
    pub unenforced: bool,
    sent: Choice,
    in_words: bool,
}

impl Plan {
    pub fn new(prompt: &Prompt, model: &Model, insist: bool, native_schema: bool) -> Self {
        let quirks = &model.quirks;
        let takes = |kind| quirks.tools.choices.contains(&kind);
        let has_tools = prompt.offered_tools().next().is_some() || !prompt.hosted_tools.is_empty();
        let has_calls = prompt.messages.iter().any(|message| message.call().is_some());
        let needs_tools = has_calls && quirks.history.calls_need_tools;
        let must_think = Thinking::wanted(&prompt.settings, model) && !quirks.thinking.efforts.contains(&Effort::None);
        let can_force = |kind| takes(kind) && !(quirks.thinking.bars_forcing && must_think);
        // Taking tools away from a model whose thinking is bound to them would cost it that thinking.
        let withdraw = insist && !quirks.thinking.bound_to_prefix;
        let schema_bars_tools = native_schema && !quirks.output.with_tools;

        let (offer, sent) = match &prompt.settings.tool_use {
            ToolUse::Auto if has_tools => (Offer::All, Choice::Auto),
            ToolUse::Any if can_force(ChoiceKind::Any) => (Offer::All, Choice::Any),
            ToolUse::Any => (Offer::All, Choice::Auto),
            ToolUse::Use(tool) if can_force(ChoiceKind::Named) => (Offer::All, Choice::Named(tool.name.clone())),
            ToolUse::Use(_) if can_force(ChoiceKind::Any) => (Offer::OnlyForced, Choice::Any),
            ToolUse::Use(_) if quirks.thinking.bound_to_prefix => (Offer::All, Choice::Auto),
            ToolUse::Use(_) => (Offer::OnlyForced, Choice::Auto),
            _ if withdraw || schema_bars_tools || !model.capabilities.tool_use => (Offer::Nothing, Choice::Auto),
            _ if has_tools && takes(ChoiceKind::None) => (Offer::All, Choice::None),
            _ if needs_tools && takes(ChoiceKind::None) => (Offer::Stubs, Choice::None),
            ToolUse::Auto if needs_tools => (Offer::Stubs, Choice::Auto),
            _ => (Offer::Nothing, Choice::Auto),
        };

        let forbids_calls =
            prompt.settings.tool_use == ToolUse::None || matches!(offer, Offer::Stubs) || (insist && !has_tools);
        let constrained = forbids_calls || prompt.settings.tool_use.forces_a_call();
        let declares = !matches!(offer, Offer::Nothing);
        let emulated = constrained && declares && sent == Choice::Auto;
        Self {
            calls_as_text: quirks.tools.emulated
                || (!declares && (needs_tools || withdraw || !model.capabilities.tool_use)),
            unenforced: constrained && (declares || has_tools) && (sent == Choice::Auto || quirks.tools.ignores_choice),
            in_words: emulated || (constrained && insist),
            offer,
            forbids_calls,
            sent,
        }
    }

    pub fn choice(&self, names: &Names) -> Choice {
        match &self.sent {
            Choice::Named(name) => Choice::Named(names.on_wire(name)),
            other => other.clone(),
        }
    }

    /// The words that go last in the conversation. The system prompt stays as it is, and with it the prompt cache.
    pub fn nudge(&self, prompt: &Prompt, names: &Names) -> Option<Text> {
        self.in_words.then(|| match &prompt.settings.tool_use {
            ToolUse::Any => "In this turn you must call at least one of the tools. Do not answer in text.".into(),
            ToolUse::Use(tool) => {
                let name = names.on_wire(&tool.name);
                format!("In this turn you must call the tool `{name}`, and no other. Do not answer in text.").into()
            }
            ToolUse::Auto | ToolUse::None => "In this turn do not call any tool. Answer in text.".into(),
        })
    }
}
