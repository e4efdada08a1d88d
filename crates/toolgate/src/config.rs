//! The config file. Every key is optional, and so is the file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ipnet::IpNet;
use serde::Deserialize;
use toolgate_engine::{FileSettings, Limits};
use toolgate_store::LogSettings;
use toolgate_wire::catalog::{Alias, ModelConfig, ProviderConfig};
use url::Url;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub providers: BTreeMap<String, ProviderConfig>,
    pub models: BTreeMap<String, ModelConfig>,
    pub aliases: BTreeMap<String, Alias>,
    pub egress: Egress,
    pub limits: Limits,
    pub files: FileSettings,
    pub log: LogSettings,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Egress {
    /// Ranges that are not public, and in which tools may be all the same.
    pub allow: Vec<Range>,
    /// For providers only.
    pub proxy: Option<Url>,
}

/// A range, or one address.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Range(pub IpNet);

impl TryFrom<String> for Range {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let range = text.trim().parse().or_else(|_| text.trim().parse::<std::net::IpAddr>().map(IpNet::from));
        range.map(Self).map_err(|_| "expected an address, or a range such as \"127.0.0.0/8\"")
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("{}, line {line}: {problem}", path.display())]
    Invalid { path: PathBuf, line: usize, problem: String },
}

impl Config {
    pub fn load(path: Option<&Path>) -> Result<Self, ConfigError> {
        let Some(path) = path else { return Ok(Self::default()) };
        let text =
            std::fs::read_to_string(path).map_err(|cause| ConfigError::Unreadable { path: path.into(), cause })?;
        // The library's own report quotes the line, which may hold a key that was put there by mistake.
        toml::from_str(&text).map_err(|error: toml::de::Error| {
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
            let line = 1 + before.iter().filter(|byte| **byte == b'\n').count();
            ConfigError::Invalid { path: path.into(), line, problem: error.message().to_owned() }
        })
    }
}

/// An environment variable. A blank one counts as unset, as Compose files often leave them.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
