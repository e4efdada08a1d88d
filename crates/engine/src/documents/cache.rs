//! What has been made of files, by their content, in the form in which it goes into a prompt.

use std::sync::Arc;

use quick_cache::Weighter;
use toolgate_files::{Extracted, Facts, Image, Job, Note, Output, UnreadPage};
use toolgate_tools::encoding::to_base64;
use toolgate_wire::Error;
use toolgate_wire::json::Text;

/// What an entry costs besides its text or image.
const ENTRY_BYTES: usize = 1024;
/// So low a figure gives one shard, in which a large entry has the whole capacity to fit in.
const EXPECTED_ENTRIES: usize = 32;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    Job([u8; 32], Job),
    /// What the vision model saw in an image, or on one page.
    Reading([u8; 32], Option<u32>),
}

/// A file that cannot be read is remembered too, since finding that out may have been the slowest job of all.
pub(crate) type Verdict = Result<Made, toolgate_files::Error>;

#[derive(Clone)]
pub(crate) enum Made {
    Text(Arc<Extraction>),
    Image(Arc<Picture>),
    Facts(Facts),
    /// The file was fit as it came.
    Unchanged,
}

#[derive(Default)]
pub(crate) struct Extraction {
    pub text: Text,
    pub notes: Vec<Note>,
    pub unread_pages: Vec<UnreadPage>,
}

pub(crate) struct Picture {
    pub media_type: String,
    pub base64: Text,
    pub dimensions: (u32, u32),
    pub notes: Vec<Note>,
}

impl Made {
    pub fn into_text(self) -> Result<Arc<Extraction>, toolgate_files::Error> {
        if let Self::Text(made) = self { Ok(made) } else { Err(toolgate_files::Error::NoText) }
    }
}

impl From<Output> for Made {
    fn from(output: Output) -> Self {
        match output {
            Output::Text(Extracted { text, notes, unread_pages }) => {
                Self::Text(Arc::new(Extraction { text: text.into(), notes, unread_pages }))
            }
            // Pages are asked for one at a time.
            Output::Images(mut images) => match images.pop().filter(|image| image.changed) {
                Some(Image { media_type, width, height, notes, bytes, .. }) => {
                    let base64 = to_base64(&bytes);
                    Self::Image(Arc::new(Picture { media_type, base64, dimensions: (width, height), notes }))
                }
                None => Self::Unchanged,
            },
            Output::Facts(facts) => Self::Facts(facts),
        }
    }
}

#[derive(Clone)]
struct BySize;

impl Weighter<Key, Verdict> for BySize {
    fn weight(&self, _: &Key, verdict: &Verdict) -> u64 {
        let bytes = match verdict {
            Ok(Made::Text(made)) => made.text.escaped().len() + size_of_val(made.unread_pages.as_slice()),
            Ok(Made::Image(made)) => made.base64.escaped().len(),
            _ => 0,
        };
        (ENTRY_BYTES + bytes) as u64
    }
}

pub(crate) struct Cache(quick_cache::sync::Cache<Key, Verdict, BySize>);

impl Cache {
    pub fn new(bytes: u64) -> Self {
        Self(quick_cache::sync::Cache::with_weighter(EXPECTED_ENTRIES, bytes, BySize))
    }

    /// Of several callers with one key, one does the work. If it fails or leaves, the next takes over.
    pub async fn get_or_make(
        &self,
        key: &Key,
        make: impl Future<Output = Result<Verdict, Error>>,
    ) -> Result<Verdict, Error> {
        self.0.get_or_insert_async(key, make).await
    }
}
