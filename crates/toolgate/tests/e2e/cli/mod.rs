//! The commands, run as a user runs them.

mod apply;
mod config;
mod export;
mod folders;
mod guide;
mod import;
mod local;
mod replay;
mod runs;

use std::process::Stdio;

use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use toolgate_testkit::{ADMIN_KEY, Gateway};

use crate::support::BINARY;

#[derive(Debug)]
struct Ended {
    code: i32,
    out: String,
    err: String,
}

impl Ended {
    #[track_caller]
    fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }

    /// It failed, and said each of these.
    #[track_caller]
    fn complains(self, of: &[&str]) -> Self {
        contains_all(&self.err, of);
        self.exits(1)
    }
}

#[track_caller]
fn contains_all(text: &str, expected: &[&str]) {
    for part in expected {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// `arguments` are parted by spaces. The environment is empty.
fn command(arguments: &str) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments.split_whitespace()).env_clear();
    command
}

fn against(gateway: &Gateway, arguments: &str) -> Command {
    let mut command = command(arguments);
    command.current_dir(gateway.dir()).env("TOOLGATE_URL", gateway.origin()).env("TOOLGATE_ADMIN_KEY", ADMIN_KEY);
    command
}

async fn feed(command: &mut Command, input: impl AsRef<[u8]>) -> Ended {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_ref()).await.ok();
    let output = child.wait_with_output().await.unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ended { code: output.status.code().unwrap(), out, err }
}

async fn toolgate(gateway: &Gateway, arguments: &str) -> Ended {
    feed(&mut against(gateway, arguments), "").await
}

async fn apply(gateway: &Gateway, options: &str, file: impl AsRef<[u8]>) -> Ended {
    feed(&mut against(gateway, &format!("apply - {options}")), file).await
}

async fn stored(gateway: &Gateway) -> Value {
    gateway.get("/api/v1/definitions").await.ok()
}
