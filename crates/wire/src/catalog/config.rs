//! What a user's config says of providers, models and aliases.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::num::NonZeroU64;

use serde::Deserialize;

use super::data::PRESETS;
use super::{Affinity, Capabilities, Limits, Overrides, Patch, Price, Quirks, Tier};
use crate::dialect::Dialect;

/// Bedrock's ARNs are the longest names.
const MAX_NAME_BYTES: usize = 2048;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CatalogConfig {
    pub providers: BTreeMap<String, ProviderConfig>,
    /// By id.
    pub models: BTreeMap<String, ModelConfig>,
    pub aliases: BTreeMap<String, Alias>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderConfig {
    pub dialect: Option<Dialect>,
    pub base_url: Option<String>,
    /// Several are a pool.
    pub api_key_env: Option<Variables>,
    pub connect_timeout_ms: Option<NonZeroU64>,
    pub first_byte_timeout_ms: Option<NonZeroU64>,
    pub silence_timeout_ms: Option<NonZeroU64>,
    #[serde(alias = "provider_retries")]
    pub retries: Option<u32>,
    /// For Bedrock.
    pub region: Option<String>,
    /// For Vertex.
    pub project: Option<String>,
    /// For Vertex.
    pub location: Option<String>,
    /// For Azure.
    pub resource: Option<String>,
    pub capabilities: Patch<Capabilities>,
    pub quirks: Patch<Quirks>,
}

impl ProviderConfig {
    pub(super) fn overrides(&self) -> Overrides {
        let Self { connect_timeout_ms, first_byte_timeout_ms, silence_timeout_ms, retries, .. } = *self;
        Overrides { connect_timeout_ms, first_byte_timeout_ms, silence_timeout_ms, retries }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a variable's name, or a list of names")]
pub enum Variables {
    One(String),
    Many(Vec<String>),
}

impl Variables {
    pub(super) fn all(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelConfig {
    pub dialect: Option<Dialect>,
    pub tier: Option<Tier>,
    /// Replaces the catalog's price as a whole.
    pub price: Option<Price>,
    pub limits: Patch<Limits>,
    pub capabilities: Patch<Capabilities>,
    pub quirks: Patch<Quirks>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "an alias is a model's name, a list of names, or { models = [...], weights = [...] }"
)]
pub enum Alias {
    One(String),
    /// Tried in order.
    Many(Vec<String>),
    /// Each takes its weight's share of conversations, and the others are its fallbacks. By default the shares are equal.
    Pool {
        models: Vec<String>,
        weights: Option<Vec<f64>>,
    },
}

impl Alias {
    pub fn targets(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) | Self::Pool { models: names, .. } => names,
        }
    }

    /// Its targets, in the order in which this conversation tries them.
    pub(super) fn targets_for(&self, affinity: impl FnOnce() -> Affinity) -> Vec<&str> {
        let targets: Vec<_> = self.targets().iter().map(|target| target.trim()).collect();
        let Self::Pool { weights, .. } = self else { return targets };
        let weights = weights.iter().flatten().copied().chain(std::iter::repeat(1.0));
        affinity().order(targets.iter().copied().zip(weights)).into_iter().map(|position| targets[position]).collect()
    }
}

/// A config that parses but cannot be served.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct CatalogError {
    /// `providers`, `models` or `aliases`.
    pub table: &'static str,
    /// The entry of that table which is at fault.
    pub name: String,
    problem: String,
}

impl Display for CatalogError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { table, name, problem } = self;
        let quote = if name.contains(['/', '.', ' ']) { "\"" } else { "" };
        write!(f, "`{table}.{quote}{name}{quote}`: {problem}")
    }
}

impl CatalogError {
    pub(super) fn provider(id: &str, problem: impl Display) -> Self {
        Self { table: "providers", name: id.to_owned(), problem: problem.to_string() }
    }

    pub(super) fn model(id: &str, problem: impl Display) -> Self {
        Self { table: "models", name: id.to_owned(), problem: problem.to_string() }
    }

    pub(super) fn alias(name: &str, problem: impl Display) -> Self {
        Self { table: "aliases", name: name.to_owned(), problem: problem.to_string() }
    }
}

/// Some dialects put a model's name in the URL's path.
pub(super) fn check_name(name: &str) -> Result<(), &'static str> {
    if name.len() > MAX_NAME_BYTES {
        Err("the name is too long")
    } else if name.contains(char::is_control) {
        Err("the name holds a control character")
    } else if name.split(['/', '\\']).any(|part| matches!(part.trim(), "" | "." | "..")) {
        Err("the name, and each part of it between slashes, must be more than a blank, `.` or `..`")
    } else {
        Ok(())
    }
}

pub(super) fn check(config: &CatalogConfig) -> Result<(), CatalogError> {
    for id in config.providers.keys() {
        if id.is_empty() || !id.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')) {
            return Err(CatalogError::provider(id, "a provider's name has only letters, digits, `-`, `_` and `.`."));
        }
        if matches!(id.as_str(), "builtin" | "flow") {
            return Err(CatalogError::provider(id, "the gateway uses this name itself; choose another."));
        }
    }
    for (name, alias) in &config.aliases {
        let Alias::Pool { models, weights: Some(weights) } = alias else { continue };
        if weights.len() != models.len() {
            return Err(CatalogError::alias(name, "`weights` needs one number for each of the `models`."));
        }
        if !weights.iter().all(|weight| (0.0..1e12).contains(weight)) || weights.iter().all(|weight| *weight == 0.0) {
            return Err(CatalogError::alias(name, "`weights` are numbers from 0 up, and at least one is above 0."));
        }
    }
    for (id, model) in &config.models {
        check_name(id).map_err(|problem| CatalogError::model(id, format!("{problem}.")))?;
        let provider = id.split_once('/').map(|(provider, _)| provider);
        if !provider.is_some_and(|provider| PRESETS.contains_key(provider) || config.providers.contains_key(provider)) {
            let problem = "an id is `provider/name`, where the provider is a preset or has a `[providers.NAME]` table.";
            return Err(CatalogError::model(id, problem));
        }
        if !model.price.as_ref().is_none_or(is_sound) {
            return Err(CatalogError::model(id, "a `price` is a number of dollars, 0 or more."));
        }
    }
    Ok(())
}

fn is_sound(price: &Price) -> bool {
    let rates = [Some(price.input), Some(price.output), price.cache_read, price.cache_write, price.long_cache_write];
    let others = price.multipliers.values().copied().chain(price.web_search);
    rates.into_iter().flatten().chain(others).all(|rate| rate.is_finite() && rate >= 0.0)
        && price.long_context.as_ref().is_none_or(|long| is_sound(&long.price))
}
