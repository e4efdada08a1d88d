//! `toolgate rekey`. The keys come from the environment, which other users cannot read as they can arguments.

use std::path::PathBuf;

use clap::Args;
use secrecy::SecretString;
use serde_json::json;
use toolgate_server::config::variable;
use toolgate_store::{Options, Store};

use crate::Fatal;
use crate::terminal::Format;

#[derive(Args)]
#[command(after_help = "Stop every gateway first. The present key is TOOLGATE_SECRET_KEY, and the new one is \
    TOOLGATE_NEW_SECRET_KEY. A key that is kept in the data directory needs neither, and is replaced by a random one.")]
pub struct Rekey {
    /// The gateway's data directory
    #[arg(long, env = "TOOLGATE_DATA_DIR", default_value = "toolgate-data", value_name = "DIR", value_parser = super::path)]
    data_dir: PathBuf,
    /// Its PostgreSQL database, if it has one
    #[arg(long, env = "TOOLGATE_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    database_url: Option<SecretString>,
    #[command(flatten)]
    format: Format,
}

impl Rekey {
    pub async fn run(self) -> Result<(), Fatal> {
        let Self { data_dir, database_url, format } = self;
        let [secret_key, new_key] =
            ["TOOLGATE_SECRET_KEY", "TOOLGATE_NEW_SECRET_KEY"].map(|name| variable(name).map(Into::into));
        let file = Store::rekey(Options { data_dir, database_url, secret_key, ..Options::default() }, new_key).await?;
        let file = file.map(|file| file.display().to_string());
        let next = match &file {
            Some(file) => format!("The new key is in {file}"),
            None => "Start the gateway with the new key in TOOLGATE_SECRET_KEY".to_owned(),
        };
        let said = || format!("Changed the secret key. {next}. Earlier backups still need the old one.");
        Ok(format.show(&json!({"success": true, "keyFile": file}), said)?)
    }
}
