//! The conversation of a forwarded request: the client's own items, and those that the gateway writes among them.

use std::iter::Peekable;
use std::slice;

use super::Forward;
use super::segments::{Segment, Treatment};
use crate::dialect::Dialect;
use crate::fit::names::Names;
use crate::fit::settings::left_out;
use crate::fit::turns::{self, Arrangement};
use crate::fit::{Fitted, Pairing, Piece, PieceKind, Role, Thinking, Turn};
use crate::json::{Json, Members, Text};
use crate::{Error, Message, Part, Resume, WarningReason, Warnings};

pub(super) struct History {
    /// What the gateway said at the end.
    pub last_words: Option<Text>,
    pub has_rewritten_thinking: bool,
}

impl Forward<'_> {
    pub(super) fn history(
        &self,
        body: &mut Members,
        pairing: &Pairing<'_>,
        names: &Names,
        nudge: Option<Text>,
        warnings: &mut Warnings,
    ) -> Result<History, Error> {
        let (notes, quirks) = (&self.original.notes, &self.model.quirks.forward);
        let has_files = self.prompt.messages.iter().any(|message| !message.documents().is_empty());
        let items = has_files.then(|| self.items(body));
        let segments = self.segments(pairing, items.as_deref().unwrap_or_default());
        let last_words = nudge.or_else(|| self.refuses_prefill().then(|| turns::continuation(self.model, warnings)));
        let rewritten = || segments.iter().filter(|segment| segment.treatment != Treatment::Copy);
        let has_rewritten_thinking =
            rewritten().flat_map(|it| it.messages).any(|message| matches!(message.part, Part::Reasoning(_)));
        let history = History { last_words, has_rewritten_thinking };

        let edits_items = quirks.refuses_developer_role || !quirks.refuses_in_messages.is_empty();
        let adds_items = history.last_words.is_some() || !notes.earlier_system.is_empty();
        if rewritten().next().is_none() && notes.gateway_items.is_empty() && !edits_items && !adds_items {
            return Ok(history);
        }
        let items = items.unwrap_or_else(|| self.items(body));
        let silent = notes.silent_items.iter().peekable();
        let mut writer =
            Writer { forward: self, items: &items, silent, out: Vec::with_capacity(items.len()), warnings };
        writer.say(Role::System, &notes.earlier_system);
        let last_own = segments.iter().rposition(|it| it.messages.iter().any(|message| message.item.is_some()));
        for (position, segment) in segments.iter().enumerate() {
            writer.segment(segment, pairing, names)?;
            if Some(position) == last_own {
                writer.copy_silent(u32::MAX);
            }
        }
        writer.copy_silent(u32::MAX);
        writer.say(Role::User, history.last_words.as_slice());
        body.set(self.history_field(), writer.out.as_slice());
        Ok(history)
    }

    fn history_field(&self) -> &'static str {
        if self.dialect() == Dialect::OpenaiResponses { "input" } else { "messages" }
    }

    fn items(&self, body: &Members) -> Vec<Json> {
        match body.get(self.history_field()).and_then(|input| input.as_text()) {
            Some(text) => vec![Json::object(|item| _ = item.field("role", "user").field("content", text))],
            None => body.list(self.history_field()),
        }
    }

    /// Whether the conversation ends in a text for the model to continue, which Claude's newer models refuse.
    fn refuses_prefill(&self) -> bool {
        let Self { prompt, model, original, ask } = self;
        let mut turn = prompt.messages.iter().rev().take_while(|message| message.is_from_model());
        let Some(last) = turn.clone().next() else { return false };
        let ends_request = last.item.is_some_and(|item| item + 1 == original.notes.item_count);
        let Some(text) = last.content().filter(|_| ends_request && ask.resume != Some(Resume::AsItIs)) else {
            return false;
        };
        let can_continue = model.quirks.history.may_end_with_model
            && !Thinking::wanted(&prompt.settings, model)
            && !text.decode().ends_with(char::is_whitespace);
        // A turn in which the provider's own tools worked was paused, and is sent back to be continued.
        let is_paused = turn.any(|message| message.part == Part::Opaque);
        let is_known = model.quirks.forward.strict && model.capabilities.reasoning;
        self.dialect() == Dialect::Anthropic && is_known && !can_continue && !is_paused
    }
}

struct Writer<'a> {
    forward: &'a Forward<'a>,
    items: &'a [Json],
    /// The items that no message stands for, and that are still to be copied.
    silent: Peekable<slice::Iter<'a, u32>>,
    out: Vec<Json>,
    warnings: &'a mut Warnings,
}

