//! Signature Version 4 for Bedrock, with the keys that AWS's own tools would find.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{Request, Uri};
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, DefaultCredentialProvider, ECSCredentialProvider,
    EnvCredentialProvider, IMDSv2CredentialProvider, PayloadChecksumMode, PayloadHash, PercentEncodingMode,
    ProcessCredentialProvider, ProfileCredentialProvider, RequestSigner, SharedConfig, UriPathNormalizationMode,
};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::time::Timestamp;
use reqsign_core::{Context, ProvideCredentialDyn, SignRequest};
use secrecy::SecretString;
use toolgate_egress::Trusted;

use super::cache::{Cache, Issued};
use super::crypto::Ring;
use super::environment::Environment;
use super::exchange::Exchange;
use super::{CredentialError, sensitive};

const NONE_FOUND: &str = "no AWS credentials were found";
const WAYS_IN: &str = "set AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, \
    or run under an EC2, ECS or EKS role";

/// Sign-in tools rewrite the shared files, so keys with no expiry are read again about every minute.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(120);

pub struct Aws {
    region: String,
    env: Environment,
    /// For a profile that assumes a role or uses SSO. It lives here because it remembers SSO's refreshed token.
    sign_in: Box<dyn ProvideCredentialDyn<Credential = Credential>>,
    keys: Cache<Credential>,
    signing: Context,
}

