//! What every run shares.

use std::sync::Arc;

use quick_cache::sync::Cache;
use tokio::sync::Mutex;
use toolgate_egress::Guarded;
use toolgate_model::{Budgets, Families, Journal, Limits, RateLimits};
use toolgate_providers::Providers;
use toolgate_tools::Tools;
use toolgate_wire::catalog::Catalog;

use crate::documents::RunFiles;
use crate::fair_queue::FairQueue;
use crate::family::Driven;
use crate::{Context, Files, Observer};

const MAX_WAIT_QUEUES: usize = 1024;

/// A run keeps the ones that it started with, whatever is reloaded meanwhile.
pub struct Services {
    pub catalog: Arc<Catalog>,
    pub limits: Limits,
    pub files: Files,
    pub tools: Tools,
    pub(crate) providers: Providers,
    /// Fetches the files that callers name by URL.
    pub(crate) guarded: Guarded,
    pub(crate) journal: Arc<dyn Journal>,
    pub(crate) families: Arc<dyn Families>,
    pub(crate) driven: Arc<Driven>,
    pub(crate) rates: Arc<dyn RateLimits>,
    pub(crate) budgets: Arc<dyn Budgets>,
    pub(crate) budget_queues: Arc<WaitQueues>,
    /// For compiling large schemas.
    pub(crate) schema_queue: Arc<FairQueue>,
    pub(crate) observer: Arc<dyn Observer>,
}

impl Services {
    pub(crate) fn files_of<'a>(&'a self, context: &'a Context) -> RunFiles<'a> {
        RunFiles::new(&self.files, &self.limits, &self.guarded, &context.definitions.origins, &context.caller.key.id)
    }
}

/// A queue of waiting runs for each busy budget. Only the first in a queue asks the database.
pub(crate) struct WaitQueues(Cache<i64, Arc<Mutex<()>>>);

impl Default for WaitQueues {
    fn default() -> Self {
        Self(Cache::new(MAX_WAIT_QUEUES))
    }
}

impl WaitQueues {
    pub fn of(&self, budget: i64) -> Arc<Mutex<()>> {
        let Ok(queue) = self.0.get_or_insert_with(&budget, || Ok::<_, std::convert::Infallible>(Arc::default()));
        queue
    }
}
