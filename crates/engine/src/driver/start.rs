//! Starts a run from its request.

use std::sync::Arc;
use std::time::Duration;

use toolgate_model::{Run, RunRequest, Status};
use toolgate_wire::json::Json;
use toolgate_wire::{Error, Prompt, Usage};

use super::halt::{end_with, finish};
use super::{Clock, Driver, admission, rejoin};
use crate::job::{Job, Lineage, Work, flow_additions};
use crate::{Context, Finished, Listener, ReplyWhen, Services};

pub(crate) async fn start(
    services: &Arc<Services>,
    context: Context,
    request: Box<RunRequest>,
    mut listener: Option<&mut (dyn Listener + 'static)>,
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
    if let Err(refusal) = services.journal.admit() {
        end_with(&mut record, Err(refusal));
        services.observer.run_ended(&context, &record);
        return record.into();
    }
    let allowed = Duration::from_millis(services.limits.run_timeout_ms);
    let clock = Clock::start(&context.cancel, 0, allowed, lineage.as_ref().map(|lineage| lineage.deadline));
    let files = services.files_of(&context);
    let family = lineage.as_ref().map(|lineage| lineage.family.clone());

    let works_before_paying = admission::works_before_paying(&request, &context);
    let flow = flow_additions(&request, lineage.as_deref());
    let mut prepared = prepare(services, &context, request, lineage, &mut record).await;
    if let (Ok((job, Work::Converse(_))), Some(_)) = (prepared.as_deref(), context.retry)
        && context.reply != ReplyWhen::Stored
        && job.may_act()
    {
        match Box::pin(rejoin(services, &context, listener.as_deref_mut())).await {
            Ok(Some(continued)) => return continued,
            Ok(None) => {}
            Err(error) => prepared = Err(error),
        }
    }
    if works_before_paying
        && prepared.as_deref().is_ok_and(|(job, _)| job.is_budgeted)
        && let Err(spent) = services.budgets.reserve(&context.caller.key, &record, 0.0).await
    {
        prepared = Err(spent);
    }
    files.digest_input(&mut record.input).await;
    let (job, work) = match prepared.as_deref_mut() {
        Ok(prepared) => prepared,
        Err(refusal) => {
            end_with(&mut record, Err(refusal.clone()));
            record.milliseconds = clock.elapsed_ms();
            finish(services, &context, &files, &mut record, None).await;
            return record.into();
        }
    };

    if let Work::Converse(state) = work
        && !job.models.is_empty()
    {
        job.start_recording(services, &files, &state.prompt, flow, &mut record).await;
    }

    let listener = listener.map(|listener| listener as _);
    let mut driver = Driver { family, ..Driver::new(services, &context, job, &files, &mut record, listener, clock) };
    // Only the first model is asked for vectors or counts: another's would look right, and be of no use.
    let answer = match work {
        Work::Converse(state) => {
            let last_event = driver.run_to_a_halt(state).await;
            drop(driver);
            return Finished { run: record, answer: None, last_event };
        }
        Work::Embed(embeddings) => Box::pin(driver.asker().embed(embeddings, &job.models[0])).await,
        Work::CountTokens(prompt) => Box::pin(driver.count_tokens(prompt)).await,
    };
    Box::pin(driver.end(answer.as_ref().map(|_| Status::Succeeded).map_err(Clone::clone))).await;
    driver.leave();
    drop(driver);
    Finished { answer: answer.ok(), ..record.into() }
}

async fn prepare(
    services: &Services,
    context: &Context,
    request: Box<RunRequest>,
    lineage: Option<Box<Lineage>>,
    record: &mut Run,
) -> Result<Box<(Job, Work)>, Error> {
    if context.caller.key.grant.requests_per_minute.is_some() && lineage.is_none() {
        services.rates.count_start(&context.caller.key).await?;
    }
    if let Some(schema) = admission::heavy_schema(&request) {
        Job::note_options(&request.options, record)?;
        Box::pin(admission::compile(services, context, schema)).await?;
    }
    Job::prepare(services, context, *request, lineage, record).map(Box::new)
}

impl Driver<'_> {
    async fn count_tokens(&mut self, prompt: &Prompt) -> Result<Json, Error> {
        let model = &self.job.models[0];
        let fitted = self.convert_files(prompt, model).await?;
        self.asker().count_tokens(fitted.as_deref().unwrap_or(prompt), model).await
    }
}
