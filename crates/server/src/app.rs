//! The running gateway's parts, as every entrance sees them.

use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_egress::Policy;
use toolgate_engine::{Context, Engine, EngineOptions, Files};
use toolgate_model::{Caller, RunId};
use toolgate_store::{LogSettings, Store};
use toolgate_wire::catalog::{Catalog, CatalogConfig};

use crate::Fatal;
use crate::config::{Config, variable};
use crate::telemetry::Telemetry;
use crate::tunnels::Hub;
use crate::web::{BytesInFlight, TlsFiles};

pub struct App {
    pub engine: Engine,
    pub store: Store,
    pub telemetry: Arc<Telemetry>,
    pub in_flight: BytesInFlight,
    pub tunnels: Arc<Hub>,
    /// Runs outlive their connections, so shutting down waits for these.
    pub runs: TaskTracker,
    /// Cancelled when the gateway begins to shut down.
    pub stopping: CancellationToken,
    pub tls: Option<TlsAcceptor>,
    dev: bool,
    log: LogSettings,
}

impl App {
    pub fn new(config: Config, store: Store, dev: bool) -> Result<Arc<Self>, Fatal> {
        let (tls, log) = (config.tls.as_ref().map(TlsFiles::load).transpose()?, config.log.clone());
        let tunnels = Hub::new(store.clone());
        let options = engine_options(config, dev, &tunnels)?;
        let telemetry = Arc::new(Telemetry::start(&options.catalog));
        Ok(Arc::new(Self {
            in_flight: BytesInFlight::new(options.limits.bytes_in_flight),
            engine: Engine::new(options, Arc::new(store.clone()), telemetry.clone(), &variable)?,
            store,
            telemetry,
            tunnels,
            runs: TaskTracker::new(),
            stopping: CancellationToken::new(),
            tls,
            dev,
            log,
        }))
    }

    /// The same gateway under a new config. If this fails, nothing has changed.
    pub fn reconfigured(&self, config: Config) -> Result<Arc<Self>, Fatal> {
        let (old, new) = (&self.engine.limits, &config.limits);
        let fixed = [
            ("[log]", self.log != config.log),
            ("[limits] bytes_in_flight", old.bytes_in_flight != new.bytes_in_flight),
            ("[limits] background_runs", old.background_runs != new.background_runs),
            ("whether there is a [tls] table", self.tls.is_some() != config.tls.is_some()),
        ];
        if let Some((setting, _)) = fixed.into_iter().find(|(_, has_changed)| *has_changed) {
            return Err(format!("changing {setting} takes a restart").into());
        }
        let tls = config.tls.as_ref().map(TlsFiles::load).transpose()?;
        let engine = self.engine.reconfigured(engine_options(config, self.dev, &self.tunnels)?, &variable)?;
        self.telemetry.metrics.use_catalog(&engine.catalog);
        Ok(Arc::new(Self {
            engine,
            store: self.store.clone(),
            telemetry: self.telemetry.clone(),
            in_flight: self.in_flight.clone(),
            tunnels: self.tunnels.clone(),
            runs: self.runs.clone(),
            stopping: self.stopping.clone(),
            tls,
            dev: self.dev,
            log: self.log.clone(),
        }))
    }

    /// The circumstances of a new run. Drive the run from a task of [`Self::runs`], so that it is never dropped half way.
    pub fn context(&self, mut caller: Caller) -> Context {
        self.telemetry.sample(&mut caller.trace);
        Context::new(RunId::now(), caller, self.store.definitions())
    }
}

fn engine_options(config: Config, dev: bool, tunnels: &Arc<Hub>) -> Result<EngineOptions, Fatal> {
    let Config { providers, models, aliases, egress, limits, files, .. } = config;
    let catalog = Catalog::new(&CatalogConfig { providers, models, aliases }, &variable)?;
    Ok(EngineOptions {
        files: Files::new(&files, &catalog)?,
        catalog,
        limits,
        tunnels: tunnels.clone(),
        proxy: egress.proxy()?,
        egress: Policy { dev, allow: egress.allow.into_iter().map(|range| range.0).collect() },
    })
}
