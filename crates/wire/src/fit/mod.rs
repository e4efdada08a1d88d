//! Fits a prompt to one model, driven by that model's quirks.
//!
//! All that a provider would refuse is dealt with here, once, so that a dialect's encoder only spells out a [`Fitted`].
//! The result depends on nothing but the prompt and the model, and a longer history leaves the earlier turns as they were.

mod cache;
mod choice;
mod emulation;
mod forward;
mod found;
mod hosted;
mod ids;
mod names;
mod pairing;
mod pieces;
mod settings;
mod turns;

use std::sync::Arc;

pub(crate) use choice::Choice;
pub(crate) use forward::forward;
pub(crate) use hosted::WAIT_TOOL;
pub(crate) use ids::scramble;
pub use pairing::{Pairing, pair};
pub(crate) use pieces::{File, FittedCall, FittedResult, Piece, PieceKind};
pub(crate) use settings::{Sampling, Thinking};
pub(crate) use turns::{Role, Turn};

use self::choice::{Offer, Plan};
use self::names::Names;
use self::turns::Arrangement;
use crate::Document;
use crate::catalog::Model;
use crate::json::{Json, Text};
use crate::original::Extra;
use crate::original::Original;
use crate::reply::Restore;
use crate::reply::text::Expected;
use crate::schema::{self, Adapted, Load};
use crate::spelling::Spellings;
use crate::{CacheMark, Error, Extras, Instruction, Message, Prompt, Reason, Tool, ToolUse, WarningReason, Warnings};

/// How one attempt at a turn is asked for.
#[derive(Clone, Debug, Default)]
pub struct Ask {
    pub stream: bool,
    /// The last attempt broke `toolUse`, so this one says it in words too.
    pub insist: bool,
    pub resume: Option<Resume>,
    /// The prompt is only to be counted.
    pub count_tokens: bool,
    /// The provider refused the reasoning that the client sent back, which must be another provider's.
    pub without_reasoning: bool,
}

/// How a turn that the provider paused goes on.
#[derive(Clone, Debug, PartialEq)]
pub enum Resume {
    /// By sending the history with the unfinished turn last.
    AsItIs,
    /// By sending the same request with this token.
    Token(Text),
}

/// A prompt that its model will accept.
pub(crate) struct Fitted<'a> {
    pub model: &'a Model,
    pub stream: bool,
    pub count_tokens: bool,
    /// None is blank.
    pub system: Vec<Instruction>,
    /// None is empty.
    pub turns: Vec<Turn>,
    pub tools: Vec<FittedTool>,
    /// The declarations of the provider's own tools.
    pub hosted_tools: Vec<Json>,
    /// The request has a tool, here or in the part of it that is forwarded.
    pub has_tools: bool,
    /// How the calls in `turns` are written.
    pub spellings: &'a Spellings,
    /// `Auto` whenever there is no tool.
    pub choice: Choice,
    /// The answer's schema, where the provider is to enforce it.
    pub output: Option<Arc<Adapted>>,
    pub sampling: Sampling,
    pub thinking: Thinking,
    /// The provider is to place a cache mark itself.
    pub cache_automatically: bool,
    pub continuation: Option<Text>,
    pub extras: &'a Extras,
    /// Those of the extra fields that the model takes.
    pub passed: Vec<&'a Extra>,
}

pub(crate) struct FittedTool {
    pub name: Text,
    /// Never blank.
    pub description: Option<Text>,
    pub schema: Arc<Adapted>,
    pub strict: bool,
    pub cache: Option<CacheMark>,
    pub found_by: Option<Text>,
}

/// What the reply to a fitted prompt must be checked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Checks {
    /// `toolUse` or the schema rests on the model's good will, so no delta may go out before the turn is checked.
    pub hold_back: bool,
    pub forbid_calls: bool,
    /// The provider could enforce the schema, but only in a further turn without tools.
    pub schema_deferred: bool,
}

