mod config;
mod data;
mod manual;
mod names;

use std::sync::Arc;

use super::{Catalog, CatalogError, Model};

fn catalog(config: &str, variables: &[(&str, &str)]) -> Result<Catalog, CatalogError> {
    let env = |name: &str| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string());
    Catalog::new(&toml::from_str(config).unwrap(), &env)
}

/// Every preset, and a host of no preset in each of two dialects.
fn everything() -> Catalog {
    let config = r#"
        [providers]
        azure.resource = "acme"
        vertex.project = "acme"
        ollama = {}
        vllm = {}
        llamacpp = {}
        lab = { dialect = "openai-chat", base_url = "http://127.0.0.1:1/v1" }
        relay = { dialect = "anthropic", base_url = "http://127.0.0.1:1/v1" }
    "#;
    let env = |name: &str| (name.ends_with("_API_KEY") || name.contains("TOKEN")).then(|| "key".to_owned());
    Catalog::new(&toml::from_str(config).unwrap(), &env).unwrap()
}

fn model(catalog: &Catalog, name: &str) -> Arc<Model> {
    catalog.resolve(name).unwrap().remove(0)
}
