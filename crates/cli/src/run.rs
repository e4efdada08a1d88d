//! `toolgate run`.

use std::io;

use clap::Args;
use serde_json::{Map, Value, json};

use crate::client::{Callback, Connection};
use crate::follow::Follower;
use crate::terminal::Format;
use crate::{Ending, Fatal, pair};

#[derive(Args)]
pub struct RunFlow {
    /// The flow's name
    flow: String,
    /// A user's message, which follows the flow's prompt. `-` reads it from standard input
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// A parameter, as text. May be repeated
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = pair)]
    params: Vec<(String, String)>,
    /// Parameters of any type, as a JSON object. --param wins over it
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Map<String, Value>>(text))]
    parameters: Option<Map<String, Value>>,
    /// Run the version that is pinned there, with that environment's tool URLs
    #[arg(short, long, value_name = "NAME")]
    environment: Option<String>,
    /// Run this version of the flow
    #[arg(long, value_name = "NUMBER")]
    version: Option<u32>,
    /// Start from this template
    #[arg(long, value_name = "NAME")]
    entrypoint: Option<String>,
    /// Use this model in place of the flow's own
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Tag the run. May be repeated
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// The customer that the run is for
    #[arg(long, value_name = "ID")]
    customer_id: Option<String>,
    #[command(flatten)]
    callback: Callback,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    gateway: Connection,
}

impl RunFlow {
    pub async fn run(self) -> Result<Ending, Fatal> {
        let mut parameters = self.parameters.unwrap_or_default();
        parameters.extend(self.params.into_iter().map(|(name, value)| (name, value.into())));
        let message = match self.message {
            Some(text) if text == "-" => {
                Some(io::read_to_string(io::stdin()).map_err(|cause| format!("cannot read the message: {cause}"))?)
            }
            given => given,
        };
        let options = json!({
            "messages": message.map(|text| [json!({"type": "user", "value": text})]),
            "parameters": parameters,
            "environment": self.environment,
            "version": self.version,
            "entrypoint": self.entrypoint,
            "overrideModel": self.model,
            "tags": self.tags,
            "customerId": self.customer_id,
        });
        let client = self.gateway.client()?.with_callback(&self.callback)?;
        Follower::new(client, self.format).run_flow(&self.flow, options).await
    }
}
