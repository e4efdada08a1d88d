mod output;
mod property;
mod tools;

use serde_json::Value;

use super::{SchemaMode, SchemaRules};
use crate::json::{self, Json};

const OPEN: SchemaRules = SchemaRules {
    plain_keys: false,
    refuses_refs: false,
    misreads_refs: false,
    bare_refs: false,
    refuses_identifiers: false,
    needs_items: false,
    mode: SchemaMode::Open,
    max_optional: None,
    max_unions: None,
    max_strict_tools: None,
};
const CLAUDE: SchemaRules =
    SchemaRules { plain_keys: true, mode: SchemaMode::Claude, max_optional: Some(24), max_unions: Some(16), ..OPEN };
const OPENAI: SchemaRules = SchemaRules { needs_items: true, mode: SchemaMode::Openai, ..OPEN };
const GEMINI: SchemaRules =
    SchemaRules { bare_refs: true, refuses_identifiers: true, needs_items: true, mode: SchemaMode::Gemini, ..OPEN };
const COHERE: SchemaRules = SchemaRules { mode: SchemaMode::Cohere, ..OPEN };
const NO_REFS: SchemaRules = SchemaRules { refuses_refs: true, ..OPEN };

fn raw(text: &str) -> Json {
    json::parse(&text.into()).unwrap()
}

fn tree(json: &Json) -> Value {
    json.parse().unwrap()
}

fn object_of(property: Value) -> Value {
    serde_json::json!({"type": "object", "properties": {"a": property}, "required": ["a"]})
}
