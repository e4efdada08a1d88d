//! Bounds the large responses that one run's calls take in together, while they are still arriving.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures_util::stream;
use http_body::Body as _;
use tokio::sync::Mutex;
use toolgate_egress::{Body, BodyError};
use toolgate_model::Limits;
use toolgate_wire::{Document, Source};

use crate::CallOutcome;
use crate::external::too_large;

/// Clones share their count.
#[derive(Clone)]
pub struct FileAllowance {
    taken: Arc<AtomicUsize>,
    /// A small body can expand to a large one, so a run expands one at a time.
    expanding: Arc<Mutex<()>>,
    limit: usize,
    /// A response of up to this size is not counted.
    text_bytes: usize,
}

impl FileAllowance {
    pub fn new(limits: &Limits) -> Self {
        Self {
            taken: Arc::default(),
            expanding: Arc::default(),
            limit: limits.run_file_bytes,
            text_bytes: limits.tool_response_bytes,
        }
    }

    /// For files that came inside a message. Fails the call if the run has no room for them.
    pub(crate) fn admit(&self, outcome: CallOutcome) -> CallOutcome {
        let size =
            |file: &Document| if let Source::Base64(data) = &file.source { data.escaped().len() / 4 * 3 } else { 0 };
        match (Claim { allowance: self.clone(), bytes: 0 }).raise_to(outcome.documents.iter().map(size).sum()) {
            Err(BodyError::TooLarge { limit }) => CallOutcome { http_status: outcome.http_status, ..too_large(limit) },
            _ => outcome,
        }
    }

    /// Counts what `expand` makes of a body of `size` bytes, in place of those.
    pub(crate) async fn meter_expansion<E>(
        &self,
        size: usize,
        expand: impl Future<Output = Result<Bytes, E>>,
    ) -> Result<Result<Bytes, E>, BodyError> {
        let _turn = self.expanding.lock().await;
        let expanded = expand.await;
        let mut claim = Claim { allowance: self.clone(), bytes: if size > self.text_bytes { size } else { 0 } };
        claim.raise_to(expanded.as_ref().map_or(0, Bytes::len)).map(|()| expanded)
    }

    /// The same body, but it fails once the run has no room for it. A declared length is taken at once, so that of
    /// many large responses the first few arrive whole.
    pub(crate) fn meter(&self, body: Body, max_bytes: usize) -> Result<Body, BodyError> {
        let declared = body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        let mut claim = Claim { allowance: self.clone(), bytes: 0 };
        match declared {
            _ if max_bytes <= self.text_bytes => Ok(body),
            // Its reader refuses it unread.
            Some(length) if length > max_bytes => Ok(body),
            Some(length) => claim.raise_to(length).map(|()| body),
            None => Ok(Body::from_stream(stream::try_unfold((body, claim, 0), async |(mut body, mut claim, size)| {
                let Some(chunk) = body.chunk().await? else { return Ok(None) };
                let size = size + chunk.len();
                claim.raise_to(size).map(|()| Some((chunk, (body, claim, size))))
            }))),
        }
    }
}

/// What one response has taken.
struct Claim {
    allowance: FileAllowance,
    bytes: usize,
}

impl Claim {
    /// If that does not fit, all is given back.
    fn raise_to(&mut self, size: usize) -> Result<(), BodyError> {
        let FileAllowance { taken, limit, text_bytes, .. } = &self.allowance;
        if size <= *text_bytes {
            return Ok(());
        }
        let with_it = |all: usize| Some(all - self.bytes + size).filter(|all| all <= limit);
        let settle = |all| Some(with_it(all).unwrap_or(all - self.bytes));
        let (Ok(before) | Err(before)) = taken.try_update(Ordering::Relaxed, Ordering::Relaxed, settle);
        let fits = with_it(before).is_some();
        self.bytes = if fits { size } else { 0 };
        if fits { Ok(()) } else { Err(BodyError::TooLarge { limit: limit.saturating_sub(before).max(*text_bytes) }) }
    }
}
