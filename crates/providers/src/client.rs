//! Sends a prepared request to its provider, and reads the hints in the response's headers.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Request, Response};
use secrecy::SecretString;
use toolgate_egress::{Body, SendError, Transport, Trusted};
use toolgate_wire::catalog::{Auth, Catalog, Model};
use toolgate_wire::{Error, Outgoing, Reason};

use crate::credentials::{CredentialError, Credentials};

#[derive(Debug, thiserror::Error)]
#[error("the provider `{provider}` cannot be used: {cause}")]
pub struct ProviderSetupError {
    provider: String,
    cause: CredentialError,
}

pub struct Providers {
    /// Fetches credentials.
    client: Trusted,
    transport: Arc<dyn Transport>,
    credentials: BTreeMap<String, Credentials>,
}

impl Providers {
    /// Looks for credentials only for the providers that are active.
    pub fn new(
        catalog: &Catalog,
        client: Trusted,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, ProviderSetupError> {
        let credentials = catalog.providers().map(|provider| {
            let found = match &provider.auth {
                Auth::None => Ok(Credentials::none()),
                Auth::Header { name, prefix, variable } => {
                    Credentials::header(name, prefix, env(variable).unwrap_or_default().into())
                }
                Auth::AwsSigV4 { region } => Credentials::aws(region, env),
                Auth::GoogleOAuth => Credentials::google(env),
            };
            let provider = provider.id.clone();
            found.map(|found| (provider.clone(), found)).map_err(|cause| ProviderSetupError { provider, cause })
        });
        Ok(Self { credentials: credentials.collect::<Result<_, _>>()?, transport: Arc::new(client.clone()), client })
    }

    /// Sends requests to models through `transport`, and not over the network.
    pub fn with_transport(self, transport: Arc<dyn Transport>) -> Self {
        Self { transport, ..self }
    }

    /// `may_have_arrived` is kept true to the facts throughout, since the future may be dropped at any point.
    pub(crate) async fn send(
        &self,
        model: &Model,
        outgoing: &Outgoing,
        may_have_arrived: &mut bool,
    ) -> Result<Response<Body>, Error> {
        let mut request = Request::post([model.base_url.as_str(), &outgoing.path].concat())
            .header(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
        for (name, value) in &outgoing.headers {
            request = match value {
                Cow::Borrowed(value) => request.header(*name, HeaderValue::from_static(value)),
                Cow::Owned(value) => request.header(*name, value),
            };
        }
        let mut request = request
            .body(outgoing.body.clone())
            .map_err(|cause| Error::new(Reason::ProviderError, format!("Its address is not usable: {cause}.")))?;
        if let Some(credentials) = self.credentials.get(&model.provider.id) {
            credentials.sign(&mut request, &self.client).await.map_err(|cause| {
                let reason =
                    if cause.is_transient() { Reason::ProviderUnavailable } else { Reason::ProviderAuthFailed };
                Error::new(reason, format!("Its credentials could not be had: {cause}."))
            })?;
        }
        *may_have_arrived = true;
        self.transport.deliver(request).await.map_err(|cause| {
            *may_have_arrived = matches!(cause, SendError::Broken(_));
            let advice = match cause {
                SendError::Connect(_) => {
                    format!(" Check that it is running, and `base_url` in `[providers.{}]`.", model.provider.id)
                }
                _ => String::new(),
            };
            Error::new(Reason::ProviderUnavailable, format!("It could not be reached: {cause}.{advice}"))
        })
    }

    pub fn secrets(&self) -> impl Iterator<Item = SecretString> {
        self.credentials.values().flat_map(Credentials::secrets)
    }
}

/// What a provider's headers say about trying again.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RetryHints {
    pub should_retry: Option<bool>,
    pub wait: Option<Duration>,
}

impl RetryHints {
    pub fn of(headers: &HeaderMap) -> Self {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
        let span = |text: &str, unit: f64| Duration::try_from_secs_f64(text.parse::<f64>().ok()? * unit).ok();
        let until =
            |text| Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
        let milliseconds = header("retry-after-ms").and_then(|text| span(text, 0.001));
        let standard = header(RETRY_AFTER.as_str()).and_then(|text| span(text, 1.0).or_else(|| until(text)));
        Self {
            should_retry: header("x-should-retry").and_then(|text| text.parse().ok()),
            wait: milliseconds.or(standard),
        }
    }
}
