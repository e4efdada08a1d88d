//! `toolUse` holds on every model.

use serde_json::{Value, json};
use toolgate_testkit::{Finish, Host, Reply, ToolChoice};

use crate::support::*;

fn request(model: &str, tool_use: Value) -> Value {
    let history = [
        user("Hello"),
        call("c1", "first", "{}"),
        result("c1", "done"),
        json!({"type": "content", "value": "Done."}),
        user("Now what?"),
    ];
    json!({"model": model, "messages": history, "tools": [tool("first", "a"), tool("second", "b")], "parameters": {"toolUse": tool_use}})
}

fn use_of(name: &str) -> Value {
    json!({"type": "use", "toolCall": tool(name, "b")})
}

#[tokio::test]
async fn every_choice_holds_on_every_host() {
    let hosts: Vec<_> = Host::ALL.into_iter().filter(|host| *host != Host::VertexClaude).collect();
    let (gateway, upstreams) = gateway_with(&hosts).await;
    let others = [
        "anthropic/claude-opus-5-6",
        "anthropic/claude-haiku-4-5",
        "bedrock/global.amazon.nova-2-lite-v1:0",
        "bedrock/global.anthropic.claude-sonnet-5-6",
    ];
    for model in upstreams.iter().map(|upstream| upstream.model.as_str()).chain(others) {
        for (tool_use, expected) in [
            (json!({"type": "none"}), None),
            (json!({"type": "any"}), Some("first")),
            (use_of("second"), Some("second")),
            (use_of("not.in:tools"), Some("not.in:tools")),
        ] {
            let mut request = request(model, tool_use);
            request["parameters"]["reasoning"] = json!({"effort": "low"});
            let reply = generate(&gateway, request, expected != Some("second")).await;
            assert_eq!(reply["status"], "Succeeded", "{model}: {reply}");
            assert_eq!(calls_in(&reply).first().and_then(|call| call["name"].as_str()), expected, "{model}");
        }
    }
    upstreams.iter().for_each(|upstream| upstream.fake.assert_none_refused());
}

#[tokio::test]
async fn a_broken_choice_is_asked_again_once_and_the_caller_never_sees_it() {
    let (gateway, upstreams) = gateway_with(&[Host::Compatible]).await;
    let Upstream { fake, model } = &upstreams[0];
    let second = || Reply::call("second", json!({"b": "x"}));
    for stream in [false, true] {
        for (tool_use, broken, kept) in [
            (json!({"type": "any"}), Reply::text("I would rather not."), second()),
            (json!({"type": "any"}), Reply::text("I would go on and").finish(Finish::MaxTokens), second()),
            (use_of("second"), Reply::call("first", "{}"), second()),
            (json!({"type": "none"}), second(), Reply::text("Fine.")),
            (json!({"type": "none"}), Reply::text("<tool_call>{}</tool_call>"), Reply::text("Fine.")),
        ] {
            fake.script([broken.clone(), kept]);
            let reply = generate(&gateway, request(model, tool_use.clone()), stream).await;
            assert_eq!((list(&reply["messages"]).len(), &reply["usage"]["inputTokens"]), (1, &json!(200)), "{reply}");
            if tool_use["type"] != "none" {
                fake.script([broken.clone(), broken]);
                let error = generate(&gateway, request(model, tool_use), stream).await;
                assert_eq!((&error["code"], &error["reason"]), (&json!(502), &json!("tool_choice_not_honoured")));
            }
        }
    }
}

#[tokio::test]
async fn a_native_choice_that_breaks_after_its_first_delta_fails_the_stream() {
    let (gateway, upstreams) = gateway_with(&[Host::Anthropic]).await;
    upstreams[0].fake.push(Reply::text("No."));
    let error = generate(&gateway, request(&upstreams[0].model, json!({"type": "any"})), true).await;
    assert_eq!(error["reason"], "tool_choice_not_honoured");
    assert_eq!((upstreams[0].fake.count(), upstreams[0].fake.last().transcript.tool_choice), (1, ToolChoice::Any));
}

#[tokio::test]
async fn thinking_that_is_bound_to_its_history_survives_an_emulated_choice() {
    let (gateway, upstreams) = gateway_with(&[Host::Anthropic]).await;
    let fake = &upstreams[0].fake;
    let forced = request("claude-opus-5-6", use_of("second"));
    let asked = generate(&gateway, forced.clone(), true).await;
    let first = fake.last();

    let mut messages = [list(&forced["messages"]), list(&asked["messages"])].concat();
    messages.push(result(calls_in(&asked)[0]["id"].as_str().unwrap(), "done"));
    let answer = generate(&gateway, with(forced, json!({"messages": messages, "parameters": {}})), true).await;
    assert!(answer["status"] == "Succeeded" && !warns(&answer, "reasoning_dropped"), "{answer}");
    let second = fake.last();
    assert_eq!(second.transcript.signatures(), first.issued_signatures);
    assert!(
        second.transcript.items.starts_with(&first.transcript.items) && second.json["tools"] == first.json["tools"]
    );

    // Other tools unbind the thinking. That costs the thinking, and not the request.
    let retooled = json!({"model": "claude-opus-5-6", "messages": messages, "tools": [tool("third", "c")]});
    assert_eq!(generate(&gateway, retooled.clone(), false).await["status"], "Succeeded");
    let dropped =
        json!({"type": "thinking_dropped", "path": "messages.5.content.0", "reason": "prefix_binding_mismatch"});
    fake.push(Reply::json(200, json!({"content": [], "stop_reason": "end_turn", "input_transformations": [dropped]})));
    assert!(warns(&generate(&gateway, retooled, false).await, "reasoning_dropped"));
}

#[tokio::test]
async fn only_as_many_tools_are_strict_as_the_provider_allows() {
    let (gateway, upstreams) = gateway_with(&[Host::Anthropic]).await;
    let tools: Vec<_> = (0..25).map(|number| with(tool(&format!("t{number}"), "q"), json!({"strict": true}))).collect();
    let reply =
        generate(&gateway, json!({"model": upstreams[0].model, "messages": [user("Go")], "tools": tools}), false).await;
    assert!(reply["status"] == "Succeeded" && warns(&reply, "parameter_dropped"), "{reply}");
    assert_eq!(upstreams[0].fake.last().transcript.tools.iter().filter(|tool| tool.strict == Some(true)).count(), 20);
}
