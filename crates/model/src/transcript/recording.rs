//! Collects a run's transcript while the run is under way.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use toolgate_wire::json::Text;
use toolgate_wire::{Message, Part, Prompt};

use super::chain::{Hasher, write_lines};
use super::skeleton::Skeleton;
use super::{Chain, ChunkId, Content, HashSecret, Piece, Slot, TranscriptOptions};
use crate::Run;

/// A conversation's first turn stays in its record up to this size. Most have no second, and need no rows for sharing.
const MAX_UNSHARED_OPENING_BYTES: usize = 4 << 10;
const MIN_SHARED_REPLY_BYTES: usize = 512;
/// Well below the size of a value that a database refuses.
const MAX_PIECE_BYTES: usize = 128 << 20;

/// Travels with a run's record to the journal. It is empty if content is not recorded, and in a record that was read.
#[derive(Clone, Default)]
pub struct Recording(pub Option<Box<Recorder>>);

#[derive(Clone)]
pub struct Recorder {
    hasher: Hasher,
    system: Vec<Text>,
    /// How many of the prompt's tools have been recorded.
    tools: usize,
    /// What the run started with.
    messages: Arc<[Message]>,
    /// The ids of the last of `messages`: all but a flow's template. `None` if this recorder did not store them.
    shared: Option<Chain>,
    /// A hash of the customer and of all that the user has said.
    asked: ChunkId,
    /// The [`Self::ending`] of the run that this one continues.
    pub continues: Option<i64>,
    /// What the journal has not been given yet.
    pub unsaved: Vec<Piece>,
}

impl Recording {
    /// `messages` are the prompt's, with digests in place of their files.
    pub fn start(
        secret: Arc<HashSecret>,
        run: &Run,
        prompt: &Prompt,
        messages: Vec<Message>,
        options: &TranscriptOptions,
    ) -> Self {
        if prompt.text_size() > MAX_PIECE_BYTES {
            return Self::default();
        }
        let mut recorder = Recorder::new(secret, run, prompt, messages.into());
        let Recorder { hasher, unsaved, messages, .. } = &mut *recorder;
        let mut add = |slot, content| unsaved.push(Piece { slot, content });
        add(Slot::Options, hasher.json(options));
        prompt.response_schema.iter().for_each(|schema| add(Slot::Schema, hasher.json(schema)));
        // One block may differ with each request, while the others stay.
        prompt.system.iter().for_each(|block| add(Slot::System, hasher.text(block.text.clone())));
        if !prompt.tools.is_empty() {
            let withheld: HashSet<_> = prompt.extras.withheld.iter().map(Text::escaped).collect();
            let offered = prompt.tools.iter().filter(|tool| !withheld.contains(tool.name.escaped()));
            add(Slot::Tools, hasher.tools(offered.cloned().collect()));
        }
        let bytes = size(messages);
        if bytes > MAX_UNSHARED_OPENING_BYTES || messages.iter().any(Message::is_from_model) {
            let first = usize::from(run.flow.is_some() && messages.len() > 1 && !messages[0].is_from_model());
            messages[..first].iter().for_each(|template| add(Slot::Template, hasher.json(template)));
            let (ids, all) = (extended(hasher, &[], &messages[first..]), messages.clone());
            let chain = Chain::new(ids, bytes, move |items, out| write_lines(&all[first..][items], out));
            add(Slot::Messages, Content::Shared(chain.clone()));
            recorder.shared = Some(chain);
        }
        Self(Some(recorder))
    }

    /// For a run that an earlier driver started, and whose opening is stored already.
    pub fn resume(secret: Arc<HashSecret>, run: &Run, prompt: &Prompt, opening: &[Message]) -> Self {
        Self(Some(Recorder::new(secret, run, prompt, opening.into())))
    }

    /// The journal has been given the record.
    pub fn mark_saved(&mut self) {
        self.0.iter_mut().for_each(|recorder| recorder.unsaved.clear());
    }
}

impl Run {
    /// Keeps the tools that the prompt has gained since the last round.
    pub fn record_tools(&mut self, round: u32, prompt: &Prompt) {
        let Some(recorder) = self.recording.0.as_mut().filter(|it| it.tools < prompt.tools.len()) else { return };
        let content = recorder.hasher.tools(prompt.tools[recorder.tools..].to_vec());
        recorder.unsaved.push(Piece { slot: Slot::AddedTools(round), content });
        recorder.tools = prompt.tools.len();
    }

