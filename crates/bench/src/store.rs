//! How long each kind of list and usage report takes when the log is full.

use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tempfile::TempDir;
use toolgate_store::Store;
use toolgate_testkit::Postgres;

use crate::table::{Table, median};
use crate::{Result, month};

#[derive(clap::Args)]
pub struct Options {
    /// How many runs to store, spread over a month. They are kept in the temporary directory
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(i32).range(1000..))]
    runs: i32,
    /// Keep them in a PostgreSQL that is started for the purpose
    #[arg(long)]
    postgres: bool,
}

pub async fn run(options: Options) -> Result<()> {
    let data_dir = TempDir::new()?;
    let server =
        options.postgres.then(|| Postgres::start().ok_or("--postgres needs PostgreSQL's server")).transpose()?;
    let store = Store::open(toolgate_store::Options {
        data_dir: data_dir.path().into(),
        database_url: server.as_ref().map(|server| server.new_database().into()),
        secret_key: Some("00".repeat(32).into()),
        ..Default::default()
    })
    .await?;
    month::fill(&store, options.runs).await?;

    let mut table = Table::new([&format!("With {} runs stored", options.runs), "Median"]);
    let ago = |hours| Timestamp::now() - SignedDuration::from_hours(hours);
    for filter in [
        json!({}),
        json!({"status": "Succeeded"}),
        json!({"status": "Cancelled"}),
        json!({"model": "model-1"}),
        json!({"model": "absent"}),
        json!({"flow": "flow-2", "environment": "production", "keyId": "key_1", "status": "Failed"}),
        json!({"tag": "rare"}),
        json!({"tag": "absent"}),
        json!({"q": "lagos"}),
        json!({"q": "absent"}),
        json!({"customerId": "customer-7"}),
        json!({"tool": "search", "originSource": "callerSupplied"}),
        json!({"tool": "search", "status": "Cancelled"}),
        json!({"originSource": "environmentBinding"}),
        json!({"status": "Succeeded", "since": ago(500), "until": ago(499)}),
    ] {
        let list = async || Ok(store.runs(serde_json::from_value(filter.clone())?).await.map(drop)?);
        table.row([format!("runs `{filter}`"), time(list).await?]);
    }
    for query in [
        json!({}),
        json!({"groupBy": "day,model"}),
        json!({"groupBy": "day,key", "since": ago(700)}),
        json!({"groupBy": "day,customer"}),
        json!({"groupBy": "customer,model"}),
        json!({"groupBy": "day,model", "customerId": "customer-7"}),
        json!({"groupBy": "hour,flow", "since": ago(48)}),
        json!({"groupBy": "hour"}),
    ] {
        let report = async || Ok(store.usage(serde_json::from_value(query.clone())?).await.map(drop)?);
        table.row([format!("usage `{query}`"), time(report).await?]);
    }
    store.close().await;
    println!("{table}");
    Ok(())
}

async fn time(work: impl AsyncFn() -> Result<()>) -> Result<String> {
    let mut times = [0.0; 5];
    for time in &mut times {
        let started = Instant::now();
        work().await?;
        *time = started.elapsed().as_secs_f64() * 1e3;
    }
    Ok(format!("{:.1} ms", median(times)))
}
