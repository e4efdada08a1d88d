//! From the name in a request to the models that serve it.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};

use quick_cache::sync::Cache;

use super::config::{check, check_name};
use super::data::{self, PRESETS};
use super::host::{self, Host};
use super::{Affinity, Alias, Auth, Capabilities, CatalogConfig, CatalogError, Model, Price, Provider, Tier};
use crate::{Error, Prompt, Reason};

const MAX_UNLISTED: usize = 512;

/// The presets' models that their own publishers serve, by bare name, each with its preset.
static BARE_NAMES: LazyLock<BTreeMap<String, &str>> = LazyLock::new(|| {
    let of_preset = |(id, preset): (&&'static str, &'static data::Preset)| {
        let id = *id;
        let names = data::listed_models(id).into_keys();
        names.filter(|name| host::publisher(name) == Some(&preset.title)).map(move |name| (name, id))
    };
    PRESETS.iter().flat_map(of_preset).collect()
});

type Resolved = Result<Vec<Arc<Model>>, Error>;

/// The active providers and their models.
#[derive(Debug)]
pub struct Catalog {
    hosts: BTreeMap<String, Host>,
    probe: Arc<Model>,
    models: Vec<Arc<Model>>,
    /// Every id, bare name and alias.
    names: HashMap<String, Resolved>,
    aliases: BTreeMap<String, Alias>,
    has_pools: bool,
    unlisted: Cache<String, Arc<Model>>,
}

impl Catalog {
    pub fn new(config: &CatalogConfig, env: &dyn Fn(&str) -> Option<String>) -> Result<Self, CatalogError> {
        check(config)?;
        let mut hosts = BTreeMap::new();
        for id in BTreeSet::from_iter(config.providers.keys().map(String::as_str).chain(PRESETS.keys().copied())) {
            hosts.extend(Host::new(id, config.providers.get(id), env)?.map(|host| (id.to_owned(), host)));
        }
        let probe = Arc::new(probe());
        let mut models = Vec::new();
        for (id, host) in &hosts {
            let added = config.models.keys().filter_map(|model| model.strip_prefix(id)?.strip_prefix('/'));
            let build = |name| Arc::new(host.model(name, config.models.get(&format!("{id}/{name}"))));
            models.extend(BTreeSet::from_iter(host.listed().chain(added)).into_iter().map(build));
        }
        models.push(probe.clone());

        let aliases = config.aliases.clone();
        let has_pools = aliases.values().any(|alias| matches!(alias, Alias::Pool { .. }));
        let mut catalog = Self {
            hosts,
            probe,
            models,
            names: HashMap::new(),
            aliases,
            has_pools,
            unlisted: Cache::new(MAX_UNLISTED),
        };
        catalog.names = catalog.model_names();
        let mut expanded = HashMap::new();
        for alias in config.aliases.keys() {
            catalog.expand(alias, &config.aliases, &mut Vec::new(), &mut expanded)?;
        }
        catalog.names.extend(expanded);
        Ok(catalog)
    }

    /// The models that an id, a bare name or an alias stands for, in the order to try them. Never empty.
    pub fn resolve(&self, name: &str) -> Result<Vec<Arc<Model>>, Error> {
        if let Some(resolved) = self.names.get(name) {
            return resolved.clone();
        }
        if let Some(model) = self.unlisted.get(name) {
            return Ok(vec![model]);
        }
        check_name(name).map_err(|problem| Error::invalid("model", problem))?;
        let Some((provider, model)) = name.split_once('/') else {
            return Err(BARE_NAMES.get(name).map_or_else(|| self.not_found(name), |id| not_configured(name, id)));
        };
        match self.hosts.get(provider).filter(|host| !host.lacks_key) {
            Some(host) => {
                let model = Arc::new(host.model(model, None));
                self.unlisted.insert(name.to_owned(), model.clone());
                Ok(vec![model])
            }
            None if PRESETS.contains_key(provider) => Err(not_configured(name, provider)),
            None => Err(self.not_found(name)),
        }
    }

    /// Like [`Self::resolve`], with each pool in this conversation's own order.
    pub fn resolve_for(&self, name: &str, prompt: &Prompt) -> Result<Vec<Arc<Model>>, Error> {
        let mut models = self.resolve(name)?;
        if self.has_pools && models.len() > 1 {
            let (affinity, mut order) = (LazyCell::new(|| Affinity::of(prompt)), Vec::new());
            self.walk(name, &|| *affinity, &mut order);
            models.sort_by_key(|model| order.iter().position(|known| known.id == model.id));
        }
        Ok(models)
    }

    /// Adds the models of an alias to `order`. [`Self::expand`] has already refused cycles.
    fn walk(&self, alias: &str, affinity: &dyn Fn() -> Affinity, order: &mut Vec<Arc<Model>>) {
        for target in self.aliases.get(alias).map(|alias| alias.targets_for(affinity)).unwrap_or_default() {
            let models = self.resolve(target).unwrap_or_default();
            if target == alias {
                order.extend(models.into_iter().filter(|model| model.id == alias || model.name == alias));
            } else if self.aliases.contains_key(target) {
                self.walk(target, affinity, order);
            } else {
                order.extend(models);
            }
        }
    }

    pub fn is_pool(&self, alias: &str) -> bool {
        matches!(self.aliases.get(alias), Some(Alias::Pool { .. }))
    }

    /// By provider, then by name.
    pub fn models(&self) -> impl Iterator<Item = &Arc<Model>> {
        self.models.iter()
    }

    pub fn providers(&self) -> impl Iterator<Item = &Arc<Provider>> {
        self.hosts.values().map(|host| &host.provider).chain([&self.probe.provider])
    }

