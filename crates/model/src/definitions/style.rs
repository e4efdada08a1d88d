//! How a list or an object is written in a URL, a header or a form. The names are OpenAPI's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Serialization {
    pub style: Style,
    /// Whether each item or property stands by itself. The default is true for `form`, and false for the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explode: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Style {
    /// `id=a&id=b`, or unexploded `id=a,b`.
    #[default]
    Form,
    /// `id=a%20b`.
    SpaceDelimited,
    /// `id=a%7Cb`.
    PipeDelimited,
    /// `id[key]=a`, to any depth.
    DeepObject,
    /// `a,b`, in a path or a header.
    Simple,
    /// `.a,b`, in a path.
    Label,
    /// `;id=a,b`, in a path.
    Matrix,
    /// The value as JSON text.
    Json,
}

impl Serialization {
    pub fn explodes(self) -> bool {
        self.explode.unwrap_or(self.style == Style::Form)
    }
}
