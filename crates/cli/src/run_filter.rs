//! The options that choose runs from the log.

use clap::Args;
use jiff::{Span, SpanRelativeTo, Timestamp};
use serde::Serialize;
use serde_json::{Value, json};
use toolgate_model::Status;

use crate::client::escape;

#[derive(Args, Serialize)]
#[command(next_help_heading = "Filters")]
#[serde(rename_all = "camelCase")]
pub struct RunFilter {
    /// Pending, Waiting, Succeeded, Degraded, Failed, Cancelled or Interrupted
    #[arg(long, value_parser = status)]
    status: Option<Status>,
    /// Runs of this flow
    #[arg(long)]
    flow: Option<String>,
    /// Runs in this environment
    #[arg(short, long)]
    environment: Option<String>,
    /// Runs with this tag
    #[arg(long)]
    tag: Option<String>,
    /// Runs for this customer
    #[arg(long)]
    customer_id: Option<String>,
    /// Runs of this conversation
    #[arg(long)]
    conversation_id: Option<String>,
    /// Runs that called this tool
    #[arg(long)]
    tool: Option<String>,
    /// Runs with a call whose host was decided this way
    #[arg(long, value_parser = ["toolDefinition", "environmentBinding", "callerSupplied"])]
    origin_source: Option<String>,
    /// Runs with all of these words in their input, output or calls
    #[arg(short, long = "search", value_name = "WORDS")]
    q: Option<String>,
    /// Runs that started at or after this date or RFC 3339 time, or this long ago, such as 7d or 12h
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<String>,
    /// Runs that started before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<String>,
}

impl RunFilter {
    /// The path that lists these runs. `more` is an object of further parameters.
    pub fn path(&self, more: Value) -> String {
        let own = json!(self);
        let fields = [&own, &more].into_iter().filter_map(Value::as_object).flatten();
        let pair = |(name, value): (&String, &Value)| {
            format!("{name}={}", value.as_str().map_or_else(|| value.to_string(), escape))
        };
        format!("/runs?{}", fields.filter(|(_, value)| !value.is_null()).map(pair).collect::<Vec<_>>().join("&"))
    }
}

fn status(name: &str) -> Result<Status, String> {
    let named = Status::ALL.into_iter().find(|status| status.as_str().eq_ignore_ascii_case(name));
    named.ok_or_else(|| format!("expected one of {}", Status::ALL.map(Status::as_str).join(", ")))
}

/// Anything but a length of time is for the gateway to read.
fn time(text: &str) -> Result<String, jiff::Error> {
    let Ok(span) = text.parse::<Span>() else { return Ok(text.to_owned()) };
    let ago = span.abs().to_duration(SpanRelativeTo::days_are_24_hours())?;
    Ok(Timestamp::now().checked_sub(ago)?.to_string())
}