impl Writer<'_> {
    fn segment(&mut self, segment: &Segment<'_>, pairing: &Pairing<'_>, names: &Names) -> Result<(), Error> {
        let Forward { model, ask, original, .. } = self.forward;
        let mut copied = segment.messages;
        if segment.treatment != Treatment::Copy {
            self.copy_silent(segment.messages.iter().find_map(|message| message.item).unwrap_or(0));
            let how =
                Arrangement { without_reasoning: ask.without_reasoning, ..Arrangement::plain(pairing, model, names) };
            let mut turns = turns::arrange(segment.messages, segment.results, &how, self.warnings);
            let keeps_answers = segment.treatment == Treatment::RewriteTurn && keep_only_gateways(&mut turns, segment);
            let kept = segment.messages.iter().rev().take_while(|it| keeps_answers && !it.is_from_model()).count();
            let rewritten;
            (rewritten, copied) = segment.messages.split_at(segment.messages.len() - kept);
            for item in rewritten.iter().filter_map(|message| message.item) {
                if let Some((_, refusal)) = original.notes.obstacles.iter().find(|(at, _)| *at == Some(item)) {
                    return Err(refusal.clone());
                }
                if original.notes.lossy_items.binary_search(&item).is_ok() {
                    let place = self.forward.history_field();
                    let message = format!(
                        "`{place}[{item}]` was rewritten for {}, without the fields that the gateway does not know.",
                        model.id
                    );
                    self.warnings.add(WarningReason::ParameterDropped, message);
                }
            }
            self.write(turns);
        }
        for of_item in copied.chunk_by(|a, b| a.item == b.item) {
            let Some(item) = of_item[0].item else { continue };
            self.copy_silent(item);
            self.copy(item);
            if segment.treatment != Treatment::Copy {
                self.restore_ids(of_item);
            }
        }
        Ok(())
    }

    fn copy_silent(&mut self, before: u32) {
        while let Some(item) = self.silent.next_if(|item| **item < before) {
            self.copy(*item);
        }
    }

    fn copy(&mut self, item: u32) {
        let Some(mut item) = self.items.get(item as usize).cloned() else { return };
        let model = self.forward.model;
        let quirks = &model.quirks.forward;
        let mut refused = quirks.refuses_in_messages.iter().filter(|it| item.as_str().contains(it.as_str())).peekable();
        let may_be_developer = quirks.refuses_developer_role && item.as_str().contains(r#""developer""#);
        if refused.peek().is_some() || may_be_developer {
            let mut members = Members::of(&item);
            for name in refused.filter(|name| !model.quirks.passes.contains(name)) {
                if members.remove(name).is_some() {
                    left_out(self.warnings, model, &format!("messages[].{name}"), "does not take it");
                }
            }
            if may_be_developer && members.is("role", "developer") {
                members.set("role", "system");
            }
            item = members.to_json();
        }
        self.out.push(item);
    }

    /// The client answered calls under the ids that it was shown. The item that was copied last gets the model's own.
    fn restore_ids(&mut self, messages: &[Message]) {
        let mut ids = messages.iter().filter_map(Message::result).map(|result| &result.id).peekable();
        let (Some(item), Some(first)) = (self.out.last_mut(), ids.peek().copied()) else { return };
        let mut members = Members::of(item);
        match self.forward.dialect() {
            Dialect::Anthropic => {
                let mut blocks: Vec<_> = members.list("content").iter().map(Members::of).collect();
                let results = blocks.iter_mut().filter(|block| block.is("type", "tool_result"));
                results.zip(ids).for_each(|(block, id)| _ = block.set("tool_use_id", id));
                members.set("content", blocks.as_slice())
            }
            Dialect::OpenaiChat => members.set("tool_call_id", first),
            _ => members.set("call_id", first),
        };
        *item = members.to_json();
    }

    fn say(&mut self, role: Role, texts: &[Text]) {
        self.write(texts.iter().map(|text| Turn { role, pieces: vec![Piece::text(text.clone())] }).collect());
    }

    fn write(&mut self, turns: Vec<Turn>) {
        if turns.is_empty() {
            return;
        }
        let Forward { prompt, model, ask, original } = self.forward;
        let spellings = &original.notes.spellings;
        let (_, written) =
            self.forward.encode(&Fitted { turns, spellings, ..Fitted::empty(model, &prompt.extras, ask) });
        self.out.extend(written.list(self.forward.history_field()));
    }
}

/// Takes what the client answered out of a rewritten segment. False, and no change, if a call had to get another id.
fn keep_only_gateways(turns: &mut Vec<Turn>, segment: &Segment<'_>) -> bool {
    let written = turns.iter().flat_map(|turn| &turn.pieces).filter_map(|piece| match &piece.kind {
        PieceKind::Call(call) => Some(&call.id),
        _ => None,
    });
    let keeps_ids = written.eq(segment.messages.iter().filter_map(Message::call).map(|call| &call.id));
    let Some(own_turn) = turns.iter().position(|turn| turn.role == Role::Model).filter(|_| keeps_ids) else {
        return false;
    };
    let hidden = segment.messages.iter().filter(|message| message.item.is_none()).filter_map(Message::result);
    let hidden: foldhash::HashSet<_> = hidden.map(|result| &result.id).collect();
    for turn in &mut turns[own_turn + 1..] {
        turn.pieces.retain(|piece| matches!(&piece.kind, PieceKind::Result(result) if hidden.contains(&result.id)));
    }
    turns.retain(|turn| !turn.pieces.is_empty());
    true
}
