//! `toolgate listen`, between a real gateway and a recording app.

mod calls;
mod isolation;
mod nginx;
mod restarts;

use std::fs::{self, File};
use std::process::{Child, Command};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use toolgate_testkit::{ADMIN_KEY, Answer, Gateway, Request, ToolServer, eventually, until};

use crate::operations::site::{Site, new_key};
use crate::support::*;

const TOKEN: &str = "token-of-the-caller-41";

/// A child process, which is killed when this is dropped.
struct Process {
    child: Child,
    output: NamedTempFile,
}

impl Process {
    fn start(command: &mut Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let file = || File::options().append(true).open(output.path()).unwrap();
        Self { child: command.stdout(file()).stderr(file()).spawn().unwrap(), output }
    }

    fn output(&self) -> String {
        fs::read_to_string(self.output.path()).unwrap()
    }

    async fn says(&self, text: &str) {
        eventually(text, || self.output().contains(text).then_some(())).await;
    }

    fn interrupt(&self) {
        kill_process(Pid::from_child(&self.child), Signal::INT).unwrap();
    }

    async fn exit_code(&mut self) -> Option<i32> {
        eventually("the process to exit", || self.child.try_wait().unwrap()).await.code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = (self.child.kill(), self.child.wait());
        if std::thread::panicking() {
            eprintln!("--- output ---\n{}", self.output());
        }
    }
}

fn start_listener(gateway: &str, key: &str, to: &str) -> Process {
    let arguments = ["listen", "--name", "ada", "--url", gateway, "--key", key, "--to", to];
    Process::start(Command::new(BINARY).args(arguments).env_clear())
}

async fn listen(gateway: &str, key: &str, app: &ToolServer) -> Process {
    let listener = start_listener(gateway, key, &app.origin());
    listener.says("X-Shuttle-Callback-Url: tunnel://ada").await;
    listener
}

/// Registers all tunnels, and stores the flows `lookup` (a `GET`) and `refund` (a `POST`), which each make one call.
async fn define(node: &Gateway) {
    node.put("/api/v1/settings/callback-origins", json!({"origins": ["tunnel://*"]})).await.ok();
    define_tool(node, "lookup", json!({})).await;
    define_tool(node, "refund", json!({"method": "POST"})).await;
}

async fn define_tool(node: &Gateway, name: &str, more: Value) {
    let parameters = json!({"type": "object", "properties": {"order": {"const": "o-1"}}, "required": ["order"]});
    let tool = with(json!({"name": name, "webUrl": format!("/{name}"), "parameters": parameters}), more);
    node.put(&format!("/api/v1/tools/{name}"), tool).await.ok();
    let template = json!({"name": "main", "model": "builtin/probe", "template": "Go.", "tools": [name]});
    node.put(&format!("/api/v1/flows/{name}"), json!({"templates": [template]})).await.ok();
}

fn run(gateway: &str, flow: &str) -> Request {
    let request = Request::new("POST", &format!("{gateway}/api/v1/flows/{flow}/runs")).key(ADMIN_KEY).json(&json!({}));
    request.header("x-shuttle-callback-url", "tunnel://ada").header("x-shuttle-callback-token", TOKEN)
}

/// The record of the run's one call.
async fn call_of(run: Request) -> Value {
    run.await.ok()["toolCalls"][0].take()
}
