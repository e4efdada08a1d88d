use serde_json::json;
use toolgate_wire::Reason;

use crate::support::{call, continued, result, sent, streamed, user, whole};

const PLAIN: &str = "cohere/command-a-03-2025";
const THINKER: &str = "cohere/command-a-plus-05-2026";

#[test]
fn a_plan_and_thinking_go_back_to_the_model_that_wrote_them() {
    let calls = json!([{"id": "a", "type": "function", "function": {"name": "find", "arguments": "{}"}}]);
    let planned = json!({"role": "assistant", "tool_plan": "I will look.", "tool_calls": calls});
    let thought =
        json!({"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}], "tool_calls": calls});
    for (model, other, message) in [(PLAIN, THINKER, planned), (THINKER, PLAIN, thought)] {
        let next = continued(&whole(model, &json!({"message": message, "finish_reason": "TOOL_CALL"})).unwrap());
        assert_eq!(sent(model, &next)["messages"][1], message);
        assert_eq!(sent(other, &next)["messages"][1], json!({"role": "assistant", "tool_calls": calls}));
    }
}

#[test]
fn text_beside_calls_has_its_own_message_and_every_tool_a_description() {
    let messages = [user("Go"), json!({"type": "content", "value": "Wait."}), call("a"), result("a", "1"), user("So?")];
    let body = sent(PLAIN, &json!({"messages": messages, "tools": [{"name": "find"}], "parameters": {"topP": 0.5}}));
    assert_eq!(body["messages"][1], json!({"role": "assistant", "content": "Wait."}));
    assert_eq!(body["messages"][2].get("content"), None);
    assert_eq!(body["messages"][3], json!({"role": "tool", "tool_call_id": "a", "content": "1"}));
    assert_eq!(body["messages"][4], json!({"role": "user", "content": "So?"}));
    assert_eq!((&body["tools"][0]["function"]["description"], &body["p"]), (&json!("find"), &json!(0.5)));
}

#[test]
fn counts_may_be_floats() {
    let usage = json!({"tokens": {"input_tokens": 12.0, "output_tokens": 3.0}, "cached_tokens": 8.0});
    let usage = whole(PLAIN, &json!({"finish_reason": "COMPLETE", "usage": usage})).unwrap().usage.unwrap();
    assert_eq!((usage.input_tokens, usage.output_tokens, usage.cache_read_tokens), (12, 3, 8));
}

#[test]
fn a_failed_turn_is_an_error() {
    let ended = |delta| streamed(PLAIN, &[json!({"type": "message-end", "delta": delta})]).unwrap_err();
    assert!(ended(json!({"finish_reason": "ERROR", "error": "internal fault"})).message.contains("internal fault"));
    assert_eq!(ended(json!({"finish_reason": "ERROR"})).reason, Reason::ProviderError);
    assert_eq!(ended(json!({"finish_reason": "TIMEOUT"})).reason, Reason::ProviderTimeout);
    assert!(whole(PLAIN, &json!({"message": "out of capacity"})).unwrap_err().message.contains("out of capacity"));
}
