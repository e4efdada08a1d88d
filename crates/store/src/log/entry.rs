//! One state of a run, ready to be written. It shares nothing with the request, whose buffer can then be freed.

use toolgate_model::{Offset, OriginSource, Run};
use toolgate_wire::Error;

use super::RunSummary;
use super::content::without_content;
use super::segment::{Segment, abridged};
use crate::db::damaged;
use crate::digest::{customer_label, label};
use crate::transcripts::{TranscriptRow, condense};
use crate::usage::Tally;

/// Lists read a record of up to this size whole. A larger one gets a summary beside it.
const MAX_LISTED_BYTES: usize = 8 << 10;
/// Both databases refuse a value of 1 GB, and a record that could never be written would block all behind it.
const MAX_RECORD_BYTES: usize = 128 << 20;

#[derive(Clone)]
pub(crate) struct Entry {
    pub id: String,
    pub tally: Tally,
    pub facets: Vec<[u8; 8]>,
    pub summary: Option<Vec<u8>>,
    pub record: Vec<u8>,
    /// The record needs the run's segments. One that does not replaces them.
    pub is_abridged: bool,
    /// A new segment, with its number.
    pub segment: Option<(i64, Vec<u8>)>,
    /// What this state adds to the run's transcript.
    pub transcript: Option<TranscriptRow>,
    /// The facet of the run that this one continues, unless its conversation is known.
    pub continues: Option<i64>,
}

impl Entry {
    pub fn new(run: &Run, record_content: bool) -> Result<Self, Error> {
        if !record_content {
            return Self::of(&without_content(run, "`record_content` is off"));
        }
        match Self::of(run)? {
            whole if whole.record.len() <= MAX_RECORD_BYTES => Ok(whole),
            _ => Self::of(&without_content(run, "together they took more than 128 MiB")),
        }
    }

    /// Leaves out what earlier states have put in segments.
    pub fn of_progress(run: &Run, offset: &mut Offset, record_content: bool) -> Result<Self, Error> {
        let segment = record_content.then(|| Segment::next(run, offset)).flatten();
        if offset.segments > 0 {
            let write = |segment: Segment| serde_json::to_vec(&segment).map(|body| (segment.number.into(), body));
            let segment = segment.map(write).transpose().map_err(damaged)?;
            let entry = Self { is_abridged: true, segment, ..Self::of(&abridged(run, *offset))? };
            if entry.weight() <= MAX_RECORD_BYTES {
                return Ok(entry);
            }
            *offset = Offset::default();
        }
        Self::new(run, record_content)
    }

    fn of(run: &Run) -> Result<Self, Error> {
        let recorder = run.recording.0.as_deref();
        let ended = recorder.filter(|_| run.status.has_ended());
        let (record, reply) = match ended.map(|recorder| condense(run, recorder)).transpose()?.flatten() {
            Some(condensed) => condensed,
            None => {
                let mut record = Vec::with_capacity(2048 * (1 + run.tool_calls.len()));
                serde_json::to_writer(&mut record, run).map_err(damaged)?;
                (record, None)
            }
        };
        let transcript = TranscriptRow::new(recorder.iter().flat_map(|recorder| &recorder.unsaved).chain(&reply))?;
        let summarize = || serde_json::to_vec(&RunSummary::from(run)).map_err(damaged);
        let summary = (record.len() > MAX_LISTED_BYTES).then(summarize).transpose()?;
        let (id, tally, mut facets) = (run.id.clone(), Tally::of(run), facets(run));
        // No caller continues a child run.
        let ending = ended.filter(|_| run.parent_run_id.is_none()).and_then(|recorder| recorder.ending(&run.messages));
        facets.extend(ending.map(i64::to_be_bytes));
        let continues = recorder.and_then(|recorder| recorder.continues).filter(|_| run.conversation_id.is_none());
        Ok(Self { id, tally, facets, summary, record, is_abridged: false, segment: None, transcript, continues })
    }

    /// About what it takes in memory.
    pub fn weight(&self) -> usize {
        let summary = self.summary.as_ref().map_or(0, Vec::capacity);
        let segment = self.segment.as_ref().map_or(0, |(_, body)| body.capacity());
        let transcript = self.transcript.as_ref().map_or(0, TranscriptRow::weight);
        size_of::<Self>() + self.record.capacity() + summary + segment + transcript + self.facets.as_flattened().len()
    }
}

#[derive(Clone, Copy)]
pub(super) enum Facet<'a> {
    /// A replay has this too, so that it is deleted with the run that it quotes.
    Parent(&'a str),
    Replay,
    Conversation(&'a str),
    Customer(&'a str),
    Tag(&'a str),
    Tool(&'a str),
    Source(OriginSource),
}

impl Facet<'_> {
    pub fn label(self) -> i64 {
        match self {
            Self::Parent(id) => label(&["parent", id]),
            Self::Replay => label(&["replay"]),
            Self::Conversation(id) => label(&["conversation", id]),
            Self::Customer(id) => customer_label(id),
            Self::Tag(tag) => label(&["tag", tag]),
            Self::Tool(name) => label(&["tool", name]),
            Self::Source(source) => label(&["source", source.as_str()]),
        }
    }
}

fn facets(run: &Run) -> Vec<[u8; 8]> {
    let mut labels = Vec::new();
    let mut add = |facet: Facet<'_>| labels.push(facet.label().to_be_bytes());
    run.parent_run_id.iter().for_each(|id| add(Facet::Parent(id)));
    run.replay_of.iter().flat_map(|id| [Facet::Parent(id), Facet::Replay]).for_each(&mut add);
    run.conversation_id.iter().for_each(|id| add(Facet::Conversation(id)));
    run.customer_id.iter().for_each(|id| add(Facet::Customer(id)));
    run.tags.iter().for_each(|tag| add(Facet::Tag(tag)));
    // A label is a digest, and a run mostly calls the same tool at the same origin again.
    for (position, call) in run.tool_calls.iter().enumerate() {
        let before = run.tool_calls[..position].last();
        if before.is_none_or(|before| before.name != call.name) {
            add(Facet::Tool(&call.name.decode()));
        }
        if before.is_none_or(|before| before.origin_source != call.origin_source) {
            call.origin_source.into_iter().map(Facet::Source).for_each(&mut add);
        }
    }
    labels.sort_unstable();
    labels.dedup();
    labels
}
