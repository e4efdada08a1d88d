//! Putting runs into the tables and taking them out, with all that hangs on them kept in step.

use toolgate_model::{Run, Status};
use toolgate_wire::{Error, Reason};

use super::Entry;
use super::tombstones::Tombstones;
use crate::db::{Db, Row, Value, unavailable};
use crate::families::IS_IN_THE_BACKGROUND;
use crate::store::Shared;
use crate::usage::{KnownLabels, Rollup, Tally};
use crate::{budgets, families, transcripts};

const INSERT: &str = "INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (id) DO NOTHING";

/// Writes each run's last state over any stored one. Doing it again changes nothing, so it is safe to retry.
///
/// Of a deleted run only the usage is written. If one was deleted meanwhile this fails, and `tombstones` has moved on.
/// `other_bytes` is what else the transaction has added to the log.
pub(super) fn save<'a>(
    db: &mut Db,
    shared: &Shared,
    states: impl DoubleEndedIterator<Item = &'a Entry> + Clone,
    known: &mut KnownLabels,
    tombstones: &mut Tombstones,
    other_bytes: i64,
) -> Result<(), Error> {
    let mut entries: Vec<_> = states.clone().rev().collect();
    entries.sort_by_key(|entry| &entry.id);
    entries.dedup_by_key(|entry| &entry.id);
    let deleted: Vec<_> = entries.extract_if(.., |entry| tombstones.covers(entry)).collect();

    let row = |entry: &&'a Entry| -> [Value<'a>; 6] {
        let Entry { id, tally, facets, summary, record, .. } = entry;
        let (series, node) = (tally.series.id, tally.is_pending().then_some(shared.node));
        [id.into(), series.into(), node.into(), facets.as_flattened().into(), summary.as_ref().into(), record.into()]
    };
    // Most runs are saved once, so the insert is tried first.
    let inserted = db.each(INSERT, entries.iter().map(row))?;
    let again: Vec<_> =
        entries.iter().zip(inserted).filter(|(_, insert)| insert.changed == 0).map(|pair| *pair.0).collect();
    let replaced = remove_records(db, again.iter().map(|entry| &entry.id), "CASE WHEN node IS NULL THEN record END")?;
    db.each(INSERT, again.iter().map(row))?;
    let superseded = remove_segments(db, again.iter().filter(|entry| !entry.is_abridged).map(|entry| &entry.id))?;
    let stays_abridged = |id| entries.binary_search_by_key(&id, |it| &it.id).is_ok_and(|at| entries[at].is_abridged);
    let is_kept = |state: &&Entry| entries.binary_search_by_key(&&state.id, |it| &it.id).is_ok();
    let transcribed = states.clone().filter(is_kept).filter_map(|state| Some((&state.id, state.transcript.as_ref()?)));
    let transcribed: Vec<_> = transcribed.collect();
    let added = add_segments(db, states.filter(|state| state.is_abridged && stays_abridged(&state.id)))?;
    let facets = entries.iter().flat_map(|entry| {
        let row =
            |label: &[u8; 8]| [i64::from_be_bytes(*label).into(), (&entry.id).into(), entry.tally.series.id.into()];
        entry.facets.iter().map(row)
    });
    db.each("INSERT INTO facets VALUES (?1, ?2, ?3) ON CONFLICT (label, run_id) DO NOTHING", facets)?;

    // A state that had been counted, such as `Interrupted` from a node that was alive after all, is taken back.
    let counted = replaced.rows.iter().filter_map(|row| row.optional_json::<Run>(EXTRA).ok().flatten());
    let counted: Vec<_> = counted.map(|run| Tally::of(&run)).collect();
    let snapshot = shared.registry.snapshot();
    let mut rollup = Rollup::new(&snapshot);
    counted.iter().for_each(|tally| rollup.add(tally, -1));
    entries.iter().for_each(|entry| rollup.add(&entry.tally, 1));
    for entry in &deleted {
        match tombstones.covers_customer(entry) {
            true => rollup.add_without_customer(&entry.tally),
            false => rollup.add(&entry.tally, 1),
        }
    }
    budgets::settle(db, &snapshot, &entries)?;
    budgets::settle(db, &snapshot, &deleted)?;
    rollup.write(db, known)?;
    let records = entries.iter().map(|entry| entry.record.len() as i64);
    let written: i64 = records.chain(transcribed.iter().map(|(_, row)| row.bytes())).sum();
    let last_tombstone = resize(db, written + added + other_bytes - replaced.bytes - superseded)?;
    if tombstones.catch_up(db, last_tombstone)? && entries.iter().any(|entry| tombstones.covers(entry)) {
        return Err(unavailable("a run was deleted while it was being saved"));
    }
    transcripts::add(db, &transcribed)
}

/// Where [`Removed::rows`] have the expression that was asked for.
const EXTRA: usize = 3;

pub(super) struct Removed {
    pub rows: Vec<Row>,
    pub bytes: i64,
}

