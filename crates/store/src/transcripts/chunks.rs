//! Lists that are stored as chains of chunks, so that lists with the same start share it.

use std::collections::{BTreeMap, BTreeSet};

use toolgate_model::transcript::{Chain, ChunkId};
use toolgate_wire::Error;

use crate::db::{Db, Value, damaged};

/// A list's longest stored start is looked for this far from its end, and then this far, and so on.
const LOOK_BACK: [usize; 4] = [1, 4, 32, 256];
/// A long new stretch is also cut this far from its end. A client that edits its latest turns then still finds the rest.
const CUT_BACK: [usize; 2] = [128, 16];
/// SQLite starts a new page of 4 KiB for a row that does not fit the last, so rows of about that size can leave half of
/// the file empty. A body of up to [`MAX_PARTS`] parts is stored as rows of this size, with consecutive ids.
const PART_BYTES: usize = 448;
const MAX_PARTS: i64 = 32;

struct NewChunk {
    id: ChunkId,
    parent: Option<ChunkId>,
    start: usize,
    body: Vec<u8>,
}

/// Stores what is new in each list, and counts one more holder of its last chunk.
pub(super) fn hold(db: &mut Db, chains: &[&Chain]) -> Result<(), Error> {
    let mut holders = BTreeMap::<ChunkId, i64>::new();
    chains.iter().for_each(|chain| *holders.entry(chain.id()).or_default() += 1);
    // Most lists are stored already, and counting their holders shows which.
    let mut stored = count_holders(db, &holders)?;
    holders.retain(|id, _| !stored.contains(id));
    if holders.is_empty() {
        return Ok(());
    }
    for distance in LOOK_BACK.windows(2) {
        let ids = |chain: &Chain, from: usize, to: usize| {
            chain.ids.iter().rev().take(to).skip(from).copied().collect::<Vec<_>>()
        };
        let unplaced = chains.iter().filter(|chain| !ids(chain, 0, distance[0]).iter().any(|id| stored.contains(id)));
        let wanted: BTreeSet<_> = unplaced.flat_map(|chain| ids(chain, distance[0], distance[1])).collect();
        let found = db.each("SELECT start FROM chunks WHERE id = ?1", wanted.iter().map(|id| [id.into()]))?;
        stored.extend(wanted.iter().zip(found).filter(|(_, found)| !found.rows.is_empty()).map(|(id, _)| id));
    }

    let mut new = Vec::new();
    for chain in chains {
        let length = chain.ids.len();
        let mut start = chain.ids.iter().rposition(|id| stored.contains(id)).map_or(0, |last| last + 1);
        for back in CUT_BACK.into_iter().chain([0]) {
            if length - start > back + back / 2 {
                let (end, parent) = (length - back, start.checked_sub(1).map(|last| chain.ids[last]));
                parent.into_iter().for_each(|parent| *holders.entry(parent).or_default() += 1);
                stored.insert(chain.ids[end - 1]);
                new.push(NewChunk { id: chain.ids[end - 1], parent, start, body: chain.body(start..end) });
                start = end;
            }
        }
    }
    insert(db, &new, &mut holders)?;
    count_holders(db, &holders).map(drop)
}

/// Returns the ids that are stored.
fn count_holders(db: &mut Db, more: &BTreeMap<ChunkId, i64>) -> Result<BTreeSet<ChunkId>, Error> {
    let sql = "UPDATE chunks SET holders = holders + ?2 WHERE id = ?1";
    let updates = db.each(sql, more.iter().map(|(id, count)| [id.into(), (*count).into()]))?;
    Ok(more.keys().zip(updates).filter(|(_, update)| update.changed > 0).map(|(id, _)| *id).collect())
}

