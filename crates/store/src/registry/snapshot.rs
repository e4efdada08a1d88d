//! What the documents add up to at one revision.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Serialize;
use toolgate_model::definitions::Definitions;
use toolgate_wire::Error;

use super::definitions;
use super::keys::{Access, Hash, Hashed};
use super::sign_outs::SignOuts;
use crate::budgets::CustomerBudget;
use crate::cipher::Cipher;
use crate::db::{damaged, from_json};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Budget,
    Environments,
    Flow,
    FlowVersion,
    Key,
    KeySample,
    Origins,
    SignOuts,
    Tool,
}

impl Kind {
    const NAMES: [(Self, &str); 9] = [
        (Self::Budget, "budget"),
        (Self::Environments, "environments"),
        (Self::Flow, "flow"),
        (Self::FlowVersion, "flow-version"),
        (Self::Key, "key"),
        (Self::KeySample, "key-sample"),
        (Self::Origins, "origins"),
        (Self::SignOuts, "sign-outs"),
        (Self::Tool, "tool"),
    ];

    pub fn as_str(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    pub fn parse(name: &[u8]) -> Result<Self, Error> {
        let known = Self::NAMES.iter().find(|(_, known)| known.as_bytes() == name);
        known.map(|(kind, _)| *kind).ok_or_else(|| damaged("a document is of a kind that only a newer Toolgate knows"))
    }
}

pub(crate) struct RegistryRow {
    pub kind: Kind,
    pub name: String,
    /// `None` deletes it.
    pub body: Option<Vec<u8>>,
}

impl RegistryRow {
    pub fn new(kind: Kind, name: &str, value: Option<&impl Serialize>) -> Result<Self, Error> {
        Ok(Self { kind, name: name.to_owned(), body: value.map(serde_json::to_vec).transpose().map_err(damaged)? })
    }

    pub fn deleted(kind: Kind, name: &str) -> Self {
        Self { kind, name: name.to_owned(), body: None }
    }
}

/// A change copies only the part that it touches.
#[derive(Clone, Default)]
pub(crate) struct Snapshot {
    pub revision: i64,
    pub definitions: Arc<Definitions>,
    pub keys: Arc<BTreeMap<String, Hashed>>,
    pub keys_by_hash: Arc<HashMap<Hash, Access>>,
    /// By the key's id.
    pub sign_outs: Arc<HashMap<String, SignOuts>>,
    /// By the customer's label.
    pub budgets: Arc<HashMap<i64, Arc<CustomerBudget>>>,
}

impl Snapshot {
    pub fn apply(&mut self, kind: Kind, name: String, body: Option<&[u8]>, cipher: &Cipher) -> Result<(), Error> {
        match kind {
            Kind::KeySample => {}
            Kind::Key => {
                let (by_id, by_hash) = (Arc::make_mut(&mut self.keys), Arc::make_mut(&mut self.keys_by_hash));
                if let Some(old) = by_id.remove(&name) {
                    old.secrets().for_each(|(hash, _)| _ = by_hash.remove(&hash));
                }
                if let Some(body) = body {
                    let new = Hashed::decode(name.clone(), body)?;
                    by_hash.extend(new.secrets());
                    by_id.insert(name, new);
                }
            }
            Kind::SignOuts => {
                Arc::make_mut(&mut self.sign_outs).insert(name, body.map(from_json).transpose()?.unwrap_or_default());
            }
            Kind::Budget => {
                let (budgets, label) = (Arc::make_mut(&mut self.budgets), name.parse().map_err(damaged)?);
                match body {
                    Some(body) => budgets.insert(label, from_json(body)?),
                    None => budgets.remove(&label),
                };
            }
            _ => definitions::apply(Arc::make_mut(&mut self.definitions), kind, name, body, cipher)?,
        }
        Ok(())
    }

    pub fn has_budget(&self, key_id: &str) -> bool {
        self.keys.get(key_id).is_some_and(|stored| stored.key.grant.budget_usd.is_some())
    }
}
