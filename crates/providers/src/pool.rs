//! Chooses the key for each attempt at one model, and tells [`Health`] how the attempt went.

use std::time::Duration;

use http::StatusCode;
use tokio::time::Instant;
use toolgate_wire::catalog::{Affinity, Model};
use toolgate_wire::{Error, Reason};

use crate::health::{Failure, Health, Member, Rest, Scope};

/// A failure to connect that took this long is not worth a second try while there is a fallback.
const COSTLY: Duration = Duration::from_secs(2);

/// Where a model stands among those that the request may use.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Standing {
    #[default]
    Alone,
    HasFallback,
    Last,
}

pub(crate) struct KeyPool<'a> {
    /// `None` if the request has one model and one key, and so nothing to choose.
    health: Option<&'a Health>,
    model: &'a Model,
    has_fallback: bool,
    /// Positions among the provider's keys.
    pub key: usize,
    untried: Vec<usize>,
    started: Option<Instant>,
}

/// Whether the cause may lie with the provider, the key or the model, so that another could do better.
pub(crate) fn is_providers_fault(reason: Reason) -> bool {
    use Reason::*;
    matches!(
        reason,
        ProviderRateLimited
            | ProviderUnavailable
            | ProviderTimeout
            | ProviderAuthFailed
            | ProviderQuotaExhausted
            | ProviderError
            | ModelNotFound
    )
}

pub(crate) fn member(model: &Model, key: usize) -> Member<'_> {
    Member { model, key: model.provider.auth.variables().get(key).map(String::as_str) }
}

/// The model's rest, if none of its keys may be used.
pub(crate) fn rest_of(health: &Health, model: &Model) -> Option<Rest> {
    let first = health.rest(member(model, 0))?;
    (1..model.provider.auth.variables().len()).try_fold(first, |mildest, key| {
        health.rest(member(model, key)).map(|rest| if mildest.is_firm { rest } else { mildest })
    })
}

pub(crate) fn resting(model: &Model, rest: Rest) -> Error {
    Error::new(
        rest.reason,
        format!("{} is resting after `{}`, and was not asked.", model.id, <&str>::from(rest.reason)),
    )
}

impl<'a> KeyPool<'a> {
    /// Starts at the conversation's own key, or the next that is not resting. Fails only if there is a fallback.
    pub fn new(
        health: &'a Health,
        model: &'a Model,
        standing: Standing,
        affinity: impl FnOnce() -> Affinity,
    ) -> Result<Self, Error> {
        let (variables, has_fallback) = (model.provider.auth.variables(), standing == Standing::HasFallback);
        let mut pool = Self { health: None, model, has_fallback, key: 0, untried: Vec::new(), started: None };
        if variables.len() > 1 {
            pool.untried = affinity().order(variables.iter().map(|variable| (variable.as_str(), 1.0)));
        } else if standing == Standing::Alone {
            return Ok(pool);
        } else {
            pool.untried.push(0);
        }
        pool.health = Some(health);
        match pool.advance() {
            Err(Some(rest)) if has_fallback => return Err(resting(model, rest)),
            // The last candidate is never rested.
            Err(_) => pool.key = pool.untried.remove(0),
            Ok(()) => {}
        }
        Ok(pool)
    }

    /// Moves to the next key that is not resting. With no fallback, one that is resting is better than none.
    pub fn advance(&mut self) -> Result<(), Option<Rest>> {
        let (health, mut rests) = (self.health.ok_or(None)?, Vec::new());
        let mut keys = self.untried.iter();
        let admitted =
            keys.position(|key| health.admit(member(self.model, *key)).map_err(|rest| rests.push(rest)).is_ok());
        let last_resort = || rests.iter().position(|rest| !rest.is_firm && !self.has_fallback);
        let position = admitted.or_else(last_resort).ok_or(rests.first().copied())?;
        self.key = self.untried.remove(position);
        Ok(())
    }

    pub fn sent(&mut self) {
        if let Some(health) = self.health {
            self.started = Some(Instant::now());
            health.sent(member(self.model, self.key));
        }
    }

    /// When the present attempt began, if its outcome matters to other requests.
    pub fn started(&self) -> Option<Instant> {
        self.started
    }

    pub fn answered(&self) {
        if let Some((health, started)) = self.health.zip(self.started) {
            health.answered(member(self.model, self.key), started);
        }
    }

    pub fn served(&self) {
        if let Some((health, started)) = self.health.zip(self.started) {
            health.served(member(self.model, self.key), started);
        }
    }

    /// `status` is the response's, if one began. Returns whether another key could do better.
    pub fn failed(&mut self, error: &Error, status: Option<StatusCode>) -> bool {
        let Some((health, started)) = self.health.zip(self.started.take()) else { return false };
        let (member, reason) = (member(self.model, self.key), error.reason);
        if !is_providers_fault(reason) {
            if status.is_some_and(|status| status.is_client_error()) {
                health.served(member, started);
            }
            return false;
        }
        let scope = match (reason, status) {
            (Reason::ProviderAuthFailed, None | Some(StatusCode::UNAUTHORIZED)) => Scope::Key,
            (Reason::ProviderTimeout, None) => Scope::Model,
            (Reason::ProviderUnavailable, None) => Scope::Provider,
            _ => Scope::KeyAndModel,
        };
        let may_be_a_blip =
            matches!(reason, Reason::ProviderUnavailable | Reason::ProviderError | Reason::ModelNotFound)
                && error.retry_after.is_none()
                && (status.is_some() || started.elapsed() < COSTLY);
        if self.has_fallback || self.model.provider.auth.variables().len() > 1 {
            let failure = Failure { scope, reason, retry_after: error.retry_after, is_grave: !may_be_a_blip };
            health.failed(member, started, &failure);
        }
        scope.is_one_key() && reason != Reason::ProviderTimeout
    }

    /// Whether the request should go to its fallback now, instead of trying this model again.
    pub fn should_give_way(&self) -> bool {
        self.has_fallback && self.health.is_some_and(|health| health.rest(member(self.model, self.key)).is_some())
    }
}
