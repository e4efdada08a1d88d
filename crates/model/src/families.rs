//! How runs are stored so that they can wait, and go on after their caller or their node is lost.
//!
//! A family is a run with all its descendants. At most one node drives it at a time. Each time a node takes it, its
//! epoch goes up, and writes with an older epoch are refused.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use secrecy::SecretString;
use toolgate_wire::Error;

use crate::definitions::Definitions;
use crate::{Answer, Key, Offset, Run, Wait, WaitId};

pub trait Families: Send + Sync {
    /// Commits the checkpoint together with the record. Like [`crate::Journal::save`], it keeps the order of the calls.
    /// It is a conflict if the family has been taken by another node, or deleted.
    fn checkpoint(&self, record: RecordWrite<'_>, checkpoint: Box<Checkpoint>)
    -> BoxFuture<'static, Result<(), Error>>;

    /// Resolves when a family may have become due.
    fn news(&self) -> BoxFuture<'_, ()>;

    /// Up to `limit` families that this node should look at: its own that have news, and parked ones that can go on.
    fn due(&self, limit: usize) -> BoxFuture<'_, Result<Vec<Due>, Error>>;

    /// What has arrived for a family that this node drives.
    fn inbox<'a>(&'a self, family: &'a str, epoch: i64) -> BoxFuture<'a, Result<Inbox, Error>>;

    /// Makes this node the driver of a family that has none.
    fn take<'a>(&'a self, family: &'a str, taker: Taker) -> BoxFuture<'a, Result<Option<StoredFamily>, Error>>;

    /// The families that a request with this fingerprint started, and whose caller has not had a reply.
    fn started_by(&self, fingerprint: [u8; 32]) -> BoxFuture<'_, Result<Vec<(String, Attendance)>, Error>>;

    /// `None` for a key that no longer works. Answered from memory.
    fn key(&self, id: &str) -> Option<Arc<Key>>;

    /// The newest definitions. Answered from memory.
    fn definitions(&self) -> Arc<Definitions>;
}

pub enum RecordWrite<'a> {
    Unchanged,
    /// As [`crate::Journal::save_progress`].
    Progress(&'a Run, &'a mut Offset),
    Whole(&'a Run),
}

/// What one run adds to its stored family.
#[derive(Clone, Default)]
pub struct Checkpoint {
    pub family: String,
    pub epoch: i64,
    /// Set in a family's first checkpoint.
    pub opening: Option<Opening>,
    pub run_id: String,
    /// The run's state is read back from these. Each has its number, from 0.
    pub steps: Vec<(u32, Vec<u8>)>,
    /// What readers of the run are sent. Each has its number, from 1.
    pub events: Vec<(u64, Vec<u8>)>,
    /// Waits whose answer has been used, or is no longer wanted.
    pub closed: Vec<WaitId>,
    pub opened: Vec<Wait>,
    /// The family goes on without a caller, on any node.
    pub is_background: bool,
    pub transition: Option<Transition>,
}

#[derive(Clone)]
pub struct Opening {
    pub retry: Option<Retry>,
}

/// How a repeat of a request is recognised.
#[derive(Clone, Copy, Debug)]
pub struct Retry {
    pub fingerprint: [u8; 32],
    /// How long after the run stopped a repeat still continues it.
    pub window: Duration,
}

/// `answered` means that the caller got its reply, so the same request again is a new run.
#[derive(Clone)]
pub enum Transition {
    /// The caller has left, and the node is finishing the calls that it placed.
    Unattended,
    /// The node lets go. The family is due again when it has news, or at once with `due_now`.
    Park {
        answered: bool,
        due_now: bool,
        token: Option<SecretString>,
    },
    End {
        answered: bool,
    },
    /// This node cannot read the family's steps, and leaves it for one that can.
    Unreadable,
}

pub struct Due {
    pub family: String,
    /// This node drives it already.
    pub is_ours: bool,
}

#[derive(Default)]
pub struct Inbox {
    pub answers: Vec<(WaitId, Answer)>,
    pub is_cancelled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Taker {
    /// Takes only a family that is due.
    Scheduler,
    /// A repeat of the request that started it.
    Retry,
}

pub struct StoredFamily {
    pub epoch: i64,
    pub is_background: bool,
    /// Each run's id with one of its steps, ordered by run and then by number.
    pub steps: Vec<(String, Vec<u8>)>,
    pub last_event: Option<(u64, Vec<u8>)>,
    pub inbox: Inbox,
    /// If this node was holding it.
    pub token: Option<SecretString>,
}

/// Whether a family's first caller still waits for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attendance {
    Gone,
    OnThisNode,
    /// So says a node that may have died. `heartbeat` changes every second while it lives.
    OnAnotherNode {
        heartbeat: i64,
    },
}
