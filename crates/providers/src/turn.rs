//! Gets one acceptable turn from the first model that can give one. A turn that fails a check is asked for again.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use toolgate_model::Validator;
use toolgate_wire::catalog::Model;
use toolgate_wire::reply::{ModelTurn, OriginalReply};
use toolgate_wire::{Ask, Checks, Error, FinishReason, Message, Part, Prompt, Reason, Resume, ToolUse, WarningReason};

use crate::health::Rest;
use crate::pool::{self, Standing};
use crate::{Asker, Host, checks};

/// How often a provider may pause one turn before it counts as cut off.
const MAX_RESUMES: usize = 8;

pub struct TurnRequest<'a> {
    pub prompt: &'a Prompt,
    /// The prompt with its files converted for the model in use, if it has any.
    pub fitted: Option<Box<Prompt>>,
    /// In the order in which they are tried.
    pub models: &'a [Arc<Model>],
    pub answer_schema: Option<&'a Arc<Validator>>,
}

/// The models that are left to try.
struct Candidates {
    ahead: Range<usize>,
    /// One that was passed over. If all the others fail, it is better than an error.
    last_resort: Option<usize>,
}

impl<H: Host> Asker<'_, H> {
    /// `in_use` is the position of the model to ask first. It changes when a fallback takes over.
    pub async fn turn(&mut self, request: TurnRequest<'_>, in_use: &mut usize) -> Result<ModelTurn, Error> {
        let TurnRequest { prompt, mut fitted, models, answer_schema } = request;
        let health = &self.providers.health;
        let is_worth_a_try = |rest: &Rest| !rest.is_firm && rest.reason != Reason::ProviderTimeout;
        let left_behind = *in_use > 0 && pool::rest_of(health, &models[0]).as_ref().is_none_or(is_worth_a_try);
        let mut candidates = Candidates { ahead: *in_use + 1..models.len(), last_resort: left_behind.then_some(0) };
        loop {
            let model = &models[*in_use];
            self.standing = match models {
                [_] => Standing::Alone,
                _ if candidates.ahead.is_empty() => Standing::Last,
                _ => Standing::HasFallback,
            };
            let error = match (self.standing == Standing::HasFallback).then(|| pool::rest_of(health, model)).flatten() {
                Some(rest) => {
                    candidates.last_resort = candidates.last_resort.or(is_worth_a_try(&rest).then_some(*in_use));
                    pool::resting(model, rest)
                }
                None => match self.checked_turn(fitted.as_deref().unwrap_or(prompt), model, answer_schema).await {
                    Ok(turn) => return Ok(turn),
                    Err(error) => error,
                },
            };
            fitted = self.fall_back(prompt, models, &mut candidates, in_use, error).await?;
        }
    }

    /// If another model may not share the cause of `error`, moves on to the next that can take the prompt's files.
    async fn fall_back(
        &mut self,
        prompt: &Prompt,
        models: &[Arc<Model>],
        candidates: &mut Candidates,
        in_use: &mut usize,
        mut error: Error,
    ) -> Result<Option<Box<Prompt>>, Error> {
        let may_help = pool::is_providers_fault(error.reason) || error.reason == Reason::ContextLengthExceeded;
        while let Some(position) = candidates.ahead.next().or_else(|| candidates.last_resort.take())
            && may_help
            && self.start_over()
        {
            let next = &models[position];
            let record = self.host.record();
            record.warnings.add(WarningReason::FallbackUsed, format!("{} took over. {}", next.id, error.message));
            record.model = Some((&**next).into());
            *in_use = position;
            match self.host.fit_files(prompt, next).await {
                // The first error is still the cause.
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
        answer_schema: Option<&Arc<Validator>>,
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
                && let Err(problem) = checks::answer(schema, &mut turn).await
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
