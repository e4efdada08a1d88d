//! Token counts, under each name that a host gives them.

use serde::Deserialize;

use crate::reply::Assembler;

#[derive(Deserialize)]
pub(super) struct WireUsage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
    prompt_cache_hit_tokens: Option<u64>,
    num_cached_tokens: Option<u64>,
    cached_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
}

#[derive(Default, Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    audio_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
}

impl WireUsage {
    /// Each report replaces the one before. One of nothing but zeros is a placeholder.
    pub fn count(self, reasoning_outside_output: bool, turn: &mut Assembler) {
        let of_input = self.prompt_tokens_details.unwrap_or_default();
        let of_output = self.completion_tokens_details.unwrap_or_default();
        let (mut input, mut output) = (self.prompt_tokens.unwrap_or(0), self.completion_tokens.unwrap_or(0));
        if input == 0 && output == 0 {
            return;
        }
        let mut reasoning = largest([of_output.reasoning_tokens, self.reasoning_tokens]);
        if reasoning_outside_output {
            output = output.saturating_add(reasoning);
        }
        // What only the total counts is Mistral's audio input, or else reasoning.
        let unlisted = self.total_tokens.unwrap_or(0).saturating_sub(input).saturating_sub(output);
        if of_input.audio_tokens == Some(unlisted) {
            input += unlisted;
        } else {
            output += unlisted;
            reasoning = reasoning.max(unlisted);
        }

        let usage = turn.usage();
        (usage.input_tokens, usage.output_tokens, usage.reasoning_tokens) = (input, output, reasoning);
        usage.cache_write_tokens = largest([of_input.cache_write_tokens, self.cache_creation_input_tokens]);
        usage.cache_read_tokens = largest([
            of_input.cached_tokens,
            self.prompt_cache_hit_tokens,
            self.num_cached_tokens,
            self.cached_tokens,
            self.cache_read_input_tokens,
        ]);
    }
}

fn largest<const N: usize>(counts: [Option<u64>; N]) -> u64 {
    counts.into_iter().flatten().max().unwrap_or(0)
}
