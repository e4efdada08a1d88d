//! `toolgate backup` and `toolgate copy-store`, which work on a data directory and need no running gateway.

use std::path::PathBuf;

use clap::Args;
use secrecy::SecretString;
use serde_json::json;
use toolgate_store::Store;

use crate::Fatal;
use crate::terminal::Format;

#[derive(Args)]
struct Source {
    /// The gateway's data directory
    #[arg(long, env = "TOOLGATE_DATA_DIR", default_value = "toolgate-data", value_name = "DIR", value_parser = super::path)]
    data_dir: PathBuf,
}

#[derive(Args)]
pub struct Backup {
    /// The file to make. It must not exist
    file: PathBuf,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct CopyStore {
    /// An empty PostgreSQL database
    #[arg(long, env = "TOOLGATE_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    to: SecretString,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    format: Format,
}

impl Backup {
    pub async fn run(self) -> Result<(), Fatal> {
        if toolgate_server::config::variable("TOOLGATE_DATABASE_URL").is_some() {
            let problem = "TOOLGATE_DATABASE_URL is set, so the gateway's state is in PostgreSQL";
            return Err(format!("{problem}. Use pg_dump, or unset it to back up a data directory").into());
        }
        Store::backup(&self.source.data_dir, &self.file).await?;
        let file = self.file.display().to_string();
        let said = || format!("Wrote {file}. The secret key is not in it: keep a copy of that too.");
        Ok(self.format.show(&json!({"success": true, "file": file}), said)?)
    }
}

impl CopyStore {
    pub async fn run(self) -> Result<(), Fatal> {
        let runs = Store::copy_to(&self.source.data_dir, &self.to).await?;
        let next = "Start the gateway with --database-url, and with the same secret key in TOOLGATE_SECRET_KEY";
        let said = || format!("Copied the definitions, the keys and {runs} runs. {next}.");
        Ok(self.format.show(&json!({"success": true, "runs": runs}), said)?)
    }
}
