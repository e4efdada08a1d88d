//! One synchronous interface over both databases: connections, a pool of them, and transactions.

mod notifications;
mod postgres;
mod schema;
mod sqlite;
mod tls;
mod value;

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

pub(crate) use notifications::Notifications;
use parking_lot::{FairMutex, Mutex};
pub(crate) use schema::migrate;
pub(crate) use sqlite::Sqlite;
use toolgate_wire::{Error, Reason};
pub(crate) use value::{Bindings, Row, Value, from_json, placeholders};

use crate::OpenError;

const MAX_IDLE_CONNECTIONS: usize = 12;
const CACHED_STATEMENTS: usize = 128;
/// Few enough to finish well within one time-out.
const PIPELINED: usize = 1024;
pub(crate) const RETRY_AFTER: Duration = Duration::from_secs(1);

/// What one execution of a statement did.
#[derive(Default)]
pub(crate) struct Execution {
    /// Only meaningful for a statement that writes.
    pub changed: u64,
    pub rows: Vec<Row>,
}

pub(crate) trait Connection: Send {
    /// Runs statements that take no parameters.
    fn script(&mut self, sql: &str) -> Result<(), Error>;

    /// Runs one statement, whose placeholders are `?1`, `?2` and so on, once for each list of parameters, in order.
    fn run(&mut self, sql: &str, each: &[&[Value<'_>]]) -> Result<Vec<Execution>, Error>;
}

pub(crate) type Db = dyn Connection;

impl Db {
    /// Costs one round trip for every [`PIPELINED`] executions.
    pub fn each<'a, P: AsRef<[Value<'a>]>>(
        &mut self,
        sql: &str,
        each: impl IntoIterator<Item = P>,
    ) -> Result<Vec<Execution>, Error> {
        let each: Vec<P> = each.into_iter().collect();
        let mut outcomes = Vec::with_capacity(each.len());
        for chunk in each.chunks(PIPELINED) {
            outcomes.extend(self.run(sql, &chunk.iter().map(P::as_ref).collect::<Vec<_>>())?);
        }
        Ok(outcomes)
    }

    pub fn execute(&mut self, sql: &str, parameters: &[Value<'_>]) -> Result<u64, Error> {
        Ok(self.run(sql, &[parameters])?.pop().unwrap_or_default().changed)
    }

    pub fn query(&mut self, sql: &str, parameters: &[Value<'_>]) -> Result<Vec<Row>, Error> {
        Ok(self.run(sql, &[parameters])?.pop().unwrap_or_default().rows)
    }

    /// For a statement that always gives one row.
    pub fn row(&mut self, sql: &str, parameters: &[Value<'_>]) -> Result<Row, Error> {
        self.query(sql, parameters)?.pop().ok_or_else(|| damaged("a row is missing"))
    }

    /// For a statement that always gives one integer.
    pub fn integer(&mut self, sql: &str, parameters: &[Value<'_>]) -> Result<i64, Error> {
        self.row(sql, parameters)?.integer(0)
    }

    /// The first column of each row.
    pub fn texts(&mut self, sql: &str, parameters: &[Value<'_>]) -> Result<Vec<String>, Error> {
        self.query(sql, parameters)?.iter().map(|row| row.text(0)).collect()
    }

    /// Waits for every other transaction, on any node, that has locked `id`.
    pub fn lock(&mut self, id: i64) -> Result<(), Error> {
        self.execute("INSERT INTO locks VALUES (?1) ON CONFLICT (id) DO UPDATE SET id = excluded.id", &[id.into()])?;
        Ok(())
    }
}

pub(crate) struct Database {
    backend: Backend,
    /// `None` once closed.
    idle: Mutex<Option<Vec<Box<Db>>>>,
}

enum Backend {
    /// SQLite takes one writer at a time, and its own way of waiting starves. So writers queue for one connection.
    Sqlite {
        path: PathBuf,
        writer: FairMutex<Option<Box<Db>>>,
    },
    Postgres(Box<postgres::Server>),
}

impl Database {
    pub fn sqlite(path: PathBuf) -> Self {
        Self::new(Backend::Sqlite { path, writer: FairMutex::default() })
    }

    pub fn postgres(url: &str) -> Result<Self, OpenError> {
        Ok(Self::new(Backend::Postgres(Box::new(postgres::Server::parse(url).map_err(OpenError::InvalidUrl)?))))
    }

    fn new(backend: Backend) -> Self {
        Self { backend, idle: Mutex::new(Some(Vec::new())) }
    }

    /// Whether other nodes may be using it.
    pub fn is_shared(&self) -> bool {
        matches!(self.backend, Backend::Postgres(_))
    }

    pub fn read<T, E: From<Error>>(&self, work: impl FnOnce(&mut Db) -> Result<T, E>) -> Result<T, E> {
        let mut connection = self.idle.lock().as_mut().and_then(Vec::pop);
        let result = self.transaction(&mut connection, "BEGIN", work);
        if let Some(idle) = self.idle.lock().as_mut().filter(|idle| idle.len() < MAX_IDLE_CONNECTIONS) {
            idle.extend(connection);
        }
        result
    }

    /// Commits if `work` succeeds, and rolls back otherwise.
    pub fn write<T, E: From<Error>>(&self, work: impl FnOnce(&mut Db) -> Result<T, E>) -> Result<T, E> {
        match &self.backend {
            Backend::Sqlite { writer, .. } => self.transaction(&mut writer.lock(), "BEGIN IMMEDIATE", work),
            Backend::Postgres(_) => self.read(work),
        }
    }

    /// Leaves a connection in `slot` only if it is sound and outside any transaction.
    fn transaction<T, E: From<Error>>(
        &self,
        slot: &mut Option<Box<Db>>,
        begin: &str,
        work: impl FnOnce(&mut Db) -> Result<T, E>,
    ) -> Result<T, E> {
        // A connection that died while idle shows it here, before any work is done. The other idle ones died with it.
        let begun = |mut connection: Box<Db>| connection.script(begin).map(|()| connection);
        let forget_idle = |_| self.idle.lock().iter_mut().for_each(Vec::clear);
        let reused = slot.take().and_then(|idle| begun(idle).map_err(forget_idle).ok());
        let mut connection = reused.map_or_else(|| self.connect().and_then(begun), Ok)?;
        let result = work(&mut *connection);
        let ended = connection.script(if result.is_ok() { "COMMIT" } else { "ROLLBACK" });
        *slot = ended.is_ok().then_some(connection);
        result.and_then(|value| Ok(ended.map(|()| value)?))
    }

    fn connect(&self) -> Result<Box<Db>, Error> {
        if self.idle.lock().is_none() {
            return Err(closed());
        }
        Ok(match &self.backend {
            Backend::Sqlite { path, .. } => Box::new(Sqlite::open(path)?),
            Backend::Postgres(server) => Box::new(server.connect()?),
        })
    }

    pub fn close(&self) {
        drop(self.idle.lock().take());
        if let Backend::Sqlite { writer, .. } = &self.backend {
            drop(writer.lock().take());
        }
    }
}

pub(crate) fn unavailable(cause: impl Display) -> Error {
    Error::new(Reason::StoreUnavailable, format!("The gateway's database is unavailable: {cause}."))
        .retry_after(RETRY_AFTER)
}

pub(crate) fn closed() -> Error {
    unavailable("the gateway is shutting down")
}

pub(crate) fn damaged(cause: impl Display) -> Error {
    Error::new(Reason::StoreUnavailable, format!("The gateway's database holds data that it cannot use: {cause}."))
}
