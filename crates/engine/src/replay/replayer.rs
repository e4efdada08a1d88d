//! Asks for a replay's turns. It has the providers and the journal, and no tool's definition, transport or origin.

use std::ops::Range;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use secrecy::ExposeSecret;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use toolgate_model::{
    Budgets, Journal, Key, Limits, Mask, ReplayCall, ReplayStep, Reservation, Run, Status, TurnSummary, Validator,
    Verdict,
};
use toolgate_providers::{Asker, Host, Providers, TurnRequest};
use toolgate_wire::catalog::Model;
use toolgate_wire::json::{Json, Text};
use toolgate_wire::reply::Delta;
use toolgate_wire::{Call, Error, Message, Prompt, Reason, Tool, ToolUse};

use crate::driver::{Clock, end_with};

const ASK_BUDGET_EVERY: Duration = Duration::from_millis(50);

pub(super) struct Replayer<'a> {
    pub providers: &'a Providers,
    pub limits: &'a Limits,
    pub journal: &'a dyn Journal,
    /// `None` if the key has no budget.
    pub budgets: Option<&'a dyn Budgets>,
    pub key: &'a Key,
    pub cancel: &'a CancellationToken,
    pub max_cost_usd: Option<f64>,
    pub models: &'a [Arc<Model>],
    pub answer_schema: Option<&'a Arc<Validator>>,
    /// Declarations, each with the round from which it is offered.
    pub added_tools: &'a [(u32, Tool)],
}

struct ReplayHost<'a> {
    replayer: &'a Replayer<'a>,
    record: Run,
    clock: Clock<'a>,
    round: u32,
    mask: OnceLock<Mask>,
}

/// Where each turn of the model is among the run's messages. A last turn in which it said nothing is an empty range.
pub(super) fn recorded_turns(run: &Run) -> Vec<Range<usize>> {
    let (mut turns, mut start) = (Vec::new(), 0);
    for group in run.messages.chunk_by(|one, next| one.is_from_model() == next.is_from_model()) {
        turns.extend(group[0].is_from_model().then_some(start..start + group.len()));
        start += group.len();
    }
    let last_round = run.responses.last().map_or(0, |attempt| attempt.round as usize);
    if last_round > turns.len() && matches!(run.status, Status::Succeeded | Status::Degraded) {
        turns.push(start..start);
    }
    turns
}

impl Replayer<'_> {
    /// `prompt` is for the first turn. Returns `record` as it was committed.
    pub async fn replay(&self, recorded: &Run, prompt: Prompt, record: Run) -> Run {
        let clock = Clock::start(self.cancel, 0, Duration::from_millis(self.limits.run_timeout_ms), None);
        let mut host = ReplayHost { replayer: self, record, clock, round: 0, mask: OnceLock::new() };
        let outcome = host.take_turns(recorded, prompt).await;
        let ReplayHost { mut record, clock, .. } = host;
        record.milliseconds = clock.elapsed_ms();
        let is_whole = |step: &ReplayStep| step.replayed_turn.finish_reason.is_some_and(|finish| finish.is_whole());
        let status = if record.steps.iter().all(is_whole) { Status::Succeeded } else { Status::Degraded };
        record.verdict = outcome.is_ok().then(|| Verdict::worst(&record.steps));
        end_with(&mut record, outcome.map(|()| status));
        if let Err(unrecorded) = self.journal.save(&record).await {
            end_with(&mut record, Err(unrecorded));
        }
        record
    }
}

impl ReplayHost<'_> {
    async fn take_turns(&mut self, recorded: &Run, mut prompt: Prompt) -> Result<(), Error> {
        let &Replayer { providers, limits, journal, models, answer_schema, added_tools, .. } = self.replayer;
        let (mut given, mut model) = (0, 0);
        for turn in recorded_turns(recorded) {
            // If this node dies, what has been spent so far is still counted.
            drop(journal.save(&self.record));
            self.round += 1;
            prompt.messages.extend_from_slice(&recorded.messages[given..turn.start]);
            given = turn.start;
            for (_, tool) in added_tools.iter().filter(|(round, _)| *round == self.round) {
                if prompt.tools.iter().all(|offered| offered.name != tool.name) {
                    prompt.tools.push(tool.clone());
                }
            }
            let request = TurnRequest { prompt: &prompt, fitted: None, models, answer_schema };
            let asked = Asker::new(providers, limits, self).turn(request, &mut model).await;
            let (messages, error) = match asked {
                Ok(turn) => {
                    self.record.usage.finish_reason = Some(turn.finish);
                    (turn.messages, None)
                }
                Err(error) if matches!(error.reason, Reason::SchemaViolation | Reason::ToolChoiceNotHonoured) => {
                    (Vec::new(), Some(error))
                }
                Err(error) => return Err(error),
            };

            let (recorded_calls, replayed) =
                (calls(&recorded.messages[turn.clone()], &prompt), calls(&messages, &prompt));
            let mut replayed_turn = summary(&self.record, self.round, &messages);
            replayed_turn.finish_reason.take_if(|_| error.is_some());
            self.record.output = replayed_turn.text.clone();
            self.record.steps.push(ReplayStep {
                round: self.round,
                verdict: if error.is_some() { Verdict::Failed } else { Verdict::of(&recorded_calls, &replayed) },
                recorded: recorded_calls,
                replayed,
                recorded_turn: summary(recorded, self.round, &recorded.messages[turn]),
                replayed_turn,
                error,
            });
            // As in the loop, a forced choice binds the first round only.
            if prompt.settings.tool_use.forces_a_call() {
                prompt.tools = prompt.offered_tools().cloned().collect();
                prompt.settings.tool_use = ToolUse::Auto;
            }
        }
        Ok(())
    }
}

