//! Holds a run to its budgets: it reserves before each request to a provider, and waits its turn if it must.

use std::sync::Arc;
use std::time::Duration;

use quick_cache::sync::Cache;
use tokio::sync::Mutex;
use tokio::time::Instant;
use toolgate_model::Reservation;
use toolgate_wire::catalog::Model;
use toolgate_wire::{Error, Prompt, Usage};

use super::Session;

const ASK_AGAIN_EVERY: Duration = Duration::from_millis(25);
const MAX_LINES: usize = 1024;
/// What a provider adds to a prompt unseen, such as its instructions for using tools.
const HIDDEN_INPUT_TOKENS: u64 = 1024;
/// For a model whose limits the catalog lacks.
const ASSUMED_LIMIT_TOKENS: u32 = 128_000;

/// A line of waiting runs for each busy budget. Only the first in a line asks the database.
pub(crate) struct Lines(Cache<i64, Arc<Mutex<()>>>);

impl Default for Lines {
    fn default() -> Self {
        Self(Cache::new(MAX_LINES))
    }
}

impl Lines {
    fn of(&self, budget: i64) -> Arc<Mutex<()>> {
        let Ok(line) = self.0.get_or_insert_with(&budget, || Ok::<_, std::convert::Infallible>(Arc::default()));
        line
    }
}

impl Session<'_> {
    pub(super) async fn reserve(&mut self, prompt: &Prompt, model: &Model, body_bytes: usize) -> Result<(), Error> {
        match self.scope.job.is_budgeted {
            // Boxed, so that runs without a budget do not carry its state.
            true => Box::pin(self.reserve_in_turn(most_usd(prompt, model, body_bytes))).await,
            false => Ok(()),
        }
    }

    /// For when the run is about to wait for something other than a provider. Its own children may need the money.
    pub(super) async fn release(&mut self) -> Result<(), Error> {
        if self.scope.job.is_budgeted { self.scope.engine.journal.release(self.run).await } else { Ok(()) }
    }

    async fn reserve_in_turn(&mut self, usd: f64) -> Result<(), Error> {
        let (engine, key) = (self.scope.engine, &self.scope.context.caller.key);
        let Reservation::Busy { budget, refusal } = engine.journal.reserve(key, self.run, usd).await? else {
            return Ok(());
        };
        // A run in the line holds nothing that those before it could be waiting for.
        let has_asked = !self.run.responses.is_empty();
        if has_asked {
            self.release().await?;
        }
        // A refusal now would waste what has been paid for already.
        let has_begun = has_asked || self.scope.lineage.is_some();
        let timeout = if has_begun { engine.limits.run_timeout_ms } else { engine.limits.budget_wait_ms };
        let (timeout, since) = (Duration::from_millis(timeout), Instant::now());
        let Some(_first_in_line) = self.wait(timeout, engine.budget_lines.of(budget).lock_owned()).await? else {
            return Err(refusal);
        };
        while let Reservation::Busy { refusal, .. } = engine.journal.reserve(key, self.run, usd).await? {
            if since.elapsed() >= timeout {
                return Err(refusal);
            }
            self.wait(ASK_AGAIN_EVERY, std::future::pending::<()>()).await?;
        }
        Ok(())
    }
}

/// The most that one request can cost. No token is shorter than a byte, but a small file can fill the context.
fn most_usd(prompt: &Prompt, model: &Model, body_bytes: usize) -> f64 {
    let Some(price) = &model.price else { return 0.0 };
    let (context, output) = (model.limits.context_tokens, model.limits.output_tokens);
    let mut input_tokens = body_bytes as u64 + HIDDEN_INPUT_TOKENS;
    if !prompt.hosted_tools.is_empty() || prompt.messages.iter().any(|message| !message.documents().is_empty()) {
        input_tokens = input_tokens.max(context.unwrap_or(ASSUMED_LIMIT_TOKENS).into());
    }
    // A batch of embeddings has a context for each of its inputs.
    if prompt.extras.errand.is_none() {
        input_tokens = input_tokens.min(context.map_or(u64::MAX, u64::from));
    }
    let output_limit = prompt.settings.max_tokens.into_iter().chain(output).chain(context).min();
    let output_tokens = output_limit.unwrap_or(ASSUMED_LIMIT_TOKENS).max(model.quirks.sampling.min_output_tokens);

    let fresh = Usage { input_tokens, output_tokens: output_tokens.into(), ..Usage::default() };
    let cached = Usage { cache_write_tokens: input_tokens, long_cache_write_tokens: input_tokens, ..fresh };
    price.of(&fresh).max(price.of(&cached))
}
