//! Sends one request to one model, and records each attempt. Nothing else retries a request to a provider.

use std::num::NonZeroU64;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Response, StatusCode};
use tokio::time::Instant;
use toolgate_egress::Body;
use toolgate_model::{Attempt, Limits};
use toolgate_wire::catalog::{Affinity, Auth, Bill, Model};
use toolgate_wire::json::Text;
use toolgate_wire::reply::failure;
use toolgate_wire::{Error, Outgoing, Reason, Usage};

use crate::client::RetryHints;
use crate::pool::{self, KeyPool, Standing};
use crate::{Host, Providers, estimate};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// A longer wait is the caller's to decide on, so it is passed on as `Retry-After`.
const MAX_WAIT: Duration = Duration::from_secs(20);
const MAX_ERROR_BYTES: usize = 256 << 10;
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(5);

/// Asks for one thing on behalf of one run.
pub struct Asker<'a, H> {
    pub(crate) providers: &'a Providers,
    limits: &'a Limits,
    pub(crate) host: &'a mut H,
    pub(crate) standing: Standing,
    /// Readers have seen a part of the present turn.
    pub(crate) has_streamed: bool,
    /// The last request was refused for the reasoning that it sent back.
    pub(crate) reasoning_was_refused: bool,
}

/// One kind of request: what to send, and how to read a successful response.
pub(crate) trait Operation: Sync {
    type Output: Send;

    fn request(&self) -> &Outgoing;

    /// Which key of a pool it prefers.
    fn affinity(&self) -> Affinity {
        Affinity(rand::random())
    }

    /// What to set aside under a budget.
    fn reservation_usd(&self, model: &Model) -> f64;

    /// An estimate, for when the provider reports no count.
    fn input_tokens(&self) -> u64;

    fn read<H: Host>(
        &self,
        asker: &mut Asker<'_, H>,
        response: Response<Body>,
        partial: &mut PartialResponse,
    ) -> impl Future<Output = Result<Self::Output, Error>> + Send;

    /// The usage and the text that the attempt's record shows.
    fn summary(&self, output: &Self::Output) -> (Usage, Text);

    /// What the cost depends on beside the usage.
    fn bill<'o>(&self, _: &'o Self::Output) -> Option<&'o Bill> {
        None
    }

    /// Whether the first byte comes only when a model has written all of its turn.
    fn is_silent_until_done(&self) -> bool {
        false
    }
}

/// What is known of an attempt that failed.
#[derive(Default)]
pub(crate) struct PartialResponse {
    pub reported: Option<Usage>,
    pub text_bytes: usize,
    /// All that has been read of the body.
    body_bytes: usize,
    /// The request may have reached the provider, which did not refuse it. So it may be charged for.
    may_be_charged: bool,
    /// The gateway gave up waiting. The provider may be at work still, and would charge for a repeat too.
    timed_out: bool,
    status: Option<StatusCode>,
    hints: RetryHints,
    /// The position of the key that was sent, and when, if other requests should learn how it went.
    key: usize,
    started: Option<Instant>,
    silence_timeout: Duration,
    /// How long the provider may send only keep-alives.
    pub progress_timeout: Duration,
    /// The server that answered does not look like a provider's API.
    seems_misdirected: bool,
}

impl PartialResponse {
    pub fn only_keep_alives(&mut self) -> Error {
        self.timed_out = true;
        Error::new(Reason::ProviderTimeout, format!("It sent only keep-alives for {:?}.", self.progress_timeout))
    }

    fn time_out(&mut self, setting: &str, timeout: Duration) -> Error {
        self.timed_out = true;
        Error::new(Reason::ProviderTimeout, format!("It sent nothing for {timeout:?} (`{setting}`)."))
    }
}

impl<'a, H: Host> Asker<'a, H> {
    pub fn new(providers: &'a Providers, limits: &'a Limits, host: &'a mut H) -> Self {
        Self { providers, limits, host, standing: Standing::Alone, has_streamed: false, reasoning_was_refused: false }
    }

