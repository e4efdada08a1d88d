//! What a gateway costs before its first request.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::time::{sleep, timeout};
use toolgate_testkit::ADMIN_KEY;

use crate::process::Process;
use crate::table::{Table, median};
use crate::{Result, Rig};

const SETTLE: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Options {
    /// How many times to start it
    #[arg(long, default_value_t = 9)]
    runs: usize,
    /// A data directory to start on, such as a copy of one with many runs [default: a new one]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

pub struct Sample {
    pub start_ms: f64,
    memory: f64,
    peak_memory: f64,
}

pub async fn run(rig: &Rig, options: Options) -> Result<()> {
    let scratch = TempDir::new()?;
    let data_dir = options.data_dir.unwrap_or_else(|| scratch.path().join("data"));
    let mut samples = Vec::new();
    for _ in 0..=options.runs {
        samples.push(timeout(TIMEOUT, start(rig, &data_dir)).await??);
    }
    let later = |figure: fn(&Sample) -> f64| median(samples[1..].iter().map(figure));

    let mut table = Table::new(["Idle", "Toolgate"]);
    table.row(["First start".to_owned(), format!("{:.1} ms", samples[0].start_ms)]);
    table.row(["Later starts".to_owned(), format!("{:.1} ms", later(|sample| sample.start_ms))]);
    table.row(["Memory".to_owned(), format!("{:.1} MiB", later(|sample| sample.memory))]);
    table.row(["Peak memory".to_owned(), format!("{:.1} MiB", later(|sample| sample.peak_memory))]);
    println!("{table}");
    Ok(())
}

/// Reads the log through a pipe, since polling a file as [`Rig::start`] does is too coarse for a few milliseconds.
pub async fn start(rig: &Rig, data_dir: &Path) -> Result<Sample> {
    let mut command = Command::new(rig.binary());
    command.args(["serve", "--listen", "127.0.0.1:0", "--data-dir"]).arg(data_dir);
    command.env_clear().env("TOOLGATE_ADMIN_KEY", ADMIN_KEY).stderr(Stdio::piped()).kill_on_drop(true);
    let (begun, child) = rig.on_measured_core(async { (Instant::now(), command.spawn()) }).await?;
    let mut child = child?;
    let mut log = BufReader::new(child.stderr.take().ok_or("no pipe to the gateway")?);
    let mut said = String::new();
    while !said.contains("listening on") {
        if log.read_line(&mut said).await? == 0 {
            return Err(format!("the gateway did not start: {said}").into());
        }
    }
    let start_ms = begun.elapsed().as_secs_f64() * 1e3;

    sleep(SETTLE).await;
    let process = Process(child.id().ok_or("the gateway has ended")?);
    let sample = Sample { start_ms, memory: process.memory()?, peak_memory: process.peak_memory()? };
    kill_process(Pid::from_raw(process.0.try_into()?).ok_or("no process id")?, Signal::TERM)?;
    child.wait().await?;
    Ok(sample)
}
