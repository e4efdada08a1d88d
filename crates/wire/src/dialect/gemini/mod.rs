//! Gemini's generateContent API, on AI Studio and on Vertex.

mod decode;
pub(super) mod encode;

use super::Upstream;
use crate::Outgoing;
use crate::catalog::Model;
use crate::fit::Fitted;
use crate::reply::Decoder;

pub(super) struct Gemini;

impl Upstream for Gemini {
    fn encode(&self, fitted: &Fitted<'_>) -> Outgoing {
        encode::request(fitted)
    }

    fn decoder(&self, _: &Model) -> Box<dyn Decoder> {
        Box::<decode::GeminiDecoder>::default()
    }
}
