//! The one asynchronous loop: it takes a run's next step, carries it out, and writes it down.
//!
//! A run enters by `start` or `resume`, and leaves by `halt`. `calls`, `waits` and `agent` carry out its steps, and
//! `journal` writes them down.

mod admission;
mod agent;
mod budget;
mod builtins;
mod calls;
mod clock;
mod files;
mod halt;
mod host;
mod journal;
mod resume;
mod start;
mod vision;
mod waits;

use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::task::{self, Waker};

use secrecy::ExposeSecret;
use tokio::task::JoinSet;
use toolgate_model::definitions::ToolDefinition;
use toolgate_model::{Mask, Run};
use toolgate_providers::{Asker, TurnRequest};
use toolgate_tools::CallContext;
use toolgate_wire::{Error, Reason, WarningReason};

use self::calls::Returned;
pub(crate) use self::clock::Clock;
pub(crate) use self::halt::end_with;
use self::journal::Unsaved;
pub(crate) use self::resume::{rejoin, resume};
pub(crate) use self::start::start;
use crate::documents::RunFiles;
use crate::family::Family;
use crate::job::Job;
use crate::state::{CallChange, Outcome, RunState, Step};
use crate::{Context, Event, Listener, Services};

/// All that driving a run takes beside its [`RunState`].
struct Driver<'a> {
    services: &'a Arc<Services>,
    context: &'a Context,
    job: &'a Job,
    files: &'a RunFiles<'a>,
    record: &'a mut Run,
    listener: Option<&'a mut (dyn Listener + 'static)>,
    clock: Clock<'a>,
    unsaved: Unsaved,
    /// A short run never has one.
    family: Option<Arc<Family>>,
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

/// Why the driver has no step to take. No call is under way in any of these.
enum Halt {
    Done,
    /// Only something from outside lets the run go on.
    Waiting,
    /// The run could go on, but not here: its caller has left, its node is stopping, or the store is down.
    Stopped(Error),
}

impl<'a> Driver<'a> {
    fn new(
        services: &'a Arc<Services>,
        context: &'a Context,
        job: &'a Job,
        files: &'a RunFiles<'a>,
        record: &'a mut Run,
        listener: Option<&'a mut (dyn Listener + 'static)>,
        clock: Clock<'a>,
    ) -> Self {
        let (unsaved, placed, call_context, mask) = (Unsaved::new(), JoinSet::new(), OnceLock::new(), OnceLock::new());
        let (family, model, round) = (None, 0, 0);
        Self {
            services,
            context,
            job,
            files,
            record,
            listener,
            clock,
            unsaved,
            family,
            model,
            round,
            placed,
            call_context,
            mask,
        }
    }

    async fn drive(&mut self, state: &mut RunState) -> Halt {
        loop {
            // What concerns calls is boxed, so that a run without any does not carry those futures.
            let taken = match state.next() {
                Step::Ask => self.ask(state).await,
                Step::Call(positions) => Box::pin(self.start_calls(state, positions)).await,
                Step::Wait if self.is_idle(state) => return Halt::Waiting,
                Step::Wait => Box::pin(self.await_news(state)).await,
                Step::Done => return Halt::Done,
            };
            let Err(error) = taken else { continue };
            Box::pin(self.await_placed_calls(state)).await;
            if self.may_go_on_elsewhere(&error) {
                return Halt::Stopped(error);
            }
            Box::pin(self.fail(state, error)).await;
        }
    }

    async fn ask(&mut self, state: &mut RunState) -> Result<(), Error> {
        if !self.job.tools.is_empty() {
            self.offer_due_tools(state);
        }
        let (job, mut model) = (self.job, self.model);
        let fitted = self.convert_files(&state.prompt, &job.models[model]).await?;
        // A file that the first model cannot take is the request's fault, so it is reported before any stream opens.
        if let Some(listener) = self.listener.as_mut().filter(|_| !self.unsaved.steps.has_begun() && state.turns == 0) {
            listener.event(Event::Started(self.record));
        }
        self.check_may_go_on()?;
        if state.turns > 0 {
            self.check_key()?;
        }
        self.round = state.turns + 1;
        self.record.record_tools(self.round, &state.prompt);
        let answer_schema = job.answer_schema.as_ref();
        let request = TurnRequest { prompt: &state.prompt, fitted, models: &job.models, answer_schema };
        let turn = self.asker().turn(request, &mut model).await;
        self.model = model;
        let turn = turn?;
        if let Some(message) = turn.sign_of_a_cut(&state.prompt, &job.models[model]) {
            self.record.warnings.add(WarningReason::PromptTruncated, message);
        }
        self.apply(state, Outcome::Turn { messages: turn.messages, finish: turn.finish });
        Ok(())
    }

    fn asker(&mut self) -> Asker<'_, Self> {
        let services = self.services;
        Asker::new(&services.providers, &services.limits, self)
    }

    /// Notes an outcome for the store, applies it, and tells readers of it.
    fn apply(&mut self, state: &mut RunState, outcome: Outcome) {
        self.note_step(Some(&outcome));
        let changed = match outcome {
            Outcome::Call(position, CallChange::Ended(_) | CallChange::Decided(_)) => {
                Some(state.record_index(position))
            }
            _ => None,
        };
        let known = self.record.messages.len();
        state.apply(outcome, self.record);
        if let Some(index) = changed.filter(|index| self.record.tool_calls[*index].result.is_some()) {
            self.emit(|record| Event::CallEnded(&record.tool_calls[index]));
        }
        if known < self.record.messages.len() {
            self.emit(|record| Event::Messages(&record.messages[known..]));
        }
    }

    fn emit(&mut self, event: impl Fn(&Run) -> Event<'_>) {
        self.listener.iter_mut().for_each(|listener| listener.event(event(self.record)));
        self.unsaved.log(event(self.record));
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

    fn check_key(&self) -> Result<(), Error> {
        self.services.families.key(&self.record.key_id).map(drop).ok_or_else(key_is_gone)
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
        self.mask.get_or_init(|| self.mask_with(None))
    }

    fn mask_with(&self, another_tool: Option<&ToolDefinition>) -> Mask {
        let caller = &self.context.caller;
        let provider_keys: Vec<_> = self.services.providers.secrets().collect();
        let keys = provider_keys.iter().chain(&caller.callback_token).chain(&caller.key_secret);
        let tools = self.job.tools.values().map(|tool| &**tool).chain(another_tool);
        Mask::new(keys.map(ExposeSecret::expose_secret).chain(tools.flat_map(ToolDefinition::secret_values)))
    }
}

fn key_is_gone() -> Error {
    Error::new(Reason::Unauthorized, "The run's key has been revoked or has expired.")
}
