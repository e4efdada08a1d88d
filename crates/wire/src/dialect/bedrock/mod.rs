//! Amazon Bedrock's Converse API.

mod decode;
mod encode;
mod files;
mod frames;
mod shapes;

use super::Upstream;
use crate::Outgoing;
use crate::catalog::Model;
use crate::fit::Fitted;
use crate::reply::{Decoder, Framer};

pub(super) struct Bedrock;

impl Upstream for Bedrock {
    fn encode(&self, fitted: &Fitted<'_>) -> Outgoing {
        encode::request(fitted)
    }

    fn decoder(&self, _: &Model) -> Box<dyn Decoder> {
        Box::<decode::BedrockDecoder>::default()
    }

    fn framer(&self) -> Box<dyn Framer> {
        Box::<frames::EventStream>::default()
    }
}
