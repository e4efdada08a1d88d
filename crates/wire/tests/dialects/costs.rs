//! What a turn costs, where its counts of tokens do not say it all.

use serde_json::{Value, json};

use crate::harness::model;
use crate::support::whole;

/// In millionths of a dollar.
fn cost(name: &str, reply: Value) -> Option<i64> {
    let turn = whole(name, &reply).unwrap();
    model(name).cost(&turn.usage.unwrap(), &turn.bill).map(|usd| (usd * 1e6).round() as i64)
}

/// Sonnet 5 charges 2 for a token of input, and 10 for one of output.
fn of_claude(mut usage: Value) -> Option<i64> {
    (usage["input_tokens"], usage["output_tokens"]) = (100.into(), 10.into());
    cost("claude-sonnet-5", json!({"content": [], "stop_reason": "end_turn", "usage": usage}))
}

#[test]
fn cohere_charges_its_billed_units() {
    let usage = json!({
        "tokens": {"input_tokens": 1500, "output_tokens": 90}, "billed_units": {"input_tokens": 40, "output_tokens": 9},
    });
    assert_eq!(cost("cohere/command-a-03-2025", json!({"finish_reason": "COMPLETE", "usage": usage})), Some(190));
}

#[test]
fn every_iteration_is_charged_at_the_price_of_its_model() {
    let answer = json!({"type": "message", "input_tokens": 100, "output_tokens": 10});
    let with = |other: Value| of_claude(json!({"iterations": [other, answer]}));
    assert_eq!(with(json!({"type": "compaction", "input_tokens": 60_000, "output_tokens": 1000})), Some(130_300));
    let advice = |model| json!({"type": "advisor_message", "model": model, "input_tokens": 1000, "output_tokens": 0});
    assert_eq!([with(advice("claude-opus-5-5")), with(advice("unheard-of"))], [Some(4300), None]);
}

#[test]
fn an_option_that_changes_the_price_is_priced_or_else_the_cost_is_unknown() {
    assert_eq!(of_claude(json!({"service_tier": "standard", "inference_geo": "global"})), Some(300));
    assert_eq!(of_claude(json!({"inference_geo": "us"})), Some(330));
    assert_eq!(of_claude(json!({"server_tool_use": {"web_search_requests": 2}})), Some(20_300));
    assert_eq!(of_claude(json!({"service_tier": "priority"})), None);

    let written = json!({"cache_write_tokens": 100, "cache_write_tokens_details": {"ttl_12h_tokens": 100}});
    let usage = json!({"input_tokens": 100, "output_tokens": 0, "input_tokens_details": written});
    let at = |tier| cost("gpt-6.1-sol", json!({"status": "completed", "service_tier": tier, "usage": usage}));
    assert_eq!(["default", "flex", "priority", "scale"].map(at), [Some(500), Some(250), Some(1000), None]);
}
