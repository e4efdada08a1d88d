//! Continues a run from its stored steps: for the scheduler, for a retry of its request, or for its parent.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};
use toolgate_egress::Origin;
use toolgate_model::{
    Attendance, Caller, Checkpoint, Key, RecordWrite, RunId, Status, StoredFamily, Taker, Transition, WaitKind,
};
use toolgate_tools::CallOutcome;
use toolgate_wire::{Error, Message, Reason};

use super::{Clock, Driver, key_is_gone};
use crate::event_log::EventLog;
use crate::family::{Family, Flags};
use crate::job::{Job, resume_recording};
use crate::state::{RunState, Stage};
use crate::steps::{Restored, Steps};
use crate::{Context, Event, Finished, Listener, ReplyWhen, Services};

const ASK_AGAIN_EVERY: Duration = Duration::from_millis(50);
/// Longer than another node takes to notice that a caller has left, and to say so.
const NOTICED_WITHIN: Duration = Duration::from_millis(250);

/// A stored run that is about to be driven.
pub(super) struct Entry {
    pub restored: Restored,
    pub family: Arc<Family>,
    /// Its parent's.
    pub deadline: Option<Instant>,
    pub events: Option<EventLog>,
    /// With this, the run only ends.
    pub fault: Option<Error>,
}

