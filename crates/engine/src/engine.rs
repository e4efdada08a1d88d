//! The way to start a run.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_egress::{Guarded, Policy, Trusted, TrustedOptions};
use toolgate_model::definitions::Origins;
use toolgate_model::{AsyncResult, Budgets, Families, Journal, Limits, RateLimits, RunRequest};
use toolgate_providers::{ProviderSetupError, Providers};
use toolgate_tools::Tools;
use toolgate_wire::catalog::Catalog;
use toolgate_wire::{Error, Reason};
use url::Url;

use crate::documents::{RunFiles, named};
use crate::fair_queue::FairQueue;
use crate::family::Driven;
use crate::services::WaitQueues;
use crate::{Context, Files, Finished, Listener, Observer, Services, driver, scheduler};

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
        store: Arc<impl Journal + Families + RateLimits + Budgets + 'static>,
        observer: Arc<dyn Observer>,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, ProviderSetupError> {
        let connect_timeout = Duration::from_millis(limits.connect_timeout_ms);
        let guarded = Guarded::new(egress, connect_timeout);
        Ok(Self(Arc::new(Services {
            providers: Providers::new(&catalog, Trusted::new(TrustedOptions { connect_timeout, proxy }), env)?,
            tools: Tools::new(Arc::new(guarded.clone()), limits.clone()),
            catalog: Arc::new(catalog),
            limits,
            files,
            guarded,
            journal: store.clone(),
            families: store.clone(),
            driven: Driven::default(),
            rates: store.clone(),
            budgets: store,
            budget_queues: WaitQueues::default(),
            schema_queue: FairQueue::new(1, usize::MAX),
            observer,
        })))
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
        Box::pin(driver::start(&self.0, context, request, listener, None))
    }

    /// Continues the run that an earlier copy of the request started, if that lost its caller. [`Self::run`] tries this
    /// by itself before it starts a run that could write.
    pub fn rejoin<'a>(
        &'a self,
        context: &'a Context,
        listener: Option<&'a mut (dyn Listener + 'static)>,
    ) -> BoxFuture<'a, Result<Option<Finished>, Error>> {
        Box::pin(driver::rejoin(&self.0, context, listener))
    }

    /// Drives background runs as tasks of `tasks`, until `stop` is cancelled. It then hands them on to other nodes.
    pub fn schedule(&self, tasks: &TaskTracker, stop: CancellationToken) {
        tasks.spawn(scheduler::schedule(self.0.clone(), tasks.clone(), stop));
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
        &self.0
    }
}
