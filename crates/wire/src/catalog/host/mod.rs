//! An active provider, and how its models are built.

mod access;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use self::access::Access;
use super::data::{self, PRESETS, Preset, SHARED_RULES};
use super::layer::Layer;
use super::model::EMULATED;
use super::pattern::Words;
use super::quirks::ToolQuirks;
use super::{Auth, Capabilities, CatalogError, Model, ModelConfig, Provider, ProviderConfig, Quirks};
use crate::dialect::Dialect;

#[derive(Debug)]
pub(super) struct Host {
    pub provider: Arc<Provider>,
    /// It is named in the config, but its own API would refuse a call for want of a key.
    pub lacks_key: bool,
    preset: Option<&'static Preset>,
    dialect: Dialect,
    base_url: String,
    facts: BTreeMap<String, Layer>,
    config: Layer,
}

impl Host {
    /// `None` for a preset that is not active.
    pub fn new(
        id: &str,
        named: Option<&ProviderConfig>,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, CatalogError> {
        let fault = |problem: String| CatalogError::provider(id, problem);
        let preset = PRESETS.get(id);
        let unstated = ProviderConfig::default();
        let config = named.unwrap_or(&unstated);
        let dialect = config.dialect.or(preset.map(|preset| preset.dialect)).ok_or_else(|| {
            let presets = PRESETS.keys().copied().collect::<Vec<_>>().join(", ");
            fault(format!("it is not a preset, so it needs a `dialect` and a `base_url`. The presets are {presets}."))
        })?;
        let access = Access { preset, config, dialect, env };
        if named.is_none() && (!access.has_credentials() || preset.is_some_and(|preset| preset.named_only)) {
            return Ok(None);
        }
        access.refuse_foreign_settings().map_err(fault)?;
        let (base_url, auth) = (access.base_url().map_err(fault)?, access.auth().map_err(fault)?);
        let wants_key = config.base_url.is_none() && preset.is_some_and(|preset| preset.key_env.is_some());
        let title = preset.map_or(id, |preset| &preset.title).to_owned();
        Ok(Some(Self {
            lacks_key: wants_key && auth == Auth::None,
            provider: Arc::new(Provider { id: id.to_owned(), title, auth, overrides: config.overrides() }),
            preset,
            dialect,
            base_url,
            facts: data::listed_models(id),
            config: config.into(),
        }))
    }

    pub fn listed(&self) -> impl Iterator<Item = &str> {
        self.facts.keys().map(String::as_str)
    }

    /// A snapshot, such as `gpt-5.4-2026-12-01`, has the facts of its model, but need not have its price.
    fn facts_of(&self, name: &str) -> Option<Layer> {
        let under_other_name = || {
            let (facts, factor) = self.facts.values().find_map(|facts| Some((facts, facts.other_names.get(name)?)))?;
            let mut facts = facts.clone();
            facts.price = facts.price.map(|price| price.times(*factor));
            Some(facts)
        };
        self.facts.get(name).cloned().or_else(under_other_name).or_else(|| {
            let is_snapshot = |suffix: &str| {
                matches!(suffix.as_bytes(), [b'@', ..] | b"-latest" | [b'-', b'0'..=b'9', b'0'..=b'9', ..])
            };
            let (_, facts) =
                self.facts.iter().rfind(|(listed, _)| name.strip_prefix(*listed).is_some_and(is_snapshot))?;
            let mut facts = facts.clone();
            facts.price = None;
            Some(facts)
        })
    }

    pub fn model(&self, name: &str, config: Option<&ModelConfig>) -> Model {
        let mut model = self.in_dialect(name, config, None);
        // A dialect in the config is the only one, unless the config lists others too.
        let stated = [Some(self.config.clone()), config.map(Layer::from)];
        let lists_others = |layer: &Layer| layer.quirks.get("forward").is_some_and(|it| it.get("alsoSpeaks").is_some());
        if stated.iter().flatten().any(lists_others) || stated.iter().flatten().all(|layer| layer.dialect.is_none()) {
            let others = model.quirks.forward.also_speaks.iter().filter(|other| Some(**other) != model.dialect);
            model.variants = others.map(|other| self.in_dialect(name, config, Some(*other))).collect();
        }
        model
    }

    fn in_dialect(&self, name: &str, config: Option<&ModelConfig>, dialect: Option<Dialect>) -> Model {
        let words = Words::of(name);
        let (facts, config) = (self.facts_of(name), config.map(Layer::from));
        let rules = SHARED_RULES.iter().chain(self.preset.into_iter().flat_map(|preset| &preset.rules));
        let layers: Vec<_> =
            rules.filter(|rule| rule.concerns(&words)).chain(&facts).chain([&self.config]).chain(&config).collect();
        let dialect = dialect.or_else(|| layers.iter().rev().find_map(|layer| layer.dialect)).unwrap_or(self.dialect);
        let sum = Layer::sum(layers.into_iter().filter(|layer| layer.holds_in(dialect)));

        let emulates_tools = sum.capabilities.get("toolUse").is_some_and(|value| value == EMULATED);
        let (mut capabilities, mut quirks): (Capabilities, Quirks) = (typed(sum.capabilities), typed(sum.quirks));
        for media_type in capabilities.media_types.iter_mut().chain(&mut quirks.history.result_media_types) {
            *media_type = media_type.trim().to_ascii_lowercase();
        }
        quirks.history.result_media_types.retain(|media_type| capabilities.media_types.contains(media_type));
        if emulates_tools {
            quirks.tools = ToolQuirks { emulated: true, written_in_text: true, ..ToolQuirks::default() };
            // A host that enforced the answer's schema would leave the model no way to write a call.
            quirks.output.with_tools = false;
            quirks.history.calls_need_tools = false;
        }
        // A model of which nothing is known is sent the effort that its caller asks for.
        if facts.is_some() && !capabilities.reasoning {
            quirks.thinking.efforts.clear();
            quirks.thinking.by_default = false;
        }

        let id = format!("{}/{name}", self.provider.id);
        let base_url = match self.base_url.strip_suffix("/publishers/google") {
            Some(location) if dialect == Dialect::Anthropic => format!("{location}/publishers/anthropic"),
            _ => self.base_url.clone(),
        };
        let issuer = if dialect == Dialect::Bedrock || self.preset.is_some_and(|preset| preset.many_vendors) {
            id.clone()
        } else if dialect == self.dialect {
            self.provider.id.clone()
        } else {
            format!("{}:{dialect:?}", self.provider.id)
        };
        Model {
            id,
            name: name.to_owned(),
            tier: sum.tier.unwrap_or_default(),
            publisher: sum.publisher.unwrap_or_else(|| self.provider.title.clone()),
            provider: self.provider.clone(),
            dialect: Some(dialect),
            base_url,
            issuer: issuer.into(),
            limits: typed(sum.limits),
            price: sum.price,
            capabilities,
            quirks,
            variants: Vec::new(),
        }
    }
}

/// Who made the model of this name, if any rule says.
pub(super) fn publisher(name: &str) -> Option<&'static str> {
    let words = Words::of(name);
    SHARED_RULES.iter().rev().find_map(|rule| rule.publisher.as_deref().filter(|_| rule.concerns(&words)))
}

fn typed<T: DeserializeOwned>(fields: Map<String, Value>) -> T {
    T::deserialize(Value::Object(fields)).expect("the tests check the data's layers, and `Patch` the config's")
}
