//! Another program to measure, started from its entry in the peers file.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use serde::Deserialize;
use tempfile::TempDir;

use super::http::{Connection, Headers};
use super::upstream::Upstream;
use crate::process::Process;
use crate::{Result, Rig};

const START_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    command: Vec<String>,
    env: BTreeMap<String, String>,
    files: BTreeMap<String, String>,
    model: Option<String>,
    headers: BTreeMap<String, String>,
}

/// Killed when dropped.
pub struct Peer {
    pub port: u16,
    /// What a gateway calls the model. A plain proxy has none.
    pub model: Option<String>,
    pub headers: Headers,
    child: Child,
    dir: TempDir,
}

impl Peer {
    pub async fn start(rig: &Rig, file: &Path, name: &str, upstream: &Upstream, model: &str) -> Result<Self> {
        let text = fs::read_to_string(file).map_err(|cause| format!("cannot read {}: {cause}", file.display()))?;
        let mut entries: BTreeMap<String, Entry> = toml::from_str(&text)?;
        let entry = entries.remove(name).ok_or_else(|| format!("{} has no entry `{name}`", file.display()))?;

        let dir = TempDir::new()?;
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let values = [
            ("{port}", port.to_string()),
            ("{upstream}", upstream.base_url(&upstream.origin())),
            ("{upstream_port}", upstream.port.to_string()),
            ("{model}", model.to_owned()),
            ("{dir}", dir.path().display().to_string()),
        ];
        let fill = |text: &String| values.iter().fold(text.clone(), |text, (name, value)| text.replace(name, value));
        let fill_pair = |(name, value): (&String, _)| (name.clone(), fill(value));
        for (name, content) in &entry.files {
            fs::write(dir.path().join(name), fill(content))?;
        }

        let (program, arguments) = entry.command.split_first().ok_or_else(|| format!("`{name}` has no command"))?;
        let log = fs::File::create(dir.path().join("output.log"))?;
        let mut command = Command::new(program);
        command.args(arguments.iter().map(fill)).current_dir(&dir);
        command.env_clear().env("PATH", env::var_os("PATH").unwrap_or_default()).envs(entry.env.iter().map(fill_pair));
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let child = rig.on_measured_core(async { command.spawn() }).await?;
        let child = child.map_err(|cause| format!("cannot run {program}: {cause}. Install it, or change --beside"))?;

        let headers = entry.headers.iter().map(fill_pair).collect();
        let mut peer = Self { port, model: entry.model.as_ref().map(fill), headers, child, dir };
        peer.wait_until_listening().await.map_err(|cause| format!("{name} did not start: {cause}"))?;
        Ok(peer)
    }

    async fn wait_until_listening(&mut self) -> Result<()> {
        let deadline = Instant::now() + START_TIMEOUT;
        while Connection::to(self.port).await.is_err() {
            if self.child.try_wait()?.is_some() || Instant::now() > deadline {
                return Err(fs::read_to_string(self.dir.path().join("output.log"))?.into());
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }

    pub fn process(&self) -> Process {
        Process(self.child.id())
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
