//! A run that asks a provider for something other than a turn.

use toolgate_wire::json::{self, Json};
use toolgate_wire::{Ask, Errand, Error, Message, Prompt, Reason, Source, WarningReason};

use super::Session;
use super::attempt::BYTES_PER_TOKEN;

/// About what a large image or a page of a PDF takes.
const TOKENS_PER_FILE: usize = 1600;

impl Session<'_> {
    /// Only the first model is asked: another's vectors or counts would look right, and be of no use.
    pub(super) async fn errand(&mut self, prompt: &Prompt, errand: &Errand) -> Result<(), Error> {
        let model = &self.scope.job.models[0];
        let fitted = self.fit_files(prompt, model).await?;
        let prompt = fitted.as_deref().unwrap_or(prompt);
        self.run.errand_reply = match errand {
            _ if errand.suits(model) => {
                let (mut turn, _) = self.ask(prompt, model, &Ask::default()).await?;
                turn.messages
                    .pop()
                    .and_then(|message| message.state?.value)
                    .map(|answer| self.masked(answer))
                    .transpose()?
            }
            Errand::CountTokens => {
                let message = format!("{} cannot count tokens, so this is judged from the size of the text.", model.id);
                self.run.warnings.add(WarningReason::TokenCountEstimated, message);
                self.run.usage.estimated = true;
                Some(Json::object(|reply| _ = reply.field("input_tokens", estimate(prompt))))
            }
            Errand::Embed(_) => {
                let problem =
                    format!("embeddings pass only to OpenAI-compatible hosts, and {} is not on one", model.id);
                return Err(Error::invalid("model", problem));
            }
        };
        Ok(())
    }

    /// The answer goes to the caller as it is, so a host that repeats its request would give the key away.
    fn masked(&mut self, answer: Json) -> Result<Json, Error> {
        if !self.scope.mask().finds(answer.as_str().as_bytes()) {
            return Ok(answer);
        }
        let mut text = answer.as_str().to_owned();
        self.scope.mask().apply(&mut text);
        self.run
            .warnings
            .add(WarningReason::SecretRedacted, "The provider's answer repeated a secret, which was masked.");
        json::parse(&text.into()).map_err(|_| Error::new(Reason::ProviderError, "Its answer repeats a secret."))
    }
}

fn estimate(prompt: &Prompt) -> usize {
    let files = prompt.messages.iter().flat_map(Message::documents).map(|file| match &file.source {
        Source::Text(text) => text.escaped().len().div_ceil(BYTES_PER_TOKEN),
        _ => TOKENS_PER_FILE,
    });
    prompt.text_size().div_ceil(BYTES_PER_TOKEN) + files.sum::<usize>()
}
