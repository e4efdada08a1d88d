//! What a caller is told when a request fails, or succeeds with something left out.

use std::fmt::Display;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{OpenEnum, Reason, WarningReason};

/// A failed request. The message names the field or cause, and the way out.
#[derive(Clone, Debug, PartialEq, thiserror::Error, Serialize, Deserialize, JsonSchema)]
#[error("{message}")]
pub struct Error {
    pub code: u16,
    pub reason: Reason,
    pub message: String,
    #[serde(skip)]
    pub retry_after: Option<Duration>,
}

impl Error {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { code: reason.status(), reason, message: message.into(), retry_after: None }
    }

    /// A field that has the wrong shape or value.
    pub fn invalid(field: impl Display, problem: impl Display) -> Self {
        Self::new(Reason::InvalidRequest, format!("`{field}`: {problem}."))
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }
}

/// Something that was left out, emulated or changed on the way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    pub reason: OpenEnum<WarningReason>,
    pub message: String,
}

/// A run's warnings. Every round meets the same ones again, so each is kept once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Warnings(Vec<Warning>);

impl Warnings {
    /// A request of a thousand tools can earn a thousand warnings of one kind; only the first are kept.
    const MAX_OF_A_KIND: usize = 32;

    pub fn add(&mut self, reason: impl Into<OpenEnum<WarningReason>>, message: impl Into<String>) {
        let mut warning = Warning { reason: reason.into(), message: message.into() };
        if self.0.contains(&warning) {
            return;
        }
        let of_its_kind = self.0.iter().filter(|known| known.reason == warning.reason).count();
        if of_its_kind == Self::MAX_OF_A_KIND {
            warning.message = "There are more warnings of this kind.".into();
        }
        if of_its_kind <= Self::MAX_OF_A_KIND {
            self.0.push(warning);
        }
    }

    pub fn has(&self, reason: WarningReason) -> bool {
        self.0.iter().any(|warning| warning.reason == reason)
    }

    pub fn extend(&mut self, others: Self) {
        others.0.into_iter().for_each(|warning| self.add(warning.reason, warning.message));
    }
}

impl std::ops::Deref for Warnings {
    type Target = [Warning];

    fn deref(&self) -> &[Warning] {
        &self.0
    }
}
