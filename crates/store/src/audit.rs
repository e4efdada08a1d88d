//! The audit list: who changed or decided what, and when. An entry is written in the transaction of its change.

use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toolgate_model::Key;
use toolgate_wire::Error;

use crate::Store;
use crate::db::{Bindings, Db, damaged};

const MAX_PAGE: u32 = 1000;

/// The store, in the hands of somebody who may change it. The audit list names them for each change.
#[derive(Clone)]
pub struct Editor {
    store: Store,
    pub(crate) by: Option<Arc<Key>>,
}

impl std::ops::Deref for Editor {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditEntry {
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// The key that did it. Null if it was done on the gateway's own machine, with no key.
    pub key_id: Option<String>,
    pub key_name: Option<String>,
    pub action: AuditAction,
    pub kind: AuditKind,
    pub name: String,
    /// What else there is to know. It never holds a secret, or anything that was said in a run.
    pub detail: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum AuditAction {
    Create,
    Update,
    Delete,
    Rotate,
    Approve,
    Deny,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum AuditKind {
    Tool,
    Flow,
    Environment,
    Origin,
    Key,
    /// A customer's.
    Budget,
    Call,
    Run,
    SecretKey,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AuditFilter {
    /// The key that did it.
    pub key_id: Option<String>,
    pub kind: Option<AuditKind>,
    /// 1 to 1,000. The default is 100.
    pub limit: Option<u32>,
    /// The `nextCursor` of the page before.
    pub cursor: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditPage {
    /// Newest first.
    pub data: Vec<AuditEntry>,
    pub next_cursor: Option<String>,
}

impl AuditEntry {
    pub(crate) fn new(by: Option<&Key>, action: AuditAction, kind: AuditKind, name: &str) -> Self {
        let (key_id, key_name) = by.map(|key| (key.id.clone(), key.grant.name.clone())).unzip();
        Self { at: Timestamp::now(), key_id, key_name, action, kind, name: name.to_owned(), detail: Map::new() }
    }

    /// Takes the fields of a JSON object that are not null.
    pub(crate) fn with(mut self, detail: Value) -> Self {
        if let Value::Object(fields) = detail {
            self.detail.extend(fields.into_iter().filter(|(_, value)| !value.is_null()));
        }
        self
    }
}

/// Adds to the list, as part of the transaction that `db` is in.
pub(crate) fn add(db: &mut Db, entries: &[AuditEntry]) -> Result<(), Error> {
    let mut rows = Vec::with_capacity(entries.len());
    for (position, entry) in entries.iter().enumerate() {
        let id = format!("{:014x}{position:06x}{:08x}", entry.at.as_microsecond(), rand::random::<u32>());
        rows.push((id, &entry.key_id, word(entry.kind), serde_json::to_vec(entry).map_err(damaged)?));
    }
    let rows = rows.iter().map(|(id, key, kind, entry)| [id.into(), key.as_ref().into(), kind.into(), entry.into()]);
    db.each("INSERT INTO audit VALUES (?1, ?2, ?3, ?4)", rows).map(drop)
}

fn word(kind: AuditKind) -> String {
    serde_json::json!(kind).as_str().unwrap_or_default().to_owned()
}

impl Store {
    /// `by` is `None` for a change that is made on the gateway's own machine, with no key.
    pub fn editor(&self, by: impl Into<Option<Arc<Key>>>) -> Editor {
        Editor { store: self.clone(), by: by.into() }
    }

    pub async fn audit(&self, AuditFilter { key_id, kind, limit, cursor }: AuditFilter) -> Result<AuditPage, Error> {
        let limit = Some(limit.unwrap_or(100)).filter(|limit| (1..=MAX_PAGE).contains(limit));
        let limit = limit.ok_or_else(|| Error::invalid("limit", format!("it goes from 1 to {MAX_PAGE}")))? as usize;
        if cursor.as_ref().is_some_and(|cursor| !cursor.bytes().all(|digit| digit.is_ascii_hexdigit())) {
            return Err(Error::invalid("cursor", "it must be the `nextCursor` of the page before"));
        }
        self.read(move |db| {
            let (mut bindings, kind) = (Bindings::default(), kind.map(word));
            let mut sql = "SELECT id, entry FROM audit WHERE 1 = 1".to_owned();
            for (test, value) in [("key_id =", &key_id), ("kind =", &kind), ("id <", &cursor)] {
                sql.extend(value.as_ref().map(|value| format!(" AND {test} {}", bindings.bind(value))));
            }
            let sql = format!("{sql} ORDER BY id DESC LIMIT {}", bindings.bind(limit as i64 + 1));
            let rows = db.query(&sql, &bindings.0)?;
            Ok(AuditPage {
                next_cursor: (rows.len() > limit).then(|| rows[limit - 1].text(0)).transpose()?,
                data: rows.iter().take(limit).map(|row| row.json(1)).collect::<Result<_, _>>()?,
            })
        })
        .await
    }
}
