//! A run's time limit, and its caller's leaving.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use toolgate_wire::{Error, Reason};

use crate::Limits;

#[derive(Clone, Copy)]
pub(crate) struct Clock<'a> {
    cancel: &'a CancellationToken,
    pub started: Instant,
    pub deadline: Instant,
}

impl<'a> Clock<'a> {
    pub fn start(cancel: &'a CancellationToken, limits: &Limits, inherited: Option<Instant>) -> Self {
        let started = Instant::now();
        Self { cancel, started, deadline: inherited.unwrap_or(started + Duration::from_millis(limits.run_timeout_ms)) }
    }

    pub fn elapsed_ms(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    /// Whether anything new may start.
    pub fn check(&self) -> Result<(), Error> {
        match () {
            () if self.cancel.is_cancelled() => Err(cancelled()),
            () if Instant::now() >= self.deadline => Err(self.out_of_time()),
            () => Ok(()),
        }
    }

    /// The outcome of `work`, or `None` if `until` comes first. It is an error if the run must end first.
    pub async fn bound<T>(&self, until: Option<Instant>, work: impl Future<Output = T>) -> Result<Option<T>, Error> {
        let until = until.filter(|until| *until < self.deadline);
        match self.cancel.run_until_cancelled(timeout_at(until.unwrap_or(self.deadline), work)).await {
            Some(Ok(done)) => Ok(Some(done)),
            Some(Err(_)) if until.is_some() => Ok(None),
            Some(Err(_)) => Err(self.out_of_time()),
            None => Err(cancelled()),
        }
    }

    fn out_of_time(&self) -> Error {
        let allowed = self.deadline.saturating_duration_since(self.started).as_secs_f64();
        Error::new(Reason::TimeLimitReached, format!("The run used up its {allowed:.1} s (`[limits] run_timeout_ms`)."))
    }
}

fn cancelled() -> Error {
    Error::new(Reason::Cancelled, "The caller left before the run ended.")
}
