//! Each schema is adapted once for each set of rules.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use quick_cache::sync::Cache;
use quick_cache::{Equivalent, Weighter};

use super::tree::MAX_BYTES;
use super::{Adapted, SchemaError, SchemaRules};
use crate::json::{self, Json};

const CAPACITY_BYTES: u64 = 32 << 20;
const EXPECTED_ENTRIES: usize = 4096;
/// What an entry costs beside its texts.
const ENTRY_BYTES: usize = 512;

static CACHE: LazyLock<Cache<Key, Cached, Bytes>> =
    LazyLock::new(|| Cache::with_weighter(EXPECTED_ENTRIES, CAPACITY_BYTES, Bytes));

/// A refusal is kept too, since it can cost the most to reach.
type Cached = Result<Option<Arc<Adapted>>, SchemaError>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Purpose {
    Tool { strict: bool },
    Output,
}

/// `adapt` is given a copy of the schema, so that nothing that is kept holds on to the request's buffer.
pub(super) fn adapted(
    schema: &Json,
    purpose: Purpose,
    rules: &SchemaRules,
    adapt: impl FnOnce(&Json) -> Result<Option<Adapted>, SchemaError>,
) -> Cached {
    if schema.as_str().len() > MAX_BYTES {
        return Err(SchemaError::TooLarge);
    }
    if let Some(known) = CACHE.get(&Wanted(schema.as_str(), purpose, rules)) {
        return known;
    }
    let copy: Json =
        json::parse(&schema.as_str().into()).map_err(|error| SchemaError::Unreadable(error.to_string()))?;
    let outcome = adapt(&copy).map(|adapted| adapted.map(Arc::new));
    CACHE.insert(Key(copy, purpose, *rules), outcome.clone());
    outcome
}

#[derive(PartialEq, Eq)]
struct Key(Json, Purpose, SchemaRules);

#[derive(PartialEq, Hash)]
struct Wanted<'a>(&'a str, Purpose, &'a SchemaRules);

impl Key {
    fn borrowed(&self) -> Wanted<'_> {
        Wanted(self.0.as_str(), self.1, &self.2)
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.borrowed().hash(state);
    }
}

impl Equivalent<Key> for Wanted<'_> {
    fn equivalent(&self, key: &Key) -> bool {
        *self == key.borrowed()
    }
}

#[derive(Clone)]
struct Bytes;

impl Weighter<Key, Cached> for Bytes {
    fn weight(&self, key: &Key, outcome: &Cached) -> u64 {
        let kept = outcome.iter().flatten().map(|adapted| {
            adapted.json.as_str().len() + adapted.lost.iter().map(String::len).sum::<usize>() + adapted.renames.bytes()
        });
        (ENTRY_BYTES + key.0.as_str().len() + kept.sum::<usize>()) as u64
    }
}