    pub(crate) async fn send<O: Operation>(&mut self, model: &Model, operation: &O) -> Result<O::Output, Error> {
        let providers = self.providers;
        let mut pool = KeyPool::new(&providers.health, model, self.standing, || operation.affinity())?;
        let mut retries = 0;
        loop {
            self.host.reserve(|| operation.reservation_usd(model)).await?;
            let started = self.host.elapsed_ms();
            let mut partial = PartialResponse { key: pool.key, ..PartialResponse::default() };
            let error = match self.attempt(model, operation, &mut pool, &mut partial).await {
                Ok(output) => {
                    pool.served();
                    let (usage, text) = operation.summary(&output);
                    self.record(model, started, usage, Ok((text, operation.bill(&output))));
                    return Ok(output);
                }
                Err(error) => self.explain(model, error, &partial),
            };
            let usage = match (error.reason, partial.reported) {
                (Reason::ProviderError, Some(reported)) => reported,
                _ if partial.may_be_charged => {
                    let input_tokens = estimate::within_context(operation.input_tokens(), model);
                    estimate::usage(input_tokens, partial.reported, partial.text_bytes)
                }
                _ => Usage::default(),
            };
            self.record(model, started, usage, Err(error.clone()));
            if pool.failed(&error, partial.status) && self.start_over() && pool.advance().is_ok() {
                continue;
            }
            if pool.should_give_way() {
                return Err(error);
            }
            let pause = self.pause_before_retry(model, &error, &partial, retries).ok_or(error)?;
            self.host.wait(pause, std::future::pending::<()>()).await?;
            retries += 1;
        }
    }

    /// Whether the turn can be asked for again. Readers who have seen a part of it are told to discard that.
    pub(crate) fn start_over(&mut self) -> bool {
        self.has_streamed = self.has_streamed && !self.host.restart_turn();
        !self.has_streamed
    }

    fn pause_before_retry(
        &mut self,
        model: &Model,
        error: &Error,
        partial: &PartialResponse,
        retries: u32,
    ) -> Option<Duration> {
        let worth_it = error.reason.is_transient() && !partial.timed_out;
        // With a fallback at hand, only what may be a blip is tried here again.
        let is_brief = error.reason == Reason::ProviderUnavailable && error.retry_after.is_none();
        let backoff = || FIRST_BACKOFF.mul_f64(f64::from(1 << retries.min(6)) * rand::random_range(0.75..1.0));
        let pause = error.retry_after.unwrap_or_else(backoff);
        let allowed = partial.hints.should_retry.unwrap_or(worth_it)
            && (is_brief || self.standing != Standing::HasFallback)
            && retries < model.provider.overrides.retries.unwrap_or(self.limits.provider_retries)
            && pause <= MAX_WAIT
            && self.start_over();
        allowed.then_some(pause)
    }

    async fn attempt<O: Operation>(
        &mut self,
        model: &Model,
        operation: &O,
        pool: &mut KeyPool<'_>,
        partial: &mut PartialResponse,
    ) -> Result<O::Output, Error> {
        self.host.flush().await?;
        self.host.check()?;
        let (own, limits) = (&model.provider.overrides, self.limits);
        let or_usual = |own: Option<NonZeroU64>, usual| own.map_or(usual, |own| Duration::from_millis(own.get()));
        let may_take_long = operation.is_silent_until_done() && self.standing != Standing::HasFallback;
        let timeout = or_usual(own.first_byte_timeout_ms, limits.first_byte_timeout(may_take_long));
        partial.silence_timeout = or_usual(own.silence_timeout_ms, Duration::from_millis(limits.silence_timeout_ms));
        partial.progress_timeout = timeout.max(partial.silence_timeout);
        pool.sent();
        partial.started = pool.started();
        // Boxed, so that a stream does not carry this future for as long as it lasts.
        let sending = Box::pin(self.providers.send(model, pool.key, operation.request(), &mut partial.may_be_charged));
        let response = self.host.wait(timeout, sending).await?;
        let response = response.ok_or_else(|| partial.time_out("first_byte_timeout_ms", timeout))??;
        let status = *partial.status.insert(response.status());
        pool.answered();
        if status.is_success() {
            partial.seems_misdirected = media_type(&response).starts_with("text/html");
            partial.may_be_charged = !partial.seems_misdirected;
            return operation.read(self, response, partial).await;
        }
        partial.may_be_charged = false;
        partial.hints = RetryHints::of(response.headers());
        partial.seems_misdirected = matches!(status.as_u16(), 300..400 | 404 | 405);
        let said = self.host.wait(ERROR_BODY_TIMEOUT, response.into_body().bytes(MAX_ERROR_BYTES)).await?;
        let mut said = String::from_utf8_lossy(&said.and_then(Result::ok).unwrap_or_default()).into_owned();
        self.host.mask().apply(&mut said);
        self.reasoning_was_refused = status == 400 && failure::refuses_reasoning(said.as_bytes());
        Err(failure::from_response(status.as_u16(), said.as_bytes()))
    }

