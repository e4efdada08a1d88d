//! OpenAI's Chat Completions API, and the many hosts that imitate it.

mod calls;
mod decode;
mod details;
mod encode;
mod history;
mod messages;
mod request;
pub(super) mod respond;
mod shapes;
mod sources;
#[cfg(test)]
mod tests;
mod usage;

use super::Upstream;
use crate::Outgoing;
use crate::catalog::Model;
use crate::fit::Fitted;
use crate::reply::Decoder;

pub(super) struct OpenaiChat;

impl Upstream for OpenaiChat {
    fn encode(&self, fitted: &Fitted<'_>) -> Outgoing {
        encode::request(fitted)
    }

    fn decoder(&self, model: &Model) -> Box<dyn Decoder> {
        Box::new(decode::ChatDecoder::new(model))
    }
}
