//! Providers and models, as data.
//!
//! A model is built from layers, each of which states only what differs from those below it: its dialect, its family,
//! its provider's preset, the generated facts, and the user's config for the provider and then for the model.

mod config;
mod data;
mod entry;
mod host;
mod layer;
mod lookup;
mod model;
mod patch;
mod pattern;
mod pool;
mod price;
mod quirks;
#[cfg(test)]
mod tests;

pub use config::{Alias, CatalogConfig, CatalogError, ModelConfig, ProviderConfig};
pub use entry::ModelEntry;
pub use lookup::Catalog;
pub use model::{Auth, Capabilities, Limits, Model, Overrides, Provider, Tier};
pub use patch::Patch;
pub use pool::Affinity;
pub use price::{Bill, LongContext, Price, PriceOptions};
pub use quirks::*;
