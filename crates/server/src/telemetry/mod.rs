//! Logs, metrics and traces. All three are made from the record of a run that has ended, and hold nothing that was said.

mod logs;
mod metrics;
mod prometheus;
mod traces;

use std::borrow::Cow;

use serde::Serialize;
use toolgate_engine::{Context, Observer};
use toolgate_model::{CallRecord, Run, Trace};
use toolgate_wire::catalog::Catalog;

pub use self::logs::start_logging;
pub use self::metrics::Load;
use self::metrics::Metrics;
use self::traces::{Exporter, Settings};
use crate::config::variable;

pub struct Telemetry {
    pub metrics: Metrics,
    exporter: Option<Exporter>,
}

impl Telemetry {
    pub fn start(catalog: &Catalog) -> Self {
        // OpenTelemetry asks that a bad setting never stop the program.
        let settings = Settings::read(&variable).inspect_err(|problem| tracing::error!("traces are off: {problem}"));
        Self { metrics: Metrics::new(catalog), exporter: settings.ok().flatten().map(Exporter::start) }
    }

    /// Decides whether a trace is kept, before any tool is told.
    pub fn sample(&self, trace: &mut Trace) {
        if let Some(exporter) = &self.exporter {
            trace.sampled = exporter.sampler.keeps(trace);
        }
    }

    /// The text of `/metrics`.
    pub fn report(&self, load: Load) -> String {
        self.metrics.render(load, self.exporter.as_ref().map_or(0, Exporter::dropped))
    }

    /// Sends the spans that are waiting.
    pub async fn close(&self) {
        if let Some(exporter) = &self.exporter {
            exporter.close().await;
        }
    }
}

impl Observer for Telemetry {
    fn run_ended(&self, context: &Context, run: &Run) {
        logs::run_ended(&context.caller.trace, run);
        self.metrics.count_run(context, run);
        if let Some(exporter) = self.exporter.as_ref().filter(|_| context.caller.trace.sampled) {
            exporter.export(context, run);
        }
    }
}

/// What the API calls a variant of an enum.
fn name_of(variant: impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
}

/// A name that is no stored tool's is the model's own text.
fn tool_name<'a>(context: &Context, call: &'a CallRecord) -> Cow<'a, str> {
    Some(call.name.decode()).filter(|name| context.definitions.tool(name).is_ok()).unwrap_or("unknown".into())
}

fn failure_reason(call: &CallRecord) -> Option<&str> {
    call.failure.as_ref().map(|failure| failure.reason.as_deref().unwrap_or("failed"))
}

/// Its flow, if that exists.
fn flow_name(run: &Run) -> Option<&str> {
    run.flow.as_deref().filter(|_| run.version.is_some())
}
