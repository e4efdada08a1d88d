//! Fills a store with a month of runs, unless it has some, then times its start-up, lists and usage reports.
//!
//! `cargo run --release -p toolgate-store --example scale -- DATA_DIR RUNS [DATABASE_URL]`

mod month;

use std::error::Error;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use toolgate_store::{Options, Store};

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

#[tokio::main]
async fn main() -> Outcome {
    let mut arguments = std::env::args().skip(1);
    let (data_dir, count) =
        arguments.next().zip(arguments.next()).ok_or("usage: scale DATA_DIR RUNS [DATABASE_URL]")?;
    let (database_url, secret_key) = (arguments.next().map(Into::into), Some("00".repeat(32).into()));
    let started = Instant::now();
    let store =
        Store::open(Options { data_dir: data_dir.into(), database_url, secret_key, ..Options::default() }).await?;
    show(started.elapsed(), "open");
    if store.runs(Default::default()).await?.data.is_empty() {
        month::fill(&store, count.parse()?).await?;
    }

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
        json!({"customerId": "customer-7"}),
        json!({"tool": "search", "originSource": "callerSupplied"}),
        json!({"tool": "search", "status": "Cancelled"}),
        json!({"originSource": "environmentBinding"}),
        json!({"status": "Succeeded", "since": ago(500), "until": ago(499)}),
    ] {
        time(&format!("runs {filter}"), async || {
            Ok(store.runs(serde_json::from_value(filter.clone())?).await.map(drop)?)
        })
        .await?;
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
        time(&format!("usage {query}"), async || {
            Ok(store.usage(serde_json::from_value(query.clone())?).await.map(drop)?)
        })
        .await?;
    }
    store.close().await;
    Ok(())
}

/// The median of five.
async fn time(what: &str, work: impl AsyncFn() -> Outcome) -> Outcome {
    let mut times = [Duration::ZERO; 5];
    for time in &mut times {
        let started = Instant::now();
        work().await?;
        *time = started.elapsed();
    }
    times.sort_unstable();
    show(times[2], what);
    Ok(())
}

fn show(time: Duration, what: &str) {
    println!("{:8.1} ms  {what}", time.as_secs_f64() * 1e3);
}
