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

/// Reading a column as a type that it does not have is an error. Only the `optional_` methods accept null.
#[derive(Debug)]
pub(crate) struct Row(pub Vec<Value<'static>>);

impl Row {
    pub fn optional_integer(&self, column: usize) -> Result<Option<i64>, Error> {
        match self.0[column] {
            Value::Null => Ok(None),
            Value::Integer(integer) => Ok(Some(integer)),
            Value::Bytes(_) => Err(wrong_type("bytes", "an integer")),
        }
    }

    pub fn optional_bytes(&self, column: usize) -> Result<Option<&[u8]>, Error> {
        match &self.0[column] {
            Value::Null => Ok(None),
            Value::Bytes(bytes) => Ok(Some(bytes)),
            Value::Integer(_) => Err(wrong_type("an integer", "bytes")),
        }
    }

    pub fn optional_text(&self, column: usize) -> Result<Option<String>, Error> {
        self.optional_bytes(column)?.map(utf8).transpose()
    }

    pub fn optional_json<T: DeserializeOwned>(&self, column: usize) -> Result<Option<T>, Error> {
        self.optional_bytes(column)?.map(from_json).transpose()
    }

    pub fn integer(&self, column: usize) -> Result<i64, Error> {
        self.optional_integer(column)?.ok_or_else(|| wrong_type("null", "an integer"))
    }

    /// SQL's sum over no rows is null, which reads as 0.
    pub fn sum(&self, column: usize) -> Result<i64, Error> {
        Ok(self.optional_integer(column)?.unwrap_or(0))
    }

    pub fn bytes(&self, column: usize) -> Result<&[u8], Error> {
        self.optional_bytes(column)?.ok_or_else(|| wrong_type("null", "bytes"))
    }

    pub fn text(&self, column: usize) -> Result<String, Error> {
        utf8(self.bytes(column)?)
    }

    pub fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T, Error> {
        from_json(self.bytes(column)?)
    }

    /// The size of its bytes columns together.
    pub fn size(&self) -> usize {
        self.0.iter().map(|value| if let Value::Bytes(bytes) = value { bytes.len() } else { 0 }).sum()
    }
}

pub(super) fn wrong_type(found: &str, expected: &str) -> Error {
    damaged(format_args!("a column holds {found} where {expected} should be"))
}

fn utf8(bytes: &[u8]) -> Result<String, Error> {
    str::from_utf8(bytes).map(str::to_owned).map_err(damaged)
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
