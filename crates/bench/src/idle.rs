//! What a gateway costs before its first request.

use std::time::{Duration, Instant};

use crate::process::Process;
use crate::table::{Table, median};
use crate::{Result, Rig};

#[derive(clap::Args)]
pub struct Options {
    /// How many times to start it
    #[arg(long, default_value_t = 9)]
    runs: usize,
}

pub async fn run(rig: &Rig, options: Options) -> Result<()> {
    let mut gateway = rig.start(rig.gateway()).await?;
    let mut starts = Vec::new();
    for _ in 0..options.runs {
        gateway.terminate().await;
        let begun = Instant::now();
        rig.on_measured_core(gateway.restart()).await?;
        starts.push(begun.elapsed().as_secs_f64() * 1e3);
    }
    let process = Process(gateway.pid());
    let cpu_before = process.cpu()?;
    tokio::time::sleep(Duration::from_secs(2)).await;

    let mut table = Table::new(["Idle", "Toolgate"]);
    table.row(["Start-up".to_owned(), format!("{:.0} ms", median(starts))]);
    table.row(["Memory".to_owned(), format!("{:.1} MiB", process.memory()?)]);
    table.row(["Peak memory".to_owned(), format!("{:.1} MiB", process.peak_memory()?)]);
    table.row(["CPU in two seconds".to_owned(), format!("{} ms", (process.cpu()? - cpu_before).as_millis())]);
    println!("{table}");
    Ok(())
}
