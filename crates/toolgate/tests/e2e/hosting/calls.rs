//! What becomes of a call, and of the run that made it.

use std::time::Duration;

use serde_json::json;
use toolgate_testkit::{Answer, FakeProvider, Finish, Host, Reply, ToolServer};

use super::{Shop, failure_of, search};
use crate::support::*;

#[tokio::test]
async fn each_failure_is_a_result_and_only_a_get_is_tried_again() {
    let shop = Shop::open().await;
    let bystander = ToolServer::start().await;
    let slow = || Answer::text("late").delay(Duration::from_secs(60));
    for (method, answer, reason, code, requests) in [
        ("GET", Answer::text("busy").status(503), "http_status", 503, 2),
        ("POST", Answer::text("busy").status(503), "http_status", 503, 1),
        ("GET", Answer::text("gone").status(404), "http_status", 404, 1),
        ("GET", Answer::text("").status(307).header("location", bystander.url("/")), "http_status", 307, 1),
        ("GET", Answer::text("x".repeat(2 << 20)), "response_too_large", 502, 1),
        ("GET", slow(), "timeout", 504, 1),
        ("POST", slow(), "outcome_unknown", 504, 1),
        ("POST", Answer::disconnect(), "outcome_unknown", 502, 1),
    ] {
        shop.tool(json!({"method": method, "timeoutMs": if code == 504 { 500 } else { 30_000 }})).await;
        let before = shop.app.on("/search", answer).count();
        let run = shop.call(json!({"q": "x"}), json!({})).await;
        let failure = &run["toolCalls"][0]["failure"];
        assert_eq!(
            (&failure["reason"], &failure["code"], shop.app.count() - before),
            (&json!(reason), &json!(code), requests),
            "{method}"
        );
        assert!(run["status"] == "Degraded" && shop.model.last().transcript.results()[0].failed);
    }
    assert_eq!(bystander.connections(), 0);
}

