//! The loop. A request with no tools for the gateway to run is a loop of one round.

use toolgate_model::OnToolFailure;
use toolgate_wire::json::Text;
use toolgate_wire::{Call, Error, FailureReason, FinishReason, Message, Prompt, Reason, ToolUse, WarningReason};

use super::Session;
use crate::Event;
use crate::tools::CallOutcome;

impl Session<'_> {
    pub(super) async fn rounds(&mut self, prompt: &mut Prompt) -> Result<(), Error> {
        if let Some(errand) = &prompt.extras.errand {
            return Box::pin(self.errand(prompt, errand)).await;
        }
        loop {
            let fitted = self.fit_files(prompt, &self.scope.job.models[self.model]).await?;
            // A file that the first model cannot have is the request's fault, and is said before any stream opens.
            if let Some(listener) = self.listener.as_mut().filter(|_| self.round == 0) {
                listener.event(Event::Started(self.run));
            }
            self.check_may_go_on()?;
            self.round += 1;
            let (messages, finish) = self.turn(prompt, fitted).await?;
            self.run.usage.finish_reason = Some(finish);
            self.run.output = Text::join(messages.iter().filter_map(Message::content), "");
            let (ours, callers) = self.sort_calls(prompt, &messages);
            self.append(prompt, messages);
            if ours.is_empty() {
                return Ok(());
            }
            if finish != FinishReason::ToolUse {
                self.abandon(prompt, &ours, "The turn was cut off.");
                return Ok(());
            }

            let first_record = self.run.tool_calls.len();
            // Boxed, so that a run with no call to place does not carry this future.
            match Box::pin(self.call_round(&ours)).await {
                Ok(results) => self.append(prompt, results),
                Err(error) => {
                    self.abandon(prompt, &ours, &error.message);
                    return Err(error);
                }
            }
            self.check_abort(first_record)?;
            if callers > 0 {
                return Ok(());
            }
            // A forced choice binds the first round only, or the loop could never end.
            if prompt.settings.tool_use.forces_a_call() {
                prompt.tools = prompt.offered_tools().cloned().collect();
                prompt.settings.tool_use = ToolUse::Auto;
            }
        }
    }

    /// The calls that the gateway answers, and how many are the caller's.
    fn sort_calls(&mut self, prompt: &Prompt, messages: &[Message]) -> (Vec<Call>, usize) {
        let job = &self.scope.job;
        let (mut ours, mut callers) = (Vec::new(), 0);
        for call in messages.iter().filter_map(Message::call) {
            let offered = prompt.offered_tools().any(|tool| tool.name == call.name)
                || prompt.hosted_tools.iter().any(|tool| tool.declares(&call.name));
            if job.runs_tools && (!offered || job.tools.contains_key(&*call.name.decode())) {
                ours.push(call.clone());
                continue;
            }
            callers += 1;
            if !offered {
                self.run.warnings.add(
                    WarningReason::ToolUnknown,
                    format!("The model called `{}`, which it was not offered.", call.name),
                );
            }
        }
        (ours, callers)
    }

    fn append(&mut self, prompt: &mut Prompt, messages: Vec<Message>) {
        self.emit(Event::Messages(&messages));
        if self.scope.job.runs_tools {
            prompt.messages.extend_from_slice(&messages);
        }
        self.run.messages.extend(messages);
    }

    /// Answers calls that will not be placed, so that the conversation can still be continued.
    fn abandon(&mut self, prompt: &mut Prompt, calls: &[Call], why: &str) {
        let outcome = CallOutcome::failed(409, FailureReason::NotRun, format!("The tool was not run. {why}"));
        self.append(prompt, calls.iter().map(|call| outcome.clone().into_message(call)).collect());
    }

    pub(super) fn check_may_go_on(&self) -> Result<(), Error> {
        self.scope.clock.check()?;
        match self.scope.job.options.max_cost_usd.zip(self.run.usage.cost_usd) {
            Some((limit, spent)) if spent >= limit && (spent > 0.0 || self.round == 0) => {
                let message = format!("The run has cost ${spent:.6}, and `maxCostUsd` is {limit}.");
                Err(Error::new(Reason::CostLimitReached, message))
            }
            _ => Ok(()),
        }
    }

    fn check_abort(&self, first_record: usize) -> Result<(), Error> {
        let mut failures =
            self.run.tool_calls[first_record..].iter().filter_map(|call| Some((&call.name, call.failure.as_ref()?)));
        match failures.next().filter(|_| self.scope.job.options.on_tool_failure == Some(OnToolFailure::Abort)) {
            Some((name, failure)) => {
                let reason = failure.reason.as_deref().unwrap_or_default();
                Err(Error::new(Reason::ToolFailed, format!("The tool `{name}` failed ({reason}). {}", failure.message)))
            }
            None => Ok(()),
        }
    }
}
