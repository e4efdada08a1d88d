//! What is deleted stays deleted, and nothing else is.

use serde_json::{Value, json};
use toolgate_model::{Journal, Status};
use toolgate_store::{LogSettings, Store};

use crate::support::*;

on_both!(
    a_run_deleted_while_under_way_stays_deleted,
    a_deleted_customer_leaves_no_id_and_may_come_back,
    a_deleted_customer_keeps_their_spend_against_their_budget,
    a_customer_who_stays_away_is_forgotten,
    a_clock_that_is_far_ahead_at_the_start_deletes_nothing,
);

async fn runs_by_customer(store: &Store) -> Value {
    let report = usage(store, json!({"groupBy": "customer"})).await;
    report.data.iter().map(|row| json!([json!(row)["customer"], row.totals.runs])).collect()
}

async fn a_run_deleted_while_under_way_stays_deleted(site: Site) {
    let store = site.open().await;
    let parent = run(json!({"status": "Pending"}));
    let child = run(json!({"status": "Pending", "parentRunId": parent.id}));
    save_all(&store, [&parent, &child]).await;
    // With PostgreSQL, another node deletes it.
    let deleter = if site.url.is_some() { site.open().await } else { store.clone() };
    assert_eq!(deleter.editor(None).delete_run(&parent.id).await, Ok(true));

    let grandchild = run(json!({"status": "Pending", "parentRunId": child.id}));
    let (last, bystander) = (run(json!({"parentRunId": grandchild.id})), run(json!({})));
    save_all(&store, [&grandchild, &bystander]).await;
    store.save(&last).await.unwrap();
    for run in [&grandchild, &child, &parent] {
        store.save(&in_state(run, Status::Succeeded)).await.unwrap();
    }
    assert_eq!(listed(&store, json!({})).await, [bystander.id]);
    assert_eq!(usage(&store, json!({})).await.total.cost_usd, Some(0.05));
}

async fn a_deleted_customer_leaves_no_id_and_may_come_back(site: Site) {
    let store = site.open().await;
    let of_acme = || run(json!({"customerId": "acme"}));
    let (ended, saved, not_yet_saved) = (of_acme(), of_acme(), of_acme());
    save_all(&store, [&ended, &in_state(&saved, Status::Pending), &run(json!({"customerId": "other"}))]).await;
    assert_eq!(store.editor(None).delete_customer_runs("acme").await, Ok(2));
    save_all(&store, [&saved, &not_yet_saved]).await;

    assert!(listed(&store, json!({"customerId": "acme"})).await.is_empty());
    assert_eq!(site.sql("SELECT count(*) FROM customers"), Some(1));
    assert_eq!(runs_by_customer(&store).await, json!([[null, 3], ["other", 1]]));

    let later = of_acme();
    store.save(&later).await.unwrap();
    assert_eq!(listed(&store, json!({"customerId": "acme"})).await, [later.id]);
    assert_eq!(runs_by_customer(&store).await, json!([[null, 3], ["acme", 1], ["other", 1]]));
}

async fn a_deleted_customer_keeps_their_spend_against_their_budget(site: Site) {
    let store = site.open().await;
    store.editor(None).put_customer_budget("acme", parse(json!({"budgetUsd": 1.0}))).await.unwrap();
    let [ended, under_way] = [(); 2].map(|()| run(json!({"customerId": "acme"})));
    store.save(&ended).await.unwrap();
    store.editor(None).delete_customer_runs("acme").await.unwrap();
    store.save(&under_way).await.unwrap();
    assert_eq!(store.customer_budget("acme").await.unwrap().unwrap().spent_usd, 0.02);
    assert_eq!(runs_by_customer(&store).await, json!([[null, 2]]));
}

async fn a_customer_who_stays_away_is_forgotten(site: Site) {
    let store = site.open().await;
    let runs = [("gone", 402), ("loyal", 402), ("loyal", 398)];
    save_all(&store, &runs.map(|(id, days)| run_at(ago(days * 24), json!({"customerId": id})))).await;
    until("one is forgotten", async || runs_by_customer(&store).await == json!([[null, 1], ["loyal", 2]])).await;
}

/// To the store, a log whose newest run is 40 days old looks the same as a clock that is 40 days ahead.
async fn a_clock_that_is_far_ahead_at_the_start_deletes_nothing(site: Site) {
    let store = site.open_with(LogSettings { retention_days: 100, ..LogSettings::default() }).await;
    let [newest, expired] = [40, 75].map(|days| run_at(ago(days * 24), json!({})));
    save_all(&store, [&newest, &expired]).await;

    let store = site.reopen(store).await;
    until("the log has been swept", async || status(&store, &expired).await.is_none()).await;
    assert_eq!(listed(&store, json!({})).await, [newest.id]);
}
