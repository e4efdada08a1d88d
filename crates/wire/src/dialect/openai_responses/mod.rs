//! OpenAI's Responses API, used without the provider's storage.

mod decode;
mod encode;
mod history;
mod items;
mod output;
mod request;
pub(super) mod respond;
#[cfg(test)]
mod tests;

use super::Upstream;
use crate::Outgoing;
use crate::catalog::Model;
use crate::fit::Fitted;
use crate::reply::Decoder;

pub(super) struct OpenaiResponses;

impl Upstream for OpenaiResponses {
    fn encode(&self, fitted: &Fitted<'_>) -> Outgoing {
        encode::request(fitted)
    }

    fn decoder(&self, _: &Model) -> Box<dyn Decoder> {
        Box::<output::Output>::default()
    }
}
