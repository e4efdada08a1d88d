//! Gets one acceptable turn: from the first model that can give one, asking again where it breaks a promise.

use std::borrow::Cow;

use toolgate_wire::catalog::Model;
use toolgate_wire::reply::{Delta, ModelTurn};
use toolgate_wire::{Ask, Checks, Error, FinishReason, Message, Part, Prompt, Reason, Resume, ToolUse, WarningReason};

use super::{Session, checks};
use crate::Event;

/// How often a provider may pause one turn before it counts as cut off.
const MAX_RESUMES: usize = 8;

impl Session<'_> {
    /// `fitted` is the prompt with its files made for the model in use, if it has any.
    pub(super) async fn turn(
        &mut self,
        prompt: &Prompt,
        mut fitted: Option<Box<Prompt>>,
    ) -> Result<(Vec<Message>, FinishReason), Error> {
        self.turn_is_out = false;
        loop {
            match self.checked_turn(fitted.as_deref().unwrap_or(prompt), &self.scope.job.models[self.model]).await {
                Ok(turn) => return Ok((turn.messages, turn.finish)),
                Err(error) => fitted = self.fall_back(prompt, error).await?,
            }
        }
    }

    /// Moves on to the next model that can have the prompt's files, if `error` is an outage.
    async fn fall_back(&mut self, prompt: &Prompt, mut error: Error) -> Result<Option<Box<Prompt>>, Error> {
        let is_ours = matches!(error.reason, Reason::StoreUnavailable | Reason::Overloaded);
        let is_outage = (error.reason.is_transient() && !is_ours) || error.reason == Reason::ProviderQuotaExhausted;
        while let Some(next) = self.scope.job.models.get(self.model + 1).filter(|_| is_outage && !self.turn_is_out) {
            self.run.warnings.add(WarningReason::FallbackUsed, format!("{} took over. {}", next.id, error.message));
            self.run.model = Some((&**next).into());
            self.model += 1;
            match self.fit_files(prompt, next).await {
                // The fault is still the outage.
                Err(unfit) if matches!(unfit.reason, Reason::FileUnsupported | Reason::FileUnreadable) => {
                    error.message = format!("{error} {} could not take over. {unfit}", next.id);
                }
                fitted => return fitted,
            }
        }
        Err(error)
    }

    /// What is said to the model to set it right stays between the two: the caller gets only the turn that passed.
    async fn checked_turn(&mut self, prompt: &Prompt, model: &Model) -> Result<ModelTurn, Error> {
        let mut ask = Ask { stream: self.listener.is_some(), ..Ask::default() };
        let (mut corrected, mut repaired) = (None::<Box<Prompt>>, false);
        loop {
            let prompt = corrected.as_deref().unwrap_or(prompt);
            let (mut turn, checks) = self.whole_turn(prompt, model, &ask).await?;
            if let Err(broken) = checks::tool_choice(&prompt.settings.tool_use, checks, &turn) {
                self.reject(Reason::ToolChoiceNotHonoured, format!("{} {broken}.", model.id), !ask.insist)?;
                ask.insist = true;
                continue;
            }
            if let Some(schema) = &self.scope.job.answer_schema
                && let Err(problem) = checks::answer(schema, &mut turn)
            {
                let can_mend = turn.finish.is_whole() && (checks.schema_deferred || !repaired);
                let message = format!("The answer of {} does not fit `responseSchema`: {problem}.", model.id);
                self.reject(Reason::SchemaViolation, message, can_mend)?;
                // The turn in which the provider first can enforce the schema is not yet the repair.
                repaired = !checks.schema_deferred;
                let mut prompt = Box::new(prompt.clone());
                prompt.messages.extend(turn.messages);
                prompt.messages.push(Message::user(checks::repair_request(&problem)));
                prompt.settings.tool_use = ToolUse::None;
                corrected = Some(prompt);
                continue;
            }
            if turn.finish.is_whole()
                && !turn.messages.iter().any(|message| matches!(message.part, Part::Content(_) | Part::Call(_)))
            {
                turn.warnings
                    .add(WarningReason::EmptyAnswer, format!("{} ended its turn without saying anything.", model.id));
            }
            self.run.warnings.extend(std::mem::take(&mut turn.warnings));
            if self.listener.is_some() && !self.turn_is_out {
                let attempt = self.run.responses.len();
                Delta::replay(&turn.messages).for_each(|delta| self.emit(Event::Delta { attempt, delta: &delta }));
            }
            return Ok(turn);
        }
    }

    /// Marks the last attempt as not accepted. It is the run's error unless the model can be asked again.
    fn reject(&mut self, reason: Reason, message: String, may_ask_again: bool) -> Result<(), Error> {
        let error = Error::new(reason, message);
        if let Some(attempt) = self.run.responses.last_mut() {
            attempt.error = Some(error.clone());
        }
        if may_ask_again && !self.turn_is_out { self.check_may_go_on() } else { Err(error) }
    }

    /// Joins the pieces of a turn that the provider pauses.
    async fn whole_turn(&mut self, prompt: &Prompt, model: &Model, ask: &Ask) -> Result<(ModelTurn, Checks), Error> {
        let (mut turn, checks) = self.ask(prompt, model, ask).await?;
        if turn.resume.is_some() {
            // Boxed, so that a turn that is not paused does not carry this future.
            Box::pin(self.resume(&mut turn, prompt, model, ask)).await?;
        }
        Ok((turn, checks))
    }

    async fn resume(&mut self, turn: &mut ModelTurn, prompt: &Prompt, model: &Model, ask: &Ask) -> Result<(), Error> {
        for _ in 0..MAX_RESUMES {
            let Some(resume) = turn.resume.take() else { break };
            self.check_may_go_on()?;
            let mut continued = Cow::Borrowed(prompt);
            if resume == Resume::AsItIs {
                continued.to_mut().messages.extend_from_slice(&turn.messages);
            }
            let (rest, _) = self.ask(&continued, model, &Ask { resume: Some(resume), ..ask.clone() }).await?;
            turn.append(rest);
        }
        Ok(())
    }
}
