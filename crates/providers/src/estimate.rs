//! Token counts and costs for which there is no report from the provider.

use toolgate_wire::catalog::Model;
use toolgate_wire::{Message, Prompt, Source, Usage};

const BYTES_PER_TOKEN: usize = 4;
/// About what a large image or a page of a PDF takes.
const TOKENS_PER_FILE: u64 = 1600;
/// What a provider adds to a prompt unseen, such as its instructions for using tools.
const HIDDEN_INPUT_TOKENS: u64 = 1024;
/// For a model whose limits the catalog lacks.
const ASSUMED_LIMIT_TOKENS: u32 = 128_000;

pub(crate) fn tokens(text_bytes: usize) -> u64 {
    text_bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

pub(crate) fn prompt_tokens(prompt: &Prompt) -> u64 {
    let files = prompt.messages.iter().flat_map(Message::documents).map(|file| match &file.source {
        Source::Text(text) => tokens(text.escaped().len()),
        _ => TOKENS_PER_FILE,
    });
    tokens(prompt.text_size()) + files.sum::<u64>()
}

/// Fills in the counts that the provider did not get to report.
pub(crate) fn usage(input_tokens: u64, reported: Option<Usage>, output_bytes: usize) -> Usage {
    let mut usage = Usage { estimated: true, ..reported.unwrap_or_default() };
    if usage.input_tokens == 0 {
        usage.input_tokens = input_tokens;
    }
    usage.output_tokens = usage.output_tokens.max(tokens(output_bytes));
    usage
}

/// The most that one turn can cost. No token is shorter than a byte, but a small file can fill the context.
pub(crate) fn turn_usd(prompt: &Prompt, model: &Model, body_bytes: usize) -> f64 {
    let (context, output) = (model.limits.context_tokens, model.limits.output_tokens);
    let mut input_tokens = body_bytes as u64 + HIDDEN_INPUT_TOKENS;
    if !prompt.hosted_tools.is_empty() || prompt.messages.iter().any(|message| !message.documents().is_empty()) {
        input_tokens = input_tokens.max(context.unwrap_or(ASSUMED_LIMIT_TOKENS).into());
    }
    let output_limit = prompt.settings.max_tokens.into_iter().chain(output).chain(context).min();
    let output_tokens = output_limit.unwrap_or(ASSUMED_LIMIT_TOKENS).max(model.quirks.sampling.min_output_tokens);
    usd(model, input_tokens.min(context.map_or(u64::MAX, u64::from)), output_tokens.into())
}

/// The cost of these tokens, at the dearest rate that the input can have.
pub(crate) fn usd(model: &Model, input_tokens: u64, output_tokens: u64) -> f64 {
    let Some(price) = &model.price else { return 0.0 };
    let fresh = Usage { input_tokens, output_tokens, ..Usage::default() };
    let cached = Usage { cache_write_tokens: input_tokens, long_cache_write_tokens: input_tokens, ..fresh };
    price.of(&fresh).max(price.of(&cached))
}
