use std::collections::BTreeMap;

use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::{Value, json};
use toolgate_model::{Run, Status};

use crate::lists::varied_runs;
use crate::support::*;

on_both!(every_grouping_agrees_with_the_runs, spend_goes_to_the_model_that_caused_it);

fn value(run: &Run, dimension: &str) -> Value {
    let model = &run.model.as_ref().unwrap().id;
    match dimension {
        "day" => json!(run.timestamp.strftime("%F").to_string()),
        "hour" => json!(run.timestamp.strftime("%FT%H:00:00Z").to_string()),
        "model" => json!(model),
        "provider" => json!(model.split('/').next()),
        "key" | "keyId" => json!(run.key_id),
        "customer" => json!(run.customer_id),
        field => json!(run)[field].clone(),
    }
}

async fn every_grouping_agrees_with_the_runs(site: Site) {
    let store = site.open().await;
    let runs = varied_runs(&mut StdRng::seed_from_u64(3), 150);
    save_all(&store, &runs).await;
    let groupings =
        ["", "model", "provider,flow", "key,environment,status", "day", "hour", "customer", "day,customer,model"];
    let filters = [
        json!({}),
        json!({"since": ago(80), "until": ago(10)}),
        json!({"since": ago(5)}),
        json!({"customerId": "acme"}),
        json!({"customerId": "acme", "flow": "sort"}),
        json!({"provider": "lab", "keyId": "key_a", "status": "Failed"}),
    ];
    for (grouping, filter) in groupings.iter().flat_map(|grouping| filters.iter().map(move |filter| (grouping, filter)))
    {
        let mut query = filter.clone();
        query["groupBy"] = json!(grouping);
        let report = usage(&store, query.clone()).await;
        let passes = |run: &&Run| {
            filter.as_object().unwrap().iter().all(|(name, wanted)| match name.as_str() {
                "since" => run.timestamp >= report.since.unwrap(),
                "until" => run.timestamp < report.until.unwrap(),
                _ => value(run, name) == *wanted,
            })
        };
        let dimensions = || grouping.split_terminator(',');
        let mut expected = BTreeMap::<String, u64>::new();
        for run in runs.iter().filter(|run| run.status != Status::Pending).filter(passes) {
            *expected.entry(dimensions().map(|name| value(run, name).to_string()).collect()).or_default() += 1;
        }
        let found = report.data.iter().map(|row| {
            assert_eq!(row.totals.cost_usd, Some(0.25 * row.totals.runs as f64));
            (dimensions().map(|name| json!(row)[name].to_string()).collect(), row.totals.runs)
        });
        assert_eq!(found.collect::<Vec<_>>().into_iter().collect::<BTreeMap<String, _>>(), expected, "{query}");
        assert_eq!(report.total.runs, expected.values().sum::<u64>(), "{query}");
    }
}

async fn spend_goes_to_the_model_that_caused_it(site: Site) {
    let store = site.open().await;
    let refused = json!({"model": "hub/down", "error": {"code": 502, "reason": "provider_unavailable", "message": ""}});
    let parent = run(json!({
        "responses": [refused, attempt("hub/large", Some(2.0)), attempt("lab/small", Some(1.0))],
        "usage": {"costUsd": 99.0}, "toolCalls": [{"name": "a"}, {"name": "b", "failure": {}}],
    }));
    let unpriced = run(json!({"model": model("own/free"), "responses": [attempt("own/free", None)]}));
    save_all(&store, [&parent, &unpriced]).await;

    let report = usage(&store, json!({"groupBy": "model"})).await;
    let rows = report.data.iter().map(|row| json!(row)).map(|row| json!([row["model"], row["runs"], row["costUsd"]]));
    assert_eq!(Value::from_iter(rows), json!([["hub/large", 0, 2.0], ["lab/small", 1, 1.0], ["own/free", 1, null]]));
    let expected = json!({
        "runs": 2, "inputTokens": 300, "outputTokens": 30, "cacheReadTokens": 0, "cacheWriteTokens": 0,
        "reasoningTokens": 0, "costUsd": 3.0, "unpricedRuns": 1, "milliseconds": 80, "toolCalls": 2, "toolFailures": 1,
    });
    assert_eq!(json!(report.total), expected);
}
