//! `toolgate models`.

use clap::Args;
use serde_json::Value;
use toolgate_wire::catalog::ModelEntry;

use crate::Fatal;
use crate::client::{Connection, typed};
use crate::terminal::{self, Format, or_dash, table};

#[derive(Args)]
pub struct Models {
    /// List only the models whose ids hold this text
    text: Option<String>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    gateway: Connection,
}

impl Models {
    pub async fn run(self) -> Result<(), Fatal> {
        let mut reply = self.gateway.client()?.get("/models").await?;
        let text = self.text.unwrap_or_default().to_lowercase();
        if let Some(Value::Array(models)) = reply.get_mut("data") {
            models.retain(|model| model["id"].as_str().is_some_and(|id| id.to_lowercase().contains(&text)));
        }
        let models: Vec<ModelEntry> = typed(&reply["data"])?;
        if models.is_empty() {
            terminal::remark("No listed model matches. A host's unlisted models run all the same, as PROVIDER/NAME.");
        }
        let headings = ["ID", "TIER", "CONTEXT", "$/M IN", "$/M OUT", "TOOLS"];
        Ok(self.format.show(&reply, || table(headings, models.iter().map(row)))?)
    }
}

fn row(model: &ModelEntry) -> [String; 6] {
    [
        model.id.clone(),
        format!("{:?}", model.tier).to_lowercase(),
        or_dash(model.limits.context_tokens),
        or_dash(model.price.as_ref().map(|price| price.input)),
        or_dash(model.price.as_ref().map(|price| price.output)),
        if model.capabilities.tool_use { "yes" } else { "no" }.to_owned(),
    ]
}
