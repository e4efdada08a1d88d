//! A month of varied runs.

use futures_util::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use toolgate_model::{Journal, Run, RunId, Status};
use toolgate_store::Store;

const SPAN: SignedDuration = SignedDuration::from_hours(29 * 24);

/// Five models, four flows or none, three keys, and a hundred customers on half of the runs. A third call a tool.
pub async fn fill(store: &Store, count: i32) -> crate::Result<()> {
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
