//! The way to start a run.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::future::BoxFuture;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_egress::{Guarded, Policy, Proxy, Trusted, TrustedOptions, Tunnels};
use toolgate_model::definitions::Origins;
use toolgate_model::{AsyncResult, Budgets, Families, Journal, Limits, RateLimits, Resting, RunRequest};
use toolgate_providers::{ProviderSetupError, Providers};
use toolgate_tools::Tools;
use toolgate_wire::catalog::Catalog;
use toolgate_wire::{Error, Reason};

use crate::documents::{RunFiles, named};
use crate::fair_queue::FairQueue;
use crate::{Context, Files, Finished, Listener, Observer, Services, driver, scheduler};

pub struct EngineOptions {
    pub catalog: Catalog,
    pub limits: Limits,
    pub files: Files,
    /// Where tools and files may be.
    pub egress: Policy,
    pub tunnels: Arc<dyn Tunnels>,
    /// For providers only.
    pub proxy: Option<Proxy>,
}

pub struct Engine {
    services: Arc<Services>,
    /// Those of the newest config, with which stored runs continue.
    latest: Arc<ArcSwap<Services>>,
}

impl EngineOptions {
    fn clients(&self, env: &dyn Fn(&str) -> Option<String>) -> Result<(Providers, Tools, Guarded), ProviderSetupError> {
        let connect_timeout = Duration::from_millis(self.limits.connect_timeout_ms);
        let trusted = Trusted::new(TrustedOptions { connect_timeout, proxy: self.proxy.clone() });
        let guarded = Guarded::new(self.egress.clone(), connect_timeout);
        let tools = Tools::new(Arc::new(guarded.clone()), self.tunnels.clone(), self.limits.clone());
        Ok((Providers::new(&self.catalog, trusted, env)?, tools, guarded))
    }
}

impl Engine {
    /// `env` reads the variables that hold the providers' credentials.
    pub fn new(
        options: EngineOptions,
        store: Arc<impl Journal + Families + RateLimits + Budgets + 'static>,
        observer: Arc<dyn Observer>,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, ProviderSetupError> {
        let (providers, tools, guarded) = options.clients(env)?;
        let EngineOptions { catalog, limits, files, .. } = options;
        let services = Arc::new(Services {
            catalog: Arc::new(catalog),
            limits,
            files,
            providers,
            tools,
            guarded,
            journal: store.clone(),
            families: store.clone(),
            driven: Arc::default(),
            rates: store.clone(),
            budgets: store,
            budget_queues: Arc::default(),
            schema_queue: Arc::new(FairQueue::new(1, usize::MAX)),
            observer,
        });
        Ok(Self { latest: Arc::new(services.clone().into()), services })
    }

    /// An engine for a new config. It shares this one's runs, and its knowledge of what is resting.
    pub fn reconfigured(
        &self,
        options: EngineOptions,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, ProviderSetupError> {
        let (mut providers, tools, guarded) = options.clients(env)?;
        providers.health = self.providers.health.clone();
        let EngineOptions { catalog, limits, files, .. } = options;
        let services = Arc::new(Services {
            catalog: Arc::new(catalog),
            limits,
            files,
            providers,
            tools,
            guarded,
            journal: self.journal.clone(),
            families: self.families.clone(),
            driven: self.driven.clone(),
            rates: self.rates.clone(),
            budgets: self.budgets.clone(),
            budget_queues: self.budget_queues.clone(),
            schema_queue: self.schema_queue.clone(),
            observer: self.observer.clone(),
        });
        self.latest.store(services.clone());
        Ok(Self { services, latest: self.latest.clone() })
    }

    pub fn resting(&self) -> Vec<Resting> {
        self.providers.health.resting()
    }

    /// Takes a request as far as [`Context::reply`] says, and commits its record.
    ///
    /// The future must be driven to its end, so that placed calls are recorded. To stop early, use [`Context::cancel`].
    pub fn run<'a>(
        &'a self,
        context: Context,
        request: Box<RunRequest>,
        listener: Option<&'a mut (dyn Listener + 'static)>,
    ) -> BoxFuture<'a, Finished> {
        // Boxed at once: the future takes kilobytes, which every layer above would copy.
        Box::pin(driver::start(&self.services, context, request, listener, None))
    }

    /// Continues the run that an earlier copy of the request started, if that lost its caller. [`Self::run`] tries this
    /// by itself before it starts a run that could write.
    pub fn rejoin<'a>(
        &'a self,
        context: &'a Context,
        listener: Option<&'a mut (dyn Listener + 'static)>,
    ) -> BoxFuture<'a, Result<Option<Finished>, Error>> {
        Box::pin(driver::rejoin(&self.services, context, listener))
    }

    /// Drives background runs as tasks of `tasks`, until `stop` is cancelled. It then hands them on to other nodes.
    pub fn schedule(&self, tasks: &TaskTracker, stop: CancellationToken) -> JoinHandle<()> {
        tokio::spawn(scheduler::schedule(self.latest.clone(), tasks.clone(), stop))
    }

    /// Refuses an async tool's result if it is too large, or has a file that does not decode.
    pub async fn check_result(&self, result: &AsyncResult) -> Result<(), Error> {
        let (limits, origins) = (&self.limits, Origins::default());
        let too_large = |what: &str, setting: &str, limit: usize| {
            Err(Error::new(
                Reason::BodyTooLarge,
                format!("{what} is larger than {limit} bytes (`[limits] {setting}`)."),
            ))
        };
        let said = result.content.decode().len() + result.failure.as_ref().map_or(0, |failure| failure.message.len());
        if said > limits.tool_response_bytes {
            return too_large("The result", "tool_response_bytes", limits.tool_response_bytes);
        }
        let files = RunFiles::new(&self.files, limits, &self.guarded, &origins, "");
        for document in &result.documents {
            match files.content(document).await.map_err(|error| named(document.label(), error))? {
                None => return Err(Error::invalid("documents", "a result's file needs a `base64` or `text` source")),
                Some(file) if file.size > limits.file_bytes => {
                    return too_large("A file", "file_bytes", limits.file_bytes);
                }
                Some(_) => {}
            }
        }
        Ok(())
    }
}

impl Deref for Engine {
    type Target = Services;

    fn deref(&self) -> &Services {
        &self.services
    }
}
