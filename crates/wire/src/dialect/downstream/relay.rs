//! Turns the deltas of any number of turns into one stream for a client.
//!
//! Where the provider speaks the client's dialect, its own events go out. The translation is still made, unsent, so that
//! it can take over if the gateway has to change the turn. Otherwise the stream is of blocks, one open at a time.

use std::mem;

use super::queue::{Next, Queue, Waiting};
use super::{Block, Client, Ending, Head, View};
use crate::json::{Json, Members, Text};
use crate::reply::{Delta, DeltaKind, Frame, PAYLOAD, Phase, ProviderEvent};
use crate::{Error, Message, Part, Usage};

/// Showing a call takes a look at all before it, so later ones wait for the end of the turn.
const MAX_STREAMED_CALLS: usize = 64;

/// An attempt, and a part of its turn.
type Place = (usize, usize);

pub struct Relay<C> {
    pub client: C,
    pub view: View,
    /// Until something is written, a failure can still be an HTTP error.
    started: bool,
    /// The client has a part of the present turn, which therefore cannot be asked for again.
    has_shown: bool,
    input: Option<Usage>,
    open: Option<(Place, Block)>,
    queue: Queue,
    /// The turn's parts so far, without their words, for deciding how its calls are shown.
    outline: Vec<Message>,
    /// The calls that were shown before the end of their turn, each after its own id.
    streamed: Vec<(Text, Block)>,
    turn_ended: bool,
    gap: bool,
    forwarding: Option<Forwarding>,
}

#[derive(Default)]
struct Forwarding {
    /// The opening events until there is content, or the closing ones until the run has ended.
    held: Vec<Frame>,
    /// The translation of the events that have not gone out.
    translation: Vec<u8>,
}

impl<C: Client> Relay<C> {
    pub fn new(client: C, view: View) -> Self {
        let (started, has_shown, input, open, queue, outline, streamed, turn_ended, gap, forwarding) =
            Default::default();
        Self { client, view, started, has_shown, input, open, queue, outline, streamed, turn_ended, gap, forwarding }
    }

    /// An unstreamed reply. `original` is the provider's own, if it can be forwarded.
    pub fn whole(
        &self,
        view: View,
        head: Head<'_>,
        messages: &[Message],
        original: Option<&Json>,
        ending: Ending<'_>,
        out: &mut Vec<u8>,
    ) {
        let translate =
            |out: &mut Vec<u8>| self.client.whole(head, &view.blocks::<C>(head.run_id, messages), ending, out);
        let Some(mut reply) = original.map(Members::of) else { return translate(out) };
        // The gateway changed the turn, and kept only what was round it.
        if PAYLOAD.iter().all(|name| reply.get(name).is_none()) {
            let translated = Members::of(&Json::written(translate));
            PAYLOAD.iter().for_each(|name| _ = reply.put(name, translated.get(name)));
        }
        self.client.forward_whole(head, reply, ending.report, out);
    }

    pub fn delta(&mut self, head: Head<'_>, attempt: usize, delta: &Delta, out: &mut Vec<u8>) {
        // The run has gone on, so none of the calls before were the client's.
        if mem::take(&mut self.turn_ended) {
            self.release(head, Vec::new(), out);
            self.has_shown = false;
        }
        let written = out.len();
        match (&delta.kind, &mut self.forwarding) {
            (DeltaKind::Provider(event), _) => self.provider_event(head, delta.part, event, out),
            _ if self.view.answer_only || self.view.compacts => {}
            (_, Some(forwarding)) => {
                let mut translation = mem::take(&mut forwarding.translation);
                self.translate(head, attempt, delta, &mut translation);
                if let Some(forwarding) = self.forwarding.as_mut().filter(|it| !it.held.is_empty()) {
                    forwarding.translation = translation;
                }
            }
            (_, None) => self.translate(head, attempt, delta, out),
        }
        self.has_shown |= out.len() > written;
    }

