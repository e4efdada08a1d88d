//! What a gateway key may do.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_wire::{Error, Reason};

use crate::Task;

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
    /// Allowlists. An entry may end in `*`. A missing list allows all, except that a key with `flows` can name a
    /// model or add a stored tool only from a list.
    pub models: Option<Vec<String>>,
    pub flows: Option<Vec<String>>,
    pub tools: Option<Vec<String>>,
    pub requests_per_minute: Option<u32>,
    pub budget_usd: Option<f64>,
    pub budget_period: Option<BudgetPeriod>,
    /// When it stops working, in RFC 3339.
    #[schemars(with = "Option<String>")]
    pub expires_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Rotation {
    /// How long the old secret still works. By default it stops at once.
    pub grace_seconds: Option<u32>,
    /// A new expiry, in RFC 3339. By default the key keeps the one that it has.
    #[schemars(with = "Option<String>")]
    pub expires_at: Option<Timestamp>,
}

impl Rotation {
    /// What the key may do afterwards.
    pub fn apply(&self, key: &Key) -> Result<Grant, Error> {
        if self.expires_at.is_none() && key.check_not_expired().is_err() {
            return Err(Error::invalid("expiresAt", "the key has expired, so it needs a new one"));
        }
        let grant = Grant { expires_at: self.expires_at.or(key.grant.expires_at), ..key.grant.clone() };
        grant.check().map(|()| grant)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Does everything.
    Admin,
    /// Runs, lists models, and reads its own runs.
    #[default]
    Run,
    /// Reads all runs, usage and definitions. It changes nothing and runs nothing.
    Viewer,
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
    /// Stands for a key that no longer exists, in a run that is about to fail for that.
    pub fn unknown(id: &str) -> Self {
        Self { id: id.to_owned(), grant: Grant::default() }
    }

    pub fn is_admin(&self) -> bool {
        self.grant.role == Role::Admin
    }

    pub fn require_admin(&self) -> Result<(), Error> {
        if self.is_admin() { Ok(()) } else { Err(forbidden("This needs a key with the role `admin`.")) }
    }

    /// Whether it may read every key's runs, and usage and definitions.
    pub fn reads_all(&self) -> bool {
        matches!(self.grant.role, Role::Admin | Role::Viewer)
    }

    pub fn require_reader(&self) -> Result<(), Error> {
        self.reads_all().ok_or_else(|| forbidden("This needs a key with the role `admin` or `viewer`."))
    }

    /// For whatever starts a run, or steers one.
    pub fn require_runner(&self) -> Result<(), Error> {
        (self.grant.role != Role::Viewer)
            .ok_or_else(|| forbidden("A `viewer` key only reads. It runs and changes nothing."))
    }

    pub fn check_not_expired(&self) -> Result<(), Error> {
        let Some(expiry) = self.grant.expires_at.filter(|expiry| *expiry <= Timestamp::now()) else { return Ok(()) };
        let way_out = "An admin renews it with `toolgate keys rotate ID --expires-at TIME`";
        Err(Error::new(Reason::Unauthorized, format!("The key expired at {expiry:.0}. {way_out}.")))
    }

    /// `names` are all the names that the model goes by in this request.
    pub fn check_model(&self, names: &[&str]) -> Result<(), Error> {
        check_listed("model", self.grant.models.as_deref(), names)
    }

    /// The same for a model that the caller names, and not a flow.
    pub fn check_named_model(&self, names: &[&str]) -> Result<(), Error> {
        self.check_unconfined(&self.grant.models, "name a model", "models")?;
        self.check_model(names)
    }

    /// Confines a key with `flows` to them. The lists themselves are checked once the names have been resolved.
    pub fn check_task(&self, task: &Task) -> Result<(), Error> {
        let (names_model, tools) = match task {
            Task::Generate(generate) => (true, &generate.server_tools),
            Task::Flow(flow) => (flow.override_model.is_some(), &flow.server_tools),
            Task::Call { name, .. } => return self.check_direct_call(name),
        };
        if names_model {
            self.check_unconfined(&self.grant.models, "name a model", "models")?;
        }
        if tools.is_empty() { Ok(()) } else { self.check_unconfined(&self.grant.tools, "add a stored tool", "tools") }
    }

    pub fn check_direct_call(&self, tool: &str) -> Result<(), Error> {
        self.check_unconfined(&self.grant.tools, "call a stored tool", "tools")?;
        self.check_tool(tool)
    }

    fn check_unconfined(&self, list: &Option<Vec<String>>, act: &str, field: &str) -> Result<(), Error> {
        if self.grant.flows.is_some() && list.is_none() {
            return Err(forbidden(format!(
                "This key is confined to its `flows`. To {act}, it needs a `{field}` list."
            )));
        }
        Ok(())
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
            Self { expires_at: Some(expiry), .. } if *expiry <= Timestamp::now() => ("expiresAt", "it is in the past"),
            // They would look like limits on what it reads.
            Self { role: Role::Viewer, environment, models, flows, tools, .. }
                if environment.is_some() || models.is_some() || flows.is_some() || tools.is_some() =>
            {
                ("role", "a `viewer` reads everything, so it takes no `environment`, `models`, `flows` or `tools`")
            }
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
