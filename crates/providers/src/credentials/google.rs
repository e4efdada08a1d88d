//! Access tokens for Vertex, from Google's application default credentials.

use http::HeaderValue;
use reqsign_core::ProvideCredentialDyn;
use reqsign_google::{
    AuthorizedUserCredentialProvider, Credential, OAuth2Credentials, ServiceAccount,
    ServiceAccountTokenCredentialProvider, StaticCredentialProvider, VmMetadataCredentialProvider,
};
use serde_json::Value;

use super::crypto::rsa_key;
use super::environment::{Environment, tidy};
use super::exchange::Exchange;
use super::token::Token;
use super::{CredentialError, sensitive};

const WAYS_IN: &str = "set GOOGLE_APPLICATION_CREDENTIALS to a credentials file, run \
    `gcloud auth application-default login`, or run on Google Cloud with a service account";
const TOKEN_URI: &str = "https://oauth2.googleapis.com/token";

type Provider = Box<dyn ProvideCredentialDyn<Credential = Credential>>;

pub(super) struct Source {
    provider: Provider,
    way_out: &'static str,
    /// The project that is billed for a user's requests.
    pub quota_project: Option<HeaderValue>,
}

impl Source {
    pub fn find(env: &Environment) -> Result<Self, CredentialError> {
        let file = KeyFile::find(env)?;
        let (provider, way_out) = match &file {
            Some(file) => file.provider(env)?,
            None if env.is("NO_GCE_CHECK", "true") => {
                return Err(CredentialError::Invalid("no Google credentials were found".into()).with_way_out(WAYS_IN));
            }
            None => {
                let mut metadata = VmMetadataCredentialProvider::new();
                if let Some(host) = env.get("GCE_METADATA_HOST") {
                    metadata = metadata.with_endpoint(host.trim_start_matches("http://").trim_end_matches('/'));
                }
                (Box::new(metadata) as Provider, WAYS_IN)
            }
        };
        let project = env.get("GOOGLE_CLOUD_QUOTA_PROJECT").or_else(|| file.as_ref()?.get("quota_project_id"));
        let quota_project = project.map(|project| sensitive("the quota project", project)).transpose()?;
        Ok(Self { provider, way_out, quota_project })
    }

    pub async fn token(&self, exchange: &Exchange) -> Result<Token, CredentialError> {
        let credential = exchange.ask(&*self.provider, self.way_out).await?;
        let none = || CredentialError::Invalid("Google gave no access token".into()).with_way_out(self.way_out);
        let token = credential.as_ref().and_then(Credential::token).ok_or_else(none)?;
        Ok(Token { secret: token.access_token().into(), expires_at: token.expires_at() })
    }
}

/// Read untyped, because serde's type errors quote the value, which here is a secret.
struct KeyFile(Value);

impl KeyFile {
    fn find(env: &Environment) -> Result<Option<Self>, CredentialError> {
        let gcloud = env.path("CLOUDSDK_CONFIG").or_else(|| env.in_home(".config/gcloud"));
        let gcloud = gcloud.map(|folder| folder.join("application_default_credentials.json"));
        let Some(path) = env.path("GOOGLE_APPLICATION_CREDENTIALS").or(gcloud.filter(|path| path.exists())) else {
            return Ok(None);
        };
        // The path is left out, because people put the secret itself where its path belongs.
        let text = std::fs::read_to_string(path)
            .map_err(|cause| invalid(&format!("cannot be read: {cause}; check GOOGLE_APPLICATION_CREDENTIALS")))?;
        let json = serde_json::from_str(tidy(&text)).map_err(|cause| invalid(&format!("is not JSON: {cause}")))?;
        Ok(Some(Self(json)))
    }

    fn get(&self, field: &str) -> Option<&str> {
        self.0.get(field)?.as_str().filter(|value| !value.is_empty())
    }

    fn require(&self, field: &str) -> Result<&str, CredentialError> {
        self.get(field).ok_or_else(|| invalid(&format!("lacks {field}; download or create it again")))
    }

    /// The first two kinds are built here because the library would ignore their `token_uri`.
    fn provider(&self, env: &Environment) -> Result<(Provider, &'static str), CredentialError> {
        let token_uri = self.get("token_uri").or(env.get("CLOUDSDK_AUTH_TOKEN_HOST")).unwrap_or(TOKEN_URI);
        Ok(match self.require("type")? {
            "service_account" => {
                let key = self.require("private_key")?;
                rsa_key(key.as_bytes()).ok_or_else(|| invalid("has a private_key that is not RSA in PEM"))?;
                let mut account = ServiceAccount::new(self.require("client_email")?, key);
                if let Some(id) = self.get("private_key_id") {
                    account = account.with_private_key_id(id);
                }
                let provider = ServiceAccountTokenCredentialProvider::new(account).with_token_uri(token_uri)?;
                (Box::new(provider), "check that the service account's key is active and the clock is right")
            }
            "authorized_user" => {
                let (id, secret) = (self.require("client_id")?, self.require("client_secret")?);
                let user = OAuth2Credentials::new(id, secret, self.require("refresh_token")?);
                let provider = AuthorizedUserCredentialProvider::new(user).with_token_uri(token_uri)?;
                (Box::new(provider), "run `gcloud auth application-default login`, and send the gateway SIGHUP")
            }
            "external_account" | "impersonated_service_account" => (
                Box::new(StaticCredentialProvider::new(self.0.to_string())),
                "check the Google credentials file, and that its identity may act as the service account",
            ),
            other => return Err(invalid(&format!("has the type {other:?}, which is not supported"))),
        })
    }
}

fn invalid(problem: &str) -> CredentialError {
    CredentialError::Invalid(format!("the Google credentials file {problem}"))
}
