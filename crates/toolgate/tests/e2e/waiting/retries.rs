//! A request that is sent again: by an SDK that timed out, or under an `Idempotency-Key`.

use std::time::Duration;

use super::*;

on_both_databases!(a_retry_continues_the_run_that_lost_its_caller);

/// Sends a request, and hangs up once the app has had `calls` calls in all.
async fn give_up(desk: &Desk, request: Request, calls: usize) {
    tokio::select! {
        response = request.into_future() => panic!("it was answered: {}", response.text),
        _ = desk.site.tools.wait_for(calls) => {}
    }
    // No SDK retries sooner than this.
    tokio::time::sleep(Duration::from_millis(300)).await;
}

async fn a_retry_continues_the_run_that_lost_its_caller(site: Site) {
    let desk = Desk::open(site, json!({})).await;
    desk.site.tools.on("/lookup", Answer::text("shipped").delay(Duration::from_secs(1)));
    desk.site.provider.script([call_of("refund"), call_of("lookup")]);
    give_up(&desk, desk.ask(json!({"stream": true})), 2).await;
    let response = desk.ask(json!({"stream": true})).await;
    let (events, first) = (response.events(), desk.site.tools.last());
    assert_eq!(response.header("x-request-id"), first.header("x-shuttle-run-id"));
    assert_eq!((text_in(&events), desk.site.tools.count()), ("The tools said: shipped".into(), 2));
    assert_eq!(list(&desk.node.get("/api/v1/runs").await.ok()["data"]).len(), 1);

    // That caller got its answer, so the same request is now a new one.
    desk.ask(json!({"stream": true})).await.events();
    assert_eq!(desk.calls_to("/refund"), 2);
}

#[tokio::test]
async fn only_the_same_request_under_the_same_key_is_a_retry() {
    let desk = Desk::open(Site::sqlite().await, json!({})).await;
    desk.site.tools.on("/refund", Answer::text("refunded").delay(Duration::from_millis(500)));
    let of = |customer: &str| desk.ask(json!({})).header("x-shuttle-customer-id", customer);
    give_up(&desk, of("alice"), 1).await;
    let (_, other) = new_key(&[&desk.node], json!({})).await;
    // These two are alike, but neither has lost its caller.
    let (first, second) = tokio::join!(of("bob").into_future(), of("bob").into_future());
    assert_ne!(first.ok()["id"], second.ok()["id"]);
    of("alice").key(&other).await.ok();
    of("alice").header("x-shuttle-callback-token", "a-renewed-token").await.ok();
    assert_eq!(desk.calls_to("/refund"), 4);
}

#[tokio::test]
async fn a_retry_continues_the_run_that_lost_its_node() {
    let mut desk = Desk::open(Site::sqlite().await, json!({})).await;
    desk.site.tools.on("/refund", Answer::text("refunded").delay(Duration::from_secs(20)));
    for (refunds, key) in [(1, ""), (2, "order-17")] {
        give_up(&desk, desk.ask(json!({})).header("idempotency-key", key), refunds).await;
        desk.node.restart().await;
        assert_eq!(newest_run_once(&desk.node, "Interrupted").await["toolCalls"][0]["result"], Value::Null);
        let run = desk.ask(json!({})).header("idempotency-key", key).await.ok();
        assert_eq!((reason_of(&run, 0), desk.calls_to("/refund")), (&json!("outcome_unknown"), refunds));
    }
}

#[tokio::test]
async fn a_retry_gets_the_answer_of_a_run_that_was_approved_meanwhile() {
    let desk = Desk::open(Site::sqlite().await, json!({"approval": "caller"})).await;
    let body = json!({"model": "lab/small", "max_tokens": 99, "messages": [{"role": "user", "content": "Hello"}]});
    let request = || desk.as_app(desk.node.post("/v1/messages", body.clone())).header("x-shuttle-tools", "refund");
    let waiting = tokio::select! {
        response = request().into_future() => panic!("it was answered: {}", response.text),
        waiting = newest_run_once(&desk.node, "Waiting") => waiting,
    };
    tokio::time::sleep(Duration::from_millis(300)).await;
    approve(&desk.node, &waiting).await.ok();
    assert_eq!(settled(&desk.node, &waiting).await["status"], "Succeeded");
    assert_eq!(request().await.ok()["content"][0]["text"], "The tools said: refunded");
    assert_eq!((desk.calls_to("/refund"), desk.site.provider.count()), (1, 2));
}

#[tokio::test]
async fn an_idempotency_key_covers_the_headers() {
    let desk = Desk::open(Site::sqlite().await, json!({})).await;
    let of = |name: &str| {
        desk.ask(json!({}))
            .header("idempotency-key", "one")
            .header("x-shuttle-variables", json!({"user": name}).to_string())
    };
    let first = of("alice").await.ok();
    of("bob").await.expect_status(422);
    assert_eq!(of("alice").header("x-shuttle-callback-token", "a-renewed-token").await.ok()["id"], first["id"]);
}

#[tokio::test]
async fn an_idempotency_key_is_free_again_if_its_run_failed_and_wrote_nothing() {
    let mut desk = Desk::open(Site::sqlite().await, json!({})).await;
    let keyed = |desk: &Desk, key: &str| desk.ask(json!({})).header("idempotency-key", key);
    desk.site.provider.push(Reply::error(401, "The key is wrong."));
    keyed(&desk, "refused").await.expect_status(502);
    keyed(&desk, "refused").await.ok();

    desk.site.tools.on("/lookup", Answer::text("shipped").delay(Duration::from_millis(400)));
    for key in ["left", "crashed"] {
        desk.site.provider.push(call_of("lookup"));
        give_up(&desk, keyed(&desk, key), desk.site.tools.count() + 1).await;
        if key == "crashed" {
            desk.node.restart().await;
        }
        until("the key to be free", async || keyed(&desk, key).await.status == 200).await;
    }
    assert_eq!(desk.calls_to("/refund"), 3);
}
