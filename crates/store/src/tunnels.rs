//! The lease that a listener holds on a tunnel's name. Calls never pass through this table.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use toolgate_wire::{Error, Reason};

use crate::Store;
use crate::db::Row;
use crate::time::timestamp;

/// A listener renews every two seconds.
const LEASE_MS: i64 = 6000;
const MAX_PER_KEY: i64 = 256;

/// A tunnel whose listener is connected.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OpenTunnel {
    pub name: String,
    pub key_id: String,
    /// The origin that the listener calls, as it reports it.
    pub target: String,
    #[schemars(with = "String")]
    pub opened_at: Timestamp,
}

pub enum TunnelLease {
    Held,
    /// Another listener has the name. `expires` changes whenever that listener renews its lease.
    Taken {
        expires: i64,
    },
}

impl Store {
    /// Takes the name for this listener, or renews its lease.
    pub async fn hold_tunnel(&self, key_id: &str, name: &str, listener: i64, to: &str) -> Result<TunnelLease, Error> {
        let (key_id, name, target, now) = (key_id.to_owned(), name.to_owned(), to.to_owned(), self.clock());
        self.write(move |db| {
            let row = [(&key_id).into(), (&name).into(), listener.into(), (&target).into()];
            let renew = format!(
                "UPDATE tunnels SET expires = {now} + {LEASE_MS} WHERE key_id = ?1 AND name = ?2 AND listener = ?3"
            );
            if db.execute(&renew, &row[..3])? > 0 {
                return Ok(TunnelLease::Held);
            }
            db.execute(&format!("DELETE FROM tunnels WHERE expires < {now}"), &[])?;
            if db.integer("SELECT count(*) FROM tunnels WHERE key_id = ?1", &row[..1])? >= MAX_PER_KEY {
                return Err(Error::new(Reason::LimitExceeded, format!("This key has {MAX_PER_KEY} tunnels open.")));
            }
            let take = format!(
                "INSERT INTO tunnels VALUES (?1, ?2, ?3, ?4, {now}, {now} + {LEASE_MS}) ON CONFLICT DO NOTHING"
            );
            db.execute(&take, &row)?;
            let holder = db.row("SELECT listener, expires FROM tunnels WHERE key_id = ?1 AND name = ?2", &row[..2])?;
            let expires = holder.integer(1)?;
            Ok(if holder.integer(0)? == listener { TunnelLease::Held } else { TunnelLease::Taken { expires } })
        })
        .await
    }

    pub async fn release_tunnel(&self, key_id: &str, name: &str, listener: i64) -> Result<(), Error> {
        let (key_id, name) = (key_id.to_owned(), name.to_owned());
        let sql = "DELETE FROM tunnels WHERE key_id = ?1 AND name = ?2 AND listener = ?3";
        self.write(move |db| db.execute(sql, &[(&key_id).into(), (&name).into(), listener.into()]).map(drop)).await
    }

    /// Whether this listener was the last to take the name.
    pub async fn holds_tunnel(&self, key_id: &str, name: &str, listener: i64) -> Result<bool, Error> {
        let (key_id, name) = (key_id.to_owned(), name.to_owned());
        let sql = "SELECT count(*) FROM tunnels WHERE key_id = ?1 AND name = ?2 AND listener = ?3";
        self.read(move |db| Ok(db.integer(sql, &[(&key_id).into(), (&name).into(), listener.into()])? > 0)).await
    }

    pub async fn tunnels(&self) -> Result<Vec<OpenTunnel>, Error> {
        let now = self.clock();
        let sql =
            format!("SELECT name, key_id, target, opened FROM tunnels WHERE expires >= {now} ORDER BY name, key_id");
        let tunnel = |row: &Row| {
            let opened_at = timestamp(row.integer(3)? / 1000);
            Ok(OpenTunnel { name: row.text(0)?, key_id: row.text(1)?, target: row.text(2)?, opened_at })
        };
        self.read(move |db| db.query(&sql, &[])?.iter().map(tunnel).collect()).await
    }

    /// SQL for the database's clock, in milliseconds. The nodes' own clocks may disagree.
    fn clock(&self) -> &'static str {
        match self.shared().database.is_shared() {
            true => "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)",
            false => "CAST(unixepoch('subsec') * 1000 AS BIGINT)",
        }
    }
}