#[tokio::test]
async fn a_failure_is_made_good_only_by_an_answer_to_the_same_question() {
    let shop = Shop::open().await;
    let (failing, working) = (Answer::text("no").status(500), Answer::text("yes"));
    for (first, answers, status) in [
        (Reply::call("search", r#"{ "q" : "x" }"#), vec![failing.clone(), working.clone()], "Succeeded"),
        (search("another"), vec![failing, working.clone()], "Degraded"),
        (Reply::call("search", json!({"q": 7})), vec![working.clone()], "Succeeded"),
        (Reply::call("serch", json!({"q": "x"})), vec![working], "Degraded"),
    ] {
        let (before, expected) = (shop.app.count(), answers.len());
        shop.app.on_each("/search", answers);
        shop.model.script([first, search("x"), Reply::text("Done.")]);
        let run = shop.run(json!({})).await.ok();
        assert_eq!((&run["status"], shop.app.count() - before), (&json!(status), expected), "{run}");
    }
}

#[tokio::test]
async fn one_turns_calls_run_in_parallel_and_are_streamed_as_they_end() {
    let shop = Shop::open().await;
    shop.app.on_with("/search", |request| match request.query_value("q").as_deref() {
        Some("slow") => Answer::text("slow").delay(Duration::from_millis(800)),
        _ => Answer::text("quick").status(400),
    });
    shop.model.script([search("slow").and_call("search", json!({"q": "quick"})), Reply::text("Done.")]);
    let events = shop.run(json!({"stream": true})).await.events();
    let of_tools: Vec<_> =
        events.iter().map(|event| event.name.as_str()).filter(|name| name.starts_with("tool.")).collect();
    assert_eq!(of_tools, ["tool.started", "tool.started", "tool.failed", "tool.completed"]);
    let run = &events.last().unwrap().json["data"];
    assert_eq!(
        (&run["messages"][2]["result"]["content"], &run["output"], &run["usage"]["inputTokens"]),
        (&json!("slow"), &json!("Done."), &json!(200))
    );
}

#[tokio::test]
async fn abort_ends_the_run_and_tells_clients_not_to_repeat_it() {
    let shop = Shop::open().await;
    shop.app.on("/search", Answer::text("no").status(500));
    let response = shop.run(json!({"onToolFailure": "abort"})).await;
    assert_eq!((&response.expect_status(422)["reason"], shop.model.count()), (&json!("tool_failed"), 1));
    assert_eq!((response.header("x-should-retry"), calls_in(&response.json).len()), (Some("false"), 1));
}

#[tokio::test]
async fn a_cut_off_turn_places_no_call() {
    let shop = Shop::open().await;
    shop.model.push(search("whole").and_call("search", r#"{"q":"ha"#).finish(Finish::MaxTokens));
    let run = shop.run(json!({})).await.ok();
    assert_eq!(
        (&run["status"], shop.app.count(), &run["messages"][1]["result"]["failure"]["reason"]),
        (&json!("Degraded"), 0, &json!("not_run"))
    );
}

#[tokio::test]
async fn both_kinds_of_tool_share_a_turn_and_nothing_is_run_twice() {
    let shop = Shop::open().await;
    shop.model.push(search("x").and_call("show_dialog", json!({"text": "Sure?"})).with_id("theirs"));
    let request = json!({"model": shop.model.model(), "messages": [user("Go")], "serverTools": ["search"], "tools": [tool("show_dialog", "text")]});
    let paused = shop.as_app(shop.gateway.post("/api/v1/generate", request.clone())).await.ok();
    assert_eq!(
        (&paused["usage"]["finishReason"], &paused["messages"][2]["result"]["content"]),
        (&json!("tool_use"), &json!("three results"))
    );

    let messages = [&[user("Go")], list(&paused["messages"]), &[result("theirs", "Yes")]].concat();
    let answer =
        shop.as_app(shop.gateway.post("/api/v1/generate", with(request, json!({"messages": messages})))).await.ok();
    assert_eq!(
        (&answer["status"], shop.app.count(), shop.model.last().transcript.pairs().len()),
        (&json!("Succeeded"), 1, 2)
    );
}

#[tokio::test]
async fn a_forced_choice_binds_the_first_round_and_a_fallback_reruns_no_tool() {
    let backup = FakeProvider::start(Host::Gemini).await;
    let shop = Shop::open_with(gateway().dev().toml("[limits]\nprovider_retries = 0").provider(&backup)).await;
    shop.flow("main", json!({"parameters": {"toolUse": {"type": "any"}}, "fallbacks": [backup.model()]})).await;
    shop.model.script([search("x"), Reply::error(529, "overloaded")]);
    let run = shop.run(json!({})).await.ok();
    let forced: Vec<_> = shop
        .model
        .requests()
        .iter()
        .chain(&backup.requests())
        .map(|request| request.transcript.tool_choice.is_forced())
        .collect();
    assert_eq!(
        (forced, shop.app.count(), &run["status"], list(&run["responses"]).len()),
        (vec![true, false, false], 1, &json!("Succeeded"), 3)
    );
}

#[tokio::test]
async fn a_repeated_idempotency_key_gets_the_first_reply() {
    let shop = Shop::open().await;
    shop.app.on("/search", Answer::text("charged").delay(Duration::from_secs(1)));
    let request = || shop.run(json!({})).header("idempotency-key", "order-7");
    let first = tokio::spawn(request().into_future());
    shop.app.wait_for(1).await;
    request().await.expect_status(409);
    let first = first.await.unwrap().ok();
    assert_eq!((request().await.ok(), shop.app.count()), (first, 1));
    shop.run(json!({"tags": ["other"]})).header("idempotency-key", "order-7").await.expect_status(422);
}

#[tokio::test]
async fn when_the_caller_leaves_a_placed_call_is_recorded_and_nothing_new_starts() {
    let shop = Shop::open().await;
    shop.app.on("/search", Answer::text("finished anyway").delay(Duration::from_secs(1)));
    let events = shop.run(json!({"stream": true})).stream().await;
    shop.app.wait_for(1).await;
    events.hang_up();
    let run = newest_run_once(&shop.gateway, "Cancelled").await;
    assert_eq!((&run["toolCalls"][0]["result"], shop.model.count()), (&json!("finished anyway"), 1));
}

#[tokio::test]
async fn a_reply_that_was_sent_and_a_call_that_was_placed_outlive_a_kill() {
    let mut shop = Shop::open().await;
    let answered = shop.run(json!({})).await.ok();
    shop.app.on("/search", Answer::text("never").delay(Duration::from_secs(60)));
    let _caller = tokio::spawn(shop.run(json!({})).try_send());
    shop.app.wait_for(2).await;
    shop.gateway.kill();
    shop.gateway.restart().await;
    assert_eq!(with(record_of(&shop.gateway, &answered).await, json!({"type": "monolith"})), answered);
    let interrupted = newest_run_once(&shop.gateway, "Interrupted").await;
    assert!(
        interrupted["toolCalls"][0]["targetUrl"].is_string() && failure_of(&interrupted) != "not_run",
        "{interrupted}"
    );
}
