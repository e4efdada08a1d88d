//! Transcripts, which share what they have in common.
//!
//! Each write of a run adds at most one row to `transcripts`. That holds small pieces itself, and names the last chunk
//! of each large one. A chunk is deleted when nothing holds it any more.
//!
//! A transaction changes these tables only after it has updated `log_size`. That row's lock keeps a node from building
//! on a chunk while another deletes it.

mod chunks;
mod condensed;
mod read;

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use toolgate_model::transcript::{Chain, ChunkId, Content, HashSecret, Piece, Slot};
use toolgate_wire::Error;

pub(crate) use self::condensed::{condense, is_condensed, read_record};
use crate::db::{Db, damaged};
use crate::log::resize;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredContent<T> {
    /// A position in the row's `chunks`.
    Chunk(usize),
    Inline(T),
}

/// A row of `transcripts`, and the content behind the chunks that it names.
#[derive(Clone)]
pub(crate) struct TranscriptRow {
    written_at: i64,
    ids: Vec<ChunkId>,
    pieces: Vec<u8>,
    chains: Vec<Chain>,
}

impl TranscriptRow {
    /// `None` if there are no pieces.
    pub fn new<'a>(pieces: impl Iterator<Item = &'a Piece>) -> Result<Option<Self>, Error> {
        let (mut stored, mut chains) = (Vec::<(Slot, StoredContent<&str>)>::with_capacity(8), Vec::new());
        for Piece { slot, content } in pieces {
            stored.push(match content {
                Content::Inline(text) => (*slot, StoredContent::Inline(text.as_str())),
                Content::Shared(chain) => {
                    chains.push(chain.clone());
                    (*slot, StoredContent::Chunk(chains.len() - 1))
                }
            });
        }
        if stored.is_empty() {
            return Ok(None);
        }
        let mut pieces = Vec::with_capacity(1024);
        serde_json::to_writer(&mut pieces, &stored).map_err(damaged)?;
        let ids = chains.iter().map(Chain::id).collect();
        Ok(Some(Self { written_at: Timestamp::now().as_microsecond(), ids, pieces, chains }))
    }

    /// About what it keeps alive in memory.
    pub fn weight(&self) -> usize {
        self.pieces.capacity() + self.chains.iter().map(|chain| chain.bytes).sum::<usize>()
    }

    pub fn bytes(&self) -> i64 {
        self.pieces.len() as i64
    }
}

/// The first node to open the database chooses it.
pub(crate) fn hash_secret(db: &mut Db) -> Result<Arc<HashSecret>, Error> {
    let new: HashSecret = std::array::from_fn(|_| rand::random());
    let row =
        db.row("UPDATE log_size SET hash_secret = coalesce(hash_secret, ?1) RETURNING hash_secret", &[(&new).into()])?;
    row.bytes(0)?.try_into().map(Arc::new).map_err(damaged)
}

/// Doing it again changes nothing. The caller has counted each row's [bytes](TranscriptRow::bytes) in a [`resize`].
pub(crate) fn add(db: &mut Db, rows: &[(&String, &TranscriptRow)]) -> Result<(), Error> {
    let sql = "INSERT INTO transcripts VALUES (?1, ?2, ?3, ?4) ON CONFLICT (run_id, written_at) DO NOTHING";
    let values = rows
        .iter()
        .map(|&(id, row)| [id.into(), row.written_at.into(), row.ids.as_flattened().into(), (&row.pieces).into()]);
    let (mut chains, mut repeated) = (Vec::<&Chain>::new(), 0);
    for ((_, row), insert) in rows.iter().zip(db.each(sql, values)?) {
        if insert.changed > 0 { chains.extend(&row.chains) } else { repeated += row.bytes() }
    }
    if repeated > 0 {
        resize(db, -repeated)?;
    }
    chunks::hold(db, &chains)
}

/// Deletes the runs' transcripts, and whatever only they held. It must follow a [`resize`].
pub(crate) fn remove(db: &mut Db, run_ids: &[String]) -> Result<(), Error> {
    let sql = "DELETE FROM transcripts WHERE run_id = ?1 RETURNING chunks, CAST(length(pieces) AS BIGINT)";
    let (mut held, mut bytes) = (Vec::<ChunkId>::new(), 0);
    for row in db.each(sql, run_ids.iter().map(|id| [id.into()]))?.iter().flat_map(|deletion| &deletion.rows) {
        held.extend_from_slice(row.bytes(0)?.as_chunks().0);
        bytes += row.integer(1)?;
    }
    bytes += chunks::release(db, held)?;
    resize(db, -bytes).map(drop)
}
