//! Idempotency keys: which run came first with each.

use toolgate_wire::Error;

use crate::Store;
use crate::db::Db;
use crate::digest::digest;
use crate::time::{self, DAY};

/// A run that is alive has a record long before this.
const RECORDED_WITHIN_SECONDS: i64 = 60;

/// A run that wants an idempotency key.
#[derive(Clone)]
pub struct Claimant {
    id: [u8; 32],
    fingerprint: [u8; 32],
    run_id: String,
}

impl Claimant {
    pub fn new(key_id: &str, idempotency_key: &str, fingerprint: [u8; 32], run_id: &str) -> Self {
        Self { id: digest(&[key_id, idempotency_key]), fingerprint, run_id: run_id.to_owned() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    Won,
    /// Another run has the key.
    Taken {
        run_id: String,
        /// Its fingerprint was the same.
        same_request: bool,
        /// If that run has no record, it never will have, and it placed no call.
        is_abandoned: bool,
    },
}

impl Store {
    /// Of all the runs that claim a key within 24 hours, on any node, one wins. A claim that names the run that it
    /// `replaces` takes the key from that run.
    pub async fn claim(&self, claimant: &Claimant, replaces: Option<&str>) -> Result<Claim, Error> {
        let (Claimant { id, fingerprint, run_id }, replaces) = (claimant.clone(), replaces.map(str::to_owned));
        let (now, expires, node) = (self.shared().expiry_clock.now(), time::now() + DAY, self.shared().node);
        self.write(move |db| {
            // Even when it changes nothing, this locks the row, so the holder is still there to be read.
            let won = db.execute(
                "INSERT INTO claims VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (id) DO UPDATE
                 SET fingerprint = ?2, run_id = ?3, expires = ?4, node = ?5
                 WHERE claims.expires <= ?6 OR claims.run_id = ?7",
                &[
                    (&id).into(),
                    (&fingerprint).into(),
                    (&run_id).into(),
                    expires.into(),
                    node.into(),
                    now.into(),
                    replaces.as_ref().into(),
                ],
            )?;
            if won == 1 {
                return Ok(Claim::Won);
            }
            let sql = "SELECT c.run_id, c.fingerprint, c.node, n.id, c.expires FROM claims c
                       LEFT JOIN nodes n ON n.id = c.node WHERE c.id = ?1";
            let holder = db.row(sql, &[(&id).into()])?;
            let is_late = holder.integer(4)? - DAY + RECORDED_WITHIN_SECONDS < now;
            let is_abandoned =
                holder.optional_integer(2)?.is_some() && (holder.optional_integer(3)?.is_none() || is_late);
            Ok(Claim::Taken { run_id: holder.text(0)?, same_request: holder.bytes(1)? == fingerprint, is_abandoned })
        })
        .await
    }

    /// The claim will never count as abandoned.
    pub async fn settle_claim(&self, claimant: &Claimant) -> Result<(), Error> {
        let (Claimant { id, run_id, .. }, sql) =
            (claimant.clone(), "UPDATE claims SET node = NULL WHERE id = ?1 AND run_id = ?2");
        self.write(move |db| db.execute(sql, &[(&id).into(), (&run_id).into()]).map(drop)).await
    }
}

/// Deletes one batch of expired claims. Returns whether there were any.
pub(crate) fn expire(db: &mut Db, now: i64) -> Result<bool, Error> {
    let sql = "DELETE FROM claims WHERE expires <= ?1 AND id IN (SELECT id FROM claims WHERE expires <= ?1 LIMIT 500)";
    Ok(db.execute(sql, &[now.into()])? > 0)
}
