//! Holds a run to its budgets: it reserves before each request to a provider, and waits its turn if it must.

use std::time::Duration;

use tokio::time::Instant;
use toolgate_model::Reservation;
use toolgate_providers::Host;
use toolgate_wire::Error;

use super::Driver;

/// The pause between a waiting run's questions grows, so that many long waits cost the database little.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

impl Driver<'_> {
    /// For when the run is about to wait for something other than a provider. Its own children may need the money.
    pub(super) async fn release(&mut self) -> Result<(), Error> {
        if self.job.is_budgeted {
            self.services.budgets.release(&self.context.caller.key, self.record).await
        } else {
            Ok(())
        }
    }

    pub(super) async fn reserve_in_turn(&mut self, usd: f64) -> Result<(), Error> {
        let (services, key) = (self.services, &self.context.caller.key);
        let Reservation::Busy { budget, refusal } = services.budgets.reserve(key, self.record, usd).await? else {
            return Ok(());
        };
        // A run in the queue must hold no money that those ahead of it are waiting for.
        let has_asked = !self.record.responses.is_empty();
        if has_asked {
            self.release().await?;
        }
        // A refusal now would waste what has been paid for already.
        let has_begun = has_asked || self.job.depth > 0;
        let timeout = if has_begun { services.limits.run_timeout_ms } else { services.limits.budget_wait_ms };
        let (timeout, since) = (Duration::from_millis(timeout), Instant::now());
        let Some(_first_in_queue) = self.wait(timeout, services.budget_queues.of(budget).lock_owned()).await? else {
            return Err(refusal);
        };
        let mut pause = FIRST_PAUSE;
        while let Reservation::Busy { refusal, .. } = services.budgets.reserve(key, self.record, usd).await? {
            if since.elapsed() >= timeout {
                return Err(refusal);
            }
            self.wait(pause, std::future::pending::<()>()).await?;
            pause = LONGEST_PAUSE.min(pause * 5 / 4);
        }
        Ok(())
    }
}
