//! What clients need of the connection: events in time, a retry where one is possible, and compressed bodies.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use toolgate_testkit::{At, Host, Reply};

use super::Stage;
use super::client::{Api, Talk};
use crate::support::*;

const FOREVER: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn arguments_stream_before_the_turn_has_ended() {
    let (gateway, upstreams) = gateway_with(&[Host::Anthropic, Host::OpenAiChat, Host::OpenAiResponses]).await;
    for Upstream { fake, model } in &upstreams {
        for api in Api::ALL {
            fake.push(Reply::call("show", json!({"what": "§".repeat(20)})).stall(At::End, FOREVER));
            let mut stream = gateway.post(api.path(), Talk::new(api, model, true).body).stream().await;
            while !stream.next().await.unwrap().data.contains('§') {}
        }
    }
}

#[tokio::test]
async fn a_silent_stream_gets_an_event_of_its_dialect() {
    let Stage { gateway, model, .. } = Stage::claude().await;
    model.always(Reply::text("Late.").delay(FOREVER));
    let first_event = async |api: Api| {
        let mut stream = gateway.post(api.path(), Talk::new(api, &model.model(), true).body).stream().await;
        stream.next().await.unwrap().json
    };
    let (chat, responses, messages) =
        tokio::join!(first_event(Api::Chat), first_event(Api::Responses), first_event(Api::Messages));
    assert_eq!(
        [&chat["object"], &responses["type"], &messages["type"]],
        ["chat.completion.chunk", "response.created", "ping"]
    );
}

#[tokio::test]
async fn a_stream_of_which_nothing_was_shown_is_asked_for_again() {
    let (gateway, upstreams) = gateway_with(&[Host::Anthropic, Host::OpenAiChat, Host::OpenAiResponses]).await;
    for Upstream { fake, model } in &upstreams {
        for api in Api::ALL {
            fake.script([Reply::text("Lost.").cut(At::Start), Reply::text("Here.")]);
            assert_eq!(Talk::new(api, model, true).ask(&gateway).await.text, "Here.");
        }
    }
}

#[tokio::test]
async fn beside_stored_tools_a_stream_still_gets_its_retry_and_its_repair() {
    let Stage { gateway, model, app: _app } = Stage::claude().await;
    let broken = Reply::call("show", json!({"what": "it"})).cut(At::End);
    model.script([broken, Reply::text("Three."), Reply::text(r#"{"found":3}"#)]);
    let talk = Talk::new(Api::Chat, &model.model(), true).with(json!({"response_format": {"type": "json_object"}}));
    assert_eq!(talk.header("x-shuttle-tools", "search").ask(&gateway).await.text, r#"{"found":3}"#);
}

#[tokio::test]
async fn a_forwarded_reply_hides_the_providers_key_and_stays_out_of_the_log() {
    let Stage { gateway, model, .. } = Stage::new(Host::Vllm, gateway()).await;
    let said = json!({"content": "Hello."});
    let reply = |field: &str| json!({"choices": [{field: said, "finish_reason": "stop"}], "debug": "walrus"});
    model.push(Reply::json(200, reply("message")));
    let talk = Talk::new(Api::Chat, &model.model(), false);
    let answer = talk.send(&gateway).await.ok();
    assert_eq!(answer["debug"], "walrus");
    record_of(&gateway, &answer["toolgate"]).await;
    assert!(gateway.files_containing("walrus").is_empty());

    let Stage { gateway, model, .. } = Stage::new(Host::Groq, super::gateway()).await;
    let echo = |field| with(reply(field), json!({"debug": model.key()}));
    model.push(Reply::json(200, echo("message")));
    model.push(Reply::raw(200, "text/event-stream", format!("data: {}\n\ndata: [DONE]\n\n", echo("delta"))));
    for stream in [false, true] {
        let told = Talk::new(Api::Chat, &model.model(), stream).send(&gateway).await.text;
        assert!(told.contains("debug") && !told.contains(&model.key()), "{told}");
    }
}

#[tokio::test]
async fn compressed_bodies_are_read_within_the_limit() {
    // A request for `builtin/probe` whose input is 3,000 letters.
    let bodies = [
        (
            "gzip",
            "H4sIAAAAAAACA6tWys1PSc1RslJKKs3MKcnM0y8oyk9KVdJRyswrKC0BiieOglEwCkbBKBgFo2AUjIJRMAoGPVCqBQC7KiBB3AsAAA==",
        ),
        ("zstd", "KLUv/WDcCm0BAFQCeyJtb2RlbCI6ImJ1aWx0aW4vcHJvYmUiLCJpbnB1dCI6ImEifQEAo50Png=="),
    ];
    for (limit, status) in [(4000, 200), (2000, 413)] {
        let gateway = gateway().toml(format!("[limits]\nbody_bytes = {limit}")).start().await;
        for (encoding, body) in bodies {
            let post = |body| gateway.post("/v1/responses", json!({})).body("application/json", body);
            let body = BASE64_STANDARD.decode(body).unwrap();
            post(body.clone()).header("content-encoding", encoding).await.expect_status(status);
            post(body[..20].to_vec()).header("content-encoding", encoding).await.expect_status(400);
        }
    }
}

#[tokio::test]
async fn what_a_client_can_do_without_is_refused_in_the_way_that_it_knows() {
    let Stage { gateway, model, .. } = Stage::claude().await;
    gateway.get("/v1/responses").header("upgrade", "websocket").await.expect_status(426);
    let talk = Talk::new(Api::Messages, &model.model(), false).with(json!({"thread": {"type": "create"}}));
    let refusal = talk.send(&gateway).await.expect_status(400);
    assert_eq!(refusal["error"]["details"]["error_code"], "thread_unsupported_request");
}
