//! Finds the reasoning and the calls that an open model wrote into its text, where its host did not parse them.
//!
//! The result depends on the text alone, never on where a stream cut it. Text goes out as it comes, except for what may
//! be the start of a marker. From a call's marker on, it is held until the turn ends, because a turn that is cut off
//! must yield no call.

mod arguments;
mod forms;
mod place;
#[cfg(test)]
mod tests;

use std::mem;
use std::sync::Arc;

use self::place::Place;
use crate::json::{Json, Text};

/// What opens and what closes leading reasoning.
const THINKING: [(&str, &str); 4] = [
    ("<think>", "</think>"),
    ("[THINK]", "[/THINK]"),
    ("<|channel|>analysis<|message|>", "<|end|>"),
    ("<|start|>assistant<|channel|>analysis<|message|>", "<|end|>"),
];
/// What Harmony puts before the answer.
const ANSWERING: [&str; 2] = ["<|channel|>final<|message|>", "<|start|>assistant<|channel|>final<|message|>"];
/// A model that writes this after its call has gone on to invent the result.
const INVENTED_RESULT: &str = "<tool_response>";

/// What to look for in the text of one reply.
#[derive(Debug, Default)]
pub(crate) struct Expected {
    pub reasoning: bool,
    /// The tools whose calls are recovered: each one's name on the wire, and its schema.
    pub tools: Vec<(Text, Json)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Found {
    Content(String),
    Reasoning(String),
    Call {
        name: Text,
        arguments: Json,
    },
    /// The content that follows is an attempt at a call that cannot be read, or is to no tool that was offered.
    FailedCall,
    /// What followed the last call was left out.
    InventedResult,
}

/// Whether a text starts with something, as far as can be told from the part of it that has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    No,
    Maybe,
    Yes,
}

