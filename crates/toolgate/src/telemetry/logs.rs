//! The program's own log, on standard error.

use toolgate_engine::{Run, Status, Trace};
use tracing::Level;
use tracing_subscriber::EnvFilter;

use super::{flow_name, name_of};
use crate::cli::Fatal;
use crate::config::variable;

pub fn start_logging() -> Result<(), Fatal> {
    let filter = EnvFilter::try_new(variable("TOOLGATE_LOG").unwrap_or_else(|| "toolgate=info".into()));
    let filter = filter.map_err(|cause| format!("TOOLGATE_LOG: {cause}. Give a filter such as toolgate=debug"))?;
    // rmcp logs whole messages, and those can hold secrets.
    let filter = filter.add_directive("rmcp=off".parse()?);
    // A full disk must not turn a line of the log into a panic.
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).log_internal_errors(false);
    match variable("TOOLGATE_LOG_FORMAT").map(|format| format.to_lowercase()).as_deref() {
        None | Some("text") => log.init(),
        Some("json") => log.json().flatten_event(true).init(),
        Some(other) => return Err(format!("TOOLGATE_LOG_FORMAT is `{other}`. It must be `text` or `json`").into()),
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
