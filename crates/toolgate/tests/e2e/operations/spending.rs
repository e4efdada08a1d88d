//! Budgets and rate limits.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use toolgate_testkit::{FakeProvider, Gateway, Host, Reply, Response};

use super::site::*;
use crate::support::{gateway, list, newest_run_once, record_of};

const BRIEFLY: Duration = Duration::from_millis(30);

fn served(replies: &[Response], refusal: (u16, &str)) -> usize {
    for reply in replies.iter().filter(|reply| reply.status != 200) {
        assert_eq!(reply.expect_status(refusal.0)["reason"], refusal.1);
    }
    replies.iter().filter(|reply| reply.status == 200).count()
}

#[tokio::test]
async fn a_small_budget_serves_until_it_is_spent() {
    let site = Site::sqlite().await;
    let node = site.node().start().await;
    let (id, key) = new_key(&[&node], json!({"budgetUsd": 0.015, "budgetPeriod": "day"})).await;
    ask(&node, json!({})).key(&key).await.ok();
    ask(&node, json!({})).key(&key).await.ok();
    for stream in [false, true] {
        assert_eq!(
            ask(&node, json!({"stream": stream})).key(&key).await.expect_status(402)["reason"],
            "budget_exceeded"
        );
    }
    assert_eq!(site.provider.count(), 2);

    let path = format!("/api/v1/keys/{id}/budget");
    let status = node.get(&path).key(&key).await.ok();
    assert_eq!((&status["spentUsd"], &status["reservedUsd"]), (&json!(0.02), &json!(0.0)));
    node.get(&path).key(&new_key(&[&node], json!({})).await.1).await.expect_status(403);
}

#[tokio::test]
async fn a_customer_is_held_to_a_budget_under_any_key() {
    let site = Site::sqlite().await;
    let node = site.node().start().await;
    let path = "/api/v1/customers/acme%2Fnorth/budget";
    node.put(path, json!({"budgetUsd": 0.01, "budgetPeriod": "month"})).await.ok();
    let unpriced = ask(&node, json!({"customerId": "acme/north", "model": "lab/other"})).await;
    assert_eq!(unpriced.expect_status(422)["reason"], "price_unknown");
    let as_acme = || ask(&node, json!({"customerId": "acme/north"}));
    as_acme().await.ok();
    as_acme().await.expect_status(402);
    ask(&node, json!({"customerId": "other"})).await.ok();
    assert_eq!(node.get(path).await.ok()["spentUsd"], 0.01);
    assert_eq!(node.get("/api/v1/customers/budgets").await.ok()["data"][0]["customerId"], "acme/north");

    node.delete(path).await.ok();
    node.get(path).await.expect_status(404);
    as_acme().await.ok();
}

#[tokio::test]
async fn parallel_children_share_a_budget_that_one_reservation_fills() {
    let site = Site::sqlite().await;
    let node = site.node().toml("[limits]\nbudget_wait_ms = 0").start().await;
    add_agent(&node).await;
    let (id, key) = new_key(&[&node], json!({"budgetUsd": 1, "requestsPerMinute": 1})).await;
    site.provider.push(Reply::call("helper", "{}").and_call("helper", "{}")).always(Reply::text("ok").delay(BRIEFLY));
    assert_eq!(ask(&node, json!({"serverTools": ["helper"]})).key(&key).await.ok()["status"], "Succeeded");
    assert_eq!(node.get(&format!("/api/v1/keys/{id}/budget")).await.ok()["spentUsd"], 0.04);
}

#[tokio::test]
async fn a_reserved_budget_makes_runs_wait_and_a_caller_who_leaves_frees_it() {
    let site = Site::sqlite().await;
    let mut node = site.node().start().await;
    let (_, key) = new_key(&[&node], json!({"budgetUsd": 1})).await;
    site.provider.always(Reply::text("ok").delay(BRIEFLY));
    let replies = join_all((0..5).map(|_| ask(&node, json!({})).key(&key).into_future())).await;
    assert!(replies.iter().all(|reply| reply.status == 200), "{replies:?}");

    node.restart_with(|node| node.toml("[limits]\nbudget_wait_ms = 50")).await.unwrap();
    site.provider.push(Reply::text("late").delay(Duration::from_secs(60)));
    let holder = ask(&node, json!({"stream": true})).key(&key).stream().await;
    site.provider.wait_for(6).await;
    let refused = ask(&node, json!({})).key(&key).await;
    assert_eq!((refused.status, refused.header("retry-after")), (402, Some("1")));
    holder.hang_up();
    until("the budget to be free", async || ask(&node, json!({})).key(&key).await.status == 200).await;
}

