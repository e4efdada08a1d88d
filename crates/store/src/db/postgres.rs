//! The PostgreSQL connection.
//!
//! It drives the asynchronous client on a runtime of its own. Unlike the blocking client, that can pipeline statements
//! and give up on a server that has stopped answering.

use std::collections::HashMap;
use std::error::Error as StdError;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use percent_encoding::percent_decode_str;
use tokio::runtime::{self, Runtime};
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Config, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;
use toolgate_wire::Error;

use super::{CACHED_STATEMENTS, Connection, Execution, Row, Value, tls, unavailable};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A little over the server's `statement_timeout`, which gives the better message when the server is there to give it.
pub(super) const REPLY_TIMEOUT: Duration = Duration::from_secs(12);

/// A node that freezes must not keep its locks. And every statement here is written for an index: a plan that was made
/// while a table was still small must not go on scanning it.
const SETTINGS: &str = "
    SET statement_timeout = '10s';
    SET idle_in_transaction_session_timeout = '5s';
    SET default_transaction_isolation = 'read committed';
    SET enable_seqscan = off;
    SET jit = off;";

pub(super) struct Server {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Server {
    /// An error never quotes the URL.
    pub fn parse(url: &str) -> Result<Self, String> {
        let url = url.trim();
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err("it must start with postgres://. For SQLite, give no URL".into());
        }
        // The client library knows nothing of certificates, so their parameters are taken out here.
        let after_password = url.find('@').unwrap_or(0);
        let (address, query) =
            url.split_at(url[after_password..].find('?').map_or(url.len(), |at| after_password + at));
        let (mut mode, mut roots, mut others) = (None, None, Vec::new());
        for pair in query.trim_start_matches('?').split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", value)) => roots = Some(percent_decode_str(value).decode_utf8_lossy()),
                _ => others.push(pair),
            }
        }
        // The library's own message could quote a piece of a password that was not escaped.
        let mut config: Config = format!("{address}?{}", others.join("&")).parse().map_err(|_| {
            "expected postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded \
             and only known parameters after `?`"
        })?;
        let (mode, tls) = tls::configure(mode, roots.as_deref())?;
        config.ssl_mode(mode);
        if config.get_application_name().is_none() {
            config.application_name("toolgate");
        }
        Ok(Self { config, tls: MakeRustlsConnect::new(tls) })
    }

    pub fn connect(&self) -> Result<Postgres, Error> {
        let mut driver =
            Driver(Some(runtime::Builder::new_current_thread().enable_all().build().map_err(unavailable)?));
        let client = driver.wait(self.config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT), async {
            let (client, connection) = self.config.connect(self.tls.clone()).await?;
            tokio::spawn(connection);
            client.batch_execute(SETTINGS).await.map(|()| client)
        })?;
        Ok(Postgres { client, statements: HashMap::new(), driver })
    }
}

pub(super) struct Postgres {
    client: Client,
    statements: HashMap<String, Statement>,
    driver: Driver,
}

impl Connection for Postgres {
    fn script(&mut self, sql: &str) -> Result<(), Error> {
        self.driver.wait(REPLY_TIMEOUT, self.client.batch_execute(sql))
    }

    fn run(&mut self, sql: &str, each: &[&[Value<'_>]]) -> Result<Vec<Execution>, Error> {
        let Self { client, statements, driver } = self;
        driver.wait(REPLY_TIMEOUT, async {
            if !statements.contains_key(sql) {
                if statements.len() == CACHED_STATEMENTS {
                    statements.clear();
                }
                statements.insert(sql.to_owned(), client.prepare(&sql.replace('?', "$")).await?);
            }
            try_join_all(each.iter().map(|parameters| execute(client, &statements[sql], parameters))).await
        })
    }
}

async fn execute(
    client: &Client,
    statement: &Statement,
    parameters: &[Value<'_>],
) -> Result<Execution, tokio_postgres::Error> {
    let mut stream = std::pin::pin!(client.query_raw(statement, parameters).await?);
    let mut rows = Vec::new();
    while let Some(row) = stream.try_next().await? {
        let values = row.columns().iter().enumerate().map(|(index, column)| {
            Ok(match *column.type_() {
                Type::INT8 => row.try_get::<_, Option<i64>>(index)?.into(),
                _ => row.try_get::<_, Option<Vec<u8>>>(index)?.map_or(Value::Null, |bytes| Value::Bytes(bytes.into())),
            })
        });
        rows.push(Row(values.collect::<Result<_, _>>()?));
    }
    Ok(Execution { changed: stream.rows_affected().unwrap_or(0), rows })
}

/// Stopping it closes the connection.
struct Driver(Option<Runtime>);

impl Driver {
    fn wait<T>(
        &mut self,
        timeout: Duration,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Error> {
        let timed =
            self.0.as_ref().map(|runtime| runtime.block_on(async { tokio::time::timeout(timeout, work).await }));
        let Some(Ok(result)) = timed else {
            self.stop();
            return Err(unavailable(format_args!("PostgreSQL did not answer within {} s", timeout.as_secs())));
        };
        result.map_err(|error| match (error.as_db_error(), error.source()) {
            // The details of a server's error can quote a row.
            (Some(refusal), _) => unavailable(refusal.message()),
            (None, Some(cause)) => unavailable(format_args!("{error}: {cause}")),
            (None, None) => unavailable(error),
        })
    }

    /// A plain drop would wait for a name look-up, and panic on an asynchronous thread.
    fn stop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.stop();
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn StdError + Sync + Send>> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Integer(integer) => integer.to_sql_checked(kind, out),
            Self::Bytes(bytes) => bytes.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
