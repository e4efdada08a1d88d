//! The row in `nodes` that says that this node is alive. The runs of a node without one are interrupted.

use std::time::{Duration, Instant};

use toolgate_wire::Error;

use crate::db::{Database, Db};
use crate::health::MAX_SILENCE;
use crate::store::Shared;

const RENEW_EVERY: Duration = Duration::from_secs(1);
const RETRY_EVERY: Duration = Duration::from_millis(250);
const LEASE_SECONDS: i64 = 20;
/// After an outage every lease has run out. Wait this long before marking other nodes dead, so they can renew.
const GRACE: Duration = Duration::from_secs(8);

/// The database's clock, which all nodes share.
const NOW: &str = "CAST(extract(epoch FROM clock_timestamp()) AS BIGINT)";

/// For SQLite, where holding the directory's lock proves that every earlier process is dead.
pub(crate) fn take_over(db: &mut Db, node: i64) -> Result<(), Error> {
    db.script("DELETE FROM nodes")?;
    db.execute("INSERT INTO nodes (id, expires) VALUES (?1, 0)", &[node.into()]).map(drop)
}

/// Also reports the revision of the definitions and keys that the node serves.
pub(crate) fn renew(db: &mut Db, shared: &Shared, revision: i64) -> Result<(), Error> {
    let sql = format!(
        "INSERT INTO nodes (id, expires, revision, public_key) VALUES (?1, {NOW} + {LEASE_SECONDS}, ?2, ?3)
         ON CONFLICT (id) DO UPDATE SET expires = excluded.expires, revision = greatest(nodes.revision, excluded.revision)"
    );
    db.execute(&sql, &[shared.node.into(), revision.into(), shared.peers.public_key.as_bytes().into()]).map(drop)
}

/// Whether another node still serves an older revision. One that has stopped renewing takes no runs, and is ignored.
pub(crate) fn is_any_behind(db: &mut Db, node: i64, revision: i64) -> Result<bool, Error> {
    let is_renewing = format!("expires >= {NOW} + {LEASE_SECONDS} - {}", MAX_SILENCE.as_secs());
    let sql = format!("SELECT count(*) FROM nodes WHERE id <> ?1 AND revision < ?2 AND {is_renewing}");
    Ok(db.integer(&sql, &[node.into(), revision.into()])? > 0)
}

pub(crate) fn is_any_alive(db: &mut Db) -> Result<bool, Error> {
    Ok(db.integer(&format!("SELECT count(*) FROM nodes WHERE expires >= {NOW}"), &[])? > 0)
}

pub(crate) fn give_up(shared: &Shared) -> Result<(), Error> {
    shared.health.check()?;
    shared.database.write(|db| db.execute("DELETE FROM nodes WHERE id = ?1", &[shared.node.into()]).map(drop))
}

/// Nothing that the node is busy with may delay this. So it has a connection of its own, and touches no other table.
pub(crate) fn hold_until_closed(shared: &Shared, own: &Database) {
    let (heartbeat, mut held_since, mut pause) = (&shared.health.lease, Instant::now(), RENEW_EVERY);
    let note = |outcome| heartbeat.note("renew this gateway's lease", outcome);
    note(Ok(()));
    while shared.health.sleep(pause) {
        let renewed = own.write(|db| {
            renew(db, shared, shared.registry.snapshot().revision)?;
            if heartbeat.check().is_err() {
                held_since = Instant::now();
            }
            if held_since.elapsed() >= GRACE { end_lapsed(db) } else { Ok(()) }
        });
        pause = if renewed.is_ok() { RENEW_EVERY } else { RETRY_EVERY };
        note(renewed);
    }
}

/// It never waits: a row that is locked is being renewed, or ended by another node.
fn end_lapsed(db: &mut Db) -> Result<(), Error> {
    let lapsed = format!("SELECT id FROM nodes WHERE expires < {NOW} FOR UPDATE SKIP LOCKED");
    db.execute(&format!("DELETE FROM nodes WHERE id IN ({lapsed})"), &[]).map(drop)
}
