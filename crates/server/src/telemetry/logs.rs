//! The program's own log, on standard error.

use toolgate_model::{Run, Status, Trace};
use tracing::Level;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::prelude::*;

use super::{flow_name, name_of};
use crate::config::variable;

pub fn start_logging() -> Result<(), String> {
    let wanted = variable("TOOLGATE_LOG").unwrap_or_else(|| "toolgate=info".into()).replace(' ', "");
    let wanted: Targets = wanted.trim_matches(',').parse().map_err(|cause| {
        format!("TOOLGATE_LOG: {cause}. Give a level such as debug, or a filter such as info,toolgate::run=debug")
    })?;
    // Libraries log whole messages and frames, and those can hold secrets.
    let ours = filter_fn(|event| event.target().starts_with("toolgate"));
    let log = tracing_subscriber::registry().with(wanted).with(ours);
    // A full disk must not turn a line of the log into a panic.
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    match variable("TOOLGATE_LOG_FORMAT").map(|format| format.to_lowercase()).as_deref() {
        None | Some("text") => log.with(lines).init(),
        Some("json") => log.with(lines.json().flatten_event(true)).init(),
        Some(other) => return Err(format!("TOOLGATE_LOG_FORMAT is `{other}`. It must be `text` or `json`")),
    }
    Ok(())
}

pub(super) fn run_ended(trace: &Trace, run: &Run) {
    macro_rules! line {
        ($level:expr) => {
            tracing::event!(
                target: "toolgate::run",
                $level,
                run = run.id,
                status = run.status.as_str(),
                reason = run.error.as_ref().map(|error| name_of(error.reason)),
                model = run.model.as_ref().map(|model| &model.id),
                flow = flow_name(run),
                key = run.key_id,
                milliseconds = run.milliseconds,
                cost_usd = run.usage.cost_usd,
                trace_id = format!("{:032x}", trace.id),
                "run ended"
            )
        };
    }
    match (&run.error, run.status) {
        (Some(error), _) if error.code >= 500 => line!(Level::WARN),
        (_, Status::Degraded) => line!(Level::INFO),
        _ => line!(Level::DEBUG),
    }
}
