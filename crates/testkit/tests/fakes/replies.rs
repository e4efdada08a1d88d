//! What the fakes read, and what they say.

use aws_smithy_eventstream::frame::read_message_from;
use serde_json::{Value, json};
use toolgate_testkit::{Dialect, FakeProvider, Finish, Host, Reply, Response, Usage};

use crate::conversation::Conversation;

/// The payloads of a stream. Bedrock's are read, checksums included, by AWS's own decoder.
pub fn payloads(dialect: Dialect, response: &Response) -> Vec<Value> {
    if dialect != Dialect::Bedrock {
        return response.events().into_iter().map(|event| event.json).collect();
    }
    let mut rest = response.bytes.as_slice();
    let frames = std::iter::from_fn(|| (!rest.is_empty()).then(|| read_message_from(&mut rest).expect("a frame")));
    frames.map(|frame| serde_json::from_slice(frame.payload()).expect("a JSON payload")).collect()
}

#[tokio::test]
async fn every_host_reads_the_same_conversation_and_quotes_its_result() {
    for host in Host::ALL {
        let fake = FakeProvider::start(host).await;
        let reply = Conversation::answered(host, "").to(&fake).await;
        assert!(reply.text.contains("The tools said: 31C"), "{host:?}: {}", reply.text);

        let transcript = fake.last().transcript;
        assert_eq!((&*transcript.model, &*transcript.system), (host.model(), "Be brief."));
        assert_eq!((transcript.texts(), transcript.tool_names()), (vec!["Rain?"], vec!["weather"]));
        let [(call, result)] = transcript.pairs()[..] else { panic!("{transcript:?}") };
        assert_eq!((&call.arguments, &*result.content, result.failed), (&json!({"city": "Lagos"}), "31C", false));
    }
}

#[tokio::test]
async fn an_unscripted_fake_calls_a_tool_unless_told_not_to() {
    let fake = FakeProvider::start(Host::OpenAiChat).await;
    let question = Conversation::question(Host::OpenAiChat, "")
        .with(json!({"tools/1": {"type": "function", "function": {"name": "clock"}}}));
    let message = async |edits| question.clone().with(edits).to(&fake).await.ok()["choices"][0]["message"].clone();

    let first = json!({"name": "weather", "arguments": r#"{"city":"sample"}"#});
    assert_eq!(message(json!({})).await["tool_calls"][0]["function"], first);
    assert_eq!(
        message(json!({"tool_choice/function/name": "clock"})).await["tool_calls"][0]["function"]["name"],
        "clock"
    );
    assert_eq!(message(json!({"tool_choice": "none"})).await["content"], "You said: Rain?");
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer", "minimum": 3}}, "required": ["n"]});
    let structured = json!({"tools": null, "response_format/json_schema": {"name": "answer", "schema": schema}});
    assert_eq!(message(structured).await["content"], r#"{"n":3}"#);
}

#[tokio::test]
async fn streamed_pieces_add_up_to_the_script() {
    let text = "Rain in Łódź 🚲, all afternoon";
    let places = [
        (Host::Anthropic, "/delta/text"),
        (Host::OpenAiChat, "/choices/0/delta/content"),
        (Host::OpenAiResponses, "/delta"),
        (Host::Gemini, "/candidates/0/content/parts/0/text"),
        (Host::Bedrock, "/delta/text"),
        (Host::Cohere, "/delta/message/content/text"),
    ];
    for (host, place) in places {
        let fake = FakeProvider::start(host).await;
        fake.push(Reply::text(text).byte_by_byte());
        let payloads = payloads(host.dialect(), &Conversation::question(host, "").streamed().to(&fake).await);
        let pieces: Vec<_> = payloads.iter().filter_map(|payload| payload.pointer(place)?.as_str()).collect();
        assert!(pieces.len() > 1);
        assert_eq!(pieces.concat(), text, "{host:?}");
    }
}

#[tokio::test]
async fn each_dialect_counts_tokens_and_finishes_in_its_own_way() {
    let cases = [
        (Host::Anthropic, json!({"/usage/input_tokens": 60, "/usage/output_tokens": 50, "/stop_reason": "max_tokens"})),
        (Host::OpenAiChat, json!({"/usage/prompt_tokens": 100, "/choices/0/finish_reason": "length"})),
        (Host::OpenAiResponses, json!({"/usage/input_tokens": 100, "/incomplete_details/reason": "max_output_tokens"})),
        (Host::Gemini, json!({"/usageMetadata/candidatesTokenCount": 30, "/usageMetadata/thoughtsTokenCount": 20})),
        (Host::Bedrock, json!({"/usage/inputTokens": 60, "/usage/cacheWriteInputTokens": 10})),
        (Host::Cohere, json!({"/usage/tokens/input_tokens": 100, "/finish_reason": "MAX_TOKENS"})),
    ];
    let usage = Usage { input: 100, output: 50, cache_read: 30, cache_write: 10, reasoning: 20 };
    for (host, expected) in cases {
        let fake = FakeProvider::start(host).await;
        fake.push(Reply::text("It is").finish(Finish::MaxTokens).usage(usage));
        let body = Conversation::question(host, "").to(&fake).await.ok();
        for (place, value) in expected.as_object().unwrap() {
            assert_eq!(body.pointer(place), Some(value), "{host:?} {place}");
        }
    }
}

#[tokio::test]
async fn the_queue_goes_before_the_closure_and_a_refusal_uses_neither() {
    let fake = FakeProvider::start(Host::Anthropic).await;
    fake.push(Reply::text("queued")).respond_with(|request| Reply::text(request.transcript.system.clone()));
    let question = Conversation::question(Host::Anthropic, "");
    question.clone().with(json!({"seed": 1})).to(&fake).await.expect_status(400);
    for expected in ["queued", "Be brief."] {
        assert_eq!(question.to(&fake).await.ok()["content"][0]["text"], expected);
    }
    assert_eq!((fake.count(), fake.refusals().len()), (3, 1));
}