    /// Keeps the body of the request that the next attempt sends. `prompt` is what it was written from.
    pub fn record_request(&mut self, prompt: &Prompt, body: &[u8]) {
        let Some(recorder) = &mut self.recording.0 else { return };
        let messages = recorder.messages.iter().chain(&self.messages);
        let skeleton = Skeleton::of(body, &recorder.system, messages, prompt).filter(|_| body.len() <= MAX_PIECE_BYTES);
        let contents =
            skeleton.map_or_else(|| vec![Content::Inline(String::new())], |it| it.pieces(&mut recorder.hasher));
        let slot = Slot::Request(self.responses.len() as u32);
        // An earlier request for this attempt was written, but never sent.
        recorder.unsaved.retain(|piece| piece.slot != slot);
        recorder.unsaved.extend(contents.into_iter().map(|content| Piece { slot, content }));
    }
}

impl Recorder {
    fn new(secret: Arc<HashSecret>, run: &Run, prompt: &Prompt, messages: Arc<[Message]>) -> Box<Self> {
        let mut hasher = Hasher::new(secret, &run.key_id);
        let mut asked = hasher.field(run.customer_id.as_deref().unwrap_or_default()).link(None);
        let (last_turn, mut continues) = (last_turn(&messages), None);
        for (position, message) in messages.iter().enumerate() {
            if position == last_turn.start && !last_turn.is_empty() {
                continues = Some(label(&mut hasher, &asked, &messages[last_turn.clone()]));
            }
            if let Part::User { text, .. } = &message.part {
                asked = hasher.field(text.escaped()).link(Some(&asked));
            }
        }
        let system = prompt.system.iter().map(|block| block.text.clone()).collect();
        let (tools, unsaved) = (prompt.tools.len(), Vec::with_capacity(8));
        Box::new(Self { hasher, system, tools, messages, shared: None, asked, continues, unsaved })
    }

    /// Stands for the conversation as this run leaves it. `added` are the run's own messages.
    pub fn ending(&self, added: &[Message]) -> Option<i64> {
        let turn = &added[last_turn(added)];
        (!turn.is_empty()).then(|| label(&mut self.hasher.clone(), &self.asked, turn))
    }

    pub fn system(&self) -> &[Text] {
        &self.system
    }

    /// What [`Slot::Template`] and [`Slot::Messages`] hold, if this recorder filled them.
    pub fn shared_messages(&self) -> Option<(&[Message], &[Message])> {
        Some(self.messages.split_at(self.messages.len() - self.shared.as_ref()?.ids.len()))
    }

    /// The conversation with the run's own messages, which the next turn will send back. `None` if not worth a row.
    pub fn reply(&self, added: &[Message]) -> Option<Piece> {
        let bytes = size(added);
        let opening = self.shared.as_ref().filter(|_| (MIN_SHARED_REPLY_BYTES..MAX_PIECE_BYTES).contains(&bytes))?;
        let ids = extended(&mut self.hasher.clone(), &opening.ids, added);
        let (first, all, added) = (self.messages.len() - opening.ids.len(), self.messages.clone(), added.to_vec());
        let chain = Chain::new(ids, bytes, move |items, out| {
            write_lines(all[first..].iter().chain(&added).take(items.end).skip(items.start), out);
        });
        Some(Piece { slot: Slot::Reply, content: Content::Shared(chain) })
    }
}

fn extended(hasher: &mut Hasher, before: &[ChunkId], messages: &[Message]) -> Vec<ChunkId> {
    let mut ids = Vec::with_capacity(before.len() + messages.len());
    ids.extend_from_slice(before);
    messages.iter().for_each(|message| ids.push(hasher.message(message).link(ids.last())));
    ids
}

fn size(messages: &[Message]) -> usize {
    messages.iter().map(Message::text_size).sum()
}

fn last_turn(messages: &[Message]) -> std::ops::Range<usize> {
    let end = messages.iter().rposition(Message::is_from_model).map_or(0, |last| last + 1);
    messages[..end].iter().rposition(|message| !message.is_from_model()).map_or(0, |before| before + 1)..end
}

/// Clients drop reasoning, join texts and respell arguments. So a turn counts by its calls' ids, or else by its words.
fn label(hasher: &mut Hasher, asked: &ChunkId, turn: &[Message]) -> i64 {
    let mut calls = turn.iter().filter_map(Message::call).peekable();
    if calls.peek().is_none() {
        hasher.field(Text::join(turn.iter().filter_map(Message::content), "").decode().trim());
    }
    calls.for_each(|call| _ = hasher.field(call.id.escaped()));
    u128::from_le_bytes(hasher.link(Some(asked))) as i64
}

/// It is no part of the record.
impl PartialEq for Recording {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Recording")
    }
}
