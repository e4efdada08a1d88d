//! The real binary, running in a temporary directory.

mod builder;

use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::{fmt, fs};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub use builder::GatewayBuilder;

use crate::{Request, eventually};

/// The `TOOLGATE_ADMIN_KEY` of every gateway, which requests carry unless told otherwise.
pub const ADMIN_KEY: &str = "tg_admin_key_for_tests_0123456789abcdef";

/// The process exited before it listened.
#[derive(Debug)]
pub struct StartFailure {
    pub status: ExitStatus,
    pub log: String,
}

impl fmt::Display for StartFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the gateway did not start ({}):\n{}", self.status, self.log)
    }
}

/// Killed when dropped; its log is printed if the test is failing.
#[derive(Debug)]
pub struct Gateway {
    settings: GatewayBuilder,
    dir: TempDir,
    child: Child,
    port: u16,
}

impl Gateway {
    /// `binary` is usually `env!("CARGO_BIN_EXE_toolgate")`.
    pub fn builder(binary: impl Into<PathBuf>) -> GatewayBuilder {
        GatewayBuilder::new(binary.into())
            .env("TOOLGATE_ADMIN_KEY", ADMIN_KEY)
            // No test may ask a cloud's metadata service for credentials.
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("NO_GCE_CHECK", "true")
            .env("AZURE_TOKEN_CREDENTIALS", "dev")
    }

    async fn start(settings: GatewayBuilder) -> Result<Self, StartFailure> {
        let dir = TempDir::new().expect("a temporary directory");
        let mut gateway = Self { child: spawn(&settings, dir.path()), settings, dir, port: 0 };
        gateway.wait_until_listening(0).await?;
        Ok(gateway)
    }

    async fn wait_until_listening(&mut self, log_offset: usize) -> Result<(), StartFailure> {
        let outcome = eventually("the gateway to listen", || {
            if let Some(status) = self.child.try_wait().expect("the gateway's status") {
                return Some(Err(StartFailure { status, log: self.log() }));
            }
            let log = self.stderr();
            let (_, rest) = log.get(log_offset..)?.split_once("listening on http")?.1.split_once("://127.0.0.1:")?;
            rest.split_once(|next: char| !next.is_ascii_digit())?.0.parse().ok().map(Ok)
        });
        self.port = outcome.await?;
        Ok(())
    }

    /// `http://127.0.0.1:PORT`; the port changes on a restart.
    pub fn origin(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn url(&self, path: &str) -> String {
        self.origin() + path
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn request(&self, method: &str, path: &str) -> Request {
        Request::new(method, &self.url(path)).key(ADMIN_KEY)
    }

    pub fn get(&self, path: &str) -> Request {
        self.request("GET", path)
    }

    pub fn post(&self, path: &str, body: Value) -> Request {
        self.request("POST", path).json(&body)
    }

    pub fn put(&self, path: &str, body: Value) -> Request {
        self.request("PUT", path).json(&body)
    }

    pub fn delete(&self, path: &str) -> Request {
        self.request("DELETE", path)
    }

    /// The working directory, which holds the config file, the logs and the data directory.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir().join("data")
    }

    pub fn stdout(&self) -> String {
        self.read("stdout.log")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr.log")
    }

    /// Both outputs, over all restarts.
    pub fn log(&self) -> String {
        self.stdout() + &self.stderr()
    }

    /// The logs and data files in which these bytes appear: none, for a secret.
    pub fn files_containing(&self, needle: &str) -> Vec<PathBuf> {
        let mut pending = vec![self.data_dir(), self.dir().join("stdout.log"), self.dir().join("stderr.log")];
        let mut found = Vec::new();
        while let Some(path) = pending.pop() {
            if let Ok(entries) = fs::read_dir(&path) {
                pending.extend(entries.flatten().map(|entry| entry.path()));
            } else if fs::read(&path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(needle)) {
                found.push(path);
            }
        }
        found
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.dir().join(name)).expect("a log file")).into_owned()
    }

    /// `kill -9`
    pub fn kill(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }

    /// Sends SIGTERM and returns at once, so that a test can watch the gateway drain.
    pub fn send_sigterm(&mut self) {
        // Once the child is reaped its id may belong to another process.
        if matches!(self.child.try_wait(), Ok(None)) {
            kill_process(Pid::from_child(&self.child), Signal::TERM).expect("a signal to our own child");
        }
    }

    /// Rewrites the config file and sends SIGHUP. Returns whether the gateway took it.
    pub async fn reload(&self, change: impl FnOnce(String) -> String) -> bool {
        fs::write(self.dir().join("toolgate.toml"), change(self.read("toolgate.toml"))).expect("a written config file");
        let log_offset = self.stderr().len();
        kill_process(Pid::from_child(&self.child), Signal::HUP).expect("a signal to our own child");
        eventually("the gateway to reload", || {
            let log = self.stderr();
            let (_, outcome) = log.get(log_offset..)?.split_once("the config was ")?;
            outcome.contains('\n').then(|| outcome.starts_with("reloaded"))
        })
        .await
    }

    pub async fn wait_for_exit(&mut self) -> ExitStatus {
        eventually("the gateway to exit", || self.child.try_wait().expect("the gateway's status")).await
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.send_sigterm();
        self.wait_for_exit().await
    }

    /// Starts again on the same data, after `kill -9` if it is still running.
    pub async fn restart(&mut self) {
        self.restart_with(|same| same).await.unwrap_or_else(|failure| panic!("{failure}"));
    }

    /// As [`Self::restart`], with changed settings.
    pub async fn restart_with(
        &mut self,
        change: impl FnOnce(GatewayBuilder) -> GatewayBuilder,
    ) -> Result<(), StartFailure> {
        self.kill();
        self.settings = change(self.settings.clone());
        let log_offset = self.stderr().len();
        self.child = spawn(&self.settings, self.dir.path());
        self.wait_until_listening(log_offset).await
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- gateway log ---\n{}", self.log());
        }
    }
}

fn spawn(settings: &GatewayBuilder, dir: &Path) -> Child {
    let config = dir.join("toolgate.toml");
    fs::write(&config, settings.config()).expect("a written config file");
    let log = |name| fs::File::options().create(true).append(true).open(dir.join(name)).expect("a log file");
    let mut command = Command::new(&settings.binary);
    command.arg("serve").arg("--config").arg(config).args(["--listen", "127.0.0.1:0"]);
    command.arg("--data-dir").arg(dir.join("data")).args(&settings.args);
    command.current_dir(dir).env_clear().envs(&settings.env);
    command.stdin(Stdio::null()).stdout(log("stdout.log")).stderr(log("stderr.log"));
    command.spawn().expect("a gateway binary that runs")
}
