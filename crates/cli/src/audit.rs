//! `toolgate audit`.

use clap::Args;
use serde_json::Value;

use crate::Fatal;
use crate::client::{Connection, escape};
use crate::terminal::{self, Format, table};

#[derive(Args)]
pub struct Audit {
    /// Only what this key did
    #[arg(long, value_name = "ID")]
    key_id: Option<String>,
    /// Only changes to this kind of thing
    #[arg(long, value_parser = ["tool", "flow", "environment", "origin", "key", "budget", "call", "run", "secretKey"])]
    kind: Option<String>,
    /// How many entries to show
    #[arg(long, value_name = "NUMBER")]
    limit: Option<String>,
    /// Continue an earlier list
    #[arg(long)]
    cursor: Option<String>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    gateway: Connection,
}

impl Audit {
    pub async fn run(self) -> Result<(), Fatal> {
        let filters = [("keyId", self.key_id), ("kind", self.kind), ("limit", self.limit), ("cursor", self.cursor)];
        let pairs =
            filters.iter().filter_map(|(name, value)| Some(format!("{name}={}", escape(value.as_ref()?.trim()))));
        let reply = self.gateway.client()?.get(&format!("/audit?{}", pairs.collect::<Vec<_>>().join("&"))).await?;
        let rows = reply["data"].as_array().into_iter().flatten().map(row);
        self.format.show(&reply, || table(["TIME", "BY", "ACTION", "KIND", "NAME", "DETAIL"], rows))?;
        if let Some(cursor) = reply["nextCursor"].as_str() {
            terminal::remark(format!("There are more. Add --cursor {cursor}"));
        }
        Ok(())
    }
}

fn row(entry: &Value) -> [String; 6] {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let detail =
        entry["detail"].as_object().into_iter().flatten().map(|(field, value)| format!("{field}={}", text(value)));
    let time = format!("{:.19}Z", text(&entry["at"]));
    let by = entry["keyName"].as_str().unwrap_or("the gateway's machine").to_owned();
    let [action, kind, name] = ["action", "kind", "name"].map(|field| text(&entry[field]));
    [time, by, action, kind, name, detail.collect::<Vec<_>>().join(" ")]
}
