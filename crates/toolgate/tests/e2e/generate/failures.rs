//! Retries, fallbacks, time-outs and callers who leave.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use toolgate_testkit::{At, FakeProvider, Host, Reply};

use crate::support::*;

const FOR_EVER: Duration = Duration::from_secs(120);

fn request(model: &str) -> Value {
    json!({"model": model, "messages": [user("Hello")]})
}

fn at_once(status: u16) -> Reply {
    Reply::error(status, "scripted").header("retry-after-ms", "1")
}

#[tokio::test]
async fn a_providers_error_has_its_status_and_its_number_of_tries() {
    let (gateway, upstreams) = gateway_with(&Host::DIALECTS).await;
    for Upstream { fake, model } in &upstreams {
        let out_of_credit = Reply::json(429, json!({"error": {"code": "insufficient_quota", "message": "Pay up."}}));
        for (reply, status, reason, tries) in [
            (at_once(503), 502, "provider_unavailable", 3),
            (at_once(429), 429, "provider_rate_limited", 3),
            (at_once(503).header("x-should-retry", "false"), 502, "provider_unavailable", 1),
            (Reply::error(429, "later").header("retry-after", "3600"), 429, "provider_rate_limited", 1),
            (Reply::error(401, &format!("bad key {}", fake.key())), 502, "provider_auth_failed", 1),
            (Reply::error(400, "no"), 422, "provider_rejected", 1),
            (out_of_credit, 502, "provider_quota_exhausted", 1),
            (Reply::raw(200, "text/html", "<html>Sign in to the Wi-Fi</html>"), 502, "provider_error", 1),
        ] {
            let before = fake.always(reply).count();
            let response = gateway.post("/api/v1/generate", request(model)).await;
            assert_eq!(
                (response.status, &response.json["reason"], fake.count() - before),
                (status, &json!(reason), tries),
                "{model}: {}",
                response.text
            );
            assert!(
                !response.text.contains(&fake.key()) && (status != 429 || response.header("retry-after").is_some())
            );
            assert_eq!(list(&record_of(&gateway, &response.json).await["responses"]).len(), tries);
        }
    }
}

#[tokio::test]
async fn a_retry_waits_as_long_as_the_provider_asked() {
    let (gateway, upstreams) = gateway_with(&[Host::Anthropic]).await;
    upstreams[0].fake.script([Reply::error(429, "wait").header("retry-after", "1"), Reply::text("Hi")]);
    let started = Instant::now();
    assert_eq!(generate(&gateway, request(&upstreams[0].model), true).await["status"], "Succeeded");
    assert!(started.elapsed() >= Duration::from_secs(1));
}

#[tokio::test]
async fn a_fallback_takes_over_until_the_first_delta_is_out() {
    let (first, second) = (FakeProvider::start(Host::Anthropic).await, FakeProvider::start(Host::Gemini).await);
    let config = format!(
        "[limits]\nprovider_retries = 0\n[aliases]\nsmart = {:?}",
        [first.model(), second.model(), first.model()]
    );
    let text = || Reply::text("From the first.");
    for (reply, stream, falls_back) in [
        (at_once(529), false, true),
        (Reply::disconnect(), false, true),
        (Reply::error_in_200(429, "quota"), false, true),
        (text().fail(At::Start, 529, "overloaded"), true, true),
        (text().fail(At::FirstDelta, 529, "overloaded"), true, false),
        (Reply::error(400, "your own fault"), false, false),
    ] {
        // A new one each time, since a gateway rests a model that keeps failing.
        let gateway = gateway().toml(&config).provider(&first).provider(&second).start().await;
        first.always(reply);
        let before = second.count();
        let outcome = generate(&gateway, request("smart"), stream).await;
        assert_eq!(second.count() - before, usize::from(falls_back), "{outcome}");
        assert!(
            !falls_back || (warns(&outcome, "fallback_used") && outcome["model"]["name"] == "gemini-3.8-flash"),
            "{outcome}"
        );
    }
}

#[tokio::test]
async fn silence_before_or_during_a_reply_is_a_time_out() {
    let fake = FakeProvider::start(Host::Anthropic).await;
    let limits = "[limits]\nprovider_retries = 0\nfirst_byte_timeout_ms = 400\nsilence_timeout_ms = 400";
    let gateway = gateway().toml(limits).provider(&fake).start().await;
    for (reply, stream) in [
        (Reply::text("Late").delay(FOR_EVER), false),
        (Reply::text("Half of it").stall(At::FirstDelta, FOR_EVER), true),
    ] {
        fake.push(reply);
        let error = generate(&gateway, request(&fake.model()), stream).await;
        assert_eq!((&error["code"], &error["reason"]), (&json!(504), &json!("provider_timeout")));
        fake.last().wait_for_hang_up().await;
    }
}

#[tokio::test]
async fn a_connection_that_the_provider_closed_costs_no_attempt() {
    let (gateway, upstreams) = gateway_with(&[Host::LlamaCpp]).await;
    upstreams[0].fake.always(Reply::text("Hi").then_close());
    for _ in 0..20 {
        let reply = generate(&gateway, request(&upstreams[0].model), true).await;
        assert_eq!(list(&record_of(&gateway, &reply).await["responses"]).len(), 1);
    }
}

#[tokio::test]
async fn when_the_caller_leaves_the_provider_is_hung_up_on_and_the_run_is_charged() {
    for stream in [false, true] {
        let (gateway, upstreams) = gateway_with(&[Host::Anthropic]).await;
        let Upstream { fake, model } = &upstreams[0];
        fake.push(Reply::text("The start of it").stall(At::FirstDelta, FOR_EVER));
        let caller =
            tokio::spawn(gateway.post("/api/v1/generate", with(request(model), json!({"stream": stream}))).try_send());
        newest_run_once(&gateway, "Pending").await;
        let received = fake.wait_for(1).await;
        caller.abort();
        received[0].wait_for_hang_up().await;
        let usage = newest_run_once(&gateway, "Cancelled").await["usage"].take();
        assert!(usage["estimated"] == true && usage["costUsd"].as_f64().unwrap() > 0.0, "{usage}");
    }
}
