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

use crate::Health;
use crate::credentials::{CredentialError, Credentials};

#[derive(Debug, thiserror::Error)]
#[error("the provider `{provider}` cannot be used: {cause}")]
pub struct ProviderSetupError {
    provider: String,
    cause: CredentialError,
}

pub struct Providers {
    accounts: BTreeMap<String, Account>,
    pub health: Arc<Health>,
}

/// How one provider is reached.
struct Account {
    /// Fetches credentials.
    client: Trusted,
    transport: Arc<dyn Transport>,
    /// One for each key of a pool, and otherwise one.
    credentials: Vec<Credentials>,
}

impl Providers {
    /// Looks for credentials only for the providers that are active.
    pub fn new(
        catalog: &Catalog,
        client: Trusted,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, ProviderSetupError> {
        let accounts = catalog.providers().map(|provider| {
            let found = match &provider.auth {
                Auth::None => vec![Ok(Credentials::none())],
                Auth::Header { name, prefix, variables } => {
                    let keys = variables.iter().map(|variable| env(variable).unwrap_or_default().into());
                    keys.map(|key| Credentials::header(name, prefix, key)).collect()
                }
                Auth::AwsSigV4 { region } => vec![Credentials::aws(region, env)],
                Auth::GoogleOAuth => vec![Credentials::google(env)],
                Auth::AzureEntra => vec![Credentials::azure(env)],
            };
            let failed = |cause| ProviderSetupError { provider: provider.id.clone(), cause };
            let credentials = found.into_iter().collect::<Result<_, _>>().map_err(failed)?;
            let timeout = provider.overrides.connect_timeout_ms.map(|ms| Duration::from_millis(ms.get()));
            let client = timeout.map_or_else(|| client.clone(), |timeout| client.with_connect_timeout(timeout));
            Ok((provider.id.clone(), Account { transport: Arc::new(client.clone()), client, credentials }))
        });
        Ok(Self { accounts: accounts.collect::<Result<_, _>>()?, health: Arc::default() })
    }

    /// Sends requests to models through `transport`, and not over the network.
    pub fn with_transport(mut self, transport: Arc<dyn Transport>) -> Self {
        self.accounts.values_mut().for_each(|account| account.transport = transport.clone());
        self
    }

    /// `key` is a position among the provider's keys.
    pub(crate) async fn send(
        &self,
        model: &Model,
        key: usize,
        outgoing: &Outgoing,
        may_have_arrived: &mut bool,
    ) -> Result<Response<Body>, Error> {
        let account = self.accounts.get(&model.provider.id).ok_or_else(|| {
            Error::new(Reason::ProviderNotConfigured, format!("`{}` is not in the config.", model.provider.id))
        })?;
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
        if let Some(credentials) = account.credentials.get(key) {
            credentials.sign(&mut request, &account.client).await.map_err(|cause| {
                let reason =
                    if cause.is_transient() { Reason::ProviderUnavailable } else { Reason::ProviderAuthFailed };
                Error::new(reason, format!("Its credentials could not be had: {cause}."))
            })?;
        }
        *may_have_arrived = true;
        account.transport.deliver(request).await.map_err(|cause| {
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
        self.accounts.values().flat_map(|account| &account.credentials).flat_map(Credentials::secrets)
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
