//! What the config file holds. Every key is optional, and so is the file.

use std::collections::BTreeMap;

use ipnet::IpNet;
use serde::{Deserialize, Deserializer};
use toolgate_egress::Proxy;
use toolgate_engine::FileSettings;
use toolgate_model::Limits;
use toolgate_store::LogSettings;
use toolgate_wire::catalog::{Alias, ModelConfig, ProviderConfig};
use url::Url;

use crate::web::TlsFiles;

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
    pub tls: Option<TlsFiles>,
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

impl Egress {
    /// The config's proxy, or else the one in `HTTPS_PROXY`. `NO_PROXY` applies to either.
    pub fn proxy(&self) -> Result<Option<Proxy>, &'static str> {
        let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
        let parse = |text: String| {
            let url = proxy_url(&if text.contains("://") { text } else { format!("http://{text}") });
            url.ok_or("HTTPS_PROXY must be an http or https URL, such as http://proxy.example.com:3128, or be unset")
        };
        let url = self.proxy.clone().map(Ok).or_else(|| either_case("HTTPS_PROXY").map(parse)).transpose()?;
        Ok(url.map(|url| Proxy { url, except: either_case("NO_PROXY").unwrap_or_default() }))
    }
}

fn proxy_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// `host:3128` is a URL too, whose scheme is `host`. The message leaves the text out, since it may hold a password.
fn proxy<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Url>, D::Error> {
    let url = proxy_url(&String::deserialize(input)?);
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
