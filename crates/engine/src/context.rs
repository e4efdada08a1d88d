//! What a run starts with, and what it ends with.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use toolgate_model::definitions::Definitions;
use toolgate_model::{Caller, Run, RunId};
use toolgate_wire::json::Json;

/// The circumstances of one run.
pub struct Context {
    pub id: RunId,
    pub caller: Caller,
    pub definitions: Arc<Definitions>,
    /// Cancelled when the caller leaves. Calls that were placed still finish, and nothing new starts.
    pub cancel: CancellationToken,
}

pub struct Finished {
    /// A failure is in its `error`.
    pub run: Run,
    /// A provider's embeddings or token count, which the log does not keep.
    pub answer: Option<Json>,
}
