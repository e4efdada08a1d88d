//! A stored secret, which can be written but never read back.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Always reads back as `null`. Written as `null`, it keeps the stored value.
#[derive(Clone, Debug, Default, JsonSchema)]
#[schemars(inline, with = "Option<String>")]
pub struct Secret {
    pub value: Option<SecretString>,
    /// The origins that the tool's URLs named when the value was given. To reach any other, it must be given again.
    pub origins: BTreeSet<String>,
}

impl Secret {
    pub fn new(value: &str) -> Self {
        Self { value: Some(value.into()), origins: BTreeSet::new() }
    }

    pub fn expose(&self) -> Option<&str> {
        self.value.as_ref().map(ExposeSecret::expose_secret)
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose() && self.origins == other.origins
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_none()
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        // serde's own message would quote the value.
        let value =
            Option::<String>::deserialize(input).map_err(|_| serde::de::Error::custom("expected a string or null"))?;
        Ok(value.map_or_else(Self::default, |value| Self::new(value.trim())))
    }
}

/// False for the ordinary headers and query keys that people store beside their credentials. Their values, such as a
/// version's date, turn up in real data, which masking would damage.
pub(super) fn may_be_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace('_', "-");
    let is_ordinary = matches!(&*name, "accept" | "cache-control" | "prefer" | "user-agent" | "version")
        || ["accept-", "content-"].iter().any(|start| name.starts_with(start))
        || ["-version", "-beta"].iter().any(|end| name.ends_with(end));
    !is_ordinary
}
