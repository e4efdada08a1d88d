//! Definitions, keys, limits and the record of a run: plain data and its rules, with no I/O.

pub mod definitions;
mod degraded;
mod families;
mod journal;
mod key;
mod limits;
mod mask;
mod record;
mod replay;
mod request;
mod resting;
mod thread;
mod trace;
pub mod transcript;
mod validator;
mod waiting;

pub use families::{
    Attendance, Checkpoint, Due, Families, Inbox, Opening, RecordWrite, Retry, StoredFamily, Taker, Transition,
};
pub use journal::{Budgets, Journal, Offset, RateLimits, Reservation};
pub use key::{BudgetPeriod, Grant, Key, Role, Rotation};
pub use limits::Limits;
pub use mask::Mask;
pub use record::{Attempt, CallRecord, ModelSummary, OriginSource, Run, RunId, Status, conversation_started_by};
pub use replay::{ReplayCall, ReplayRequest, ReplayStep, TurnSummary, Verdict};
pub use request::{
    Caller, FlowRun, Generate, OnToolFailure, Purpose, RunOptions, RunRequest, Task, Variables, check_settings, plain,
    same_value,
};
pub use resting::Resting;
pub use thread::Thread;
pub use trace::{Operation, Trace};
pub use validator::Validator;
pub use waiting::{Answer, Approval, Approver, AsyncResult, Wait, WaitId, WaitKind};
