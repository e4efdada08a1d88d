//! The way to start a run.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use toolgate_egress::{Guarded, Policy, Trusted, TrustedOptions};
use toolgate_model::{Budgets, Journal, Limits, RateLimits, RunRequest};
use toolgate_providers::{ProviderSetupError, Providers};
use toolgate_tools::Tools;
use toolgate_wire::catalog::Catalog;
use url::Url;

use crate::services::WaitQueues;
use crate::{Context, Files, Finished, Listener, Observer, Services, driver};

pub struct EngineOptions {
    pub catalog: Catalog,
    pub limits: Limits,
    pub files: Files,
    /// Where tools and files may be.
    pub egress: Policy,
    /// For providers only.
    pub proxy: Option<Url>,
}

pub struct Engine(Arc<Services>);

impl Engine {
    /// `env` reads the variables that hold the providers' credentials.
    pub fn new(
        EngineOptions { catalog, limits, files, egress, proxy }: EngineOptions,
        store: Arc<impl Journal + RateLimits + Budgets + 'static>,
        observer: Arc<dyn Observer>,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, ProviderSetupError> {
        let connect_timeout = Duration::from_millis(limits.connect_timeout_ms);
        let guarded = Guarded::new(egress, connect_timeout);
        Ok(Self(Arc::new(Services {
            providers: Providers::new(&catalog, Trusted::new(TrustedOptions { connect_timeout, proxy }), env)?,
            tools: Tools::new(Arc::new(guarded.clone()), limits.clone()),
            catalog,
            limits,
            files,
            guarded,
            journal: store.clone(),
            rates: store.clone(),
            budgets: store,
            budget_queues: WaitQueues::default(),
            observer,
        })))
    }

    /// Runs a request to its end and commits its record.
    ///
    /// The future must be driven to its end, so that placed calls are recorded. To stop early, use [`Context::cancel`].
    pub fn run(
        &self,
        context: Context,
        request: Box<RunRequest>,
        listener: Option<&mut (dyn Listener + 'static)>,
    ) -> impl Future<Output = Finished> {
        // Boxed at once: the future takes kilobytes, which every layer above would copy.
        Box::pin(driver::run(&self.0, context, request, listener, None))
    }
}

impl Deref for Engine {
    type Target = Services;

    fn deref(&self) -> &Services {
        &self.0
    }
}
