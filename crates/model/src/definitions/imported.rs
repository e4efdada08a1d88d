//! What `toolgate import openapi` notes on a tool, so that a later import can update it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where a tool was imported from. It has no effect on calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Imported {
    /// The method and the path, as in `GET /v1/orders/{id}`.
    pub operation: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub prefix: String,
    /// What was put before the path in place of the document's own base: a path, or a URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub from_caller: Vec<String>,
    /// A digest of each field as the import wrote it. A field that no longer matches was edited by hand.
    pub digests: BTreeMap<String, String>,
}
