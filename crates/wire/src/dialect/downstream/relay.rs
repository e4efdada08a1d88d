//! Turns the deltas of any number of turns into one stream of blocks, one open at a time.
//!
//! Text and reasoning go out as they come. A call waits for the end of the run, with whatever follows it in its turn:
//! until then it may prove to be the gateway's own, or be cut off, and a stream cannot take a call back.

use std::mem;

use super::{Block, Client, Ending, Head, View};
use crate::json::Text;
use crate::reply::{Delta, DeltaKind};
use crate::{Error, Message};

/// An attempt, and a part of its turn.
type Place = (usize, usize);

pub struct Relay<C> {
    pub client: C,
    pub view: View,
    /// Until something is written, a failure can still be an HTTP error.
    started: bool,
    open: Option<(Place, Block)>,
    held: Vec<(usize, Delta)>,
    turn_ended: bool,
    gap: bool,
}

impl<C: Client> Relay<C> {
    pub fn new(client: C, view: View) -> Self {
        Self { client, view, started: false, open: None, held: Vec::new(), turn_ended: false, gap: false }
    }

    pub fn delta(&mut self, head: Head<'_>, attempt: usize, delta: &Delta, out: &mut Vec<u8>) {
        if self.view.answer_only {
            return;
        }
        // The run has gone on, so none of the calls before were the client's.
        if mem::take(&mut self.turn_ended) {
            self.release(head, Vec::new(), out);
        }
        match &delta.kind {
            DeltaKind::Call { .. } if self.held.last().is_some_and(|(_, last)| last.part == delta.part) => {}
            DeltaKind::Call { .. } => self.held.push((attempt, delta.clone())),
            _ if !self.held.is_empty() => self.held.push((attempt, delta.clone())),
            _ => self.pass(head, attempt, delta, out),
        }
    }

    pub fn end_turn(&mut self) {
        self.turn_ended = true;
    }

    /// `messages` are all that the run added.
    pub fn finish(&mut self, head: Head<'_>, messages: &[Message], ending: Ending<'_>, out: &mut Vec<u8>) {
        self.start(head, out);
        if self.view.answer_only {
            self.view.blocks::<C>(head.run_id, messages).iter().for_each(|block| self.send(head, block, out));
        } else {
            self.release(head, self.view.calls::<C>(head.run_id, messages), out);
        }
        self.close(out);
        self.client.finish(ending, out);
    }

    pub fn fail(&mut self, head: Head<'_>, error: &Error, ending: Ending<'_>, out: &mut Vec<u8>) {
        self.start(head, out);
        self.client.fail(error, ending, out);
    }

    fn release(&mut self, head: Head<'_>, calls: Vec<(Text, Block)>, out: &mut Vec<u8>) {
        let mut calls = calls.into_iter().peekable();
        for (attempt, delta) in mem::take(&mut self.held) {
            match &delta.kind {
                DeltaKind::Call { id, .. } => match calls.next_if(|(own, _)| own == id) {
                    Some((_, block)) => self.send(head, &block, out),
                    None => self.gap = true,
                },
                _ => self.pass(head, attempt, &delta, out),
            }
        }
        calls.for_each(|(_, block)| self.send(head, &block, out));
    }

    fn pass(&mut self, head: Head<'_>, attempt: usize, delta: &Delta, out: &mut Vec<u8>) {
        let place = (attempt, delta.part);
        let is_open = self.open.as_ref().is_some_and(|(open, _)| *open == place);
        match &delta.kind {
            DeltaKind::Content(words) | DeltaKind::Reasoning(words) => {
                if !is_open {
                    let block = match delta.kind {
                        DeltaKind::Content(_) => {
                            Block::Text { text: Text::EMPTY, state: None, after_gap: mem::take(&mut self.gap) }
                        }
                        _ => Block::Thought { text: Text::EMPTY, token: Text::EMPTY, redacted: false },
                    };
                    self.begin(head, &block, out);
                    self.open = Some((place, block));
                }
                self.client.words(words, out);
            }
            DeltaKind::Sealed(message) => match self.view.block(message, false) {
                Some(block) if is_open => {
                    self.open = None;
                    self.client.close(&block, out);
                }
                Some(Block::Text { .. }) | None => {}
                Some(block) => self.send(head, &block, out),
            },
            DeltaKind::Call { .. } => {}
        }
    }

    fn send(&mut self, head: Head<'_>, block: &Block, out: &mut Vec<u8>) {
        self.begin(head, block, out);
        block.words().filter(|words| !words.is_empty()).into_iter().for_each(|words| self.client.words(words, out));
        self.client.close(block, out);
    }

    fn begin(&mut self, head: Head<'_>, block: &Block, out: &mut Vec<u8>) {
        self.start(head, out);
        self.close(out);
        self.client.open(block, out);
    }

    fn start(&mut self, head: Head<'_>, out: &mut Vec<u8>) {
        if !mem::replace(&mut self.started, true) {
            self.client.start(head, out);
        }
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        if let Some((_, block)) = self.open.take() {
            self.client.close(&block, out);
        }
    }
}
