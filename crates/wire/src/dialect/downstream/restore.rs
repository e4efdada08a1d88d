//! Puts a run's own turns in place of what its client sent back of them.

use std::collections::{HashMap, HashSet};

use super::marker::{Marker, named_run};
use super::view::open_calls;
use crate::json::Text;
use crate::{Message, Part};

/// What a run added to its conversation.
pub struct Recorded {
    pub messages: Vec<Message>,
    /// The ids of the calls that its client was shown, in order.
    open: Vec<Text>,
}

impl From<Vec<Message>> for Recorded {
    fn from(messages: Vec<Message>) -> Self {
        Self { open: open_calls(&messages).map(|(_, call)| call.id.clone()).collect(), messages }
    }
}

/// `runs` is by id. A run is restored once, where it is first named; a marker that names no such run stays an id.
pub fn restore(mut messages: Vec<Message>, runs: &HashMap<String, Recorded>) -> Vec<Message> {
    let mut restored = Vec::with_capacity(messages.len());
    let mut seen = HashSet::new();
    for turn in messages.chunk_by_mut(|a, b| a.is_from_model() == b.is_from_model()) {
        let named = turn.iter().filter_map(named_run).filter_map(|(id, _)| runs.get_key_value(&id));
        let named: Vec<_> = named.filter(|(id, _)| seen.insert(*id)).map(|(_, run)| run).collect();
        turn.iter_mut().for_each(|message| unmark(message, runs));
        match named.as_slice() {
            [] => restored.extend(turn.iter().filter(|message| !is_reference(message)).cloned()),
            named => merge(turn, named, &mut restored),
        }
    }
    restored
}

fn is_reference(message: &Message) -> bool {
    message.part == Part::Opaque && named_run(message).is_some()
}

fn unmark(message: &mut Message, runs: &HashMap<String, Recorded>) {
    let Some(id) = message.call_id_mut() else { return };
    if let Some(own) = Marker::of(id).and_then(|marker| runs.get(&marker.run_id)?.open.get(marker.position)) {
        id.clone_from(own);
    }
}

/// The record gives the order, the state and the hidden parts. Where the client changed a text or a call, it wins.
fn merge(sent: &[Message], runs: &[&Recorded], out: &mut Vec<Message>) {
    let recorded = || runs.iter().flat_map(|run| &run.messages);
    let said = letters(sent.iter());
    let reworded = !said.is_empty() && said != letters(recorded());
    let mut words = sent.iter().filter(|message| reworded && message.content().is_some()).cloned();
    let by_reference = sent.iter().any(is_reference);
    let open: HashSet<_> = runs.iter().flat_map(|run| &run.open).collect();
    let mut calls: HashMap<_, _> = sent.iter().filter_map(Message::call).map(|call| (&call.id, call)).collect();

    for message in recorded() {
        match &message.part {
            Part::Content(_) if reworded => {}
            Part::Call(call) if open.contains(&call.id) => {
                out.extend(&mut words);
                let call = calls.remove(&call.id).or(by_reference.then_some(call));
                out.extend(call.map(|call| Message { part: Part::Call(call.clone()), item: None, ..message.clone() }));
            }
            _ => out.push(message.clone()),
        }
    }
    out.extend(words);
    out.extend(sent.iter().filter(|message| message.call().is_some_and(|call| calls.contains_key(&call.id))).cloned());
    if let Some(last) = out.last_mut() {
        last.cache = sent.iter().rev().find_map(|message| message.cache);
    }
}

/// Clients join and trim texts in many ways, none of which is an edit.
fn letters<'a>(messages: impl Iterator<Item = &'a Message>) -> String {
    Text::join(messages.filter_map(Message::content), "").decode().split_whitespace().collect()
}
