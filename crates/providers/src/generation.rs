//! One request for a model's turn, read whole or as a stream.

use http::Response;
use tokio::time::Instant;
use toolgate_egress::Body;
use toolgate_wire::catalog::{Affinity, Bill, Model};
use toolgate_wire::json::Text;
use toolgate_wire::reply::{DeltaKind, ModelTurn, Reader};
use toolgate_wire::{Ask, Checks, Error, Exchange, Message, Outgoing, Part, Prompt, Usage, WarningReason};

use crate::echoes::Echoes;
use crate::retry::{Operation, PartialResponse, media_type};
use crate::{Asker, Host, estimate, probe};

impl<H: Host> Asker<'_, H> {
    /// The turn as the model gave it, and what it must still be checked for.
    pub async fn generate(&mut self, prompt: &Prompt, model: &Model, ask: &Ask) -> Result<(ModelTurn, Checks), Error> {
        if model.dialect.is_none() {
            self.host.reserve(|| estimate::turn_usd(prompt, model)).await?;
            let turn = probe::turn(prompt);
            let usage = Usage { finish_reason: Some(turn.finish), ..Usage::default() };
            self.record(model, self.host.elapsed_ms(), usage, Ok((text(&turn), None)));
            return Ok((turn, Checks::default()));
        }
        let mut generation = self.prepare(prompt, model, ask)?;
        loop {
            match self.send(model, &generation).await {
                Err(error) if std::mem::take(&mut self.reasoning_was_refused) => {
                    let plain = self.prepare(prompt, model, &Ask { without_reasoning: true, ..ask.clone() })?;
                    if plain.request().body == generation.request().body {
                        return Err(error);
                    }
                    let message =
                        format!("{} refused the earlier reasoning, and was asked again without it.", model.id);
                    self.host.record().warnings.add(WarningReason::ReasoningDropped, message);
                    generation = plain;
                }
                turn => return Ok((turn?, generation.exchange.checks)),
            }
        }
    }

    fn prepare<'a>(&mut self, prompt: &'a Prompt, model: &'a Model, ask: &Ask) -> Result<Generation<'a>, Error> {
        let exchange = Exchange::prepare(prompt, model, ask, &mut self.host.record().warnings)?;
        self.host.record().record_request(prompt, &exchange.request.body);
        let forwards = prompt.extras.original.as_ref().is_some_and(|original| original.forwards_reply);
        let echoes = if forwards { Echoes(self.providers.secrets().collect()) } else { Echoes::default() };
        Ok(Generation { prompt, model, exchange, stream: ask.stream, echoes })
    }

    async fn read_turn(
        &mut self,
        mut body: Body,
        reader: &mut Reader,
        generation: &Generation<'_>,
        partial: &mut PartialResponse,
    ) -> Result<(), Error> {
        let attempt = self.host.record().responses.len() + 1;
        let mut idle_since = None;
        while !reader.is_closed() {
            self.host.flush().await?;
            let chunk = self.chunk(&mut body, partial).await?;
            let at_end = chunk.is_none();
            let outcome = match chunk {
                Some(chunk) => reader.push(chunk),
                None => reader.end(),
            };
            for mut delta in reader.deltas() {
                let is_shown = match delta.kind {
                    DeltaKind::Call { .. } => !generation.exchange.checks.forbid_calls,
                    DeltaKind::Provider(_) => generation.prompt.extras.original.is_some(),
                    _ => true,
                };
                if is_shown {
                    generation.echoes.hide_in_delta(&mut delta, || self.host.mask());
                    self.has_streamed = true;
                    self.host.delta(attempt, &delta);
                }
            }
            if at_end || outcome.is_err() {
                return outcome;
            }
            let (_, written) = reader.progress();
            if written > partial.text_bytes {
                if partial.text_bytes == 0 {
                    self.note_writing(generation.model, partial);
                }
                (partial.text_bytes, idle_since) = (written, None);
            // A provider's own tools can work for a long time without a word.
            } else if generation.prompt.hosted_tools.is_empty()
                && idle_since.get_or_insert_with(Instant::now).elapsed() > partial.progress_timeout
            {
                return Err(partial.only_keep_alives());
            }
        }
        Ok(())
    }
}

struct Generation<'a> {
    prompt: &'a Prompt,
    model: &'a Model,
    exchange: Exchange<'a>,
    stream: bool,
    echoes: Echoes,
}

impl Operation for Generation<'_> {
    type Output = ModelTurn;

    fn request(&self) -> &Outgoing {
        &self.exchange.request
    }

    fn affinity(&self) -> Affinity {
        Affinity::of(self.prompt)
    }

    fn reservation_usd(&self, model: &Model) -> f64 {
        estimate::turn_usd(self.prompt, model)
    }

    fn input_tokens(&self) -> u64 {
        estimate::prompt_tokens(self.prompt)
    }

    async fn read<H: Host>(
        &self,
        asker: &mut Asker<'_, H>,
        response: Response<Body>,
        partial: &mut PartialResponse,
    ) -> Result<ModelTurn, Error> {
        // Some hosts answer a request for a stream with one document, most often an error.
        let media_type = media_type(&response);
        let streamed =
            media_type.starts_with("text/event-stream") || (self.stream && !media_type.starts_with("application/json"));
        let checks = self.exchange.checks;
        let mut reader = self.exchange.reader(streamed, self.stream && streamed && !checks.hold_back, rand::random());
        let outcome = asker.read_turn(response.into_body(), &mut reader, self, partial).await;
        (partial.reported, partial.text_bytes) = reader.progress();
        let mut turn = outcome.and_then(|()| reader.into_turn())?;
        self.echoes.hide_in_reply(&mut turn.original, || asker.host.mask());
        Ok(turn)
    }

    fn is_silent_until_done(&self) -> bool {
        !self.stream
    }

    fn bill<'t>(&self, turn: &'t ModelTurn) -> Option<&'t Bill> {
        Some(&turn.bill)
    }

    fn summary(&self, turn: &ModelTurn) -> (Usage, Text) {
        let usage = turn.usage.unwrap_or_else(|| {
            let written = turn.messages.iter().filter(|message| message.part != Part::Opaque).map(Message::text_size);
            estimate::usage(self.input_tokens(), None, written.sum())
        });
        (Usage { finish_reason: Some(turn.finish), ..usage }, text(turn))
    }
}

fn text(turn: &ModelTurn) -> Text {
    Text::join(turn.messages.iter().filter_map(Message::content), "")
}
