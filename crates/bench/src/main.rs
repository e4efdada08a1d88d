//! Measures a built gateway from outside, on loopback. Each subcommand is a workload and prints Markdown.
//!
//! `scripts/bench.sh` builds and runs it; `docs/performance.md` has the method. Linux only.

mod console;
mod files;
mod idle;
mod month;
mod process;
mod requests;
mod rig;
mod store;
mod table;
mod waiting;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use rig::Rig;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Parser)]
#[command(about)]
struct Cli {
    /// The gateway to measure [default: the one beside this program]
    #[arg(long, global = true)]
    binary: Option<PathBuf>,
    #[command(subcommand)]
    workload: Workload,
}

#[derive(Subcommand)]
enum Workload {
    /// CPU for each correct reply, beside nginx and other gateways
    Cpu(requests::CpuOptions),
    /// CPU for every pair of client and provider dialect, as a multiple of one pair's
    Pairs(requests::CpuOptions),
    /// Latency added at one connection
    Latency(requests::Options),
    /// Start-up time and idle memory
    Idle(idle::Options),
    /// Time and peak memory of each file processor
    Files(files::Options),
    /// The console's pages, and the start-up, with many runs stored
    Console(console::Options),
    /// The store's lists and usage reports, with many runs stored
    Store(store::Options),
    /// Memory and idle CPU with many waiting runs, and the time from a decision to its call
    Waiting(waiting::Options),
}

async fn run(cli: Cli) -> Result<()> {
    let rig = Rig::new(cli.binary)?;
    match cli.workload {
        Workload::Cpu(options) => requests::cpu(&rig, options).await,
        Workload::Pairs(options) => requests::pairs(&rig, options).await,
        Workload::Latency(options) => requests::latency(&rig, options).await,
        Workload::Idle(options) => idle::run(&rig, options).await,
        Workload::Files(options) => files::run(&rig, options).await,
        Workload::Console(options) => console::run(&rig, options).await,
        Workload::Store(options) => store::run(options).await,
        Workload::Waiting(options) => waiting::run(&rig, options).await,
    }
}

// One thread, so that pinning it pins the whole load.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run(Cli::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
