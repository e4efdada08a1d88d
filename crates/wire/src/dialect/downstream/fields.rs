//! Reads objects whose fields are only partly known, in one pass and without buffering the known ones.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::marker::PhantomData;

use bytes::Bytes;
use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::json::{self, Json};
use crate::{Error, Reason};

const MAX_UNKNOWN_FIELDS: usize = 128;
/// An item takes many times more memory than its shortest spelling, so a list is cut short before it is counted.
pub(super) const MAX_ITEMS: usize = 1 << 18;

pub(crate) type Rest = Vec<(String, Json)>;

/// A struct, and the fields that it has no place for. Those that say nothing, such as `null` or `[]`, are left out.
pub(crate) struct Open<T>(pub T, pub Rest);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Open<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Opener(PhantomData))
    }
}

struct Opener<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Opener<T> {
    type Value = Open<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Open<T>, A::Error> {
        let mut rest = Vec::new();
        let known = T::deserialize(Sieve { map, known: &[], rest: &mut rest })?;
        Ok(Open(known, rest))
    }
}

/// A map that shows a struct only the keys that it asked for.
struct Sieve<'a, A> {
    map: A,
    known: &'static [&'static str],
    rest: &'a mut Rest,
}

impl<'de, A: MapAccess<'de>> Deserializer<'de> for Sieve<'_, A> {
    type Error = A::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        visitor.visit_map(Self { known, ..self })
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, A::Error> {
        MapAccessDeserializer::new(self.map).deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Sieve<'_, A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        while let Some(Key(key)) = self.map.next_key()? {
            if self.known.contains(&&*key) {
                return seed.deserialize(StrDeserializer::new(&key)).map(Some);
            }
            let value: Json = self.map.next_value()?;
            if !matches!(value.as_str(), "null" | "false" | "[]") {
                self.rest.push((key.into_owned(), value));
            }
            if self.rest.len() > MAX_UNKNOWN_FIELDS {
                return Err(de::Error::custom(format_args!("it has more than {MAX_UNKNOWN_FIELDS} unknown fields")));
            }
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.map.next_value_seed(seed)
    }
}

/// An array of bounded length.
pub(crate) struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> List<T> {
    /// Takes each item in turn, with its position, and names its place in any error.
    pub fn each_at(self, name: &str, mut take: impl FnMut(usize, T) -> Result<(), Error>) -> Result<(), Error> {
        let mut items = self.0.into_iter().enumerate();
        items.try_for_each(|(at, item)| take(at, item).map_err(|error| within(format_args!("{name}[{at}]"), error)))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_seq(Self::default())
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            if self.0.len() == MAX_ITEMS {
                return Err(de::Error::custom(format_args!("it has more than {MAX_ITEMS} items")));
            }
            self.0.push(item);
        }
        Ok(self)
    }
}

/// The items of one of a request's lists, as they were written. Few are needed so, and only those cost this second reading.
pub(crate) struct Originals {
    body: Bytes,
    max_nesting: usize,
    read: fn(Bytes, usize) -> Result<Vec<Json>, Error>,
    items: Vec<Json>,
}

impl Originals {
    pub fn of_tools(body: Bytes, max_nesting: usize) -> Self {
        #[derive(Deserialize)]
        struct Body {
            tools: Vec<Json>,
        }
        let read = |body, max_nesting| Ok(json::parse_request::<Body>(body, max_nesting)?.tools);
        Self { body, max_nesting, read, items: Vec::new() }
    }

    pub fn of_input(body: Bytes, max_nesting: usize) -> Self {
        #[derive(Deserialize)]
        struct Body {
            input: Vec<Json>,
        }
        let read = |body, max_nesting| Ok(json::parse_request::<Body>(body, max_nesting)?.input);
        Self { body, max_nesting, read, items: Vec::new() }
    }

    pub fn at(&mut self, position: usize) -> Result<Json, Error> {
        if self.items.is_empty() {
            self.items = (self.read)(self.body.clone(), self.max_nesting)?;
        }
        required("", self.items.get(position).cloned())
    }
}

/// Parses a field that was kept as it came. `name` is empty for an item of a list.
pub(crate) fn read<T: DeserializeOwned>(name: &str, json: &Json) -> Result<T, Error> {
    json.parse().map_err(|cause| {
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json.as_str()));
        let path = tracked.err().map(|tracked| tracked.path().to_string()).filter(|path| path != ".");
        let cause = cause.to_string();
        // The line and column count from the field, not from the body.
        let error = Error::invalid(path.unwrap_or_default(), cause.rsplit_once(" at line ").map_or(&*cause, |it| it.0));
        if name.is_empty() { error } else { within(name, error) }
    })
}

pub(crate) fn required<T>(name: &str, value: Option<T>) -> Result<T, Error> {
    value.ok_or_else(|| Error::invalid(name, "it is required"))
}

/// Puts the field that an error names inside `outer`.
pub(crate) fn within(outer: impl Display, mut error: Error) -> Error {
    if let Some(inner) = error.message.strip_prefix('`').filter(|_| error.reason == Reason::InvalidRequest) {
        error.message = format!("`{outer}{}{inner}", if inner.starts_with(['[', '`']) { "" } else { "." });
    }
    error
}
