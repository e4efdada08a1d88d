//! `toolgate import`: tools from a description that already exists.

mod openapi;

use clap::{Args, Subcommand};
use http::Method;
use serde::Serialize;
use serde_json::{Map, Value, json};
use toolgate_model::definitions::{Action, Change};
use toolgate_server::config::variable;

use crate::client::{Callback, Client, Connection, typed};
use crate::terminal::{self, Format};
use crate::{Ending, Fatal, apply, document, pair, secrets};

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
    /// Replace stored tools of the same names
    #[arg(long, global = true)]
    replace: bool,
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
}

#[derive(Subcommand)]
enum Source {
    /// Make caller-hosted tools from an OpenAPI 3 document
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
        let (Found { tools, skipped, notes }, client) = match self.source {
            Source::Openapi(source) => (source.read(&self.common)?, client),
            Source::Mcp(source) => {
                let client = client?;
                (source.discover(client.clone(), &self.common).await?, Ok(client))
            }
        };
        for (label, remarks) in [("note", &notes), ("skipped", &skipped)] {
            remarks.iter().for_each(|it| terminal::remark(format!("{label}: {}: {}", it.operation, it.message)));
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
                if !self.replace {
                    refuse_to_replace(&typed::<Vec<Change>>(&applied["changes"])?)?;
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
        for tool in tools.iter_mut().filter_map(Value::as_object_mut) {
            tool.insert("headers".to_owned(), headers.clone().into());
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

fn refuse_to_replace(changes: &[Change]) -> Result<(), String> {
    let taken: Vec<_> = changes.iter().filter(|change| change.action == Action::Update).map(|it| &*it.name).collect();
    if taken.is_empty() {
        return Ok(());
    }
    let ways_out = "See how with --dry-run, then pass --replace, or keep both with --prefix";
    Err(format!("the gateway has different tools of these names: {}. {ways_out}", taken.join(", ")))
}
