//! OpenAI's Responses API.

mod decode;
mod echo;
mod encode;
mod forward;
mod history;
mod items;
mod output;
mod request;
pub(super) mod respond;
mod shown;
#[cfg(test)]
mod tests;
mod tools;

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
