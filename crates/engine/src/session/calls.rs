//! One round of calls: planned, written down, placed in parallel, and recorded.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use toolgate_model::{CallRecord, Status};
use toolgate_wire::{Call, Error, Message, Reason, WarningReason};

use super::Session;
use crate::Event;
use crate::tools::{self, Allowance, CallOutcome};

impl Session<'_> {
    /// The results, in the order of the calls. If it fails, no call was placed.
    pub(super) async fn call_round(&mut self, calls: &[Call]) -> Result<Vec<Message>, Error> {
        let scope = self.scope;
        if self.round > scope.job.max_rounds {
            let message =
                format!("The model still wants tools after {} rounds of calls (`maxToolCalls`).", scope.job.max_rounds);
            return Err(Error::new(Reason::ToolLimitReached, message));
        }
        self.release().await?;
        self.flush().await?;
        self.check_may_go_on()?;

        let first = self.run.tool_calls.len();
        let mut actions = Vec::with_capacity(calls.len());
        for (position, call) in calls.iter().enumerate() {
            let Call { id, name, arguments } = call.clone();
            let offset_ms = scope.clock.elapsed_ms();
            let mut record = CallRecord { id, name, arguments, round: self.round, offset_ms, ..CallRecord::default() };
            actions.push(tools::plan(scope, call, position, &mut record, &mut self.run.warnings));
            self.run.tool_calls.push(record);
        }
        if let Err(unrecorded) = self.save().await.and_then(|()| scope.clock.check()) {
            self.run.tool_calls.truncate(first);
            return Err(unrecorded);
        }
        (first..self.run.tool_calls.len()).for_each(|index| self.announce(index, |record| Event::CallStarted(record)));

        let spent = self.run.usage.cost_usd.unwrap_or_default();
        let agents = actions.iter().filter(|action| matches!(action, tools::Action::Agent(_))).count().max(1);
        let allowance = Allowance {
            rounds: scope.job.max_rounds - (self.round - 1),
            cost_usd: scope.job.options.max_cost_usd.map(|limit| (limit - spent) / agents as f64),
        };
        let placed = actions.into_iter().enumerate().map(|(position, action)| async move {
            let started = scope.clock.elapsed_ms();
            let outcome = tools::perform(scope, action, allowance).await;
            (position, outcome, scope.clock.elapsed_ms() - started)
        });
        // Nothing cuts this short, not even the caller's leaving: a call that was placed has its outcome recorded.
        let mut placed: FuturesUnordered<_> = placed.collect();
        let mut results = vec![None; calls.len()];
        let mut with_files = Vec::new();
        while let Some((position, outcome, milliseconds)) = placed.next().await {
            if !outcome.documents.is_empty() {
                with_files.push((position, outcome, milliseconds));
                continue;
            }
            results[position] = Some(self.record(first + position, &calls[position], outcome, milliseconds));
        }
        // Reading a file takes a while, in which the calls still under way would not be served.
        for (position, mut outcome, milliseconds) in with_files {
            Box::pin(self.admit_files(&mut outcome)).await;
            results[position] = Some(self.record(first + position, &calls[position], outcome, milliseconds));
        }
        // The outcomes reach the log with the next write, which a slow model turn must not put off.
        self.pending_due = Some(tokio::time::Instant::now() + super::WRITE_PENDING_AFTER);
        Ok(results.into_iter().flatten().collect())
    }

    /// Returns the result for the model.
    fn record(&mut self, index: usize, call: &Call, mut outcome: CallOutcome, milliseconds: u64) -> Message {
        let record = &mut self.run.tool_calls[index];
        record.milliseconds = milliseconds;
        record.http_status = outcome.http_status;
        record.failure.clone_from(&outcome.failure);
        if outcome.redacted {
            self.run.warnings.add(
                WarningReason::SecretRedacted,
                format!("The tool `{}` echoed a secret, which was masked.", record.name),
            );
        }
        if let Some(child) = outcome.child.take() {
            self.run.usage.add(&child.usage);
            if child.status == Status::Degraded {
                self.child_degraded = true;
                self.run.warnings.add(
                    WarningReason::ChildRunDegraded,
                    format!("The run {} of `{}` is degraded.", child.id, record.name),
                );
            }
        }
        let message = outcome.into_message(call);
        record.result = message.result().map(|result| result.content.clone());
        self.announce(index, |record| Event::CallEnded(record));
        message
    }

    fn announce(&mut self, index: usize, event: fn(&CallRecord) -> Event<'_>) {
        if let Some(listener) = &mut self.listener {
            listener.event(event(&self.run.tool_calls[index]));
        }
        self.flush_if_ready();
    }
}
