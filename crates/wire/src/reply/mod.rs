//! Reads a provider's reply, whole or streamed, into one neutral turn.

mod assembler;
pub mod failure;
mod refusal;
mod sse;
pub(crate) mod text;
mod truncation;
mod verbatim;
mod stops;

use std::sync::Arc;

pub(crate) use assembler::{Assembler, PartId};
pub use assembler::{Delta, DeltaKind};
use bytes::Bytes;
use bytestring::ByteString;
use foldhash::{HashMap, HashSet};
pub(crate) use sse::Sse;
pub use verbatim::Verbatim;
pub(crate) use verbatim::verbatim;

use crate::catalog::Bill;
use crate::json::Text;
use crate::schema::Adapted;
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
}

impl ModelTurn {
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
    pub tools: HashMap<Text, Original>,
    /// What the model may write into its text, if anything.
    pub in_text: Option<Arc<text::Expected>>,
    /// The stop sequences that the model was not given.
    pub stops: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Original {
    pub name: Text,
    pub reshaping: Option<Arc<Adapted>>,
}

/// Understands one dialect's replies. It tells the [`Assembler`] what it finds, and leaves every decision to it.
pub(crate) trait Decoder: Send {
    fn whole(&mut self, body: &ByteString, turn: &mut Assembler) -> Result<(), Error>;
    fn event(&mut self, data: &ByteString, turn: &mut Assembler) -> Result<(), Error>;
}

pub(crate) type OnEvent<'a> = &'a mut dyn FnMut(Bytes) -> Result<(), Error>;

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
    decoder: Box<dyn Decoder>,
    turn: Assembler,
}

impl Reader {
    pub(crate) fn new(framer: Option<Box<dyn Framer>>, decoder: Box<dyn Decoder>, turn: Assembler) -> Self {
        Self { framer, body: Vec::new(), decoder, turn }
    }

    pub fn push(&mut self, chunk: Bytes) -> Result<(), Error> {
        match &mut self.framer {
            Some(framer) => {
                let mut complete = self.turn.is_closed();
                let pushed = framer.push(chunk, &mut |data| {
                    event(&mut *self.decoder, &mut self.turn, data).map(|()| complete = self.turn.is_closed())
                });
                // What follows the last event means nothing, whether or not it came in the same chunk.
                if complete { Ok(()) } else { pushed }
            }
            None => {
                self.body.push(chunk);
                Ok(())
            }
        }
    }

    /// The bytes have ended.
    pub fn end(&mut self) -> Result<(), Error> {
        if let Some(framer) = &mut self.framer {
            return framer.end(&mut |data| {
                // What a stream leaves unfinished is the cut, not a second fault.
                let is_whole = serde_json::from_slice::<serde::de::IgnoredAny>(&data).is_ok();
                let read = event(&mut *self.decoder, &mut self.turn, data);
                read.map_err(|error| if is_whole { error } else { failure::broke_off() })
            });
        }
        let body = text(if self.body.len() == 1 { self.body.remove(0) } else { self.body.concat().into() })?;
        match self.decoder.whole(&body, &mut self.turn) {
            Ok(()) if self.turn.has_finished() => Ok(()),
            unusable => Err(failure::within(&body)
                .or(unusable.err())
                .unwrap_or_else(|| failure::unreadable("it does not say how the turn ended"))),
        }
    }

    /// What has arrived since the last call.
    pub fn deltas(&mut self) -> impl Iterator<Item = Delta> {
        self.turn.take_deltas()
    }

    /// The stream's last event has come, whether or not its connection says so.
    pub fn is_closed(&self) -> bool {
        self.turn.is_closed()
    }

    /// The counts reported so far and the size of the text received, for a turn that will not finish.
    pub fn progress(&self) -> (Option<Usage>, usize) {
        self.turn.progress()
    }

    pub fn into_turn(self) -> Result<ModelTurn, Error> {
        self.turn.into_turn()
    }
}

fn event(decoder: &mut dyn Decoder, turn: &mut Assembler, data: Bytes) -> Result<(), Error> {
    if turn.is_closed() { Ok(()) } else { decoder.event(&text(data)?, turn) }
}

fn text(bytes: Bytes) -> Result<ByteString, Error> {
    ByteString::try_from(bytes).map_err(failure::unreadable)
}

/// Parses a provider's JSON.
pub(crate) fn parse<T: serde::de::DeserializeOwned>(json: &ByteString) -> Result<T, Error> {
    crate::json::parse(json).map_err(failure::unreadable)
}
