//! How a turn ended, and what it cost.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FinishReason {
    EndTurn,
    ToolUse,
    MaxTokens,
    StopSequence,
    Refusal,
    ContentFilter,
}

impl FinishReason {
    /// Whether the model said all that it meant to.
    pub fn is_whole(self) -> bool {
        matches!(self, Self::EndTurn | Self::ToolUse | Self::StopSequence)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    pub finish_reason: Option<FinishReason>,
    /// Includes the tokens read from and written to the cache.
    pub input_tokens: u64,
    /// Includes reasoning.
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    /// The part of `cache_write_tokens` that is kept longer than usual, which costs more.
    #[serde(skip)]
    pub long_cache_write_tokens: u64,
    pub reasoning_tokens: u64,
    /// Null when a model has no known price.
    pub cost_usd: Option<f64>,
    /// The provider did not report some of the counts, so they were judged from the size of the text.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
}

impl Usage {
    /// The start of a sum: nothing used, at a known cost.
    pub fn free() -> Self {
        Self { cost_usd: Some(0.0), ..Self::default() }
    }

    /// Adds the counts. One unknown cost makes the sum's unknown.
    pub fn add(&mut self, other: &Self) {
        for (sum, count) in [
            (&mut self.input_tokens, other.input_tokens),
            (&mut self.output_tokens, other.output_tokens),
            (&mut self.cache_read_tokens, other.cache_read_tokens),
            (&mut self.cache_write_tokens, other.cache_write_tokens),
            (&mut self.long_cache_write_tokens, other.long_cache_write_tokens),
            (&mut self.reasoning_tokens, other.reasoning_tokens),
        ] {
            *sum = sum.saturating_add(count);
        }
        self.cost_usd = self.cost_usd.zip(other.cost_usd).map(|(sum, cost)| sum + cost);
        self.estimated |= other.estimated;
    }
}
