//! Reads a provider's reply, whole or streamed, into one neutral turn.

mod assembler;
mod delta;
pub mod failure;
mod forwarding;
mod refusal;
mod sse;
mod stops;
pub(crate) mod text;
mod truncation;
mod verbatim;

use std::sync::Arc;

pub(crate) use assembler::{Assembler, PartId};
use bytes::Bytes;
use bytestring::ByteString;
pub use delta::{Delta, DeltaKind};
use foldhash::{HashMap, HashSet};
pub use forwarding::{Frame, OriginalReply, ProviderEvent};
pub(crate) use forwarding::{PAYLOAD, Phase};
pub(crate) use sse::Sse;
pub use verbatim::Verbatim;
pub(crate) use verbatim::verbatim;

use self::forwarding::Recorder;
use crate::catalog::{Bill, PriceOptions};
use crate::json::{Json, Text};
use crate::schema::Adapted;
use crate::spelling::Spellings;
use crate::{Error, FinishReason, Message, Resume, Usage, Warnings};

/// One turn of a model, as the caller gets it.
#[derive(Clone, Debug)]
pub struct ModelTurn {
    pub messages: Vec<Message>,
    pub finish: FinishReason,
    /// Set if the provider paused the turn rather than finished it.
    pub resume: Option<Resume>,
    /// `None` if the provider reported none.
    pub usage: Option<Usage>,
    pub warnings: Warnings,
    /// It was cut off in a call, which was left out.
    pub lost_a_call: bool,
    pub bill: Bill,
    /// The provider's own reply, if the client is to get that and it has not gone out yet.
    pub original: Option<OriginalReply>,
    /// The client gets the provider's own reply.
    pub is_forwarded: bool,
}

impl ModelTurn {
    /// The deltas of a turn that was not streamed as it was written.
    pub fn replay(&self) -> Vec<Delta> {
        match &self.original {
            Some(OriginalReply::Events(frames)) => {
                frames.iter().cloned().map(ProviderEvent::Frame).map(Delta::from).collect()
            }
            _ => self
                .usage
                .map(ProviderEvent::Usage)
                .map(Delta::from)
                .into_iter()
                .chain(Delta::replay(&self.messages))
                .collect(),
        }
    }

    /// Call this after changing `messages`, so that the client does not get the provider's own.
    pub fn mark_changed(&mut self) {
        self.original = self.original.take().and_then(OriginalReply::without_turn);
        self.is_forwarded = false;
    }

    /// Adds what the provider wrote after a pause.
    pub fn append(&mut self, rest: Self) {
        self.messages.extend(rest.messages);
        self.warnings.extend(rest.warnings);
        let has_calls = self.messages.iter().any(|message| message.call().is_some());
        self.finish = if has_calls && rest.finish.is_whole() { FinishReason::ToolUse } else { rest.finish };
        self.resume = rest.resume;
        self.lost_a_call |= rest.lost_a_call;
    }
}

/// What undoes the fitting of a prompt, for the reply to it.
#[derive(Debug, Default)]
pub(crate) struct Restore {
    pub issuer: Text,
    pub preface: Option<Text>,
    pub taken_ids: HashSet<Text>,
    /// By name on the wire.
    pub tools: HashMap<Text, Renamed>,
    /// What the model may write into its text, if anything.
    pub in_text: Option<Arc<text::Expected>>,
    /// The stop sequences that the model was not given.
    pub stops: Vec<String>,
    /// The client is to get the provider's own reply.
    pub forwards: bool,
    /// The client's tools, where the provider was given them as the client spells them.
    pub spellings: Spellings,
    /// The gateway declared the `wait` tool. A call to it only ends the turn.
    pub hides_wait: bool,
    pub price_options: PriceOptions,
}

impl Restore {
    /// Whether the reply can reach the client as it is.
    pub fn changes_nothing(&self) -> bool {
        self.tools.is_empty() && self.stops.is_empty() && self.preface.is_none() && !self.hides_wait
    }
}

#[derive(Debug)]
pub(crate) struct Renamed {
    pub name: Text,
    pub reshaping: Option<Arc<Adapted>>,
}

/// Understands one dialect's replies. It tells the [`Assembler`] what it finds, and leaves every decision to it.
pub(crate) trait Decoder: Send {
    fn whole(&mut self, body: &ByteString, turn: &mut Assembler) -> Result<(), Error>;
    fn event(&mut self, data: &ByteString, turn: &mut Assembler) -> Result<(), Error>;
}

/// Takes an event's name, if it has one, and its data.
pub(crate) type OnEvent<'a> = &'a mut dyn FnMut(Option<Bytes>, Bytes) -> Result<(), Error>;

