//! What `/metrics` shows. No label takes a value that a caller or a model can invent.

use std::collections::BTreeSet;
use std::fmt::Display;

use arc_swap::ArcSwap;
use foldhash::HashSet;
use http::StatusCode;
use parking_lot::Mutex;
use toolgate_engine::Context;
use toolgate_model::{Attempt, OriginSource, Resting, Run};
use toolgate_wire::catalog::Catalog;

use super::prometheus::{Counter, Family, Histogram, Labels, heading};
use super::{failure_reason, flow_name, name_of, tool_name};

/// The gateway as it is at this moment.
pub struct Load {
    pub is_ready: bool,
    pub runs: usize,
    pub bytes_in_flight: usize,
    pub queued_bytes: usize,
    pub resting: Vec<Resting>,
}

pub struct Metrics {
    listed_models: ArcSwap<HashSet<String>>,
    counts: Mutex<(Families, Labels)>,
}

#[derive(Clone)]
struct Families {
    responses: Family<Counter>,
    runs: Family<Counter>,
    run_time: Family<Histogram>,
    attempts: Family<Counter>,
    attempt_time: Family<Histogram>,
    tokens: Family<Counter>,
    cost: Family<Counter>,
    calls: Family<Counter>,
    call_time: Family<Histogram>,
}

impl Metrics {
    pub(super) fn new(catalog: &Catalog) -> Self {
        let families = Families {
            responses: Family::new("toolgate_http_responses_total", "Responses on every route."),
            runs: Family::new("toolgate_runs_total", "Runs that have ended, child runs too."),
            run_time: Family::new("toolgate_run_duration_seconds", "How long runs took."),
            attempts: Family::new("toolgate_provider_requests_total", "Requests to providers, retries too."),
            attempt_time: Family::new("toolgate_provider_request_duration_seconds", "How long providers took."),
            tokens: Family::new(
                "toolgate_tokens_total",
                "Input includes cached tokens, and output includes reasoning.",
            ),
            cost: Family::new("toolgate_cost_usd_total", "The cost of the requests that have a price."),
            calls: Family::new("toolgate_tool_calls_total", "Calls to the tools that the gateway runs."),
            call_time: Family::new("toolgate_tool_call_duration_seconds", "How long tools took."),
        };
        Self {
            listed_models: ArcSwap::from_pointee(listed(catalog)),
            counts: Mutex::new((families, Labels::default())),
        }
    }

    pub fn use_catalog(&self, catalog: &Catalog) {
        self.listed_models.store(listed(catalog).into());
    }

    pub fn count_response(&self, status: StatusCode) {
        let (families, labels) = &mut *self.counts.lock();
        families.responses.add(labels.of(&[("code", status.as_str())]), 1.0);
    }

    pub(super) fn count_run(&self, context: &Context, run: &Run) {
        let model = ("model", run.model.as_ref().map_or("", |model| self.model_label(&model.id)));
        let reason = run.error.as_ref().map(|error| name_of(error.reason)).unwrap_or_default();
        let (flow, status) = (("flow", flow_name(run).unwrap_or_default()), ("status", run.status.as_str()));
        let (families, labels) = &mut *self.counts.lock();
        families.runs.add(labels.of(&[model, flow, status, ("reason", &reason)]), 1.0);
        families.run_time.add(labels.of(&[model, flow]), run.milliseconds);
        run.responses.iter().for_each(|attempt| self.count_attempt(families, labels, attempt));
        for call in &run.tool_calls {
            let (tool, source) =
                (("tool", &*tool_name(context, call)), call.origin_source.map_or("", OriginSource::as_str));
            let outcome = failure_reason(call).unwrap_or("ok");
            families.calls.add(labels.of(&[tool, ("origin_source", source), ("outcome", outcome)]), 1.0);
            families.call_time.add(labels.of(&[tool]), call.milliseconds);
        }
    }

    fn count_attempt(&self, families: &mut Families, labels: &mut Labels, attempt: &Attempt) {
        let (provider, model) = (("provider", &*attempt.provider), ("model", self.model_label(&attempt.model)));
        let (used, failure) = (&attempt.usage, attempt.error.as_ref().map(|error| name_of(error.reason)));
        families.attempts.add(labels.of(&[provider, model, ("outcome", failure.as_deref().unwrap_or("ok"))]), 1.0);
        let both = labels.of(&[provider, model]);
        families.attempt_time.add(both, attempt.milliseconds);
        used.cost_usd.into_iter().for_each(|cost| families.cost.add(both, cost));
        let tokens = [
            ("input", used.input_tokens),
            ("output", used.output_tokens),
            ("cache_read", used.cache_read_tokens),
            ("cache_write", used.cache_write_tokens),
            ("reasoning", used.reasoning_tokens),
        ];
        for (kind, count) in tokens.into_iter().filter(|(_, count)| *count > 0) {
            families.tokens.add(labels.of(&[provider, model, ("type", kind)]), count as f64);
        }
    }

    fn model_label<'a>(&self, id: &'a str) -> &'a str {
        if self.listed_models.load().contains(id) { id } else { "other" }
    }

    pub(super) fn render(&self, load: Load, dropped_spans: u64) -> String {
        // A copy, so that no run waits while the text is written.
        let Families { responses, runs, run_time, attempts, attempt_time, tokens, cost, calls, call_time } =
            self.counts.lock().0.clone();
        let families: [&dyn Display; _] =
            [&responses, &runs, &run_time, &attempts, &attempt_time, &tokens, &cost, &calls, &call_time];
        let readings = [
            ("toolgate_ready", "gauge", "Whether new runs are admitted.", load.is_ready.into()),
            ("toolgate_runs_in_flight", "gauge", "Runs under way, without their children.", load.runs),
            (
                "toolgate_in_flight_bytes",
                "gauge",
                "What counts against the limit on bytes in flight.",
                load.bytes_in_flight,
            ),
            ("toolgate_log_queue_bytes", "gauge", "Records that wait to be written.", load.queued_bytes),
            ("toolgate_spans_dropped_total", "counter", "Spans not exported.", dropped_spans as usize),
        ];
        let readings =
            readings.map(|(name, kind, help, value)| format!("{}{name} {value}\n", heading(name, kind, help)));
        families.iter().map(ToString::to_string).chain(readings).chain([self.render_resting(&load.resting)]).collect()
    }

    fn render_resting(&self, resting: &[Resting]) -> String {
        const NAME: &str = "toolgate_provider_resting";
        let mut labels = Labels::default();
        let series = resting.iter().map(|Resting { provider, key, model, reason, .. }| {
            let model = model.as_deref().map_or("", |model| self.model_label(model));
            let pairs = [
                ("provider", &**provider),
                ("key", key.as_deref().unwrap_or("")),
                ("model", model),
                ("reason", reason),
            ];
            format!("{NAME}{{{}}} 1\n", labels.of(&pairs))
        });
        let help = "What requests are passing over. An empty key or model stands for all.";
        [heading(NAME, "gauge", help)].into_iter().chain(series.collect::<BTreeSet<_>>()).collect()
    }
}

fn listed(catalog: &Catalog) -> HashSet<String> {
    let aliased = catalog.aliases().flat_map(|(_, models)| models);
    catalog.models().chain(aliased).map(|model| model.id.clone()).collect()
}