/// Continues the run that an earlier copy of this request started, if that lost its caller. `None` if there is none.
pub(crate) async fn rejoin(
    services: &Arc<Services>,
    context: &Context,
    listener: Option<&mut (dyn Listener + 'static)>,
) -> Result<Option<Finished>, Error> {
    let Some(retry) = context.retry else { return Ok(None) };
    let (since, mut first_heartbeats) = (Instant::now(), HashMap::new());
    loop {
        let mut is_undecided = false;
        for (id, attendance) in services.families.started_by(retry.fingerprint).await? {
            is_undecided |= match attendance {
                Attendance::Gone => match services.families.take(&id, Taker::Retry).await? {
                    Some(stored) => return resume(services, id, stored, Some(context), listener).await.map(Some),
                    // Its node is still finishing calls, or driving it in the background.
                    None => true,
                },
                Attendance::OnThisNode => services.driven.get(&id).is_some_and(|family| family.stop.is_cancelled()),
                // If that node lives, its caller is another who sent the same request. If not, its lease will end.
                Attendance::OnAnotherNode { heartbeat } => {
                    *first_heartbeats.entry(id).or_insert(heartbeat) == heartbeat || since.elapsed() < NOTICED_WITHIN
                }
            };
        }
        if !is_undecided {
            return Ok(None);
        }
        if context.cancel.run_until_cancelled(sleep(ASK_AGAIN_EVERY)).await.is_none() {
            return Err(Error::new(Reason::Cancelled, "The caller left while this retry waited for the first run."));
        }
    }
}

/// Drives a family that this node has taken. `retry` is the request that continues it, if one does.
pub(crate) async fn resume(
    services: &Arc<Services>,
    id: String,
    StoredFamily { epoch, is_background, steps, last_event, inbox, token }: StoredFamily,
    retry: Option<&Context>,
    listener: Option<&mut (dyn Listener + 'static)>,
) -> Result<Finished, Error> {
    let mut runs = HashMap::<_, Vec<_>>::new();
    steps.into_iter().for_each(|(run_id, step)| runs.entry(run_id).or_default().push(step));
    let restored = match Steps::restore(runs.remove(&id).unwrap_or_default()) {
        Ok(restored) => restored,
        Err(cause) => {
            let transition = Some(Transition::Unreadable);
            let checkpoint = Box::new(Checkpoint { family: id.clone(), epoch, transition, ..Checkpoint::default() });
            drop(services.families.checkpoint(RecordWrite::Unchanged, checkpoint));
            return Err(Error::new(Reason::Interrupted, format!("The stored state of {id} cannot be read: {cause}.")));
        }
    };

    let Restored { record, setup, .. } = &restored;
    let key = services.families.key(&record.key_id);
    let fault = key.is_none().then(key_is_gone);
    let run_id = RunId { id: id.clone(), timestamp: record.timestamp };
    let mut context = retry.cloned().unwrap_or_else(|| {
        let key = key.unwrap_or_else(|| Arc::new(Key::unknown(&record.key_id)));
        let callback_origin = record.callback_origin.as_deref().and_then(|origin| Origin::parse_callback(origin).ok());
        let caller = Caller { callback_origin, trace: setup.trace, ..Caller::new(key) };
        Context { reply: ReplyWhen::Never, ..Context::new(run_id.clone(), caller, services.families.definitions()) }
    });
    context.id = run_id;
    context.caller.callback_token = context.caller.callback_token.or(token.filter(|_| setup.had_token));

    let flags = Flags { is_stored: true, is_background, ..Flags::default() };
    let mut family = Family::new(id, epoch, context.cancel.clone(), flags);
    (family.descendants, family.children) = ((runs.len() as u32).into(), runs.into());
    let family = Arc::new(family);
    family.deliver(inbox);
    services.driven.add(&family);
    let events = last_event.map(|(number, event)| EventLog::after(number, &event));
    Ok(enter(services, context, Entry { restored, family, deadline: None, events, fault }, listener).await)
}

pub(super) async fn enter(
    services: &Arc<Services>,
    mut context: Context,
    Entry { restored, family, deadline, events, fault }: Entry,
    listener: Option<&mut (dyn Listener + 'static)>,
) -> Finished {
    let Restored { setup, position, mut state, mut record, steps } = restored;
    context.id.timestamp = record.timestamp;
    let (job, unusable) = Job::restore(services, &context, setup, &state);
    record.model = job.models.get(position.model).map(|model| (&**model).into()).or(record.model);
    record.background = events.is_some();
    resume_recording(services, &state, &mut record);
    let files = services.files_of(&context);
    for document in record.messages.iter().flat_map(Message::documents) {
        // The log's digests are looked up among the files that have been loaded.
        _ = files.content(document).await;
    }

    let elapsed_ms = Timestamp::now().duration_since(record.timestamp).as_millis().max(0) as u64;
    let clock = Clock::start(&context.cancel, elapsed_ms, Duration::from_millis(position.remaining_ms), deadline);
    let listener = listener.map(|listener| listener as _);
    let mut driver = Driver::new(services, &context, &job, &files, &mut record, listener, clock);
    (driver.family, driver.model, driver.round) = (Some(family), position.model, state.turns);
    (driver.unsaved.steps, driver.unsaved.events) = (steps, events.map(Box::new));
    if let Some(listener) = &mut driver.listener {
        Event::replay(driver.record, |event| listener.event(event));
    }

    // If this write fails, so does the next one that a call depends on.
    _ = driver.save_whole(Status::Pending, None).await;
    driver.recover(&mut state).await;
    if let Some(error) = fault.or(unusable) {
        Box::pin(driver.fail(&mut state, error)).await;
    }
    let last_event = driver.run_to_a_halt(&mut state).await;
    drop(driver);
    Finished { run: record, answer: None, last_event }
}

impl Driver<'_> {
    /// Settles the calls that an earlier driver placed and did not see return, and those that waited for the token.
    async fn recover(&mut self, state: &mut RunState) {
        let has_token = self.context.caller.callback_token.is_some();
        for (position, open) in state.calls().to_vec().into_iter().enumerate() {
            match open.stage {
                Stage::Placed { repeatable: true, .. } => self.move_call(state, position, Stage::Ready),
                Stage::Placed { .. } => {
                    let outcome = CallOutcome::unknown(503, "The gateway stopped before the tool answered.");
                    self.take_response(state, position, outcome).await;
                }
                stage if has_token && stage.waits().iter().any(|wait| wait.kind == WaitKind::Token) => {
                    if let Stage::Waiting(wait) = stage {
                        self.family().answers().remove(&wait.id());
                        self.unsaved.closed.push(wait.id());
                    }
                    self.move_call(state, position, Stage::Ready);
                }
                _ => {}
            }
        }
    }
}