pub(crate) fn fit<'a>(
    prompt: &'a Prompt,
    model: &'a Model,
    ask: &Ask,
    warnings: &mut Warnings,
) -> Result<(Fitted<'a>, Restore, Checks), Error> {
    prompt.extras.original.as_ref().map_or(Ok(()), |original| original.check_translatable())?;
    let pairing = pair(&prompt.messages)?;
    let native_output = prompt
        .response_schema
        .as_ref()
        .filter(|_| model.capabilities.structured_output)
        .and_then(|wanted| schema::for_output(wanted, &model.quirks.schemas));
    let plan = Plan::new(prompt, model, ask.insist, native_output.is_some());
    let mut names = Names::new(prompt, model.quirks.tools.names, Spellings::NONE);
    let enforced = native_output.as_ref().map(|output| output.load).unwrap_or_default();
    let mut tools = declare(prompt.offered_tools(), prompt, model, &plan.offer, enforced, &mut names, warnings)?;

    let choice = plan.choice(&names);
    let mut hosted_tools = hosted::declarations(prompt, model, warnings);
    let async_results = choice == Choice::Auto && hosted::takes_async_results(prompt, model, &tools);
    hosted_tools.extend(async_results.then(hosted::wait_tool));

    let how = Arrangement {
        calls_as_text: plan.calls_as_text,
        without_reasoning: ask.without_reasoning,
        async_results,
        wants_json: prompt.response_schema.is_some(),
        ..Arrangement::plain(&pairing, model, &names)
    };
    let mut turns = turns::arrange(&prompt.messages, &pairing.first, &how, warnings);
    let thinking = Thinking::fit(prompt, model, &turns, !tools.is_empty(), choice.forces_a_call(), warnings)?;
    let leaves_model_free = thinking.is_off(model) && prompt.response_schema.is_none() && !choice.forces_a_call();
    let history = &model.quirks.history;
    let may_end_with_model = ask.resume == Some(Resume::AsItIs)
        || (history.may_end_with_model && (leaves_model_free || !history.strict_prefill));
    let preface = turns::conclude(&mut turns, model, plan.nudge(prompt, &names), may_end_with_model, warnings);

    let mut system: Vec<_> = prompt.system.iter().filter(|block| !block.text.is_blank()).cloned().collect();
    let schema_deferred = native_output.is_some() && !tools.is_empty() && !model.quirks.output.with_tools;
    let output = native_output.filter(|_| !schema_deferred);
    let schema_emulated = prompt.response_schema.is_some() && output.is_none();
    let lost = output.iter().flat_map(|output| &output.lost);
    if let Some(wanted) = &prompt.response_schema
        && (schema_emulated || model.quirks.output.needs_prompt || lost.clone().next().is_some())
    {
        system.push(schema_instruction(wanted).into());
    }
    for constraint in lost {
        let message = format!("{} cannot enforce {constraint} of `responseSchema`; the gateway checks it.", model.id);
        warnings.add(WarningReason::SchemaConstraintLost, message);
    }

    if model.quirks.tools.emulated && !tools.is_empty() {
        system.push(emulation::instruction(&std::mem::take(&mut tools)).into());
    }

    let mut fitted = Fitted {
        system,
        turns,
        sampling: Sampling::fit(&prompt.settings, model, thinking, !tools.is_empty(), warnings),
        has_tools: !tools.is_empty() || !hosted_tools.is_empty(),
        tools,
        hosted_tools,
        // A turn that must be a call has no answer to shape, and Gemini refuses the two together.
        output: output.filter(|_| !prompt.settings.tool_use.forces_a_call()),
        choice,
        thinking,
        passed: prompt.extras.translate(model, !thinking.is_off(model), warnings),
        ..Fitted::empty(model, &prompt.extras, ask)
    };
    found::declare_in_place(&mut fitted);
    cache::place_marks(&mut fitted, prompt.settings.cache, warnings);

    let mut restore = Restore {
        issuer: model.issuer.clone(),
        preface: preface.filter(|_| model.quirks.thinking.bound_to_prefix),
        taken_ids: turns::call_ids(&prompt.messages),
        hides_wait: async_results,
        in_text: expected_in_text(prompt, model, &names),
        tools: names.into_originals(),
        stops: std::mem::take(&mut fitted.sampling.emulated_stops),
        ..Restore::default()
    };
    let is_spelled_alike =
        prompt.extras.original_for(model).is_some_and(|it| it.forwards_reply && !it.notes.is_extended);
    restore.forwards = is_spelled_alike && restore.changes_nothing();
    let checks =
        Checks { hold_back: plan.unenforced || schema_emulated, forbid_calls: plan.forbids_calls, schema_deferred };
    Ok((fitted, restore, checks))
}

