//! Cuts a conversation into the smallest runs that can each be copied or rewritten alone, and decides which.

use super::Forward;
use crate::catalog::AfterResults;
use crate::dialect::Dialect;
use crate::fit::Pairing;
use crate::fit::ids::accepts;
use crate::json::Json;
use crate::{Message, Part, Processing, Source, ToolResult};

/// A model's turn with the results of its calls, or else one item.
pub(super) struct Segment<'a> {
    pub messages: &'a [Message],
    /// The first result of each of its calls.
    pub results: &'a [&'a ToolResult],
    pub treatment: Treatment,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Treatment {
    Copy,
    /// The model's turn is rewritten, and what the client answered is copied.
    RewriteTurn,
    Rewrite,
}

impl Forward<'_> {
    /// `items` are needed only where a message has files.
    pub(super) fn segments<'a>(&'a self, pairing: &'a Pairing<'a>, items: &[Json]) -> Vec<Segment<'a>> {
        let all = &self.prompt.messages;
        let last_question = all.iter().rposition(|message| matches!(message.part, Part::User { .. }));
        let (mut segments, mut start, mut first_call, mut calls, mut open) = (Vec::new(), 0, 0, 0, 0);
        for (position, message) in all.iter().enumerate() {
            match &message.part {
                Part::Call(_) => (calls, open) = (calls + 1, open + 1),
                Part::Result(result) if pairing.call_of_later(result).is_none() => open -= 1,
                _ => {}
            }
            if all.get(position + 1).is_some_and(|next| open > 0 || self.belong_together(message, next)) {
                continue;
            }
            let (messages, results) = (&all[start..=position], &pairing.first[first_call..calls]);
            let is_current = last_question.is_none_or(|last| last < start);
            segments.push(Segment { messages, results, treatment: self.treatment(messages, is_current, items) });
            (start, first_call) = (position + 1, calls);
        }
        segments
    }

    fn belong_together(&self, message: &Message, next: &Message) -> bool {
        (message.item.is_some() && message.item == next.item)
            || (message.is_from_model() && next.is_from_model())
            || self.needs_bridge(message, next)
    }

    fn needs_bridge(&self, message: &Message, next: &Message) -> bool {
        let quirks = &self.model.quirks;
        quirks.forward.strict
            && quirks.history.after_results == AfterResults::Bridged
            && message.result().is_some()
            && matches!(next.part, Part::User { .. } | Part::System(_))
    }

    /// `is_current` if no user has spoken since.
    fn treatment(&self, messages: &[Message], is_current: bool, items: &[Json]) -> Treatment {
        let (turn, answers) = messages.split_at(messages.iter().take_while(|it| it.is_from_model()).count());
        let is_gateways = |message: &Message| {
            message.item.is_none_or(|item| self.original.notes.gateway_items.binary_search(&item).is_ok())
        };
        let adds_files = |message: &Message| message.item.is_none() && !message.documents().is_empty();
        if messages.iter().any(|message| self.refuses(message) || adds_files(message))
            || self.refuses_order(answers)
            || !keeps_its_files(answers, items)
        {
            Treatment::Rewrite
        } else if messages.iter().any(is_gateways) || self.lacks_state(turn, is_current) {
            // Only results can be put before what is copied.
            let adds_words =
                answers.iter().any(|it| it.is_from_model() || (it.item.is_none() && it.result().is_none()));
            if turn.is_empty() || adds_words { Treatment::Rewrite } else { Treatment::RewriteTurn }
        } else {
            Treatment::Copy
        }
    }

    fn refuses(&self, message: &Message) -> bool {
        let quirks = &self.model.quirks;
        let is_claude = quirks.forward.strict && self.dialect() == Dialect::Anthropic;
        match &message.part {
            Part::System(_) if quirks.forward.refuses_system_turns => true,
            Part::System(text) | Part::Content(text) => is_claude && text.is_blank(),
            Part::User { text, documents } => is_claude && text.is_blank() && documents.is_empty(),
            Part::Reasoning(_) => is_claude && message.state.is_none(),
            Part::Opaque => false,
            Part::Call(call) => quirks.forward.strict && !accepts(quirks.history.call_ids, &call.id.decode()),
            Part::Result(result) => {
                let is_bare_failure = result.content.is_blank() || !result.documents.is_empty();
                let takes_files = result.documents.is_empty() || !quirks.history.result_media_types.is_empty();
                (is_claude && result.failure.is_some() && is_bare_failure) || (quirks.forward.strict && !takes_files)
            }
        }
    }

    /// Results come straight after their calls, except in Responses.
    fn refuses_order(&self, answers: &[Message]) -> bool {
        answers.windows(2).any(|two| {
            let is_late = two[1].result().is_some() && two[0].result().is_none();
            (is_late && self.dialect() != Dialect::OpenaiResponses) || self.needs_bridge(&two[0], &two[1])
        })
    }

    /// Whether a model's turn has state that the model refuses, or lacks state that it needs.
    fn lacks_state(&self, turn: &[Message], is_current: bool) -> bool {
        let quirks = &self.model.quirks.chat;
        let has_reasoning = || turn.iter().any(|message| matches!(message.part, Part::Reasoning(_)));
        if self.ask.without_reasoning && has_reasoning() {
            return true;
        }
        let first_call = turn.iter().find(|message| message.call().is_some());
        first_call.filter(|_| is_current && self.dialect() == Dialect::OpenaiChat).is_some_and(|call| {
            let thinks = crate::fit::Thinking::wanted(&self.prompt.settings, self.model);
            (quirks.thought_signatures && call.state.is_none())
                || (quirks.needs_reasoning_content && thinks && !has_reasoning())
        })
    }
}

/// Whether every file is still as the client wrote it, and has not been fetched, converted or resized.
fn keeps_its_files(messages: &[Message], items: &[Json]) -> bool {
    messages.chunk_by(|a, b| a.item == b.item).all(|of_item| {
        let item = of_item[0].item.and_then(|item| items.get(item as usize)).map_or("", Json::as_str);
        let mut rest = item;
        of_item.iter().flat_map(Message::documents).all(|document| match (&document.source, &document.media_type) {
            (Source::Url(_), _) => true,
            (Source::Base64(data), media_type) => {
                let after = rest.split_once(data.escaped()).map(|(_, after)| rest = after);
                after.is_some()
                    && media_type.as_ref().is_none_or(|it| it.starts_with("audio/") || item.contains(it.as_str()))
            }
            (Source::Text(_), _) => document.processing == Processing::None,
            _ => false,
        })
    })
}
