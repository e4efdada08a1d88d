//! A JSON string that stays escaped.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};

use bytes::{Buf, Bytes};
use bytestring::ByteString;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::writer::{Encode, is_plain};
use super::{screen, verbatim};

/// A string, held as it stands between the quotes of its JSON literal. Cloning it copies nothing.
#[derive(Clone, Default, JsonSchema)]
#[schemars(inline, description = "")]
pub struct Text(#[schemars(with = "String")] pub(super) ByteString);

impl Text {
    pub const EMPTY: Self = Self(ByteString::new());

    /// Two such runs joined are the two strings joined.
    pub fn escaped(&self) -> &str {
        &self.0
    }

    pub(super) fn literal(&self) -> String {
        ["\"", &self.0, "\""].concat()
    }

    /// The string itself. Half a surrogate pair becomes U+FFFD.
    pub fn decode(&self) -> Cow<'_, str> {
        match memchr::memchr(b'\\', self.0.as_bytes()) {
            Some(_) => Cow::Owned(unescape(&self.0)),
            None => Cow::Borrowed(&self.0),
        }
    }

    /// With U+FFFD for any half of a surrogate pair, which no provider takes.
    pub(crate) fn mended(self) -> Self {
        Self(screen::mended(self.0))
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

    /// What follows `start`, if this begins with it.
    pub(crate) fn after(&self, start: &Self) -> Option<Self> {
        self.decode().strip_prefix(&*start.decode()).map(Self::from)
    }

    /// What precedes and what follows the first comma, which is never part of an escape.
    pub(crate) fn split_at_comma(&self) -> Option<(Self, Self)> {
        let (before, after) = self.0.split_once(',')?;
        Some((Self(self.0.slice_ref(before)), Self(self.0.slice_ref(after))))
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

/// What a JSON value has between its quotes, if it is a string.
pub(super) fn unquoted(json: &str) -> Option<&str> {
    json.strip_prefix('"')?.strip_suffix('"')
}

/// `serde_json` would refuse half a surrogate pair, and needs the quotes, a buffer of its own and a second copy.
fn unescape(mut rest: &str) -> String {
    let mut plain = String::with_capacity(rest.len());
    while let Some(at) = memchr::memchr(b'\\', rest.as_bytes()) {
        plain.push_str(&rest[..at]);
        rest = &rest[at..];
        let letter = rest.as_bytes()[1];
        if letter == b'u' {
            let units = std::iter::from_fn(|| {
                let (digits, after) = rest.strip_prefix(r"\u")?.split_at(4);
                rest = after;
                u16::from_str_radix(digits, 16).ok()
            });
            plain.extend(char::decode_utf16(units).map(|unit| unit.unwrap_or(char::REPLACEMENT_CHARACTER)));
            continue;
        }
        plain.push(match letter {
            b'n' => '\n',
            b't' => '\t',
            b'r' => '\r',
            b'b' => '\u{8}',
            b'f' => '\u{c}',
            itself => itself.into(),
        });
        rest = &rest[2..];
    }
    plain + rest
}

/// Builds a [`Text`] from fragments without decoding them.
#[derive(Clone, Debug, Default)]
pub struct TextBuf(String);

impl TextBuf {
    pub fn push(&mut self, text: &Text) -> &mut Self {
        self.0.push_str(text.escaped());
        self
    }

    pub fn push_str(&mut self, plain: &str) -> &mut Self {
        self.push(&plain.into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn finish(self) -> Text {
        Text(self.0.into())
    }
}

impl From<&str> for Text {
    fn from(plain: &str) -> Self {
        let mut literal = Vec::with_capacity(plain.len() + plain.len() / 4 + 2);
        plain.encode(&mut literal);
        literal.pop();
        let mut escaped = Bytes::from(literal);
        escaped.advance(1);
        ByteString::try_from(escaped).map_or(Self::EMPTY, Self)
    }
}

impl From<String> for Text {
    fn from(plain: String) -> Self {
        if is_plain(&plain) { Self(plain.into()) } else { plain.as_str().into() }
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
        f.write_str(&self.literal())
    }
}

impl Encode for Text {
    fn encode(&self, out: &mut Vec<u8>) {
        out.reserve(self.0.len() + 2);
        out.push(b'"');
        out.extend_from_slice(self.0.as_bytes());
        out.push(b'"');
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        // Passing the literal through saves decoding it only to escape it again.
        verbatim::put(&screen::mended(self.literal().into()), out)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let escaped = unquoted(verbatim::take(input)?).ok_or_else(|| de::Error::custom("expected a string"))?;
        Ok(Self(verbatim::share(escaped)))
    }
}
