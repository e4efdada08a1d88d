//! Fills a store with a month of runs, unless it has some, then times its start-up, lists and usage reports.
//!
//! `cargo run --release -p toolgate-store --example scale -- DATA_DIR RUNS [DATABASE_URL]`

use std::error::Error;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use toolgate_engine::{Journal, Run, RunId, Status};
use toolgate_store::{Options, Store};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

const SPAN: SignedDuration = SignedDuration::from_hours(29 * 24);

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
        fill(&store, count.parse()?).await?;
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

/// Five models, four flows or none, three keys, and a hundred customers on half of the runs. A third call a tool.
async fn fill(store: &Store, count: i32) -> Outcome {
    let kinds =
        (0..150).map(|kind| serde_json::from_str(&kind_of_run(kind).to_string())).collect::<Result<Vec<Run>, _>>()?;
    let (mut random, first, mut writes) = (StdRng::seed_from_u64(1), Timestamp::now() - SPAN, Vec::new());
    for index in 0..count {
        let RunId { id, timestamp } = RunId::at(first + SPAN / count * index);
        let mut run = Run { id, timestamp, ..kinds[random.random_range(0..kinds.len())].clone() };
        run.customer_id = random.random_bool(0.5).then(|| format!("customer-{}", random.random_range(0..100)));
        run.tool_calls.truncate(random.random_ratio(1, 3).into());
        if index % 100_000 == 0 {
            (run.status, run.tags) = (Status::Cancelled, vec!["rare".into()]);
        } else if random.random_bool(0.05) {
            run.status = Status::Failed;
        }
        writes.push(store.save(&run));
        if writes.len() == 4096 || index + 1 == count {
            try_join_all(writes.drain(..)).await?;
        }
    }
    Ok(())
}

fn kind_of_run(kind: u32) -> Value {
    let (name, usage) =
        (format!("model-{}", kind % 5), json!({"inputTokens": 420, "outputTokens": 12, "costUsd": 0.001}));
    let (id, flow) = (format!("lab/{name}"), (kind / 5 % 5).checked_sub(1).map(|flow| format!("flow-{flow}")));
    json!({
        "status": "Succeeded", "milliseconds": 800, "keyId": format!("key_{}", kind / 25 % 3), "flow": flow,
        "environment": (kind >= 75).then_some("production"), "output": "It is 31C and humid.", "usage": usage,
        "model": {"id": id, "name": name, "tier": "low", "publisher": "Lab", "provider": "Lab"},
        "input": [{"type": "user", "value": "What is the weather in Lagos?"}],
        "responses": [{"model": id, "provider": "Lab", "usage": usage}],
        "toolCalls": [{"name": "search", "arguments": "{}", "result": "31C, humid", "originSource": "callerSupplied"}],
    })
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
