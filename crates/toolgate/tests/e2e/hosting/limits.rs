//! A run that meets a limit fails, and says which.

use std::time::Duration;

use serde_json::json;
use toolgate_testkit::{Answer, Reply};

use super::{Shop, search};
use crate::support::*;

#[tokio::test]
async fn the_answer_comes_on_top_of_the_rounds() {
    let shop = Shop::open().await;
    shop.model.script([search("1"), search("2"), Reply::text("Done.")]);
    assert_eq!(shop.run(json!({"maxToolCalls": 2})).await.ok()["status"], "Succeeded");

    shop.model.always(search("again"));
    let error = shop.run(json!({"maxToolCalls": 2})).await.expect_status(422);
    assert_eq!((&error["reason"], shop.app.count()), (&json!("tool_limit_reached"), 4));
    assert_eq!(record_of(&shop.gateway, &error).await["status"], "Failed");
    // The call that was not placed has a result too, so the conversation can go on.
    shop.model.always(Reply::text("Done."));
    shop.run(json!({"messages": error["messages"]})).await.ok();
}

#[tokio::test]
async fn cost_and_time_end_a_run_before_its_next_step() {
    let shop = Shop::open_with(gateway().dev().toml("[limits]\nrun_timeout_ms = 2000")).await;
    shop.model.always(search("again"));
    // A turn of 100 and 20 tokens costs $0.0004.
    assert_eq!(shop.run(json!({"maxCostUsd": 0.0007})).await.expect_status(422)["reason"], "cost_limit_reached");
    assert_eq!((shop.model.count(), shop.app.count()), (2, 1));

    shop.app.on("/search", Answer::text("late").delay(Duration::from_secs(60)));
    assert_eq!(shop.run(json!({})).await.expect_status(504)["reason"], "time_limit_reached");
}

#[tokio::test]
async fn calls_past_a_turns_limit_are_not_placed() {
    let shop = Shop::open().await;
    shop.model
        .push((0..70).fold(Reply::empty(), |reply, number| reply.and_call("search", json!({"q": number.to_string()}))));
    let run = shop.run(json!({})).await.ok();
    assert_eq!(
        (shop.app.count(), &run["status"], &run["toolCalls"][64]["failure"]["reason"]),
        (64, &json!("Degraded"), &json!("too_many_calls"))
    );
}
