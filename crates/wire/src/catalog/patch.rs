//! Some of a struct's fields, checked as they are read.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, DeserializeOwned, DeserializeSeed, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

/// The fields of a `T` that a config states. Each key and value is checked as it is read, so that an error has its line.
#[derive(Clone, Debug, Default)]
pub struct Patch<T> {
    pub(super) fields: Map<String, Value>,
    of: PhantomData<T>,
}

/// Lays `fields` over `base`. Tables are merged, and anything else is replaced.
pub(super) fn merge(base: &mut Map<String, Value>, fields: &Map<String, Value>) {
    for (key, value) in fields {
        match (base.get_mut(key), value) {
            (Some(Value::Object(base)), Value::Object(fields)) => merge(base, fields),
            (Some(base), _) => base.clone_from(value),
            (None, _) => _ = base.insert(key.clone(), value.clone()),
        }
    }
}

impl<'de, T: Default + Serialize + DeserializeOwned> Deserialize<'de> for Patch<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let shape = serde_json::to_value(T::default()).map_err(de::Error::custom)?;
        let check = |value: Value| T::deserialize(value).map(drop);
        Ok(Self { fields: input.deserialize_map(Field { shape: &shape, check: &check })?, of: PhantomData })
    }
}

/// One place in the struct: what its default holds there, and how to try a value there.
struct Field<'a> {
    shape: &'a Value,
    check: &'a dyn Fn(Value) -> serde_json::Result<()>,
}

impl<'de> DeserializeSeed<'de> for Field<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        if self.shape.is_object() {
            return input.deserialize_map(self).map(Value::Object);
        }
        let value = Value::deserialize(input)?;
        (self.check)(value.clone()).map_err(de::Error::custom)?;
        Ok(value)
    }
}

impl<'de> Visitor<'de> for Field<'_> {
    type Value = Map<String, Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<Self::Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = table.next_key_seed(Key(&self))? {
            let check = |value: Value| (self.check)(json!({ &key: value }));
            let value = table.next_value_seed(Field { shape: &self.shape[&key], check: &check })?;
            fields.insert(key, value);
        }
        Ok(fields)
    }
}

/// A key of that table.
struct Key<'a>(&'a Field<'a>);

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<String, D::Error> {
        let key = String::deserialize(input)?;
        (self.0.check)(json!({ &key: self.0.shape[&key] })).map_err(de::Error::custom)?;
        Ok(key)
    }
}
