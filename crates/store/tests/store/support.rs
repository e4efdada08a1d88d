use std::sync::Arc;

use futures_util::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;
use toolgate_model::definitions::{Definitions, Flow};
use toolgate_model::{Journal, Run, RunId, Status};
use toolgate_store::{LogSettings, Options, Store, UsageReport};
use toolgate_testkit::Postgres;
pub use toolgate_testkit::until;

pub const SECRET_KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";

/// An empty database.
pub struct Site {
    pub directory: TempDir,
    pub url: Option<String>,
}

impl Site {
    pub fn sqlite() -> Self {
        Self { directory: TempDir::new().unwrap(), url: None }
    }

    pub fn postgres() -> Option<Self> {
        Postgres::shared().map(Self::on)
    }

    pub fn on(server: &Postgres) -> Self {
        Self { url: Some(server.new_database()), ..Self::sqlite() }
    }

    pub fn options(&self) -> Options {
        Options {
            data_dir: self.directory.path().join("data"),
            database_url: self.url.clone().map(Into::into),
            secret_key: Some(SECRET_KEY.into()),
            log: LogSettings::default(),
        }
    }

    pub async fn open(&self) -> Store {
        self.open_with(LogSettings::default()).await
    }

    pub async fn open_with(&self, log: LogSettings) -> Store {
        Store::open(Options { log, ..self.options() }).await.unwrap()
    }

    pub async fn reopen(&self, store: Store) -> Store {
        store.close().await;
        self.open().await
    }

    /// Goes round the store. Returns the first value of the first row, if that is a number.
    pub fn sql(&self, sql: &str) -> Option<i64> {
        match &self.url {
            Some(url) => Postgres::shared().unwrap().sql(url, sql).parse().ok(),
            None => {
                let mut connection = self.connect_to_sqlite();
                let transaction = connection.transaction().unwrap();
                let value =
                    transaction.prepare(sql).unwrap().query([]).unwrap().next().unwrap().map(|row| row.get_unwrap(0));
                transaction.commit().unwrap();
                value
            }
        }
    }

    pub fn connect_to_sqlite(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.options().data_dir.join("toolgate.db")).unwrap()
    }

    /// Whether `text` is anywhere in the data directory, or in a stored document or record.
    pub fn holds(&self, text: &str) -> bool {
        if self.url.is_some() {
            let all = "SELECT body FROM documents UNION ALL SELECT record FROM runs UNION ALL SELECT summary FROM runs";
            return self.sql(&format!("SELECT count(*) FROM ({all}) a WHERE position('{text}' IN body) > 0"))
                != Some(0);
        }
        let mut files = std::fs::read_dir(self.options().data_dir).unwrap().map(|entry| entry.unwrap().path());
        files.any(|file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains(text))
    }
}

pub fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}

pub fn ago(hours: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_hours(hours)
}

pub fn model(id: &str) -> Value {
    json!({"id": id, "name": id.split_once('/').unwrap().1, "tier": "low", "publisher": "Lab", "provider": "Lab"})
}

pub fn attempt(model: &str, cost: Option<f64>) -> Value {
    json!({"model": model, "usage": {"inputTokens": 100, "outputTokens": 10, "costUsd": cost}})
}

pub fn run(fields: Value) -> Run {
    run_at(Timestamp::now(), fields)
}

/// A successful run that cost a cent, but for `fields`.
pub fn run_at(time: Timestamp, fields: Value) -> Run {
    let RunId { id, timestamp } = RunId::at(time);
    let mut run = json!({
        "id": id, "timestamp": timestamp, "status": "Succeeded", "keyId": "key_a", "milliseconds": 40,
        "model": model("lab/small"), "responses": [attempt("lab/small", Some(0.01))],
    });
    run.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    parse(run)
}

pub fn in_state(run: &Run, status: Status) -> Run {
    Run { status, ..run.clone() }
}

pub async fn save_all(store: &Store, runs: impl IntoIterator<Item = &Run>) {
    try_join_all(runs.into_iter().map(|run| store.save(run))).await.unwrap();
}

pub async fn status(store: &Store, run: &Run) -> Option<Status> {
    store.run(&run.id).await.unwrap().map(|stored| stored.status)
}

pub async fn listed(store: &Store, filter: Value) -> Vec<String> {
    store.runs(parse(filter)).await.unwrap().data.into_iter().map(|run| run.id).collect()
}

pub async fn usage(store: &Store, query: Value) -> UsageReport {
    store.usage(parse(query)).await.unwrap()
}

pub async fn put_tool(store: &Store, tool: Value) {
    store.editor(None).edit(|definitions| definitions.put_tool(parse(tool))).await.unwrap();
}

pub fn add_version(definitions: &mut Definitions, flow: &str, text: &str) {
    let version = parse(json!({"templates": [{"name": "main", "model": "lab/small", "template": text}]}));
    Arc::<Flow>::make_mut(definitions.flows.entry(flow.into()).or_default()).versions.push(version);
}
