//! What a gateway key may do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_wire::{Error, Reason};

/// A key as the gateway knows it. Its secret is not here, nor anywhere but as a hash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Key {
    pub id: String,
    #[serde(flatten)]
    pub grant: Grant,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Grant {
    pub name: String,
    pub role: Role,
    /// The only environment that it runs in.
    pub environment: Option<String>,
    /// Allowlists. A missing one allows all, and an entry may end in `*`.
    pub models: Option<Vec<String>>,
    pub flows: Option<Vec<String>>,
    pub tools: Option<Vec<String>>,
    pub requests_per_minute: Option<u32>,
    pub budget_usd: Option<f64>,
    pub budget_period: Option<BudgetPeriod>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Does everything.
    Admin,
    /// Runs, lists models, and reads its own runs.
    #[default]
    Run,
}

/// Days and months are UTC's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BudgetPeriod {
    Day,
    Month,
    #[default]
    Total,
}

impl Key {
    pub fn is_admin(&self) -> bool {
        self.grant.role == Role::Admin
    }

    pub fn require_admin(&self) -> Result<(), Error> {
        if self.is_admin() { Ok(()) } else { Err(forbidden("This needs a key with the role `admin`.")) }
    }

    /// `names` are all the names that the model goes by in this request.
    pub fn check_model(&self, names: &[&str]) -> Result<(), Error> {
        check_listed("model", self.grant.models.as_deref(), names)
    }

    pub fn check_flow(&self, name: &str) -> Result<(), Error> {
        check_listed("flow", self.grant.flows.as_deref(), &[name])
    }

    pub fn check_tool(&self, name: &str) -> Result<(), Error> {
        check_listed("tool", self.grant.tools.as_deref(), &[name])
    }

    /// The environment that a run takes place in.
    pub fn environment(&self, asked: Option<String>) -> Result<Option<String>, Error> {
        match (&self.grant.environment, asked) {
            (Some(bound), Some(other)) if *bound != other => {
                Err(forbidden(format!("This key is bound to the environment `{bound}`, and cannot run in `{other}`.")))
            }
            (bound, asked) => Ok(asked.or_else(|| bound.clone())),
        }
    }

    pub fn check_may_choose_version(&self) -> Result<(), Error> {
        match &self.grant.environment {
            Some(bound) => Err(forbidden(format!("This key runs what is pinned in `{bound}`. Leave `version` out."))),
            None => Ok(()),
        }
    }
}

impl Grant {
    pub fn check(&self) -> Result<(), Error> {
        let problem = match self {
            Self { name, .. } if name.trim().is_empty() || name.len() > 256 => ("name", "it takes 1 to 256 bytes"),
            Self { requests_per_minute: Some(0), .. } => ("requestsPerMinute", "it must be at least 1"),
            Self { budget_usd: Some(budget), .. } if *budget < 0.0 => ("budgetUsd", "it may not be negative"),
            Self { budget_usd: None, budget_period: Some(_), .. } => ("budgetPeriod", "it needs `budgetUsd`"),
            _ => return Ok(()),
        };
        Err(Error::invalid(problem.0, problem.1))
    }
}

fn check_listed(kind: &str, allowlist: Option<&[String]>, names: &[&str]) -> Result<(), Error> {
    let covers =
        |entry: &String, name: &str| entry.strip_suffix('*').map_or(entry == name, |stem| name.starts_with(stem));
    match allowlist {
        Some(entries) if !entries.iter().any(|entry| names.iter().any(|name| covers(entry, name))) => {
            let name = names.first().unwrap_or(&"");
            Err(forbidden(format!("This key may not use the {kind} `{name}`: it is not in the key's `{kind}s`.")))
        }
        _ => Ok(()),
    }
}

fn forbidden(message: impl Into<String>) -> Error {
    Error::new(Reason::Forbidden, message)
}
