//! What a model said reaches the caller as what it was.

use serde_json::{Value, json};
use toolgate_testkit::{At, Finish, Host, Reply, Usage};

use crate::support::*;

fn request(model: &str) -> Value {
    json!({"model": model, "messages": [user("Go"), call("old", "pay", "{}"), result("old", "ok")], "tools": [tool("pay", "account")]})
}

fn each_way(upstreams: &[Upstream]) -> impl Iterator<Item = (&Upstream, bool)> {
    upstreams.iter().flat_map(|upstream| [(upstream, false), (upstream, true)])
}

#[tokio::test]
async fn every_call_has_an_id_of_its_own_and_an_object_for_arguments() {
    let (gateway, upstreams) = gateway_with(&Host::DIALECTS).await;
    for (Upstream { fake, model }, stream) in each_way(&upstreams) {
        let town = json!({"town": "Łódź 🚲"});
        let reply = Reply::text("Paying.")
            .and_call("pay", "{}")
            .with_id("old")
            .and_call("pay", &town)
            .with_id("kept")
            .and_call("pay", "{}")
            .without_id();
        fake.push(reply.byte_by_byte());
        let reply = generate(&gateway, request(model), stream).await;
        let [first, second, third] = calls_in(&reply)[..] else { panic!("{model}: {reply}") };
        assert!(
            first["id"] != "old" && second["id"] == "kept" && third["id"] != first["id"] && third["id"] != "",
            "{model}: {reply}"
        );
        assert_eq!((&first["arguments"], &second["arguments"]), (&json!("{}"), &json!(town.to_string())), "{model}");
    }
}

#[tokio::test]
async fn a_cut_off_call_is_left_out_and_the_run_is_degraded() {
    let (gateway, upstreams) = gateway_with(&Host::DIALECTS).await;
    for (Upstream { fake, model }, stream) in each_way(&upstreams) {
        fake.push(Reply::text("Paying.").and_call("pay", r#"{"account":"X7","amount":12"#).finish(Finish::MaxTokens));
        let reply = generate(&gateway, request(model), stream).await;
        assert_eq!(
            (&reply["usage"]["finishReason"], &reply["status"]),
            (&json!("max_tokens"), &json!("Degraded")),
            "{model}: {reply}"
        );
        assert!(calls_in(&reply).is_empty() && warns(&reply, "tool_call_truncated"), "{model}: {reply}");
    }
}

#[tokio::test]
async fn an_unknown_finish_or_a_broken_stream_never_passes_for_an_answer() {
    let (gateway, upstreams) = gateway_with(&Host::DIALECTS).await;
    for Upstream { fake, model } in &upstreams {
        let text = || Reply::text("Half of an answer");
        let unknown = || text().finish(Finish::Raw("SOMETHING_NEW".into()));
        let streams = [unknown(), text().cut(At::End), text().reset(At::FirstDelta), text().fail(At::End, 500, "boom")];
        for (reply, stream) in streams.into_iter().map(|reply| (reply, true)).chain([(unknown(), false)]) {
            let before = fake.push(reply).count();
            let error = generate(&gateway, request(model), stream).await;
            assert_eq!((&error["code"], fake.count()), (&json!(502), before + 1), "{model}: {error}");
            assert_eq!(record_of(&gateway, &error).await["status"], "Failed");
        }
    }
}

#[tokio::test]
async fn usage_means_the_same_on_every_provider_and_is_priced() {
    let hosts = [Host::Anthropic, Host::OpenAiResponses, Host::Gemini, Host::Bedrock, Host::DeepSeek, Host::Xai];
    let (gateway, upstreams) = gateway_with(&hosts).await;
    let catalog = gateway.get("/api/v1/models").await.ok();
    for (Upstream { fake, model }, stream) in each_way(&upstreams) {
        fake.push(Reply::text("Done.").usage(Usage {
            input: 1000,
            cache_read: 600,
            cache_write: 0,
            output: 940,
            reasoning: 900,
        }));
        let usage = generate(&gateway, request(model), stream).await["usage"].take();
        let counts = ["inputTokens", "cacheReadTokens", "outputTokens"].map(|count| usage[count].as_u64().unwrap());
        assert_eq!(counts, [1000, 600, 940], "{model}");
        assert!(usage["reasoningTokens"] == 900 || fake.host() == Host::Bedrock, "{model}: {usage}");
        let price = &list(&catalog["data"]).iter().find(|entry| entry["id"] == *model).unwrap()["price"];
        let cost: f64 = [("input", 400.0), ("cacheRead", 600.0), ("output", 940.0)]
            .map(|(kind, count)| price[kind].as_f64().unwrap() * count / 1e6)
            .iter()
            .sum();
        assert!((usage["costUsd"].as_f64().unwrap() - cost).abs() < 1e-12, "{model}: {usage} {price}");
    }
    let unlisted = generate(&gateway, request("google/gemini-not-in-the-catalog"), false).await;
    assert!(unlisted["status"] == "Succeeded" && unlisted["usage"]["costUsd"].is_null(), "{unlisted}");
}

#[tokio::test]
async fn a_refused_setting_is_left_out_with_a_warning() {
    let (gateway, upstreams) = gateway_with(&[Host::Anthropic]).await;
    for (model, sent) in [("claude-sonnet-5", Value::Null), ("claude-haiku-4-5", json!(0.2))] {
        let reply = generate(&gateway, with(request(model), json!({"parameters": {"temperature": 0.2}})), false).await;
        assert_eq!(
            (warns(&reply, "parameter_dropped"), &upstreams[0].fake.last().json["temperature"]),
            (sent.is_null(), &sent)
        );
    }
}

#[tokio::test]
async fn a_paused_turn_is_taken_up_again() {
    let (gateway, upstreams) = gateway_with(&[Host::Anthropic]).await;
    upstreams[0].fake.script([Reply::text("One.").finish(Finish::Raw("pause_turn".into())), Reply::text(" Two.")]);
    let reply = generate(&gateway, request("claude-haiku-4-5"), true).await;
    assert_eq!(
        (text_of(&reply).as_str(), &reply["usage"]["finishReason"]),
        ("One. Two.", &json!("end_turn")),
        "{reply}"
    );
}
