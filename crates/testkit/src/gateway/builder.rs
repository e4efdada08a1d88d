//! The config file, environment and arguments that a gateway starts with.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Gateway, StartFailure};
use crate::{FakeProvider, Host};

#[derive(Clone, Debug)]
#[must_use]
pub struct GatewayBuilder {
    pub(super) binary: PathBuf,
    pub(super) env: BTreeMap<String, String>,
    pub(super) args: Vec<String>,
    toml: String,
    providers: String,
}

impl GatewayBuilder {
    pub(super) fn new(binary: PathBuf) -> Self {
        Self { binary, env: BTreeMap::new(), args: Vec::new(), toml: String::new(), providers: String::new() }
    }

    /// Adds the fake under its host's usual name, which [`FakeProvider::model`] begins with.
    pub fn provider(self, fake: &FakeProvider) -> Self {
        self.provider_as(fake.host().provider(), fake)
    }

    /// Adds the fake under any name. A name that is no preset gets the fake's dialect and a key variable of its own.
    pub fn provider_as(mut self, name: &str, fake: &FakeProvider) -> Self {
        self.providers += &format!("\n[providers.{name}]\nbase_url = \"{}\"\n", fake.base_url());
        let preset = Host::presets().find(|host| host.provider() == name);
        if preset.is_none() {
            self.providers += &format!("dialect = \"{}\"\n", fake.host().dialect().name());
        }
        let variable = preset.and_then(Host::key_variable).map(str::to_owned).unwrap_or_else(|| {
            let variable = format!("{}_FAKE_KEY", name.to_uppercase().replace('-', "_"));
            self.providers += &format!("api_key_env = \"{variable}\"\n");
            variable
        });
        self.env.entry(variable).or_insert_with(|| fake.key());
        self
    }

    /// Adds to the config file, ahead of the providers' tables.
    pub fn toml(mut self, toml: impl AsRef<str>) -> Self {
        self.toml += &format!("{}\n", toml.as_ref());
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.env.insert(name.to_owned(), value.into());
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.env.remove(name);
        self
    }

    pub fn arg(mut self, arg: impl Into<String>) -> Self {
        self.args.push(arg.into());
        self
    }

    /// Passes `--dev`, which lets tool calls reach a [`crate::ToolServer`].
    pub fn dev(self) -> Self {
        self.arg("--dev")
    }

    pub async fn start(self) -> Gateway {
        self.try_start().await.unwrap_or_else(|failure| panic!("{failure}"))
    }

    pub async fn try_start(self) -> Result<Gateway, StartFailure> {
        Gateway::start(self).await
    }

    /// The config file's text. Panics if it would leave a preset active at its real address.
    pub(super) fn config(&self) -> String {
        let text = format!("{}{}", self.toml, self.providers);
        // A file that does not parse starts no gateway.
        let Ok(config) = text.parse::<toml::Table>() else { return text };
        for host in Host::presets() {
            let table = config.get("providers").and_then(|providers| providers.get(host.provider()));
            let keyed = host.key_variable().is_some_and(|variable| self.env.contains_key(variable))
                || (host == Host::Bedrock && self.env.contains_key("AWS_ACCESS_KEY_ID"));
            let url = table.and_then(|table| table.get("base_url")?.as_str()?.split_once("://"));
            let local = url.is_some_and(|(_, rest)| rest.starts_with("127.0.0.1:") || rest.starts_with("localhost:"));
            assert!(local || !(keyed || table.is_some()), "the preset {} needs a loopback base_url", host.provider());
        }
        text
    }
}
