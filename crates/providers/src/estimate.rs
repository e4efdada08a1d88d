//! Token counts and costs for which there is no report from the provider.

use toolgate_wire::catalog::{Model, Price};
use toolgate_wire::{Message, Prompt, Source, Usage};

const BYTES_PER_TOKEN: usize = 4;
/// About what a large image or a page of a PDF takes.
const TOKENS_PER_PAGE: u64 = 1600;
/// About what a page of a PDF takes in base64.
const BYTES_PER_PAGE: usize = 64 << 10;
/// What a provider adds to a prompt unseen, such as its instructions for using tools.
const HIDDEN_INPUT_TOKENS: u64 = 1024;
/// About what a provider's own search or code runner reads in one turn.
const HOSTED_TOOL_TOKENS: u64 = 20_000;
/// More than most answers take.
const USUAL_OUTPUT_TOKENS: u32 = 4096;

pub(crate) fn tokens(text_bytes: usize) -> u64 {
    text_bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

pub(crate) fn prompt_tokens(prompt: &Prompt) -> u64 {
    let files = prompt.messages.iter().flat_map(Message::documents).map(|file| match &file.source {
        Source::Text(text) => tokens(text.escaped().len()),
        Source::Base64(data) if !file.media_type.as_ref().is_some_and(|kind| kind.starts_with("image/")) => {
            TOKENS_PER_PAGE * data.escaped().len().div_ceil(BYTES_PER_PAGE) as u64
        }
        _ => TOKENS_PER_PAGE,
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

/// What one turn is likely to cost at most. Only `maxTokens` makes the output's part a true bound.
pub(crate) fn turn_usd(prompt: &Prompt, model: &Model) -> f64 {
    let hosted = if prompt.hosted_tools.is_empty() { 0 } else { HOSTED_TOOL_TOKENS };
    let input_tokens = with_margin(prompt_tokens(prompt)) + hosted + HIDDEN_INPUT_TOKENS;
    let asked = prompt.settings.max_tokens.unwrap_or(USUAL_OUTPUT_TOKENS);
    let output_tokens =
        [model.limits.output_tokens, model.limits.context_tokens].into_iter().flatten().fold(asked, u32::min);
    let output_tokens = output_tokens.max(model.quirks.sampling.min_output_tokens).into();
    prompt.price_on(model).map_or(0.0, |price| at_price(&price, within_context(input_tokens, model), output_tokens))
}

/// Code, numbers and most languages take more tokens than English does.
pub(crate) fn with_margin(tokens: u64) -> u64 {
    tokens + tokens / 2
}

pub(crate) fn within_context(tokens: u64, model: &Model) -> u64 {
    tokens.min(model.limits.context_tokens.map_or(u64::MAX, u64::from))
}

/// The cost of these tokens, at the dearest rate that the input can have.
pub(crate) fn usd(model: &Model, input_tokens: u64, output_tokens: u64) -> f64 {
    model.price.as_ref().map_or(0.0, |price| at_price(price, input_tokens, output_tokens))
}

fn at_price(price: &Price, input_tokens: u64, output_tokens: u64) -> f64 {
    let fresh = Usage { input_tokens, output_tokens, ..Usage::default() };
    let cached = Usage { cache_write_tokens: input_tokens, long_cache_write_tokens: input_tokens, ..fresh };
    price.of(&fresh).max(price.of(&cached))
}
