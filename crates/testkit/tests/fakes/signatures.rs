//! Reasoning state is accepted back only unchanged, and only by its issuer.

use serde_json::{Value, json};
use toolgate_testkit::{FakeProvider, Host, Reply};

use crate::conversation::Conversation;

/// The conversation after a real turn of reasoning and a call, echoed as it came.
async fn echoed(fake: &FakeProvider, model: &str) -> Conversation {
    fake.push(
        Reply::reasoning("Look it up.").and_redacted_reasoning().and_call("weather", json!({})).with_id("abcDEF123"),
    );
    let reply = Conversation::question(fake.host(), model).to(fake).await.ok();
    let conversation = Conversation::answered(fake.host(), model);
    match fake.host() {
        Host::Anthropic => conversation.with(json!({"messages/1/content": reply["content"]})),
        Host::Bedrock => conversation.with(json!({"messages/1": reply["output"]["message"]})),
        Host::Gemini => conversation.with(json!({
            "contents/1": reply["candidates"][0]["content"], "contents/2/parts/0/functionResponse/id": "abcDEF123",
        })),
        _ => {
            let mut conversation = conversation;
            conversation.turns().splice(1..2, reply["output"].as_array().expect("items").clone());
            conversation
        }
    }
}

async fn refusal(fake: &FakeProvider, conversation: &Conversation, edits: Value) -> String {
    conversation.clone().with(edits).to(fake).await.expect_status(400);
    fake.last().refusal.expect("a refusal")
}

#[tokio::test]
async fn only_the_issuer_accepts_a_signature() {
    for host in [Host::Anthropic, Host::Bedrock, Host::Gemini, Host::OpenAiResponses] {
        let (issuer, other) = (FakeProvider::start(host).await, FakeProvider::start(host).await);
        let conversation = echoed(&issuer, "").await;
        let issued = issuer.last().issued_signatures;
        conversation.to(&issuer).await.ok();
        assert_eq!(issuer.last().transcript.signatures(), issued);
        conversation.to(&other).await.expect_status(400);
        conversation.to(other.as_recorded()).await.ok();
    }
}

#[tokio::test]
async fn new_claude_models_bind_thinking_to_what_came_before() {
    let fake = FakeProvider::start(Host::Anthropic).await;
    let bound = echoed(&fake, "claude-opus-5-6").await;
    bound.clone().with(json!({"messages/0/content/0/cache_control/type": "ephemeral"})).to(&fake).await.ok();
    for change in [json!({"system": "Be long."}), json!({"tools": null}), json!({"messages/0/content": "Sun?"})] {
        assert!(refusal(&fake, &bound, change).await.contains("bound to a different conversation"));
    }
    assert!(
        refusal(&fake, &bound, json!({"messages/1/content/0/thinking": "Guess."})).await.contains("cannot be modified")
    );

    let thinking = json!({"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}});
    let dropping = bound.with(json!({"system": "Be long.", "thinking": thinking}));
    dropping.to(&fake).header("anthropic-beta", "thinking-binding-controls-2026-08-01").await.ok();
    echoed(&fake, "claude-sonnet-5").await.with(json!({"system": "Be long."})).to(&fake).await.ok();
}

#[tokio::test]
async fn a_responses_call_that_keeps_its_item_id_needs_its_reasoning() {
    let fake = FakeProvider::start(Host::OpenAiResponses).await;
    let mut conversation = echoed(&fake, "").await;
    conversation.turns().drain(1..3);
    assert!(refusal(&fake, &conversation, json!({})).await.contains("without its required 'reasoning' item"));
    conversation.with(json!({"input/1/id": null})).to(&fake).await.ok();
}
