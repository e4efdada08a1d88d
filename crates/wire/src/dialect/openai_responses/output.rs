//! Follows a response's output items. Each may be told up to three times: in deltas, when done, and at the end.

use std::collections::{BTreeMap, HashMap};

use super::items::{ContentPart, Item, ItemKind};
use crate::Error;
use crate::json::{Json, Text, TextOr};
use crate::reply::{Assembler, PartId, failure};

/// How an event names its item. llama.cpp gives no index.
#[derive(Default)]
pub(super) struct Place {
    pub index: Option<u64>,
    pub id: Option<Text>,
}

/// A delta's `summary_index` and `content_index`.
type Section = (Option<u64>, Option<u64>);

#[derive(Default)]
pub(super) struct Output {
    entries: Vec<Entry>,
    by_index: BTreeMap<u64, usize>,
    by_id: HashMap<Text, usize>,
    by_kind: [Vec<usize>; 4],
    pub refused: bool,
    /// A call was marked incomplete, whatever the response says of itself.
    pub cut_off: bool,
}

struct Entry {
    kind: ItemKind,
    /// A call has none until its name is known, and an opaque item never needs one.
    part: Option<PartId>,
    section: Section,
    settled: bool,
    /// Of reasoning: its item as a request takes it, and what is known of the message after it.
    thought: Option<Json>,
    next: Option<Json>,
}

impl Entry {
    fn keep_thought(&self, turn: &mut Assembler) {
        let (Some(part), Some(thought)) = (self.part, &self.thought) else { return };
        let followed = |next| Json::object(|state| _ = state.field("thought", thought).field("next", next));
        turn.set_state(part, self.next.as_ref().map_or_else(|| thought.clone(), followed));
    }
}

impl Output {
    pub fn added(&mut self, place: Place, whole: &Json, turn: &mut Assembler) -> Result<(), Error> {
        let (kind, item) = Item::of_reply(whole, turn.spellings()).map_err(failure::unreadable)?;
        self.open(place.index, kind, &item, turn);
        Ok(())
    }

    pub fn extend(&mut self, place: Place, kind: ItemKind, section: Section, delta: Text, turn: &mut Assembler) {
        let entry = self.entry(place, kind, turn);
        let Some(part) = entry.part.filter(|_| !delta.is_empty()) else { return };
        if std::mem::replace(&mut entry.section, section) != section
            && kind == ItemKind::Reasoning
            && turn.has_text(part)
        {
            turn.append(part, "\n\n".into());
        }
        turn.append(part, delta);
    }

    pub fn restate(&mut self, place: Place, kind: ItemKind, whole: Text, turn: &mut Assembler) {
        if let Some(part) = self.entry(place, kind, turn).part.filter(|part| !turn.has_text(*part)) {
            turn.append(part, whole);
        }
    }

    pub fn done(&mut self, place: Place, whole: Json, turn: &mut Assembler) -> Result<(), Error> {
        let (kind, item) = Item::of_reply(&whole, turn.spellings()).map_err(failure::unreadable)?;
        let known = match place.index {
            Some(_) => self.find(&place, kind),
            None => [&item.id, &item.call_id].into_iter().flatten().find_map(|id| self.by_id.get(id)).copied(),
        };
        // With nothing to go by, it is the last of its kind, unless that one is done.
        let unnamed = || self.last(kind).filter(|last| place.index.is_none() && !self.entries[*last].settled);
        let known = known.filter(|known| self.entries[*known].kind == kind).or_else(unnamed);
        let position = known.unwrap_or_else(|| self.open(place.index, kind, &item, turn));
        self.settle(position, item, whole, turn)
    }

