//! Asks a provider how many tokens a prompt has.

use bytes::Bytes;
use serde::Deserialize;

use crate::catalog::Model;
use crate::dialect::Dialect;
use crate::reply::{Verbatim, verbatim};
use crate::{Ask, Error, Exchange, Outgoing, Prompt, Warnings};

/// `None` if the model's provider cannot count.
pub fn request(prompt: &Prompt, model: &Model, warnings: &mut Warnings) -> Result<Option<Outgoing>, Error> {
    if model.dialect != Some(Dialect::Anthropic) || model.quirks.vertex {
        return Ok(None);
    }
    let ask = Ask { count_tokens: true, ..Ask::default() };
    Ok(Some(Exchange::prepare(prompt, model, &ask, warnings)?.request))
}

pub fn read_reply(body: Bytes) -> Result<Verbatim, Error> {
    #[derive(Deserialize)]
    struct Count {
        input_tokens: Option<u64>,
    }
    // Counting is free.
    verbatim(body, |count: Count| count.input_tokens.map(|_| Some(0)))
}
