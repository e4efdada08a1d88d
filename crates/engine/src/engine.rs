//! What every run shares, and the one way to start a run.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use toolgate_egress::{Guarded, Policy, Trusted, TrustedOptions};
use toolgate_model::definitions::Definitions;
use toolgate_model::{Caller, Journal, Limits, Run, RunId, RunRequest};
use toolgate_providers::{ProviderSetupError, Providers};
use toolgate_wire::catalog::Catalog;
use url::Url;

use crate::session::{Lines, Session};
use crate::tools::Connections;
use crate::{Files, Listener, Observer};

pub struct EngineOptions {
    pub catalog: Catalog,
    pub limits: Limits,
    pub files: Files,
    /// Where tools and files may be.
    pub egress: Policy,
    /// For providers only.
    pub proxy: Option<Url>,
}

pub struct Engine {
    pub catalog: Catalog,
    pub limits: Limits,
    pub files: Files,
    pub(crate) providers: Providers,
    pub(crate) guarded: Guarded,
    pub(crate) mcp: Connections,
    pub(crate) journal: Arc<dyn Journal>,
    pub(crate) observer: Arc<dyn Observer>,
    pub(crate) budget_lines: Lines,
}

/// The circumstances of one run.
pub struct Context {
    pub id: RunId,
    pub caller: Caller,
    pub definitions: Arc<Definitions>,
    /// Cancelled when the caller leaves. Calls that were placed still finish; nothing new starts.
    pub cancel: CancellationToken,
}

impl Engine {
    /// `env` reads the variables that hold the providers' credentials.
    pub fn new(
        EngineOptions { catalog, limits, files, egress, proxy }: EngineOptions,
        journal: Arc<dyn Journal>,
        observer: Arc<dyn Observer>,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, ProviderSetupError> {
        let connect_timeout = Duration::from_millis(limits.connect_timeout_ms);
        let providers = Providers::new(&catalog, Trusted::new(TrustedOptions { connect_timeout, proxy }), env)?;
        let guarded = Guarded::new(egress, connect_timeout);
        Ok(Self {
            catalog,
            limits,
            files,
            providers,
            guarded,
            mcp: Connections::default(),
            journal,
            observer,
            budget_lines: Lines::default(),
        })
    }

    /// Runs a request to its end and commits its record. A failure is in the record's `error`.
    ///
    /// The future must be driven to its end, so that placed calls are recorded. To stop early, use [`Context::cancel`].
    pub fn run(
        &self,
        context: Context,
        request: Box<RunRequest>,
        listener: Option<&mut (dyn Listener + 'static)>,
    ) -> impl Future<Output = Run> {
        // Boxed at once: it takes kilobytes, which every layer above would copy, the spawning of its task ten times.
        Box::pin(Session::run(self, context, request, listener, None))
    }
}
