//! `toolgate serve`.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Args;
use rustix::process::Signal;
use secrecy::{ExposeSecret, SecretString};
use tokio::signal::unix::{SignalKind, signal};
use toolgate_server::config::variable;
use toolgate_server::web::{self, Current, Server};

use crate::config_file::ConfigFile;
use crate::{Fatal, NO_PROVIDER, path, trimmed};

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    config: ConfigFile,
    /// The address and port to listen on
    #[arg(long, env = "TOOLGATE_LISTEN", default_value = "127.0.0.1:4747", value_name = "ADDRESS", value_parser = trimmed)]
    listen: String,
    /// Where the SQLite database and its secret key are kept
    #[arg(long, env = "TOOLGATE_DATA_DIR", default_value = "toolgate-data", value_name = "DIR", value_parser = path)]
    data_dir: PathBuf,
    /// Keep state in PostgreSQL instead
    #[arg(long, env = "TOOLGATE_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    database_url: Option<SecretString>,
    /// Let tools be on loopback and private addresses. The gateway itself then listens only on loopback
    #[arg(long)]
    dev: bool,
}

impl Serve {
    pub async fn run(self) -> Result<(), Fatal> {
        // Once this is handled, a write past a limit on file size fails like one to a full disk, and kills nothing.
        let _file_too_large = signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?;
        // From the start, so that an early one waits instead of killing the process.
        let hangups = signal(SignalKind::hangup())?;
        toolgate_server::telemetry::start_logging()?;
        let server = Server::bind(self.address().await?).await?;
        let state = match self.database_url {
            Some(_) => "PostgreSQL".to_owned(),
            None => std::path::absolute(&self.data_dir)?.display().to_string(),
        };
        let app = self.config.app(self.data_dir, self.database_url, self.dev).await?;
        if let Some(key) = app.store.ensure_admin(variable("TOOLGATE_ADMIN_KEY").map(Into::into).as_ref()).await? {
            println!("Admin key, shown only this once: {}", key.expose_secret());
        }

        let stop = web::stop_signal()?;
        let providers: Vec<_> = app.engine.catalog.providers().map(|provider| provider.id.as_str()).collect();
        let scheme = if app.tls.is_some() { "https" } else { "http" };
        tracing::info!(providers = providers.join(","), "listening on {scheme}://{}", server.address);
        tracing::info!("the console is at {scheme}://{}/console", server.address);
        tracing::info!("state is kept in {state}");
        if let Some(reminder) = self.config.overlooked() {
            tracing::warn!("{reminder}");
        }
        if providers == ["builtin"] {
            tracing::info!("{NO_PROVIDER}");
        }
        let current = Current::new(app);
        tokio::spawn(reload_on(hangups, self.config, current.clone()));
        server.serve(current, stop).await;
        Ok(())
    }

    async fn address(&self) -> Result<SocketAddr, Fatal> {
        let bad =
            |cause| format!("--listen {}: {cause}. Give an address and a port, such as 127.0.0.1:4747", self.listen);
        let address = tokio::net::lookup_host(&self.listen).await.map_err(|cause| bad(cause.to_string()))?.min();
        let address = address.ok_or_else(|| bad("it has no address".to_owned()))?;
        if self.dev && !address.ip().is_loopback() {
            let way_out = "To serve other hosts, name the tools' ranges under `[egress] allow` instead";
            return Err(
                format!("--dev lets tools reach private addresses, so it listens only on loopback. {way_out}").into()
            );
        }
        Ok(address)
    }
}

async fn reload_on(mut hangups: tokio::signal::unix::Signal, config: ConfigFile, current: Current) {
    while hangups.recv().await.is_some() {
        let (config, current) = (config.clone(), current.clone());
        // Reading files and building a catalog must not hold up requests.
        let reloading =
            tokio::task::spawn_blocking(move || config.reload(&current.app()).map(|app| current.replace(app)));
        match reloading.await.map_err(Fatal::from).flatten() {
            Ok(()) => tracing::info!("the config was reloaded"),
            Err(problem) => tracing::error!("the config was not reloaded, and nothing has changed: {problem}"),
        }
    }
}
