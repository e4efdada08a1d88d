//! Forgiving reads of a JSON tree: a missing or mistyped value reads as empty.

use serde_json::{Map, Value};

pub(crate) trait Json {
    fn text(&self) -> &str;
    fn list(&self) -> &[Value];
    fn entries(&self) -> impl Iterator<Item = (&str, &Value)>;
    /// Whether the key is present and not null.
    fn has(&self, key: &str) -> bool;
    fn owned(&self) -> Option<String>;
    /// A string as it is, anything else as JSON.
    fn plain(&self) -> String;
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn list(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn entries(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.as_object().into_iter().flat_map(Map::iter).map(|(key, value)| (key.as_str(), value))
    }

    fn has(&self, key: &str) -> bool {
        !self[key].is_null()
    }

    fn owned(&self) -> Option<String> {
        self.as_str().map(str::to_owned)
    }

    fn plain(&self) -> String {
        self.owned().unwrap_or_else(|| self.to_string())
    }
}

/// Content that may be a bare string or a list of blocks, as a list of blocks.
pub(crate) fn blocks(content: &Value) -> Vec<Value> {
    match content {
        Value::String(text) => vec![serde_json::json!({"type": "text", "text": text})],
        other => other.list().to_vec(),
    }
}

/// Argument text as a value; text that is not JSON stays a string.
pub(crate) fn arguments(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}