    /// Takes what only the final output tells. Some hosts change their ids on the way, so items are matched by order.
    pub fn complete(&mut self, output: Vec<Json>, turn: &mut Assembler) -> Result<(), Error> {
        let mut counts = [0; 4];
        for whole in output {
            let (kind, item) = Item::of_reply(&whole, turn.spellings()).map_err(failure::unreadable)?;
            let known = self.by_kind[kind as usize].get(counts[kind as usize]).copied();
            counts[kind as usize] += 1;
            let position = known.unwrap_or_else(|| self.open(None, kind, &item, turn));
            self.settle(position, item, whole, turn)?;
        }
        if self.entries.iter().any(|entry| entry.kind == ItemKind::FunctionCall && entry.part.is_none()) {
            return Err(failure::unreadable("a tool call has no name"));
        }
        Ok(())
    }

    fn last(&self, kind: ItemKind) -> Option<usize> {
        self.by_kind[kind as usize].last().copied()
    }

    fn find(&self, place: &Place, kind: ItemKind) -> Option<usize> {
        let position = match place.index {
            Some(index) => self.by_index.get(&index),
            None => place.id.as_ref().and_then(|id| self.by_id.get(id)),
        };
        let unnamed = || self.last(kind).filter(|_| place.index.is_none() || self.by_index.is_empty());
        position.copied().filter(|position| self.entries[*position].kind == kind).or_else(unnamed)
    }

    fn entry(&mut self, place: Place, kind: ItemKind, turn: &mut Assembler) -> &mut Entry {
        let known = self.find(&place, kind);
        let position =
            known.unwrap_or_else(|| self.open(place.index, kind, &Item { id: place.id, ..Item::default() }, turn));
        &mut self.entries[position]
    }

    fn open(&mut self, index: Option<u64>, kind: ItemKind, item: &Item, turn: &mut Assembler) -> usize {
        let position = self.entries.len();
        // A streaming client is given the reasoning's state as the next part opens.
        self.tie_to_reasoning(position, kind, item, turn);
        let part = match kind {
            ItemKind::Message => Some(turn.open_content()),
            ItemKind::Reasoning => Some(turn.open_reasoning()),
            ItemKind::FunctionCall => open_call(item, turn),
            ItemKind::Other => None,
        };
        // A call that streams needs its state before it is done.
        let follows_reasoning = self.entries.last().is_some_and(|entry| entry.kind == ItemKind::Reasoning);
        if let Some((call, state)) =
            part.filter(|_| kind == ItemKind::FunctionCall).zip(answer_state(item, &[], follows_reasoning))
        {
            turn.set_state(call, state);
        }
        self.entries.push(Entry { kind, part, section: (None, None), settled: false, thought: None, next: None });
        self.by_kind[kind as usize].push(position);
        self.by_index.extend(index.map(|index| (index, position)));
        let ids = [&item.id, &item.call_id].into_iter().flatten().filter(|id| !id.is_empty());
        self.by_id.extend(ids.map(|id| (id.clone(), position)));
        position
    }

    fn tie_to_reasoning(&mut self, position: usize, kind: ItemKind, item: &Item, turn: &mut Assembler) {
        let before = self.entries[..position].last_mut().filter(|before| before.kind == ItemKind::Reasoning);
        if let Some(before) = before.filter(|_| kind == ItemKind::Message) {
            before.next = answer_state(item, &[], true);
            before.keep_thought(turn);
        }
    }

    fn settle(&mut self, position: usize, mut item: Item, whole: Json, turn: &mut Assembler) -> Result<(), Error> {
        let follows_reasoning = self.entries[..position].last().is_some_and(|entry| entry.kind == ItemKind::Reasoning);
        let entry = &mut self.entries[position];
        if std::mem::replace(&mut entry.settled, true) {
            return Ok(());
        }
        if entry.kind == ItemKind::Other {
            turn.bill.web_searches += u32::from(is_web_search(&whole));
            turn.opaque(whole);
            return Ok(());
        }
        entry.part = entry.part.or_else(|| open_call(&item, turn));
        let part = entry.part.ok_or_else(|| failure::unreadable("a tool call has no name"))?;
        let content = match item.content.take() {
            Some(TextOr::Text(text)) => vec![ContentPart { text: Some(text), ..ContentPart::default() }],
            Some(TextOr::Other(parts)) => parts,
            None => Vec::new(),
        };
        self.refused |= content.iter().any(|part| part.refusal.as_ref().is_some_and(|refusal| !refusal.is_empty()));
        self.cut_off |=
            entry.kind == ItemKind::FunctionCall && item.status.as_ref().is_some_and(|status| *status == "incomplete");
        if !turn.has_text(part) {
            turn.append(part, words(entry.kind, &item, &content));
        }
        if entry.kind == ItemKind::Reasoning {
            entry.thought = reasoning_state(&item, &content);
            // Its encrypted content may yet come in the final output.
            entry.settled = entry.thought.is_some();
            entry.keep_thought(turn);
        } else if let Some(state) = answer_state(&item, &content, follows_reasoning) {
            turn.set_state(part, state);
            let kind = entry.kind;
            self.tie_to_reasoning(position, kind, &item, turn);
        }
        Ok(())
    }
}

