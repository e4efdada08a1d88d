use serde_json::{Value, json};
use toolgate_wire::{Ask, FinishReason, Reason, Resume};

use crate::support::{asked, call, continued, document, result, sent, streamed, user, warned, whole};

const MODEL: &str = "google/gemini-3.8-flash";
const PLACEHOLDER: &str = "skip_thought_signature_validator";

fn chunk(parts: Value) -> Value {
    json!({"candidates": [{"content": {"role": "model", "parts": parts}}]})
}

fn ending(reason: &str) -> Value {
    json!({"candidates": [{"finishReason": reason}]})
}

#[test]
fn calls_without_ids_stay_apart_and_only_the_signed_one_goes_back_signed() {
    let stock = |code| json!({"name": "stock", "args": {"code": code}});
    let first = chunk(json!([{"functionCall": stock("A1"), "thoughtSignature": "c2ln"}]));
    let turn = streamed(MODEL, &[first, chunk(json!([{"functionCall": stock("B2")}])), ending("STOP")]).unwrap();
    assert_eq!(turn.finish, FinishReason::ToolUse);

    let contents = &sent(MODEL, &continued(&turn))["contents"];
    let (calls, results) = (&contents[1]["parts"], &contents[2]["parts"]);
    assert_eq!((&calls[0]["thoughtSignature"], calls[1].get("thoughtSignature")), (&json!("c2ln"), None));
    assert_ne!(calls[0]["functionCall"]["id"], calls[1]["functionCall"]["id"]);
    assert_eq!(results[1]["functionResponse"]["id"], calls[1]["functionCall"]["id"]);
}

#[test]
fn foreign_calls_get_the_placeholder_once_a_step_and_their_results_in_order() {
    let mut failed = result("b", "no stock");
    failed["result"]["failure"] = json!({"code": 504, "message": "timed out"});
    let mut pictured = result("c", r#"{"$ref":"x"}"#);
    pictured["result"]["documents"] = json!([document("a.png", "image/png")]);
    let messages = [user("Go"), call("a"), call("b"), failed, result("a", "1"), call("c"), pictured];
    let contents = &sent(MODEL, &json!({"messages": messages}))["contents"];

    let signature = |turn: usize, part: usize| contents[turn]["parts"][part]["thoughtSignature"].as_str();
    assert_eq!([signature(1, 0), signature(1, 1), signature(3, 0)], [Some(PLACEHOLDER), None, Some(PLACEHOLDER)]);
    let answer = |turn: usize, part: usize| &contents[turn]["parts"][part]["functionResponse"];
    assert_eq!(*answer(2, 0), json!({"id": "a", "name": "find", "response": {"output": "1"}}));
    assert!(answer(2, 1)["response"]["error"].as_str().unwrap().contains("timed out\nno stock"));
    assert_eq!(answer(4, 0)["response"], json!({"output": r#"{"$ref":"x"}"#}));
    assert_eq!(answer(4, 0)["parts"], json!([{"inlineData": {"mimeType": "image/png", "data": "QUJD"}}]));
}

#[test]
fn a_signature_on_an_empty_part_belongs_to_the_text_before_it() {
    let texts = [json!({"text": "Hm", "thought": true}), json!({"text": "Ye"}), json!({"text": "s"})];
    let mut events: Vec<_> = texts.into_iter().map(|part| chunk(json!([part]))).collect();
    events.extend([chunk(json!([{"text": "", "thoughtSignature": "c2ln"}])), ending("STOP")]);
    let body = sent(MODEL, &continued(&streamed(MODEL, &events).unwrap()));
    assert_eq!(body["contents"][1]["parts"], json!([{"text": "Yes", "thoughtSignature": "c2ln"}]));
}

#[test]
fn signed_and_unknown_parts_go_back_as_they_came() {
    let parts = json!([
        {"text": "Hm", "thought": true, "thoughtSignature": "MQ=="},
        {"text": "A", "thoughtSignature": "Mg=="},
        {"text": "B"},
        {"inlineData": {"mimeType": "image/png", "data": "QUJD"}, "thoughtSignature": "Mw=="},
    ]);
    let turn = whole(MODEL, &json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]})).unwrap();
    assert_eq!(warned(&turn), ["output_not_shown"]);
    assert_eq!(sent(MODEL, &continued(&turn))["contents"][1]["parts"], parts);
}

#[test]
fn filters_and_faults_never_pass_for_answers() {
    let blocked = whole(MODEL, &json!({"promptFeedback": {"blockReason": "OTHER"}})).unwrap();
    assert_eq!((blocked.finish, warned(&blocked)), (FinishReason::ContentFilter, vec!["content_filtered"]));
    assert_eq!(whole(MODEL, &ending("RECITATION")).unwrap().finish, FinishReason::ContentFilter);
    for fault in ["MALFORMED_FUNCTION_CALL", "IMAGE_OTHER", "SOMETHING_NEW"] {
        assert!(whole(MODEL, &ending(fault)).unwrap_err().message.contains(fault));
    }
    let events = [chunk(json!([{"text": "A"}])), json!({"error": {"code": 429, "message": "slow"}})];
    assert_eq!(streamed(MODEL, &events).unwrap_err().reason, Reason::ProviderRateLimited);
    assert_eq!(whole(MODEL, &json!([events[1]])).unwrap_err().reason, Reason::ProviderRateLimited);
}

#[test]
fn an_unfinished_turn_goes_on_by_its_token() {
    let paused = whole(MODEL, &json!({"candidates": [{"finishReason": "CONTINUATION", "continuationToken": "t"}]}));
    let ask = Ask { stream: true, resume: paused.unwrap().resume, ..Ask::default() };
    assert_eq!(ask.resume, Some(Resume::Token("t".into())));
    let (path, body) = asked(MODEL, &json!({"messages": [user("Go")]}), &ask);
    assert_eq!(path, "/models/gemini-3.8-flash:streamGenerateContent?alt=sse");
    assert_eq!(body["continuationToken"], "t");
}

#[test]
fn settings_have_their_own_names() {
    let forced = json!({"type": "use", "toolCall": {"name": "find"}});
    let parameters = json!({"maxTokens": 9, "seed": 1_i64 << 40, "reasoning": {"effort": "low"}, "toolUse": forced});
    let body = sent(MODEL, &json!({"messages": [user("Go")], "parameters": parameters}));
    let thinking = json!({"thinkingLevel": "LOW", "includeThoughts": true});
    assert_eq!(body["generationConfig"], json!({"maxOutputTokens": 9, "thinkingConfig": thinking}));
    assert_eq!(body["toolConfig"]["functionCallingConfig"], json!({"mode": "ANY", "allowedFunctionNames": ["find"]}));

    let schema = json!({"type": "object", "properties": {"total": {"type": "number"}}});
    let body = sent(MODEL, &json!({"messages": [user("Go")], "responseSchema": schema}));
    assert_eq!(body["generationConfig"]["responseJsonSchema"]["properties"], schema["properties"]);
}
