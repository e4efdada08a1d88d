//! The part of OTLP's trace schema that the gateway writes, and its two encodings.
//!
//! The official crates would bring a second HTTP client and a protobuf compiler for these few fields.

use serde_json::{Map, Value as JsonValue};

pub enum Value {
    Text(String),
    /// Bytes in protobuf, and hex in JSON.
    Id(Vec<u8>),
    Nanoseconds(u64),
    Integer(u64),
    Enum(u8),
    Double(f64),
    Message(Vec<Field>),
    Repeated(Vec<Value>),
}

/// Its number in protobuf, its name in JSON, and its value.
pub type Field = (u8, &'static str, Value);

/// The longest text that is exported. Some, such as a call's id, come from outside.
const MAX_TEXT_BYTES: usize = 256;

pub fn text(text: &str) -> Value {
    Value::Text(text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned())
}

/// A `KeyValue`.
pub fn attribute(key: &str, value: Value) -> Value {
    Value::Message(vec![(1, "key", text(key)), (2, "value", any_value(value))])
}

fn any_value(value: Value) -> Value {
    Value::Message(vec![match value {
        Value::Integer(_) => (3, "intValue", value),
        Value::Double(_) => (4, "doubleValue", value),
        Value::Repeated(items) => {
            let values = Value::Repeated(items.into_iter().map(any_value).collect());
            (5, "arrayValue", Value::Message(vec![(1, "values", values)]))
        }
        _ => (1, "stringValue", value),
    }])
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

    /// An `ExportTraceServiceRequest`.
    pub fn request(self, resource: &[(String, String)], spans: Vec<Value>) -> Vec<u8> {
        let one = |fields| Value::Repeated(vec![Value::Message(fields)]);
        let attributes = resource.iter().map(|(key, value)| attribute(key, text(value))).collect();
        let resource = Value::Message(vec![(1, "attributes", Value::Repeated(attributes))]);
        let scope = Value::Message(vec![(1, "name", text("toolgate"))]);
        let scope_spans = one(vec![(1, "scope", scope), (2, "spans", Value::Repeated(spans))]);
        let request = vec![(1, "resourceSpans", one(vec![(1, "resource", resource), (2, "scopeSpans", scope_spans)]))];
        match self {
            Self::Protobuf => protobuf(&request),
            Self::Json => json(Value::Message(request)).to_string().into_bytes(),
        }
    }
}

fn json(value: Value) -> JsonValue {
    match value {
        Value::Text(text) => text.into(),
        Value::Id(bytes) => hex::encode(bytes).into(),
        Value::Nanoseconds(number) | Value::Integer(number) => number.to_string().into(),
        Value::Enum(number) => number.into(),
        Value::Double(number) => number.into(),
        Value::Message(fields) => {
            fields.into_iter().map(|(_, name, value)| (name.to_owned(), json(value))).collect::<Map<_, _>>().into()
        }
        Value::Repeated(items) => items.into_iter().map(json).collect(),
    }
}

fn protobuf(fields: &[Field]) -> Vec<u8> {
    let mut out = Vec::new();
    fields.iter().for_each(|(number, _, value)| write_field(*number, value, &mut out));
    out
}

fn write_field(number: u8, value: &Value, out: &mut Vec<u8>) {
    const VARINT: u64 = 0;
    const FIXED_64: u64 = 1;
    const SIZED: u64 = 2;
    let mut write = |wire_type: u64, varint: Option<u64>, bytes: &[u8]| {
        for mut rest in [u64::from(number) << 3 | wire_type].into_iter().chain(varint) {
            while rest >= 0x80 {
                out.push(rest as u8 | 0x80);
                rest >>= 7;
            }
            out.push(rest as u8);
        }
        out.extend_from_slice(bytes);
    };
    let mut sized = |bytes: &[u8]| write(SIZED, Some(bytes.len() as u64), bytes);
    match value {
        Value::Text(text) => sized(text.as_bytes()),
        Value::Id(bytes) => sized(bytes),
        Value::Message(fields) => sized(&protobuf(fields)),
        Value::Nanoseconds(time) => write(FIXED_64, None, &time.to_le_bytes()),
        Value::Double(double) => write(FIXED_64, None, &double.to_le_bytes()),
        Value::Integer(integer) => write(VARINT, Some(*integer), &[]),
        Value::Enum(variant) => write(VARINT, Some((*variant).into()), &[]),
        Value::Repeated(items) => items.iter().for_each(|item| write_field(number, item, out)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_written_as_protobuf_defines() {
        let inner = Value::Message(vec![(1, "", Value::Integer(150))]);
        let fields = [(3, "", Value::Repeated(vec![inner, text("hi")])), (16, "", Value::Nanoseconds(1))];
        assert_eq!(hex::encode(protobuf(&fields)), ["1a03089601", "1a026869", "81010100000000000000"].concat());
    }
}
