//! The headers and the stream of the routes that start a run.

use schemars::JsonSchema;
use serde_json::{Value, json};
use toolgate_model::{CallRecord, ModelSummary, Status};
use toolgate_wire::Message;

use super::Description;
use crate::web::ErrorBody;

const CALLBACK_HEADERS: [(&str, &str); 4] = [
    ("X-Shuttle-Callback-Url", "The origin that serves this caller's tools. Any path is ignored."),
    ("X-Shuttle-Callback-Token", "A secret that is shown back on calls to that origin, and never stored."),
    ("X-Shuttle-Debug-Url", "A deprecated alias of `X-Shuttle-Callback-Url`, which wins over it."),
    ("traceparent", "The W3C trace that calls to tools become part of."),
];

const RUN_HEADERS: [(&str, &str); 6] = [
    ("X-Shuttle-Tools", "Stored tools to add, parted by commas."),
    ("X-Shuttle-Variables", "A JSON object of values for placeholders. Those in the body win."),
    ("X-Shuttle-Customer-Id", "Stands in for `customerId`."),
    ("X-Shuttle-Conversation-Id", "Stands in for `conversationId`."),
    ("X-Shuttle-Environment", "Stands in for `environment`."),
    ("Idempotency-Key", "A request that repeats it gets the first one's reply, and runs nothing."),
];

/// The data of one server-sent event, whose name repeats `type`. The last is `run.completed`, `run.failed` or
/// `run.waiting`.
#[derive(JsonSchema)]
#[schemars(rename = "{R}Event", rename_all = "camelCase")]
#[expect(dead_code, reason = "events are written field by field, so this only lends its schema")]
struct StreamEvent<'a, R> {
    run_id: String,
    #[schemars(flatten)]
    kind: Kind<'a, R>,
}

#[derive(JsonSchema)]
#[schemars(tag = "type", content = "data")]
#[expect(dead_code, reason = "it only lends its schema")]
enum Kind<'a, R> {
    #[schemars(rename = "run.started")]
    Started {
        id: String,
        model: Option<ModelSummary>,
        #[schemars(skip_serializing_if = "Option::is_none")]
        flow: Option<String>,
        #[schemars(skip_serializing_if = "Option::is_none")]
        version: Option<u32>,
    },
    #[schemars(rename = "content.delta")]
    Content { value: String },
    #[schemars(rename = "reasoning.delta")]
    Reasoning { value: String },
    /// `arguments` is the next piece of the call's arguments.
    #[schemars(rename = "toolCall.delta")]
    Call { id: String, name: String, arguments: String },
    /// The deltas of the present turn are to be discarded.
    #[schemars(rename = "turn.restarted")]
    TurnRestarted {},
    #[schemars(rename = "message")]
    Message(&'a Message),
    #[schemars(rename = "tool.started")]
    ToolStarted(&'a CallRecord),
    #[schemars(rename = "tool.completed")]
    ToolCompleted(&'a CallRecord),
    #[schemars(rename = "tool.failed")]
    ToolFailed(&'a CallRecord),
    #[schemars(rename = "run.waiting")]
    Waiting(R),
    #[schemars(rename = "run.completed")]
    Completed(R),
    #[schemars(rename = "run.failed")]
    Failed(ErrorBody<'a>),
}

impl Description {
    pub fn run<B: JsonSchema, R: JsonSchema>(&mut self) {
        self.needs_key();
        self.callback_headers();
        self.headers(&RUN_HEADERS);
        self.body::<B>();
        // A body without a required field may be left out.
        let required = B::json_schema(&mut self.requests).get("required").is_some();
        self.operation()["requestBody"]["required"] = required.into();
        self.answer::<R>();

        let status = self.responses.subschema_for::<Status>();
        self.success()["headers"] = json!({
            "X-Request-Id": {"description": "The run's id.", "required": true, "schema": {"type": "string"}},
            "X-Run-Status": {"description": "On a reply that is not streamed.", "schema": status},
        });
        let mut under_way = self.success().clone();
        under_way["description"] = "The reply so far of a run that waits, or that goes on in the background.".into();
        self.operation()["responses"]["202"] = under_way;
        self.success()["description"] = "The reply, or with `stream` the run's events.".into();
        self.events::<R>();
    }

    pub fn events<R: JsonSchema>(&mut self) {
        let event = self.responses.subschema_for::<StreamEvent<R>>();
        self.success()["content"]["text/event-stream"] = json!({"schema": {
            "description": "One event of the stream. That of a background run has an `id` to resume from.",
            "type": "object",
            "required": ["event", "data"],
            "properties": {
                "id": {"type": "string"},
                "event": {"type": "string"},
                "data": {"type": "string", "contentMediaType": "application/json", "contentSchema": event},
            },
        }});
    }

    pub fn callback_headers(&mut self) {
        self.headers(&CALLBACK_HEADERS);
    }

    fn headers(&mut self, headers: &[(&str, &str)]) {
        for (name, about) in headers {
            self.parameter(json!({"name": name, "in": "header", "description": about, "schema": {"type": "string"}}));
        }
    }
}

pub(super) fn error_headers() -> Value {
    json!({
        "X-Request-Id": {"description": "The run's id, if the request became a run.", "schema": {"type": "string"}},
        "Retry-After": {"description": "Seconds to wait before trying again.", "schema": {"type": "integer"}},
        "X-Should-Retry": {
            "description": "Sent when trying again cannot help, or could repeat a tool's side effect.",
            "schema": {"type": "string", "enum": ["false"]},
        },
    })
}
