//! A file on a user's message or in a tool's result.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::{Text, null_as_default};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Document {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub media_type: Option<String>,
    pub source: Source,
    #[serde(default, deserialize_with = "null_as_default")]
    pub processing: Processing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "NativeSource", into = "NativeSource")]
pub enum Source {
    Base64(Text),
    Text(Text),
    Url(String),
    /// All that a run's record keeps of a file.
    Digest {
        size: u64,
        sha256: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Processing {
    /// As it is, or not at all.
    None,
    /// As it is where the model reads it, else converted.
    #[default]
    Auto,
    /// Always through the named processor.
    Directed { processor: String },
}

impl Document {
    /// How messages to the model and to the caller refer to it.
    pub fn label(&self) -> &str {
        self.name.as_deref().filter(|name| !name.trim().is_empty()).unwrap_or("attachment")
    }
}

/// Where a file's bytes are. `type` says which of the other fields it has.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct NativeSource {
    #[serde(rename = "type")]
    kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sha256: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Kind {
    Base64,
    Text,
    Url,
    Digest,
}

impl TryFrom<NativeSource> for Source {
    type Error = &'static str;

    fn try_from(NativeSource { kind, data, text, url, size, sha256 }: NativeSource) -> Result<Self, Self::Error> {
        match (kind, data, text, url, size.zip(sha256)) {
            (Kind::Base64, Some(data), None, None, None) => Ok(Self::Base64(data)),
            (Kind::Text, None, Some(text), None, None) => Ok(Self::Text(text)),
            (Kind::Url, None, None, Some(url), None) => Ok(Self::Url(url)),
            (Kind::Digest, None, None, None, Some((size, sha256))) => Ok(Self::Digest { size, sha256 }),
            _ => Err("a `base64` source has only `data`, a `text` source only `text`, and a `url` source only `url`"),
        }
    }
}

impl From<Source> for NativeSource {
    fn from(source: Source) -> Self {
        let new = |kind| Self { kind, data: None, text: None, url: None, size: None, sha256: None };
        match source {
            Source::Base64(data) => Self { data: Some(data), ..new(Kind::Base64) },
            Source::Text(text) => Self { text: Some(text), ..new(Kind::Text) },
            Source::Url(url) => Self { url: Some(url), ..new(Kind::Url) },
            Source::Digest { size, sha256 } => Self { size: Some(size), sha256: Some(sha256), ..new(Kind::Digest) },
        }
    }
}
