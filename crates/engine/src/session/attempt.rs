//! Asks one model for a turn. This is the only place where a request to a provider is tried again.

use std::time::Duration;

use http::header::CONTENT_TYPE;
use toolgate_egress::Body;
use toolgate_model::Attempt;
use toolgate_providers::{RetryHints, probe};
use toolgate_wire::catalog::{Auth, Model};
use toolgate_wire::json::Text;
use toolgate_wire::reply::{DeltaKind, ModelTurn, Reader, failure};
use toolgate_wire::{Ask, Checks, Error, Exchange, Message, Part, Prompt, Reason, Usage};

use super::Session;
use crate::Event;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// A longer wait is the caller's to decide on, so it is passed on as `Retry-After`.
const MAX_WAIT: Duration = Duration::from_secs(20);
const MAX_WAIT_BEFORE_FALLBACK: Duration = Duration::from_secs(2);
const MAX_ERROR_BYTES: usize = 256 << 10;
pub(super) const BYTES_PER_TOKEN: usize = 4;

/// What is known of an attempt that failed.
#[derive(Default)]
struct Remains {
    hints: RetryHints,
    reported: Option<Usage>,
    text_bytes: usize,
    /// What answered looks like no API of a provider.
    seems_misdirected: bool,
}

impl Session<'_> {
    pub(super) async fn ask(
        &mut self,
        prompt: &Prompt,
        model: &Model,
        ask: &Ask,
    ) -> Result<(ModelTurn, Checks), Error> {
        let Some(dialect) = model.dialect else {
            self.reserve(prompt, model, 0).await?;
            let turn = probe::turn(prompt);
            self.note(model, self.scope.clock.elapsed_ms(), Usage::default(), Ok(&turn));
            return Ok((turn, Checks::default()));
        };
        let exchange = Exchange::prepare(prompt, model, dialect, ask, &mut self.run.warnings)?;
        let mut retries = 0;
        loop {
            self.reserve(prompt, model, exchange.request.body.len()).await?;
            let started = self.scope.clock.elapsed_ms();
            let mut remains = Remains::default();
            let error = match self.attempt(model, &exchange, ask.stream, &mut remains).await {
                Ok(turn) => {
                    let usage = turn.usage.unwrap_or_else(|| {
                        estimate(
                            prompt,
                            None,
                            turn.messages.iter().filter(|it| it.part != Part::Opaque).map(Message::text_size).sum(),
                        )
                    });
                    self.note(model, started, usage, Ok(&turn));
                    return Ok((turn, exchange.checks));
                }
                Err(error) => self.blame(model, error, &remains),
            };
            let usage = match (error.reason, remains.reported) {
                (Reason::ProviderError, Some(reported)) => reported,
                // The provider had begun the work, and will charge for it.
                (Reason::Cancelled | Reason::TimeLimitReached, reported) => {
                    estimate(prompt, reported, remains.text_bytes)
                }
                (_, reported) if remains.text_bytes > 0 => estimate(prompt, reported, remains.text_bytes),
                _ => Usage::default(),
            };
            self.note(model, started, usage, Err(&error));
            let pause = self.pause_before_retry(&error, remains.hints, retries).ok_or(error)?;
            self.wait(pause, std::future::pending::<()>()).await?;
            retries += 1;
        }
    }

    fn pause_before_retry(&self, error: &Error, hints: RetryHints, retries: u32) -> Option<Duration> {
        let has_fallback = self.model + 1 < self.scope.job.models.len();
        // One time-out has already cost the caller long enough.
        let worth_it = error.reason.is_transient() && !(has_fallback && error.reason == Reason::ProviderTimeout);
        let backoff = || FIRST_BACKOFF.mul_f64(f64::from(1 << retries.min(6)) * rand::random_range(0.75..1.0));
        let pause = error.retry_after.unwrap_or_else(backoff);
        let allowed = hints.should_retry.unwrap_or(worth_it)
            && retries < self.scope.engine.limits.provider_retries
            && !self.turn_is_out
            && pause <= if has_fallback { MAX_WAIT_BEFORE_FALLBACK } else { MAX_WAIT };
        allowed.then_some(pause)
    }

    async fn attempt(
        &mut self,
        model: &Model,
        exchange: &Exchange<'_>,
        stream: bool,
        remains: &mut Remains,
    ) -> Result<ModelTurn, Error> {
        let engine = self.scope.engine;
        self.flush().await?;
        self.scope.clock.check()?;
        let timeout = Duration::from_millis(engine.limits.first_byte_timeout_ms);
        // Boxed, so that a stream does not carry this future for as long as it lasts.
        let response = self.wait(timeout, Box::pin(engine.providers.send(model, &exchange.request))).await?;
        let (head, body) = response.ok_or_else(|| timed_out("first_byte_timeout_ms", timeout))??.into_parts();
        if !head.status.is_success() {
            remains.hints = RetryHints::of(&head.headers);
            remains.seems_misdirected = matches!(head.status.as_u16(), 300..400 | 404 | 405);
            let said = self.wait(Duration::from_secs(5), body.bytes(MAX_ERROR_BYTES)).await?.and_then(Result::ok);
            let mut said = String::from_utf8_lossy(&said.unwrap_or_default()).into_owned();
            self.scope.mask().apply(&mut said);
            return Err(failure::from_response(head.status.as_u16(), said.as_bytes()));
        }

        // Some hosts answer a request for a stream with one document, an error most often.
        let media_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let streamed =
            media_type.starts_with("text/event-stream") || (stream && !media_type.starts_with("application/json"));
        remains.seems_misdirected = media_type.starts_with("text/html");
        // A long stream should not keep its headers.
        drop(head);
        let live = stream && streamed && !exchange.checks.hold_back;
        let mut reader = exchange.reader(streamed, live, rand::random());
        let outcome = self.read(body, &mut reader, exchange.checks).await;
        (remains.reported, remains.text_bytes) = reader.progress();
        outcome.and_then(|()| reader.into_turn())
    }

    async fn read(&mut self, mut body: Body, reader: &mut Reader, checks: Checks) -> Result<(), Error> {
        let limits = &self.scope.engine.limits;
        let timeout = Duration::from_millis(limits.silence_timeout_ms);
        let mut received = 0;
        while !reader.is_closed() {
            self.flush().await?;
            let chunk =
                self.wait(timeout, body.chunk()).await?.ok_or_else(|| timed_out("silence_timeout_ms", timeout))?;
            let chunk = chunk.map_err(|_| failure::broke_off())?;
            received += chunk.as_ref().map_or(0, |chunk| chunk.len());
            if received > limits.provider_reply_bytes {
                return Err(Error::new(
                    Reason::ProviderError,
                    "Its reply is larger than `[limits] provider_reply_bytes`.",
                ));
            }
            let at_end = chunk.is_none();
            let outcome = match chunk {
                Some(chunk) => reader.push(chunk),
                None => reader.end(),
            };
            self.relay(reader, checks);
            if at_end || outcome.is_err() {
                return outcome;
            }
        }
        Ok(())
    }

    fn relay(&mut self, reader: &mut Reader, checks: Checks) {
        let attempt = self.run.responses.len() + 1;
        for delta in
            reader.deltas().filter(|delta| !(checks.forbid_calls && matches!(delta.kind, DeltaKind::Call { .. })))
        {
            self.turn_is_out = true;
            self.emit(Event::Delta { attempt, delta: &delta });
        }
    }

    /// Says which model failed and what to do about it, in words that hold no secret.
    fn blame(&self, model: &Model, mut error: Error, remains: &Remains) -> Error {
        let section = format_args!("`[providers.{}]`", model.provider.id);
        let advice = match (error.reason, &model.provider.auth) {
            (Reason::Cancelled | Reason::TimeLimitReached, _) => return error,
            (Reason::ProviderAuthFailed, Auth::Header { variable, .. }) => {
                format!(" Check the key in the gateway's {variable}.")
            }
            (Reason::ProviderAuthFailed, Auth::None) => {
                format!(" No key was sent: name one with `api_key_env` in {section}.")
            }
            (Reason::ProviderAuthFailed, _) => " The gateway's own credentials for this provider need checking.".into(),
            (Reason::ContextLengthExceeded, _) => {
                " Shorten the conversation, or choose a model with a larger context.".into()
            }
            (Reason::ModelNotFound, _) => " Check the model's name with the provider.".into(),
            _ if remains.seems_misdirected => {
                format!(" Check `base_url` and `dialect` in {section}: most base URLs end with `/v1`.")
            }
            _ => String::new(),
        };
        self.scope.mask().apply(&mut error.message);
        let stop = if advice.is_empty() || error.message.ends_with('.') { "" } else { "." };
        error.message = format!("{} failed. {}{stop}{advice}", model.id, error.message);
        error.retry_after = remains.hints.wait.or(error.retry_after);
        error
    }

    fn note(&mut self, model: &Model, started: u64, mut usage: Usage, outcome: Result<&ModelTurn, &Error>) {
        let unused = usage == Usage::default();
        usage.cost_usd =
            model.price.as_ref().map(|price| price.of(&usage)).or((unused && outcome.is_err()).then_some(0.0));
        usage.finish_reason = outcome.ok().map(|turn| turn.finish);
        self.run.usage.add(&usage);
        let texts = outcome.iter().flat_map(|turn| &turn.messages).filter_map(Message::content);
        self.run.responses.push(Attempt {
            model: model.id.clone(),
            provider: model.provider.id.clone(),
            round: self.round,
            offset_ms: started,
            milliseconds: self.scope.clock.elapsed_ms() - started,
            text_response: Text::join(texts, ""),
            usage,
            error: outcome.err().cloned(),
        });
    }
}

fn timed_out(setting: &str, timeout: Duration) -> Error {
    Error::new(Reason::ProviderTimeout, format!("It sent nothing for {timeout:?} (`[limits] {setting}`)."))
}

/// Fills in the counts that the provider did not get to report.
fn estimate(prompt: &Prompt, reported: Option<Usage>, output_bytes: usize) -> Usage {
    let tokens = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
    let mut usage = Usage { estimated: true, ..reported.unwrap_or_default() };
    if usage.input_tokens == 0 {
        usage.input_tokens = tokens(prompt.text_size());
    }
    usage.output_tokens = usage.output_tokens.max(tokens(output_bytes));
    usage
}
