//! What goes into a statement and comes out of it.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use toolgate_wire::Error;

use super::damaged;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Value<'a> {
    Null,
    Integer(i64),
    Bytes(Cow<'a, [u8]>),
}

impl From<i64> for Value<'_> {
    fn from(integer: i64) -> Self {
        Self::Integer(integer)
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Value<'a> {
    fn from(bytes: &'a T) -> Self {
        Self::Bytes(bytes.as_ref().into())
    }
}

impl<T: Into<Self>> From<Option<T>> for Value<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

#[derive(Debug)]
pub(crate) struct Row(pub Vec<Value<'static>>);

impl Row {
    /// Null, as in a sum over no rows, reads as 0.
    pub fn integer(&self, column: usize) -> i64 {
        if let Value::Integer(integer) = self.0[column] { integer } else { 0 }
    }

    pub fn bytes(&self, column: usize) -> Option<&[u8]> {
        if let Value::Bytes(bytes) = &self.0[column] { Some(bytes) } else { None }
    }

    pub fn text(&self, column: usize) -> Option<String> {
        self.bytes(column).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    pub fn json<T: DeserializeOwned>(&self, column: usize) -> Result<Option<T>, Error> {
        self.bytes(column).map(from_json).transpose()
    }
}

pub(crate) fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(json).map_err(damaged)
}

/// The parameters of a statement whose conditions depend on a filter.
#[derive(Clone, Default)]
pub(crate) struct Bindings<'a>(pub Vec<Value<'a>>);

impl<'a> Bindings<'a> {
    /// Returns the placeholder that stands for `value`.
    pub fn bind(&mut self, value: impl Into<Value<'a>>) -> String {
        self.0.push(value.into());
        format!("?{}", self.0.len())
    }
}

/// `?1, ?2` and so on.
pub(crate) fn placeholders(count: usize) -> String {
    (1..=count).map(|place| format!("?{place}")).collect::<Vec<_>>().join(", ")
}