    fn provider_event(&mut self, head: Head<'_>, part: usize, event: &ProviderEvent, out: &mut Vec<u8>) {
        match event {
            ProviderEvent::Usage(usage) => self.input = Some(*usage),
            ProviderEvent::CallState(state) => self.queue.set_state(part, state),
            ProviderEvent::Frame(frame) if frame.phase == Phase::Content => {
                self.start(head, &mut Vec::new());
                let held = mem::take(&mut self.forwarding.get_or_insert_default().held);
                held.iter().chain([frame]).for_each(|frame| self.client.forward(head, frame, None, out));
            }
            ProviderEvent::Frame(frame) => self.forwarding.get_or_insert_default().held.push(frame.clone()),
            ProviderEvent::Diverged => self.stop_forwarding(out),
        }
    }

    fn stop_forwarding(&mut self, out: &mut Vec<u8>) {
        if let Some(forwarding) = self.forwarding.take() {
            self.client.take_over();
            out.extend_from_slice(&forwarding.translation);
        }
    }

    fn translate(&mut self, head: Head<'_>, attempt: usize, delta: &Delta, out: &mut Vec<u8>) {
        if self.queue.is_empty() && !matches!(delta.kind, DeltaKind::Call { .. }) {
            return self.pass(head, attempt, delta, out);
        }
        // A call beside stored tools may prove to be the gateway's own, and a stream cannot take a call back.
        let room = if self.view.runs_tools { 0 } else { MAX_STREAMED_CALLS.saturating_sub(self.streamed.len()) };
        for next in self.queue.push(attempt, delta, room) {
            match next {
                Next::Delta(attempt, delta) => self.pass(head, attempt, &delta, out),
                Next::Arguments(words) => self.client.words(&words, out),
                Next::Begin(place, call) => self.begin_call(head, place, *call, out),
            }
        }
    }

    fn begin_call(&mut self, head: Head<'_>, place: Place, message: Message, out: &mut Vec<u8>) {
        self.outline.push(message);
        let Some((id, mut block)) = self.view.calls::<C>(head.run_id, &self.outline, &self.streamed).pop() else {
            return;
        };
        // Such a dialect can be given a token at any time, and only the whole turn shows whether one will do.
        if let (Block::Call { token, .. }, true) = (&mut block, C::FORGETFUL) {
            *token = None;
        }
        self.begin(head, &block, out);
        self.streamed.push((id, block.clone()));
        self.open = Some((place, block));
    }

    pub fn end_turn(&mut self) {
        self.turn_ended = true;
    }

    /// Forgets the present turn, if the client has seen none of it.
    pub fn restart_turn(&mut self) -> bool {
        // What is queued after a turn has ended is still that turn's.
        if self.turn_ended {
            return true;
        }
        let is_untouched = !self.has_shown && self.forwarding.as_ref().is_none_or(|it| it.translation.is_empty());
        if is_untouched {
            (self.queue, self.input, self.forwarding) = Default::default();
        }
        is_untouched
    }

    /// An event that says only that the reply is still coming.
    pub fn keep_alive(&mut self, head: Head<'_>, out: &mut Vec<u8>) {
        self.client.keep_alive(head, out);
    }

    /// `messages` are all that the run added.
    pub fn finish(&mut self, head: Head<'_>, messages: &[Message], ending: Ending<'_>, out: &mut Vec<u8>) {
        let held = self.forwarding.as_ref().map_or(&[][..], |forwarding| &forwarding.held);
        if held.iter().any(|frame| frame.is_closing() && frame.data.starts_with('{')) {
            return self.client.forward_end(head, held, ending.report, out);
        }
        self.stop_forwarding(out);
        self.input.get_or_insert(*ending.usage);
        self.start(head, out);
        if self.view.answer_only || self.view.compacts {
            self.view.blocks::<C>(head.run_id, messages).iter().for_each(|block| self.send(head, block, out));
        } else {
            let calls = self.view.calls::<C>(head.run_id, messages, &self.streamed);
            let (streamed, rest): (Vec<_>, _) =
                calls.into_iter().partition(|(id, _)| self.streamed.iter().any(|(known, _)| known == id));
            self.end_open_call(&streamed, out);
            self.release(head, rest, out);
            self.send_late_tokens(head, streamed, out);
        }
        self.close(out);
        self.client.finish(ending, out);
    }

