//! `responseSchema` holds on every model.

use serde_json::{Value, json};
use toolgate_testkit::{Host, Reply};

use crate::support::*;

const GOOD: &str = r#"{"working":"2+2","answer":4}"#;

fn request(model: &str) -> Value {
    let properties = json!({"working": {"type": "string"}, "answer": {"type": "integer", "minimum": 4}});
    let schema = json!({"type": "object", "properties": properties, "required": ["working", "answer"]});
    json!({"model": model, "messages": [user("Sum?")], "responseSchema": schema})
}

#[tokio::test]
async fn the_schema_reaches_every_host_in_order_with_and_without_tools() {
    let hosts: Vec<_> = Host::ALL.into_iter().filter(|host| *host != Host::VertexClaude).collect();
    let (gateway, upstreams) = gateway_with(&hosts).await;
    for Upstream { fake, model } in &upstreams {
        for more in [json!({}), json!({"tools": [tool("get_rate", "q")]})] {
            fake.push(Reply::text(GOOD));
            let reply = generate(&gateway, with(request(model), more), true).await;
            assert_eq!(text_of(&reply), GOOD, "{model}: {reply}");
            let seen = fake.last().transcript;
            let told = seen.response_schema.map_or(seen.system, |schema| schema.to_string());
            assert!(told.find("\"working\"").unwrap() < told.find("\"answer\"").unwrap(), "{model}: {told}");
        }
        fake.push(Reply::call("get_rate", json!({"q": "x"})));
        let reply = generate(&gateway, with(request(model), json!({"tools": [tool("get_rate", "q")]})), false).await;
        assert_eq!(reply["usage"]["finishReason"], "tool_use", "{model}: a real call is no answer");
    }
}

#[tokio::test]
async fn a_wrong_answer_is_repaired_once_and_is_then_an_error() {
    let (gateway, upstreams) = gateway_with(&[Host::Anthropic, Host::Compatible]).await;
    let too_small = || Reply::text(r#"{"working":"1+1","answer":2}"#);
    for (Upstream { fake, model }, stream) in upstreams.iter().zip([false, true]) {
        fake.script([too_small(), Reply::text(format!("```json\n{GOOD}\n```"))]);
        assert_eq!(text_of(&generate(&gateway, request(model), stream).await), GOOD);
        assert!(fake.last().transcript.mentions("/answer"));

        fake.script([Reply::text("Four."), too_small()]);
        let error = generate(&gateway, request(model), stream).await;
        assert_eq!((&error["code"], &error["reason"], fake.count()), (&json!(502), &json!("schema_violation"), 4));
    }
}

#[tokio::test]
async fn a_model_that_cannot_combine_the_two_gets_its_schema_in_a_last_step() {
    let (gateway, upstreams) = gateway_with(&[Host::Cohere]).await;
    let Upstream { fake, model } = &upstreams[0];
    fake.script([Reply::text("It is four."), Reply::text(GOOD)]);
    let reply = generate(&gateway, with(request(model), json!({"tools": [tool("get_rate", "q")]})), true).await;
    assert_eq!(text_of(&reply), GOOD);
    let steps: Vec<_> = fake
        .requests()
        .iter()
        .map(|step| (step.transcript.tools.len(), step.transcript.response_schema.is_some()))
        .collect();
    assert_eq!(steps, [(1, false), (0, true)]);
}

#[tokio::test]
async fn a_schema_that_doubles_at_every_reference_or_loops_costs_little() {
    let (gateway, upstreams) = gateway_with(&[Host::Anthropic, Host::Gemini, Host::Xai]).await;
    let step = |n: usize| json!({"$ref": format!("#/$defs/d{n}")});
    let pairs = (0..30)
        .map(|n| (format!("d{n}"), json!({"type": "object", "properties": {"l": step(n + 1), "r": step(n + 1)}})));
    let definitions: Value = pairs.chain([("d30".to_owned(), json!({"type": "string"}))]).collect();
    for schema in [
        json!({"type": "object", "properties": {"top": step(0)}, "$defs": definitions}),
        json!({"allOf": [{"$ref": "#"}]}),
    ] {
        for Upstream { fake, model } in &upstreams {
            fake.always(Reply::text("{}"));
            let more = json!({"responseSchema": schema, "tools": [{"name": "tree", "parameters": schema}]});
            let outcome = generate(&gateway, with(request(model), more), false).await;
            assert!(outcome["status"] == "Succeeded" || outcome["code"] == 422, "{model}: {outcome}");
            assert!(fake.requests().iter().all(|request| request.bytes.len() < 100_000 && request.refusal.is_none()));
        }
    }
}
