//! How a request proves itself to a provider: a fixed key, an AWS signature or a Google token.
//!
//! Constructors read the environment and files, and never dial. A source is tried only when the environment names it,
//! so no metadata address is ever probed.

mod aws;
mod aws_profile;
mod aws_source;
mod cache;
mod environment;
mod exchange;
mod google;
#[cfg(test)]
mod tests;

use std::time::SystemTime;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue, Request};
use secrecy::{ExposeSecret, SecretString};
use toolgate_egress::Trusted;

pub use self::aws::Aws;
use self::environment::{Environment, tidy};
pub use self::google::Google;

/// Why a request cannot be signed. No message holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CredentialError {
    /// No source is configured.
    #[error("{0}")]
    Missing(&'static str),
    /// A variable or file cannot be used.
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
}

pub enum Credentials {
    None,
    Header(KeyHeader),
    Aws(Box<Aws>),
    Google(Box<Google>),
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
    /// a container's credentials endpoint.
    pub fn aws(region: &str, env: &dyn Fn(&str) -> Option<String>) -> Result<Self, CredentialError> {
        Aws::new(region, Environment(env)).map(|aws| Self::Aws(Box::new(aws)))
    }

    /// OAuth for Vertex, from the first of: `GOOGLE_APPLICATION_CREDENTIALS`, gcloud's default file, the metadata
    /// server at `GCE_METADATA_HOST`.
    pub fn google(env: &dyn Fn(&str) -> Option<String>) -> Result<Self, CredentialError> {
        Google::new(Environment(env)).map(|google| Self::Google(Box::new(google)))
    }

    /// Adds the credentials. Call it last, and again for each attempt: a signature covers the request and the time.
    pub async fn sign(&self, request: &mut Request<Bytes>, client: &Trusted) -> Result<(), CredentialError> {
        // Boxed, so that fetching a token does not enlarge the future of a request with a fixed key.
        match self {
            Self::None => {}
            Self::Header(header) => header.apply(request),
            Self::Aws(aws) => Box::pin(aws.sign(request, client, SystemTime::now())).await?,
            Self::Google(google) => Box::pin(google.sign(request, client)).await?,
        }
        Ok(())
    }

    /// The secrets that a request in flight may have been signed with, so that echoes can be masked.
    pub fn secrets(&self) -> Vec<SecretString> {
        match self {
            Self::None => Vec::new(),
            Self::Header(header) => vec![header.key.clone()],
            Self::Aws(aws) => aws.secrets(),
            Self::Google(google) => google.secrets(),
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

    fn bearer(token: &SecretString) -> Result<Self, CredentialError> {
        Self::new(AUTHORIZATION, "Bearer ", token)
    }

    fn apply(&self, request: &mut Request<Bytes>) {
        request.headers_mut().insert(&self.name, self.value.clone());
    }
}

/// A header value that is kept out of debug output and of HTTP/2's compression tables.
fn sensitive(what: &str, text: &str) -> Result<HeaderValue, CredentialError> {
    let mut value = HeaderValue::from_str(text).ok().filter(|_| text.is_ascii()).ok_or_else(|| {
        CredentialError::Invalid(format!("{what} holds a line break or a character that is not ASCII; copy it again"))
    })?;
    value.set_sensitive(true);
    Ok(value)
}
