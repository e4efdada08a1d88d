//! The command line.

mod apply;
mod audit;
mod check;
mod client;
mod config_file;
mod decide;
mod definition_files;
mod demo;
mod document;
mod follow;
mod import;
mod keys;
mod listen;
mod models;
mod outline;
mod rekey;
mod replay;
mod report;
mod run;
mod run_filter;
mod runs;
mod secrets;
mod serve;
mod terminal;
mod text;
mod transfer;
mod tree;

use std::convert::Infallible;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use serde_json::json;
use tokio::runtime::Builder;
use toolgate_server::Fatal;

const NO_PROVIDER: &str = "no provider is active, so only builtin/probe runs. \
    Set a key, such as ANTHROPIC_API_KEY, or name a host in the file that --config gives";

#[derive(Parser)]
#[command(name = "toolgate", version, about = "A self-hosted LLM tool gateway")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway
    Serve(serve::Serve),
    /// Run a flow against a sample app on loopback, and show who answered each call
    Demo(demo::Demo),
    /// Serve this machine's tools to a remote gateway
    Listen(listen::Listen),
    /// Parse one file for the gateway that started this process
    #[command(name = toolgate_files::worker::SUBCOMMAND, hide = true)]
    FileWorker,
    /// Store the tools, flows, pins, origins and environments of a file or a folder, all or none
    Apply(apply::Apply),
    /// Print the gateway's definitions as a file for `apply`, without their secrets
    Export(apply::Export),
    /// Make tools from an OpenAPI document or an MCP server
    Import(import::Import),
    /// Run a flow, and show each call as it is placed
    Run(run::RunFlow),
    /// List or show runs, follow or cancel one, and approve or deny its calls
    Runs(runs::Runs),
    /// Try recorded runs on another model or version, without calling any tool
    Replay(Box<replay::Replay>),
    /// List, create, rotate and revoke gateway keys
    Keys(keys::Keys),
    /// List who changed or decided what
    Audit(audit::Audit),
    /// List the models that the key can use
    Models(models::Models),
    /// Check the config and the providers' credentials, without starting the gateway
    Check(check::Check),
    /// Copy an SQLite installation's database to a file, while the gateway runs
    Backup(transfer::Backup),
    /// Copy a stopped SQLite installation into PostgreSQL
    CopyStore(transfer::CopyStore),
    /// Change the secret key of a stopped installation
    Rekey(rekey::Rekey),
}

/// The exit code. A mistake in the arguments is 2, which clap gives.
enum Ending {
    Done = 0,
    Failed = 1,
    /// A degraded run, or an import that skipped an operation.
    InPart = 3,
    /// `apply --check` found a difference, or too few replays agree.
    Differs = 4,
    /// The run waits for a decision or a token, which the command could not give.
    Waiting = 5,
}

impl From<()> for Ending {
    fn from((): ()) -> Self {
        Self::Done
    }
}

pub fn main() -> ExitCode {
    let arguments = without_blank_variables(Cli::command()).get_matches();
    let outcome = match Cli::from_arg_matches(&arguments).unwrap_or_else(|mistake| mistake.exit()).command {
        Command::Serve(serve) => block_on(serve.run()),
        Command::Demo(demo) => block_on(demo.run()),
        Command::Listen(listen) => block_on(listen.run()),
        Command::FileWorker => return toolgate_files::worker::main(),
        Command::Apply(apply) => block_on(apply.run()),
        Command::Export(export) => block_on(export.run()),
        Command::Import(import) => block_on(import.run()),
        Command::Run(flow) => block_on(flow.run()),
        Command::Runs(runs) => block_on(runs.run()),
        Command::Replay(replay) => block_on(replay.run()),
        Command::Keys(keys) => block_on(keys.run()),
        Command::Audit(audit) => block_on(audit.run()),
        Command::Rekey(rekey) => block_on(rekey.run()),
        Command::Models(models) => block_on(models.run()),
        Command::Check(check) => block_on(check.run()),
        Command::Backup(backup) => block_on(backup.run()),
        Command::CopyStore(copy) => block_on(copy.run()),
    };
    let as_json = arguments.subcommand().is_some_and(|(_, own)| matches!(own.try_get_one("json"), Ok(Some(true))));
    ExitCode::from(outcome.unwrap_or_else(|error| fail(&error, as_json)) as u8)
}

/// As in [`toolgate_server::config::variable`]. A blank database URL stays an error, or state meant for PostgreSQL would go to SQLite.
fn without_blank_variables(command: clap::Command) -> clap::Command {
    let is_blank = |name: &std::ffi::OsStr| {
        name != "TOOLGATE_DATABASE_URL" && std::env::var(name).is_ok_and(|value| value.trim().is_empty())
    };
    command
        .mut_args(|argument| if argument.get_env().is_some_and(is_blank) { argument.env(None) } else { argument })
        .mut_subcommands(without_blank_variables)
}

fn fail(error: &Fatal, as_json: bool) -> Ending {
    terminal::remark(format!("error: {error}"));
    if as_json {
        let refusal = error.downcast_ref::<client::Refusal>().map(|refusal| refusal.body.clone());
        _ = terminal::print_json(&refusal.unwrap_or_else(|| json!({"success": false, "message": error.to_string()})));
    }
    Ending::Failed
}

fn block_on(work: impl Future<Output = Result<impl Into<Ending>, Fatal>>) -> Result<Ending, Fatal> {
    // With one core, a scheduler that steals work has nobody to steal from and only costs.
    let one_core = std::thread::available_parallelism().is_ok_and(|cores| cores.get() == 1);
    let mut builder = if one_core { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    // Agents within agents nest their futures, which in an unoptimised build come close to the usual 2 MiB.
    builder.thread_stack_size(8 << 20).enable_all().build()?.block_on(work).map(Into::into)
}

/// An argument of the form `NAME=VALUE`.
fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.trim().is_empty()).ok_or("expected NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

fn trimmed(text: &str) -> Result<String, Infallible> {
    Ok(text.trim().to_owned())
}

/// A path that may come from an env file or a service unit, where no shell has expanded `~`.
fn path(text: &str) -> Result<PathBuf, &'static str> {
    let text = Some(text.trim()).filter(|text| !text.is_empty()).ok_or("expected a path")?;
    Ok(text.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest))).unwrap_or_else(|| text.into()))
}

/// `stem`, or else the first of `stem_2`, `stem_3` and so on that is free.
fn unused_name(stem: &str, mut is_taken: impl FnMut(&str) -> bool) -> String {
    let mut candidates = std::iter::once(stem.to_owned()).chain((2_u32..).map(|number| format!("{stem}_{number}")));
    candidates.find(|name| !is_taken(name)).unwrap_or_default()
}

#[test]
fn the_arguments_are_consistent() {
    Cli::command().debug_assert();
}
