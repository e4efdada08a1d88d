//! The origins that callers may name as the home of their tools.

use std::sync::Arc;

use jiff::Timestamp;
use toolgate_egress::{Origin, OriginPattern};
use toolgate_wire::{Error, Reason};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origins(Arc<Vec<RegisteredOrigin>>);

#[derive(Clone, Debug, PartialEq)]
pub struct RegisteredOrigin {
    pub pattern: OriginPattern,
    pub expires_at: Option<Timestamp>,
}

/// How well an origin is known, from least to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Registration {
    None,
    /// Anyone can open a tunnel under a wildcard, so such an origin gets calls but no stored secret.
    Wildcard,
    Exact,
}

impl Origins {
    /// The entries that have not expired.
    pub fn live(&self) -> impl Iterator<Item = &RegisteredOrigin> {
        let now = Timestamp::now();
        self.0.iter().filter(move |entry| entry.expires_at.is_none_or(|expiry| expiry > now))
    }

    pub fn registration(&self, origin: &Origin) -> Registration {
        let matching = self.live().filter(|entry| entry.pattern.matches(origin));
        let strength = |entry: &RegisteredOrigin| {
            if entry.pattern.is_exact() { Registration::Exact } else { Registration::Wildcard }
        };
        matching.map(strength).max().unwrap_or(Registration::None)
    }

    /// Replaces the list. An entry that stays keeps its expiry, so that reading and saving the list changes nothing.
    pub fn replace(&mut self, entries: &[impl AsRef<str>]) -> Result<(), Error> {
        let mut replacement = Vec::<RegisteredOrigin>::new();
        for (index, entry) in entries.iter().enumerate() {
            let pattern = parse(&format!("origins[{index}]"), entry.as_ref())?;
            let expires_at = self.live().find(|known| known.pattern == pattern).and_then(|known| known.expires_at);
            if replacement.iter().all(|listed| listed.pattern != pattern) {
                replacement.push(RegisteredOrigin { pattern, expires_at });
            }
        }
        self.0 = Arc::new(replacement);
        Ok(())
    }

    /// Adds one entry, or changes its expiry.
    pub fn add(&mut self, entry: &str, expires_at: Option<Timestamp>) -> Result<(), Error> {
        let pattern = parse("origin", entry)?;
        *self = self.without(&pattern).chain([RegisteredOrigin { pattern: pattern.clone(), expires_at }]).collect();
        Ok(())
    }

    pub fn remove(&mut self, entry: &str) -> Result<(), Error> {
        let pattern = parse("origin", entry)?;
        if self.0.iter().all(|known| known.pattern != pattern) {
            return Err(Error::new(Reason::NotFound, format!("`{pattern}` is not among the callback origins.")));
        }
        *self = self.without(&pattern).collect();
        Ok(())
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

fn parse(field: &str, entry: &str) -> Result<OriginPattern, Error> {
    entry.parse().map_err(|cause| Error::invalid(field, format!("{entry:?} cannot be registered: {cause}")))
}
