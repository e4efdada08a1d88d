//! Signature Version 4 for Bedrock.

use std::time::SystemTime;

use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use bytes::Bytes;
use http::Request;
use secrecy::SecretString;
use toolgate_egress::Trusted;

use super::aws_source::{Keys, Source};
use super::cache::Cache;
use super::environment::Environment;
use super::{CredentialError, sensitive};

pub struct Aws {
    region: String,
    source: Source,
    keys: Cache<Keys>,
}

impl Aws {
    pub(super) fn new(region: &str, env: Environment) -> Result<Self, CredentialError> {
        let region = region.trim().to_ascii_lowercase();
        if region.is_empty() || !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(CredentialError::Invalid("the AWS region must be a name such as us-east-1".into()));
        }
        let (source, keys) = (Source::find(&region, env)?, Cache::new());
        if let Some(issued) = source.at_hand() {
            keys.store(issued, SystemTime::now());
        }
        Ok(Self { region, source, keys })
    }

    pub(super) async fn sign(
        &self,
        request: &mut Request<Bytes>,
        client: &Trusted,
        time: SystemTime,
    ) -> Result<(), CredentialError> {
        let keys = self.keys.get(SystemTime::now, self.source.fetch(client)).await?;
        let failed = |error: &dyn std::error::Error| CredentialError::Invalid(format!("cannot sign for AWS: {error}"));
        // An earlier attempt's must not be signed along.
        for name in ["authorization", "x-amz-date", "x-amz-security-token"] {
            request.headers_mut().remove(name);
        }
        let identity = Keys::clone(&keys).into();
        let params = SigningParams::builder().identity(&identity).region(&self.region).name("bedrock").time(time);
        let params = params.settings(SigningSettings::default()).build().map_err(|error| failed(&error))?;
        let headers = request.headers().iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let body = SignableBody::Bytes(request.body());
        let signed = SignableRequest::new(request.method().as_str(), request.uri().to_string(), headers, body)
            .and_then(|signable| sign(signable, &params.into()))
            .map_err(|error| failed(&error))?;
        for (name, value) in signed.output().headers() {
            let name = http::HeaderName::try_from(name).map_err(|error| failed(&error))?;
            request.headers_mut().insert(name, sensitive("the AWS signature", value)?);
        }
        Ok(())
    }

    pub(super) fn secrets(&self) -> Vec<SecretString> {
        let recent = self.keys.recent();
        let secrets = recent.iter().flat_map(|keys| [Some(keys.secret_access_key()), keys.session_token()]);
        secrets.flatten().map(SecretString::from).collect()
    }
}
