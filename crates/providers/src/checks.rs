//! Holds a turn to `toolUse` and `responseSchema`, whatever its provider claims to enforce.

use std::sync::Arc;

use serde_json::Value;
use toolgate_model::Validator;
use toolgate_wire::json::{Json, Text};
use toolgate_wire::reply::ModelTurn;
use toolgate_wire::{Checks, FinishReason, Message, Part, ToolUse};

/// The error says what the model did.
pub(crate) fn tool_choice(wanted: &ToolUse, checks: Checks, turn: &ModelTurn) -> Result<(), String> {
    let mut called = turn.messages.iter().filter_map(Message::call).map(|call| &call.name).peekable();
    if checks.forbid_calls {
        // A host that ignores `none` does not parse the call that its model still writes.
        let leaked = |text: &Text| checks.hold_back && text.decode().contains("<tool_call>");
        let did_call = called.peek().is_some() || turn.messages.iter().filter_map(Message::content).any(leaked);
        return if did_call { Err("called a tool, though none may be called in this turn".into()) } else { Ok(()) };
    }
    // A turn that was cut off or refused says so in its finish reason, and asking again would change nothing.
    let used_hosted_tool = turn.messages.iter().any(|message| message.part == Part::Opaque);
    if wanted.forces_a_call() && called.peek().is_none() && turn.finish.is_whole() && !used_hosted_tool {
        return Err("answered without the tool call that `toolUse` requires".into());
    }
    // But llama.cpp forces a call only by not letting the turn end, so a model that will not call talks to its limit.
    let only_talked = || turn.messages.iter().any(|message| message.content().is_some()) && !turn.lost_a_call;
    let ran_on = checks.hold_back && turn.finish == FinishReason::MaxTokens && only_talked();
    if wanted.forces_a_call() && called.peek().is_none() && ran_on {
        return Err("wrote text up to its token limit, without the tool call that `toolUse` requires".into());
    }
    let ToolUse::Use(forced) = wanted else { return Ok(()) };
    match called.find(|name| **name != forced.name) {
        Some(other) => Err(format!("called `{other}`, though `toolUse` requires `{}`", forced.name)),
        None => Ok(()),
    }
}

/// Checks a turn that is the final answer, and takes off a code fence around it. The error says what is wrong.
pub(crate) async fn answer(schema: &Arc<Validator>, turn: &mut ModelTurn) -> Result<(), String> {
    match turn.finish {
        FinishReason::ToolUse | FinishReason::Refusal | FinishReason::ContentFilter => return Ok(()),
        // The provider's own reply says that it was cut off, in the way that its clients know.
        FinishReason::MaxTokens if turn.is_forwarded => return Ok(()),
        FinishReason::MaxTokens => return Err("it was cut off by the token limit. Raise `maxTokens`".into()),
        FinishReason::EndTurn | FinishReason::StopSequence => {}
    }
    let text = Text::join(turn.messages.iter().filter_map(Message::content), "");
    let text = text.decode();
    let json = Text::from(unfenced(&text));
    let value: Value =
        Json::inside(&json).and_then(|json| json.parse()).map_err(|cause| format!("it is not JSON ({cause})"))?;
    if schema.may_be_slow() {
        let schema = schema.clone();
        tokio::task::spawn_blocking(move || schema.check(&value)).await.map_err(|_| "it could not be checked")??;
    } else {
        schema.check(&value)?;
    }

    if turn.is_forwarded && json.decode() == text {
        return Ok(());
    }
    turn.mark_changed();
    // The caller gets one message that parses as it stands.
    let mut whole = Some(json);
    turn.messages.retain_mut(|message| match &mut message.part {
        Part::Content(text) => whole.take().map(|whole| *text = whole).is_some(),
        _ => true,
    });
    Ok(())
}

fn unfenced(text: &str) -> &str {
    let fenced = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    fenced.map_or(text, |inside| inside.strip_prefix("json").or(inside.strip_prefix("JSON")).unwrap_or(inside).trim())
}

pub(crate) fn repair_request(problem: &str) -> String {
    format!(
        "That answer does not fit the required JSON Schema: {problem}. Give it again as one JSON value, with no other text."
    )
}
