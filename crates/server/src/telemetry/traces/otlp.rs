//! Puts spans into an OTLP request. OpenTelemetry's crate has the messages and both of their encodings.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use prost::Message;

/// The longest text that is exported. Some, such as a call's id, come from outside.
const MAX_TEXT_BYTES: usize = 256;

pub fn shortened(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()
}

pub fn text(text: &str) -> Value {
    Value::StringValue(shortened(text))
}

pub fn list_of(value: Value) -> Value {
    Value::ArrayValue(ArrayValue { values: vec![AnyValue { value: Some(value) }] })
}

pub fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: shortened(key), value: Some(AnyValue { value: Some(value) }), ..KeyValue::default() }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Protobuf,
    Json,
}

impl Encoding {
    pub fn media_type(self) -> &'static str {
        if self == Self::Json { "application/json" } else { "application/x-protobuf" }
    }

    pub fn request(self, resource: &[(String, String)], spans: Vec<Span>) -> Vec<u8> {
        let attributes = resource.iter().map(|(key, value)| attribute(key, text(value))).collect();
        let scope = InstrumentationScope { name: "toolgate".into(), ..InstrumentationScope::default() };
        let spans = ResourceSpans {
            resource: Some(Resource { attributes, ..Resource::default() }),
            scope_spans: vec![ScopeSpans { scope: Some(scope), spans, ..ScopeSpans::default() }],
            ..ResourceSpans::default()
        };
        let request = ExportTraceServiceRequest { resource_spans: vec![spans] };
        match self {
            Self::Protobuf => request.encode_to_vec(),
            Self::Json => serde_json::to_vec(&request).expect("OTLP's messages have only text keys"),
        }
    }
}
