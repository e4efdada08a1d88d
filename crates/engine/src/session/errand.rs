//! A run that asks a provider for something other than a turn.

use toolgate_wire::json::Json;
use toolgate_wire::{Ask, Errand, Error, Message, Prompt, Source};

use super::Session;
use super::attempt::BYTES_PER_TOKEN;

/// About what a large image or a page of a PDF takes.
const TOKENS_PER_FILE: usize = 1600;

impl Session<'_> {
    /// Only the first model is asked: another's vectors or counts would look right, and be of no use.
    pub(super) async fn errand(&mut self, prompt: &Prompt, errand: &Errand) -> Result<(), Error> {
        let model = &self.scope.job.models[0];
        let prompt = self.fit_files(prompt, model).await?;
        self.run.errand_reply = match errand {
            _ if errand.suits(model) => {
                let (mut turn, _) = self.ask(&prompt, model, &Ask::default()).await?;
                turn.messages.pop().and_then(|message| message.state?.value)
            }
            Errand::CountTokens => {
                let message = format!("{} cannot count tokens, so this is judged from the size of the text.", model.id);
                self.run.warnings.add("token_count_estimated", message);
                self.run.usage.estimated = true;
                Some(Json::object(|reply| _ = reply.field("input_tokens", estimate(&prompt))))
            }
            Errand::Embed(_) => {
                let problem =
                    format!("embeddings pass only to OpenAI-compatible hosts, and {} is not on one", model.id);
                return Err(Error::invalid("model", problem));
            }
        };
        Ok(())
    }
}

fn estimate(prompt: &Prompt) -> usize {
    let files = prompt.messages.iter().flat_map(Message::documents).map(|file| match &file.source {
        Source::Text(text) => text.escaped().len().div_ceil(BYTES_PER_TOKEN),
        _ => TOKENS_PER_FILE,
    });
    prompt.text_size().div_ceil(BYTES_PER_TOKEN) + files.sum::<usize>()
}
