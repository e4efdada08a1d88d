//! Brings a database to the format that this binary knows.

use super::{Database, Db};
use crate::OpenError;

/// Format version N is what the first N of these make. They are written for SQLite; a released one never changes.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/001.sql"),
    include_str!("migrations/002.sql"),
    include_str!("migrations/003.sql"),
    include_str!("migrations/004.sql"),
    include_str!("migrations/005.sql"),
    include_str!("migrations/006.sql"),
    include_str!("migrations/007.sql"),
];

/// "toolgate" in ASCII.
const MIGRATION_LOCK: i64 = 0x746f_6f6c_6761_7465;

pub(crate) fn migrate(database: &Database) -> Result<(), OpenError> {
    database.write(|db| {
        if database.is_shared() {
            db.script(&format!("SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"))?;
        }
        db.script("CREATE TABLE IF NOT EXISTS toolgate_format (version BIGINT NOT NULL PRIMARY KEY)")?;
        let found = version(db)?;
        for (version, script) in (1..).zip(MIGRATIONS).filter(|(version, _)| *version > found) {
            match database.is_shared() {
                true => db.script(&script.replace(" BLOB", " BYTEA").replace(" WITHOUT ROWID", ""))?,
                false => db.script(script)?,
            }
            db.execute("INSERT INTO toolgate_format VALUES (?1)", &[version.into()])?;
        }
        Ok(())
    })
}

fn version(db: &mut Db) -> Result<i64, OpenError> {
    let found = db.integer("SELECT coalesce(max(version), 0) FROM toolgate_format", &[])?;
    let known = MIGRATIONS.len() as i64;
    if found > known { Err(OpenError::Newer { found, known }) } else { Ok(found) }
}
