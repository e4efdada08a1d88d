//! What a model charges, and what one request to it cost.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Model;
use super::data::listed_models;
use crate::Usage;
use crate::json::Text;

/// The names of the service tiers, speeds and regions that cost the list price.
const LIST_PRICE: [&str; 8] =
    ["", "auto", "default", "standard", "standard_only", "on_demand", "global", "not_available"];

/// US dollars for a million tokens.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Price {
    pub input: f64,
    pub output: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_read: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<f64>,
    /// For what is kept longer than usual: an hour at Anthropic, 12 hours at OpenAI.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub long_cache_write: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub long_context: Option<Box<LongContext>>,
    /// What a service tier, a speed or a region multiplies the price by, under the provider's name for it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub multipliers: BTreeMap<String, f64>,
    /// US dollars for one search by the provider's own tool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub web_search: Option<f64>,
}

/// The price of a whole request whose input is longer than `above_tokens`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct LongContext {
    pub above_tokens: u64,
    pub price: Price,
}

impl Price {
    /// The cost of one request. Cached tokens with no price of their own cost what other input does.
    pub fn of(&self, usage: &Usage) -> f64 {
        if let Some(long) = self.long_context.as_ref().filter(|long| usage.input_tokens > long.above_tokens) {
            return long.price.of(usage);
        }
        let cache_write = self.cache_write.unwrap_or(self.input);
        let fresh = usage.input_tokens.saturating_sub(usage.cache_read_tokens).saturating_sub(usage.cache_write_tokens);
        let items = [
            (fresh, self.input),
            (usage.cache_read_tokens, self.cache_read.unwrap_or(self.input)),
            (usage.cache_write_tokens.saturating_sub(usage.long_cache_write_tokens), cache_write),
            (usage.long_cache_write_tokens, self.long_cache_write.unwrap_or(cache_write)),
            (usage.output_tokens, self.output),
        ];
        items.iter().map(|(tokens, price)| *tokens as f64 * price).sum::<f64>() / 1e6
    }

    /// `None` if one of the options has no known price.
    pub fn multiplier(&self, options: &PriceOptions) -> Option<f64> {
        options.unusual().map(|name| self.multipliers.get(&*name.decode()).copied()).product()
    }

    /// Every rate for tokens, multiplied.
    pub fn times(&self, factor: f64) -> Self {
        let scale = |rate: f64| (rate * factor * 1e6).round() / 1e6;
        let long =
            |long: &LongContext| LongContext { above_tokens: long.above_tokens, price: long.price.times(factor) };
        Self {
            input: scale(self.input),
            output: scale(self.output),
            cache_read: self.cache_read.map(scale),
            cache_write: self.cache_write.map(scale),
            long_cache_write: self.long_cache_write.map(scale),
            long_context: self.long_context.as_deref().map(long).map(Box::new),
            multipliers: self.multipliers.clone(),
            web_search: self.web_search,
        }
    }
}

/// The options of a request that change its price, under the provider's names for them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PriceOptions {
    pub service_tier: Option<Text>,
    pub speed: Option<Text>,
    pub inference_geo: Option<Text>,
}

impl PriceOptions {
    /// What the provider says that it did outranks what it was asked for.
    pub(crate) fn update(&mut self, reported: Self) {
        self.service_tier = reported.service_tier.or(self.service_tier.take());
        self.speed = reported.speed.or(self.speed.take());
        self.inference_geo = reported.inference_geo.or(self.inference_geo.take());
    }

    /// Those that do not leave the list price as it is.
    pub fn unusual(&self) -> impl Iterator<Item = &Text> {
        let all = [&self.service_tier, &self.speed, &self.inference_geo];
        all.into_iter().flatten().filter(|name| !LIST_PRICE.contains(&name.escaped()))
    }
}

/// What a provider charges for a turn, beyond its counts of tokens.
#[derive(Clone, Debug, Default)]
pub struct Bill {
    pub(crate) options: PriceOptions,
    /// If there are any, they are charged in place of the turn's counts. An item may name the model that did its work.
    pub(crate) items: Vec<(Option<Text>, Usage)>,
    pub(crate) web_searches: u32,
}

impl Model {
    /// The list price of another model of this one's provider.
    pub(crate) fn price_of_peer(&self, name: &str) -> Option<Price> {
        listed_models(&self.provider.id).remove(name)?.price
    }

    /// What one request cost, if every part of it has a known price.
    pub fn cost(&self, usage: &Usage, bill: &Bill) -> Option<f64> {
        let price = self.price.as_ref()?;
        let of_item = |(model, usage): &(Option<Text>, Usage)| match model {
            Some(other) if *other != self.name.as_str() => Some(self.price_of_peer(&other.decode())?.of(usage)),
            _ => Some(price.of(usage)),
        };
        let tokens = if bill.items.is_empty() {
            price.of(usage)
        } else {
            bill.items.iter().map(of_item).sum::<Option<f64>>()?
        };
        let searches = f64::from(bill.web_searches) * price.web_search.unwrap_or(0.0);
        Some(tokens * price.multiplier(&bill.options)? + searches)
    }
}
