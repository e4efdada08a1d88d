//! Reads the counts of a Messages reply.

use serde::Deserialize;

use crate::Usage;
use crate::catalog::PriceOptions;
use crate::json::Text;
use crate::reply::Assembler;

/// The counts of a reply, or of one of its iterations.
#[derive(Deserialize)]
pub(super) struct WireUsage {
    /// Without the tokens read from and written to the cache.
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_creation: Option<CacheCreation>,
    output_tokens_details: Option<OutputDetails>,
    server_tool_use: Option<ServerTools>,
    service_tier: Option<Text>,
    speed: Option<Text>,
    inference_geo: Option<Text>,
    /// Every request that the provider made to a model. The other counts leave out compactions and advisors.
    iterations: Option<Vec<WireUsage>>,
    model: Option<Text>,
}

#[derive(Deserialize)]
struct CacheCreation {
    ephemeral_1h_input_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct OutputDetails {
    thinking_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct ServerTools {
    web_search_requests: Option<u32>,
}

/// The counts so far. Each report restates some of them.
#[derive(Default)]
pub(super) struct Tally {
    uncached_input: u64,
    counts: Usage,
}

impl Tally {
    pub fn update(&mut self, reported: WireUsage, turn: &mut Assembler) {
        let mut usage = self.restate(&reported);
        let WireUsage { iterations, server_tool_use, service_tier, speed, inference_geo, .. } = reported;
        if let Some(iterations) = iterations.filter(|iterations| !iterations.is_empty()) {
            turn.bill.items = iterations.iter().map(|it| (it.model.clone(), Self::default().restate(it))).collect();
        }
        if !turn.bill.items.is_empty() {
            usage = Usage { reasoning_tokens: usage.reasoning_tokens, ..Usage::default() };
            turn.bill.items.iter().for_each(|(_, item)| usage.add(&Usage { reasoning_tokens: 0, ..*item }));
        }
        *turn.usage() = usage;
        turn.bill.options.update(PriceOptions { service_tier, speed, inference_geo });
        let searches = server_tool_use.and_then(|used| used.web_search_requests);
        turn.bill.web_searches = searches.unwrap_or(turn.bill.web_searches);
    }

    fn restate(&mut self, reported: &WireUsage) -> Usage {
        let usage = &mut self.counts;
        let long = reported.cache_creation.as_ref().and_then(|cache| cache.ephemeral_1h_input_tokens);
        let thinking = reported.output_tokens_details.as_ref().and_then(|details| details.thinking_tokens);
        for (count, restated) in [
            (&mut self.uncached_input, reported.input_tokens),
            (&mut usage.output_tokens, reported.output_tokens),
            (&mut usage.cache_read_tokens, reported.cache_read_input_tokens),
            (&mut usage.cache_write_tokens, reported.cache_creation_input_tokens),
            (&mut usage.long_cache_write_tokens, long),
            (&mut usage.reasoning_tokens, thinking),
        ] {
            *count = restated.filter(|restated| *restated > 0).unwrap_or(*count);
        }
        usage.input_tokens =
            self.uncached_input.saturating_add(usage.cache_read_tokens).saturating_add(usage.cache_write_tokens);
        *usage
    }
}