/// Cuts a stream of bytes into events, wherever the network cut it.
pub(crate) trait Framer: Send {
    fn push(&mut self, chunk: Bytes, on_event: OnEvent<'_>) -> Result<(), Error>;
    fn end(&mut self, on_event: OnEvent<'_>) -> Result<(), Error>;
}

/// Takes a reply's bytes as they arrive. It holds no more than a fixed multiple of what it was given.
pub struct Reader {
    /// `None` for a reply that is one document, which is gathered in `body`.
    framer: Option<Box<dyn Framer>>,
    body: Vec<Bytes>,
    original: Option<Json>,
    events: Events,
}

struct Events {
    decoder: Box<dyn Decoder>,
    turn: Assembler,
    /// For a stream that is forwarded.
    recorder: Option<Recorder>,
    ready: Vec<Delta>,
}

impl Reader {
    pub(crate) fn new(framer: Option<Box<dyn Framer>>, decoder: Box<dyn Decoder>, turn: Assembler) -> Self {
        let recorder = (turn.is_forwarded() && framer.is_some()).then(Recorder::default);
        Self { framer, body: Vec::new(), original: None, events: Events { decoder, turn, recorder, ready: Vec::new() } }
    }

    pub fn push(&mut self, chunk: Bytes) -> Result<(), Error> {
        let Some(framer) = &mut self.framer else {
            self.body.push(chunk);
            return Ok(());
        };
        let mut complete = self.events.turn.is_closed();
        let pushed = framer.push(chunk, &mut |name, data| {
            self.events.read(name, data).map(|()| complete = self.events.turn.is_closed())
        });
        // What follows the last event means nothing, whether or not it came in the same chunk.
        if complete { Ok(()) } else { pushed }
    }

    /// The bytes have ended.
    pub fn end(&mut self) -> Result<(), Error> {
        if let Some(framer) = &mut self.framer {
            return framer.end(&mut |name, data| {
                // What a stream leaves unfinished is the cut, not a second fault.
                let is_whole = serde_json::from_slice::<serde::de::IgnoredAny>(&data).is_ok();
                self.events.read(name, data).map_err(|error| if is_whole { error } else { failure::broke_off() })
            });
        }
        let Events { decoder, turn, .. } = &mut self.events;
        let body = text(if self.body.len() == 1 { self.body.remove(0) } else { self.body.concat().into() })?;
        match decoder.whole(&body, turn) {
            Ok(()) if turn.has_finished() => {
                self.original = turn.is_forwarded().then(|| Json::already_parsed(&body)).filter(Json::is_object);
                Ok(())
            }
            unusable => Err(failure::within(&body)
                .or(unusable.err())
                .unwrap_or_else(|| failure::unreadable("it does not say how the turn ended"))),
        }
    }

    /// What has arrived since the last call.
    pub fn deltas(&mut self) -> impl Iterator<Item = Delta> {
        let Events { turn, recorder, ready, .. } = &mut self.events;
        ready.drain(..).chain(recorder.is_none().then(|| turn.take_deltas()).into_iter().flatten())
    }

    /// The stream's last event has come, whether or not its connection says so.
    pub fn is_closed(&self) -> bool {
        self.events.turn.is_closed()
    }

    /// The counts reported so far and the size of the text received, for a turn that will not finish.
    pub fn progress(&self) -> (Option<Usage>, usize) {
        self.events.turn.progress()
    }

    pub fn into_turn(self) -> Result<ModelTurn, Error> {
        let mut turn = self.events.turn.into_turn()?;
        let frames = self.events.recorder.map(|recorder| recorder.frames).filter(|frames| !frames.is_empty());
        turn.original = self.original.map(OriginalReply::Body).or(frames.map(OriginalReply::Events));
        if !turn.is_forwarded {
            turn.mark_changed();
        }
        Ok(turn)
    }
}

impl Events {
    fn read(&mut self, name: Option<Bytes>, data: Bytes) -> Result<(), Error> {
        if self.turn.is_closed() {
            return Ok(());
        }
        let data = text(data)?;
        self.decoder.event(&data, &mut self.turn)?;
        if let Some(recorder) = &mut self.recorder {
            recorder.add(name.and_then(|name| name.try_into().ok()), data, &self.turn);
            if self.turn.has_listener() {
                recorder.release(&mut self.turn, &mut self.ready);
            }
        }
        Ok(())
    }
}

fn text(bytes: Bytes) -> Result<ByteString, Error> {
    ByteString::try_from(bytes).map_err(failure::unreadable)
}

/// Parses a provider's JSON.
pub(crate) fn parse<T: serde::de::DeserializeOwned>(json: &ByteString) -> Result<T, Error> {
    crate::json::parse(json).map_err(failure::unreadable)
}
