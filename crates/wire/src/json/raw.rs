//! A JSON value that stays as it was written.

use std::fmt;

use bytestring::ByteString;
use schemars::JsonSchema;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::text::unquoted;
use super::writer::{self, Encode, Object};
use super::{Text, screen, verbatim};

/// Valid JSON with its key order and number spellings intact, on one line. Cloning it copies nothing.
#[derive(Clone, PartialEq, Eq, Hash, JsonSchema)]
#[schemars(inline, description = "")]
pub struct Json(#[schemars(with = "Value")] ByteString);

impl Json {
    pub const EMPTY_OBJECT: Self = Self(ByteString::from_static("{}"));

    pub fn object(fields: impl FnOnce(&mut Object<'_>)) -> Self {
        Self::written(|out| writer::object(out, fields))
    }

    pub fn of(value: impl Encode) -> Self {
        Self::written(|out| value.encode(out))
    }

    /// `write` must write one JSON value, on one line.
    pub fn written(write: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut out = Vec::with_capacity(128);
        write(&mut out);
        ByteString::try_from(out).map_or(Self::EMPTY_OBJECT, Self)
    }

    pub(crate) const fn from_static(json: &'static str) -> Self {
        Self(ByteString::from_static(json))
    }

    /// A whole document that a parser has accepted.
    pub(crate) fn already_parsed(document: &ByteString) -> Self {
        Self::on_one_line(document.slice_ref(document.trim()))
    }

    /// The JSON that a string holds, such as a call's arguments.
    pub fn inside(text: &Text) -> serde_json::Result<Self> {
        let buffer = screen::mended(text.decode().into_owned().into());
        // `RawValue` also refuses the one key that would make a `Value` of this say something else.
        let value = serde_json::from_str::<&RawValue>(&buffer)?.get();
        Self::screened(if value.len() == buffer.len() { buffer } else { buffer.slice_ref(value) })
    }

    fn screened<E: de::Error>(json: ByteString) -> Result<Self, E> {
        if !json.starts_with(['{', '[']) {
            return Ok(Self(json));
        }
        let limit = super::max_nesting();
        if screen::reaches_depth(&json, limit) {
            return Err(E::custom(format_args!("JSON may nest at most {limit} levels deep")));
        }
        Ok(Self::on_one_line(json))
    }

    /// A line break would end a server-sent event. In valid JSON it is only ever white space between tokens.
    fn on_one_line(json: ByteString) -> Self {
        if memchr::memchr2(b'\n', b'\r', json.as_bytes()).is_none() {
            return Self(json);
        }
        let lines = json.split(['\n', '\r']).map(|line| line.trim_start_matches([' ', '\t']));
        Self(lines.collect::<String>().into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_object(&self) -> bool {
        self.0.starts_with('{')
    }

    pub fn is_array(&self) -> bool {
        self.0.starts_with('[')
    }

    /// The value, if it is a string.
    pub fn as_text(&self) -> Option<Text> {
        unquoted(&self.0).map(|escaped| Text(self.0.slice_ref(escaped)))
    }

    /// The value written out inside a string.
    pub fn stringify(&self) -> Text {
        self.as_str().into()
    }

    pub fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        super::parse(&self.0)
    }
}

impl From<&Value> for Json {
    fn from(value: &Value) -> Self {
        Self(value.to_string().into())
    }
}

impl From<Text> for Json {
    fn from(text: Text) -> Self {
        Self(text.literal().into())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Encode for Json {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.0.as_bytes());
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        verbatim::put(&self.0, out)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::screened(verbatim::share(verbatim::take(input)?))
    }
}

/// A field that is either a string or something richer, as `content` is in most dialects.
#[derive(Clone, Debug)]
pub enum TextOr<T> {
    Text(Text),
    Other(T),
}

impl TextOr<Json> {
    /// A call's arguments, which some write as an object and not inside a string.
    pub fn into_text(self) -> Text {
        match self {
            Self::Text(text) => text,
            Self::Other(json) => json.stringify(),
        }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let json = verbatim::take(input)?;
        match unquoted(json) {
            Some(escaped) => Ok(Self::Text(Text(verbatim::share(escaped)))),
            None => serde_json::from_str(json).map(Self::Other).map_err(de::Error::custom),
        }
    }
}
