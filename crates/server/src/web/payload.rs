//! Reads a request's body, within the limits on one body and on all of them.

use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http::HeaderMap;
use http_body::Body as _;
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout, timeout_at};
use toolgate_wire::{Error, Reason};

use super::encoding::Encoding;
pub use super::in_flight::Share;
use super::in_flight::{Holder, OVERHEAD_BYTES, overloaded};
use crate::app::App;

const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// After its first 30 s, a body must have kept up this average.
const MIN_BYTES_PER_SECOND: usize = 4 << 10;
const LINGER: Duration = Duration::from_secs(5);

/// A smaller body is copied, or it would keep a whole read buffer for as long as its run lasts.
const COPIED_BYTES: usize = 4 << 10;

pub async fn read(app: &App, holder: Holder, headers: &HeaderMap, mut body: Body) -> Result<(Bytes, Share), Error> {
    let (mut share, limit) = (app.in_flight.share(holder), app.engine.limits.body_bytes);
    let bytes = gather(&mut body, limit, &mut share).await.inspect_err(|_| discard(body))?;
    let Some(encoding) = Encoding::of(headers)? else { return Ok((bytes, share)) };
    let decoding = tokio::task::spawn_blocking(move || Ok((encoding.decode(&bytes, limit, &mut share)?, share)));
    let (plain, share) = decoding.await.unwrap_or_else(|_| Err(overloaded("The body could not be decompressed.")))?;
    if plain.len() > limit { Err(too_large(limit)) } else { Ok((plain, share)) }
}

fn too_large(limit: usize) -> Error {
    Error::new(Reason::BodyTooLarge, format!("The body is larger than {limit} bytes (`[limits] body_bytes`)."))
}

/// Many clients write their whole body before they read. Closing on them would lose the error that they are owed.
pub fn discard(mut body: Body) {
    if !body.is_end_stream() {
        tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}

/// Memory is taken, and counted, as bytes arrive. Announcing a large body costs nothing.
async fn gather(body: &mut Body, limit: usize, share: &mut Share) -> Result<Bytes, Error> {
    let declared =
        usize::try_from(body.size_hint().lower()).ok().filter(|size| *size <= limit).ok_or_else(|| too_large(limit))?;
    share.grow(OVERHEAD_BYTES)?;
    let (mut gathered, started) = (Vec::new(), Instant::now());
    let mut deadline = started + STALL_TIMEOUT;
    loop {
        let stalled = |_| Error::new(Reason::RequestTimeout, "The body stopped arriving, or arrives too slowly.");
        let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(stalled)? else {
            return Ok(gathered.into());
        };
        let broken = |cause| Error::new(Reason::InvalidJson, format!("The body could not be read: {cause}."));
        let Ok(chunk) = frame.map_err(broken)?.into_data() else { continue };
        if gathered.is_empty() && chunk.len() == declared && declared > 0 {
            share.grow(declared)?;
            return Ok(if declared <= COPIED_BYTES { Bytes::copy_from_slice(&chunk) } else { chunk });
        }
        let size = gathered.len() + chunk.len();
        if size > limit {
            return Err(too_large(limit));
        }
        if size > gathered.capacity() {
            let capacity = (size * 4).min(if declared > 0 { declared } else { limit.min(size * 2) }).max(size);
            share.grow(capacity - gathered.capacity())?;
            let no_memory =
                |_| overloaded("The gateway has no memory left for a body of this size. Try again shortly.");
            gathered.try_reserve_exact(capacity - gathered.len()).map_err(no_memory)?;
        }
        gathered.extend_from_slice(&chunk);
        let earned = started + Duration::from_secs((size / MIN_BYTES_PER_SECOND) as u64);
        deadline = earned.min(Instant::now()) + STALL_TIMEOUT;
    }
}