    /// Each alias with those of its models whose providers are active, which may be none.
    pub fn aliases(&self) -> impl Iterator<Item = (&str, &[Arc<Model>])> {
        self.aliases.keys().map(|alias| (alias.as_str(), self.names[alias].as_deref().unwrap_or_default()))
    }

    fn model_names(&self) -> HashMap<String, Resolved> {
        let mut names = HashMap::new();
        let mut claims = BTreeMap::<_, Vec<_>>::new();
        for model in &self.models {
            if self.hosts.get(&model.provider.id).is_some_and(|host| host.lacks_key) {
                continue;
            }
            names.insert(model.id.clone(), Ok(vec![model.clone()]));
            if model.publisher == model.provider.title && !model.name.contains('/') {
                claims.entry(model.name.clone()).or_default().push(model.clone());
            }
        }
        // A name that two hosts claim means neither.
        names.extend(claims.into_iter().filter(|(_, models)| models.len() == 1).map(|(name, model)| (name, Ok(model))));
        names
    }

    /// Adds `alias`, and the aliases that it holds, to `expanded`. `path` leads to it.
    fn expand<'a>(
        &self,
        alias: &'a str,
        aliases: &'a BTreeMap<String, Alias>,
        path: &mut Vec<&'a str>,
        expanded: &mut HashMap<String, Resolved>,
    ) -> Result<(), CatalogError> {
        if expanded.contains_key(alias) {
            return Ok(());
        }
        if path.contains(&alias) {
            return Err(CatalogError::alias(
                alias,
                format!("it leads back to itself: {} > {alias}.", path.join(" > ")),
            ));
        }
        path.push(alias);
        let mut models = Vec::<Arc<Model>>::new();
        let mut inactive = None;
        for target in aliases[alias].targets().iter().map(|target| target.trim()) {
            // An alias that has a model's name can still name that model.
            let resolved = if aliases.contains_key(target) && target != alias {
                self.expand(target, aliases, path, expanded)?;
                expanded[target].clone()
            } else {
                self.resolve(target)
            };
            match resolved {
                Ok(mut found) => {
                    found.retain(|model| models.iter().all(|known| known.id != model.id));
                    models.append(&mut found);
                }
                Err(error) if error.reason == Reason::ProviderNotConfigured => inactive = inactive.or(Some(error)),
                Err(error) => return Err(CatalogError::alias(alias, error)),
            }
        }
        path.pop();
        let resolved = match (models.is_empty(), inactive) {
            (false, _) => Ok(models),
            (true, Some(error)) => Err(error),
            (true, None) => return Err(CatalogError::alias(alias, "it names no model.")),
        };
        expanded.insert(alias.to_owned(), resolved);
        Ok(())
    }

    fn not_found(&self, name: &str) -> Error {
        let wanted: String = name.trim().to_lowercase().chars().take(100).collect();
        let score = |known: &str| {
            let known = known.to_lowercase();
            let own_name = known.split_once('/').map_or(known.as_str(), |(_, name)| name);
            let likeness = |known| strsim::normalized_damerau_levenshtein(&wanted, known);
            let in_part = if wanted.len() > 2 && known.contains(&wanted) { 0.5 } else { 0.0 };
            likeness(&known).max(likeness(own_name) - 0.01).max(in_part)
        };
        let known = BTreeSet::from_iter(self.names.keys().chain(BARE_NAMES.keys()).chain(self.aliases.keys()));
        let mut near: Vec<_> =
            known.into_iter().map(|known| (score(known), known)).filter(|near| near.0 >= 0.5).collect();
        near.sort_by(|a, b| b.0.total_cmp(&a.0));
        let near: Vec<_> = near.iter().take(5).map(|(_, known)| format!("`{known}`")).collect();
        let hint = if near.is_empty() { String::new() } else { format!(" Near matches: {}.", near.join(", ")) };
        let way_out = match name.split_once('/') {
            Some((provider, _)) if provider != "builtin" => {
                let active: Vec<_> = self.providers().map(|provider| provider.id.as_str()).collect();
                format!("No provider is named `{provider}`. The active ones are {}", active.join(", "))
            }
            _ => "`GET /api/v1/models` lists the catalog, and `provider/name` reaches a model that it lacks".into(),
        };
        Error::new(Reason::ModelNotFound, format!("There is no model `{name}`.{hint} {way_out}."))
    }
}

fn not_configured(name: &str, provider: &str) -> Error {
    let preset = &PRESETS[provider];
    let way_out = match (&preset.key_env, preset.named_only) {
        (Some(variable), false) => format!("Set {variable}"),
        (Some(variable), true) => format!("Add `[providers.{provider}]` to the config, set {variable}"),
        (None, _) => format!("Add `[providers.{provider}]` to the config"),
    };
    let message = format!("`{name}` needs {}, which is not set up. {way_out} and restart the gateway.", preset.title);
    Error::new(Reason::ProviderNotConfigured, message)
}

fn probe() -> Model {
    let title = "Toolgate";
    Model {
        id: "builtin/probe".into(),
        name: "probe".into(),
        tier: Tier::Low,
        publisher: title.into(),
        provider: Arc::new(Provider {
            id: "builtin".into(),
            title: title.into(),
            auth: Auth::None,
            overrides: Default::default(),
        }),
        dialect: None,
        base_url: String::new(),
        issuer: "builtin".into(),
        limits: Default::default(),
        price: Some(Price::default()),
        capabilities: Capabilities { tool_use: true, ..Capabilities::default() },
        quirks: Default::default(),
        variants: Vec::new(),
    }
}
