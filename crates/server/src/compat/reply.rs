//! Tells a client of a run, in the client's dialect.

use toolgate_engine::Event;
use toolgate_model::Run;
use toolgate_wire::Error;
use toolgate_wire::dialect::downstream::{Client, Ending, Head, Relay, View, annotations, respell};
use toolgate_wire::json::Json;

use crate::web::Downstream;

pub struct DialectReply<C> {
    relay: Relay<C>,
    /// Known once the run has started.
    run_id: String,
    created: i64,
}

impl<C: Client> DialectReply<C> {
    pub fn new(client: C, view: View) -> Self {
        Self { relay: Relay::new(client, view), run_id: String::new(), created: 0 }
    }
}

fn head(run: &Run) -> Head<'_> {
    Head { run_id: &run.id, created: run.timestamp.as_second() }
}

fn ending<'a>(run: &'a Run, report: &'a Json) -> Ending<'a> {
    Ending { usage: &run.usage, completed: head(run).created + (run.milliseconds / 1000) as i64, report }
}

/// The `toolgate` field: what the dialects have no place for.
pub fn report<C: Client>(run: &Run) -> Json {
    Json::object(|report| {
        report.field("runId", &run.id).field("status", run.status.as_str());
        report.objects("warnings", run.warnings.iter().chain(run.degradation().iter()), |entry, warning| {
            entry.field("reason", &*warning.reason).field("message", respell::<C>(&warning.message));
        });
        report.optional("model", run.model.as_ref().map(|model| &model.id)).field("costUsd", run.usage.cost_usd);
        report.optional("estimated", run.usage.estimated.then_some(true));
        let texts = run.messages.iter().filter(|message| !C::ANNOTATES && message.content().is_some());
        let cited: Vec<_> = texts.flat_map(|message| annotations(&message.state)).collect();
        report.optional("annotations", Some(cited.as_slice()).filter(|list| !list.is_empty()));
    })
}

fn respelled<C: Client>(error: &Error) -> Error {
    Error { message: respell::<C>(&error.message), ..*error }
}

impl<C: Client> Downstream for DialectReply<C> {
    fn reply(&self, run: &Run, out: &mut Vec<u8>) {
        let view = View { answer_only: run.thread.answer_only, ..self.relay.view };
        let report = report::<C>(run);
        self.relay.whole(view, head(run), &run.messages, run.thread.provider_reply.as_ref(), ending(run, &report), out);
    }

    fn error(error: &Error, run: Option<&Run>, out: &mut Vec<u8>) {
        C::error(&respelled::<C>(error), run.map(report::<C>).as_ref(), out);
    }

    fn event(&mut self, event: Event<'_>, out: &mut Vec<u8>) {
        match event {
            Event::Started(run) => {
                (self.run_id, self.created) = (run.id.clone(), head(run).created);
                self.relay.view.answer_only = run.thread.answer_only;
            }
            Event::Delta { attempt, delta } => {
                self.relay.delta(Head { run_id: &self.run_id, created: self.created }, attempt, delta, out);
            }
            Event::Messages(_) | Event::TurnRestarted => self.relay.end_turn(),
            Event::CallStarted(_) | Event::CallEnded(_) => {}
        }
    }

    /// Some clients give up on a stream that has only comments.
    fn keep_alive(&mut self, out: &mut Vec<u8>) {
        match self.run_id.is_empty() {
            true => out.extend(b": keep-alive\n\n"),
            false => self.relay.keep_alive(Head { run_id: &self.run_id, created: self.created }, out),
        }
    }

    fn restart_turn(&mut self) -> bool {
        self.relay.restart_turn()
    }

    fn last_events(&mut self, run: &Run, out: &mut Vec<u8>) {
        let report = report::<C>(run);
        let ending = ending(run, &report);
        match &run.error {
            Some(error) => self.relay.fail(head(run), &respelled::<C>(error), ending, out),
            None => self.relay.finish(head(run), &run.messages, ending, out),
        }
    }
}
