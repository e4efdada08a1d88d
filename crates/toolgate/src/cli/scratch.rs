//! A gateway whose state is thrown away.

use std::path::Path;
use std::sync::Arc;

use tempfile::TempDir;
use toolgate_store::{Options, Store};

use super::Fatal;
use crate::app::App;
use crate::config::{Config, variable};

/// The state lasts as long as the directory is held.
pub async fn app(config: Option<&Path>, dev: bool) -> Result<(Arc<App>, TempDir), Fatal> {
    let (config, data_dir) = (Config::load(config)?, tempfile::tempdir()?);
    let secret_key = variable("TOOLGATE_SECRET_KEY").map(Into::into);
    let options = Options { data_dir: data_dir.path().into(), database_url: None, secret_key, log: config.log.clone() };
    Ok((App::new(config, Store::open(options).await?, dev)?, data_dir))
}
