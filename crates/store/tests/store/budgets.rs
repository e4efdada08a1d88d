use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::{Value, json};
use toolgate_model::{Budgets, Journal, Key, Reservation, Run, Status};
use toolgate_store::Store;
use toolgate_wire::Reason;

use crate::support::*;

on_both!(
    a_crowd_overshoots_by_less_than_one_turn,
    a_busy_budget_is_served_from_a_pool_and_still_holds,
    a_run_is_held_to_the_budget_turn_by_turn,
    customers_have_budgets_by_period,
    a_dead_node_keeps_its_spend_and_loses_its_reservations,
);

async fn key(store: &Store, budget: Option<f64>) -> Arc<Key> {
    store.editor(None).create_key(parse(json!({"name": "app", "budgetUsd": budget}))).await.unwrap().0
}

fn starting(key: &Key, customer: Option<&str>) -> Run {
    run(json!({"keyId": key.id, "customerId": customer, "status": "Pending", "responses": []}))
}

fn having_spent(run: &Run, usd: f64, status: Status) -> Run {
    Run { status, responses: vec![parse(attempt("lab/small", Some(usd)))], ..run.clone() }
}

async fn spent_and_reserved(store: &Store, key: &Key) -> (f64, f64) {
    store.key_budget(key).await.unwrap().map(|status| (status.spent_usd, status.reserved_usd)).unwrap()
}

async fn a_crowd_overshoots_by_less_than_one_turn(site: Site) {
    let first = site.open().await;
    let key = key(&first, Some(1.0)).await;
    let nodes = [first.clone(), if site.url.is_some() { site.open().await } else { first }];
    let request = async |index: usize| {
        let (node, run) = (&nodes[index % 2], starting(&key, None));
        if let Reservation::Busy { refusal, .. } = node.reserve(&key, &run, 0.03).await? {
            return Err(refusal);
        }
        node.save(&having_spent(&run, 0.03, Status::Succeeded)).await
    };
    let refusals: Vec<_> = join_all((0..200).map(request)).await.into_iter().filter_map(Result::err).collect();
    assert!(refusals.iter().all(|error| error.reason == Reason::BudgetExceeded), "{refusals:?}");
    assert_eq!(refusals.len(), 200 - 34);
    assert_eq!(spent_and_reserved(&nodes[0], &key).await, (1.02, 0.0));
}

async fn a_busy_budget_is_served_from_a_pool_and_still_holds(site: Site) {
    let first = site.open().await;
    let key = key(&first, Some(6.0)).await;
    let nodes = [first.clone(), if site.url.is_some() { site.open().await } else { first }];
    let had_a_pool = std::cell::Cell::new(false);
    let spend_all = async |caller: usize| {
        for turn in 0.. {
            let (node, run) = (&nodes[caller % 2], starting(&key, None));
            match node.reserve(&key, &run, 0.01).await {
                Ok(Reservation::Made) => node.save(&having_spent(&run, 0.008, Status::Succeeded)).await.unwrap(),
                Ok(Reservation::Busy { .. }) => tokio::time::sleep(std::time::Duration::from_millis(20)).await,
                Err(refusal) => return assert_eq!(refusal.reason, Reason::BudgetExceeded),
            }
            if caller == 0 && turn < 16 && !had_a_pool.get() {
                had_a_pool.set(site.sql("SELECT count(*) FROM reservations WHERE held >= 160000000") > Some(0));
            }
        }
    };
    join_all((0..16).map(spend_all)).await;
    until("the pools to be given back", async || spent_and_reserved(&nodes[0], &key).await.1 == 0.0).await;
    assert_eq!((spent_and_reserved(&nodes[0], &key).await.0, had_a_pool.get()), (6.0, true));
}

async fn a_run_is_held_to_the_budget_turn_by_turn(site: Site) {
    let store = site.open().await;
    let key = key(&store, Some(1.0)).await;
    let (run, other) = (starting(&key, None), starting(&key, None));
    store.reserve(&key, &run, 5.0).await.unwrap();
    assert_ne!(store.reserve(&key, &other, 0.1).await, Ok(Reservation::Made));
    store.release(&key, &having_spent(&run, 0.125, Status::Pending)).await.unwrap();
    assert_eq!(spent_and_reserved(&store, &key).await, (0.0, 0.125));

    store.reserve(&key, &having_spent(&run, 0.5, Status::Pending), 0.25).await.unwrap();
    assert_eq!(spent_and_reserved(&store, &key).await, (0.0, 0.75));
    let spent = store.reserve(&key, &having_spent(&run, 1.0, Status::Pending), 0.25).await.unwrap_err();
    assert_eq!((spent.code, spent.retry_after), (402, None));

    store.save(&having_spent(&run, 1.0, Status::Failed)).await.unwrap();
    store.editor(None).delete_run(&run.id).await.unwrap();
    assert_eq!(spent_and_reserved(&store, &key).await, (1.0, 0.0));
}

async fn customers_have_budgets_by_period(site: Site) {
    let store = site.open().await;
    let key = key(&store, None).await;
    let spend = |hours, usd| {
        run_at(ago(hours), json!({"customerId": "ac\0me", "responses": [attempt("lab/small", Some(usd))]}))
    };
    save_all(&store, &[spend(0, 1.0), spend(32 * 24, 10.0)]).await;
    let may_run =
        async |store: &Store, customer| store.reserve(&key, &starting(&key, Some(customer)), 0.0).await.is_ok();
    assert!(!store.is_budgeted(&key, Some("ac\0me")));

    let budget = |usd: f64, period: Value| parse(json!({"budgetUsd": usd, "budgetPeriod": period}));
    for (period, spent) in [(json!("day"), 1.0), (json!("month"), 1.0), (Value::Null, 11.0)] {
        store.editor(None).put_customer_budget("ac\0me", budget(5.0, period.clone())).await.unwrap();
        let status = store.customer_budget("ac\0me").await.unwrap().unwrap();
        assert_eq!((status.spent_usd, status.resets_at.is_none()), (spent, period.is_null()));
        assert_eq!(may_run(&store, "ac\0me").await, spent < 5.0);
    }
    assert!(may_run(&store, "other").await);
    assert!(store.editor(None).put_customer_budget("other", budget(-1.0, Value::Null)).await.is_err());

    let store = site.reopen(store).await;
    assert_eq!(store.customer_budgets(), [("ac\0me".to_owned(), budget(5.0, Value::Null))]);
    assert_eq!(store.editor(None).delete_customer_budget("ac\0me").await, Ok(true));
    assert!(may_run(&store, "ac\0me").await && store.customer_budgets().is_empty());
}

async fn a_dead_node_keeps_its_spend_and_loses_its_reservations(site: Site) {
    let store = site.open().await;
    let key = key(&store, Some(1.0)).await;
    let run = having_spent(&starting(&key, None), 0.25, Status::Pending);
    store.save(&run).await.unwrap();
    store.reserve(&key, &run, 0.5).await.unwrap();
    store.reserve(&key, &starting(&key, None), 0.5).await.unwrap();
    assert_eq!(spent_and_reserved(&site.reopen(store).await, &key).await, (0.25, 0.0));
}
