//! Leaves out the settings that a model refuses, and says so.

use super::{Fitted, PieceKind, Role, Turn};
use crate::catalog::{Model, SamplingRule, ThinkingStyle};
use crate::json::Text;
use crate::{Effort, Error, Prompt, Reason, Settings, WarningReason, Warnings};

/// The limit for a provider that needs one, when neither the caller nor the catalog has any.
const FALLBACK_MAX_TOKENS: u32 = 8192;
const MIN_THINKING_BUDGET: u32 = 1024;
const MAX_EMULATED_STOP_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Thinking {
    /// Nothing is sent.
    Default,
    Off,
    /// With an effort other than `none`.
    On(Effort),
}

impl Thinking {
    /// Whether the model would think if nothing stood in the way.
    pub(super) fn wanted(settings: &Settings, model: &Model) -> bool {
        !Self::asked(settings, model).is_off(model)
    }

    pub fn is_off(self, model: &Model) -> bool {
        self == Self::Off || (self == Self::Default && !model.quirks.thinking.by_default)
    }

    /// The effort to send, for a dialect in which `none` turns thinking off.
    pub fn effort(self) -> Option<Effort> {
        match self {
            Self::Default => None,
            Self::Off => Some(Effort::None),
            Self::On(effort) => Some(effort),
        }
    }

    fn asked(settings: &Settings, model: &Model) -> Self {
        match settings.reasoning.map(|reasoning| reasoning.effort) {
            Some(effort) if !model.quirks.thinking.efforts.contains(&effort) => Self::Default,
            Some(Effort::None) => Self::Off,
            Some(effort) => Self::On(effort),
            None => Self::Default,
        }
    }

    pub(super) fn fit(
        prompt: &Prompt,
        model: &Model,
        turns: &[Turn],
        has_tools: bool,
        forced: bool,
        warnings: &mut Warnings,
    ) -> Result<Self, Error> {
        let quirks = &model.quirks.thinking;
        let asked = Self::asked(&prompt.settings, model);
        if let Some(effort) = prompt.settings.reasoning.map(|reasoning| reasoning.effort)
            && asked == Self::Default
            && (effort != Effort::None || quirks.by_default)
        {
            left_out(warnings, model, "reasoning", format_args!("does not take the effort `{}`", effort.as_str()));
        }
        let budgeted = quirks.style == ThinkingStyle::Budget;
        let obstacle = match () {
            () if asked.is_off(model) => return Ok(asked),
            () if has_tools && quirks.bars_tools => "beside tools",
            () if forced && quirks.bars_forcing => "in a turn that must call a tool",
            () if budgeted && limit(prompt.settings.max_tokens, model) <= MIN_THINKING_BUDGET => "within `maxTokens`",
            () if budgeted && continues_unthought_calls(turns) => "after tool calls that have no thinking of its own",
            () => return Ok(asked),
        };
        let off = match (quirks.efforts.contains(&Effort::None), quirks.by_default) {
            (true, _) => Self::Off,
            (false, false) => Self::Default,
            (false, true) if has_tools && quirks.bars_tools => {
                let message =
                    format!("{} takes no tools in this dialect. Give it `dialect = \"openai-responses\"`.", model.id);
                return Err(Error::new(Reason::ToolUseUnsupported, message));
            }
            (false, true) => return Ok(Self::Default),
        };
        warnings.add(
            WarningReason::ReasoningDisabled,
            format!("{} cannot reason {obstacle}, so it did not in this turn.", model.id),
        );
        Ok(off)
    }

    /// The client's own budget, or an effort as a number of tokens that leaves room for the answer.
    pub fn budget(effort: Effort, fitted: &Fitted<'_>) -> u32 {
        let max_tokens = fitted.sampling.limit(fitted.model);
        let wanted = [0, 1024, 2048, 8192, 16_384, 32_000, 48_000][effort as usize].min(max_tokens / 4 * 3);
        fitted.extras.thinking_budget.filter(|own| *own < max_tokens).unwrap_or(wanted).max(MIN_THINKING_BUDGET)
    }
}

/// Whether the model is in the middle of a tool loop that it did not open with thinking.
fn continues_unthought_calls(turns: &[Turn]) -> bool {
    let opens_with =
        |turn: &Turn, test: fn(&PieceKind) -> bool| turn.pieces.first().is_some_and(|piece| test(&piece.kind));
    let in_loop =
        |turn: &&Turn| turn.role == Role::Model || opens_with(turn, |kind| matches!(kind, PieceKind::Result(_)));
    let first = turns.iter().rev().take_while(in_loop).last();
    first.is_some_and(|turn| !opens_with(turn, |kind| matches!(kind, PieceKind::Reasoning(_))))
}

