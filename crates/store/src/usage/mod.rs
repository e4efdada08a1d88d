//! What runs used, summed by hour and by day as they end. The sums outlive the runs.

mod counts;
mod customers;
mod report;
mod rollup;

pub use counts::Totals;
pub(crate) use counts::{Tally, nano_usd, spent_by, usd};
pub(crate) use customers::{IdleCustomers, forget_customer};
pub use report::{Dimension, UsageQuery, UsageReport, UsageRow};
pub(crate) use rollup::{KnownLabels, Rollup, Split, end_of_last_busy_hour};
