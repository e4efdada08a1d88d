//! Names a list's prefixes by their content, without writing the list out.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use toolgate_wire::json::{Json, Text};
use toolgate_wire::{Message, Part, Tool};
use xxhash_rust::xxh3::xxh3_128_with_secret;

/// Less than this takes less room than a row of its own.
const MIN_SHARED_BYTES: usize = 256;
const MAX_COPIED_FIELD_BYTES: usize = 48;

/// A hash of the gateway key, and of a list from its start to the chunk's end.
pub type ChunkId = [u8; 16];

/// Random, and one for each database. The hash is not cryptographic, so without this a caller could compute collisions.
pub type HashSecret = [u8; 192];

type WriteItems = dyn Fn(Range<usize>, &mut Vec<u8>) + Send + Sync;

#[derive(Clone, Debug)]
pub enum Content {
    Inline(String),
    Shared(Chain),
}

/// A list that is not empty.
#[derive(Clone)]
pub struct Chain {
    /// For each item, the id of the prefix that ends with it.
    pub ids: Arc<[ChunkId]>,
    /// About how much memory it keeps alive.
    pub bytes: usize,
    write: Arc<WriteItems>,
}

impl Chain {
    pub(super) fn new(
        ids: impl Into<Arc<[ChunkId]>>,
        bytes: usize,
        write: impl Fn(Range<usize>, &mut Vec<u8>) + Send + Sync + 'static,
    ) -> Self {
        Self { ids: ids.into(), bytes, write: Arc::new(write) }
    }

    /// The id of the whole list.
    pub fn id(&self) -> ChunkId {
        self.ids.last().copied().unwrap_or_default()
    }

    pub fn body(&self, items: Range<usize>) -> Vec<u8> {
        let mut body = Vec::new();
        (self.write)(items, &mut body);
        body
    }
}

impl fmt::Debug for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Chain({} items)", self.ids.len())
    }
}

pub(super) fn write_lines<T: Serialize>(values: impl IntoIterator<Item = T>, out: &mut Vec<u8>) {
    for value in values {
        // Writing these types to memory cannot fail.
        _ = serde_json::to_writer(&mut *out, &value);
        out.push(b'\n');
    }
}

/// Hashes for one gateway key. Another key's content never gets the same id.
#[derive(Clone)]
pub(super) struct Hasher {
    secret: Arc<HashSecret>,
    root: ChunkId,
    /// The fields of the item that is being hashed. A long one stands here as its hash.
    fields: Vec<u8>,
}

impl Hasher {
    pub fn new(secret: Arc<HashSecret>, key_id: &str) -> Self {
        let root = xxh3_128_with_secret(key_id.as_bytes(), &*secret).to_le_bytes();
        Self { secret, root, fields: Vec::with_capacity(256) }
    }

    pub fn field(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        if bytes.len() <= MAX_COPIED_FIELD_BYTES {
            self.fields.push(bytes.len() as u8);
            self.fields.extend_from_slice(bytes);
        } else {
            self.fields.push(u8::MAX);
            self.fields.extend_from_slice(&xxh3_128_with_secret(bytes, &*self.secret).to_le_bytes());
        }
        self
    }

    fn optional(&mut self, field: Option<&str>) -> &mut Self {
        self.fields.push(field.is_some().into());
        self.field(field.unwrap_or_default())
    }

    /// Ends an item. Returns the id of the list that has it after the items of `before`.
    pub fn link(&mut self, before: Option<&ChunkId>) -> ChunkId {
        self.fields.extend_from_slice(before.unwrap_or(&self.root));
        let id = xxh3_128_with_secret(&self.fields, &*self.secret).to_le_bytes();
        self.fields.clear();
        id
    }

    /// Covers all that the message's JSON has.
    pub fn message(&mut self, message: &Message) -> &mut Self {
        match &message.part {
            Part::System(text) => self.field("s").field(text.escaped()),
            Part::User { text, .. } => self.field("u").field(text.escaped()),
            Part::Content(text) => self.field("c").field(text.escaped()),
            Part::Reasoning(text) => self.field("r").field(text.escaped()),
            Part::Opaque => self.field("o"),
            Part::Call(call) => {
                self.field("C").field(call.id.escaped()).field(call.name.escaped()).field(call.arguments.escaped())
            }
            Part::Result(it) => {
                self.field("R").field(it.id.escaped()).field(it.name.escaped()).field(it.content.escaped())
            }
        };
        let ending = message.result().filter(|it| it.status.is_some() || it.failure.is_some());
        if ending.is_some() || !message.documents().is_empty() {
            let rest = (ending.map(|it| (it.status, &it.failure)), message.documents());
            self.field("+").field(serde_json::to_vec(&rest).unwrap_or_default());
        }
        if let Some(state) = &message.state {
            self.field("=").field(state.issuer.escaped()).optional(state.value.as_ref().map(Json::as_str));
            self.optional(state.preface.as_ref().map(Text::escaped));
        }
        self
    }

    pub fn tools(&mut self, tools: Vec<Tool>) -> Content {
        let mut bytes = 0;
        for Tool { name, description, parameters, strict, .. } in &tools {
            let (description, schema) =
                (description.as_ref().map(Text::escaped), parameters.as_ref().map(Json::as_str));
            self.field(name.escaped()).optional(description).optional(schema).field([u8::from(*strict)]);
            bytes += 48 + name.escaped().len() + description.map_or(0, str::len) + schema.map_or(0, str::len);
        }
        self.field("tools").one_item(bytes, move |out| write_lines(&tools, out))
    }

    pub fn text(&mut self, text: Text) -> Content {
        self.field(text.escaped()).field("text").one_item(text.escaped().len(), move |out| write_lines([&text], out))
    }

    pub fn json(&mut self, value: impl Serialize) -> Content {
        let mut line = Vec::with_capacity(128);
        write_lines([value], &mut line);
        self.bytes(&line, &[])
    }

    /// `cuts` are the offsets at which a later, longer text may still agree with this one.
    pub fn bytes(&mut self, bytes: &[u8], cuts: &[usize]) -> Content {
        if bytes.len() < MIN_SHARED_BYTES {
            return Content::Inline(String::from_utf8_lossy(bytes).into_owned());
        }
        let offsets: Vec<_> = [0].into_iter().chain(cuts.iter().copied()).chain([bytes.len()]).collect();
        let mut ids = Vec::with_capacity(offsets.len());
        for item in offsets.windows(2) {
            ids.push(self.field(&bytes[item[0]..item[1]]).field("bytes").link(ids.last()));
        }
        let bytes = bytes.to_vec();
        Content::Shared(Chain::new(ids, bytes.len(), move |items, out| {
            out.extend_from_slice(&bytes[offsets[items.start]..offsets[items.end]]);
        }))
    }

    /// Ends the item whose fields have been given.
    fn one_item(&mut self, bytes: usize, write: impl Fn(&mut Vec<u8>) + Send + Sync + 'static) -> Content {
        let id = self.link(None);
        if bytes >= MIN_SHARED_BYTES {
            return Content::Shared(Chain::new([id], bytes, move |_, out| write(out)));
        }
        let mut lines = Vec::with_capacity(bytes + 16);
        write(&mut lines);
        Content::Inline(String::from_utf8(lines).unwrap_or_default())
    }
}
