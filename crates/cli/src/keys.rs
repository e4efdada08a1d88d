//! `toolgate keys`.

use clap::{Args, Subcommand};
use http::Method;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use serde::Serialize;
use serde_json::{Value, json};

use crate::client::{Connection, escape};
use crate::terminal::{self, Format, table};
use crate::{Fatal, trimmed};

#[derive(Args)]
pub struct Keys {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    gateway: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// List the keys, without their secrets (the default)
    List,
    /// Make a key, and print its secret this once
    Create(NewKey),
    /// Give a key a new secret, and print that this once. Its id, runs, budget and conversations stay
    Rotate(Rotation),
    /// Stop a key from working
    Revoke {
        /// The key's id, as `toolgate keys` lists it
        id: String,
    },
}

#[derive(Args, Serialize)]
#[serde(rename_all = "camelCase")]
struct NewKey {
    /// Who or what the key is for
    name: String,
    /// `run` only runs, lists models and reads its own runs. `viewer` reads all runs, usage and definitions
    #[arg(long, default_value = "run", value_parser = ["run", "viewer", "admin"])]
    role: String,
    /// The only environment that it runs in
    #[arg(short, long, value_name = "NAME")]
    environment: Option<String>,
    /// The only models that it may use. A name may end in `*`
    #[arg(long, value_delimiter = ',', value_name = "A,B", value_parser = trimmed)]
    models: Option<Vec<String>>,
    /// The only flows that it may run
    #[arg(long, value_delimiter = ',', value_name = "A,B", value_parser = trimmed)]
    flows: Option<Vec<String>>,
    /// The only stored tools that it may use
    #[arg(long, value_delimiter = ',', value_name = "A,B", value_parser = trimmed)]
    tools: Option<Vec<String>>,
    /// Its rate limit
    #[arg(long, value_name = "NUMBER")]
    requests_per_minute: Option<u32>,
    /// What it may spend
    #[arg(long, value_name = "DOLLARS")]
    budget_usd: Option<serde_json::Number>,
    /// How often the budget starts afresh
    #[arg(long, requires = "budget_usd", value_parser = ["day", "month", "total"])]
    budget_period: Option<String>,
    /// When it stops working: a time in RFC 3339, a date in UTC, or a span from now such as 90d
    #[arg(long, value_name = "TIME", value_parser = expiry)]
    expires_at: Option<Timestamp>,
}

#[derive(Args, Serialize)]
#[serde(rename_all = "camelCase")]
struct Rotation {
    /// The key's id, as `toolgate keys` lists it
    #[serde(skip)]
    id: String,
    /// How long the old secret still works. By default it stops at once
    #[arg(long, value_name = "SECONDS")]
    grace_seconds: Option<u32>,
    /// A new expiry, written as for `create`
    #[arg(long, value_name = "TIME", value_parser = expiry)]
    expires_at: Option<Timestamp>,
}

fn expiry(text: &str) -> Result<Timestamp, &'static str> {
    let text = text.trim();
    let from_now = || Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_add(text.parse::<Span>().ok()?).ok();
    let time =
        text.parse().or_else(|_| format!("{text}T00:00Z").parse()).ok().or_else(|| Some(from_now()?.timestamp()));
    time.ok_or("expected a time like 2027-01-31T09:00:00Z, a date, or a span like 90d")
}

impl Keys {
    pub async fn run(self) -> Result<(), Fatal> {
        let client = self.gateway.client()?;
        match self.action.unwrap_or(Action::List) {
            Action::List => {
                let reply = client.get("/keys").await?;
                let rows = reply["data"].as_array().into_iter().flatten().map(row);
                self.format.show(&reply, || table(["ID", "NAME", "ROLE", "LIMITS"], rows))?;
            }
            Action::Create(new) => {
                let reply = client.call(Method::POST, "/keys", Some(&json!(new))).await?;
                terminal::remark(format!("Made {}. Its secret is shown only this once.", text(&reply["id"])));
                self.format.show(&reply, || text(&reply["key"]))?;
            }
            Action::Rotate(rotation) => {
                let path = format!("/keys/{}/rotate", escape(rotation.id.trim()));
                let reply = client.call(Method::POST, &path, Some(&json!(rotation))).await?;
                terminal::remark(format!("Rotated {}. Its new secret is shown only this once.", text(&reply["id"])));
                self.format.show(&reply, || text(&reply["key"]))?;
            }
            Action::Revoke { id } => {
                let reply = client.call(Method::DELETE, &format!("/keys/{}", escape(id.trim())), None).await?;
                self.format.show(&reply, || format!("Revoked {id}."))?;
            }
        }
        Ok(())
    }
}

fn row(key: &Value) -> [String; 4] {
    let fields = key.as_object().into_iter().flatten();
    let limits = fields.filter(|(field, value)| !matches!(field.as_str(), "id" | "name" | "role") && !value.is_null());
    let limits: Vec<_> = limits.map(|(field, value)| format!("{field}={}", text(value))).collect();
    [text(&key["id"]), text(&key["name"]), text(&key["role"]), limits.join(" ")]
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
