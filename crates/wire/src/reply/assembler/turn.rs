//! Makes the finished turn of an assembler's drafts.

use super::{Assembler, Draft, Kind, PartId};
use crate::json::Json;
use crate::reply::{ModelTurn, failure};
use crate::schema::Adapted;
use crate::spelling::wrap_input;
use crate::{Call, Error, FinishReason, Part, WarningReason};

impl Assembler {
    pub(in crate::reply) fn into_turn(mut self) -> Result<ModelTurn, Error> {
        let reason = self.finish.ok_or_else(failure::broke_off)?;
        self.seal();
        let mut drafts = std::mem::take(&mut self.drafts);
        drafts.truncate((0..drafts.len()).take_while(|part| !self.stops.is_past(PartId(*part))).count());
        let last = drafts.iter().rposition(|draft| !draft.text.is_empty() || matches!(draft.kind, Kind::Call { .. }));
        let mut messages = Vec::with_capacity(drafts.len());
        for (position, Draft { kind, text, state }) in drafts.into_iter().enumerate() {
            let text = text.finish().mended();
            let part = match kind {
                Kind::Content if text.is_empty() => continue,
                Kind::Reasoning if text.is_empty() && state.is_none() => continue,
                Kind::Content => Part::Content(text),
                Kind::Reasoning => Part::Reasoning(text),
                Kind::Opaque => Part::Opaque,
                Kind::Hidden => continue,
                Kind::Call { id, name, reshaping, as_text } => {
                    let call = Call { id, name, arguments: if as_text { wrap_input(&text) } else { text } };
                    let Some(call) = self.settle(call, reshaping.as_deref(), reason, Some(position) == last) else {
                        continue;
                    };
                    Part::Call(call)
                }
            };
            messages.push(self.message(part, state, messages.is_empty()));
        }
        let has_calls = messages.iter().any(|message| message.call().is_some());
        // Such a turn is no answer yet: its client has something of the provider's own to do, or to send back.
        let ends_opaque = messages.last().is_some_and(|last| last.part == Part::Opaque);
        let awaits_client = self.is_forwarded() && (self.is_paused || ends_opaque);
        let finish = match reason {
            _ if (has_calls || awaits_client) && reason.is_whole() => FinishReason::ToolUse,
            FinishReason::ToolUse
                if self.call_ids.is_empty() && !messages.iter().any(|message| message.part == Part::Opaque) =>
            {
                return Err(failure::unreadable("it ends with a tool call, but holds none"));
            }
            FinishReason::ToolUse => FinishReason::EndTurn,
            other => other,
        };
        let is_forwarded = self.is_forwarded() && !self.altered;
        if !is_forwarded {
            self.warnings.extend(std::mem::take(&mut self.unshown));
        }
        let Self { resume, usage, warnings, lost_a_call, bill, .. } = self;
        Ok(ModelTurn { messages, finish, resume, usage, warnings, lost_a_call, bill, original: None, is_forwarded })
    }

    /// The call as the caller gets it, unless it cannot be trusted to be what the model meant.
    fn settle(
        &mut self,
        call: Call,
        reshaping: Option<&Adapted>,
        reason: FinishReason,
        came_last: bool,
    ) -> Option<Call> {
        let empty = call.arguments.is_blank() || call.arguments == "null";
        let parsed = if empty { Some(Json::EMPTY_OBJECT) } else { Json::inside(&call.arguments).ok() };
        // Some providers close the brackets of a call that was cut off, so the last one is suspect even if it parses.
        let suspect = match reason {
            FinishReason::MaxTokens => self.resume.is_none() && (came_last || parsed.is_none()),
            other => !other.is_whole(),
        };
        if suspect {
            let message = format!("The turn was cut off, so its unfinished call to `{}` was left out.", call.name);
            self.warnings.add(WarningReason::ToolCallTruncated, message);
            self.lost_a_call = true;
            // No client can run arguments that do not parse, so its own dialect may show them.
            self.altered |= parsed.is_some() && !call.arguments.is_blank();
            return None;
        }
        if !parsed.as_ref().is_some_and(Json::is_object) {
            let message = format!("The model wrote arguments for `{}` that are not a JSON object.", call.name);
            self.warnings.add(WarningReason::ArgumentsMalformed, message);
        }
        let arguments = match (parsed, reshaping) {
            (Some(parsed), Some(schema)) => schema.to_caller(&parsed).stringify(),
            _ if empty => "{}".into(),
            _ => call.arguments,
        };
        Some(Call { arguments, ..call })
    }
}
