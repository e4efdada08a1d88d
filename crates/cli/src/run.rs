//! `toolgate run`.

use std::io::{self, IsTerminal};

use clap::Args;
use serde_json::{Map, Value, json};
use toolgate_model::{CallRecord, Run, Status};

use crate::client::{Callback, Connection, typed};
use crate::terminal::{self, Format};
use crate::{Ending, Fatal, pair, report};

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
        let mut progress = Progress { types_text: io::stdout().is_terminal(), typed: String::new() };
        let watch = |kind: &str, data: &Value| if self.format.json { Ok(()) } else { progress.event(kind, data) };
        let reply = client.run_flow(&self.flow, options, watch).await;
        let last_turn = progress.end_turn()?;
        let reply = reply?;

        let run: Run = typed(&reply)?;
        if self.format.json {
            terminal::print_json(&reply)?;
        } else {
            if run.output != last_turn.as_str() {
                terminal::say(run.output.decode())?;
            }
            terminal::remark(report::ending(&run));
        }
        Ok(if run.status == Status::Succeeded { Ending::Done } else { Ending::InPart })
    }
}

struct Progress {
    /// A person sees each turn as it is written. A pipe gets only the final answer.
    types_text: bool,
    typed: String,
}

impl Progress {
    fn event(&mut self, kind: &str, data: &Value) -> Result<(), Fatal> {
        match kind {
            "content.delta" if self.types_text => {
                let text = data["value"].as_str().unwrap_or_default();
                self.typed += text;
                terminal::print(&terminal::harmless(text))?;
            }
            "tool.started" => {
                self.end_turn()?;
                terminal::remark(report::placing(&typed(data)?));
            }
            "tool.completed" | "tool.failed" => {
                self.end_turn()?;
                let call: CallRecord = typed(data)?;
                terminal::remark(report::outcome(&call));
            }
            _ => {}
        }
        Ok(())
    }

    /// Ends the line that was being typed, and returns its turn's text.
    fn end_turn(&mut self) -> io::Result<String> {
        if !self.typed.is_empty() {
            terminal::print("\n")?;
        }
        Ok(std::mem::take(&mut self.typed))
    }
}
