//! A run from its request to its committed record.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use tokio::task::JoinSet;
use toolgate_model::{Offset, Run, RunRequest, Status, Thread};
use toolgate_wire::json::Json;
use toolgate_wire::{Error, Prompt, Reason, Usage, WarningReason};

use super::{Clock, Driver, WRITE_PENDING_AFTER};
use crate::documents::RunFiles;
use crate::job::{Job, Lineage, Work};
use crate::{Context, Finished, Listener, Services};

pub(crate) async fn run(
    services: &Arc<Services>,
    context: Context,
    request: Box<RunRequest>,
    listener: Option<&mut (dyn Listener + 'static)>,
    lineage: Option<Box<Lineage>>,
) -> Finished {
    let mut record = Run {
        id: context.id.id.clone(),
        timestamp: context.id.timestamp,
        key_id: context.caller.key.id.clone(),
        callback_origin: context.caller.callback_origin.as_ref().map(ToString::to_string),
        parent_run_id: lineage.as_ref().map(|lineage| lineage.parent_run_id.clone()),
        usage: Usage::free(),
        ..Run::default()
    };
    let mut answer = None;
    match services.journal.admit() {
        Ok(()) => {
            let started = tokio::time::Instant::now();
            let files =
                RunFiles::new(&services.files, &services.limits, &services.guarded, &context.definitions.origins);
            match carry_out(services, &context, &files, request, listener, lineage, &mut record).await {
                Ok(ended) => (record.status, answer) = ended,
                Err(error) => fail(&mut record, error),
            }
            record.milliseconds = started.elapsed().as_millis() as u64;
            commit(services, &files, &mut record).await;
        }
        Err(refusal) => fail(&mut record, refusal),
    }
    services.observer.run_ended(&context, &record);
    Finished { run: record, answer }
}

async fn carry_out(
    services: &Arc<Services>,
    context: &Context,
    files: &RunFiles<'_>,
    request: Box<RunRequest>,
    listener: Option<&mut (dyn Listener + 'static)>,
    lineage: Option<Box<Lineage>>,
    record: &mut Run,
) -> Result<(Status, Option<Json>), Error> {
    let clock = Clock::start(&context.cancel, &services.limits, lineage.as_ref().map(|lineage| lineage.deadline));
    if context.caller.key.grant.requests_per_minute.is_some() && lineage.is_none() {
        services.rates.count_start(&context.caller.key).await?;
    }
    let prepared = Job::prepare(services, context, *request, lineage, record).map(Box::new);
    files.digest_input(&mut record.input).await;
    let (job, work) = &mut *prepared?;
    let mut driver = Driver {
        services,
        context,
        job,
        files,
        record,
        listener: listener.map(|listener| listener as _),
        save_due: Some(clock.started + WRITE_PENDING_AFTER),
        clock,
        offset: Offset::default(),
        model: 0,
        round: 0,
        placed: JoinSet::new(),
        call_context: OnceLock::new(),
        mask: OnceLock::new(),
    };
    // Only the first model is asked for vectors or counts: another's would look right, and be of no use.
    let answer = match work {
        Work::Converse(state) => {
            driver.drive(state).await;
            return Ok((state.result(driver.record)?, None));
        }
        Work::Embed(embeddings) => Box::pin(driver.asker().embed(embeddings, &job.models[0])).await?,
        Work::CountTokens(prompt) => Box::pin(driver.count_tokens(prompt)).await?,
    };
    Ok((Status::Succeeded, Some(answer)))
}

async fn commit(services: &Services, files: &RunFiles<'_>, record: &mut Run) {
    let saved = services.journal.save(&as_logged(files, record));
    if let Err(unrecorded) = saved.await {
        // The journal keeps trying. When it succeeds, the record must not pass for what the caller got.
        let mut late = record.clone();
        let message = "The caller got a 503, because the run could not be recorded in time.";
        late.warnings.add(WarningReason::RecordedLate, message);
        drop(services.journal.save(&as_logged(files, &late)));
        fail(record, unrecorded);
    }
}

impl Driver<'_> {
    async fn count_tokens(&mut self, prompt: &Prompt) -> Result<Json, Error> {
        let model = &self.job.models[0];
        let fitted = self.convert_files(prompt, model).await?;
        self.asker().count_tokens(fitted.as_deref().unwrap_or(prompt), model).await
    }

    /// Writes the record as it stands.
    pub(super) fn save(&mut self) -> BoxFuture<'static, Result<(), Error>> {
        self.save_due = None;
        self.record.milliseconds = self.clock.elapsed_ms();
        // Only a run that has ended can be continued, and its thread may be as large as its request.
        let bare = Thread { previous_run_id: self.record.thread.previous_run_id.clone(), ..Thread::default() };
        let thread = std::mem::replace(&mut self.record.thread, bare);
        let saved = self.services.journal.save_progress(&as_logged(self.files, self.record), &mut self.offset);
        self.record.thread = thread;
        saved
    }
}

fn fail(record: &mut Run, error: Error) {
    record.status = if error.reason == Reason::Cancelled { Status::Cancelled } else { Status::Failed };
    record.error = Some(error);
}

/// The reply holds the files that tools returned. The log holds only their digests.
fn as_logged<'a>(files: &RunFiles<'_>, record: &'a Run) -> Cow<'a, Run> {
    if record.messages.iter().all(|message| message.documents().is_empty()) {
        return Cow::Borrowed(record);
    }
    let mut logged = record.clone();
    logged.keep_files();
    logged.messages.iter_mut().for_each(|message| files.keep_digests(message));
    Cow::Owned(logged)
}
