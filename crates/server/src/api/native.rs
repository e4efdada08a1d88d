//! How the native API tells of a run, whole or streamed.

use schemars::JsonSchema;
use serde::Serialize;
use toolgate_engine::{Event, ReplyWhen};
use toolgate_model::{CallRecord, ModelSummary, Run, Status, Wait};
use toolgate_wire::json::writer::{self, Encode, Object, Serde};
use toolgate_wire::reply::DeltaKind;
use toolgate_wire::{Error, Message, Usage, Warnings};

use super::run_view::RunView;
use crate::web::{Downstream, ErrorBody};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", tag = "type", rename = "monolith")]
#[schemars(rename = "Reply", transform = with_type)]
pub struct GenerateReply<'a> {
    id: &'a str,
    status: Status,
    model: &'a Option<ModelSummary>,
    /// The new turns. Append them to the conversation as they are.
    messages: &'a [Message],
    usage: &'a Usage,
    warnings: &'a Warnings,
    /// The calls that the gateway ran, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_calls: Option<&'a [CallRecord]>,
    /// What the run needs from outside, its children's needs included.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    waiting_for: &'a [Wait],
}

/// A flow's reply is its whole record.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename = "monolith")]
#[schemars(rename = "FlowReply", transform = with_type)]
pub struct FlowReply<'a> {
    #[serde(flatten)]
    run: RunView<'a>,
}

/// schemars does not see a struct's `tag`.
fn with_type(schema: &mut schemars::Schema) {
    if let Some(fields) = schema.get_mut("properties") {
        fields["type"] = serde_json::json!({"type": "string", "const": "monolith"});
    }
}

#[derive(Default)]
pub struct Native {
    /// Known once the run has started.
    run_id: String,
    reply: ReplyWhen,
}

impl Native {
    pub fn replying(reply: ReplyWhen) -> Self {
        Self { reply, ..Self::default() }
    }

    /// For a request's field `background`.
    pub fn in_background(background: Option<bool>) -> Self {
        Self::replying(if background == Some(true) { ReplyWhen::Stored } else { ReplyWhen::EndedOrWaiting })
    }

    fn send(&self, kind: &'static str, out: &mut Vec<u8>, data: impl FnOnce(&mut Object<'_>)) {
        writer::event(out, Some(kind), |event| data(event.field("type", kind).field("runId", &self.run_id)));
    }

    fn send_fields(&self, kind: &'static str, out: &mut Vec<u8>, fields: impl FnOnce(&mut Object<'_>)) {
        self.send(kind, out, |event| _ = event.object("data", fields));
    }

    fn send_value(&self, kind: &'static str, out: &mut Vec<u8>, value: impl Encode) {
        self.send(kind, out, |event| _ = event.field("data", value));
    }
}

struct Answer<'a>(&'a Run);

impl Encode for Answer<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        let run @ Run { id, status, model, messages, usage, warnings, tool_calls, waiting_for, .. } = self.0;
        if run.flow.is_some() {
            return Serde(FlowReply { run: run.into() }).encode(out);
        }
        let tool_calls = Some(&tool_calls[..]).filter(|calls| !calls.is_empty());
        Serde(GenerateReply { id, status: *status, model, messages, usage, warnings, tool_calls, waiting_for })
            .encode(out);
    }
}

impl Downstream for Native {
    const HAS_EVENT_IDS: bool = true;

    fn reply_when(&self) -> ReplyWhen {
        self.reply
    }

    fn resume(&mut self, run: &Run) {
        self.run_id.clone_from(&run.id);
    }

    fn reply(&self, run: &Run, out: &mut Vec<u8>) {
        Answer(run).encode(out);
    }

    fn error(error: &Error, run: Option<&Run>, out: &mut Vec<u8>) {
        Serde(ErrorBody::new(error, run)).encode(out);
    }

    fn event(&mut self, event: Event<'_>, out: &mut Vec<u8>) {
        match event {
            Event::Started(run) => {
                self.run_id.clone_from(&run.id);
                self.send_fields("run.started", out, |data| {
                    data.field("id", &run.id).field("model", Serde(&run.model));
                    data.optional("flow", run.flow.as_ref()).optional("version", run.version);
                });
            }
            Event::Delta { delta, .. } => match &delta.kind {
                DeltaKind::Content(text) => {
                    self.send_fields("content.delta", out, |data| _ = data.field("value", text))
                }
                DeltaKind::Reasoning(text) => {
                    self.send_fields("reasoning.delta", out, |data| _ = data.field("value", text))
                }
                DeltaKind::Call { id, name, arguments } => self.send_fields("toolCall.delta", out, |data| {
                    data.field("id", id).field("name", name).field("arguments", arguments);
                }),
                DeltaKind::Sealed(_) | DeltaKind::Provider(_) => {}
            },
            Event::TurnRestarted => self.send_fields("turn.restarted", out, |_| {}),
            Event::Messages(messages) => {
                messages.iter().for_each(|message| self.send_value("message", out, Serde(message)))
            }
            Event::CallStarted(call) => self.send_value("tool.started", out, Serde(call)),
            Event::CallEnded(call) if call.failure.is_some() => self.send_value("tool.failed", out, Serde(call)),
            Event::CallEnded(call) => self.send_value("tool.completed", out, Serde(call)),
        }
    }

    fn last_events(&mut self, run: &Run, out: &mut Vec<u8>) {
        self.run_id.clone_from(&run.id);
        match &run.error {
            Some(error) => self.send_value("run.failed", out, Serde(ErrorBody::new(error, Some(run)))),
            None if !run.status.has_ended() => self.send_value("run.waiting", out, Answer(run)),
            None => self.send_value("run.completed", out, Answer(run)),
        }
    }
}
