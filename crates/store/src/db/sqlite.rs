//! The SQLite connection.

use std::path::Path;

use rusqlite::types::{Assign, ValueRef};
use rusqlite::{OpenFlags, ToSql, params_from_iter};
use toolgate_wire::Error;

use super::value::wrong_type;
use super::{CACHED_STATEMENTS, Connection, Execution, Row, Value, unavailable};

/// In WAL mode, `NORMAL` makes a commit survive the death of the process without waiting for the disk.
const SETTINGS: &str = "
    PRAGMA busy_timeout = 5000;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA wal_autocheckpoint = 4096;
    PRAGMA journal_size_limit = 33554432;
    PRAGMA temp_store = MEMORY;";

pub(crate) struct Sqlite(rusqlite::Connection);

impl Sqlite {
    /// The file must exist.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = rusqlite::Connection::open_with_flags(path, flags).map_err(unavailable)?;
        connection.execute_batch(SETTINGS).map_err(unavailable)?;
        connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        Ok(Self(connection))
    }

    /// Writes a consistent copy into an empty file, without holding up writers.
    pub fn copy_into(&self, file: &Path) -> Result<(), Error> {
        let name = ValueRef::Text(file.as_os_str().as_encoded_bytes());
        self.0.execute("VACUUM INTO ?1", [name]).map(drop).map_err(unavailable)
    }

    /// Visits a table's rows without holding them all.
    pub fn scan(&self, table: &str, mut visit: impl FnMut(Row) -> Result<(), Error>) -> Result<(), Error> {
        let mut statement = self.0.prepare(&format!("SELECT * FROM {table}")).map_err(unavailable)?;
        statement
            .query_map([], |row| Ok(read(row)))
            .map_err(unavailable)?
            .try_for_each(|row| visit(row.map_err(unavailable)??))
    }
}

impl Connection for Sqlite {
    fn script(&mut self, sql: &str) -> Result<(), Error> {
        // A single statement, such as COMMIT, is not parsed again each time.
        match sql.contains(';') {
            true => self.0.execute_batch(sql).map_err(unavailable),
            false => self.0.prepare_cached(sql).and_then(|mut one| one.raw_execute()).map(drop).map_err(unavailable),
        }
    }

    fn run(&mut self, sql: &str, each: &[&[Value<'_>]]) -> Result<Vec<Execution>, Error> {
        let mut statement = self.0.prepare_cached(sql).map_err(unavailable)?;
        let outcomes = each.iter().map(|parameters| {
            let rows = statement.query_map(params_from_iter(*parameters), |row| Ok(read(row))).map_err(unavailable)?;
            let rows = rows.map(|row| row.map_err(unavailable)?).collect::<Result<_, _>>()?;
            Ok(Execution { changed: self.0.changes(), rows })
        });
        outcomes.collect()
    }
}

fn read(row: &rusqlite::Row<'_>) -> Result<Row, Error> {
    let values = (0..row.as_ref().column_count()).map(|column| match row.get_ref(column).map_err(unavailable)? {
        ValueRef::Null => Ok(Value::Null),
        ValueRef::Integer(integer) => Ok(Value::Integer(integer)),
        ValueRef::Blob(bytes) | ValueRef::Text(bytes) => Ok(Value::Bytes(bytes.to_vec().into())),
        ValueRef::Real(_) => Err(wrong_type("a fraction", "an integer or bytes")),
    });
    values.collect::<Result<_, _>>().map(Row)
}

impl ToSql for Value<'_> {
    fn to_sql(&self, parameter: Assign<'_>) -> rusqlite::Result<()> {
        match self {
            Self::Null => ValueRef::Null.to_sql(parameter),
            Self::Integer(integer) => integer.to_sql(parameter),
            Self::Bytes(bytes) => bytes.to_sql(parameter),
        }
    }
}
