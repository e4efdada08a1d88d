//! The driver, as the code that asks a model sees it.

use std::pin::pin;
use std::time::Duration;

use tokio::time::Instant;
use toolgate_model::{Mask, Run};
use toolgate_providers::Host;
use toolgate_wire::catalog::Model;
use toolgate_wire::reply::Delta;
use toolgate_wire::{Error, Prompt};

use super::Driver;
use crate::Event;

impl Host for Driver<'_> {
    fn record(&mut self) -> &mut Run {
        self.record
    }

    fn round(&self) -> u32 {
        self.round
    }

    fn elapsed_ms(&self) -> u64 {
        self.clock.elapsed_ms()
    }

    fn mask(&self) -> &Mask {
        self.secrets()
    }

    fn check(&self) -> Result<(), Error> {
        self.check_may_go_on()
    }

    /// A write that falls due meanwhile is made on the way.
    async fn wait<T: Send>(
        &mut self,
        timeout: Duration,
        work: impl Future<Output = T> + Send,
    ) -> Result<Option<T>, Error> {
        let (until, mut work) = (Instant::now() + timeout, pin!(work));
        if let Some(due) = self.unsaved.due.filter(|due| *due < until) {
            if let Some(done) = self.clock.bound(Some(due), &mut work).await? {
                return Ok(Some(done));
            }
            self.save_due();
        }
        self.clock.bound(Some(until), work).await
    }

    async fn reserve(&mut self, usd: impl FnOnce() -> f64 + Send) -> Result<(), Error> {
        // Boxed, so that runs without a budget do not carry its state.
        if self.job.is_budgeted { Box::pin(self.reserve_in_turn(usd())).await } else { Ok(()) }
    }

    fn fit_files(
        &mut self,
        prompt: &Prompt,
        model: &Model,
    ) -> impl Future<Output = Result<Option<Box<Prompt>>, Error>> + Send {
        self.convert_files(prompt, model)
    }

    fn is_streamed(&self) -> bool {
        self.listener.is_some() || self.unsaved.events.is_some()
    }

    fn delta(&mut self, attempt: usize, delta: &Delta) {
        if let Some(listener) = &mut self.listener {
            listener.event(Event::Delta { attempt, delta });
        }
        self.unsaved.log(Event::Delta { attempt, delta });
    }

    fn flush(&mut self) -> impl Future<Output = Result<(), Error>> + Send {
        self.flush_listener()
    }

    /// Only the native API's stored events can say so. A listener can forget what it has not sent.
    fn restart_turn(&mut self) -> bool {
        if let (Some(listener), None) = (&mut self.listener, &self.unsaved.events) {
            return listener.restart_turn();
        }
        let can_say_so = self.listener.is_none() && !self.record.thread.hides_calls;
        self.unsaved.events.as_mut().filter(|_| can_say_so).map(|log| log.restart_turn()).is_some()
    }
}
