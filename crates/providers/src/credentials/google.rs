//! OAuth access tokens for Vertex, from Google's application default credentials.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use http::{HeaderValue, Request, Uri};
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use toolgate_egress::Trusted;

use super::cache::{Cache, Issued};
use super::environment::{Environment, confidential_url, read, url};
use super::exchange::{Issuer, get, post_form};
use super::{CredentialError, KeyHeader, sensitive};

const MISSING: &str = "no Google credentials were found; set GOOGLE_APPLICATION_CREDENTIALS to a key file, run \
    `gcloud auth application-default login`, or on Google Cloud set GCE_METADATA_HOST=metadata.google.internal";
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TOKEN_HOST: &str = "CLOUDSDK_AUTH_TOKEN_HOST";

pub struct Google {
    grant: Grant,
    uri: Uri,
    /// The project that is billed for a user's requests.
    quota_project: Option<HeaderValue>,
    token: Cache<KeyHeader>,
}

enum Grant {
    ServiceAccount { email: String, key_id: Option<String>, key: Box<RsaKeyPair> },
    User { client_id: String, client_secret: SecretString, refresh_token: SecretString },
    Metadata,
}

impl Google {
    pub(super) fn new(env: Environment) -> Result<Self, CredentialError> {
        let file = KeyFile::find(env)?;
        let (grant, uri) = match &file {
            Some(file) => (file.grant()?, file.token_uri(env)?),
            None => {
                let host = env.get("GCE_METADATA_HOST").ok_or(CredentialError::Missing(MISSING))?;
                let (_, origin) = url("GCE_METADATA_HOST", &format!("http://{}", host.trim_start_matches("http://")))?;
                let text = format!("{origin}/computeMetadata/v1/instance/service-accounts/default/token");
                (Grant::Metadata, url("GCE_METADATA_HOST", &text)?.0)
            }
        };
        let project = env.get("GOOGLE_CLOUD_QUOTA_PROJECT").or_else(|| Some(file?.get("quota_project_id")?.into()));
        let quota_project = project.map(|project| sensitive("the quota project", &project)).transpose()?;
        Ok(Self { grant, uri, quota_project, token: Cache::new() })
    }

    pub(super) async fn sign(&self, request: &mut Request<Bytes>, client: &Trusted) -> Result<(), CredentialError> {
        self.token.get(SystemTime::now, self.fetch(client)).await?.apply(request);
        if let Some(project) = &self.quota_project {
            request.headers_mut().insert("x-goog-user-project", project.clone());
        }
        Ok(())
    }

    pub(super) fn secrets(&self) -> Vec<SecretString> {
        self.token.recent().iter().map(|token| token.key.clone()).collect()
    }

    async fn fetch(&self, client: &Trusted) -> Result<Issued<KeyHeader>, CredentialError> {
        #[derive(Deserialize)]
        struct TokenResponse {
            access_token: SecretString,
            expires_in: u64,
        }

        let (request, way_out) = match &self.grant {
            Grant::ServiceAccount { email, key_id, key } => {
                let jwt = assertion(email, key_id.as_deref(), key, &self.uri)?;
                let form = [("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"), ("assertion", &jwt)];
                (post_form(&self.uri, &form), "check that the service account's key is active and the clock is right")
            }
            Grant::User { client_id, client_secret, refresh_token } => {
                let form = [
                    ("grant_type", "refresh_token"),
                    ("client_id", client_id),
                    ("client_secret", client_secret.expose_secret()),
                    ("refresh_token", refresh_token.expose_secret()),
                ];
                (post_form(&self.uri, &form), "run `gcloud auth application-default login` and restart the gateway")
            }
            Grant::Metadata => {
                let mut request = get(&self.uri);
                request.headers_mut().insert("metadata-flavor", HeaderValue::from_static("Google"));
                (request, "check GCE_METADATA_HOST, and that the machine has a service account")
            }
        };
        let issuer = Issuer { name: "Google's token service", way_out };
        let reply: TokenResponse =
            serde_json::from_str(&issuer.ask(client, request).await?).map_err(|_| issuer.garbled())?;
        let value = KeyHeader::bearer(&reply.access_token).map_err(|_| issuer.garbled())?;
        Ok(Issued { value, lifetime: Duration::from_secs(reply.expires_in) })
    }
}

