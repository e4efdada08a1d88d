//! One run, from its request to its committed record.
//!
//! ```text
//! rounds ─▶ turn (fallbacks, checks) ─▶ attempt (retries) ─▶ provider
//!    └────▶ calls ─▶ tools
//! ```

mod attempt;
mod budget;
mod calls;
mod checks;
mod clock;
mod errand;
mod files;
mod input;
mod rounds;
mod status;
mod turn;
mod vision;

use std::borrow::Cow;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock};
use std::task::{self, Waker};
use std::time::Duration;

use futures_util::future::BoxFuture;
use secrecy::ExposeSecret;
use tokio::time::Instant;
use toolgate_model::{Mask, Offset, Run, RunRequest, Status, Thread, Variables};
use toolgate_wire::{Error, Reason, Usage, WarningReason};

pub(crate) use self::budget::Lines;
use self::clock::Alarm;
pub(crate) use self::clock::Clock;
pub(crate) use self::input::record_input;
use crate::documents::RunFiles;
use crate::job::Job;
use crate::{Context, Engine, Event, Listener};

/// A run that ends sooner than this is written once. A longer one is written first as `Pending`.
const WRITE_PENDING_AFTER: Duration = Duration::from_millis(100);

/// What a child run takes over from its parent.
#[derive(Clone)]
pub(crate) struct Lineage {
    pub parent_run_id: String,
    pub depth: u32,
    pub deadline: Instant,
    /// How many runs the whole family has started.
    pub descendants: Arc<AtomicU32>,
    pub template_values: Variables,
}

/// What does not change during a run, and so can be shared by calls in parallel.
pub(crate) struct Scope<'a> {
    pub engine: &'a Engine,
    pub context: &'a Context,
    pub job: &'a Job,
    pub clock: Clock<'a>,
    pub lineage: Option<Lineage>,
    pub files: &'a RunFiles,
    descendants: OnceLock<Arc<AtomicU32>>,
    mask: OnceLock<Mask>,
}

pub(crate) struct Session<'a> {
    scope: &'a Scope<'a>,
    run: &'a mut Run,
    listener: Option<&'a mut (dyn Listener + 'static)>,
    alarm: Alarm<'a>,
    /// When to write the run as `Pending`, if it has not been written yet.
    pending_due: Option<Instant>,
    offset: Offset,
    /// The model in use. A fallback stays in use for the rest of the run.
    model: usize,
    round: u32,
    /// Part of the present turn has reached the caller, so it cannot be tried again.
    turn_is_out: bool,
    child_degraded: bool,
}

impl Session<'_> {
    pub async fn run(
        engine: &Engine,
        context: Context,
        request: Box<RunRequest>,
        listener: Option<&mut (dyn Listener + 'static)>,
        lineage: Option<Lineage>,
    ) -> Run {
        let clock = Clock::start(&context.cancel, &engine.limits, lineage.as_ref().map(|lineage| lineage.deadline));
        let mut run = Run {
            id: context.id.id.clone(),
            timestamp: context.id.timestamp,
            key_id: context.caller.key.id.clone(),
            callback_origin: context.caller.callback_origin.as_ref().map(ToString::to_string),
            parent_run_id: lineage.as_ref().map(|lineage| lineage.parent_run_id.clone()),
            usage: Usage::free(),
            ..Run::default()
        };
        match engine.journal.admit() {
            Ok(()) => {
                let files = RunFiles::default();
                let setting = Setting { engine, context: &context, clock, files: &files, lineage };
                match setting.carry_out(request, listener, &mut run).await {
                    Ok(status) => run.status = status,
                    Err(error) => fail(&mut run, error),
                }
                run.milliseconds = clock.elapsed_ms();
                let saved = engine.journal.save(&as_logged(&files, &run));
                if let Err(unrecorded) = saved.await {
                    // The journal keeps trying, and the record must not then pass for what the caller got.
                    let mut late = run.clone();
                    late.warnings.add(
                        WarningReason::RecordedLate,
                        "The caller got a 503, because the run could not be recorded in time.",
                    );
                    drop(engine.journal.save(&as_logged(&files, &late)));
                    fail(&mut run, unrecorded);
                }
            }
            Err(refusal) => fail(&mut run, refusal),
        }
        engine.observer.run_ended(&context, &run);
        run
    }

    fn emit(&mut self, event: Event<'_>) {
        if let Some(listener) = &mut self.listener {
            listener.event(event);
        }
    }

    /// Waits for a slow caller, but not past the run's end.
    async fn flush(&mut self) -> Result<(), Error> {
        match &mut self.listener {
            Some(listener) => self.alarm.bound(None, poll_fn(|cx| listener.poll_flush(cx))).await.map(drop),
            None => Ok(()),
        }
    }

    /// Sends what the caller has room for.
    fn flush_if_ready(&mut self) {
        if let Some(listener) = &mut self.listener {
            _ = listener.poll_flush(&mut task::Context::from_waker(Waker::noop()));
        }
    }

    /// Writes the run as it stands.
    fn save(&mut self) -> BoxFuture<'static, Result<(), Error>> {
        self.pending_due = None;
        self.run.milliseconds = self.scope.clock.elapsed_ms();
        // Only a run that has ended can be continued, and its thread may be as large as its request.
        let bare = Thread { previous_run_id: self.run.thread.previous_run_id.clone(), ..Thread::default() };
        let thread = std::mem::replace(&mut self.run.thread, bare);
        let saved = self.scope.engine.journal.save_progress(&as_logged(self.scope.files, self.run), &mut self.offset);
        self.run.thread = thread;
        saved
    }

    /// Waits for `work`, but only until `timeout` or the run's time is over, or the caller has left.
    async fn wait<T>(&mut self, timeout: Duration, work: impl Future<Output = T>) -> Result<Option<T>, Error> {
        let (until, mut work) = (Instant::now() + timeout, pin!(work));
        if let Some(due) = self.pending_due.filter(|due| *due < until) {
            if let Some(done) = self.alarm.bound(Some(due), &mut work).await? {
                return Ok(Some(done));
            }
            // Nothing depends on this write; if it fails, the final one will say so.
            drop(self.save());
        }
        self.alarm.bound(Some(until), work).await
    }
}

