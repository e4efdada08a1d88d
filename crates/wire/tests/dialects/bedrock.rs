use serde_json::{Value, json};
use toolgate_wire::{Ask, FinishReason, Reason};

use crate::harness::{frame, header, model, read};
use crate::support::{asked, call, continued, document, result, sent, streamed, user, whole};

const CLAUDE: &str = "bedrock/global.anthropic.claude-sonnet-5-6";
const HAIKU: &str = "bedrock/global.anthropic.claude-haiku-4-5-20251001-v1:0";
const NOVA: &str = "bedrock/global.amazon.nova-2-lite-v1:0";

fn reply(content: &Value, reason: &str) -> Value {
    json!({"output": {"message": {"role": "assistant", "content": content}}, "stopReason": reason})
}

fn with_tool(parameters: Value) -> Value {
    json!({"messages": [user("Go"), call("a"), result("a", "")], "tools": [{"name": "find"}], "parameters": parameters})
}

#[test]
fn interleaved_thinking_goes_back_in_its_order() {
    let tool = |id| json!({"toolUse": {"toolUseId": id, "name": "find", "input": {}}});
    let content = json!([
        {"reasoningContent": {"reasoningText": {"text": "", "signature": "c2ln"}}},
        tool("a"),
        {"reasoningContent": {"redactedContent": "QUJD"}},
        {"text": "And"},
        tool("b"),
    ]);
    let turn = whole(CLAUDE, &reply(&content, "tool_use")).unwrap();
    assert_eq!(sent(CLAUDE, &continued(&turn))["messages"][1]["content"], content);
}

#[test]
fn streamed_redacted_reasoning_is_joined_by_its_bytes_and_unsigned_reasoning_stays_behind() {
    let delta = |index, delta| json!({"contentBlockIndex": index, "delta": delta});
    let events = [
        delta(0, json!({"reasoningContent": {"redactedContent": "QQ=="}})),
        delta(0, json!({"reasoningContent": {"redactedContent": "QkM="}})),
        delta(1, json!({"reasoningContent": {"text": "Hm"}})),
        delta(2, json!({"text": "Yes"})),
        json!({"stopReason": "end_turn"}),
    ];
    let body = sent(CLAUDE, &continued(&streamed(CLAUDE, &events).unwrap()));
    assert_eq!(
        body["messages"][1]["content"],
        json!([{"reasoningContent": {"redactedContent": "QUJD"}}, {"text": "Yes"}])
    );
}

#[test]
fn a_bad_frame_or_an_exception_is_an_error() {
    let error = |bytes: &[u8]| read(&model(NOVA), true, bytes, || 5).unwrap_err();
    let exception = [header(":message-type", "exception"), header(":exception-type", "throttlingException")].concat();
    let throttled = error(&frame(&exception, br#"{"message":"Slow down"}"#));
    assert!(throttled.reason == Reason::ProviderRateLimited && throttled.message.contains("Slow down"));

    let mut damaged = frame(&header(":message-type", "event"), br#"{"stopReason":"end_turn"}"#);
    *damaged.last_mut().unwrap() ^= 1;
    assert!(error(&damaged).message.contains("checksum"));

    let mut huge = [u32::MAX.to_be_bytes(), [0; 4]].concat();
    huge.extend(crc32fast::hash(&huge).to_be_bytes());
    assert_eq!(error(&huge).reason, Reason::ProviderError, "refused at once, not waited for");
}

#[test]
fn filters_and_faults_never_pass_for_answers() {
    let text = json!([{"text": "A"}]);
    assert_eq!(whole(NOVA, &reply(&text, "guardrail_intervened")).unwrap().finish, FinishReason::ContentFilter);
    assert!(whole(NOVA, &reply(&text, "malformed_tool_use")).unwrap_err().message.contains("malformed_tool_use"));
}

#[test]
fn claudes_own_settings_go_in_the_extra_fields() {
    let body = sent(CLAUDE, &with_tool(json!({"toolUse": {"type": "none"}, "reasoning": {"effort": "high"}})));
    let extras = json!({
        "thinking": {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}},
        "output_config": {"effort": "high"},
        "anthropic_beta": ["thinking-binding-controls-2026-08-01"],
        "tool_choice": {"type": "none"},
    });
    assert_eq!((&body["additionalModelRequestFields"], body["toolConfig"].get("toolChoice")), (&extras, None));

    let body = sent(HAIKU, &with_tool(json!({"toolUse": {"type": "any"}, "parallelToolCalls": false})));
    assert_eq!(body["toolConfig"]["toolChoice"], json!({"any": {}}));
    assert_eq!(body["additionalModelRequestFields"], json!({"tool_choice": {"disable_parallel_tool_use": true}}));
}

#[test]
fn gpt_takes_its_effort_nested() {
    let body = sent("bedrock/global.openai.gpt-6.2-sol", &with_tool(json!({"reasoning": {"effort": "low"}})));
    assert_eq!(body["additionalModelRequestFields"], json!({"reasoning": {"effort": "low"}}));
}

#[test]
fn a_cache_point_follows_a_result_only_where_that_is_accepted() {
    let point = json!({"cachePoint": {"type": "default"}});
    assert_eq!(sent(CLAUDE, &with_tool(json!({})))["messages"][2]["content"][1], point);
    let (path, body) = asked(NOVA, &with_tool(json!({})), &Ask { stream: true, ..Ask::default() });
    assert_eq!(path, "/model/global.amazon.nova-2-lite-v1%3A0/converse-stream");
    assert_eq!((&body["messages"][0]["content"][1], body["messages"][2]["content"].get(1)), (&point, None));
}

#[test]
fn documents_have_distinct_names_and_text_beside_them() {
    let pdf = || document("q3_final.pdf", "application/pdf");
    let body = sent(CLAUDE, &json!({"messages": [{"type": "user", "documents": [pdf(), pdf()]}]}));
    let named = |name| json!({"document": {"format": "pdf", "name": name, "source": {"bytes": "QUJD"}}});
    let expected = json!([{"text": "Attached: q3_final.pdf"}, named("q3 final pdf"), named("q3 final pdf (2)")]);
    assert_eq!(body["messages"][0]["content"], expected);
}

#[test]
fn an_answers_schema_is_sent_as_a_string() {
    let schema = json!({"type": "object", "properties": {"total": {"type": "number"}}});
    let body = sent(HAIKU, &json!({"messages": [user("Go")], "responseSchema": schema}));
    let written = body["outputConfig"]["textFormat"]["structure"]["jsonSchema"]["schema"].as_str().unwrap();
    assert_eq!(serde_json::from_str::<Value>(written).unwrap()["properties"], schema["properties"]);
}
