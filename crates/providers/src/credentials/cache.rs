//! A short-lived secret, renewed before it expires by one request at a time.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::CredentialError;

const RENEW_AHEAD: Duration = Duration::from_secs(300);
/// Leaves a signed request the time to arrive.
const RETIRE_AHEAD: Duration = Duration::from_secs(15);
/// For this long a failure answers for the issuer, so that a queue of requests does not ask it one after another.
const FAILURE_STANDS: Duration = Duration::from_secs(2);

pub(super) struct Issued<T> {
    pub value: T,
    pub lifetime: Duration,
}

/// Times are the wall clock's, which keeps counting while a laptop sleeps.
struct Held<T> {
    value: Arc<T>,
    /// Requests signed with it may still be in flight.
    previous: Option<Arc<T>>,
    renew_at: SystemTime,
    retire_at: SystemTime,
}

pub(super) struct Cache<T> {
    held: Mutex<Option<Held<T>>>,
    /// Locked for the length of a renewal. Holds the last one's failure and when it came.
    renewal: tokio::sync::Mutex<Option<(CredentialError, SystemTime)>>,
}

impl<T> Cache<T> {
    pub fn new() -> Self {
        Self { held: Mutex::default(), renewal: tokio::sync::Mutex::default() }
    }

    /// The value, for which `fetch` is awaited only if it is due. While the old one is good, nobody waits for
    /// another's renewal or fails with it.
    pub async fn get(
        &self,
        now: impl Fn() -> SystemTime,
        fetch: impl Future<Output = Result<Issued<T>, CredentialError>>,
    ) -> Result<Arc<T>, CredentialError> {
        let fresh = || self.value_if(|held| now() < held.renew_at);
        let usable = || self.value_if(|held| now() < held.retire_at);
        if let Some(value) = fresh() {
            return Ok(value);
        }
        let mut failure = match (self.renewal.try_lock(), usable()) {
            (Ok(turn), _) => turn,
            (Err(_), Some(value)) => return Ok(value),
            (Err(_), None) => self.renewal.lock().await,
        };
        if let Some(value) = fresh() {
            return Ok(value);
        }
        if let Some((error, at)) = &*failure
            && now().duration_since(*at).is_ok_and(|age| age < FAILURE_STANDS)
        {
            return usable().ok_or_else(|| error.clone());
        }
        match fetch.await {
            Ok(issued) => Ok(self.store(issued, now())),
            Err(error) => {
                tracing::warn!(%error, "could not renew a provider's credentials");
                *failure = Some((error.clone(), now()));
                usable().ok_or(error)
            }
        }
    }

    fn store(&self, issued: Issued<T>, now: SystemTime) -> Arc<T> {
        // The cap keeps an issuer's absurd figure from overflowing the clock.
        let lifetime = issued.lifetime.min(Duration::from_hours(24));
        let ahead_by = |margin: Duration| now + (lifetime - margin.min(lifetime / 2));
        let value = Arc::new(issued.value);
        let mut held = self.held.lock();
        let previous = held.take().map(|held| held.value);
        let (renew_at, retire_at) = (ahead_by(RENEW_AHEAD), ahead_by(RETIRE_AHEAD));
        *held = Some(Held { value: value.clone(), previous, renew_at, retire_at });
        value
    }

    /// The current value and the one before it.
    pub fn recent(&self) -> Vec<Arc<T>> {
        self.held.lock().iter().flat_map(|held| [&held.value].into_iter().chain(&held.previous)).cloned().collect()
    }

    fn value_if(&self, good: impl FnOnce(&Held<T>) -> bool) -> Option<Arc<T>> {
        self.held.lock().as_ref().filter(|held| good(held)).map(|held| held.value.clone())
    }
}
