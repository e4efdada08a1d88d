//! Takes a client's request to a model and the model's reply back, as the gateway does, without a network.

use bytes::Bytes;
use serde_json::Value;
use toolgate_wire::catalog::Model;
use toolgate_wire::dialect::downstream::{Client, Ending, Head, Relay, Request, View};
use toolgate_wire::json::{Json, MAX_NESTING};
use toolgate_wire::reply::OriginalReply;
use toolgate_wire::{Ask, Error, Exchange, Prompt, Usage, Warnings};

use crate::harness::prepare;

pub const HEAD: Head = Head { run_id: "run_0123456789abcdef0123456789abcd", created: 1 };

pub struct Passage<'a, C> {
    /// What the provider gets.
    pub sent: Value,
    pub warnings: Warnings,
    exchange: Exchange<'a>,
    relay: Relay<C>,
    streamed: bool,
}

impl<'a, C: Client> Passage<'a, C> {
    pub fn ask(model: &'a Model, request: &Value) -> Result<Self, Error> {
        let (request, client) = C::read(request.to_string().into(), MAX_NESTING)?;
        let Request { mut prompt, stream, mut warnings, compacts, .. } = request;
        prompt.lift_system();
        let ask = Ask { stream, ..Ask::default() };
        let exchange = Exchange::prepare(&prompt, model, &ask, &mut warnings)?;

        // A waiting run is stored so, and must go on with the same request.
        let stored: Prompt = serde_json::from_slice(&serde_json::to_vec(&prompt).unwrap()).unwrap();
        let again = prepare(&stored, model, &ask).unwrap().request;
        assert_eq!((&again.body, &again.headers), (&exchange.request.body, &exchange.request.headers));

        let native = prompt.extras.original.as_ref().map(|it| it.dialect) == model.serving(&prompt).dialect;
        let relay = Relay::new(client, View { native, compacts, ..View::default() });
        let sent = serde_json::from_slice(&exchange.request.body).unwrap();
        Ok(Self { sent, warnings, exchange, relay, streamed: stream })
    }

    /// What the client gets of the provider's reply: one body, or each event's data.
    pub fn answer(mut self, reply: &[u8]) -> Result<Vec<Value>, Error> {
        let is_live = self.streamed && !self.exchange.checks.hold_back;
        let (mut reader, mut out) = (self.exchange.reader(self.streamed, is_live, 7), Vec::new());
        reader.push(Bytes::copy_from_slice(reply))?;
        if !reader.is_closed() {
            reader.end()?;
        }
        reader.deltas().for_each(|delta| self.relay.delta(HEAD, 1, &delta, &mut out));
        let turn = reader.into_turn()?;
        let usage = Usage { finish_reason: Some(turn.finish), ..turn.usage.unwrap_or_default() };
        let ending = Ending { usage: &usage, completed: 2, report: &Json::EMPTY_OBJECT };
        if self.streamed {
            turn.replay().iter().filter(|_| !is_live).for_each(|delta| self.relay.delta(HEAD, 1, delta, &mut out));
            self.relay.end_turn();
            self.relay.finish(HEAD, &turn.messages, ending, &mut out);
        } else {
            let original = if let Some(OriginalReply::Body(body)) = &turn.original { Some(body) } else { None };
            self.relay.whole(self.relay.view, HEAD, &turn.messages, original, ending, &mut out);
        }
        Ok(documents(&out, self.streamed))
    }
}

pub fn documents(body: &[u8], streamed: bool) -> Vec<Value> {
    if !streamed {
        return vec![serde_json::from_slice(body).unwrap()];
    }
    let data = str::from_utf8(body).unwrap().lines().filter_map(|line| line.strip_prefix("data:")).map(str::trim);
    data.filter(|data| *data != "[DONE]").map(|data| serde_json::from_str(data).unwrap()).collect()
}
