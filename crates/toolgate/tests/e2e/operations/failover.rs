//! Pools, resting, and the trial in which one of two providers fails in every way while the config and a key change.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};
use toolgate_testkit::{FakeProvider, Gateway, Host, Reply, Request};

use super::site::*;
use super::trial::{is_full, size};
use crate::support::*;

async fn east_and_west(config: &str) -> (Gateway, FakeProvider, FakeProvider) {
    let (east, west) = (FakeProvider::start(Host::Vllm).await, FakeProvider::start(Host::Vllm).await);
    let gateway = gateway().provider_as("east", &east).provider_as("west", &west).toml(config).start().await;
    (gateway, east, west)
}

/// The first request of a conversation, and a later one.
fn turns(model: &str, number: usize) -> [Value; 2] {
    let opening = user(&format!("Question {number}"));
    let later = json!([opening, {"type": "content", "value": "An answer"}, user("And then?")]);
    [json!({"model": model, "messages": [opening]}), json!({"model": model, "messages": later, "systemPrompt": "Now."})]
}

#[tokio::test]
async fn a_pool_shares_conversations_by_weight_and_keeps_each_on_its_member() {
    let (gateway, east, west) =
        east_and_west("[aliases]\nsmart = { models = [\"east/m\", \"west/m\"], weights = [3, 1] }").await;
    for number in 0..80 {
        let before = east.count();
        for body in turns("smart", number) {
            assert!(!warns(&gateway.post(GENERATE, body).await.ok(), "fallback_used"));
        }
        assert_ne!(east.count() - before, 1, "the conversation moved");
    }
    assert!((20..=60).contains(&west.count()), "{} of 160", west.count());
}

#[tokio::test]
async fn a_refused_key_of_a_pool_is_rested_and_shown() {
    let fake = FakeProvider::start(Host::Vllm).await;
    let config = format!(
        "[providers.lab]\ndialect = \"openai-chat\"\nbase_url = \"{}\"\napi_key_env = [\"KEY_A\", \"KEY_B\"]",
        fake.base_url()
    );
    let gateway = gateway().toml(config).env("KEY_A", "secret-of-a").env("KEY_B", "secret-of-b").start().await;
    for number in 0..16 {
        for body in turns("lab/m", number) {
            gateway.post(GENERATE, body).await.ok();
        }
    }
    let keys: Vec<_> = fake.requests().iter().map(|request| request.key().unwrap().to_owned()).collect();
    assert!(keys.chunks(2).all(|pair| pair[0] == pair[1]) && keys.iter().any(|key| *key != keys[0]), "{keys:?}");

    fake.respond_with(|request| match request.key() {
        Some("secret-of-a") => Reply::error(401, "revoked"),
        _ => Reply::sensible(),
    });
    for number in 0..16 {
        assert_eq!(gateway.post(GENERATE, turns("lab/m", number)[0].clone()).await.ok()["warnings"], json!([]));
    }
    let series = r#"toolgate_provider_resting{provider="lab",key="KEY_A",model="",reason="provider_auth_failed"} 1"#;
    assert!(gateway.get("/metrics").await.text.contains(series));
    let page = gateway.get("/console/models").await.text;
    assert!(page.contains("KEY_A") && page.contains("provider_auth_failed") && !page.contains("secret-of"));
}

#[tokio::test]
async fn whatever_another_model_may_not_share_falls_back() {
    let (gateway, east, _west) = east_and_west("[limits]\nprovider_retries = 0").await;
    let too_long = json!({"error": {"code": "context_length_exceeded", "message": "Too long."}});
    let replies = [
        Reply::raw(200, "text/html", "<html>Down for maintenance</html>"),
        Reply::json(400, too_long),
        Reply::error(404, "The model was retired."),
        Reply::error(401, "revoked"),
    ];
    for (number, reply) in replies.into_iter().enumerate() {
        east.push(reply);
        let body = question(json!({"model": format!("east/m{number}"), "fallbacks": ["west/m"]}));
        let reply = generate(&gateway, body, number % 2 == 0).await;
        assert!(warns(&reply, "fallback_used") && east.count() == number + 1, "{reply}");
    }
}

