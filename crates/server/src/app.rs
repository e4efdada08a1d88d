//! The running gateway's parts, as every entrance sees them.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_egress::Policy;
use toolgate_engine::{Context, Engine, EngineOptions, Files};
use toolgate_model::{Caller, RunId};
use toolgate_store::Store;
use toolgate_wire::catalog::{Catalog, CatalogConfig};

use crate::Fatal;
use crate::config::{Config, variable};
use crate::telemetry::Telemetry;
use crate::web::BytesInFlight;

pub struct App {
    pub engine: Engine,
    pub store: Store,
    pub telemetry: Arc<Telemetry>,
    pub in_flight: BytesInFlight,
    /// Runs outlive their connections, so shutting down waits for these.
    pub runs: TaskTracker,
    /// Cancelled when the gateway begins to shut down.
    pub stopping: CancellationToken,
}

impl App {
    pub fn new(config: Config, store: Store, dev: bool) -> Result<Arc<Self>, Fatal> {
        let Config { providers, models, aliases, egress, limits, files, .. } = config;
        let in_flight = BytesInFlight::new(limits.bytes_in_flight);
        let catalog = Catalog::new(&CatalogConfig { providers, models, aliases }, &variable)?;
        let options = EngineOptions {
            files: Files::new(&files, &catalog)?,
            catalog,
            limits,
            egress: Policy { dev, allow: egress.allow.into_iter().map(|range| range.0).collect() },
            proxy: egress.proxy,
        };
        let telemetry = Arc::new(Telemetry::start(&options.catalog));
        let engine = Engine::new(options, Arc::new(store.clone()), telemetry.clone(), &variable)?;
        Ok(Arc::new(Self {
            engine,
            store,
            telemetry,
            in_flight,
            runs: TaskTracker::new(),
            stopping: CancellationToken::new(),
        }))
    }

    /// The circumstances of a new run. Drive the run from a task of [`Self::runs`], so that it is never dropped half way.
    pub fn context(&self, mut caller: Caller) -> Context {
        self.telemetry.sample(&mut caller.trace);
        Context::new(RunId::now(), caller, self.store.definitions())
    }
}
