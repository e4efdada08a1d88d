//! `builtin/probe`, which is no language model: it calls each tool once, then says what came back.

mod pattern;
mod sample;

use toolgate_wire::json::{Json, Text};
use toolgate_wire::reply::ModelTurn;
use toolgate_wire::{Call, FinishReason, Message, Part, Prompt, Tool, ToolResult, ToolUse, Usage, Warnings};

pub(crate) fn turn(prompt: &Prompt) -> ModelTurn {
    let latest = prompt.messages.iter().rev().take_while(|message| !matches!(message.part, Part::User { .. }));
    let mut results: Vec<_> = latest
        .filter_map(|message| if let Part::Result(result) = &message.part { Some(result) } else { None })
        .collect();
    results.reverse();

    let to_call = prompt.offered_tools().filter(|tool| match &prompt.settings.tool_use {
        ToolUse::Auto => results.is_empty(),
        ToolUse::None => false,
        ToolUse::Any => true,
        ToolUse::Use(forced) => forced.name == tool.name,
    });
    let calls: Vec<_> = to_call.map(call).collect();
    let (messages, finish) = if calls.is_empty() {
        let answer = prompt.response_schema.as_ref().map_or_else(|| report(&results), sample::fitting);
        (vec![Part::Content(answer).into()], FinishReason::EndTurn)
    } else {
        (calls, FinishReason::ToolUse)
    };
    ModelTurn {
        messages,
        finish,
        resume: None,
        lost_a_call: false,
        bill: Default::default(),
        original: None,
        is_forwarded: false,
        usage: Some(Usage::default()),
        warnings: Warnings::default(),
    }
}

fn call(tool: &Tool) -> Message {
    let arguments = Some(sample::fitting(tool.parameters.as_ref().unwrap_or(&Json::EMPTY_OBJECT)));
    let arguments = arguments.filter(|text| text.escaped().starts_with('{')).unwrap_or_else(|| "{}".into());
    let id = format!("call_{:016x}", rand::random::<u64>()).into();
    Part::Call(Call { id, name: tool.name.clone(), arguments }).into()
}

fn report(results: &[&ToolResult]) -> Text {
    if results.is_empty() {
        return "The probe is no language model, and had no tool to call.".into();
    }
    let lines = results.iter().map(|ToolResult { name, content, failure, documents, .. }| {
        let files: String = documents.iter().map(|document| format!(" [file: {}]", document.label())).collect();
        match failure {
            Some(failure) if *content == failure.message.as_str() => format!("{name} failed: {content}{files}"),
            Some(failure) => format!("{name} failed: {} {content}{files}", failure.message),
            None => format!("{name} answered: {content}{files}"),
        }
    });
    lines.collect::<Vec<_>>().join("\n").into()
}
