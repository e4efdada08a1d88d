//! Tells a client of a response that is read from the log, whole or as events.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use toolgate_engine::{Event, ReplyWhen};
use toolgate_model::{Run, Status};
use toolgate_wire::Error;
use toolgate_wire::dialect::downstream::{ResponsesClient, View};
use toolgate_wire::json::writer::{Encode, Serde};
use toolgate_wire::json::{Json, Members};

use crate::compat::reply::DialectReply;
use crate::web::Downstream;

pub(super) struct StoredResponse {
    reply: DialectReply<ResponsesClient>,
    /// How many more events the client has had already. Their `sequence_number` counts from 0.
    seen: u64,
}

impl StoredResponse {
    /// A background response counts as one that `runs_tools`: its calls are shown only once its turn has ended.
    pub fn new(client: ResponsesClient, runs_tools: bool, starting_after: Option<u64>) -> Self {
        let view = View { runs_tools, ..View::default() };
        Self { reply: DialectReply::new(client, view), seen: starting_after.map_or(0, |last| last.saturating_add(1)) }
    }

    /// A response that failed is still a success to read.
    pub fn whole(&self, run: &Run) -> Response {
        let mut body = Vec::new();
        self.reply(run, &mut body);
        ([(CONTENT_TYPE, "application/json")], body).into_response()
    }

    /// Leaves out the events that the client has had.
    fn unseen(&mut self, out: &mut Vec<u8>, write: impl FnOnce(&mut DialectReply<ResponsesClient>, &mut Vec<u8>)) {
        let mut written = Vec::new();
        write(&mut self.reply, &mut written);
        for event in String::from_utf8_lossy(&written).split_inclusive("\n\n") {
            match self.seen.checked_sub(1) {
                Some(left) => self.seen = left,
                None => out.extend(event.as_bytes()),
            }
        }
    }
}

impl Downstream for StoredResponse {
    const STATUS_UNDER_WAY: StatusCode = StatusCode::OK;

    fn reply_when(&self) -> ReplyWhen {
        ReplyWhen::Stored
    }

    fn reply(&self, run: &Run, out: &mut Vec<u8>) {
        let status = match run.status {
            Status::Succeeded | Status::Degraded => return self.reply.reply(run, out),
            Status::Pending if run.responses.is_empty() => "queued",
            Status::Pending | Status::Waiting => "in_progress",
            Status::Cancelled => "cancelled",
            Status::Failed | Status::Interrupted => "failed",
        };
        // A turn of a run that has not answered may hold calls that the client must not run.
        let unanswered = Run { messages: Vec::new(), ..run.clone() };
        let mut response = Members::of(&Json::written(|out| self.reply.reply(&unanswered, out)));
        let error = run.error.as_ref().filter(|_| status == "failed").map(|error| {
            Json::object(|details| _ = details.field("code", Serde(error.reason)).field("message", &error.message))
        });
        let null = None::<bool>;
        response.set("status", status).set("error", error).set("completed_at", null).set("incomplete_details", null);
        response.encode(out);
    }

    fn error(error: &Error, run: Option<&Run>, out: &mut Vec<u8>) {
        DialectReply::<ResponsesClient>::error(error, run, out);
    }

    fn event(&mut self, event: Event<'_>, out: &mut Vec<u8>) {
        self.unseen(out, |reply, out| {
            reply.event(event, out);
            // This sends `response.created`, which has the id that the client resumes with.
            if matches!(event, Event::Started(_)) {
                reply.keep_alive(out);
            }
        });
    }

    fn last_events(&mut self, run: &Run, out: &mut Vec<u8>) {
        self.unseen(out, |reply, out| reply.last_events(run, out));
    }
}
