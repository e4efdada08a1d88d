//! One statement about some models, and the sum of all that concern one.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::patch::merge;
use super::pattern::{Pattern, Words};
use super::{ModelConfig, Price, ProviderConfig, Tier};
use crate::dialect::Dialect;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Layer {
    /// It concerns the models that one of these picks, or all if there are none.
    names: Vec<Pattern>,
    except: Vec<Pattern>,
    /// It holds in these dialects, or in all if there are none.
    dialects: Vec<Dialect>,

    pub dialect: Option<Dialect>,
    pub tier: Option<Tier>,
    pub publisher: Option<String>,
    pub price: Option<Price>,
    /// The same model's names in other regions or by date, each with what it multiplies the price by.
    pub other_names: BTreeMap<String, f64>,
    pub limits: Map<String, Value>,
    pub capabilities: Map<String, Value>,
    pub quirks: Map<String, Value>,
}

impl Layer {
    pub fn concerns(&self, name: &Words) -> bool {
        let picked = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.picks(name));
        (self.names.is_empty() || picked(&self.names)) && !picked(&self.except)
    }

    pub fn holds_in(&self, dialect: Dialect) -> bool {
        self.dialects.is_empty() || self.dialects.contains(&dialect)
    }

    /// These layers as one. The later outrank the earlier.
    pub fn sum<'a>(layers: impl Iterator<Item = &'a Self>) -> Self {
        layers.fold(Self::default(), |mut sum, layer| {
            sum.tier = layer.tier.or(sum.tier);
            sum.publisher = layer.publisher.clone().or(sum.publisher);
            sum.price = layer.price.clone().or(sum.price);
            merge(&mut sum.limits, &layer.limits);
            merge(&mut sum.capabilities, &layer.capabilities);
            merge(&mut sum.quirks, &layer.quirks);
            sum
        })
    }
}

impl From<&ProviderConfig> for Layer {
    fn from(config: &ProviderConfig) -> Self {
        Self {
            dialect: config.dialect,
            capabilities: config.capabilities.fields.clone(),
            quirks: config.quirks.fields.clone(),
            ..Self::default()
        }
    }
}

impl From<&ModelConfig> for Layer {
    fn from(config: &ModelConfig) -> Self {
        Self {
            dialect: config.dialect,
            tier: config.tier,
            price: config.price.clone(),
            limits: config.limits.fields.clone(),
            capabilities: config.capabilities.fields.clone(),
            quirks: config.quirks.fields.clone(),
            ..Self::default()
        }
    }
}
