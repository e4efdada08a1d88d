//! The top-level fields and the headers of a forwarded request.

use std::borrow::Cow;

use super::{Forward, tools_bar_thinking};
use crate::catalog::{CacheStyle, SamplingRule, ThinkingStyle};
use crate::dialect::Dialect;
use crate::dialect::anthropic::encode::{BINDING_BETA, add_beta};
use crate::extras::SAMPLING_FIELDS;
use crate::fit::settings::left_out;
use crate::fit::{Fitted, Sampling, Thinking};
use crate::json::{Json, Members};
use crate::{Caching, Effort, Error, Outgoing, Settings, WarningReason, Warnings};

/// Where a dialect or a host may say how much to think.
const THINKING_PATHS: [&str; 4] = ["thinking", "output_config.effort", "reasoning_effort", "reasoning.effort"];
const LIMIT_FIELDS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
/// These are the gateway's to serve, and not the provider's.
const GATEWAY_FIELDS: [&str; 2] = ["background", "background_options"];

impl Forward<'_> {
    /// Leaves out what the model refuses. Returns the paths whose values are to come from `additions` instead.
    pub(super) fn fit_settings(
        &self,
        body: &mut Members,
        additions: &mut Fitted<'_>,
        warnings: &mut Warnings,
    ) -> Result<Vec<&'static str>, Error> {
        let Self { prompt, model, .. } = self;
        let (mut changes, mut notes) = (Vec::new(), Warnings::default());
        let forced = additions.choice.forces_a_call();
        let has_tools = additions.has_tools && (tools_bar_thinking(prompt, model) || !model.quirks.thinking.bars_tools);
        additions.thinking = Thinking::fit(prompt, model, &[], has_tools, forced, &mut notes)?;
        let mut thinks = !additions.thinking.is_off(model);
        if self.refuses_thinking(body, forced) {
            changes.extend(THINKING_PATHS);
            if notes.is_empty() {
                notes.add(
                    WarningReason::ParameterAdjusted,
                    format!("`thinking` became a form that {} takes.", model.id),
                );
            }
            warnings.extend(notes);
        } else if self.dialect() == Dialect::Anthropic {
            // An effort alone does not turn thinking on.
            thinks = body.get("thinking").map_or(model.quirks.thinking.by_default, |_| thinks);
        }

        let thinking = if thinks { Thinking::On(Effort::High) } else { Thinking::Off };
        self.fit_sampling(body, additions, thinking, &mut changes, warnings);
        for path in &model.quirks.forward.refuses {
            if !model.quirks.passes.contains(path) && body.remove(path).is_some() {
                left_out(warnings, model, path, "does not take it");
            }
        }
        Ok(changes)
    }

    fn refuses_thinking(&self, body: &Members, forced: bool) -> bool {
        let Self { prompt, model, .. } = self;
        let quirks = &model.quirks.thinking;
        // A model of which nothing is known is sent the effort that its caller asks for.
        let is_known = model.capabilities.reasoning || quirks.efforts.is_empty();
        let lacks = |effort: Effort| is_known && !quirks.efforts.contains(&effort);
        if self.dialect() != Dialect::Anthropic {
            let asked = prompt.settings.reasoning.map(|reasoning| reasoning.effort);
            let names_effort = ["reasoning_effort", "reasoning.effort"].iter().any(|path| body.get(path).is_some());
            return (names_effort && asked.is_some_and(lacks))
                || tools_bar_thinking(prompt, model)
                || (forced && quirks.bars_forcing && Thinking::wanted(&prompt.settings, model));
        }
        let is = |kind| body.is("thinking.type", kind);
        let has_budgets = quirks.style == ThinkingStyle::Budget;
        let effort = body.get("output_config.effort").and_then(|effort| effort.parse().ok());
        model.quirks.forward.strict
            && is_known
            && (effort.is_some_and(lacks)
                || (is("adaptive") && has_budgets)
                || (is("enabled") && (forced || !(has_budgets || quirks.takes_budget)))
                || (is("disabled") && (lacks(Effort::None) || quirks.off_type.is_some())))
    }

    fn fit_sampling(
        &self,
        body: &mut Members,
        additions: &mut Fitted<'_>,
        thinking: Thinking,
        changes: &mut Vec<&'static str>,
        warnings: &mut Warnings,
    ) {
        let Self { prompt, model, .. } = self;
        let (sent, quirks) = (&prompt.settings, &model.quirks.sampling);
        // Only what the model might refuse is fitted. A model that takes no sampling while it thinks takes the default.
        let in_doubt =
            |value: &f64| !quirks.ignored && !(quirks.allowed == SamplingRule::UnlessThinking && *value == 1.0);
        let asked = Settings {
            max_tokens: sent.max_tokens,
            temperature: sent.temperature.filter(in_doubt),
            top_p: sent.top_p.filter(in_doubt),
            stop: sent.stop.clone(),
            ..Settings::default()
        };
        let mut fitted = Sampling::fit(&asked, model, thinking, additions.has_tools, warnings);
        fitted.parallel_calls = sent.parallel_tool_calls.filter(|_| additions.has_tools);
        changes.extend((fitted.temperature != asked.temperature).then_some("temperature"));
        changes.extend((asked.top_p.is_some() && fitted.top_p != asked.top_p).then_some("top_p"));
        if fitted.stop != asked.stop {
            changes.extend(["stop", "stop_sequences"]);
        }
        let chat = &model.quirks.chat;
        let misnamed = match self.dialect() {
            Dialect::Anthropic => asked.max_tokens.is_none(),
            Dialect::OpenaiChat if chat.max_completion_tokens => {
                model.capabilities.reasoning && body.get("max_tokens").is_some()
            }
            _ => chat.only_max_tokens && body.get("max_completion_tokens").is_some(),
        };
        if misnamed || fitted.max_tokens != asked.max_tokens {
            changes.extend(LIMIT_FIELDS);
        }
        if chat.random_seed
            && let Some(seed) = body.remove("seed")
        {
            body.set("random_seed", seed);
        }
        if !quirks.ignored && !quirks.allows(!thinking.is_off(model)) {
            let is_idle = |value: &Json| matches!(value.as_str(), "0" | "0.0" | "{}");
            for name in SAMPLING_FIELDS {
                if body.get(name).is_some_and(|value| !is_idle(&value)) {
                    body.remove(name);
                    left_out(warnings, model, name, "does not take it");
                }
            }
        }
        additions.sampling = fitted;
    }

    /// Names the model, and asks for the kind of reply that the gateway will read.
    pub(super) fn address(&self, body: &mut Members, written: &Members, has_rewritten_thinking: bool) {
        let Self { model, ask, original, .. } = self;
        body.put("model", written.get("model"));
        if model.quirks.vertex {
            body.put("anthropic_version", written.get("anthropic_version"));
        }
        if ask.stream != body.get("stream").is_some_and(|stream| stream.as_str() == "true") {
            body.put("stream", written.get("stream"));
        }
        match written.get("stream_options.include_usage") {
            // Without it a stream does not say what it cost.
            Some(wanted) => _ = body.set("stream_options.include_usage", wanted),
            None if !ask.stream || model.quirks.chat.refuses_stream_options => _ = body.remove("stream_options"),
            None => {}
        }
        if body.get("background").is_some_and(|background| background.as_str() == "true") {
            GATEWAY_FIELDS.iter().for_each(|name| _ = body.remove(name));
        }
        let is_providers = original.notes.provider_state.iter().any(|(name, _)| name == "previous_response_id");
        if !is_providers && body.get("previous_response_id").is_some() {
            body.remove("previous_response_id");
        }
        if original.notes.has_billing_line && !model.quirks.forward.reads_billing_line {
            let rest = body.list("system").split_off(1);
            body.put("system", (!rest.is_empty()).then(|| Json::of(rest.as_slice())));
        }
        // The history that this thinking is bound to was partly the gateway's, and may differ by now.
        let may_bind = body.get("thinking").is_none() || body.is("thinking.type", "adaptive");
        if let Some(binding) = written.get("thinking.block_binding").filter(|_| has_rewritten_thinking && may_bind) {
            body.set("thinking.type", "adaptive").set("thinking.block_binding", binding);
        }
    }

    /// Offers a tool loop's prefix to the prompt cache, unless the client has marks of its own.
    pub(super) fn mark_cache(&self, body: &mut Members) {
        let Self { prompt, model, original, .. } = self;
        let takes_marks = matches!(model.quirks.cache, CacheStyle::Automatic | CacheStyle::Marks);
        let is_wanted = takes_marks && prompt.settings.cache == Caching::Auto && !prompt.tools.is_empty();
        if !is_wanted || original.body.as_str().contains(r#""cache_control""#) {
            return;
        }
        let mark = Json::object(|mark| _ = mark.field("type", "ephemeral"));
        if model.quirks.cache == CacheStyle::Automatic || self.dialect() != Dialect::Anthropic {
            body.set("cache_control", mark);
            return;
        }
        edit_last(body, "tools", |tool| {
            if tool.get("defer_loading").is_none() {
                tool.set("cache_control", &mark);
            }
        });
        edit_last(body, "messages", |message| {
            edit_last(message, "content", |block| {
                if block.is("type", "text") || block.is("type", "tool_result") {
                    block.set("cache_control", &mark);
                }
            });
        });
    }

    /// `request` has the headers that the encoder gave it.
    pub(super) fn set_headers(&self, request: &mut Outgoing, body: &Members) {
        request.headers.retain(|(name, _)| *name != "anthropic-beta");
        // The later version of Anthropic's API refuses sampling settings on every model.
        let samples = ["temperature", "top_p", "top_k"].iter().any(|name| body.get(name).is_some());
        let keeps_version = samples || self.model.quirks.vertex;
        for (name, value) in self.original.headers().filter(|(name, _)| *name != "anthropic-version" || !keeps_version)
        {
            request.headers.retain(|(known, _)| *known != name);
            request.headers.push((name, Cow::Owned(value.to_owned())));
        }
        if self.dialect() == Dialect::Anthropic && body.get("thinking.block_binding").is_some() {
            add_beta(&mut request.headers, BINDING_BETA);
        }
    }
}

/// Edits the last object of a member that is an array.
fn edit_last(parent: &mut Members, name: &str, edit: impl FnOnce(&mut Members)) {
    let mut list = parent.list(name);
    if let Some(last) = list.last_mut() {
        let mut members = Members::of(last);
        edit(&mut members);
        *last = members.to_json();
        parent.set(name, list.as_slice());
    }
}
