//! What runs cost while they wait, and how soon a decision reaches its tool.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{FutureExt, StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::sleep;
use toolgate_testkit::{Answer, Gateway, Postgres, ToolServer};

use crate::process::Process;
use crate::table::{Table, median};
use crate::{Result, Rig};

const AT_ONCE: usize = 32;
const DECISIONS: u64 = 50;
const IDLE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Options {
    /// How many runs wait, each with a callback token
    #[arg(long, default_value_t = 100_000)]
    runs: usize,
    /// Two nodes share PostgreSQL. One holds the runs, and the other takes the decisions
    #[arg(long)]
    postgres: bool,
}

pub async fn run(rig: &Rig, options: Options) -> Result<()> {
    let (app, called) = (ToolServer::start().await, Arc::new(Notify::new()));
    let notify = called.clone();
    app.on_with("/refund", move |_| {
        notify.notify_one();
        Answer::text("refunded")
    });
    let postgres = options.postgres.then(|| Postgres::shared().ok_or("--postgres needs PostgreSQL's server"));
    let url = postgres.transpose()?.map(Postgres::new_database);
    let settings = || {
        let settings = rig.gateway().dev().env("TOOLGATE_SECRET_KEY", "5e".repeat(32));
        url.iter().fold(settings, |settings, url| settings.env("TOOLGATE_DATABASE_URL", url))
    };
    let node = rig.start(settings()).await?;
    let other = if options.postgres { Some(rig.start(settings()).await?) } else { None };
    node.put("/api/v1/settings/callback-origins", json!({"origins": [app.origin()]})).await.ok();
    let tool = json!({"name": "refund", "webUrl": "/refund", "method": "POST", "approval": "caller"});
    node.post("/api/v1/tools", tool).await.ok();

    let start = async |number: usize| {
        let messages = [json!({"type": "user", "value": format!("Refund order {number}.")})];
        let body = json!({"model": "builtin/probe", "serverTools": ["refund"], "messages": messages});
        let request = node.post("/api/v1/generate", body).header("x-shuttle-callback-url", app.origin());
        request.header("x-shuttle-callback-token", format!("{number:040}")).await.expect_status(202)
    };
    let process = Process(node.pid());
    let mut table = Table::new(["Waiting runs", "Memory", "Idle CPU", "Decision to tool, median", "Slowest"]);
    for added in [0, options.runs] {
        stream::iter(0..added).map(&start).buffer_unordered(AT_ONCE).count().await;
        let mut delays = Vec::new();
        for number in 0..DECISIONS {
            let run = start(options.runs + number as usize).await;
            // Spreads the decisions over the other node's polling interval.
            sleep(Duration::from_millis(number * 37 % 100)).await;
            let since = Instant::now();
            let reached = called.notified().map(|()| since.elapsed());
            let (_, delay) = tokio::join!(approve(other.as_ref().unwrap_or(&node), &run), reached);
            delays.push(delay.as_secs_f64() * 1e3);
        }
        let before = process.cpu()?;
        sleep(IDLE).await;
        let share = (process.cpu()? - before).div_duration_f64(IDLE) * 100.0;
        let times = [median(delays.iter().copied()), delays.iter().copied().fold(0.0, f64::max)];
        let figures = [added.to_string(), format!("{:.1} MiB", process.memory()?), format!("{share:.1}% of a core")];
        table.row(figures.into_iter().chain(times.map(|time| format!("{time:.1} ms"))));
    }
    println!("{table}");
    Ok(())
}

async fn approve(node: &Gateway, run: &Value) -> Value {
    let [run_id, call_id] = ["runId", "callId"].map(|field| run["waitingFor"][0][field].as_str().unwrap_or_default());
    node.post(&format!("/api/v1/runs/{run_id}/calls/{call_id}/decision"), json!({"approve": true})).await.ok()
}
