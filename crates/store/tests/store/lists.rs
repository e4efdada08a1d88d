use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use toolgate_model::Run;
use toolgate_store::RunFilter;
use toolgate_wire::Reason;

use crate::support::*;

on_both!(any_filters_page_through_exactly_their_runs, entries_lack_the_bulky_parts);

/// The last value of each is in no run.
const FILTERS: [(&str, &[&str]); 9] = [
    ("status", &["Succeeded", "Failed", "Pending", "Cancelled"]),
    ("keyId", &["key_a", "key_b", "key_c"]),
    ("model", &["lab/small", "lab/org/large", "hub/small", "lab"]),
    ("flow", &["sort", "rank", "none"]),
    ("environment", &["staging", "production", "moon"]),
    ("customerId", &["acme", "ac\0me", "ac"]),
    ("tag", &["a", "\0", "acme"]),
    ("tool", &["search", "fetch", "a"]),
    ("originSource", &["callerSupplied", "toolDefinition", "environmentBinding"]),
];

pub fn varied_runs(random: &mut StdRng, count: usize) -> Vec<Run> {
    let mut one = |_| {
        let [status, key, id, flow, environment, customer, tag, tool, source] =
            FILTERS.map(|(_, values)| *values[..values.len() - 1].choose(random).unwrap());
        let time = ago(random.random_range(0..100));
        let mut sometimes = |value: Value, otherwise: Value| if random.random() { value } else { otherwise };
        let fields = json!({
            "status": status, "keyId": key, "model": model(id), "responses": [attempt(id, Some(0.25))],
            "flow": sometimes(json!(flow), Value::Null),
            "environment": sometimes(json!(environment), Value::Null),
            "customerId": sometimes(json!(customer), Value::Null),
            "tags": sometimes(json!([tag, "a"]), json!([])),
            "toolCalls": sometimes(json!([{"name": tool, "originSource": source}]), json!([])),
        });
        run_at(time, fields)
    };
    (0..count).map(&mut one).collect()
}

fn passes(run: &Run, filter: &RunFilter) -> bool {
    let is = |wanted: &Option<String>, value: Option<&String>| wanted.is_none() || wanted.as_ref() == value;
    let (model, calls) = (run.model.as_ref().unwrap(), &run.tool_calls);
    filter.status.is_none_or(|status| status == run.status)
        && is(&filter.key_id, Some(&run.key_id))
        && (is(&filter.model, Some(&model.id)) || is(&filter.model, Some(&model.name)))
        && is(&filter.flow, run.flow.as_ref())
        && is(&filter.environment, run.environment.as_ref())
        && is(&filter.customer_id, run.customer_id.as_ref())
        && filter.tag.as_ref().is_none_or(|tag| run.tags.contains(tag))
        && filter.tool.as_deref().is_none_or(|tool| calls.iter().any(|call| call.name == tool))
        && (filter.origin_source.is_none() || calls.iter().any(|call| call.origin_source == filter.origin_source))
        && filter.since.is_none_or(|since| run.timestamp >= since)
        && filter.until.is_none_or(|until| run.timestamp < until)
}

async fn any_filters_page_through_exactly_their_runs(site: Site) {
    let (store, mut random) = (site.open().await, StdRng::seed_from_u64(7));
    let mut runs = varied_runs(&mut random, 300);
    save_all(&store, &runs).await;
    runs.sort_by(|a, b| b.id.cmp(&a.id));

    let mut filters = vec![json!({}), json!({"model": "small"}), json!({"model": "org/large"})];
    filters.extend(FILTERS.iter().flat_map(|(name, values)| values.iter().map(|value| json!({*name: value}))));
    for _ in 0..60 {
        let [mut newer, mut older] = [(); 2].map(|()| runs.choose(&mut random).unwrap().timestamp);
        (older, newer) = (older.min(newer), older.max(newer));
        let mut filter = json!({"since": older, "until": newer});
        for _ in 0..random.random_range(0..4) {
            let (name, values) = FILTERS.choose(&mut random).unwrap();
            filter[name] = json!(values[..2].choose(&mut random));
        }
        filters.push(filter);
    }
    for filter in filters {
        let mut filter = RunFilter { limit: Some(random.random_range(5..40)), ..parse(filter) };
        let expected: Vec<_> = runs.iter().filter(|run| passes(run, &filter)).map(|run| run.id.clone()).collect();
        let mut found = Vec::new();
        loop {
            let page = store.runs(filter.clone()).await.unwrap();
            assert!(filter.cursor.is_none() || !page.data.is_empty(), "{filter:?}");
            found.extend(page.data.into_iter().map(|run| run.id));
            filter.cursor = page.next_cursor;
            if filter.cursor.is_none() {
                break;
            }
        }
        assert_eq!(found, expected, "{filter:?}");
    }
    for bad in [json!({"limit": 0}), json!({"cursor": "page-2"})] {
        assert_eq!(store.runs(parse(bad)).await.unwrap_err().reason, Reason::InvalidQuery);
    }
}

async fn entries_lack_the_bulky_parts(site: Site) {
    let store = site.open().await;
    for size in [1, 50_000] {
        let call = json!({"name": "search", "result": "bulky".repeat(size), "targetUrl": "https://shop.test/s",
                          "originSource": "callerSupplied", "failure": {"code": 503, "message": "Down."}});
        let saved = run(json!({"output": "bulky", "callbackOrigin": "https://shop.test", "toolCalls": [call]}));
        save_all(&store, [&saved]).await;
        let entry = store.runs(RunFilter::default()).await.unwrap().data.remove(0);
        assert!(!json!(entry).to_string().contains("bulky"));
        assert_eq!((entry.id, entry.callback_origin), (saved.id, saved.callback_origin));
        let (shown, call) = (&entry.tool_calls[0], &saved.tool_calls[0]);
        assert_eq!(
            (&shown.target_url, shown.origin_source, &shown.failure),
            (&call.target_url, call.origin_source, &call.failure)
        );
    }
}

#[test]
fn times_are_read_as_people_type_them() {
    for written in ["2027-01-31T00:00:00Z", "2027-01-31", "2027-01-31T01:00:00 01:00"] {
        assert_eq!(parse::<RunFilter>(json!({"since": written})).since.unwrap().to_string(), "2027-01-31T00:00:00Z");
    }
    assert!(serde_json::from_value::<RunFilter>(json!({"since": "yesterday"})).is_err());
}
