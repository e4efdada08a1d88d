//! Definitions, keys and the run log, on SQLite and PostgreSQL.
//!
//! All logic and SQL is written once, against the synchronous connection in `db`. Definitions and keys are served from
//! memory, one thread commits runs in groups, and everything else runs on tokio's blocking threads.

mod audit;
mod budgets;
mod cipher;
mod claims;
mod db;
mod digest;
mod directory;
mod expiry_clock;
mod families;
mod health;
mod lease;
mod log;
mod options;
mod peers;
mod rates;
mod registry;
mod rekey;
mod store;
mod sweep;
mod time;
mod transcripts;
mod transfer;
mod tunnels;
mod usage;

pub use audit::{AuditAction, AuditEntry, AuditFilter, AuditKind, AuditPage, Editor};
pub use budgets::{Budget, BudgetStatus};
pub use claims::{Claim, Claimant};
pub use families::{Decision, Progress, RunWatch};
pub use log::{CallSummary, RunFilter, RunPage, RunSummary};
pub use options::{LogSettings, OpenError, Options};
pub use registry::ADMIN_KEY_ID;
pub use store::Store;
pub use tunnels::{OpenTunnel, TunnelLease};
pub use usage::{Dimension, Totals, UsageQuery, UsageReport, UsageRow};
