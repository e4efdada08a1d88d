//! Puts a transcript together again.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use toolgate_model::Run;
use toolgate_model::transcript::{ChunkId, Slot, Transcript};
use toolgate_wire::{Error, Message, Reason};

use super::{StoredContent, chunks};
use crate::Store;
use crate::db::{Db, damaged, from_json};

enum Stored {
    Chunk(ChunkId),
    Inline(String),
}

/// The pieces of one run.
pub(super) struct Slots(BTreeMap<Slot, Vec<Stored>>);

impl Slots {
    /// If a run was taken up again from an earlier state, its later write of a slot counts.
    pub fn read(db: &mut Db, run_id: &str) -> Result<Self, Error> {
        let mut all = BTreeMap::new();
        for row in
            db.query("SELECT chunks, pieces FROM transcripts WHERE run_id = ?1 ORDER BY written_at", &[run_id.into()])?
        {
            let (ids, mut written) = (row.bytes(0)?.as_chunks().0, BTreeMap::<_, Vec<_>>::new());
            for (slot, content) in row.json::<Vec<(Slot, StoredContent<String>)>>(1)? {
                written.entry(slot).or_default().push(match content {
                    StoredContent::Chunk(position) => Stored::Chunk(*ids.get(position).ok_or_else(gone)?),
                    StoredContent::Inline(text) => Stored::Inline(text),
                });
            }
            all.append(&mut written);
        }
        Ok(Self(all))
    }

    pub fn has(&self, slot: Slot) -> bool {
        self.0.contains_key(&slot)
    }

    /// The slot's values, without the first `from`.
    pub fn values<T: DeserializeOwned>(&self, db: &mut Db, slot: Slot, from: usize) -> Result<Vec<T>, Error> {
        let (start, lines) = self.bytes(db, slot, from)?;
        lines.split_inclusive(|byte| *byte == b'\n').skip(from.saturating_sub(start)).map(from_json).collect()
    }

    fn bytes(&self, db: &mut Db, slot: Slot, from: usize) -> Result<(usize, Vec<u8>), Error> {
        let (mut start, mut bytes) = (0, Vec::new());
        for piece in self.0.get(&slot).into_iter().flatten() {
            match piece {
                Stored::Chunk(last) => start = chunks::read(db, last, from, &mut bytes)?.ok_or_else(gone)?,
                Stored::Inline(text) => bytes.extend_from_slice(text.as_bytes()),
            }
        }
        Ok((start, bytes))
    }

    /// `record` is the transcript as far as the run's record tells it.
    fn transcript(&self, db: &mut Db, record: Transcript) -> Result<Transcript, Error> {
        let Some(options) = self.values(db, Slot::Options, 0)?.pop() else { return Ok(record) };
        let messages = match self.has(Slot::Messages) {
            true => [self.values::<Message>(db, Slot::Template, 0)?, self.values(db, Slot::Messages, 0)?].concat(),
            false => record.messages,
        };
        let mut added_tools = Vec::new();
        for &slot in self.0.keys() {
            if let Slot::AddedTools(round) = slot {
                added_tools.extend(self.values(db, slot, 0)?.into_iter().map(|tool| (round, tool)));
            }
        }
        Ok(Transcript {
            added_tools,
            system: self.values(db, Slot::System, 0)?,
            messages,
            tools: self.values(db, Slot::Tools, 0)?,
            response_schema: self.values(db, Slot::Schema, 0)?.pop(),
            options,
            is_partial: false,
        })
    }
}

fn gone() -> Error {
    Error::new(Reason::NotFound, "The run was deleted while it was being read.")
}

impl Store {
    pub async fn transcript(&self, run: &Run) -> Result<Transcript, Error> {
        let (id, record) = (run.id.clone(), Transcript::partial(run));
        self.read(move |db| Slots::read(db, &id)?.transcript(db, record)).await
    }

    /// The body of the request behind `run.responses[attempt]`. A note stands in the place of each file.
    pub async fn provider_request(&self, run: &Run, attempt: usize) -> Result<String, Error> {
        let missing = |why: &str| Error::new(Reason::NotFound, format!("`responses[{attempt}]` of {} {why}.", run.id));
        match run.responses.get(attempt) {
            None => return Err(missing(&format!("does not exist. It has {}, counted from 0", run.responses.len()))),
            Some(attempt) if attempt.provider == "builtin" => {
                return Err(missing("was answered by the gateway itself"));
            }
            Some(_) => {}
        }
        let (id, record) = (run.id.clone(), Transcript::partial(run));
        let found = self.read(move |db| {
            let slots = Slots::read(db, &id)?;
            let request = slots.0.range(Slot::Request(0)..=Slot::Request(attempt as u32)).next_back();
            let Some((slot, _)) = request else { return Ok(None) };
            Ok(Some((slots.bytes(db, *slot, 0)?.1, slots.transcript(db, record)?)))
        });
        let (skeleton, transcript) = found.await?.ok_or_else(|| missing("has no recorded request"))?;
        if skeleton.is_empty() {
            return Err(missing(
                "was not kept, because its request held a file or credentials that the log may not have",
            ));
        }
        let body = transcript.request(run, str::from_utf8(&skeleton).map_err(damaged)?);
        body.ok_or_else(|| missing("has a request that names messages which the record does not have"))
    }
}
