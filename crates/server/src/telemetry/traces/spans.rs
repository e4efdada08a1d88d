//! A run's spans, in OpenTelemetry's conventions for generative AI: one for the run, and under it one for each request
//! to a provider and each call to a tool.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{self as proto, Status};
use toolgate_engine::Context;
use toolgate_model::{Attempt, CallRecord, Operation, Run, Trace};
use toolgate_wire::Usage;

use super::otlp::{attribute, list_of, shortened, text};
use crate::telemetry::{failure_reason, flow_name, name_of, tool_name};

/// As it waits in the queue. It shares nothing with its run.
#[derive(Default)]
pub struct Span {
    trace_id: u128,
    id: u64,
    parent: Option<u64>,
    kind: SpanKind,
    name: String,
    start_ns: u64,
    milliseconds: u64,
    /// Only the reason: an error's message can quote what was said.
    error: Option<String>,
    attributes: Vec<(&'static str, Value)>,
}

pub fn of<'a>(context: &'a Context, run: &'a Run) -> impl Iterator<Item = Span> + 'a {
    let trace = &context.caller.trace;
    let start_ns = u64::try_from(run.timestamp.as_nanosecond()).unwrap_or_default();
    let child = move |id, offset_ms: u64, milliseconds| Span {
        trace_id: trace.id,
        id,
        parent: Some(Trace::run_span(run)),
        start_ns: start_ns + offset_ms * 1_000_000,
        milliseconds,
        ..Span::default()
    };
    let attempts = run.responses.iter().enumerate().map(move |(index, attempt)| {
        // Another model may be asked to read a file for the run's own.
        let is_own = run.model.as_ref().is_some_and(|model| model.id == attempt.model);
        let operation = if is_own { trace.operation } else { Operation::Chat };
        child(Trace::attempt_span(run, index), attempt.offset_ms, attempt.milliseconds).of_attempt(attempt, operation)
    });
    let calls = run.tool_calls.iter().map(move |call| {
        child(Trace::call_span(&run.id, call), call.offset_ms, call.milliseconds).of_call(context, call)
    });
    // Offsets and lengths are each rounded down, so the run gets its last, partial millisecond.
    let whole = Span { parent: trace.parent_of(run), ..child(Trace::run_span(run), 0, run.milliseconds + 1) };
    [whole.of_run(run, trace.operation)].into_iter().chain(attempts).chain(calls)
}

impl Span {
    /// It has no token counts, which backends would add to those of its requests.
    fn of_run(mut self, run: &Run, operation: Operation) -> Self {
        if operation == Operation::Chat {
            self.begin(
                "invoke_agent",
                flow_name(run),
                if run.parent_run_id.is_some() { SpanKind::Internal } else { SpanKind::Server },
            );
            self.set("gen_ai.provider.name", "toolgate");
            self.set("gen_ai.agent.name", flow_name(run));
            self.set("gen_ai.agent.version", run.version.map(|version| version.to_string()).as_deref());
            self.set("gen_ai.request.model", run.model.as_ref().map(|model| &*model.name));
        } else {
            // No agent has a part in it, and under its request's name backends would count it twice.
            (self.name, self.kind) = ("run".into(), SpanKind::Server);
        }
        self.error = run.error.as_ref().map(|error| name_of(error.reason));
        self.set("toolgate.run.id", &*run.id);
        self.set("toolgate.run.status", run.status.as_str());
        self.set("toolgate.key.id", &*run.key_id);
        self.set("toolgate.environment", run.environment.as_deref());
        self
    }

    fn of_attempt(mut self, attempt: &Attempt, operation: Operation) -> Self {
        let model = attempt.model.split_once('/').map_or(&*attempt.model, |(_, name)| name);
        let (name, finish) = match operation {
            Operation::Chat => ("chat", attempt.usage.finish_reason),
            Operation::Embeddings => ("embeddings", None),
            // The conventions have no name for it, and allow one of our own.
            Operation::CountTokens => ("count_tokens", None),
        };
        self.begin(name, Some(model), SpanKind::Client);
        self.error = attempt.error.as_ref().map(|error| name_of(error.reason));
        self.set("gen_ai.provider.name", conventional_name(&attempt.provider));
        self.set("gen_ai.request.model", model);
        self.set_usage(&Usage { finish_reason: finish, ..attempt.usage });
        self
    }

    fn of_call(mut self, context: &Context, call: &CallRecord) -> Self {
        let name = tool_name(context, call);
        self.begin("execute_tool", Some(&name), SpanKind::Internal);
        self.error = failure_reason(call).map(str::to_owned);
        self.set("gen_ai.tool.name", &*name);
        self.set("gen_ai.tool.call.id", &*call.id.decode());
        self.set("gen_ai.tool.type", "extension");
        self.set("toolgate.origin_source", call.origin_source.map(|source| source.as_str()));
        self.attributes
            .extend(call.http_status.map(|code| ("http.response.status_code", Value::IntValue(code.into()))));
        self
    }

    fn begin(&mut self, operation: &str, subject: Option<&str>, kind: SpanKind) {
        self.name = subject.map_or_else(|| operation.to_owned(), |subject| format!("{operation} {subject}"));
        self.kind = kind;
        self.set("gen_ai.operation.name", operation);
    }

    fn set<'a>(&mut self, key: &'static str, value: impl Into<Option<&'a str>>) {
        self.attributes.extend(value.into().map(|value| (key, text(value))));
    }

    fn set_usage(&mut self, usage: &Usage) {
        let counts = [
            ("gen_ai.usage.input_tokens", usage.input_tokens),
            ("gen_ai.usage.output_tokens", usage.output_tokens),
            ("gen_ai.usage.cache_read.input_tokens", usage.cache_read_tokens),
            ("gen_ai.usage.cache_creation.input_tokens", usage.cache_write_tokens),
            ("gen_ai.usage.reasoning.output_tokens", usage.reasoning_tokens),
        ];
        let counts =
            counts.into_iter().filter(|(_, count)| *count > 0).map(|(key, count)| (key, Value::IntValue(count as i64)));
        let finish = usage.finish_reason.map(|finish| list_of(text(&name_of(finish))));
        self.attributes.extend(counts.chain(finish.map(|finish| ("gen_ai.response.finish_reasons", finish))));
        self.attributes.extend(usage.cost_usd.map(|cost| ("toolgate.cost_usd", Value::DoubleValue(cost))));
    }

    pub fn into_otlp(mut self) -> proto::Span {
        let error = self.error.take();
        self.set("error.type", error.as_deref());
        proto::Span {
            trace_id: self.trace_id.to_be_bytes().into(),
            span_id: self.id.to_be_bytes().into(),
            parent_span_id: self.parent.map(|parent| parent.to_be_bytes().into()).unwrap_or_default(),
            name: shortened(&self.name),
            kind: self.kind.into(),
            start_time_unix_nano: self.start_ns,
            end_time_unix_nano: self.start_ns + self.milliseconds * 1_000_000,
            attributes: self.attributes.into_iter().map(|(key, value)| attribute(key, value)).collect(),
            status: error.map(|_| Status { code: StatusCode::Error.into(), ..Status::default() }),
            ..proto::Span::default()
        }
    }
}

/// The conventions have names of their own for some providers.
fn conventional_name(provider: &str) -> &str {
    match provider {
        "google" => "gcp.gemini",
        "vertex" => "gcp.vertex_ai",
        "bedrock" => "aws.bedrock",
        "azure" => "azure.ai.openai",
        "mistral" => "mistral_ai",
        "xai" => "x_ai",
        same => same,
    }
}
