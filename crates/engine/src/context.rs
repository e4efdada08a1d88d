//! What a run starts with, and what it ends with.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use toolgate_model::definitions::Definitions;
use toolgate_model::{Caller, Retry, Run, RunId};
use toolgate_wire::json::Json;

/// The circumstances of one run.
#[derive(Clone)]
pub struct Context {
    pub id: RunId,
    pub caller: Caller,
    pub definitions: Arc<Definitions>,
    /// Cancelled when the caller leaves. Calls that were placed still finish, and nothing new starts.
    pub cancel: CancellationToken,
    pub reply: ReplyWhen,
    /// With this, a repeat of the request continues a run that lost its caller, and starts no other.
    pub retry: Option<Retry>,
}

/// When the caller gets its reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReplyWhen {
    #[default]
    EndedOrWaiting,
    /// The request stays open while the run waits.
    Ended,
    /// As soon as the run is stored. It then goes on in the background.
    Stored,
    /// The run has no caller.
    Never,
}

impl Context {
    pub fn new(id: RunId, caller: Caller, definitions: Arc<Definitions>) -> Self {
        Self { id, caller, definitions, cancel: CancellationToken::new(), reply: ReplyWhen::default(), retry: None }
    }
}

/// How far a request took its run.
pub struct Finished {
    /// A failure is in its `error`. If its status says that it has not ended, it goes on in the background.
    pub run: Run,
    /// A provider's embeddings or token count, which the log does not keep.
    pub answer: Option<Json>,
    /// The number of the run's last logged event, or 0.
    pub last_event: u64,
}

impl From<Run> for Finished {
    fn from(run: Run) -> Self {
        Self { run, answer: None, last_event: 0 }
    }
}