/// Streams at a steady rate, whether or not earlier ones have ended.
#[derive(Clone)]
struct Load {
    url: String,
    key: Arc<Mutex<String>>,
}

impl Load {
    const EVERY: Duration = Duration::from_millis(25);

    /// How long each request took, in the order in which they were sent. Every one must succeed.
    async fn run(self, length: Duration) -> Vec<Duration> {
        let (mut ticks, mut streams) = (tokio::time::interval(Self::EVERY), Vec::new());
        for _ in 0..length.div_duration_f64(Self::EVERY) as usize {
            ticks.tick().await;
            let request = Request::new("POST", &self.url).key(&self.key.lock());
            let request = request.json(&question(json!({"model": "smart", "stream": true})));
            streams.push(tokio::spawn(async move {
                let (started, response) = (Instant::now(), request.await);
                assert_eq!(response.events().last().unwrap().name, "run.completed", "{}", response.text);
                started.elapsed()
            }));
        }
        futures_util::future::try_join_all(streams).await.unwrap()
    }
}

fn quantile(times: &[Duration], share: f64) -> Duration {
    let mut sorted = times.to_vec();
    sorted.sort_unstable();
    sorted[((sorted.len() - 1) as f64 * share) as usize]
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_with_reloads_and_a_rotation_fails_no_request() {
    // Everything else is the default. With the default time-out, the first requests to hang would take five minutes.
    let config = "[aliases]\nsmart = [\"east/m\", \"west/m\"]\n[limits]\nfirst_byte_timeout_ms = 5000";
    let (gateway, east, west) = east_and_west(config).await;
    let (id, secret) = new_key(&[&gateway], json!({})).await;
    let load = Load { url: gateway.url(GENERATE), key: Arc::new(Mutex::new(secret)) };
    let phase = size(Duration::from_secs(1), Duration::from_secs(45));
    let report = |name: &str, times: &[Duration], sent: usize| {
        let [median, p99] = [0.5, 0.99].map(|share| quantile(times, share));
        println!("{name}: {} requests, {sent} sent to the first, median {median:.1?}, p99 {p99:.1?}", times.len());
    };
    let healthy = load.clone().run(phase).await;
    report("healthy", &healthy, east.count());

    let mut faults = vec![
        ("503", Reply::error(503, "down")),
        ("429", Reply::error(429, "wait").header("retry-after", "2")),
        ("401", Reply::error(401, "revoked")),
        ("hang", Reply::sensible().delay(Duration::from_secs(600))),
    ];
    faults.truncate(size(1, 4));
    let (before, mut total) = (east.count(), 0);
    for (name, reply) in faults {
        let before = east.always(reply).count();
        let times = load.clone().run(phase).await;
        report(name, &times, east.count() - before);
        total += times.len();
    }
    assert!(!is_full() || (east.count() - before) * 50 < total);

    // Long streams, so that every reload and the rotation happen in the middle of many.
    let slow = || Reply::text("One two three four five six").pace(Duration::from_millis(50));
    west.always(slow());
    let (mut sent, recovered_at) = (east.always(slow()).count(), Instant::now());
    let streams = tokio::spawn(load.clone().run(phase));
    let recovery = async {
        // A single request is only a try.
        sent += 5;
        while is_full() && east.count() < sent && !streams.is_finished() {
            tokio::time::sleep(Load::EVERY).await;
        }
        recovered_at.elapsed()
    };
    let changes = async {
        for reload in 0..size(4, 100) {
            assert!(gateway.reload(|same| same).await);
            if reload == 2 {
                let rotated = gateway.post(&format!("/api/v1/keys/{id}/rotate"), json!({"graceSeconds": 5})).await.ok();
                *load.key.lock() = rotated["key"].as_str().unwrap().to_owned();
            }
        }
        !streams.is_finished()
    };
    let (recovery, were_under_load) = tokio::join!(recovery, changes);
    println!("recovery: traffic back after {recovery:.1?}; {} streams, none dropped", streams.await.unwrap().len());
    assert!(!is_full() || (were_under_load && recovery < Duration::from_secs(30)));
}