/// A [`Scope`] that has no job yet.
struct Setting<'a> {
    engine: &'a Engine,
    context: &'a Context,
    clock: Clock<'a>,
    files: &'a RunFiles,
    lineage: Option<Lineage>,
}

impl Setting<'_> {
    async fn carry_out(
        self,
        request: Box<RunRequest>,
        listener: Option<&mut (dyn Listener + 'static)>,
        run: &mut Run,
    ) -> Result<Status, Error> {
        let Self { engine, context, clock, files, lineage } = self;
        if context.caller.key.grant.requests_per_minute.is_some() && lineage.is_none() {
            engine.journal.count_start(&context.caller.key).await?;
        }
        let template_values = lineage.as_ref().map(|lineage| &lineage.template_values);
        let prepared = Job::prepare(engine, context, *request, template_values, run).map(Box::new);
        files.digest_input(&mut run.input).await;
        let (job, prompt) = &mut *prepared?;
        let (descendants, mask) = (OnceLock::new(), OnceLock::new());
        let scope = Scope { engine, context, job, clock, lineage, files, descendants, mask };
        let mut session = Session {
            scope: &scope,
            run,
            listener: listener.map(|listener| listener as _),
            alarm: Alarm::new(clock),
            pending_due: Some(clock.started + WRITE_PENDING_AFTER),
            offset: Offset::default(),
            model: 0,
            round: 0,
            turn_is_out: false,
            child_degraded: false,
        };
        session.rounds(prompt).await?;
        Ok(status::of_answered(session.run, session.child_degraded))
    }
}

impl Scope<'_> {
    /// How many runs the family that this run belongs to has started.
    pub fn descendants(&self) -> &Arc<AtomicU32> {
        self.lineage.as_ref().map_or_else(|| self.descendants.get_or_init(Arc::default), |lineage| &lineage.descendants)
    }

    /// Hides every secret that this run could have sent anywhere. Most runs never need it.
    pub fn mask(&self) -> &Mask {
        self.mask.get_or_init(|| self.new_mask())
    }

    fn new_mask(&self) -> Mask {
        let caller = &self.context.caller;
        let provider_keys: Vec<_> = self.engine.providers.secrets().collect();
        let keys = provider_keys
            .iter()
            .chain(&caller.callback_token)
            .chain(&caller.key_secret)
            .map(ExposeSecret::expose_secret);
        Mask::new(keys.chain(self.job.tools.values().flat_map(|tool| tool.secret_values())))
    }
}

fn fail(run: &mut Run, error: Error) {
    run.status = if error.reason == Reason::Cancelled { Status::Cancelled } else { Status::Failed };
    run.error = Some(error);
}

/// The reply holds the files that tools returned; the log holds only their digests.
fn as_logged<'a>(files: &RunFiles, run: &'a Run) -> Cow<'a, Run> {
    if run.messages.iter().all(|message| message.documents().is_empty()) {
        return Cow::Borrowed(run);
    }
    let mut logged = run.clone();
    logged.keep_files();
    logged.messages.iter_mut().for_each(|message| files.keep_digests(message));
    Cow::Owned(logged)
}
