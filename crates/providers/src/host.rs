//! What asking a model needs from the run that asks.

use std::time::Duration;

use toolgate_model::{Mask, Run};
use toolgate_wire::catalog::Model;
use toolgate_wire::reply::Delta;
use toolgate_wire::{Error, Prompt};

pub trait Host: Send {
    /// Where attempts, usage and warnings are written.
    fn record(&mut self) -> &mut Run;

    /// The turn that is being asked for, counted from 1.
    fn round(&self) -> u32;

    fn elapsed_ms(&self) -> u64;

    /// Hides the run's secrets in what a provider says.
    fn mask(&self) -> &Mask;

    /// Fails if the run may start nothing new.
    fn check(&self) -> Result<(), Error>;

    /// The output of `work`, or `None` after `timeout`. Fails if the run must end first.
    fn wait<T: Send>(
        &mut self,
        timeout: Duration,
        work: impl Future<Output = T> + Send,
    ) -> impl Future<Output = Result<Option<T>, Error>> + Send;

    /// Sets money aside for the next request. `usd` is called only if the run has a budget.
    fn reserve(&mut self, usd: impl FnOnce() -> f64 + Send) -> impl Future<Output = Result<(), Error>> + Send;

    /// A copy of the prompt with its files converted for the model, or `None` if it has no files.
    fn fit_files(
        &mut self,
        prompt: &Prompt,
        model: &Model,
    ) -> impl Future<Output = Result<Option<Box<Prompt>>, Error>> + Send;

    /// Whether anyone wants the turn as it is written.
    fn is_streamed(&self) -> bool;

    /// `attempt` counts the run's requests to providers, from 1.
    fn delta(&mut self, attempt: usize, delta: &Delta);

    /// Waits until a slow reader has taken the deltas so far.
    fn flush(&mut self) -> impl Future<Output = Result<(), Error>> + Send;

    /// Tells readers to discard the present turn's deltas. Returns false if they cannot be told.
    fn restart_turn(&mut self) -> bool;
}
