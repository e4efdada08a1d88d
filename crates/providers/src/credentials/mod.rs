//! How a request proves itself to a provider: a fixed key, an AWS signature, or a token from Google or Microsoft Entra.
//!
//! `reqsign` speaks each cloud's protocols. Constructors only read the environment and files. Credentials are fetched for
//! the first request that needs them, so a metadata service is asked only on behalf of a provider that is in use.

mod aws;
mod azure;
mod cache;
mod crypto;
mod environment;
mod exchange;
mod google;
#[cfg(test)]
mod tests;
mod token;

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Request};
use reqsign_core::BoxedFuture;
use reqsign_core::time::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use toolgate_egress::Trusted;

pub use self::aws::Aws;
use self::environment::{Environment, tidy};
pub use self::token::Bearer;
use self::token::Issuer;

/// Why a request cannot be signed. No message holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CredentialError {
    /// No source is configured, or a variable or file cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// The issuer turned the credentials down.
    #[error("{0}")]
    Refused(String),
    /// The issuer is out of reach or failing.
    #[error("{0}")]
    Unavailable(String),
}

impl CredentialError {
    /// Whether trying again later may help.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }

    fn with_way_out(mut self, way_out: &str) -> Self {
        let (Self::Invalid(message) | Self::Refused(message) | Self::Unavailable(message)) = &mut self;
        *message = format!("{message}; {way_out}");
        self
    }
}

pub enum Credentials {
    None,
    Header(KeyHeader),
    Aws(Box<Aws>),
    Bearer(Box<Bearer>),
}

impl Credentials {
    pub fn none() -> Self {
        Self::None
    }

    /// A fixed key, sent as `name: {prefix}{key}`.
    pub fn header(name: &str, prefix: &str, key: SecretString) -> Result<Self, CredentialError> {
        let name = name.parse().map_err(|_| CredentialError::Invalid(format!("{name:?} is not a header name")))?;
        KeyHeader::new(name, prefix, &key).map(Self::Header)
    }

    /// Signature Version 4 for Bedrock, from the first of: keys in the environment, a shared profile, a web identity,
    /// a container's role, the instance's role.
    pub fn aws(region: &str, env: &dyn Fn(&str) -> Option<String>) -> Result<Self, CredentialError> {
        Aws::new(region, Environment::capture(env)).map(|aws| Self::Aws(Box::new(aws)))
    }

    /// OAuth for Vertex, from the first of: `GOOGLE_APPLICATION_CREDENTIALS`, gcloud's default file, the metadata server.
    pub fn google(env: &dyn Fn(&str) -> Option<String>) -> Result<Self, CredentialError> {
        Self::google_in(Environment::capture(env))
    }

    /// Microsoft Entra for Azure, from the first of: a client's secret or certificate, a workload identity, a managed
    /// identity, the `az` command.
    pub fn azure(env: &dyn Fn(&str) -> Option<String>) -> Result<Self, CredentialError> {
        Self::azure_in(Environment::capture(env))
    }

    fn google_in(env: Environment) -> Result<Self, CredentialError> {
        let issuer = Issuer::Google(Box::new(google::Source::find(&env)?));
        Ok(Self::Bearer(Box::new(Bearer::new(issuer, env))))
    }

    fn azure_in(env: Environment) -> Result<Self, CredentialError> {
        azure::check(&env)?;
        Ok(Self::Bearer(Box::new(Bearer::new(Issuer::Entra, env))))
    }

    /// Adds the credentials. Call it last, and again for each attempt: a signature covers the request and the time.
    pub async fn sign(&self, request: &mut Request<Bytes>, client: &Trusted) -> Result<(), CredentialError> {
        // Boxed, so that fetching a token does not enlarge the future of a request with a fixed key.
        let signing: BoxedFuture<'_, _> = match self {
            Self::None => return Ok(()),
            Self::Header(header) => {
                header.apply(request);
                return Ok(());
            }
            Self::Aws(aws) => Box::pin(aws.sign(request, client, Timestamp::now())),
            Self::Bearer(bearer) => Box::pin(bearer.sign(request, client)),
        };
        signing.await
    }

    /// The secrets that a request in flight may have been signed with, so that echoes can be masked.
    pub fn secrets(&self) -> Vec<SecretString> {
        match self {
            Self::None => Vec::new(),
            Self::Header(header) => vec![header.key.clone()],
            Self::Aws(aws) => aws.secrets(),
            Self::Bearer(bearer) => bearer.secrets(),
        }
    }
}

/// A key and the header that carries it.
pub struct KeyHeader {
    name: HeaderName,
    value: HeaderValue,
    key: SecretString,
}

impl KeyHeader {
    fn new(name: HeaderName, prefix: &str, key: &SecretString) -> Result<Self, CredentialError> {
        let key = tidy(key.expose_secret());
        if key.is_empty() {
            return Err(CredentialError::Invalid("the key is empty".into()));
        }
        Ok(Self { name, value: sensitive("the key", &format!("{prefix}{key}"))?, key: key.into() })
    }

    fn apply(&self, request: &mut Request<Bytes>) {
        request.headers_mut().insert(&self.name, self.value.clone());
    }
}

fn until(expiry: Timestamp) -> Duration {
    expiry.as_system_time().duration_since(SystemTime::now()).unwrap_or_default()
}

/// A header value that is kept out of debug output and of HTTP/2's compression tables.
fn sensitive(what: &str, text: &str) -> Result<HeaderValue, CredentialError> {
    let mut value = HeaderValue::from_str(text).ok().filter(|_| text.is_ascii()).ok_or_else(|| {
        CredentialError::Invalid(format!("{what} holds a line break or a character that is not ASCII; copy it again"))
    })?;
    value.set_sensitive(true);
    Ok(value)
}
