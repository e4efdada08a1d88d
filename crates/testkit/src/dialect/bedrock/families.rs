//! The rules of the model families behind Converse.

use serde_json::Value;

use crate::dialect::checks::{Merged, among, first_set, is_mistral_id, refuse_any, unknown_field};
use crate::dialect::claude::{self, Claude};
use crate::dialect::{Context, Refusal, Verdict, gpt};
use crate::json::Json;

const CLAUDE_EXTRAS: &str =
    "thinking reasoning_config output_config top_k tool_choice anthropic_beta context_management";
const ANYTHING: &str = "text json image document video";

struct Family {
    /// The kinds of block that may share a turn with a result, and those that may be inside one.
    beside_results: &'static str,
    inside_results: &'static str,
    /// The keys of `additionalModelRequestFields`.
    extras: &'static str,
}

fn family(context: &Context) -> Family {
    let is = |name| context.model().contains(name);
    let (beside_results, inside_results, extras) = match () {
        () if is("claude") && context.strict => ("text image", "text json image document", CLAUDE_EXTRAS),
        () if is("claude") => ("text image document", "text json image document", CLAUDE_EXTRAS),
        () if is("nova") => (ANYTHING, ANYTHING, "inferenceConfig reasoningConfig"),
        () if is("llama") => ("", "text json image document", ""),
        () if is("pixtral") => ("", "text json document", "top_k"),
        () if is("mistral") => ("text image", ANYTHING, "top_k"),
        () if is("gpt-") => (ANYTHING, "text json", "reasoning reasoning_effort"),
        () if is("qwen") || is("kimi") => (ANYTHING, "text json", "top_k reasoning_config reasoning_effort"),
        () if is("writer") => ("", ANYTHING, ""),
        () => (ANYTHING, ANYTHING, "top_k thinking reasoning reasoning_config reasoning_effort"),
    };
    Family { beside_results, inside_results, extras }
}

pub(super) fn check(context: &Context, turns: &[Merged]) -> Verdict {
    let (body, family) = (context.body, family(context));
    let is = |names: &str| names.split(' ').any(|name| context.model().contains(name));
    refuse_any(unknown_field(&body["additionalModelRequestFields"], family.extras), |key| {
        format!("The model returned the following errors: extraneous key [{key}] is not permitted")
    })?;
    refuse_if!(
        is("nova llama pixtral writer") && turns.first().is_some_and(|first| first.role != "user"),
        "A conversation must start with a user message."
    );
    let sampling =
        first_set(&body["inferenceConfig"], "temperature topP").filter(|_| gpt::version(context.model()) >= 5.6);
    refuse_any(sampling, |field| format!("This model doesn't support the {field} field."))?;

    for turn in turns.iter().filter(|turn| turn.role == "user") {
        let results: Vec<_> = turn.blocks.iter().filter_map(|block| block.get("toolResult")).collect();
        let beside = kinds(&turn.blocks).find(|kind| !results.is_empty() && !among(kind, family.beside_results));
        refuse_any(beside, |kind| {
            format!("Conversation blocks ({kind}) and tool result blocks cannot be provided in the same turn.")
        })?;
        for result in results {
            let content = result["content"].list();
            let pdf = is("nova") && content.iter().any(|block| block["document"]["format"] == "pdf");
            let inside = kinds(content).find(|kind| !among(kind, family.inside_results)).or(pdf.then_some("PDF"));
            refuse_any(inside, |kind| format!("This model doesn't support the {kind} content block in a toolResult."))?;
            refuse_if!(is("writer") && result.has("status"), "This model doesn't support the status field.");
            let id = result["toolUseId"].text();
            refuse_if!(
                is("mistral") && context.strict && !is_mistral_id(id),
                "Tool call id was {id} but must be a-z, A-Z, 0-9, with a length of 9."
            );
        }
    }
    if !is("claude") {
        return Ok(());
    }
    claude_rules(context, turns).map_err(|refusal| match refusal.status {
        404 => Refusal::new(404, "This model version has reached the end of its life."),
        status => Refusal::new(status, format!("The model returned the following errors: {}", refusal.message)),
    })
}

pub(super) fn thinks(context: &Context) -> bool {
    claude::thinks(context, &claude_settings(context.body))
}

fn kinds(blocks: &[Value]) -> impl Iterator<Item = &str> {
    blocks.iter().flat_map(Json::entries).map(|(kind, _)| kind).filter(|kind| !among(kind, "toolResult cachePoint"))
}

fn claude_rules(context: &Context, turns: &[Merged]) -> Verdict {
    let body = context.body;
    refuse_if!(
        Claude::named(context.model()).is_some_and(|model| model.is("opus-4-7 opus-4-8"))
            && context.transcript.tools.iter().any(|tool| tool.strict.is_some()),
        "tools.0.custom.strict: Extra inputs are not permitted"
    );
    for turn in turns.iter().filter(|turn| turn.role == "user") {
        let mut after_text = turn.blocks.iter().skip_while(|block| !block.has("text"));
        refuse_if!(
            after_text.any(|block| block.has("toolResult")),
            "messages.{}: `tool_use` ids were found without `tool_result` blocks immediately after",
            turn.index
        );
    }
    let holders = body["toolConfig"]["tools"]
        .list()
        .iter()
        .chain(body["system"].list())
        .chain(turns.iter().flat_map(|turn| &turn.blocks));
    claude::cache_marks(&holders.filter_map(|holder| holder.get("cachePoint")).collect::<Vec<_>>())?;
    claude::check(context, &claude_settings(body))
}

/// The request's settings under Anthropic's names.
fn claude_settings(body: &Value) -> Value {
    let (extras, inference) = (&body["additionalModelRequestFields"], &body["inferenceConfig"]);
    serde_json::json!({
        "thinking": extras.get("thinking").unwrap_or(&extras["reasoning_config"]),
        "output_config": extras.get("output_config").unwrap_or(&body["outputConfig"]),
        "temperature": inference["temperature"], "top_p": inference["topP"], "top_k": extras["top_k"],
        "anthropic_beta": extras["anthropic_beta"],
    })
}
