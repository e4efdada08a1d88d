//! A stream's events, with the places where a fault can be put.

use bytes::Bytes;
use serde_json::Value;

use crate::At;
use crate::json::Json;

#[derive(Default)]
pub(crate) struct Frames {
    frames: Vec<Bytes>,
    start: usize,
    first_delta: Option<usize>,
    end: usize,
}

impl Frames {
    /// A body that is not a stream, in two halves if a fault is to go between them.
    pub fn halved(mut body: Bytes, halve: bool) -> Self {
        let frames = if halve { vec![body.split_to(body.len() / 2), body] } else { vec![body] };
        Self { frames, start: 1, first_delta: None, end: 1 }
    }

    /// An event that precedes the content.
    pub fn open(&mut self, frame: Bytes) {
        self.push(frame);
        self.start = self.end;
    }

    pub fn push(&mut self, frame: Bytes) {
        self.frames.push(frame);
        self.end = self.frames.len();
    }

    /// An event that carries a piece of content.
    pub fn delta(&mut self, frame: Bytes) {
        self.push(frame);
        self.first_delta.get_or_insert(self.end);
    }

    /// One delta for each piece of the text: a word, or a few characters of a long one.
    pub fn deltas(&mut self, text: &str, mut frame: impl FnMut(&str) -> Bytes) {
        let longest = (text.len() / 64).max(12);
        for mut word in text.split_inclusive(' ') {
            while !word.is_empty() {
                let (piece, rest) = word.split_at(word.ceil_char_boundary(longest));
                self.delta(frame(piece));
                word = rest;
            }
        }
    }

    /// The finish reason, or an event after it.
    pub fn close(&mut self, frame: Bytes) {
        self.frames.push(frame);
    }

    pub fn place(&self, at: At) -> usize {
        match at {
            At::Start => self.start,
            At::FirstDelta => self.first_delta.unwrap_or(self.end),
            At::End => self.end,
            At::Event(count) => count.min(self.frames.len()),
        }
    }

    pub fn into_bytes(self) -> impl Iterator<Item = Bytes> {
        self.frames.into_iter()
    }
}

pub(super) const DONE: Bytes = Bytes::from_static(b"data: [DONE]\n\n");

pub(super) fn data(value: Value) -> Bytes {
    format!("data: {value}\n\n").into()
}

/// An event named after its `type`.
pub(super) fn event(value: Value) -> Bytes {
    format!("event: {}\ndata: {value}\n\n", value["type"].text()).into()
}
