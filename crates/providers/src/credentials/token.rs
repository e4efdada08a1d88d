//! A short-lived bearer token, from Google or from Microsoft Entra.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request};
use reqsign_core::time::Timestamp;
use secrecy::SecretString;
use toolgate_egress::Trusted;

use super::cache::{Cache, Issued};
use super::environment::Environment;
use super::exchange::Exchange;
use super::{CredentialError, KeyHeader, azure, google};

/// For an issuer that does not say.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(600);

pub(super) enum Issuer {
    Google(Box<google::Source>),
    Entra,
}

pub struct Bearer {
    issuer: Issuer,
    env: Environment,
    token: Cache<KeyHeader>,
}

pub(super) struct Token {
    pub secret: SecretString,
    pub expires_at: Option<Timestamp>,
}

impl Bearer {
    pub(super) fn new(issuer: Issuer, env: Environment) -> Self {
        Self { issuer, env, token: Cache::new() }
    }

    pub(super) async fn sign(&self, request: &mut Request<Bytes>, client: &Trusted) -> Result<(), CredentialError> {
        self.token.get(SystemTime::now, async { Box::pin(self.fetch(client)).await }).await?.apply(request);
        if let Some(project) = self.quota_project() {
            request.headers_mut().insert("x-goog-user-project", project.clone());
        }
        Ok(())
    }

    pub(super) fn secrets(&self) -> Vec<SecretString> {
        self.token.recent().iter().map(|token| token.key.clone()).collect()
    }

    fn quota_project(&self) -> Option<&HeaderValue> {
        match &self.issuer {
            Issuer::Google(source) => source.quota_project.as_ref(),
            Issuer::Entra => None,
        }
    }

    async fn fetch(&self, client: &Trusted) -> Result<Issued<KeyHeader>, CredentialError> {
        let exchange = Exchange::new(&self.env, client);
        let Token { secret, expires_at } = match &self.issuer {
            Issuer::Google(source) => source.token(&exchange).await?,
            Issuer::Entra => azure::token(&self.env, &exchange).await?,
        };
        let value = KeyHeader::new(AUTHORIZATION, "Bearer ", &secret)?;
        Ok(Issued { value, lifetime: expires_at.map_or(ASSUMED_LIFETIME, super::until) })
    }
}