/// The signed JWT that a service account trades for a token (RFC 7523).
fn assertion(email: &str, key_id: Option<&str>, key: &RsaKeyPair, audience: &Uri) -> Result<String, CredentialError> {
    let mut header = json!({ "alg": "RS256", "typ": "JWT" });
    if let Some(key_id) = key_id {
        header["kid"] = key_id.into();
    }
    let now = jiff::Timestamp::now().as_second();
    let claims = json!({ "iss": email, "scope": SCOPE, "aud": audience.to_string(), "iat": now, "exp": now + 3600 });
    let message = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature)
        .map_err(|_| invalid("has a private_key that cannot sign; create a new key"))?;
    Ok(format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}

/// Read untyped, because serde's type errors quote the value, which here is a secret.
struct KeyFile(Value);

impl KeyFile {
    fn find(env: Environment) -> Result<Option<Self>, CredentialError> {
        const NAMED: &str = "GOOGLE_APPLICATION_CREDENTIALS";
        let gcloud = env
            .path("CLOUDSDK_CONFIG")
            .or_else(|| Some(env.path("APPDATA")?.join("gcloud")))
            .or_else(|| env.in_home(".config/gcloud"))
            .map(|folder| folder.join("application_default_credentials.json"));
        let text = match (env.path(NAMED), gcloud.filter(|path| path.exists())) {
            (Some(path), _) => read(NAMED, &path)?,
            (None, Some(path)) => read(&path.display().to_string(), &path)?,
            (None, None) => return Ok(None),
        };
        let json = serde_json::from_str(&text).map_err(|error| invalid(&format!("is not JSON: {error}")))?;
        Ok(Some(Self(json)))
    }

    fn get(&self, field: &str) -> Option<&str> {
        self.0.get(field)?.as_str().filter(|value| !value.is_empty())
    }

    fn require(&self, field: &str) -> Result<&str, CredentialError> {
        self.get(field).ok_or_else(|| invalid(&format!("lacks {field}; download or create it again")))
    }

    fn grant(&self) -> Result<Grant, CredentialError> {
        match self.require("type")? {
            "service_account" => {
                let der = PrivatePkcs8KeyDer::from_pem_slice(self.require("private_key")?.as_bytes()).ok();
                let key = der.and_then(|der| RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).ok()).map(Box::new);
                Ok(Grant::ServiceAccount {
                    email: self.require("client_email")?.into(),
                    key_id: self.get("private_key_id").map(Into::into),
                    key: key.ok_or_else(|| invalid("has a private_key that is not RSA in PEM; create a new key"))?,
                })
            }
            "authorized_user" => Ok(Grant::User {
                client_id: self.require("client_id")?.into(),
                client_secret: self.require("client_secret")?.into(),
                refresh_token: self.require("refresh_token")?.into(),
            }),
            other => Err(invalid(&format!("has the type {other:?}; use a service_account or an authorized_user"))),
        }
    }

    fn token_uri(&self, env: Environment) -> Result<Uri, CredentialError> {
        match (self.get("token_uri"), env.get(TOKEN_HOST)) {
            (Some(text), _) => confidential_url("the Google credentials file's token_uri", text),
            (None, Some(text)) => confidential_url(TOKEN_HOST, &text),
            (None, None) => confidential_url("Google's token address", "https://oauth2.googleapis.com/token"),
        }
    }
}

fn invalid(problem: &str) -> CredentialError {
    CredentialError::Invalid(format!("the Google credentials file {problem}"))
}
