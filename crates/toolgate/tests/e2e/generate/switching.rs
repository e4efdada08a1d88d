//! A conversation begun on one model goes on with any other.

use serde_json::{Value, json};
use toolgate_testkit::{Host, Reply};

use crate::support::*;

fn weather(model: &str, messages: &[Value]) -> Value {
    json!({"model": model, "systemPrompt": "Be brief.", "messages": messages, "tools": [tool("getWeather", "city")]})
}

/// The conversation after the model's turn and a result for each of its calls.
fn answered(mut messages: Vec<Value>, reply: &Value) -> Vec<Value> {
    messages.extend_from_slice(list(&reply["messages"]));
    messages.extend(calls_in(reply).iter().map(|call| result(call["id"].as_str().unwrap(), "31C, humid")));
    messages
}

#[tokio::test]
async fn the_weather_conversation_passes_for_every_ordered_pair_of_dialects() {
    let (gateway, upstreams) = gateway_with(&Host::DIALECTS).await;
    for stream in [false, true] {
        for (first, second) in upstreams.iter().flat_map(|first| upstreams.iter().map(move |second| (first, second))) {
            let case = format!("{} then {}, stream {stream}", first.model, second.model);
            first.fake.push(Reply::reasoning("They want weather.").and_call("getWeather", json!({"city": "Łódź 🚲"})));
            let question = vec![user("What is the weather in Łódź?")];
            let asked = generate(&gateway, weather(&first.model, &question), stream).await;
            assert_eq!(asked["usage"]["finishReason"], "tool_use", "{case}: {asked}");
            assert!(list(&asked["messages"]).iter().all(|message| message["data"].is_object()), "{case}");
            let issued = first.fake.last().issued_signatures;

            let answer = generate(&gateway, weather(&second.model, &answered(question, &asked)), stream).await;
            assert_eq!(
                (&answer["status"], &answer["usage"]["finishReason"]),
                (&json!("Succeeded"), &json!("end_turn")),
                "{case}: {answer}"
            );
            assert!(text_of(&answer).contains("31C, humid"), "{case}");
            let seen = second.fake.last().transcript;
            let [(call, result)] = seen.pairs()[..] else { panic!("{case}: {seen:?}") };
            assert_eq!(
                (&*call.name, &call.arguments, &*result.content),
                ("getWeather", &json!({"city": "Łódź 🚲"}), "31C, humid")
            );
            assert_eq!(seen.system, "Be brief.");
            for signature in &issued {
                assert_eq!(seen.signatures().contains(&signature.as_str()), first.model == second.model, "{case}");
            }
        }
    }
    upstreams.iter().for_each(|upstream| upstream.fake.assert_none_refused());
}

#[tokio::test]
async fn the_loop_works_on_every_host_even_when_the_caller_drops_state() {
    let hosts: Vec<_> = Host::ALL.into_iter().filter(|host| *host != Host::VertexClaude).collect();
    let (gateway, upstreams) = gateway_with(&hosts).await;
    type Forget = fn(&mut Value) -> bool;
    let ways: [Forget; 3] = [
        |_| true,
        |message| message["type"] != "reasoning",
        |message| {
            message.as_object_mut().unwrap().remove("data");
            true
        },
    ];
    for upstream in &upstreams {
        for (index, keep) in ways.into_iter().enumerate() {
            let question = vec![user("Weather?")];
            let asked = generate(&gateway, weather(&upstream.model, &question), index == 0).await;
            assert_eq!(asked["usage"]["finishReason"], "tool_use", "{}: {asked}", upstream.model);
            let mut messages = answered(question, &asked);
            messages.retain_mut(keep);
            let answer = generate(&gateway, weather(&upstream.model, &messages), index == 0).await;
            assert_eq!(answer["status"], "Succeeded", "{}: {answer}", upstream.model);
        }
        assert!(upstream.fake.connections() <= 3, "{} pools its connections", upstream.model);
    }
}

#[tokio::test]
async fn interleaved_and_redacted_thinking_goes_back_as_it_came() {
    let (gateway, upstreams) = gateway_with(&[Host::Anthropic, Host::Bedrock]).await;
    for (Upstream { fake, model }, stream) in
        upstreams.iter().flat_map(|upstream| [(upstream, false), (upstream, true)])
    {
        let lagos = json!({"city": "Lagos"});
        fake.push(
            Reply::reasoning("")
                .and_call("getWeather", &lagos)
                .and_redacted_reasoning()
                .and_text("And.")
                .and_call("getWeather", &lagos),
        );
        let asked = generate(&gateway, weather(model, &[user("Twice?")]), stream).await;
        let kinds: Vec<_> = list(&asked["messages"]).iter().map(|message| message["type"].as_str().unwrap()).collect();
        assert_eq!(kinds, ["reasoning", "toolCall", "reasoning", "content", "toolCall"]);
        let issued = fake.last().issued_signatures;
        let answer = generate(&gateway, weather(model, &answered(vec![user("Twice?")], &asked)), stream).await;
        assert_eq!(answer["status"], "Succeeded", "{answer}");
        assert_eq!(fake.last().transcript.signatures(), issued);
    }
}

#[tokio::test]
async fn names_that_a_provider_refuses_are_restored_in_the_reply() {
    let (gateway, upstreams) = gateway_with(&Host::DIALECTS).await;
    let (name, property) = (format!("9 {}/météo", "a.b-".repeat(20)), "la ville[0]");
    for (Upstream { model, .. }, stream) in upstreams.iter().flat_map(|upstream| [(upstream, false), (upstream, true)])
    {
        let reply = generate(
            &gateway,
            json!({"model": model, "messages": [user("Go")], "tools": [tool(&name, property)]}),
            stream,
        )
        .await;
        let call = calls_in(&reply)[0];
        assert_eq!(call["name"], name, "{model}");
        let arguments: Value = serde_json::from_str(call["arguments"].as_str().unwrap()).unwrap();
        assert!(arguments[property].is_string(), "{model}: {arguments}");
    }
}

#[tokio::test]
async fn a_longer_history_keeps_the_shorter_ones_bytes() {
    let (gateway, upstreams) = gateway_with(&Host::DIALECTS).await;
    let history = [
        user("Go"),
        call("a:1", "get weather", "{}"),
        result("a:1", "x"),
        call("a:1", "get weather", "{}"),
        result("a:1", "y"),
    ];
    for Upstream { fake, model } in &upstreams {
        for length in [3, 5] {
            let request = json!({"model": model, "messages": history[..length], "tools": [tool("get weather", "a b")], "parameters": {"cache": "off"}});
            generate(&gateway, request, false).await;
        }
        let [shorter, longer] = &fake.requests()[..] else { panic!("two requests") };
        assert!(longer.text().starts_with(shorter.text().trim_end_matches([']', '}'])), "{model}");
    }
}

#[tokio::test]
async fn a_tool_loop_is_marked_for_the_prompt_cache_unless_that_is_off() {
    let (gateway, upstreams) = gateway_with(&[Host::Anthropic, Host::Bedrock]).await;
    for (Upstream { fake, model }, mark) in upstreams.iter().zip(["cache_control", "cachePoint"]) {
        for cache in ["auto", "off"] {
            generate(&gateway, with(weather(model, &[user("Go")]), json!({"parameters": {"cache": cache}})), false)
                .await;
            assert_eq!(fake.last().text().contains(mark), cache == "auto", "{model}");
        }
    }
}