/// The settings that the model takes.
#[derive(Debug, Default)]
pub(crate) struct Sampling {
    pub max_tokens: Option<u32>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub stop: Vec<Text>,
    /// The stop sequences that the model does not take, which the gateway applies to its reply.
    pub emulated_stops: Vec<String>,
    pub seed: Option<i64>,
    /// Only ever set beside tools.
    pub parallel_calls: Option<bool>,
}

impl Sampling {
    pub(super) fn fit(
        asked: &Settings,
        model: &Model,
        thinking: Thinking,
        has_tools: bool,
        warnings: &mut Warnings,
    ) -> Self {
        let quirks = &model.quirks.sampling;
        let refusal = match quirks.allowed {
            SamplingRule::Never => Some("does not take it"),
            SamplingRule::UnlessThinking if !thinking.is_off(model) => Some("does not take it while it reasons"),
            _ => None,
        };
        let mut keeps = |name, refusal: Option<&str>| refusal.map(|why| left_out(warnings, model, name, why)).is_none();
        let unless = |accepted: bool, why| (!accepted).then_some(why);

        let temperature = asked.temperature.filter(|value| {
            let in_range = quirks.max_temperature.is_none_or(|max| *value <= max);
            keeps("temperature", refusal.or(unless(in_range, "does not take so high a value")))
        });
        let greedy = quirks.greedy_needs_top_p && temperature == Some(0.0);
        let top_p = asked.top_p.filter(|value| !greedy || *value != 1.0).filter(|value| {
            let in_range = quirks.top_p_range.is_none_or(|(min, max)| (min..=max).contains(value));
            let alone = !(quirks.exclusive || greedy) || temperature.is_none();
            let refusal = refusal.or(unless(in_range, "does not take that value"));
            keeps("topP", refusal.or(unless(alone, "does not take it beside `temperature`")))
        });
        let top_p = top_p.or(greedy.then_some(1.0));
        let seed = asked.seed.filter(|value| {
            let in_range = quirks.seed_range.is_none_or(|(min, max)| (min..=max).contains(value));
            keeps("seed", unless(quirks.seed, "does not take it").or(unless(in_range, "does not take that value")))
        });
        let parallel_calls = asked.parallel_tool_calls.filter(|parallel| {
            let switch = model.quirks.tools.parallel_switch;
            has_tools && keeps("parallelToolCalls", unless(switch || *parallel, "has no such switch")) && switch
        });
        let (mut stop, mut emulated_stops) = (Vec::new(), Vec::new());
        for sequence in asked.stop.iter().filter(|sequence| !sequence.is_empty()) {
            let has_room = quirks.max_stops.is_none_or(|max| stop.len() < max);
            match has_room && !(quirks.refuses_blank_stops && sequence.is_blank()) {
                true => stop.push(sequence.clone()),
                false => emulated_stops.push(sequence.to_string()),
            }
        }
        // Each is searched for in every piece of the reply, so their size is bounded.
        if emulated_stops.iter().map(String::len).sum::<usize>() > MAX_EMULATED_STOP_BYTES {
            keeps("stop", Some("does not take so many"));
            emulated_stops.clear();
        }

        let max_tokens = asked.max_tokens.map(|wanted| {
            let allowed = wanted.min(model.limits.output_tokens.unwrap_or(u32::MAX)).max(quirks.min_output_tokens);
            if allowed != wanted {
                warnings.add(
                    WarningReason::ParameterAdjusted,
                    format!("`maxTokens` became {allowed}, the limit of {}.", model.id),
                );
            }
            allowed
        });
        Self { max_tokens, temperature, top_p, stop, emulated_stops, seed, parallel_calls }
    }

    pub fn stops(&self) -> Option<&[Text]> {
        (!self.stop.is_empty()).then_some(&self.stop)
    }

    /// For a provider that requires a limit.
    pub fn limit(&self, model: &Model) -> u32 {
        limit(self.max_tokens, model)
    }
}

fn limit(asked: Option<u32>, model: &Model) -> u32 {
    asked.or(model.limits.output_tokens).unwrap_or(FALLBACK_MAX_TOKENS)
}

pub(super) fn left_out(warnings: &mut Warnings, model: &Model, name: &str, why: impl std::fmt::Display) {
    warnings.add(WarningReason::ParameterDropped, format!("`{name}` was left out: {} {why}.", model.id));
}
