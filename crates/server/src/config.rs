//! What the config file holds. Every key is optional, and so is the file.

use std::collections::BTreeMap;

use ipnet::IpNet;
use serde::{Deserialize, Deserializer};
use toolgate_engine::FileSettings;
use toolgate_model::Limits;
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
    #[serde(deserialize_with = "proxy")]
    pub proxy: Option<Url>,
}

/// `host:3128` is a URL too, whose scheme is `host`. The message leaves the text out, since it may hold a password.
fn proxy<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Url>, D::Error> {
    let url = Url::parse(&String::deserialize(input)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.map(Some).ok_or_else(|| serde::de::Error::custom("expected a URL such as \"http://proxy.example.com:3128\""))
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

/// An environment variable. A blank one counts as unset, as Compose files often leave them.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
