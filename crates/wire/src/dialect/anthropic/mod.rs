//! Anthropic's Messages API, also as Vertex serves it.

mod blocks;
mod decode;
pub(crate) mod encode;
mod history;
mod request;
pub(super) mod respond;
mod usage;

use super::Upstream;
use crate::Outgoing;
use crate::catalog::Model;
use crate::fit::Fitted;
use crate::reply::Decoder;

pub(super) struct Anthropic;

impl Upstream for Anthropic {
    fn encode(&self, fitted: &Fitted<'_>) -> Outgoing {
        encode::request(fitted)
    }

    fn decoder(&self, _: &Model) -> Box<dyn Decoder> {
        Box::<decode::AnthropicDecoder>::default()
    }
}
