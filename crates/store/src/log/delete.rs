//! Deleting runs: on request, and by age and size. What they spent stays in the totals.

use toolgate_model::RunId;
use toolgate_wire::Error;

use super::entry::Facet;
use super::tombstones::{add_tombstones, label_of_run};
use super::write::{remove, resize};
use crate::audit::{self, AuditAction, AuditEntry, AuditKind};
use crate::db::Db;
use crate::time::{self, DAY};
use crate::usage::forget_customer;
use crate::{Editor, LogSettings, transcripts};

/// Small, because SQLite records no run while a batch is being deleted.
const BATCH: i64 = 256;
const BATCH_BYTES: i64 = 16 << 20;

const WITH_FACET: &str = "SELECT run_id FROM facets WHERE label = ?1";

impl Editor {
    /// Deletes the run's descendants too. Returns whether the run was there.
    pub async fn delete_run(&self, id: &str) -> Result<bool, Error> {
        let entry = AuditEntry::new(self.by.as_deref(), AuditAction::Delete, AuditKind::Run, id);
        let id = id.to_owned();
        self.with(move |shared| {
            let database = &shared.database;
            let was_there =
                !database.read(|db| db.query("SELECT id FROM runs WHERE id = ?1", &[(&id).into()]))?.is_empty();
            if was_there {
                database
                    .write(|db| add_tombstones(db, &[label_of_run(&id)]).and_then(|()| audit::add(db, &[entry])))?;
            }
            database.write(|db| delete_with_descendants(db, vec![id])).map(|_| was_there)
        })
        .await
    }

    /// Removes the customer from the usage sums too. Returns how many runs were deleted, descendants included.
    pub async fn delete_customer_runs(&self, customer_id: &str) -> Result<u64, Error> {
        let label = Facet::Customer(customer_id).label();
        // The entry leaves the customer's id out, since this is how a customer is forgotten.
        let entry = AuditEntry::new(self.by.as_deref(), AuditAction::Delete, AuditKind::Run, "all of one customer");
        // A customer who keeps starting runs must not keep this going.
        let started_before = RunId::floor(time::timestamp(time::now() + 2));
        self.with(move |shared| {
            let sql = format!("{WITH_FACET} AND run_id < ?2 ORDER BY run_id LIMIT {BATCH}");
            shared.database.write(|db| add_tombstones(db, &[label]).and_then(|()| audit::add(db, &[entry])))?;
            let mut deleted = 0;
            loop {
                let batch = shared.database.write(|db| {
                    let ids = db.texts(&sql, &[label.into(), (&started_before).into()])?;
                    (!ids.is_empty()).then(|| delete_with_descendants(db, ids)).transpose()
                });
                match batch? {
                    Some(count) => deleted += count,
                    None => break,
                }
            }
            shared.database.write(|db| forget_customer(db, &shared.registry.snapshot(), label)).map(|()| deleted)
        })
        .await
    }
}

fn delete_with_descendants(db: &mut Db, mut generation: Vec<String>) -> Result<u64, Error> {
    let (mut count, mut bytes, mut under_way, mut all) = (0, 0, Vec::new(), Vec::new());
    while !generation.is_empty() {
        let removed = remove(db, &generation)?;
        count += removed.rows.len() as u64;
        bytes += removed.bytes;
        under_way.extend(removed.under_way()?.iter().map(|id| label_of_run(id)));
        let children = db.each(WITH_FACET, generation.iter().map(|id| [label_of_run(id).into()]))?;
        all.append(&mut generation);
        generation = children.iter().flat_map(|found| &found.rows).map(|row| row.text(0)).collect::<Result<_, _>>()?;
    }
    resize(db, -bytes)?;
    transcripts::remove(db, &all)?;
    add_tombstones(db, &under_way).map(|()| count)
}

/// Deletes one batch of the oldest runs, if they are too old or the log is too large. Returns whether it did.
pub(crate) fn prune(db: &mut Db, settings: &LogSettings, now: i64) -> Result<bool, Error> {
    let expired = RunId::floor(time::timestamp(now - i64::from(settings.retention_days) * DAY));
    let excess = db.integer("SELECT bytes FROM log_size", &[])? - i64::try_from(settings.max_bytes).unwrap_or(i64::MAX);
    let before = if excess > 0 { super::list::AFTER_ALL_IDS } else { &expired };
    // A run that has steps waits, or can still be continued.
    let sql = "SELECT id, CAST(length(record) AS BIGINT) FROM runs WHERE id < ?1 AND node IS NULL
               AND NOT EXISTS (SELECT 1 FROM steps WHERE run_id = runs.id AND number = 0) ORDER BY id LIMIT ?2";
    let (mut ids, mut bytes) = (Vec::new(), 0);
    for row in db.query(sql, &[before.into(), BATCH.into()])? {
        let id = row.text(0)?;
        if bytes >= BATCH_BYTES || (id >= expired && bytes >= excess) {
            break;
        }
        ids.push(id);
        bytes += row.integer(1)?;
    }
    if ids.is_empty() {
        return Ok(false);
    }
    let removed = remove(db, &ids)?;
    resize(db, -removed.bytes)?;
    transcripts::remove(db, &ids).map(|()| true)
}