/// Refuses a prompt that the model cannot serve at all.
pub fn check_abilities(prompt: &Prompt, model: &Model) -> Result<(), Error> {
    let model = model.serving(prompt);
    if !model.capabilities.tool_use && prompt.offered_tools().next().is_some() {
        let message = format!(
            "{} cannot use tools. Leave `tools` out, or choose a model whose `capabilities.toolUse` is true.",
            model.id
        );
        return Err(Error::new(Reason::ToolUseUnsupported, message));
    }
    prompt.extras.original.as_ref().map_or(Ok(()), |original| original.check(model))?;
    hosted::check(prompt, model)
}

impl Model {
    /// This model in the client's dialect, if its host speaks that and can serve the request in it.
    pub fn serving(&self, prompt: &Prompt) -> &Self {
        let Some(original) = prompt.extras.original.as_deref() else { return self };
        let suits = |variant: &&Self| {
            let is_ours = |message: &Message| message.state.as_ref().is_some_and(|state| state.issuer == self.issuer);
            // A conversation that has reasoning from this dialect stays in it.
            forward::suits(prompt, original, variant)
                && !forward::tools_bar_thinking(prompt, variant)
                && !prompt.messages.iter().any(is_ours)
        };
        self.variants.iter().find(suits).unwrap_or(self)
    }
}

impl Prompt {
    /// Tells the files that the model's provider fetches itself, so that the gateway need not read them.
    pub fn forwarded_files<'a>(&'a self, model: &'a Model) -> impl Fn(&Document) -> bool + use<'a> {
        let model = model.serving(self);
        let is_forwarded = |original: &&Original| {
            self.messages.iter().flat_map(Message::documents).any(|file| original.can_forward(file, model))
                && forward(self, model, &Ask::default(), &mut Warnings::default()).is_ok_and(|it| it.is_some())
        };
        let original = self.extras.original.as_deref().filter(is_forwarded);
        move |file| original.is_some_and(|original| original.can_forward(file, model))
    }
}

fn declare<'a>(
    tools: impl Iterator<Item = &'a Tool>,
    prompt: &Prompt,
    model: &Model,
    offer: &Offer,
    mut enforced: Load,
    names: &mut Names,
    warnings: &mut Warnings,
) -> Result<Vec<FittedTool>, Error> {
    let stubs = if matches!(offer, Offer::Stubs) { stubs(&prompt.messages) } else { Vec::new() };
    let mut declared = Vec::with_capacity(prompt.tools.len());
    let withheld: foldhash::HashSet<_> = prompt.extras.withheld.iter().collect();
    for tool in tools.map(|tool| tool as &Tool).chain(&stubs) {
        let wants_strict = tool.strict && model.quirks.tools.strict;
        let schema =
            schema::for_tool(tool.parameters.as_ref(), wants_strict, &model.quirks.schemas).map_err(|why| {
                let message = format!("The `parameters` of the tool `{}` cannot go to {}: {why}.", tool.name, model.id);
                Error::new(Reason::SchemaUnsupported, message)
            })?;
        // Earlier calls keep their shape even in a turn that withholds their tool.
        names.note_schema(&tool.name, &schema);
        let offered = match (offer, &prompt.settings.tool_use) {
            (Offer::Nothing, _) => false,
            (Offer::OnlyForced, ToolUse::Use(forced)) => forced.name == tool.name,
            _ => !withheld.contains(&tool.name),
        };
        if !offered {
            continue;
        }
        for constraint in &schema.lost {
            let message = format!("{} does not get {constraint} of the tool `{}`.", model.id, tool.name);
            warnings.add(WarningReason::SchemaConstraintLost, message);
        }
        let strict = schema.strict && enforced.admit_tool(schema.load, &model.quirks.schemas);
        if tool.strict && !strict {
            warnings
                .add(WarningReason::ParameterDropped, format!("{} cannot hold `{}` to `strict`.", model.id, tool.name));
        }
        let description = tool.description.clone().filter(|description| !description.is_blank());
        let (name, found_by) = (names.on_wire(&tool.name), tool.found_by.clone());
        declared.push(FittedTool { name, description, schema, strict, cache: tool.cache, found_by });
    }
    Ok(declared)
}

