//! `toolgate import`: tools from a description that already exists.

mod openapi;

use clap::{Args, Subcommand};
use http::Method;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value, json};
use toolgate_model::definitions::{Action, Change};
use toolgate_server::config::variable;

use crate::client::{Callback, Client, Connection, typed};
use crate::terminal::{self, Format};
use crate::{Ending, Fatal, apply, document, pair, secrets};

const MAX_REPEATS: usize = 20;

#[derive(Args)]
pub struct Import {
    #[command(subcommand)]
    source: Source,
    #[command(flatten)]
    common: Common,
    /// Show the difference and change nothing
    #[arg(long, global = true)]
    dry_run: bool,
    /// Print the tools as a definitions file, and store nothing
    #[arg(long, global = true, conflicts_with = "dry_run")]
    print: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    gateway: Connection,
}

#[derive(Args)]
struct Common {
    /// Put this before each tool's name
    #[arg(long, global = true, value_name = "TEXT")]
    prefix: Option<String>,
    /// A secret header for each tool. `${NAME}` in it is read from the environment. May be repeated
    #[arg(long = "header", global = true, value_name = "NAME=VALUE", value_parser = pair)]
    headers: Vec<(String, String)>,
    /// Replace stored tools of the same names, and edits that were made to imported ones
    #[arg(long, global = true)]
    replace: bool,
}

#[derive(Subcommand)]
enum Source {
    /// Make tools from an OpenAPI or Swagger document, or update those made from it before
    Openapi(openapi::OpenApi),
    /// Make tools from those of an MCP server, which the gateway asks for them
    Mcp(Mcp),
}

#[derive(Args)]
struct Mcp {
    /// The server's Streamable HTTP endpoint. A relative one is on the callback origin
    #[arg(value_name = "URL")]
    web_url: String,
    /// Only these of its tools
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    only: Option<Vec<String>>,
    #[command(flatten)]
    callback: Callback,
}

#[derive(Default)]
struct Found {
    tools: Vec<Value>,
    /// The names of those that update a tool from an earlier import.
    updates: Vec<String>,
    /// Operations that no tool can carry out.
    skipped: Vec<Remark>,
    /// Where a tool offers less than its operation does.
    notes: Vec<Remark>,
}

#[derive(Serialize)]
struct Remark {
    operation: String,
    message: String,
}

impl Import {
    pub async fn run(self) -> Result<Ending, Fatal> {
        // Printing an OpenAPI document's tools needs no gateway, so a missing key matters only later.
        let client = self.gateway.client();
        let (Found { tools, updates, skipped, notes }, client) = match self.source {
            Source::Openapi(source) if self.print => (source.read(&self.common, &[]).await?, client),
            Source::Openapi(source) => {
                let client = client?;
                let stored: Vec<Value> = typed(&client.get("/tools").await?["data"])?;
                (source.read(&self.common, &stored).await?, Ok(client))
            }
            Source::Mcp(source) => {
                let client = client?;
                (source.discover(client.clone(), &self.common).await?, Ok(client))
            }
        };
        for (label, remarks) in [("note", &notes), ("skipped", &skipped)] {
            summarised(remarks).iter().for_each(|line| terminal::remark(format!("{label}: {line}")));
        }
        if tools.is_empty() {
            return Err("there is no tool to import".into());
        }

        let mut definitions = self.common.with_headers(tools);
        if self.print {
            document::print(definitions, self.format)?;
        } else {
            let client = client?;
            secrets::fill(&mut definitions, variable)?;
            let mut applied = apply::send(&client, &definitions, true, false).await?;
            if !self.dry_run {
                if !self.common.replace {
                    refuse_to_replace(&typed::<Vec<Change>>(&applied["changes"])?, &updates)?;
                }
                applied = apply::send(&client, &definitions, false, false).await?;
            }
            applied["skipped"] = json!(skipped);
            applied["notes"] = json!(notes);
            apply::show(&applied, self.format)?;
        }
        Ok(if skipped.is_empty() { Ending::Done } else { Ending::InPart })
    }
}

impl Common {
    /// A definitions file of these tools, each with the secret headers as they were typed.
    fn with_headers(&self, mut tools: Vec<Value>) -> Value {
        let headers: Map<_, _> = self.headers.iter().map(|(name, value)| (name.clone(), json!(value))).collect();
        for tool in &mut tools {
            let mut all = tool["headers"].as_object().cloned().unwrap_or_default();
            all.retain(|stored, _| !headers.keys().any(|name| name.eq_ignore_ascii_case(stored)));
            all.extend(headers.clone());
            tool["headers"] = all.into();
        }
        json!({"tools": tools})
    }
}

impl Mcp {
    async fn discover(self, client: Client, common: &Common) -> Result<Found, Fatal> {
        let mut server = common.with_headers(vec![json!({"webUrl": self.web_url})]);
        secrets::fill(&mut server, variable)?;
        let mut request = server["tools"][0].take();
        for (field, value) in [("prefix", json!(common.prefix)), ("only", json!(self.only))] {
            if !value.is_null() {
                request[field] = value;
            }
        }
        let reply = client.with_callback(&self.callback)?.call(Method::POST, "/tools/discover", Some(&request)).await?;
        Ok(Found { tools: typed(&reply["data"])?, ..Found::default() })
    }
}

/// A line for each remark. One that many operations share is made once.
fn summarised(remarks: &[Remark]) -> Vec<String> {
    let mut operations = IndexMap::<_, Vec<_>>::new();
    remarks.iter().for_each(|remark| operations.entry(&remark.message).or_default().push(&remark.operation));
    let lines = operations.into_iter().flat_map(|(message, operations)| match operations.len() {
        ..=MAX_REPEATS => operations.iter().map(|operation| format!("{operation}: {message}")).collect(),
        count => vec![format!("{} and {} more: {message}", operations[0], count - 1)],
    });
    lines.collect()
}

fn refuse_to_replace(changes: &[Change], updates: &[String]) -> Result<(), String> {
    let replaced = changes.iter().filter(|change| change.action == Action::Update && !updates.contains(&change.name));
    let taken: Vec<_> = replaced.map(|change| &*change.name).collect();
    if taken.is_empty() {
        return Ok(());
    }
    let ways_out = "See how with --dry-run, then pass --replace, or keep both with --prefix";
    Err(format!("the gateway has different tools of these names: {}. {ways_out}", taken.join(", ")))
}