fn starts(text: &str, marker: &str) -> Match {
    match text.starts_with(marker) {
        true => Match::Yes,
        false if marker.starts_with(text) => Match::Maybe,
        false => Match::No,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Before the answer, where reasoning may open.
    Opening,
    Thinking {
        closer: &'static str,
    },
    Answering,
    /// A call's marker has come.
    Holding,
}

#[derive(Clone, Copy, PartialEq)]
enum Input {
    Open,
    Ended { may_call: bool },
}

pub(super) struct Scanner {
    expected: Arc<Expected>,
    phase: Phase,
    /// What has come and has not been read.
    pending: String,
    /// White space that has been read. It is dropped if a marker follows it.
    spaces: String,
    /// A marker came last, so the white space after it is dropped too.
    follows_marker: bool,
    place: Place,
    found: Vec<Found>,
}

impl Scanner {
    pub fn new(expected: Arc<Expected>) -> Self {
        let phase = if expected.reasoning { Phase::Opening } else { Phase::Answering };
        let (pending, spaces, place, found) = Default::default();
        Self { expected, phase, pending, spaces, follows_marker: false, place, found }
    }

    pub fn push(&mut self, text: &str) -> Vec<Found> {
        self.pending += text;
        self.scan(Input::Open)
    }

    /// Gives up all that is held. Unless `may_call`, calls stay text.
    pub fn end(&mut self, may_call: bool) -> Vec<Found> {
        let mut found = self.scan(Input::Ended { may_call });
        if !self.spaces.is_empty() && !matches!(self.phase, Phase::Thinking { .. }) {
            found.push(Found::Content(mem::take(&mut self.spaces)));
        }
        found
    }

    pub fn holds_text(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Whether all that is still to come is plain content.
    pub fn is_done(&self) -> bool {
        self.phase == Phase::Answering && self.expected.tools.is_empty() && !self.follows_marker
    }

    fn scan(&mut self, input: Input) -> Vec<Found> {
        let mut pending = mem::take(&mut self.pending);
        let mut rest = pending.as_str();
        while let Some(after) = self.step(rest, input) {
            rest = after;
        }
        pending.drain(..pending.len() - rest.len());
        self.pending = pending;
        mem::take(&mut self.found)
    }

    /// Reads one character or marker and returns what follows it, or nothing if more text is needed first.
    fn step<'a>(&mut self, text: &'a str, input: Input) -> Option<&'a str> {
        let first = text.chars().next()?;
        let (head, tail) = text.split_at(first.len_utf8());
        let decided =
            |found| if found == Match::Maybe && input == Input::Open { None } else { Some(found == Match::Yes) };
        match self.phase {
            _ if self.is_done() => return Some(self.say(text, "")),
            _ if first.is_whitespace() => {
                self.spaces += if self.follows_marker { "" } else { head };
                self.place.pass(first);
                return Some(tail);
            }
            Phase::Opening => {
                let thinking = THINKING.map(|(opener, closer)| (opener, Phase::Thinking { closer }));
                for (marker, phase) in thinking.into_iter().chain(ANSWERING.map(|marker| (marker, Phase::Answering))) {
                    if decided(starts(text, marker))? {
                        return Some(self.pass_marker(phase, &text[marker.len()..]));
                    }
                }
                self.phase = Phase::Answering;
                return Some(text);
            }
            Phase::Thinking { closer } if decided(starts(text, closer))? => {
                return Some(self.pass_marker(Phase::Opening, &text[closer.len()..]));
            }
            Phase::Answering if self.place.admits_call(first) && decided(self.opens_call(text))? => {
                self.phase = Phase::Holding;
                return Some(text);
            }
            Phase::Holding => {
                let Input::Ended { may_call } = input else { return None };
                self.phase = Phase::Answering;
                return Some(if may_call { self.recover(text) } else { self.say(text, "") });
            }
            Phase::Thinking { .. } | Phase::Answering => {}
        }
        Some(self.say(head, tail))
    }

    fn opens_call(&self, text: &str) -> Match {
        forms::opens(text, &self.expected.tools, self.place.is_start())
    }

    /// Reads the calls that open `text`, which runs to the end of the turn.
    fn recover<'a>(&mut self, text: &'a str) -> &'a str {
        let Some((written, rest)) = forms::read(text) else {
            self.found.push(Found::FailedCall);
            return self.say(text, "");
        };
        let source = &text[..text.len() - rest.len()];
        let next = rest.trim_start();
        let invents_result = next.starts_with(INVENTED_RESULT);
        let ends_line = next.is_empty() || rest[..rest.len() - next.len()].contains('\n');
        // With more words on its line, it is quoted in a sentence.
        if written.is_empty() || !(ends_line || invents_result || self.opens_call(next) == Match::Yes) {
            return self.say(source, rest);
        }
        let Some(found) = written.into_iter().map(|part| part.typed(&self.expected.tools)).collect::<Option<Vec<_>>>()
        else {
            self.found.push(Found::FailedCall);
            return self.say(source, rest);
        };
        self.found.extend(found.into_iter().chain(invents_result.then_some(Found::InventedResult)));
        self.pass_marker(Phase::Answering, if invents_result { "" } else { rest })
    }

    fn pass_marker<'a>(&mut self, phase: Phase, rest: &'a str) -> &'a str {
        self.spaces.clear();
        (self.phase, self.follows_marker, self.place) = (phase, true, Place::default());
        rest
    }

    /// Lets `text` out, after the white space that preceded it.
    fn say<'a>(&mut self, text: &str, rest: &'a str) -> &'a str {
        let is_thought = matches!(self.phase, Phase::Thinking { .. });
        match self.found.last_mut() {
            Some(Found::Reasoning(said)) if is_thought => said.extend([&self.spaces, text]),
            Some(Found::Content(said)) if !is_thought => said.extend([&self.spaces, text]),
            _ if is_thought => self.found.push(Found::Reasoning([&self.spaces, text].concat())),
            _ => self.found.push(Found::Content([&self.spaces, text].concat())),
        }
        self.spaces.clear();
        self.follows_marker = false;
        if !self.expected.tools.is_empty() {
            text.chars().for_each(|c| self.place.pass(c));
        }
        rest
    }
}
