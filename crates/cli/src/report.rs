//! A run and its calls, as lines for people.

use toolgate_model::{CallRecord, Run, Wait, WaitKind};

use crate::client::escape;
use crate::terminal::{harmless, one_line};

/// A result may be a megabyte. `--json` has all of it.
const MAX_EXCERPT_CHARS: usize = 300;

pub fn whole(run: &Run) -> String {
    let facts = [
        ("flow", run.flow.as_ref().map(|flow| format!("{flow}, version {}", run.version.unwrap_or_default()))),
        ("in", run.environment.clone()),
        ("model", run.model.as_ref().map(|model| model.id.clone())),
        ("callback", run.callback_origin.clone()),
    ];
    let mut lines: Vec<_> = facts.into_iter().filter_map(|(label, fact)| Some(line(label, &fact?))).collect();
    let is_waiting = |call: &CallRecord| {
        call.result.is_none() && run.waiting_for.iter().any(|wait| wait.run_id == run.id && wait.call_id == call.id)
    };
    lines
        .extend(run.tool_calls.iter().filter(|call| !is_waiting(call)).flat_map(|call| [placing(call), outcome(call)]));
    lines.extend(run.waiting_for.iter().flat_map(|wait| [waiting(wait)].into_iter().chain(way_on(wait))));
    if !run.output.is_empty() {
        lines.push(format!("answer   {}", harmless(&run.output.decode()).replace('\n', "\n         ")));
    }
    lines.push(ending(run));
    lines.join("\n")
}

/// What was called, and who was asked.
pub fn placing(call: &CallRecord) -> String {
    let place = match (&call.target_url, call.origin_source, &call.child_run_id) {
        (Some(url), Some(source), _) => format!("{url}  [{}]", source.badge()),
        (_, _, Some(child)) => format!("the child run {child}"),
        _ => "nowhere".to_owned(),
    };
    let mut lines =
        vec![line("call", &format!("{} {}", call.name, excerpt(&call.arguments.decode()))), line("went to", &place)];
    if let Some(approval) = &call.approval {
        let who = approval.by.as_ref().unwrap_or(&approval.key_id);
        lines.push(line(if approval.approved { "approved" } else { "denied" }, &format!("by {who}")));
    }
    if !call.withheld_headers.is_empty() {
        lines.push(line("withheld", &call.withheld_headers.join(", ")));
    }
    lines.join("\n")
}

pub fn outcome(call: &CallRecord) -> String {
    let name = &call.name;
    match (&call.failure, &call.result) {
        (Some(failure), _) => {
            line("FAILED", &format!("{name}: {} [{}]", failure.message, failure.reason.as_deref().unwrap_or_default()))
        }
        (None, Some(result)) => line("result", &format!("{name}: {}", excerpt(&result.decode()))),
        (None, None) => line("waiting", &format!("{name} has not answered")),
    }
}

/// What a run waits for. The arguments are whole, since someone decides by them.
pub fn waiting(wait: &Wait) -> String {
    let needed = match wait.kind {
        WaitKind::Approval => "approval",
        WaitKind::Result => "its result",
        WaitKind::Token => "the callback token",
    };
    let mut arguments = String::new();
    for c in wait.arguments.decode().chars() {
        // These would reorder the text around them.
        let is_bidi_control = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if is_bidi_control { arguments += &format!("\\u{:04x}", c as u32) } else { arguments.push(c) }
    }
    let mut lines = vec![line("call", &format!("{} {arguments}", wait.name))];
    lines.extend(wait.target_url.iter().map(|url| line("goes to", url)));
    lines.push(line("waits", &format!("for {needed}, until {:.0}", wait.expires_at)));
    lines.join("\n")
}

/// The command that ends a wait. A call's id is the model's text, so it is offered for pasting only if it is plain.
pub fn way_on(wait: &Wait) -> Option<String> {
    let (run, call) = (&wait.run_id, wait.call_id.to_string());
    let call = if escape(&call) == call && !call.starts_with('-') { call } else { "CALL_ID".to_owned() };
    match wait.kind {
        WaitKind::Approval => Some(line("decide", &format!("toolgate runs approve {run} {call}   (or deny)"))),
        WaitKind::Token => Some(line("resume", &format!("toolgate runs follow {run} --callback-token TOKEN"))),
        WaitKind::Result => None,
    }
}

/// The warnings, the error and the status.
pub fn ending(run: &Run) -> String {
    let warnings =
        run.warnings.iter().map(|warning| line("warning", &format!("{} [{}]", warning.message, warning.reason)));
    let error = run.error.iter().map(|error| line("error", &error.message));
    let (tokens, cost) = (run.usage.input_tokens + run.usage.output_tokens, dollars(run.usage.cost_usd));
    let status = format!("{}  ({}, {} ms, {tokens} tokens, {cost})", run.status.as_str(), run.id, run.milliseconds);
    warnings.chain(error).chain([line("status", &status)]).collect::<Vec<_>>().join("\n")
}

pub fn dollars(cost: Option<f64>) -> String {
    cost.map_or_else(|| "unpriced".to_owned(), |cost| format!("${cost:.6}"))
}

fn line(label: &str, text: &str) -> String {
    format!("{label:9}{}", one_line(text))
}

fn excerpt(text: &str) -> String {
    text.char_indices().nth(MAX_EXCERPT_CHARS).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
