//! Lets `reqsign` ask an issuer for credentials, through the gateway's own dialler.
//!
//! The library's errors can quote a refusal's body, and that can quote the secret that was sent. So the library never
//! sees such a body, and a failed request is described here.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{Request, Response, StatusCode, Uri};
use parking_lot::Mutex;
use reqsign_command_execute_tokio::TokioCommandExecute;
use reqsign_core::{BoxedFuture, Context, HttpSend, ProvideCredentialDyn};
use toolgate_egress::{AddressKind, Origin, Trusted, classify};
use url::Host;

use super::CredentialError;
use super::crypto::Ring;
use super::environment::Environment;

const TIMEOUT: Duration = Duration::from_secs(10);
/// A metadata service answers at once. Off its cloud the address is usually silent, so this is how long finding that out takes.
const METADATA_TIMEOUT: Duration = Duration::from_secs(3);
/// For `credential_process` and `az`.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 256 << 10;

/// One attempt to get credentials.
pub(super) struct Exchange {
    pub context: Context,
    failure: Arc<Mutex<Option<CredentialError>>>,
}

impl Exchange {
    pub fn new(env: &Environment, client: &Trusted) -> Self {
        let failure = Arc::<Mutex<_>>::default();
        let context = Context::new()
            .with_env(env.clone())
            .with_file_read(env.clone())
            .with_crypto(Ring)
            .with_command_execute(TokioCommandExecute.with_timeout(COMMAND_TIMEOUT))
            .with_http_send(Sender { client: client.clone(), env: env.clone(), failure: failure.clone() });
        Self { context, failure }
    }

    /// `None` if the source is not configured. The library's own chains go on after a source has failed, which would
    /// sign in as somebody else and hide the cause, so callers ask one source at a time.
    pub fn ask<'a, C: Send + Sync + Unpin + 'static>(
        &'a self,
        source: &'a dyn ProvideCredentialDyn<Credential = C>,
        way_out: &'a str,
    ) -> BoxedFuture<'a, Result<Option<C>, CredentialError>> {
        let asking = source.provide_credential_dyn(&self.context);
        Box::pin(async move {
            let outcome = asking.await;
            let error = match (outcome, self.failure.lock().take()) {
                (Ok(Some(credential)), _) => return Ok(Some(credential)),
                (Ok(None), None) => return Ok(None),
                (_, Some(failure)) => failure,
                (Err(error), None) => error.into(),
            };
            Err(error.with_way_out(way_out))
        })
    }
}

impl From<reqsign_core::Error> for CredentialError {
    fn from(error: reqsign_core::Error) -> Self {
        if error.is_retryable() { Self::Unavailable(error.to_string()) } else { Self::Invalid(error.to_string()) }
    }
}

struct Sender {
    client: Trusted,
    env: Environment,
    failure: Arc<Mutex<Option<CredentialError>>>,
}

impl fmt::Debug for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").finish_non_exhaustive()
    }
}

impl HttpSend for Sender {
    async fn http_send(&self, request: Request<Bytes>) -> reqsign_core::Result<Response<Bytes>> {
        let outcome = self.send(request).await;
        *self.failure.lock() = outcome.as_ref().err().cloned();
        outcome.map_err(|error| reqsign_core::Error::unexpected(error.to_string()).set_retryable(error.is_transient()))
    }
}

impl Sender {
    async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, CredentialError> {
        if let Some(uri) = super::aws::overridden_endpoint(request.uri(), &self.env)? {
            *request.uri_mut() = uri;
        }
        let origin = origin(request.uri())?;
        let holds_secret = !request.body().is_empty() || request.headers().contains_key(AUTHORIZATION);
        if holds_secret && !is_confidential(&origin) {
            return Err(CredentialError::Invalid(format!("{origin} must use https, since secrets are sent to it")));
        }
        let exchange = async {
            let (head, body) = self.client.send(request).await.map_err(|cause| cause.to_string())?.into_parts();
            let body = body.bytes(MAX_REPLY_BYTES).await.map_err(|cause| format!("{origin}: {cause}"))?;
            Ok::<_, String>(Response::from_parts(head, body))
        };
        let timeout = if is_on_this_machine(&origin) && !origin.is_loopback() { METADATA_TIMEOUT } else { TIMEOUT };
        let late = |_| Err(format!("{origin} did not answer within {timeout:?}"));
        let response = tokio::time::timeout(timeout, exchange).await.unwrap_or_else(late);
        match response.map_err(CredentialError::Unavailable)? {
            response if response.status().is_success() => Ok(response),
            refusal => Err(describe(&origin, refusal.status(), &String::from_utf8_lossy(refusal.body()))),
        }
    }
}

fn origin(uri: &Uri) -> Result<Origin, CredentialError> {
    Origin::parse(&uri.to_string())
        .map_err(|cause| CredentialError::Invalid(format!("the issuer's address is not usable: {cause}")))
}

/// The clouds' agents speak plain HTTP, on addresses that never leave the machine.
pub(super) fn is_confidential(origin: &Origin) -> bool {
    origin.is_https() || is_on_this_machine(origin)
}

fn is_on_this_machine(origin: &Origin) -> bool {
    let kind = match origin.host() {
        Host::Ipv4(address) => classify((*address).into()),
        Host::Ipv6(address) => classify((*address).into()),
        Host::Domain(_) => return origin.is_loopback(),
    };
    matches!(kind, AddressKind::Loopback | AddressKind::LinkLocal | AddressKind::Metadata)
}

fn describe(origin: &Origin, status: StatusCode, body: &str) -> CredentialError {
    let code = error_code(body);
    let is_throttled = status == StatusCode::TOO_MANY_REQUESTS || code.as_deref() == Some("Throttling");
    let message = format!("{origin} answered {status}{}", code.map(|code| format!(" ({code})")).unwrap_or_default());
    match is_throttled || status.is_server_error() {
        true => CredentialError::Unavailable(message),
        false => CredentialError::Refused(message),
    }
}

/// OAuth's or STS's code, if it is a plain word.
fn error_code(body: &str) -> Option<String> {
    let sts = || Some(body.split_once("<Code>")?.1.split_once('<')?.0.trim().to_owned());
    let oauth = || Some(serde_json::from_str::<serde_json::Value>(body).ok()?.get("error")?.as_str()?.to_owned());
    let code = sts().or_else(oauth)?;
    (code.len() <= 40 && code.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')).then_some(code)
}
