//! One model on one provider, with every default already applied.

use std::num::NonZeroU64;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Price, Quirks};
use crate::dialect::Dialect;
use crate::json::Text;

#[derive(Clone, Debug)]
pub struct Model {
    /// `provider/name`.
    pub id: String,
    /// What the provider calls it.
    pub name: String,
    pub tier: Tier,
    pub publisher: String,
    pub provider: Arc<Provider>,
    /// `None` for a built-in model, which the gateway answers itself.
    pub dialect: Option<Dialect>,
    /// All that precedes the dialect's own path, with no slash at the end.
    pub base_url: String,
    /// Who can read the state that this model's turns carry: its provider, or on a host of many vendors only itself.
    pub issuer: Text,
    pub limits: Limits,
    pub price: Option<Price>,
    pub capabilities: Capabilities,
    pub quirks: Quirks,
    /// The same model in its host's other dialects.
    pub variants: Vec<Model>,
}

/// A host that the gateway can call.
#[derive(Clone, Debug)]
pub struct Provider {
    /// Its name in the config and in model ids.
    pub id: String,
    /// Its name for people.
    pub title: String,
    pub auth: Auth,
    pub overrides: Overrides,
}

/// What a provider's table in the config sets in place of `[limits]`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overrides {
    pub connect_timeout_ms: Option<NonZeroU64>,
    pub first_byte_timeout_ms: Option<NonZeroU64>,
    pub silence_timeout_ms: Option<NonZeroU64>,
    pub retries: Option<u32>,
}

/// How a provider learns who is calling. It names where a secret is, and never holds one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Auth {
    None,
    /// The value of an environment variable, after the prefix, in the header. Several variables are a pool.
    Header {
        name: String,
        prefix: String,
        variables: Vec<String>,
    },
    AwsSigV4 {
        region: String,
    },
    GoogleOAuth,
    AzureEntra,
}

impl Auth {
    pub fn variables(&self) -> &[String] {
        if let Self::Header { variables, .. } = self { variables } else { &[] }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    Low,
    #[default]
    Medium,
    High,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "ModelLimits")]
pub struct Limits {
    pub context_tokens: Option<u32>,
    pub output_tokens: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Capabilities {
    /// A config may also say `"emulated"`, which reads back as true.
    #[serde(deserialize_with = "tool_use")]
    pub tool_use: bool,
    /// The provider itself can hold the answer to a schema. Elsewhere the gateway emulates it.
    pub structured_output: bool,
    pub reasoning: bool,
    /// The kinds of file that it reads as they are.
    pub media_types: Vec<String>,
}

/// The value of `capabilities.toolUse` that gives a model tools through its prompt.
pub(super) const EMULATED: &str = "emulated";

fn tool_use<'de, D: serde::Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    let value = serde_json::Value::deserialize(input)?;
    let usable = value.as_bool().or((value == EMULATED).then_some(true));
    usable.ok_or_else(|| serde::de::Error::custom(r#"expected true, false or "emulated""#))
}
