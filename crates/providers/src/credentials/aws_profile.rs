//! A profile in AWS's shared `config` and `credentials` files.

use std::collections::HashMap;
use std::path::PathBuf;

use super::CredentialError;
use super::aws_source::{Keys, keys};
use super::environment::{Environment, read};

/// Settings that choose an identity by means that are not supported.
const ASSUMES_ROLE: &str = "role_arn";
const SIGNS_IN: [&str; 4] = ["sso_session", "sso_start_url", "login_session", "credential_process"];

pub(super) struct Profile {
    /// `None` is the default profile, which need not exist.
    name: Option<String>,
    config: Option<PathBuf>,
    credentials: Option<PathBuf>,
}

type Settings = HashMap<String, String>;

impl Profile {
    pub fn chosen(env: Environment) -> Self {
        Self {
            name: env.get("AWS_PROFILE"),
            config: env.path("AWS_CONFIG_FILE").or_else(|| env.in_home(".aws/config")),
            credentials: env.path("AWS_SHARED_CREDENTIALS_FILE").or_else(|| env.in_home(".aws/credentials")),
        }
    }

    /// `None` if the profile says nothing about who to be.
    pub fn keys(&self) -> Result<Option<Keys>, CredentialError> {
        let name = self.name.as_deref().unwrap_or("default");
        let invalid = |problem: &str| Err(CredentialError::Invalid(format!("the AWS profile {name:?} {problem}")));
        let config = section("AWS_CONFIG_FILE (~/.aws/config)", &self.config, name)?;
        let credentials = section("AWS_SHARED_CREDENTIALS_FILE (~/.aws/credentials)", &self.credentials, name)?;
        if self.name.is_some() && config.is_none() && credentials.is_none() {
            return invalid("is in neither shared file; check AWS_PROFILE and AWS_SHARED_CREDENTIALS_FILE");
        }
        let files: Vec<Settings> = credentials.into_iter().chain(config).collect();
        let has = |setting: &str| files.iter().any(|settings| settings.contains_key(setting));
        // All three come from one file, so that a stale token in the other cannot join them.
        let holder = files.iter().find(|settings| settings.contains_key("aws_access_key_id"));

        // Keys beside a role only serve to assume it.
        let unsupported =
            SIGNS_IN.into_iter().filter(|_| holder.is_none()).chain([ASSUMES_ROLE]).find(|name| has(name));
        if let Some(setting) = unsupported {
            let way_out = "set the variables that `aws configure export-credentials --format env` prints";
            return invalid(&format!("uses {setting}, which is not supported; {way_out}"));
        }
        let Some(settings) = holder else { return Ok(None) };
        let get = |setting: &str| settings.get(setting).map(String::as_str);
        match get("aws_access_key_id").zip(get("aws_secret_access_key")) {
            Some((id, secret)) => keys(id, secret, get("aws_session_token")).map(Some),
            None => invalid("lacks aws_secret_access_key"),
        }
    }
}

fn section(what: &str, path: &Option<PathBuf>, name: &str) -> Result<Option<Settings>, CredentialError> {
    let Some(path) = path.as_ref().filter(|path| path.exists()) else { return Ok(None) };
    Ok(parse_section(&read(what, path)?, name))
}

/// The settings under `[name]` or `[profile name]`.
pub(super) fn parse_section(text: &str, name: &str) -> Option<Settings> {
    let mut found: Option<Settings> = None;
    let mut inside = false;
    for line in text.lines().map(str::trim) {
        if let Some((title, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            let title = title.trim();
            inside = title.strip_prefix("profile ").unwrap_or(title).trim().trim_matches('"') == name;
            if inside {
                found.get_or_insert_default();
            }
        } else if let Some((setting, value)) = line.split_once('=').filter(|_| inside && !line.starts_with(['#', ';']))
        {
            // No value that is used holds a space, so what follows one is a comment.
            if let Some(value) = value.split_whitespace().next() {
                found.get_or_insert_default().insert(setting.trim().to_ascii_lowercase(), value.into());
            }
        }
    }
    found
}
