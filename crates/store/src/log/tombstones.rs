//! Keeps a deleted run deleted, even though it is under way and will be saved again.
//!
//! A deletion first commits a tombstone, and only then removes rows. The writer holds the tombstones in memory, and
//! leaves out the states that they cover. Both update the `log_size` row, which puts their commits in order: either the
//! writer learns of the tombstone before it commits, or the deletion finds the rows that it wrote.

use std::collections::HashMap;

use jiff::Timestamp;
use toolgate_model::RunId;
use toolgate_wire::Error;

use super::entry::{Entry, Facet};
use crate::db::Db;
use crate::time::DAY;

/// Far longer than a run stays in a node's memory.
const LIFETIME_MICROSECONDS: i64 = 7 * DAY * 1_000_000;

/// The label that stands for a run. Its children have it among their facets.
pub(super) fn label_of_run(id: &str) -> i64 {
    Facet::Parent(id).label()
}

pub(super) fn add_tombstones(db: &mut Db, labels: &[i64]) -> Result<(), Error> {
    let sql = "UPDATE log_size SET last_tombstone = last_tombstone + ?1 RETURNING last_tombstone";
    let (count, now) = (labels.len() as i64, Timestamp::now().as_microsecond());
    let first = db.integer(sql, &[count.into()])? - count + 1;
    let rows = labels.iter().zip(first..).map(|(label, serial)| [serial.into(), (*label).into(), now.into()]);
    db.each("INSERT INTO tombstones VALUES (?1, ?2, ?3)", rows).map(drop)
}

/// Checks only the oldest few.
pub(crate) fn expire_tombstones(db: &mut Db, now: i64) -> Result<(), Error> {
    let sql = "DELETE FROM tombstones
               WHERE deleted_at < ?1 AND serial IN (SELECT serial FROM tombstones ORDER BY serial LIMIT 256)";
    db.execute(sql, &[(now * 1_000_000 - LIFETIME_MICROSECONDS).into()]).map(drop)
}

/// The writer's copy of the table.
#[derive(Default)]
pub(super) struct Tombstones {
    /// The serial of the last one that was read.
    pub last: i64,
    /// In microseconds, by label.
    deleted_at: HashMap<i64, i64>,
}

impl Tombstones {
    /// Covers nothing, and never catches up.
    pub fn ignored() -> Self {
        Self { last: i64::MAX, ..Self::default() }
    }

    /// Whether the run, its parent or its customer has been deleted. A customer's later runs are recorded as usual.
    pub fn covers(&mut self, entry: &Entry) -> bool {
        if self.deleted_at.is_empty() {
            return false;
        }
        let (own, customer) = (label_of_run(&entry.id), entry.tally.customer.as_ref().map(|(label, _)| *label));
        let started_before = |time| Timestamp::from_microsecond(time).is_ok_and(|time| entry.id < RunId::floor(time));
        let mut labels = entry.facets.iter().map(|label| i64::from_be_bytes(*label)).chain([own]);
        let deleted_at = labels.find_map(|label| {
            self.deleted_at.get(&label).copied().filter(|time| Some(label) != customer || started_before(*time))
        });
        // This covers the children that it has yet to start.
        self.deleted_at.extend(deleted_at.map(|time| (own, time)));
        deleted_at.is_some()
    }

    pub fn covers_customer(&self, entry: &Entry) -> bool {
        entry.tally.customer.as_ref().is_some_and(|(label, _)| self.deleted_at.contains_key(label))
    }

    /// Reads the tombstones up to the serial `last`. Returns whether any was new.
    pub fn catch_up(&mut self, db: &mut Db, last: i64) -> Result<bool, Error> {
        if last <= self.last {
            return Ok(false);
        }
        if self.deleted_at.len() == self.deleted_at.capacity() {
            let expired = self.deleted_at.values().max().map_or(0, |newest| newest - LIFETIME_MICROSECONDS);
            self.deleted_at.retain(|_, time| *time >= expired);
        }
        let sql = "SELECT label, deleted_at FROM tombstones WHERE serial > ?1 ORDER BY serial";
        for row in db.query(sql, &[self.last.into()])? {
            self.deleted_at.insert(row.integer(0)?, row.integer(1)?);
        }
        self.last = last;
        Ok(true)
    }
}
