//! Gets one acceptable turn from the first model that can give one. A turn that fails a check is asked for again.

use std::borrow::Cow;
use std::sync::Arc;

use toolgate_model::Validator;
use toolgate_wire::catalog::Model;
use toolgate_wire::reply::{ModelTurn, OriginalReply};
use toolgate_wire::{Ask, Checks, Error, FinishReason, Message, Part, Prompt, Reason, Resume, ToolUse, WarningReason};

use crate::{Asker, Host, checks};

/// How often a provider may pause one turn before it counts as cut off.
const MAX_RESUMES: usize = 8;

pub struct TurnRequest<'a> {
    pub prompt: &'a Prompt,
    /// The prompt with its files converted for the model in use, if it has any.
    pub fitted: Option<Box<Prompt>>,
    /// In the order in which they are tried.
    pub models: &'a [Arc<Model>],
    pub answer_schema: Option<&'a Validator>,
}

impl<H: Host> Asker<'_, H> {
    /// `in_use` is the position of the model to ask first. It moves on when a fallback takes over.
    pub async fn turn(&mut self, request: TurnRequest<'_>, in_use: &mut usize) -> Result<ModelTurn, Error> {
        let TurnRequest { prompt, mut fitted, models, answer_schema } = request;
        loop {
            self.has_fallback = *in_use + 1 < models.len();
            match self.checked_turn(fitted.as_deref().unwrap_or(prompt), &models[*in_use], answer_schema).await {
                Ok(turn) => return Ok(turn),
                Err(error) => fitted = self.fall_back(prompt, models, in_use, error).await?,
            }
        }
    }

    /// If `error` is an outage, moves on to the next model that can take the prompt's files.
    async fn fall_back(
        &mut self,
        prompt: &Prompt,
        models: &[Arc<Model>],
        in_use: &mut usize,
        mut error: Error,
    ) -> Result<Option<Box<Prompt>>, Error> {
        let is_ours = matches!(error.reason, Reason::StoreUnavailable | Reason::Overloaded);
        let is_outage = (error.reason.is_transient() && !is_ours) || error.reason == Reason::ProviderQuotaExhausted;
        while let Some(next) = models.get(*in_use + 1).filter(|_| is_outage && self.start_over()) {
            let record = self.host.record();
            record.warnings.add(WarningReason::FallbackUsed, format!("{} took over. {}", next.id, error.message));
            record.model = Some((&**next).into());
            *in_use += 1;
            match self.host.fit_files(prompt, next).await {
                // The fault is still the outage.
                Err(unfit) if matches!(unfit.reason, Reason::FileUnsupported | Reason::FileUnreadable) => {
                    error.message = format!("{error} {} could not take over. {unfit}", next.id);
                }
                fitted => return fitted,
            }
        }
        Err(error)
    }

    /// The caller gets only the turn that passed. It never sees a rejected turn, or the request to correct it.
    async fn checked_turn(
        &mut self,
        prompt: &Prompt,
        model: &Model,
        answer_schema: Option<&Validator>,
    ) -> Result<ModelTurn, Error> {
        let mut ask = Ask { stream: self.host.is_streamed(), ..Ask::default() };
        let (mut corrected, mut repaired) = (None::<Box<Prompt>>, false);
        loop {
            let prompt = corrected.as_deref().unwrap_or(prompt);
            let (mut turn, checks) = self.whole_turn(prompt, model, &ask).await?;
            if let Err(broken) = checks::tool_choice(&prompt.settings.tool_use, checks, &turn) {
                self.reject(Reason::ToolChoiceNotHonoured, format!("{} {broken}.", model.id), !ask.insist)?;
                ask.insist = true;
                continue;
            }
            if let Some(schema) = answer_schema
                && let Err(problem) = checks::answer(schema, &mut turn)
            {
                let can_mend = turn.finish.is_whole() && (checks.schema_deferred || !repaired);
                let message = format!("The answer of {} does not fit `responseSchema`: {problem}.", model.id);
                self.reject(Reason::SchemaViolation, message, can_mend)?;
                // Some providers enforce a schema only in a turn without tools. Asking for that turn is not the repair.
                repaired = !checks.schema_deferred;
                let mut prompt = Box::new(prompt.clone());
                prompt.messages.extend(turn.messages);
                prompt.messages.push(Message::user(checks::repair_request(&problem)));
                prompt.settings.tool_use = ToolUse::None;
                corrected = Some(prompt);
                continue;
            }
            let says_something = |message: &Message| matches!(message.part, Part::Content(_) | Part::Call(_));
            if turn.finish.is_whole()
                && turn.finish != FinishReason::ToolUse
                && !turn.messages.iter().any(says_something)
            {
                let message = format!("{} ended its turn without saying anything.", model.id);
                turn.warnings.add(WarningReason::EmptyAnswer, message);
            }
            self.host.record().warnings.extend(std::mem::take(&mut turn.warnings));
            if ask.stream && !self.has_streamed {
                let attempt = self.host.record().responses.len();
                turn.replay().iter().for_each(|delta| self.host.delta(attempt, delta));
            }
            if let Some(OriginalReply::Body(body)) = turn.original.take() {
                self.host.record().thread.provider_reply = Some(body);
            }
            return Ok(turn);
        }
    }

    /// Marks the last attempt as not accepted. That is the run's error, unless the model can be asked again.
    fn reject(&mut self, reason: Reason, message: String, may_ask_again: bool) -> Result<(), Error> {
        let error = Error::new(reason, message);
        if let Some(attempt) = self.host.record().responses.last_mut() {
            attempt.error = Some(error.clone());
        }
        if may_ask_again && self.start_over() { self.host.check() } else { Err(error) }
    }

    /// Joins the pieces of a turn that the provider pauses.
    async fn whole_turn(&mut self, prompt: &Prompt, model: &Model, ask: &Ask) -> Result<(ModelTurn, Checks), Error> {
        let (mut turn, checks) = self.generate(prompt, model, ask).await?;
        if turn.resume.is_some() {
            // Boxed, so that a turn that is not paused does not carry this future.
            Box::pin(self.resume(&mut turn, prompt, model, ask)).await?;
        }
        Ok((turn, checks))
    }

    async fn resume(&mut self, turn: &mut ModelTurn, prompt: &Prompt, model: &Model, ask: &Ask) -> Result<(), Error> {
        for _ in 0..MAX_RESUMES {
            let Some(resume) = turn.resume.take() else { break };
            self.host.check()?;
            let mut continued = Cow::Borrowed(prompt);
            if resume == Resume::AsItIs {
                continued.to_mut().messages.extend_from_slice(&turn.messages);
            }
            let (rest, _) = self.generate(&continued, model, &Ask { resume: Some(resume), ..ask.clone() }).await?;
            turn.append(rest);
        }
        Ok(())
    }
}