impl Removed {
    /// The ids of the runs that had not ended, among those that [`remove`] removed.
    pub fn under_way(&self) -> Result<Vec<String>, Error> {
        self.rows.iter().filter(|row| row.0[EXTRA] != Value::Null).map(|row| row.text(0)).collect()
    }
}

/// Deletes runs. The caller owes a [`resize`], and then the removal of their transcripts.
pub(super) fn remove(db: &mut Db, ids: &[String]) -> Result<Removed, Error> {
    let events = families::delete_with_runs(db, ids)?;
    let Removed { rows, bytes } = remove_records(db, ids.iter(), "node")?;
    Ok(Removed { rows, bytes: bytes + events + remove_segments(db, ids.iter())? })
}

/// With their facets, but not their segments.
fn remove_records<'a>(db: &mut Db, ids: impl Iterator<Item = &'a String>, extra: &str) -> Result<Removed, Error> {
    let sql = format!("DELETE FROM runs WHERE id = ?1 RETURNING id, facets, CAST(length(record) AS BIGINT), {extra}");
    let rows: Vec<_> = db.each(&sql, ids.map(|id| [id.into()]))?.into_iter().flat_map(|outcome| outcome.rows).collect();
    let (mut facets, mut bytes) = (Vec::new(), 0);
    for row in &rows {
        let (id, labels) = (row.bytes(0)?, row.bytes(1)?.as_chunks().0);
        facets.extend(labels.iter().map(|label| [i64::from_be_bytes(*label).into(), id.into()]));
        bytes += row.integer(2)?;
    }
    db.each("DELETE FROM facets WHERE label = ?1 AND run_id = ?2", facets)?;
    Ok(Removed { rows, bytes })
}

/// Returns the bytes that were added.
fn add_segments<'a>(db: &mut Db, states: impl Iterator<Item = &'a Entry>) -> Result<i64, Error> {
    let sql = "INSERT INTO chapters VALUES (?1, ?2, ?3, ?4) ON CONFLICT (run_id, number) DO NOTHING";
    let new: Vec<_> = states.filter_map(|state| Some((&state.id, state.segment.as_ref()?))).collect();
    let size = |body: &Vec<u8>| body.len() as i64;
    let rows = new.iter().map(|&(id, (number, body))| [id.into(), (*number).into(), size(body).into(), body.into()]);
    let inserts = db.each(sql, rows)?;
    Ok(new.iter().zip(inserts).filter(|(_, insert)| insert.changed > 0).map(|((_, (_, body)), _)| size(body)).sum())
}

/// Returns the bytes that were freed.
fn remove_segments<'a>(db: &mut Db, ids: impl Iterator<Item = &'a String>) -> Result<i64, Error> {
    let removed = db.each("DELETE FROM chapters WHERE run_id = ?1 RETURNING bytes", ids.map(|id| [id.into()]))?;
    removed.iter().flat_map(|outcome| &outcome.rows).map(|row| row.integer(0)).sum()
}

/// Every node writes this row, so it comes last in a transaction, to be held for the least time.
/// Returns the serial of the last tombstone.
pub(crate) fn resize(db: &mut Db, bytes: i64) -> Result<i64, Error> {
    db.integer("UPDATE log_size SET bytes = bytes + ?1 RETURNING last_tombstone", &[bytes.into()])
}

/// Ends a few of the runs whose node is gone. Returns whether there were any.
pub(crate) fn interrupt_orphans(db: &mut Db, shared: &Shared) -> Result<bool, Error> {
    let is_orphan = format!("node IS NOT NULL AND node NOT IN (SELECT id FROM nodes) AND NOT {IS_IN_THE_BACKGROUND}");
    let ids = db.texts(&format!("SELECT id FROM runs WHERE {is_orphan} ORDER BY node LIMIT 32"), &[])?;
    // The update locks each row, and passes over one that has been saved or deleted since.
    let take = format!("UPDATE runs SET node = ?2 WHERE id = ?1 AND {is_orphan} RETURNING record");
    let taken = db.each(&take, ids.iter().map(|id| [id.into(), shared.node.into()]))?;
    let mut entries = Vec::new();
    for row in taken.into_iter().flat_map(|outcome| outcome.rows) {
        match row.json::<Run>(0) {
            Ok(run) => entries.push(interrupted(run)?),
            Err(error) => tracing::warn!(%error, "a dead node's run stays pending"),
        }
    }
    if !entries.is_empty() {
        // These runs have rows, so a deletion that is under way will still find them.
        save(db, shared, entries.iter(), &mut KnownLabels::default(), &mut Tombstones::ignored(), 0)?;
    }
    Ok(!entries.is_empty())
}

/// Its segments stay, for a node that was only cut off will add to them.
fn interrupted(run: Run) -> Result<Entry, Error> {
    let message = "The gateway stopped before the run ended. A call with no result may or may not have taken effect.";
    let run = Run {
        status: Status::Interrupted,
        error: Some(Error::new(Reason::Interrupted, message)),
        waiting_for: Vec::new(),
        ..run
    };
    Ok(Entry { is_abridged: true, ..Entry::new(&run, true)? })
}
