//! Where runs are written down.

use futures_util::future::BoxFuture;
use toolgate_wire::Error;

use crate::Run;

pub trait Journal: Send + Sync {
    /// Whether a new run could be recorded now. If not, it is refused before it spends anything.
    fn admit(&self) -> Result<(), Error>;

    /// Queues the run as it stands, to replace any earlier state of it. States are written in the order of the calls.
    ///
    /// The future resolves once the write is committed. Dropping it does not take the write back.
    fn save(&self, run: &Run) -> BoxFuture<'static, Result<(), Error>>;
}
