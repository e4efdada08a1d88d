//! Keeps a provider's reply as it came, for a client of the same dialect.
//!
//! The reply is still decoded, for the checks and the record. It is given up as soon as the gateway changes the turn.

use bytestring::ByteString;
use serde::{Deserialize, Serialize};

use super::{Assembler, Delta, DeltaKind};
use crate::json::{Json, Members};
use crate::{State, Usage};

/// The members of a whole reply that hold the turn itself, over all the dialects that clients speak.
pub(crate) const PAYLOAD: [&str; 4] = ["choices", "content", "stop_reason", "output"];
/// How many events a stream may take to say only that it has begun.
const MAX_OPENING_EVENTS: usize = 3;

/// What a stream tells beside the parts of its turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ProviderEvent {
    /// The counts that were known before the first part.
    Usage(Usage),
    /// The state of the call in this part. It comes before any of that call's fragments from the same event.
    CallState(State),
    /// The provider's own event. The deltas that follow it say the same in neutral terms.
    /// A run whose events are stored has none.
    #[serde(skip)]
    Frame(Frame),
    /// The gateway has changed the turn, so no more frames will come.
    Diverged,
}

/// A server-sent event.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub name: Option<ByteString>,
    pub data: ByteString,
    pub(crate) phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Phase {
    /// Nothing has been said yet, so the turn can still be asked for again.
    Opening,
    Content,
    /// The turn has finished, and a client must not learn that before the run is in the log.
    Closing,
}

/// A provider's reply that was not passed on as it arrived.
#[derive(Clone, Debug)]
pub enum OriginalReply {
    Body(Json),
    Events(Vec<Frame>),
}

impl OriginalReply {
    /// What is still true of it once the turn has been changed.
    pub fn without_turn(self) -> Option<Self> {
        let Self::Body(body) = self else { return None };
        let mut members = Members::of(&body);
        PAYLOAD.iter().for_each(|name| _ = members.remove(name));
        Some(Self::Body(members.to_json()))
    }
}

impl Frame {
    pub(crate) fn is_closing(&self) -> bool {
        self.phase == Phase::Closing
    }

    pub(crate) fn write(&self, data: &str, out: &mut Vec<u8>) {
        if let Some(name) = &self.name {
            ["event: ", name, "\n"].iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
        }
        for line in data.split('\n') {
            ["data: ", line, "\n"].iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
        }
        out.push(b'\n');
    }
}

impl From<ProviderEvent> for Delta {
    fn from(event: ProviderEvent) -> Self {
        Self { part: 0, kind: DeltaKind::Provider(Box::new(event)) }
    }
}

/// Puts each of a stream's events before the deltas that were made of it.
#[derive(Default)]
pub(super) struct Recorder {
    /// Those that have not gone out. With nobody listening, that is all.
    pub frames: Vec<Frame>,
    count: usize,
    has_diverged: bool,
}

impl Recorder {
    pub fn add(&mut self, name: Option<ByteString>, data: ByteString, turn: &Assembler) {
        self.count += 1;
        let phase = match () {
            () if turn.has_finished() => Phase::Closing,
            () if turn.is_empty() && self.count <= MAX_OPENING_EVENTS => Phase::Opening,
            () => Phase::Content,
        };
        if !turn.is_altered() {
            self.frames.push(Frame { name, data, phase });
        }
    }

    /// Text that the assembler holds back may yet be changed, so its frames wait with it.
    pub fn release(&mut self, turn: &mut Assembler, ready: &mut Vec<Delta>) {
        if turn.is_altered() {
            self.frames.clear();
            if !std::mem::replace(&mut self.has_diverged, true) {
                ready.push(ProviderEvent::Diverged.into());
            }
        } else if turn.holds_text() {
            return;
        }
        ready.extend(self.frames.drain(..).map(|frame| ProviderEvent::Frame(frame).into()));
        ready.extend(turn.take_deltas());
    }
}
