//! The files under `catalog/`, which are part of the binary. The tests read all of them, so none can fail to parse.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::layer::Layer;
use crate::dialect::Dialect;

macro_rules! files {
    ($folder:literal: $($name:literal),+) => {
        [$(($name, include_str!(concat!("../../catalog/", $folder, $name, ".toml")))),+]
    };
}

/// What holds on every host, in the order that it is applied.
pub(super) static SHARED_RULES: LazyLock<Vec<Layer>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        rules: Vec<Layer>,
    }
    let families = files!("families/": "labels", "claude", "gpt", "gemini", "open", "bedrock");
    files!("": "dialects").into_iter().chain(families).flat_map(|file| parse::<File>(file).rules).collect()
});

pub(super) static PRESETS: LazyLock<BTreeMap<&str, Preset>> = LazyLock::new(|| {
    let files = files!("providers/":
        "anthropic", "azure", "bedrock", "cohere", "deepseek", "fireworks", "google", "groq", "llamacpp", "mistral",
        "ollama", "openai", "openrouter", "perplexity", "together", "vertex", "vllm", "xai"
    );
    files.into_iter().map(|file| (file.0, parse(file))).collect()
});

/// Each preset's part stays unparsed until it is needed.
static FACTS: LazyLock<BTreeMap<&str, &RawValue>> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../catalog/facts.json")).expect("facts.json is valid"));

fn parse<T: serde::de::DeserializeOwned>((name, text): (&str, &str)) -> T {
    toml::from_str(text).unwrap_or_else(|error| panic!("{name}.toml: {error}"))
}

/// A provider that the gateway knows.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Preset {
    pub title: String,
    pub dialect: Dialect,
    /// May hold `{region}`, `{resource}`, `{project}`, `{location}` and Vertex's `{host}`.
    pub base_url: String,
    pub key_env: Option<String>,
    /// Where that is not the dialect's own.
    pub key_header: Option<String>,
    pub cloud: Option<Cloud>,
    /// Its key alone does not make it active.
    #[serde(default)]
    pub named_only: bool,
    /// Its models cannot read each other's state.
    #[serde(default)]
    pub many_vendors: bool,
    /// Listed even if the sources of the facts lack them.
    #[serde(default)]
    models: Vec<String>,
    #[serde(default)]
    pub rules: Vec<Layer>,
}

/// Whose credentials serve where there is no key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Cloud {
    Aws,
    Google,
    Azure,
}

/// A preset's models by name, each with its facts.
pub(super) fn listed_models(id: &str) -> BTreeMap<String, Layer> {
    let facts = FACTS.get(id).map(|facts| serde_json::from_str(facts.get()).expect("facts.json holds layers"));
    let mut models: BTreeMap<String, Layer> = facts.unwrap_or_default();
    for name in PRESETS.get(id).into_iter().flat_map(|preset| &preset.models) {
        models.entry(name.clone()).or_default();
    }
    models
}
