//! Adapts a JSON Schema to what a provider accepts.

mod rules;

use std::sync::Arc;

pub use rules::{SchemaMode, SchemaRules};

use crate::json::Json;

/// A schema as one provider gets it.
#[derive(Debug)]
pub struct Adapted {
    pub json: Json,
    /// The constraints that were lost on the way, each with its place.
    pub lost: Vec<String>,
    /// It keeps the rules of the provider's strict mode.
    pub strict: bool,
}

impl Adapted {
    /// Whether values must pass through [`Self::to_provider`] and [`Self::to_caller`].
    pub fn reshapes_values(&self) -> bool {
        false
    }

    /// A value that fits the caller's schema, in the shape of this one.
    pub fn to_provider(&self, value: &Json) -> Json {
        value.clone()
    }

    /// A value that fits this schema, in the shape of the caller's.
    pub fn to_caller(&self, value: &Json) -> Json {
        value.clone()
    }
}

/// Why a schema cannot be sent.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct SchemaError(String);

/// The schema of a tool's arguments. `strict` is a wish; [`Adapted::strict`] says whether it was met.
pub fn for_tool(schema: Option<&Json>, _strict: bool, _rules: &SchemaRules) -> Result<Arc<Adapted>, SchemaError> {
    Ok(Arc::new(Adapted { json: schema.cloned().unwrap_or(Json::EMPTY_OBJECT), lost: Vec::new(), strict: false }))
}

/// The schema of an answer, or `None` where the provider's own mode cannot express it. It never reshapes values.
pub fn for_output(schema: &Json, rules: &SchemaRules) -> Option<Arc<Adapted>> {
    for_tool(Some(schema), false, rules).ok()
}