/// Opening a page, or searching within one, is free.
fn is_web_search(item: &Json) -> bool {
    #[derive(serde::Deserialize)]
    struct Typed {
        #[serde(rename = "type")]
        kind: Text,
        action: Option<Box<Typed>>,
    }
    item.parse().is_ok_and(|it: Typed| it.kind == "web_search_call" && it.action.is_none_or(|it| it.kind == "search"))
}

fn open_call(item: &Item, turn: &mut Assembler) -> Option<PartId> {
    let name = item.name.clone().filter(|name| !name.is_empty())?;
    Some(turn.open_call(item.call_id.clone(), name))
}

fn texts(parts: &[ContentPart]) -> impl Iterator<Item = &Text> + Clone {
    parts.iter().flat_map(|part| [&part.text, &part.refusal]).flatten().filter(|text| !text.is_empty())
}

fn words(kind: ItemKind, item: &Item, content: &[ContentPart]) -> Text {
    match (kind, &item.arguments) {
        (ItemKind::FunctionCall, Some(TextOr::Text(arguments))) => arguments.clone(),
        (ItemKind::FunctionCall, Some(TextOr::Other(arguments))) => arguments.stringify(),
        (ItemKind::Reasoning, _) => {
            Text::join(texts(content).chain(texts(item.summary.as_deref().unwrap_or_default())), "\n\n")
        }
        _ => Text::join(texts(content), ""),
    }
}

/// The item as a request takes it. Without storage, one that has only an id and a summary would be refused.
fn reasoning_state(item: &Item, content: &[ContentPart]) -> Option<Json> {
    let encrypted = item.encrypted_content.as_ref().filter(|encrypted| !encrypted.is_empty());
    let has_content = texts(content).next().is_some();
    (encrypted.is_some() || has_content).then(|| {
        Json::object(|state| {
            let summary = texts(item.summary.as_deref().unwrap_or_default());
            state.field("type", "reasoning").optional("id", item.id.as_ref().filter(|id| !id.is_empty()));
            state.objects("summary", summary, |part, text| _ = part.field("type", "summary_text").field("text", text));
            if has_content {
                state.objects("content", texts(content), |part, text| {
                    part.field("type", "reasoning_text").field("text", text);
                });
            }
            state
                .optional("encrypted_content", encrypted)
                .optional("signature", item.signature.as_ref())
                .optional("format", item.format.as_ref());
        })
    })
}

fn answer_state(item: &Item, content: &[ContentPart], follows_reasoning: bool) -> Option<Json> {
    let id = item.id.as_ref().filter(|id| follows_reasoning && !id.is_empty());
    let annotations: Vec<_> = content.iter().flat_map(|part| &part.annotations).flatten().collect();
    let annotations = (!annotations.is_empty()).then_some(annotations.as_slice());
    (id.is_some() || item.phase.is_some() || item.namespace.is_some() || annotations.is_some()).then(|| {
        Json::object(|state| {
            state
                .optional("id", id)
                .optional("phase", item.phase.as_ref())
                .optional("namespace", item.namespace.as_ref())
                .optional("annotations", annotations);
        })
    })
}
