//! Fetches a file that a caller named by its URL.

use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http::header::LOCATION;
use tokio::time::timeout;
use toolgate_egress::{Origin, Reach, SendError};
use toolgate_tools::response;
use toolgate_wire::{Document, Error, Reason};
use url::{Position, Url};

use super::{RunFiles, unreadable};

const MAX_REDIRECTS: usize = 5;

pub(super) async fn fetch(files: &RunFiles<'_>, url: &str) -> Result<Document, Error> {
    let url = Url::parse(url).map_err(|cause| Error::new(Reason::InvalidRequest, format!("its `url`: {cause}")))?;
    let limit = Duration::from_millis(files.limits.tool_timeout_ms);
    let late = |_| unreadable(format!("it did not arrive within {limit:?} (`[limits] tool_timeout_ms`)"));
    timeout(limit, follow(files, url)).await.map_err(late)?
}

async fn follow(files: &RunFiles<'_>, mut url: Url) -> Result<Document, Error> {
    // A redirect often ends at a storage key, which is a worse name.
    let path = url.path().to_owned();
    for _ in 0..=MAX_REDIRECTS {
        let refused = || {
            let cause = "its URL, and any that it redirects to, must be http or https, with no user name or password";
            Error::new(Reason::AddressBlocked, cause)
        };
        let origin = Origin::of(&url).ok_or_else(refused)?;
        let is_registered = files.origins.has_exactly(&origin);
        let reach = if is_registered { Reach::Operator } else { Reach::CallerChosen };
        let request = Request::get(&url[..Position::AfterQuery]).body(Bytes::new()).map_err(unreadable)?;
        let sent = files.guarded.send(reach, request).await.map_err(|error| match error {
            SendError::Blocked { .. } => Error::new(Reason::AddressBlocked, error.to_string()),
            _ => unreadable(error),
        });
        let (head, body) = sent?.into_parts();
        let location = head.headers.get(LOCATION).filter(|_| head.status.is_redirection());
        if let Some(next) = location.and_then(|location| url.join(str::from_utf8(location.as_bytes()).ok()?).ok()) {
            url = next;
        } else if head.status.is_success() {
            let bytes = body.bytes(files.limits.file_bytes).await.map_err(unreadable)?;
            return response::document(&head.headers, &path, bytes).await;
        } else {
            return Err(unreadable(format!("{origin} answered {}", head.status)));
        }
    }
    Err(unreadable(format!("its URL redirects more than {MAX_REDIRECTS} times")))
}

/// A URL as it may be shown and kept. Its query may be a signature.
pub(super) fn without_secrets(url: &str) -> String {
    match Url::parse(url) {
        Ok(url) if url.has_host() => format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath]),
        _ => "(not a URL)".to_owned(),
    }
}