    pub fn fail(&mut self, head: Head<'_>, error: &Error, ending: Ending<'_>, out: &mut Vec<u8>) {
        self.stop_forwarding(out);
        self.start(head, out);
        self.client.fail(error, ending, out);
    }

    /// The end of a call's arguments waits for the end of its turn. A call that was cut off never gets it.
    fn end_open_call(&mut self, kept: &[(Text, Block)], out: &mut Vec<u8>) {
        let Some((id, rest)) = self.queue.take_open_call() else { return };
        if kept.iter().any(|(kept, _)| *kept == id) {
            rest.into_iter().for_each(|rest| self.client.words(&rest, out));
            self.close(out);
        } else {
            self.open = None;
            self.client.abandon(out);
        }
    }

    /// For state that came after its call had gone out.
    fn send_late_tokens(&mut self, head: Head<'_>, calls: Vec<(Text, Block)>, out: &mut Vec<u8>) {
        for (id, block) in calls {
            let Block::Call { token: Some(token), .. } = block else { continue };
            let is_sent = |(own, sent): &(Text, Block)| {
                *own == id && matches!(sent, Block::Call { token: Some(sent), .. } if *sent == token)
            };
            if !self.streamed.iter().any(is_sent) {
                self.send(head, &Block::Thought { text: Text::EMPTY, token, redacted: true }, out);
            }
        }
    }

    /// Sends all that is queued. Of its calls, only those among `calls` are the client's.
    fn release(&mut self, head: Head<'_>, calls: Vec<(Text, Block)>, out: &mut Vec<u8>) {
        let mut calls = calls.into_iter().peekable();
        for waiting in mem::take(&mut self.queue).into_waiting() {
            match waiting {
                Waiting::Delta(attempt, delta) => self.pass(head, attempt, &delta, out),
                Waiting::Call(call) => match calls.next_if(|(own, _)| *own == call.id) {
                    Some((_, block)) => self.send(head, &block, out),
                    None => self.gap = true,
                },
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
                    let text = Text::EMPTY;
                    let (part, block) = match delta.kind {
                        DeltaKind::Content(_) => (
                            Part::Content(text.clone()),
                            Block::Text { text, state: None, after_gap: mem::take(&mut self.gap) },
                        ),
                        _ => (
                            Part::Reasoning(text.clone()),
                            Block::Thought { text, token: Text::EMPTY, redacted: false },
                        ),
                    };
                    self.begin(head, &block, out);
                    self.outline.push(part.into());
                    self.open = Some((place, block));
                }
                self.client.words(words, out);
            }
            DeltaKind::Sealed(message) => {
                self.outline.pop_if(|_| is_open);
                self.outline.push((**message).clone());
                match self.view.block(message, false) {
                    Some(block) if is_open => {
                        self.open = None;
                        self.client.close(&block, out);
                    }
                    Some(Block::Text { .. }) | None => {}
                    Some(block) => self.send(head, &block, out),
                }
            }
            DeltaKind::Call { .. } | DeltaKind::Provider(_) => {}
        }
    }

    fn send(&mut self, head: Head<'_>, block: &Block, out: &mut Vec<u8>) {
        self.begin(head, block, out);
        self.client.all_words(block, out);
        self.client.close(block, out);
    }

    fn begin(&mut self, head: Head<'_>, block: &Block, out: &mut Vec<u8>) {
        self.start(head, out);
        self.close(out);
        self.client.open(block, out);
    }

    fn start(&mut self, head: Head<'_>, out: &mut Vec<u8>) {
        if !mem::replace(&mut self.started, true) {
            let estimate = Usage { input_tokens: self.view.input_tokens, ..Usage::default() };
            let input = self.input.filter(|usage| usage.input_tokens > 0).unwrap_or(estimate);
            self.client.start(head, &Usage { output_tokens: 0, reasoning_tokens: 0, ..input }, out);
        }
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        if let Some((_, block)) = self.open.take() {
            self.client.close(&block, out);
        }
    }
}
