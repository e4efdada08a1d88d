//! The tool loop: tools, flows, runs, retries and limits. It knows nothing of routes or SQL.

pub mod definitions;
mod journal;
mod key;
mod limits;
mod record;
mod request;
mod validator;

pub use journal::Journal;
pub use key::{BudgetPeriod, Grant, Key, Role};
pub use limits::Limits;
pub use record::{Attempt, CallRecord, ModelSummary, OriginSource, Run, RunId, Status};
pub use request::{Caller, FlowRun, Generate, OnToolFailure, RunOptions, RunRequest, Task, Variables};