/// A tool that this turn withholds is expected too, so that a call to it is caught and not shown as the answer.
fn expected_in_text(prompt: &Prompt, model: &Model, names: &Names) -> Option<Arc<Expected>> {
    let tools = prompt.offered_tools().take_while(|_| model.quirks.tools.written_in_text).map(|tool| {
        let schema = names.reshaping(&tool.name).map(|adapted| &adapted.json).or(tool.parameters.as_ref());
        (names.on_wire(&tool.name), schema.cloned().unwrap_or(Json::EMPTY_OBJECT))
    });
    let expected = Expected { reasoning: model.quirks.thinking.written_in_text, tools: tools.collect() };
    (expected.reasoning || !expected.tools.is_empty()).then(|| Arc::new(expected))
}

/// A declaration for each tool that the history called.
fn stubs(messages: &[Message]) -> Vec<Tool> {
    let mut seen = std::collections::HashSet::new();
    let names = messages.iter().filter_map(Message::call).map(|call| &call.name).filter(|name| seen.insert(*name));
    let description = Some(Text::from("No longer available."));
    names.map(|name| Tool { name: name.clone(), description: description.clone(), ..Tool::default() }).collect()
}

fn schema_instruction(schema: &Json) -> Text {
    let rule =
        "Your final answer must be one JSON value that fits this JSON Schema, with no other text and no code fence";
    format!("{rule}:\n{}", schema.as_str()).into()
}

impl<'a> Fitted<'a> {
    /// With no conversation, tools or settings.
    fn empty(model: &'a Model, extras: &'a Extras, ask: &Ask) -> Self {
        Self {
            model,
            stream: ask.stream,
            count_tokens: ask.count_tokens,
            system: Vec::new(),
            turns: Vec::new(),
            tools: Vec::new(),
            hosted_tools: Vec::new(),
            has_tools: false,
            spellings: Spellings::NONE,
            choice: Choice::Auto,
            output: None,
            sampling: Sampling::default(),
            thinking: Thinking::Default,
            cache_automatically: false,
            continuation: if let Some(Resume::Token(token)) = &ask.resume { Some(token.clone()) } else { None },
            extras,
            passed: Vec::new(),
        }
    }

    /// Enough room for most bodies, so that the buffer is allocated once.
    pub fn size_hint(&self) -> usize {
        let system = self.system.iter().map(|block| block.text.escaped().len() + 64);
        let pieces = self.turns.iter().flat_map(|turn| &turn.pieces).map(Piece::size_hint);
        let tools = self.tools.iter().map(|tool| {
            tool.schema.json.as_str().len() + tool.description.as_ref().map_or(0, |text| text.escaped().len()) + 160
        });
        512 + system.chain(pieces).chain(tools).sum::<usize>()
    }

    /// The system prompt as one text.
    pub fn system_text(&self) -> Option<Text> {
        match self.system.as_slice() {
            [] => None,
            [only] => Some(only.text.clone()),
            many => Some(Text::join(many.iter().map(|block| &block.text), "\n\n")),
        }
    }
}
