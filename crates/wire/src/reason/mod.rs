//! The stable names of errors, warnings and failed calls.

mod error;
mod failure;
#[cfg(test)]
mod manual;
mod warning;

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use self::error::Reason;
pub use self::failure::FailureReason;
pub use self::warning::WarningReason;

/// A reason that was read from outside. A caller or a newer gateway may have written one that this build lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OpenEnum<T> {
    Known(T),
    Other(Box<str>),
}

impl<T: FromStr> OpenEnum<T> {
    pub fn parse(name: &str) -> Self {
        name.parse().map_or_else(|_| Self::Other(name.into()), Self::Known)
    }
}

impl<T> From<T> for OpenEnum<T> {
    fn from(known: T) -> Self {
        Self::Known(known)
    }
}

impl<T: PartialEq> PartialEq<T> for OpenEnum<T> {
    fn eq(&self, other: &T) -> bool {
        matches!(self, Self::Known(known) if known == other)
    }
}

impl<T: Copy + Into<&'static str>> Deref for OpenEnum<T> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Known(known) => (*known).into(),
            Self::Other(name) => name,
        }
    }
}

impl<T: Copy + Into<&'static str>> fmt::Display for OpenEnum<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self)
    }
}

impl<T: Copy + Into<&'static str>> Serialize for OpenEnum<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self)
    }
}

impl<'de, T: FromStr> Deserialize<'de> for OpenEnum<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input).map(|name| Self::parse(&name))
    }
}

impl<T> JsonSchema for OpenEnum<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        String::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}
