//! A JSON string that stays escaped.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};

use bytestring::ByteString;
use schemars::JsonSchema;
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::screen;
use super::writer::Encode;

/// A string, held as its JSON literal with the quotes. Cloning it copies nothing.
#[derive(Clone, JsonSchema)]
#[schemars(inline, description = "")]
pub struct Text(#[schemars(with = "String")] pub(super) ByteString);

impl Text {
    pub const EMPTY: Self = Self(ByteString::from_static("\"\""));

    /// The characters between the quotes. Two such runs joined are the two strings joined.
    pub fn escaped(&self) -> &str {
        &self.0[1..self.0.len() - 1]
    }

    /// The string itself. Half a surrogate pair becomes U+FFFD.
    pub fn decode(&self) -> Cow<'_, str> {
        let escaped = self.escaped();
        if memchr::memchr(b'\\', escaped.as_bytes()).is_none() {
            return Cow::Borrowed(escaped);
        }
        Cow::Owned(serde_json::Deserializer::from_str(&self.0).deserialize_bytes(Lossy).unwrap_or_default())
    }

    pub fn is_empty(&self) -> bool {
        self.escaped().is_empty()
    }

    /// Empty or only white space, which most providers refuse.
    pub fn is_blank(&self) -> bool {
        let mut rest = self.escaped().trim_start();
        while let Some(after) = [r"\n", r"\t", r"\r"].iter().find_map(|escape| rest.strip_prefix(escape)) {
            rest = after.trim_start();
        }
        rest.is_empty() || ((rest.starts_with(r"\u") || rest.starts_with(r"\f")) && self.decode().trim().is_empty())
    }

    /// What precedes and what follows the first comma, which is never part of an escape.
    pub(crate) fn split_at_comma(&self) -> Option<(Self, Self)> {
        let (before, after) = self.0.split_once(',')?;
        Some((Self([before, "\""].concat().into()), Self(["\"", after].concat().into())))
    }

    pub fn join<'a>(texts: impl IntoIterator<Item = &'a Self>, separator: &str) -> Self {
        let mut texts = texts.into_iter().peekable();
        let Some(first) = texts.next() else { return Self::EMPTY };
        if texts.peek().is_none() {
            return first.clone();
        }
        let (mut joined, separator) = (TextBuf::default(), Self::from(separator));
        joined.push(first);
        texts.for_each(|text| _ = joined.push(&separator).push(text));
        joined.finish()
    }
}

struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes).into_owned(), str::to_owned))
    }
}

/// Builds a [`Text`] from fragments without decoding them.
#[derive(Clone, Debug)]
pub struct TextBuf(String);

impl Default for TextBuf {
    fn default() -> Self {
        Self(String::from('"'))
    }
}

impl TextBuf {
    pub fn push(&mut self, text: &Text) -> &mut Self {
        self.0.push_str(text.escaped());
        self
    }

    pub fn push_str(&mut self, plain: &str) -> &mut Self {
        self.push(&plain.into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.len() == 1
    }

    pub fn finish(mut self) -> Text {
        self.0.push('"');
        Text(self.0.into())
    }
}

impl Default for Text {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl From<&str> for Text {
    fn from(plain: &str) -> Self {
        let mut literal = Vec::with_capacity(plain.len() + 2);
        plain.encode(&mut literal);
        ByteString::try_from(literal).map_or(Self::EMPTY, Self)
    }
}

impl From<String> for Text {
    fn from(plain: String) -> Self {
        plain.as_str().into()
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 || self.decode() == other.decode()
    }
}

impl Eq for Text {}

impl PartialEq<&str> for Text {
    fn eq(&self, other: &&str) -> bool {
        self.decode() == *other
    }
}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.decode().hash(state);
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.decode())
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Encode for Text {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.0.as_bytes());
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        // Passing the literal through saves decoding it only to escape it again.
        match serde_json::from_str::<&RawValue>(&self.0) {
            Ok(literal) if screen::lone_surrogates(self.0.as_bytes()).is_empty() => literal.serialize(out),
            _ => out.serialize_str(&self.decode()),
        }
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let literal = <&RawValue>::deserialize(input)?.get();
        if literal.starts_with('"') {
            Ok(Self(super::share(literal)))
        } else {
            Err(de::Error::custom("expected a string"))
        }
    }
}
