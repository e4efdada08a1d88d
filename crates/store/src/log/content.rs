//! A record without what was said in it.

use toolgate_model::Run;
use toolgate_wire::json::Text;
use toolgate_wire::{WarningReason, Warnings};

/// Errors and warnings keep their reason but lose their message, which may quote a prompt, an argument or a result.
const OMITTED: &str = "The message was not recorded.";

/// What a run waits for stays whole while it waits, because nobody can decide on a call without seeing it.
pub(super) fn without_content(run: &Run, why: &str) -> Run {
    let mut bare =
        Run { output: Text::EMPTY, system_prompt: None, input: Vec::new(), messages: Vec::new(), ..run.clone() };
    (bare.thread, bare.recording, bare.steps) = Default::default();
    bare.warnings = Warnings::default();
    run.warnings.iter().for_each(|warning| bare.warnings.add(warning.reason.clone(), OMITTED));
    bare.warnings
        .add(WarningReason::ContentNotRecorded, format!("Messages, arguments and results were not recorded: {why}."));
    bare.error.iter_mut().for_each(|error| error.message = OMITTED.into());
    for attempt in &mut bare.responses {
        attempt.text_response = Text::EMPTY;
        attempt.error.iter_mut().for_each(|error| error.message = OMITTED.into());
    }
    for call in &mut bare.tool_calls {
        call.arguments = Text::EMPTY;
        call.approval.iter_mut().flat_map(|it| &mut it.message).for_each(|message| *message = OMITTED.into());
        call.result.iter_mut().for_each(|result| *result = Text::EMPTY);
        call.failure.iter_mut().for_each(|failure| failure.message = OMITTED.into());
        call.target_url.iter_mut().for_each(|url| url.truncate(url.find('?').unwrap_or(url.len())));
    }
    bare
}
