//! Where runs are written down, and held to their keys' rates and budgets.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use toolgate_wire::Error;

use crate::transcript::HashSecret;
use crate::{Key, Run};

pub trait Journal: Send + Sync {
    /// Whether a new run could be recorded now. If not, it is refused before it spends anything.
    fn admit(&self) -> Result<(), Error>;

    /// Queues the run as it stands, to replace any earlier state of it. States are written in the order of the calls.
    ///
    /// The future resolves once the write is committed. Dropping it does not take the write back.
    fn save(&self, run: &Run) -> BoxFuture<'static, Result<(), Error>>;

    /// The same for a run under way, without writing again what lies before the offset. It may move the offset on.
    fn save_progress(&self, run: &Run, offset: &mut Offset) -> BoxFuture<'static, Result<(), Error>>;

    /// What a run's recording is hashed with. `None` if this journal keeps no transcripts.
    fn transcript_secret(&self) -> Option<Arc<HashSecret>> {
        None
    }
}

pub trait RateLimits: Send + Sync {
    /// Counts one run against the key's `requestsPerMinute`, or refuses it.
    fn count_start<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Result<(), Error>>;
}

pub trait Budgets: Send + Sync {
    /// Whether [`Self::reserve`] has anything to do. Answered from memory.
    fn is_budgeted(&self, key: &Key, customer_id: Option<&str>) -> bool;

    /// Sets aside the most that the run's next request to a provider can cost, in place of what it had set aside before.
    /// Saving the run's last state settles it, so the future must be driven to its end before that.
    fn reserve<'a>(&'a self, key: &'a Key, run: &'a Run, most_usd: f64) -> BoxFuture<'a, Result<Reservation, Error>>;

    /// Frees what the run has set aside and has not spent.
    fn release<'a>(&'a self, key: &'a Key, run: &'a Run) -> BoxFuture<'a, Result<(), Error>>;
}

/// How much of a run the journal has for good. A run never changes its input, a message, or a call's result.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offset {
    /// The pieces that it was written in. The first holds the input.
    pub segments: u32,
    pub messages: usize,
    pub calls: usize,
}

#[derive(Debug, PartialEq)]
pub enum Reservation {
    Made,
    /// Money is left, but other runs' requests to providers have set it aside. Each of those will end.
    Busy {
        /// Tells this budget from others.
        budget: i64,
        /// For a run that can wait no longer.
        refusal: Error,
    },
}