impl Aws {
    pub(super) fn new(region: &str, env: Environment) -> Result<Self, CredentialError> {
        let region = region.trim().to_ascii_lowercase();
        if region.is_empty() || !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(CredentialError::Invalid("the AWS region must be a name such as us-east-1".into()));
        }
        for [one, other] in
            [["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], ["AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"]]
        {
            env.require_with(one, &[other])?;
            env.require_with(other, &[one])?;
            if env.get(one).is_some() {
                break;
            }
        }
        let env = env
            .or_default("AWS_REGION", &region)
            .or_default("AWS_STS_REGIONAL_ENDPOINTS", "regional")
            .or_default("AWS_ROLE_SESSION_NAME", "toolgate");
        let signing = Context::new().with_crypto(Ring);
        Ok(Self { region, env, sign_in: Box::new(DefaultCredentialProvider::new()), keys: Cache::new(), signing })
    }

    pub(super) async fn sign(
        &self,
        request: &mut Request<Bytes>,
        client: &Trusted,
        time: Timestamp,
    ) -> Result<(), CredentialError> {
        let keys = self.keys.get(SystemTime::now, async { Box::pin(self.fetch(client)).await }).await?;
        let hash = PayloadHash::new(hex::encode(Ring.sha256(request.body())?))?;
        let (mut head, body) = std::mem::take(request).into_parts();
        // An earlier attempt's must not be signed along.
        for name in ["authorization", "x-amz-date", "x-amz-security-token"] {
            head.headers.remove(name);
        }
        head.extensions.insert(hash);
        let signer = RequestSigner::new("bedrock", &self.region)
            .with_percent_encoding_mode(PercentEncodingMode::Double)
            .with_uri_path_normalization_mode(UriPathNormalizationMode::Enabled)
            .with_payload_checksum_mode(PayloadChecksumMode::NoHeader)
            .with_time(time);
        let signed = signer.sign_request(&self.signing, &mut head, Some(&keys), None).await;
        // The signer adds it, but HTTP/2 names the host elsewhere, and the client adds it for HTTP/1.1.
        head.headers.remove(http::header::HOST);
        *request = Request::from_parts(head, body);
        Ok(signed?)
    }

    pub(super) fn secrets(&self) -> Vec<SecretString> {
        let recent = self.keys.recent();
        let fetched = recent.iter().flat_map(|keys| [Some(&*keys.secret_access_key), keys.session_token.as_deref()]);
        let given = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"].map(|name| self.env.get(name));
        fetched.chain(given).flatten().map(SecretString::from).collect()
    }

    async fn fetch(&self, client: &Trusted) -> Result<Issued<Credential>, CredentialError> {
        let keys = self.discover(&Exchange::new(&self.env, client)).await?;
        let mut keys = keys.ok_or_else(|| CredentialError::Invalid(NONE_FOUND.into()).with_way_out(WAYS_IN))?;
        sensitive("the AWS access key id", &keys.access_key_id)?;
        sensitive("the AWS secret access key", &keys.secret_access_key)?;
        sensitive("the AWS session token", keys.session_token.as_deref().unwrap_or_default())?;
        // From here on the cache decides when they are too old.
        Ok(Issued { lifetime: keys.expires_in.take().map_or(ASSUMED_LIFETIME, super::until), value: keys })
    }

    async fn discover(&self, exchange: &Exchange) -> Result<Option<Credential>, CredentialError> {
        if let Some(keys) = exchange.ask(&EnvCredentialProvider::new(), "check the AWS_ variables").await? {
            return Ok(Some(keys));
        }
        if let Some(keys) = self.ask_profile(exchange).await? {
            return Ok(Some(keys));
        }
        let way_out = "check AWS_ROLE_ARN, its trust policy and AWS_WEB_IDENTITY_TOKEN_FILE";
        if let Some(keys) = exchange.ask(&AssumeRoleWithWebIdentityCredentialProvider::new(), way_out).await? {
            return Ok(Some(keys));
        }
        let mut container = ECSCredentialProvider::new();
        // AWS's own tools prefer the file, which the platform rotates.
        if let Some(file) = self.env.get("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE") {
            container = container.with_auth_token_file(file);
        }
        if let Some(keys) = exchange.ask(&container, "check the role of the task or pod").await? {
            return Ok(Some(keys));
        }
        exchange.ask(&IMDSv2CredentialProvider::new(), &format!("{NONE_FOUND} before that; {WAYS_IN}")).await
    }

    /// `None` if the profile does not say who to be.
    async fn ask_profile(&self, exchange: &Exchange) -> Result<Option<Credential>, CredentialError> {
        let profile = SharedConfig::new().load(&exchange.context).await?;
        let has = |setting| profile.get(setting).is_some();
        let invalid = |problem| CredentialError::Invalid(format!("the AWS profile {:?} {problem}", profile.name()));
        let check = format!("check the AWS profile {:?}", profile.name());
        let keys = if has("role_arn") {
            exchange.ask(&*self.sign_in, &format!("{check} and the trust policy of its role")).await?
        } else if has("aws_access_key_id") {
            exchange.ask(&ProfileCredentialProvider::new(), &check).await?
        } else if has("sso_session") || has("sso_start_url") {
            exchange.ask(&*self.sign_in, &format!("run `aws sso login`, or {check}")).await?
        } else if has("credential_process") {
            exchange.ask(&ProcessCredentialProvider::new(), &check).await?
        } else if has("login_session") {
            let way_out = "give another profile `credential_process = aws configure export-credentials --profile NAME`";
            return Err(invalid("uses login_session, which is not supported").with_way_out(way_out));
        } else if self.env.get("AWS_PROFILE").is_some() && !has("region") {
            return Err(invalid("is empty, or in neither shared file").with_way_out("check AWS_PROFILE"));
        } else {
            return Ok(None);
        };
        keys.map(Some).ok_or_else(|| invalid("lacks aws_secret_access_key"))
    }
}

/// Where AWS's standard variables send a request for STS or SSO. The library reads them only for a web identity.
pub(super) fn overridden_endpoint(uri: &Uri, env: &Environment) -> Result<Option<Uri>, CredentialError> {
    const SERVICES: [(&str, &str); 3] = [
        ("sts.", "AWS_ENDPOINT_URL_STS"),
        ("portal.sso.", "AWS_ENDPOINT_URL_SSO"),
        ("oidc.", "AWS_ENDPOINT_URL_SSO_OIDC"),
    ];
    let host = uri.host().filter(|host| host.contains(".amazonaws.")).unwrap_or_default();
    let Some((_, variable)) = SERVICES.iter().find(|(prefix, _)| host.starts_with(prefix)) else { return Ok(None) };
    let Some(base) = env.get(variable).or(env.get("AWS_ENDPOINT_URL")) else { return Ok(None) };
    let path = uri.path_and_query().map_or("/", |path| path.as_str());
    let overridden = format!("{}{path}", base.trim_end_matches('/')).parse();
    overridden.map(Some).map_err(|_| CredentialError::Invalid(format!("{variable} is not a URL")))
}
