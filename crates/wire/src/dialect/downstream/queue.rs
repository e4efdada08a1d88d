//! Holds a turn's calls, and whatever follows them, until they can go out.
//!
//! A call that arrives whole waits for the end of its turn, which may yet be cut off. One that is still being written
//! streams, because a client gives up on a long silence. All before it then goes out too, but its own end still waits.

use std::collections::{HashMap, VecDeque};
use std::mem;

use crate::json::{Brackets, Text, TextBuf};
use crate::reply::{Delta, DeltaKind};
use crate::{Call, Message, Part, State};

#[derive(Default)]
pub(super) struct Queue {
    waiting: VecDeque<Waiting>,
    /// How many entries have left, which makes a position in `calls` one in `waiting`.
    released: usize,
    /// By attempt and part.
    calls: HashMap<(usize, usize), usize>,
    /// By part. A call's state may come before the call.
    states: HashMap<usize, State>,
}

pub(super) enum Waiting {
    Delta(usize, Delta),
    Call(WaitingCall),
}

pub(super) struct WaitingCall {
    pub id: Text,
    name: Text,
    place: (usize, usize),
    unsent: TextBuf,
    brackets: Brackets,
    /// Whether its arguments open as an object, once any have come.
    is_object: Option<bool>,
    has_begun: bool,
}

/// What is to go out now.
pub(super) enum Next {
    Delta(usize, Delta),
    /// A call with no arguments as yet, and its attempt and part.
    Begin((usize, usize), Box<Message>),
    Arguments(Text),
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn set_state(&mut self, part: usize, state: &State) {
        self.states.insert(part, state.clone());
    }

    /// At most `room` more calls may begin.
    pub fn push(&mut self, attempt: usize, delta: &Delta, room: usize) -> Vec<Next> {
        let DeltaKind::Call { id, name, arguments } = &delta.kind else {
            self.waiting.push_back(Waiting::Delta(attempt, delta.clone()));
            return Vec::new();
        };
        let (place, order) = ((attempt, delta.part), self.calls.len());
        let position = *self.calls.entry(place).or_insert_with(|| {
            let (id, name, (unsent, brackets)) = (id.clone(), name.clone(), Default::default());
            let call = WaitingCall { id, name, place, unsent, brackets, is_object: None, has_begun: false };
            self.waiting.push_back(Waiting::Call(call));
            self.released + self.waiting.len() - 1
        });
        let Some(at) = position.checked_sub(self.released) else { return Vec::new() };
        let Waiting::Call(call) = &mut self.waiting[at] else { return Vec::new() };
        let text = arguments.decode();
        call.is_object = call.is_object.or_else(|| text.trim_start().chars().next().map(|first| first == '{'));
        call.brackets.scan(&text);
        call.unsent.push(arguments);

        let is_under_way = call.is_object == Some(true) && call.brackets.is_open() && (call.has_begun || room > 0);
        let is_whole = |waiting: &Waiting| match waiting {
            Waiting::Call(call) => call.is_object == Some(true) && call.brackets.closed(),
            Waiting::Delta(..) => true,
        };
        let has_room = at == 0 || order < room;
        if !(is_under_way && has_room && self.waiting.iter().take(at).all(is_whole)) {
            return Vec::new();
        }
        let mut next = Vec::new();
        self.released += at;
        for earlier in self.waiting.drain(..at) {
            match earlier {
                Waiting::Delta(attempt, delta) => next.push(Next::Delta(attempt, delta)),
                Waiting::Call(mut call) => call.advance(&mut self.states, &mut next),
            }
        }
        if let Some(Waiting::Call(call)) = self.waiting.front_mut() {
            call.advance(&mut self.states, &mut next);
        }
        next
    }

    /// The id of the call that has begun and not ended, and the rest of its arguments.
    pub fn take_open_call(&mut self) -> Option<(Text, Option<Text>)> {
        let open = self.waiting.pop_front_if(|first| matches!(first, Waiting::Call(call) if call.has_begun));
        let Some(Waiting::Call(call)) = open else { return None };
        self.released += 1;
        Some((call.id, Some(call.unsent.finish()).filter(|rest| !rest.is_empty())))
    }

    pub fn into_waiting(self) -> impl Iterator<Item = Waiting> {
        self.waiting.into_iter()
    }
}

impl WaitingCall {
    fn advance(&mut self, states: &mut HashMap<usize, State>, next: &mut Vec<Next>) {
        if !mem::replace(&mut self.has_begun, true) {
            let part = Part::Call(Call { id: self.id.clone(), name: self.name.clone(), arguments: Text::EMPTY });
            next.push(Next::Begin(
                self.place,
                Box::new(Message { state: states.remove(&self.place.1), ..part.into() }),
            ));
        }
        if !self.unsent.is_empty() {
            next.push(Next::Arguments(mem::take(&mut self.unsent).finish()));
        }
    }
}
