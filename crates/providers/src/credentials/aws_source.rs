//! Where AWS keys come from.

use std::path::PathBuf;
use std::time::Duration;

pub(super) use aws_credential_types::Credentials as Keys;
use http::Uri;
use http::header::AUTHORIZATION;
use secrecy::{ExposeSecret, SecretString};
use toolgate_egress::{AddressKind, Trusted, classify};

use super::aws_profile::Profile;
use super::cache::Issued;
use super::environment::{Environment, confidential_url, read, url};
use super::exchange::{Issuer, get, post_form, xml_text};
use super::{CredentialError, sensitive};

const MISSING: &str = "no AWS credentials were found; set AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and \
    AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or run under an ECS or EKS role";
const STS: Issuer =
    Issuer { name: "AWS STS", way_out: "check AWS_ROLE_ARN, its trust policy and AWS_WEB_IDENTITY_TOKEN_FILE" };
const CONTAINER: Issuer =
    Issuer { name: "the container credentials endpoint", way_out: "check the role of the task or pod" };

const IDENTITY_FILE: &str = "AWS_WEB_IDENTITY_TOKEN_FILE";
const CONTAINER_TOKEN: &str = "AWS_CONTAINER_AUTHORIZATION_TOKEN";
const CONTAINER_TOKEN_FILE: &str = "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE";

/// Sign-in tools rewrite the shared files, so keys from them are read again about every minute.
const PROFILE_LIFETIME: Duration = Duration::from_secs(120);

/// Token files are read at each renewal, because the platform rotates them.
pub(super) enum Source {
    Fixed(Keys),
    Profile { profile: Profile, at_start: Keys },
    WebIdentity { sts: Uri, role: String, session: String, token_file: PathBuf },
    Container { uri: Uri, token: Option<SecretString>, token_file: Option<PathBuf> },
}

impl Source {
    /// A source that is half configured is an error, not skipped: the next one would be somebody else.
    pub fn find(region: &str, env: Environment) -> Result<Self, CredentialError> {
        if let Some((id, secret)) = both(env, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")? {
            return keys(&id, &secret, env.get("AWS_SESSION_TOKEN").as_deref()).map(Self::Fixed);
        }
        let profile = Profile::chosen(env);
        if let Some(at_start) = profile.keys()? {
            return Ok(Self::Profile { profile, at_start });
        }
        if let Some((role, token_file)) = both(env, "AWS_ROLE_ARN", IDENTITY_FILE)? {
            let session = env.get("AWS_ROLE_SESSION_NAME").unwrap_or_else(|| "toolgate".into());
            return Ok(Self::WebIdentity { sts: sts_uri(region, env)?, role, session, token_file: token_file.into() });
        }
        let uri = container_uri(env)?.ok_or(CredentialError::Missing(MISSING))?;
        let token = env.get(CONTAINER_TOKEN).map(SecretString::from);
        Ok(Self::Container { uri, token, token_file: env.path(CONTAINER_TOKEN_FILE) })
    }

    /// The keys that are known without asking anyone.
    pub fn at_hand(&self) -> Option<Issued<Keys>> {
        match self {
            Self::Fixed(keys) => Some(Issued { value: keys.clone(), lifetime: Duration::MAX }),
            Self::Profile { at_start, .. } => Some(Issued { value: at_start.clone(), lifetime: PROFILE_LIFETIME }),
            Self::WebIdentity { .. } | Self::Container { .. } => None,
        }
    }

    pub async fn fetch(&self, client: &Trusted) -> Result<Issued<Keys>, CredentialError> {
        match self {
            Self::Fixed(keys) => Ok(Issued { value: keys.clone(), lifetime: Duration::MAX }),
            Self::Profile { profile, .. } => {
                let value = profile.keys()?.ok_or(CredentialError::Missing(MISSING))?;
                Ok(Issued { value, lifetime: PROFILE_LIFETIME })
            }
            Self::WebIdentity { sts, role, session, token_file } => {
                let token = read(IDENTITY_FILE, token_file)?;
                let form = [
                    ("Action", "AssumeRoleWithWebIdentity"),
                    ("Version", "2011-06-15"),
                    ("RoleArn", role),
                    ("RoleSessionName", session),
                    ("WebIdentityToken", &token),
                ];
                let reply = STS.ask(client, post_form(sts, &form)).await?;
                temporary("SessionToken", |field| xml_text(&reply, field)).ok_or_else(|| STS.garbled())
            }
            Self::Container { uri, token, token_file } => {
                let mut request = get(uri);
                let from_file = token_file.as_ref().map(|path| read(CONTAINER_TOKEN_FILE, path)).transpose()?;
                if let Some(token) = from_file.as_deref().or(token.as_ref().map(ExposeSecret::expose_secret)) {
                    request.headers_mut().insert(AUTHORIZATION, sensitive(CONTAINER_TOKEN, token)?);
                }
                let reply = CONTAINER.ask(client, request).await?;
                let reply: serde_json::Value = serde_json::from_str(&reply).unwrap_or_default();
                temporary("Token", |field| reply.get(field)?.as_str()).ok_or_else(|| CONTAINER.garbled())
            }
        }
    }
}

pub(super) fn keys(id: &str, secret: &str, token: Option<&str>) -> Result<Keys, CredentialError> {
    sensitive("the AWS access key id", id)?;
    sensitive("the AWS secret access key", secret)?;
    sensitive("the AWS session token", token.unwrap_or_default())?;
    Ok(Keys::new(id, secret, token.map(str::to_owned), None, "toolgate"))
}

fn temporary<'a>(token_field: &str, field: impl Fn(&str) -> Option<&'a str>) -> Option<Issued<Keys>> {
    let value = keys(field("AccessKeyId")?, field("SecretAccessKey")?, field(token_field)).ok()?;
    let expiry: jiff::Timestamp = field("Expiration")?.parse().ok()?;
    Some(Issued { value, lifetime: expiry.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default() })
}

fn both(env: Environment, first: &str, second: &str) -> Result<Option<(String, String)>, CredentialError> {
    match (env.get(first), env.get(second)) {
        (Some(_), None) | (None, Some(_)) => {
            Err(CredentialError::Invalid(format!("only one of {first} and {second} is set; set both or neither")))
        }
        (first, second) => Ok(first.zip(second)),
    }
}

fn sts_uri(region: &str, env: Environment) -> Result<Uri, CredentialError> {
    let named = ["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"].into_iter().find_map(|name| Some((name, env.get(name)?)));
    let (name, text) = named.unwrap_or_else(|| ("the region", format!("https://sts.{region}.amazonaws.com")));
    confidential_url(name, &text)
}

pub(super) fn container_uri(env: Environment) -> Result<Option<Uri>, CredentialError> {
    const RELATIVE: &str = "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI";
    const FULL: &str = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
    if let Some(path) = env.get(RELATIVE) {
        // ECS defines the variable as a path on its agent's fixed address.
        return Ok(Some(url(RELATIVE, &format!("http://169.254.170.2/{}", path.trim_start_matches('/')))?.0));
    }
    let Some(text) = env.get(FULL) else { return Ok(None) };
    let (uri, origin) = url(FULL, &text)?;
    // The agents of ECS and EKS speak plain HTTP, on addresses that never leave the machine.
    let address = origin.host().to_string().trim_matches(['[', ']']).parse();
    let is_agent = address.is_ok_and(|address| classify(address) == AddressKind::Metadata);
    if is_agent { Ok(Some(uri)) } else { confidential_url(FULL, &text).map(Some) }
}
