//! Makes each file in a prompt one that the model reads.

use std::borrow::Cow;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use ring::digest::{SHA256, digest};
use toolgate_wire::catalog::Model;
use toolgate_wire::{Document, Error, Message, Processing, Prompt, Reason, Source};

use crate::Run;
use crate::session::Scope;

/// Afterwards every document is text, or base64 of a media type that the model reads.
pub(crate) async fn fit<'a>(
    _: &Scope<'_>,
    prompt: &'a Prompt,
    model: &Model,
    _: &mut Run,
) -> Result<Cow<'a, Prompt>, Error> {
    for document in prompt.messages.iter().flat_map(Message::documents) {
        let read_natively =
            document.media_type.as_ref().is_some_and(|kind| model.capabilities.media_types.contains(kind));
        let passes = matches!(document.source, Source::Text(_))
            || (matches!(document.source, Source::Base64(_)) && read_natively);
        if !passes || matches!(document.processing, Processing::Directed { .. }) {
            return Err(Error::new(
                Reason::FileUnsupported,
                format!("{} cannot read `{}`.", model.id, document.label()),
            ));
        }
    }
    Ok(Cow::Borrowed(prompt))
}

/// Replaces each file by its size and hash.
pub(crate) fn keep_digests(message: &mut Message) {
    for document in message.documents_mut() {
        let bytes = match &document.source {
            Source::Base64(data) => STANDARD.decode(&*data.decode()).unwrap_or_default(),
            Source::Text(text) => text.to_string().into_bytes(),
            Source::Url(_) | Source::Digest { .. } => continue,
        };
        document.source = Source::Digest { size: bytes.len() as u64, sha256: hex::encode(digest(&SHA256, &bytes)) };
    }
}

fn media_type(headers: &HeaderMap) -> Option<&str> {
    headers.get(CONTENT_TYPE)?.to_str().ok()
}

/// Whether a tool's response is a file rather than text.
pub(crate) fn is_file(headers: &HeaderMap) -> bool {
    media_type(headers).is_some_and(|kind| kind.starts_with("image/") || kind.starts_with("application/pdf"))
}

pub(crate) fn from_response(headers: &HeaderMap, body: &[u8]) -> Document {
    let source = Source::Base64(STANDARD.encode(body).into());
    Document { name: None, media_type: media_type(headers).map(str::to_owned), source, processing: Processing::Auto }
}
