//! Stores a list of messages or tools whole. Their own JSON is the native API's, which has no place for a cache mark.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::json::Text;
use crate::{CacheMark, Message, Tool};

pub trait Stored: Serialize + DeserializeOwned {
    /// What the item's own JSON leaves out.
    type Rest: Serialize + DeserializeOwned;

    fn rest(&self) -> Self::Rest;
    fn with_rest(self, rest: Self::Rest) -> Self;
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Marks {
    #[serde(skip_serializing_if = "Option::is_none")]
    cache: Option<CacheMark>,
    #[serde(skip_serializing_if = "Option::is_none")]
    item: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    found_by: Option<Text>,
}

impl Stored for Message {
    type Rest = Marks;

    fn rest(&self) -> Marks {
        Marks { cache: self.cache, item: self.item, found_by: None }
    }

    fn with_rest(self, Marks { cache, item, .. }: Marks) -> Self {
        Self { cache, item, ..self }
    }
}

impl Stored for Tool {
    type Rest = Marks;

    fn rest(&self) -> Marks {
        Marks { cache: self.cache, item: None, found_by: self.found_by.clone() }
    }

    fn with_rest(self, Marks { cache, found_by, .. }: Marks) -> Self {
        Self { cache, found_by, ..self }
    }
}

pub fn serialize<T: Stored, S: Serializer>(items: &[T], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(items.iter().map(|item| (item, item.rest())))
}

pub fn deserialize<'de, T: Stored, D: Deserializer<'de>>(input: D) -> Result<Vec<T>, D::Error> {
    let pairs = Vec::<(T, T::Rest)>::deserialize(input)?;
    Ok(pairs.into_iter().map(|(item, rest)| item.with_rest(rest)).collect())
}