/// Takes the new chunks' counts out of `holders`.
fn insert(db: &mut Db, new: &[NewChunk], holders: &mut BTreeMap<ChunkId, i64>) -> Result<(), Error> {
    let size = |chunk: &NewChunk| chunk.body.len() as i64;
    let (count, bytes) = (new.len() as i64 * MAX_PARTS, new.iter().map(size).sum::<i64>());
    let sql =
        "UPDATE log_size SET bytes = bytes + ?1, last_chunk_body = last_chunk_body + ?2 RETURNING last_chunk_body";
    let first = db.integer(sql, &[bytes.into(), count.into()])? - count + 1;
    let numbered = || new.iter().zip((0..).map(|position: i64| first + position * MAX_PARTS));
    let rows = numbered().map(|(chunk, body)| {
        let numbers = [chunk.start as i64, holders.remove(&chunk.id).unwrap_or(0), body, size(chunk)];
        let [start, holders, body, bytes] = numbers.map(Value::Integer);
        [(&chunk.id).into(), chunk.parent.as_ref().into(), start, holders, body, bytes]
    });
    db.each("INSERT INTO chunks VALUES (?1, ?2, ?3, ?4, ?5, ?6)", rows)?;
    let bodies = numbered().flat_map(|(chunk, first)| {
        let length = chunk.body.len();
        let parts = chunk.body.chunks(if length > PART_BYTES * MAX_PARTS as usize { length } else { PART_BYTES });
        parts.zip(first..).map(|(part, id)| [Value::Integer(id), part.into()])
    });
    db.each("INSERT INTO chunk_bodies VALUES (?1, ?2)", bodies).map(drop)
}

/// Counts one holder less for each mention of a chunk, and deletes those that have none left. Returns the bytes freed.
pub(super) fn release(db: &mut Db, mut ids: Vec<ChunkId>) -> Result<i64, Error> {
    let (mut bodies, mut bytes) = (Vec::new(), 0);
    while !ids.is_empty() {
        let mut holders = BTreeMap::<ChunkId, i64>::new();
        ids.drain(..).for_each(|id| *holders.entry(id).or_default() -= 1);
        count_holders(db, &holders)?;
        let sql = "DELETE FROM chunks WHERE id = ?1 AND holders <= 0 RETURNING parent, body, bytes";
        for row in db.each(sql, holders.keys().map(|id| [id.into()]))?.iter().flat_map(|deletion| &deletion.rows) {
            ids.extend(row.optional_bytes(0)?.map(ChunkId::try_from).transpose().map_err(damaged)?);
            bodies.push(ids_of_parts(row.integer(1)?));
            bytes += row.integer(2)?;
        }
    }
    db.each("DELETE FROM chunk_bodies WHERE id >= ?1 AND id < ?2", bodies).map(|_| bytes)
}

fn ids_of_parts(first: i64) -> [Value<'static>; 2] {
    [first, first + MAX_PARTS].map(Value::Integer)
}

/// Appends the list that ends with this chunk, from the chunk that has the item `from`. Returns the position of the
/// first item that it appended, or `None` if the list has been deleted.
pub(super) fn read(db: &mut Db, last: &ChunkId, from: usize, out: &mut Vec<u8>) -> Result<Option<usize>, Error> {
    let sql = "WITH RECURSIVE chain (parent, start, body) AS (
                   SELECT parent, start, body FROM chunks WHERE id = ?1
                   UNION ALL SELECT c.parent, c.start, c.body FROM chain JOIN chunks c ON c.id = chain.parent
                   WHERE chain.start > ?2)
               SELECT start, body FROM chain ORDER BY start";
    let rows = db.query(sql, &[last.into(), (from as i64).into()])?;
    let ranges = rows.iter().map(|row| row.integer(1).map(ids_of_parts)).collect::<Result<Vec<_>, Error>>()?;
    for parts in db.each("SELECT body FROM chunk_bodies WHERE id >= ?1 AND id < ?2 ORDER BY id", ranges)? {
        if parts.rows.is_empty() {
            return Ok(None);
        }
        for part in &parts.rows {
            out.extend_from_slice(part.bytes(0)?);
        }
    }
    rows.first().map(|row| row.integer(0).map(|start| start as usize)).transpose()
}
