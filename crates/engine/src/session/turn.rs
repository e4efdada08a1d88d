//! Gets one acceptable turn: from the first model that can give one, asking again where it breaks a promise.

use std::borrow::Cow;

use toolgate_wire::catalog::Model;
use toolgate_wire::reply::{Delta, ModelTurn};
use toolgate_wire::{Ask, Checks, Error, FinishReason, Message, Part, Prompt, Reason, Resume, ToolUse};

use super::{Session, checks};
use crate::Event;

/// How often a provider may pause one turn before it counts as cut off.
const MAX_RESUMES: usize = 8;

impl Session<'_> {
    pub(super) async fn turn(&mut self, prompt: &Prompt) -> Result<(Vec<Message>, FinishReason), Error> {
        self.turn_is_out = false;
        let models = &self.scope.job.models;
        let mut outage: Option<Error> = None;
        loop {
            let model = &models[self.model];
            let error = match (self.fit_files(prompt, model).await, outage.take()) {
                (Ok(fitted), _) => match self.checked_turn(fitted, model).await {
                    Ok(turn) => return Ok((turn.messages, turn.finish)),
                    Err(error) => error,
                },
                // A fallback that cannot have the files is passed over, and the fault is still the outage.
                (Err(unfit), Some(outage))
                    if matches!(unfit.reason, Reason::FileUnsupported | Reason::FileUnreadable) =>
                {
                    Error { message: format!("{outage} {} could not take over. {unfit}", model.id), ..outage }
                }
                (Err(error), _) => return Err(error),
            };
            let is_ours = matches!(error.reason, Reason::StoreUnavailable | Reason::Overloaded);
            let is_outage = (error.reason.is_transient() && !is_ours) || error.reason == Reason::ProviderQuotaExhausted;
            let Some(next) = models.get(self.model + 1).filter(|_| is_outage && !self.turn_is_out) else {
                return Err(error);
            };
            self.run.warnings.add("fallback_used", format!("{} took over. {}", next.id, error.message));
            self.run.model = Some((&**next).into());
            self.model += 1;
            outage = Some(error);
        }
    }

    /// What is said to the model to set it right stays between the two: the caller gets only the turn that passed.
    async fn checked_turn(&mut self, mut prompt: Cow<'_, Prompt>, model: &Model) -> Result<ModelTurn, Error> {
        let mut ask = Ask { stream: self.listener.is_some(), ..Ask::default() };
        let mut repaired = false;
        loop {
            let (mut turn, checks) = self.whole_turn(&prompt, model, &ask).await?;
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
                let prompt = prompt.to_mut();
                prompt.messages.extend(turn.messages);
                prompt.messages.push(Message::user(checks::repair_request(&problem)));
                prompt.settings.tool_use = ToolUse::None;
                continue;
            }
            if turn.finish.is_whole()
                && !turn.messages.iter().any(|message| matches!(message.part, Part::Content(_) | Part::Call(_)))
            {
                turn.warnings.add("empty_answer", format!("{} ended its turn without saying anything.", model.id));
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
        Ok((turn, checks))
    }
}
