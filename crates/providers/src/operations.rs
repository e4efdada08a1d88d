//! Embeddings and token counts. The provider's reply goes to the caller as it is.

use bytes::Bytes;
use http::Response;
use toolgate_egress::Body;
use toolgate_wire::catalog::Model;
use toolgate_wire::json::{self, Json, Text};
use toolgate_wire::reply::Verbatim;
use toolgate_wire::{Embeddings, Error, FinishReason, Outgoing, Prompt, Reason, Usage, WarningReason, token_count};

use crate::retry::{Operation, PartialResponse};
use crate::{Asker, Host, estimate};

impl<H: Host> Asker<'_, H> {
    pub async fn embed(&mut self, embeddings: &Embeddings, model: &Model) -> Result<Json, Error> {
        let request = embeddings.request(model)?;
        self.pass_on(model, PassedOn { request, read_reply: Embeddings::read_reply }).await
    }

    /// Where the provider cannot count, the count is an estimate and the run gets a warning.
    pub async fn count_tokens(&mut self, prompt: &Prompt, model: &Model) -> Result<Json, Error> {
        let record = self.host.record();
        if let Some(request) = token_count::request(prompt, model, &mut record.warnings)? {
            return self.pass_on(model, PassedOn { request, read_reply: token_count::read_reply }).await;
        }
        let message = format!("{} cannot count tokens, so this is judged from the size of the text.", model.id);
        record.warnings.add(WarningReason::TokenCountEstimated, message);
        record.usage.estimated = true;
        Ok(Json::object(|reply| _ = reply.field("input_tokens", estimate::prompt_tokens(prompt))))
    }

    /// The reply is masked, because a host that repeats its request would give the key away.
    async fn pass_on(&mut self, model: &Model, operation: PassedOn) -> Result<Json, Error> {
        let answer = self.send(model, &operation).await?.json;
        if !self.host.mask().finds(answer.as_str().as_bytes()) {
            return Ok(answer);
        }
        let mut text = answer.as_str().to_owned();
        self.host.mask().apply(&mut text);
        let message = "The provider's answer repeated a secret, which was masked.";
        self.host.record().warnings.add(WarningReason::SecretRedacted, message);
        json::parse(&text.into()).map_err(|_| Error::new(Reason::ProviderError, "Its answer repeats a secret."))
    }
}

struct PassedOn {
    request: Outgoing,
    read_reply: fn(Bytes) -> Result<Verbatim, Error>,
}

impl Operation for PassedOn {
    type Output = Verbatim;

    fn request(&self) -> &Outgoing {
        &self.request
    }

    fn reservation_usd(&self, model: &Model) -> f64 {
        estimate::usd(model, estimate::with_margin(self.input_tokens()), 0)
    }

    fn input_tokens(&self) -> u64 {
        estimate::tokens(self.request.body.len())
    }

    async fn read<H: Host>(
        &self,
        asker: &mut Asker<'_, H>,
        response: Response<Body>,
        partial: &mut PartialResponse,
    ) -> Result<Verbatim, Error> {
        let (mut body, mut whole) = (response.into_body(), Vec::new());
        while let Some(chunk) = asker.chunk(&mut body, partial).await? {
            whole.extend_from_slice(&chunk);
        }
        (self.read_reply)(whole.into())
    }

    fn summary(&self, reply: &Verbatim) -> (Usage, Text) {
        let usage = match reply.billed_tokens {
            Some(input_tokens) => Usage { input_tokens, ..Usage::default() },
            None => estimate::usage(self.input_tokens(), None, 0),
        };
        (Usage { finish_reason: Some(FinishReason::EndTurn), ..usage }, Text::EMPTY)
    }
}
