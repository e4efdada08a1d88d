//! The one asynchronous loop: it takes a run's next step, carries it out, and writes it down.

mod agent;
mod budget;
mod calls;
mod clock;
mod files;
mod host;
mod lifecycle;
mod vision;

use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::task::{self, Waker};
use std::time::Duration;

use secrecy::ExposeSecret;
use tokio::task::JoinSet;
use tokio::time::Instant;
use toolgate_model::{Mask, Offset, Run};
use toolgate_providers::{Asker, TurnRequest};
use toolgate_tools::CallContext;
use toolgate_wire::{Error, Reason};

use self::calls::Returned;
use self::clock::Clock;
pub(crate) use self::lifecycle::run;
use crate::documents::RunFiles;
use crate::job::Job;
use crate::state::{Outcome, RunState, Step};
use crate::{Context, Event, Listener, Services};

/// A run that ends sooner than this is written once. A longer one is written first as `Pending`.
const WRITE_PENDING_AFTER: Duration = Duration::from_millis(100);

/// All that driving a run takes beside its [`RunState`].
struct Driver<'a> {
    services: &'a Arc<Services>,
    context: &'a Context,
    job: &'a Job,
    files: &'a RunFiles<'a>,
    record: &'a mut Run,
    listener: Option<&'a mut (dyn Listener + 'static)>,
    clock: Clock<'a>,
    /// When to write the record, if it has changed since it was last written.
    save_due: Option<Instant>,
    offset: Offset,
    /// The position of the model in use. A fallback stays in use for the rest of the run.
    model: usize,
    /// The turn that is being asked for, or whose calls are being placed.
    round: u32,
    /// Each call is a task, so that it goes on while the driver writes or reads a file.
    placed: JoinSet<Returned>,
    /// Made on first use. Most runs need neither.
    call_context: OnceLock<Arc<CallContext>>,
    mask: OnceLock<Mask>,
}

impl<'a> Driver<'a> {
    async fn drive(&mut self, state: &mut RunState) {
        loop {
            // Calls are boxed, so that a run without any does not carry their futures.
            let taken = match state.next() {
                Step::Ask => self.ask(state).await,
                Step::Call(positions) => Box::pin(self.start_calls(state, positions)).await,
                Step::Wait => Box::pin(self.await_call(state)).await,
                Step::Done => return,
            };
            if let Err(error) = taken {
                self.apply(state, Outcome::Failed(error));
            }
        }
    }

    async fn ask(&mut self, state: &mut RunState) -> Result<(), Error> {
        let (job, mut model) = (self.job, self.model);
        let fitted = self.convert_files(&state.prompt, &job.models[model]).await?;
        // A file that the first model cannot take is the request's fault, so it is reported before any stream opens.
        if let Some(listener) = self.listener.as_mut().filter(|_| state.turns == 0) {
            listener.event(Event::Started(self.record));
        }
        self.check_may_go_on()?;
        self.round = state.turns + 1;
        let answer_schema = job.answer_schema.as_deref();
        let request = TurnRequest { prompt: &state.prompt, fitted, models: &job.models, answer_schema };
        let turn = self.asker().turn(request, &mut model).await?;
        self.model = model;
        self.apply(state, Outcome::Turn { messages: turn.messages, finish: turn.finish });
        Ok(())
    }

    fn asker(&mut self) -> Asker<'_, Self> {
        let services = self.services;
        Asker::new(&services.providers, &services.limits, self)
    }

    /// Applies an outcome, and tells the listener of it.
    fn apply(&mut self, state: &mut RunState, outcome: Outcome) {
        let ended = if let Outcome::Ended(position, _) = outcome { Some(state.record_index(position)) } else { None };
        let known = self.record.messages.len();
        state.apply(outcome, self.record);
        let Some(listener) = &mut self.listener else { return };
        if let Some(index) = ended {
            listener.event(Event::CallEnded(&self.record.tool_calls[index]));
        }
        if known < self.record.messages.len() {
            listener.event(Event::Messages(&self.record.messages[known..]));
        }
    }

    /// Fails if the run may start nothing new.
    fn check_may_go_on(&self) -> Result<(), Error> {
        self.clock.check()?;
        match self.job.options.max_cost_usd.zip(self.record.usage.cost_usd) {
            Some((limit, spent)) if spent >= limit && (spent > 0.0 || self.round == 0) => {
                let message = format!("The run has cost ${spent:.6}, and `maxCostUsd` is {limit}.");
                Err(Error::new(Reason::CostLimitReached, message))
            }
            _ => Ok(()),
        }
    }

    /// Waits for a slow reader, but not past the run's end.
    async fn flush_listener(&mut self) -> Result<(), Error> {
        match &mut self.listener {
            Some(listener) => self.clock.bound(None, poll_fn(|cx| listener.poll_flush(cx))).await.map(drop),
            None => Ok(()),
        }
    }

    /// Sends what the reader has room for.
    fn flush_if_ready(&mut self) {
        if let Some(listener) = &mut self.listener {
            _ = listener.poll_flush(&mut task::Context::from_waker(Waker::noop()));
        }
    }

    /// Hides every secret that this run could have sent anywhere.
    fn secrets(&self) -> &Mask {
        self.mask.get_or_init(|| {
            let caller = &self.context.caller;
            let provider_keys: Vec<_> = self.services.providers.secrets().collect();
            let keys = provider_keys.iter().chain(&caller.callback_token).chain(&caller.key_secret);
            let stored = self.job.tools.values().flat_map(|tool| tool.secret_values());
            Mask::new(keys.map(ExposeSecret::expose_secret).chain(stored))
        })
    }
}
