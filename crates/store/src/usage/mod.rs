//! What runs used, summed by hour and by day as they end. The sums outlive the runs.

mod counts;
mod report;
mod rollup;

pub use counts::Totals;
pub(crate) use counts::{Tally, nano_usd, spent_by, usd};
pub use report::{Dimension, UsageQuery, UsageReport, UsageRow};
pub(crate) use rollup::{KnownLabels, Rollup, Split};
