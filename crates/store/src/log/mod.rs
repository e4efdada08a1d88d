//! The run log.
//!
//! A run is one row. Its status, key, model, flow and environment name its [`Series`], which has the table's one full
//! index beside the id. The values that only some runs have are rows in `facets`. Until a long run ends, its earlier
//! rounds are rows in `chapters`.

mod content;
mod conversations;
mod delete;
mod entry;
mod list;
mod queue;
mod segment;
mod series;
mod summary;
mod tombstones;
mod words;
mod write;

pub(crate) use delete::prune;
pub(crate) use entry::Entry;
pub(crate) use list::read_run;
pub use list::{RunFilter, RunPage};
pub(crate) use queue::{Queue, Write, write_until_closed};
pub(crate) use series::{Series, SeriesFilter};
pub use summary::{CallSummary, RunSummary};
pub(crate) use tombstones::expire_tombstones;
pub(crate) use write::{interrupt_orphans, resize};
