//! Notices a host that cut the prompt to fit its context and did not say so, as Ollama does.

use super::ModelTurn;
use crate::catalog::Model;
use crate::{Part, Prompt};

/// No context is this small, so a lower count comes from a host that does not count the whole prompt.
const SMALLEST_CONTEXT: u64 = 256;
/// Ordinary text has fewer bytes than this to a token, and then its words need not be counted.
const BYTES_PER_TOKEN: u64 = 6;

impl ModelTurn {
    /// The message for a warning, if the model read far less than `prompt` holds.
    pub fn sign_of_a_cut(&self, prompt: &Prompt, model: &Model) -> Option<String> {
        let read = self.usage.filter(|_| model.quirks.history.may_be_cut)?.input_tokens;
        if read < SMALLEST_CONTEXT || prompt.text_size() as u64 / BYTES_PER_TOKEN < read {
            return None;
        }
        let said = prompt.messages.iter().filter_map(|message| match &message.part {
            Part::System(text) | Part::User { text, .. } | Part::Content(text) => Some(text),
            Part::Result(result) => Some(&result.content),
            Part::Reasoning(_) | Part::Opaque | Part::Call(_) => None,
        });
        let texts = prompt.system.iter().map(|block| &block.text).chain(said);
        let sent: u64 = texts.map(|text| fewest_tokens(&text.decode())).sum();
        (read < sent * 3 / 4).then(|| {
            format!(
                "{} read {read} tokens of a prompt of at least {sent}, so its host cut the prompt. \
                 Give the model a larger context there (on Ollama, OLLAMA_CONTEXT_LENGTH), or send less.",
                model.id
            )
        })
    }
}

/// A word is at least one token, and a very long one, or text without spaces, one for each 12 bytes.
fn fewest_tokens(text: &str) -> u64 {
    text.split(|c: char| !c.is_alphanumeric()).map(|word| word.len().div_ceil(12) as u64).sum()
}
