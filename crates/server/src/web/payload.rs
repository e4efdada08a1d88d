//! Reads a request's body, within the limits on one body and on all of them.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http_body::Body as _;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use toolgate_wire::{Error, Reason};

use crate::app::App;

const STALL_TIMEOUT: Duration = Duration::from_secs(30);
const LINGER: Duration = Duration::from_secs(5);
/// What a request holds beside its body, so that the cap also bounds how many small ones are under way.
const OVERHEAD_BYTES: usize = 16 << 10;

/// A smaller body is copied, or it would keep a whole read buffer for as long as its run lasts.
const COPIED_BYTES: usize = 4 << 10;

pub struct BytesInFlight(Arc<Semaphore>);

/// Gives its bytes back when it is dropped.
pub type Share = OwnedSemaphorePermit;

impl BytesInFlight {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Semaphore::new(limit.min(Semaphore::MAX_PERMITS))))
    }

    pub fn room(&self) -> usize {
        self.0.available_permits()
    }

    fn take(&self, bytes: usize) -> Result<Share, Error> {
        let share = u32::try_from(bytes).ok().and_then(|bytes| self.0.clone().try_acquire_many_owned(bytes).ok());
        share.ok_or_else(|| {
            overloaded("The gateway holds as many requests as `[limits] bytes_in_flight` allows. Try again shortly.")
        })
    }
}

fn overloaded(message: &str) -> Error {
    Error::new(Reason::Overloaded, message).retry_after(Duration::from_secs(1))
}

pub async fn read(app: &App, mut body: Body) -> Result<(Bytes, Share), Error> {
    let outcome = gather(app, &mut body).await;
    if outcome.is_err() {
        discard(body);
    }
    outcome
}

/// Many clients write their whole body before they read. Closing on them would lose the error that they are owed.
pub fn discard(mut body: Body) {
    if !body.is_end_stream() {
        tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}

async fn gather(app: &App, body: &mut Body) -> Result<(Bytes, Share), Error> {
    let limit = app.engine.limits.body_bytes;
    let too_large =
        || Error::new(Reason::BodyTooLarge, format!("The body is larger than {limit} bytes (`[limits] body_bytes`)."));
    let declared =
        usize::try_from(body.size_hint().lower()).ok().filter(|size| *size <= limit).ok_or_else(too_large)?;
    let mut share = app.in_flight.take(declared + OVERHEAD_BYTES)?;
    let mut gathered = Vec::new();
    loop {
        let stalled = |_| Error::new(Reason::RequestTimeout, "The body stopped arriving.");
        let Some(frame) = timeout(STALL_TIMEOUT, body.frame()).await.map_err(stalled)? else {
            return Ok((gathered.into(), share));
        };
        let broken = |cause| Error::new(Reason::InvalidJson, format!("The body could not be read: {cause}."));
        let Ok(chunk) = frame.map_err(broken)?.into_data() else { continue };
        if gathered.is_empty() && chunk.len() == declared && declared > 0 {
            return Ok((if declared <= COPIED_BYTES { Bytes::copy_from_slice(&chunk) } else { chunk }, share));
        }
        if gathered.len() + chunk.len() > limit {
            return Err(too_large());
        }
        if declared == 0 {
            share.merge(app.in_flight.take(chunk.len())?);
        }
        let no_memory = |_| overloaded("The gateway has no memory left for a body of this size. Try again shortly.");
        gathered.try_reserve(declared.saturating_sub(gathered.len()).max(chunk.len())).map_err(no_memory)?;
        gathered.extend_from_slice(&chunk);
    }
}
