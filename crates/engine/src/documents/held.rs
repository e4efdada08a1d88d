//! What one run has fetched, decoded and made. It lasts as long as the run, whatever the shared cache lets go.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use toolgate_egress::Guarded;
use toolgate_files::{Job, Task};
use toolgate_model::Limits;
use toolgate_model::definitions::Origins;
use toolgate_tools::encoding::offload;
use toolgate_wire::{Document, Error, Message, Reason, Source};

use super::cache::Verdict;
use super::content::{better_label, split_data_url};
use super::fetch::{fetch, without_secrets};
use super::room::Used;
use super::{Content, Files, Key, named, too_many_bytes};

const FETCHES_AT_ONCE: usize = 4;

pub(crate) struct RunFiles<'a> {
    pub shared: &'a Files,
    pub limits: &'a Limits,
    pub(super) guarded: &'a Guarded,
    pub(super) origins: &'a Origins,
    /// The workers are shared out by key.
    key_id: &'a str,
    pub(super) used: Mutex<Used>,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    fetched: HashMap<String, Document>,
    fetched_bytes: usize,
    /// The source is kept so that its address cannot come to mean another.
    contents: HashMap<Identity, (Source, Result<Arc<Content>, Error>)>,
    made: HashMap<Key, Verdict>,
}

/// Copies of a document share its data, so the data's address tells it from others without reading it.
#[derive(PartialEq, Eq, Hash)]
struct Identity {
    address: usize,
    media_type: Option<String>,
    name: Option<String>,
}

impl Identity {
    fn of(document: &Document) -> Option<Self> {
        let (Source::Base64(data) | Source::Text(data)) = &document.source else { return None };
        let address = data.escaped().as_ptr().addr();
        Some(Self { address, media_type: document.media_type.clone(), name: document.name.clone() })
    }
}

impl<'a> RunFiles<'a> {
    pub fn new(
        shared: &'a Files,
        limits: &'a Limits,
        guarded: &'a Guarded,
        origins: &'a Origins,
        key_id: &'a str,
    ) -> Self {
        Self { shared, limits, guarded, origins, key_id, used: Mutex::default(), held: Mutex::default() }
    }

    /// Fetches each URL that has not been fetched yet.
    pub async fn fetch_all(&self, documents: &[&Document]) -> Result<(), Error> {
        let limits = self.limits;
        let mut wanted: Vec<(String, String)> = Vec::new();
        let (mut count, mut seen) = (0, HashSet::new());
        for document in documents {
            let Source::Url(url) = &document.source else { continue };
            count += 1;
            if !self.held.lock().fetched.contains_key(url) && seen.insert(url) {
                wanted.push((url.clone(), document.name.clone().unwrap_or_else(|| without_secrets(url))));
            }
        }
        if count > limits.url_files {
            let limit = limits.url_files;
            let message =
                format!("The request has {count} URL files, and the limit is {limit} (`[limits] url_files`).");
            return Err(Error::new(Reason::LimitExceeded, message));
        }
        let fetches = stream::iter(wanted).map(|(url, label)| async move {
            let document = fetch(self, &url).await.map_err(|error| named(&label, error))?;
            let mut held = self.held.lock();
            if let Source::Base64(data) = &document.source {
                held.fetched_bytes += data.escaped().len();
            }
            if held.fetched_bytes > limits.run_file_bytes {
                return Err(named(&label, too_many_bytes(limits.run_file_bytes)));
            }
            held.fetched.insert(url, document);
            Ok(())
        });
        fetches.buffer_unordered(FETCHES_AT_ONCE).try_collect().await
    }

    /// Puts a fetched file in the place of its URL. What the caller said of it outranks what its server said.
    pub fn resolve(&self, document: &mut Document) {
        let Source::Url(url) = &document.source else { return };
        let Some(fetched) = self.held.lock().fetched.get(url).cloned() else { return };
        document.name = document.name.take().or(fetched.name);
        document.media_type = better_label(document.media_type.as_deref(), fetched.media_type.as_deref());
        document.source = fetched.source;
    }

    /// `None` for a document that does not hold its bytes.
    pub async fn content(&self, document: &Document) -> Result<Option<Arc<Content>>, Error> {
        let (Some(identity), Source::Base64(data) | Source::Text(data)) = (Identity::of(document), &document.source)
        else {
            return Ok(None);
        };
        if let Some((_, known)) = self.held.lock().contents.get(&identity) {
            return known.clone().map(Some);
        }
        let (data, Document { name, media_type, source, .. }) = (data.clone(), document.clone());
        let loading = offload(data.escaped().len(), move || match source {
            Source::Text(_) => Ok(Content::of_text(data, media_type.as_deref(), name.as_deref())),
            _ => Content::of_base64(data, media_type.as_deref(), name.as_deref()),
        });
        let loaded = loading.await?.map(Arc::new);
        self.held.lock().contents.insert(identity, (document.source.clone(), loaded.clone()));
        loaded.map(Some)
    }

    pub(super) async fn work(&self, content: &Arc<Content>, task: Task) -> Result<Verdict, Error> {
        let job = Job { file: content.file.clone(), task };
        let key = Key::Job(content.sha256, job.clone());
        self.once(key, Box::pin(self.shared.workers.run(self.key_id, job, content.clone()))).await
    }

    /// The run's own verdict, else the shared cache's, else that of `make`.
    pub async fn once(&self, key: Key, make: impl Future<Output = Result<Verdict, Error>>) -> Result<Verdict, Error> {
        if let Some(known) = self.held.lock().made.get(&key) {
            return Ok(known.clone());
        }
        let verdict = self.shared.cache.get_or_make(&key, make).await?;
        self.held.lock().made.insert(key, verdict.clone());
        Ok(verdict)
    }

    /// Reads the files in a run's input, and leaves only their digests there.
    pub async fn digest_input(&self, input: &mut [Message]) {
        for message in input {
            for document in message.documents() {
                // A fault is remembered, and reported when the file is needed.
                _ = Box::pin(self.content(document)).await;
            }
            self.keep_digests(message);
        }
    }

    /// Replaces each file by the size and hash that were found when it was loaded.
    pub fn keep_digests(&self, message: &mut Message) {
        for document in message.documents_mut() {
            if let Source::Url(url) = &mut document.source {
                *url = without_secrets(url);
            }
            let Some(identity) = Identity::of(document) else { continue };
            let (size, sha256) = match self.held.lock().contents.get(&identity) {
                Some((_, Ok(content))) => (content.size as u64, hex::encode(content.sha256)),
                _ => (0, String::new()),
            };
            document.source = Source::Digest { size, sha256 };
        }
    }
}

/// A `data:` URL needs no fetching: it is one more spelling of the bytes.
pub(crate) fn inline_data_urls(messages: &mut [Message]) {
    for document in messages.iter_mut().flat_map(Message::documents_mut) {
        if let Source::Url(url) = &document.source
            && split_data_url(url).is_some()
        {
            document.source = Source::Base64(url.as_str().into());
        }
    }
}
