//! Idempotency keys: which run came first with each.

use toolgate_wire::Error;

use crate::Store;
use crate::db::Db;
use crate::digest::digest;
use crate::time::{self, DAY};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    Won,
    /// Another run has the key. `same_request` says whether its fingerprint was the same.
    Taken {
        run_id: String,
        same_request: bool,
    },
}

impl Store {
    /// Of all the runs that claim a key within 24 hours, on any node, one wins.
    pub async fn claim(
        &self,
        key_id: &str,
        idempotency_key: &str,
        fingerprint: [u8; 32],
        run_id: &str,
    ) -> Result<Claim, Error> {
        let (id, run_id) = (digest(&[key_id, idempotency_key]), run_id.to_owned());
        let (now, expires) = (self.shared().expiry_clock.now(), time::now() + DAY);
        self.write(move |db| {
            // Even when it changes nothing, this locks the row, so the holder is still there to be read.
            let won = db.execute(
                "INSERT INTO claims VALUES (?1, ?2, ?3, ?4) ON CONFLICT (id) DO UPDATE
                 SET fingerprint = excluded.fingerprint, run_id = excluded.run_id, expires = excluded.expires
                 WHERE claims.expires <= ?5",
                &[(&id).into(), (&fingerprint).into(), (&run_id).into(), expires.into(), now.into()],
            )?;
            if won == 1 {
                return Ok(Claim::Won);
            }
            let holder = db.row("SELECT run_id, fingerprint FROM claims WHERE id = ?1", &[(&id).into()])?;
            Ok(Claim::Taken { run_id: holder.text(0)?, same_request: holder.bytes(1)? == fingerprint })
        })
        .await
    }

    pub async fn release_claim(&self, key_id: &str, idempotency_key: &str) -> Result<(), Error> {
        let id = digest(&[key_id, idempotency_key]);
        self.write(move |db| db.execute("DELETE FROM claims WHERE id = ?1", &[(&id).into()]).map(drop)).await
    }
}

/// Deletes one batch of expired claims. Returns whether there were any.
pub(crate) fn expire(db: &mut Db, now: i64) -> Result<bool, Error> {
    let sql = "DELETE FROM claims WHERE expires <= ?1 AND id IN (SELECT id FROM claims WHERE expires <= ?1 LIMIT 500)";
    Ok(db.execute(sql, &[now.into()])? > 0)
}