/// `nodes` share one database.
async fn a_crowd_is_held_to_the_limits(site: &Site, nodes: [&Gateway; 2]) {
    site.provider.always(Reply::text("ok").delay(BRIEFLY));
    let crowd = async |size: usize, key: &str| {
        let one = |index: usize| ask(nodes[index % 2], json!({"parameters": {"maxTokens": 20}})).key(key).into_future();
        join_all((0..size).map(one)).await
    };
    let (id, key) = new_key(&nodes, json!({"budgetUsd": 0.255})).await;
    assert_eq!(served(&crowd(200, &key).await, (402, "budget_exceeded")), 26);
    let status = nodes[1].get(&format!("/api/v1/keys/{id}/budget")).await.ok();
    assert_eq!((&status["spentUsd"], &status["reservedUsd"]), (&json!(0.26), &json!(0.0)));

    let (_, key) = new_key(&nodes, json!({"requestsPerMinute": 7})).await;
    assert_eq!(served(&crowd(40, &key).await, (429, "rate_limited")), 7);
    let refused = ask(nodes[0], json!({"stream": true})).key(&key).await;
    assert_eq!(refused.status, 429);
    assert!((1..=60).contains(&refused.header("retry-after").unwrap().parse().unwrap()));
    nodes[1].post("/api/v1/flows/any/runs", json!({})).key(&key).await.expect_status(429);
    assert_eq!(site.provider.count(), 26 + 7);
}

#[tokio::test]
async fn a_crowd_on_sqlite() {
    let site = Site::sqlite().await;
    let node = site.node().start().await;
    a_crowd_is_held_to_the_limits(&site, [&node, &node]).await;
}

#[tokio::test]
async fn a_crowd_on_two_nodes() {
    let Some(site) = Site::postgres().await else { return };
    let (first, second) = tokio::join!(site.node().start(), site.node().start());
    a_crowd_is_held_to_the_limits(&site, [&first, &second]).await;
}

#[tokio::test]
async fn ordinary_parallel_requests_fit_a_modest_budget() {
    const PNG: &str =
        "iVBORw0KGgoAAAANSUhEUgAAAAIAAAACCAIAAAD91JpzAAAAEElEQVR4nGNQSDgARAwQCgAgjgUB59mTewAAAABJRU5ErkJggg==";
    let provider = FakeProvider::start(Host::Anthropic).await;
    let node = gateway().provider(&provider).toml("[limits]\nbudget_wait_ms = 0").start().await;
    let (_, key) = new_key(&[&node], json!({"budgetUsd": 20, "budgetPeriod": "day"})).await;
    provider.always(Reply::text("A square.").delay(Duration::from_secs(60)));
    let image = json!({"source": {"type": "base64", "data": PNG}});
    let body =
        json!({"model": provider.model(), "messages": [{"type": "user", "value": "What?", "documents": [image]}]});
    let all = join_all((0..20).map(|_| tokio::spawn(ask(&node, body.clone()).key(&key).try_send())));
    tokio::select! {
        _ = all => panic!("they ended before the provider answered"),
        _ = provider.wait_for(20) => {}
    }
}

#[tokio::test]
async fn every_request_that_reached_a_provider_is_recorded_with_an_estimate() {
    let provider = FakeProvider::start(Host::Anthropic).await;
    let mut node = gateway().provider(&provider).start().await;
    let file = json!({"name": "a.txt", "source": {"type": "text", "text": "word ".repeat(100_000)}});
    let body =
        json!({"model": provider.model(), "messages": [{"type": "user", "value": "Read.", "documents": [file]}]});
    let assert_estimated = |attempt: &Value| {
        let usage = &attempt["usage"];
        assert!(usage["estimated"] == true && usage["inputTokens"].as_u64().unwrap() >= 100_000, "{usage}");
        assert!(usage["costUsd"].as_f64().unwrap() > 0.0, "{usage}");
    };

    // The first request leaves a connection in the pool, and the provider drops that one after reading the second.
    provider.script([Reply::text("Hi."), Reply::disconnect(), Reply::text("Read.")]);
    ask(&node, body.clone()).await.ok();
    let resent = record_of(&node, &ask(&node, body.clone()).await.ok()).await;
    assert_eq!((provider.count(), list(&resent["responses"]).len()), (3, 2));
    assert_estimated(&resent["responses"][0]);

    provider.always(Reply::text("Late.").delay(Duration::from_secs(60)));
    let leaving = tokio::spawn(ask(&node, body.clone()).try_send());
    provider.wait_for(4).await;
    leaving.abort();
    assert_estimated(&newest_run_once(&node, "Cancelled").await["responses"][0]);

    node.restart_with(|node| node.toml("[limits]\nfirst_byte_timeout_ms = 500")).await.unwrap();
    let timed_out = record_of(&node, &ask(&node, body).await.expect_status(504)).await;
    assert_eq!(list(&timed_out["responses"]).len(), 1);
    assert_estimated(&timed_out["responses"][0]);
}