    /// The model has begun to write.
    pub(crate) fn note_writing(&self, model: &Model, partial: &PartialResponse) {
        if let Some(started) = partial.started {
            self.providers.health.writing(pool::member(model, partial.key), started);
        }
    }

    /// The next bytes of a reply, within the limits on silence and size.
    pub(crate) async fn chunk(
        &mut self,
        body: &mut Body,
        partial: &mut PartialResponse,
    ) -> Result<Option<Bytes>, Error> {
        let timeout = partial.silence_timeout;
        let chunk = self.host.wait(timeout, body.chunk()).await?;
        let chunk = chunk.ok_or_else(|| partial.time_out("silence_timeout_ms", timeout))?;
        let chunk = chunk.map_err(|_| failure::broke_off())?;
        partial.body_bytes += chunk.as_ref().map_or(0, Bytes::len);
        if partial.body_bytes > self.limits.provider_reply_bytes {
            return Err(Error::new(Reason::ProviderError, "Its reply is larger than `[limits] provider_reply_bytes`."));
        }
        Ok(chunk)
    }

    /// Says which model failed and what to do about it, in words that hold no secret.
    fn explain(&self, model: &Model, mut error: Error, partial: &PartialResponse) -> Error {
        let section = format_args!("`[providers.{}]`", model.provider.id);
        let advice = match (error.reason, &model.provider.auth) {
            (Reason::Cancelled | Reason::TimeLimitReached | Reason::CostLimitReached, _) => return error,
            (Reason::ProviderAuthFailed, Auth::Header { variables, .. }) => {
                format!(" Check the key in the gateway's {}.", variables[partial.key])
            }
            (Reason::ProviderAuthFailed, Auth::None) => {
                format!(" No key was sent: name one with `api_key_env` in {section}.")
            }
            (Reason::ProviderAuthFailed, _) => " The gateway's own credentials for this provider need checking.".into(),
            (Reason::ContextLengthExceeded, _) => {
                " Shorten the conversation, or choose a model with a larger context.".into()
            }
            (Reason::ModelNotFound, _) => " Check the model's name with the provider.".into(),
            _ if partial.seems_misdirected => {
                format!(" Check `base_url` and `dialect` in {section}: most base URLs end with `/v1`.")
            }
            _ => String::new(),
        };
        self.host.mask().apply(&mut error.message);
        let stop = if advice.is_empty() || error.message.ends_with('.') { "" } else { "." };
        error.message = format!("{} failed. {}{stop}{advice}", model.id, error.message);
        error.retry_after = partial.hints.wait.or(error.retry_after);
        error
    }

    /// Adds an attempt, with its text or its error, to the run's record.
    pub(crate) fn record(
        &mut self,
        model: &Model,
        started: u64,
        mut usage: Usage,
        outcome: Result<(Text, Option<&Bill>), Error>,
    ) {
        let used_nothing = usage == Usage::default() && outcome.is_err();
        let bill = outcome.as_ref().ok().and_then(|(_, bill)| *bill);
        usage.cost_usd = model.cost(&usage, bill.unwrap_or(&Bill::default())).or(used_nothing.then_some(0.0));
        let (text_response, error) = outcome.map_or_else(|error| (Text::EMPTY, Some(error)), |(text, _)| (text, None));
        let attempt = Attempt {
            model: model.id.clone(),
            provider: model.provider.id.clone(),
            round: self.host.round(),
            offset_ms: started,
            milliseconds: self.host.elapsed_ms() - started,
            text_response,
            usage,
            error,
        };
        let record = self.host.record();
        record.usage.add(&usage);
        record.responses.push(attempt);
    }
}

pub(crate) fn media_type(response: &Response<Body>) -> &str {
    response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
