//! Copies of an SQLite installation: into a backup file, and into PostgreSQL.

use std::path::{Path, PathBuf};
use std::{fs, io};

use secrecy::{ExposeSecret, SecretString};
use tempfile::NamedTempFile;
use toolgate_wire::Error;

use crate::db::{self, Database, Db, Row, Sqlite};
use crate::directory::{DATABASE_FILE, Directory};
use crate::registry::Registry;
use crate::store::blocking;
use crate::{OpenError, Store};

/// All but those that describe running processes.
const TABLES: &[&str] = &[
    "families",
    "steps",
    "waits",
    "events",
    "audit",
    "documents",
    "series",
    "customers",
    "runs",
    "chapters",
    "facets",
    "transcripts",
    "chunks",
    "chunk_bodies",
    "rollups",
    "claims",
    "log_size",
    "tombstones",
];
const BATCH: usize = 1000;
const BATCH_BYTES: usize = 8 << 20;

impl Store {
    /// Writes a consistent copy of the database in `data_dir` to a new file, while a gateway may be using it.
    /// The secret key is not in the copy.
    pub async fn backup(data_dir: &Path, file: &Path) -> Result<(), OpenError> {
        let (source, file) = (existing_database(data_dir)?, std::path::absolute(file).map_err(OpenError::at(file))?);
        blocking(move || {
            if file.exists() {
                return Err(OpenError::at(&file)(io::Error::other("it already exists. Name a new file")));
            }
            // The backup gets its name only when it is whole.
            let partial = NamedTempFile::new_in(file.parent().unwrap_or(&file)).map_err(OpenError::at(&file))?;
            Sqlite::open(&source)?.copy_into(partial.path())?;
            let kept = partial.as_file().sync_all().and_then(|()| Ok(partial.persist_noclobber(&file)?));
            kept.map(drop).map_err(OpenError::at(&file))
        })
        .await
    }

    /// Copies everything in `data_dir`, whose gateway must be stopped, into an empty PostgreSQL database, in one
    /// transaction. Returns the number of runs. Secrets stay encrypted, so the copy needs the same secret key.
    pub async fn copy_to(data_dir: &Path, database_url: &SecretString) -> Result<u64, OpenError> {
        let (path, data_dir) = (existing_database(data_dir)?, data_dir.to_owned());
        let target = Database::postgres(database_url.expose_secret())?;
        blocking(move || {
            let _lock = Directory::lock(&data_dir)?;
            db::migrate(&Database::sqlite(path.clone()))?;
            db::migrate(&target)?;
            let source = Sqlite::open(&path)?;
            target.write(|db| {
                Registry::lock(db)?;
                if !Registry::is_new(db)? {
                    return Err(OpenError::NotEmpty);
                }
                db.script("DELETE FROM log_size")?;
                let mut runs = 0;
                for &table in TABLES {
                    let rows = copy_table(&source, db, table)?;
                    runs += if table == "runs" { rows } else { 0 };
                }
                Ok(runs)
            })
        })
        .await
    }
}

pub(crate) fn existing_database(data_dir: &Path) -> Result<PathBuf, OpenError> {
    let path = data_dir.join(DATABASE_FILE);
    fs::metadata(&path).map_err(OpenError::at(&path))?;
    Ok(path)
}

fn copy_table(source: &Sqlite, target: &mut Db, table: &str) -> Result<u64, Error> {
    let (mut batch, mut bytes, mut count) = (Vec::new(), 0, 0);
    source.scan(table, |row| {
        bytes += row.size();
        count += 1;
        batch.push(row);
        if batch.len() == BATCH || bytes >= BATCH_BYTES {
            bytes = 0;
            insert(target, table, &std::mem::take(&mut batch))?;
        }
        Ok(())
    })?;
    insert(target, table, &batch).map(|()| count)
}

fn insert(db: &mut Db, table: &str, rows: &[Row]) -> Result<(), Error> {
    let places = db::placeholders(rows.first().map_or(0, |row| row.0.len()));
    db.each(&format!("INSERT INTO {table} VALUES ({places})"), rows.iter().map(|row| &row.0)).map(drop)
}
