//! The rules of the Claude models, which hold on every host that serves them.

mod models;
mod tools;

use serde_json::Value;

pub(super) use models::Claude;
pub(super) use tools::tools;

use super::checks::{among, blank, first_set, outside, refuse_any, repeated, signed_reasoning, spelled};
use super::{Context, Refusal, Verdict};
use crate::Item;
use crate::json::Json;
use crate::provider::signer::Signature;

const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";
const MAX_CACHE_MARKS: usize = 4;

/// `settings` holds `thinking`, `output_config` and the sampling fields under Anthropic's names.
pub(super) fn check(context: &Context, settings: &Value) -> Verdict {
    let model = Claude::named(context.model());
    if let Some(model) = &model {
        if context.strict && model.is_retired() {
            return Err(Refusal::new(404, format!("model: {}", context.model())));
        }
        thinking(context, model, settings)?;
        sampling(model, settings)?;
        let (asked, most) = (context.transcript.max_tokens.unwrap_or(0), model.max_output());
        refuse_if!(asked > most, "max_tokens: {asked} > {most}, which is the maximum allowed number of output tokens");
        refuse_if!(
            !model.is_before_4_6() && context.transcript.items.last().is_some_and(Item::is_from_model),
            "This model does not support assistant message prefill. The conversation must end with a user message."
        );
    }
    tools(context)?;
    history(context)?;
    signatures(context, model.as_ref(), &settings["thinking"])
}

pub(super) fn thinks(context: &Context, settings: &Value) -> bool {
    let on = match settings["thinking"]["type"].text() {
        "" => Claude::named(context.model()).is_some_and(|model| model.thinks_by_default()),
        kind => among(kind, "adaptive enabled"),
    };
    on && !context.transcript.tool_choice.is_forced()
}

/// `marks` are the cache marks in the order tools, system, messages.
pub(super) fn cache_marks(marks: &[&Value]) -> Verdict {
    let count = marks.len();
    refuse_if!(count > MAX_CACHE_MARKS, "A maximum of 4 blocks with cache_control may be provided. Found {count}.");
    refuse_if!(
        !marks.is_sorted_by_key(|mark| mark["ttl"] != "1h"),
        "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block"
    );
    Ok(())
}

fn thinking(context: &Context, model: &Claude, settings: &Value) -> Verdict {
    let (thinking, forced) = (&settings["thinking"], context.transcript.tool_choice.is_forced());
    let kind = thinking["type"].text();
    let supported = match kind {
        "" => true,
        "adaptive" => !model.is_before_4_6(),
        "enabled" => model.is_before_4_7(),
        off => model.off_switch() == Some(off),
    };
    refuse_if!(!supported, "\"thinking.type.{kind}\" is not supported for this model.");
    if kind == "enabled" {
        let budget = thinking["budget_tokens"].as_u64().unwrap_or(0);
        refuse_if!(budget < 1024, "thinking.enabled.budget_tokens: Input should be greater than or equal to 1024");
        refuse_if!(
            context.transcript.max_tokens.is_some_and(|most| budget >= most),
            "`max_tokens` must be greater than `thinking.budget_tokens`."
        );
        refuse_if!(forced, "Thinking may not be enabled when tool_choice forces tool use.");
    }
    refuse_if!(
        forced && model.refuses_forced_choice(),
        "tool_choice: type \"tool\" and \"any\" are not supported for this model."
    );

    let betas = format!(
        "{:?} {}",
        context.request.headers.get_all("anthropic-beta").iter().collect::<Vec<_>>(),
        settings["anthropic_beta"]
    );
    refuse_if!(
        thinking.has("block_binding") && !(kind == "adaptive" && betas.contains(BINDING_BETA)),
        "thinking.{kind}.block_binding: Extra inputs are not permitted"
    );

    let Some(effort) = settings["output_config"]["effort"].as_str() else { return Ok(()) };
    let known = among(effort, "low medium high max") || (effort == "xhigh" && !model.is_before_4_7());
    refuse_if!(!known, "This model does not support effort level '{effort}'.");
    refuse_if!(
        among(effort, "xhigh max") && model.off_switch() == Some(kind) && model.is("opus-5 sonnet-5-5 haiku-5-5"),
        "output_config.effort '{effort}' is not supported when thinking is disabled on this model."
    );
    Ok(())
}

fn sampling(model: &Claude, settings: &Value) -> Verdict {
    let set = first_set(settings, "temperature top_p top_k");
    refuse_any(set.filter(|_| !model.is_before_4_7()), |field| format!("`{field}` is deprecated for this model."))?;
    refuse_if!(outside(&settings["temperature"], 0.0, 1.0), "temperature: range: 0..1");
    refuse_if!(
        settings.has("temperature") && settings.has("top_p") && !model.is_retired(),
        "`temperature` and `top_p` cannot both be specified for this model. Please use only one."
    );
    if among(settings["thinking"]["type"].text(), "adaptive enabled") {
        refuse_if!(
            outside(&settings["temperature"], 1.0, 1.0),
            "`temperature` may only be set to 1 when thinking is enabled."
        );
        refuse_if!(
            outside(&settings["top_p"], 0.95, 1.0),
            "`top_p` must be at least 0.95 or unset when thinking is enabled."
        );
        refuse_if!(settings.has("top_k"), "`top_k` must be unset when thinking is enabled.");
    }
    Ok(())
}

pub(super) fn history(context: &Context) -> Verdict {
    let calls = context.transcript.calls();
    for call in &calls {
        refuse_if!(!spelled(&call.id, "_-", usize::MAX), "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'");
        refuse_if!(!call.arguments.is_object(), "tool_use.input: Input should be a valid dictionary");
    }
    refuse_if!(
        context.strict && repeated(calls.iter().map(|call| &*call.id)).is_some(),
        "`tool_use` ids must be unique"
    );
    for result in context.transcript.results().into_iter().filter(|result| result.failed) {
        refuse_if!(!result.files.is_empty(), "tool_result: all content must be type `text` if `is_error` is true");
        refuse_if!(blank(&result.content), "tool_result: content cannot be empty if `is_error` is true");
    }
    for pair in context.transcript.items.windows(2) {
        refuse_if!(
            matches!(pair[0], Item::Reasoning { .. }) && !pair[1].is_from_model() && context.strict,
            "The final block in an assistant message cannot be `thinking`."
        );
    }
    Ok(())
}

fn signatures(context: &Context, model: Option<&Claude>, thinking: &Value) -> Verdict {
    const INVALID: &str = "Invalid `signature` in `thinking` block";
    let unsigned = |item: &Item| matches!(item, Item::Reasoning { signature, .. } if signature.as_deref().is_none_or(str::is_empty));
    refuse_if!(context.transcript.items.iter().any(unsigned), "{INVALID}");
    let bound = model.is_some_and(Claude::binds_thinking_to_prefix)
        && thinking["block_binding"]["prefix_mismatch_behavior"] != "drop_block";
    for (text, signature, before) in signed_reasoning(context) {
        let found = context.signer.verify(signature, text, context.transcript, before);
        refuse_if!(found == Signature::Foreign && context.strict, "{INVALID}");
        refuse_if!(
            found == Signature::Edited,
            "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified."
        );
        refuse_if!(found == Signature::Moved && bound, "{INVALID}. The block is bound to a different conversation.");
    }
    Ok(())
}