fn calls(turn: &[Message], prompt: &Prompt) -> Vec<ReplayCall> {
    let described = |call: &Call| ReplayCall {
        name: call.name.clone(),
        arguments: call.arguments.clone(),
        problem: check_arguments(call, prompt).err(),
    };
    turn.iter().filter_map(Message::call).map(described).collect()
}

fn check_arguments(call: &Call, prompt: &Prompt) -> Result<(), String> {
    let tool = prompt.offered_tools().find(|tool| tool.name == call.name).ok_or("no such tool was offered")?;
    let arguments = Json::inside(&call.arguments).and_then(|json| json.parse()).map_err(|_| "they are not JSON")?;
    // A caller's own tool may have a schema that does not compile. That is no fault of the model's.
    match tool.parameters.as_ref().map(Validator::of) {
        Some(Ok(schema)) => schema.check(&arguments),
        _ => Ok(()),
    }
}

fn summary(run: &Run, round: u32, turn: &[Message]) -> TurnSummary {
    let attempts = || run.responses.iter().filter(|attempt| attempt.round == round);
    TurnSummary {
        text: Text::join(turn.iter().filter_map(Message::content), ""),
        finish_reason: attempts().next_back().and_then(|attempt| attempt.usage.finish_reason),
        milliseconds: attempts().map(|attempt| attempt.milliseconds).sum(),
        cost_usd: attempts().map(|attempt| attempt.usage.cost_usd).sum(),
    }
}

impl Host for ReplayHost<'_> {
    fn record(&mut self) -> &mut Run {
        &mut self.record
    }

    fn round(&self) -> u32 {
        self.round
    }

    fn elapsed_ms(&self) -> u64 {
        self.clock.elapsed_ms()
    }

    fn mask(&self) -> &Mask {
        self.mask.get_or_init(|| {
            let secrets: Vec<_> = self.replayer.providers.secrets().collect();
            Mask::new(secrets.iter().map(ExposeSecret::expose_secret))
        })
    }

    fn check(&self) -> Result<(), Error> {
        self.clock.check()?;
        match self.replayer.max_cost_usd.zip(self.record.usage.cost_usd) {
            Some((limit, spent)) if spent >= limit => {
                let message = format!("The replay has cost ${spent:.6}, and `maxCostUsd` is {limit}.");
                Err(Error::new(Reason::CostLimitReached, message))
            }
            _ => Ok(()),
        }
    }

    async fn wait<T: Send>(
        &mut self,
        timeout: Duration,
        work: impl Future<Output = T> + Send,
    ) -> Result<Option<T>, Error> {
        self.clock.bound(Some(Instant::now() + timeout), pin!(work)).await
    }

    async fn reserve(&mut self, usd: impl FnOnce() -> f64 + Send) -> Result<(), Error> {
        let &Replayer { budgets: Some(budgets), key, limits, .. } = self.replayer else { return Ok(()) };
        let (usd, until) = (usd(), Instant::now() + Duration::from_millis(limits.budget_wait_ms));
        while let Reservation::Busy { refusal, .. } = budgets.reserve(key, &self.record, usd).await? {
            if Instant::now() >= until {
                return Err(refusal);
            }
            // A run that waits must hold no money that others are waiting for.
            budgets.release(key, &self.record).await?;
            self.wait(ASK_BUDGET_EVERY, std::future::pending::<()>()).await?;
        }
        Ok(())
    }

    /// A run with files is not replayed.
    async fn fit_files(&mut self, _: &Prompt, _: &Model) -> Result<Option<Box<Prompt>>, Error> {
        Ok(None)
    }

    fn is_streamed(&self) -> bool {
        false
    }

    fn delta(&mut self, _: usize, _: &Delta) {}

    async fn flush(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn restart_turn(&mut self) -> bool {
        true
    }
}
