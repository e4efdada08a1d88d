//! The origins that callers may name as the home of their tools.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use toolgate_egress::{Origin, OriginPattern};
use toolgate_wire::{Error, Reason};

use super::PRODUCTION;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origins(Arc<Vec<RegisteredOrigin>>);

#[derive(Clone, Debug, PartialEq)]
pub struct RegisteredOrigin {
    pub pattern: OriginPattern,
    pub expires_at: Option<Timestamp>,
    /// The only environments whose runs it serves. If there are none, it serves all.
    pub environments: BTreeSet<String>,
}

/// How well an origin is known, from least to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Registration {
    None,
    /// Anyone can open a tunnel under a wildcard, so such an origin gets calls but no stored secret.
    Wildcard,
    Exact,
    /// An exact entry that names the run's environment.
    ExactForEnvironment,
}

impl Origins {
    /// The entries that have not expired.
    pub fn live(&self) -> impl Iterator<Item = &RegisteredOrigin> {
        let now = Timestamp::now();
        self.0.iter().filter(move |entry| entry.expires_at.is_none_or(|expiry| expiry > now))
    }

    /// Whether an exact entry matches, in any environment.
    pub fn has_exactly(&self, origin: &Origin) -> bool {
        self.live().any(|entry| entry.pattern.is_exact() && entry.pattern.matches(origin))
    }

    /// A run that names no environment counts as `production`.
    pub fn registration(&self, origin: &Origin, environment: Option<&str>) -> Registration {
        let matching = self.live().filter(|entry| entry.pattern.matches(origin));
        let strength = |entry: &RegisteredOrigin| match entry.environments.contains(environment.unwrap_or(PRODUCTION)) {
            false if !entry.environments.is_empty() => Registration::None,
            _ if !entry.pattern.is_exact() => Registration::Wildcard,
            false => Registration::Exact,
            true => Registration::ExactForEnvironment,
        };
        matching.map(strength).max().unwrap_or(Registration::None)
    }

    /// Replaces the list. An entry that stays keeps its expiry and its environments.
    pub fn replace(&mut self, entries: &[impl AsRef<str>]) -> Result<(), Error> {
        let mut replacement = Vec::<RegisteredOrigin>::new();
        for (index, entry) in entries.iter().enumerate() {
            let pattern = parse(&format!("origins[{index}]"), entry.as_ref())?;
            if replacement.iter().all(|listed| listed.pattern != pattern) {
                replacement.push(self.existing_or_new(pattern));
            }
        }
        self.0 = Arc::new(replacement);
        Ok(())
    }

    /// Adds one entry, or changes its expiry. It keeps its environments.
    pub fn add(&mut self, entry: &str, expires_at: Option<Timestamp>) -> Result<(), Error> {
        let pattern = parse("origin", entry)?;
        let added = RegisteredOrigin { expires_at, ..self.existing_or_new(pattern.clone()) };
        *self = self.without(&pattern).chain([added]).collect();
        Ok(())
    }

    /// Limits an entry to these environments. With `None` it serves all.
    pub fn set_environments(&mut self, entry: &str, environments: Option<BTreeSet<String>>) -> Result<(), Error> {
        if environments.as_ref().is_some_and(BTreeSet::is_empty) {
            return Err(Error::invalid("environments", "name at least one, or give `null` for all"));
        }
        let pattern = parse("origin", entry)?;
        let known = Arc::make_mut(&mut self.0).iter_mut().find(|known| known.pattern == pattern);
        known.ok_or_else(|| not_registered(&pattern))?.environments = environments.unwrap_or_default();
        Ok(())
    }

    pub fn remove(&mut self, entry: &str) -> Result<(), Error> {
        let pattern = parse("origin", entry)?;
        if self.0.iter().all(|known| known.pattern != pattern) {
            return Err(not_registered(&pattern));
        }
        *self = self.without(&pattern).collect();
        Ok(())
    }

    fn existing_or_new(&self, pattern: OriginPattern) -> RegisteredOrigin {
        let existing = self.live().find(|known| known.pattern == pattern).cloned();
        existing.unwrap_or(RegisteredOrigin { pattern, expires_at: None, environments: BTreeSet::new() })
    }

    fn without(&self, pattern: &OriginPattern) -> impl Iterator<Item = RegisteredOrigin> {
        self.live().filter(move |known| known.pattern != *pattern).cloned()
    }
}

impl FromIterator<RegisteredOrigin> for Origins {
    fn from_iter<T: IntoIterator<Item = RegisteredOrigin>>(entries: T) -> Self {
        Self(Arc::new(entries.into_iter().collect()))
    }
}

fn not_registered(pattern: &OriginPattern) -> Error {
    Error::new(Reason::NotFound, format!("`{pattern}` is not among the callback origins."))
}

fn parse(field: &str, entry: &str) -> Result<OriginPattern, Error> {
    entry.parse().map_err(|cause| Error::invalid(field, format!("{entry:?} cannot be registered: {cause}")))
}
