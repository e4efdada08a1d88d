//! One reply, however many rounds ran, with no call in it that the client must not run.

use serde_json::json;
use toolgate_testkit::{Answer, At, Finish, Reply, Usage};

use super::client::{Api, Talk};
use super::{Stage, search};
use crate::support::*;

#[tokio::test]
async fn rounds_of_stored_tools_make_one_reply() {
    let Stage { gateway, model, app } = Stage::claude().await;
    let usage = Usage { input: 100, output: 10, cache_read: 0, cache_write: 0, reasoning: 0 };
    for talk in Talk::every(&model.model()) {
        let first = Reply::reasoning("Hm.").and_text("Looking.").and_call("search", json!({}));
        model.script([first, search(), Reply::text("Found.")].map(|reply| reply.usage(usage)));
        let said = talk.clone().header("x-shuttle-tools", " search, ").ask(&gateway).await;
        assert_eq!(said.text, if talk.api == Api::Chat { "Looking.\n\nFound." } else { "Looking.Found." });
        assert_eq!((said.calls.len(), said.output_tokens, &said.report["status"]), (0, 30, &json!("Succeeded")));
    }
    assert_eq!(app.count(), 12);
}

#[tokio::test]
async fn a_structured_answer_has_no_words_from_earlier_rounds() {
    let Stage { gateway, model, app: _app } = Stage::claude().await;
    for stream in [false, true] {
        model.script([Reply::text("Looking.").and_call("search", json!({})), Reply::text(r#"{"found":3}"#)]);
        let talk =
            Talk::new(Api::Chat, &model.model(), stream).with(json!({"response_format": {"type": "json_object"}}));
        assert_eq!(talk.header("x-shuttle-tools", "search").ask(&gateway).await.text, r#"{"found":3}"#);
        assert_eq!(model.last().transcript.response_schema, None, "a closed schema would allow only `{{}}`");
    }
}

#[tokio::test]
async fn a_call_that_was_cut_off_is_never_finished() {
    let Stage { gateway, model, .. } = Stage::claude().await;
    for talk in Talk::every(&model.model()) {
        model.push(Reply::text("Paying.").and_call("show", json!({"what": "12"})).finish(Finish::MaxTokens));
        if talk.body["stream"] == true {
            let told = talk.send(&gateway).await.text;
            let ending = [r#":"length""#, "response.incomplete", r#":"max_tokens""#][talk.api as usize];
            assert!(told.contains(ending) && told.contains("tool_call_truncated"), "{told}");
            // On its own dialect a client has had the provider's events as they came.
            assert!(
                talk.api == Api::Messages || !(told.contains(r#"}""#) || told.contains("arguments.done")),
                "{told}"
            );
            continue;
        }
        let said = talk.ask(&gateway).await;
        assert_eq!(said.finish, ["length", "incomplete", "max_tokens"][talk.api as usize]);
        assert!(said.calls.is_empty() && warns(&said.report, "tool_call_truncated"), "{said:?}");
        assert_eq!(said.report["status"], "Degraded");
    }
}

#[tokio::test]
async fn a_stream_fails_with_a_status_before_its_first_word_and_with_an_event_after() {
    let Stage { gateway, model, .. } = Stage::claude().await;
    for api in Api::ALL {
        let talk = Talk::new(api, &model.model(), true);
        model.push(Reply::error(400, "not so"));
        assert_eq!(talk.send(&gateway).await.expect_status(400)["error"]["code"], "provider_rejected");

        model.push(Reply::text("Half").and_call("show", json!({})).cut(At::End));
        let broken = talk.send(&gateway).await;
        assert_eq!(broken.events().iter().filter(|event| event.json["error"].is_object()).count(), 1);
        for ending in ["[DONE]", "message_stop", "response.completed", "reason\":\"tool_", "arguments.done"] {
            assert!(!broken.text.contains(ending), "{ending} in {}", broken.text);
        }
    }
}

#[tokio::test]
async fn a_flow_is_a_model() {
    let Stage { gateway, model, app } = Stage::claude().await;
    let template = json!({"name": "main", "model": model.model(), "template": "Shop: [[shop]].", "tools": ["search"]});
    gateway.put("/api/v1/flows/find", json!({"templates": [template]})).await.ok();
    for talk in Talk::every("flow/find") {
        assert_eq!(talk.send(&gateway).await.expect_status(400)["error"]["code"], "parameter_missing");
        talk.clone().header("x-shuttle-variables", "[1]").send(&gateway).await.expect_status(400);
        model.script([search(), Reply::text("Found.")]);
        let talk = talk.header("x-shuttle-variables", r#"{"shop": "north"}"#);
        let said = talk.header("x-shuttle-environment", "staging").ask(&gateway).await;
        assert!(said.text == "Found." && model.last().transcript.mentions("Shop: north."));
        let record = record_of(&gateway, &said.report).await;
        assert_eq!([&record["flow"], &record["environment"]], ["find", "staging"]);
    }
    assert_eq!(app.count(), 6);
}

#[tokio::test]
async fn a_repeated_request_gets_the_same_reply() {
    let Stage { gateway, model, app } = Stage::claude().await;
    for (position, talk) in Talk::every(&model.model()).enumerate() {
        model.push(Reply::reasoning("Hm.").and_call("search", json!({})).and_call("show", json!({"what": "it"})));
        let talk = talk.header("x-shuttle-tools", "search").header("idempotency-key", position.to_string());
        assert_eq!(talk.ask(&gateway).await.turn, talk.ask(&gateway).await.turn);
    }
    assert_eq!(app.count(), 6);
}

#[tokio::test]
async fn a_degraded_reply_says_why() {
    let Stage { gateway, model, app } = Stage::claude().await;
    app.on("/search", Answer::text("No such shelf.").status(404));
    for talk in Talk::every(&model.model()) {
        model.script([search(), Reply::text("It is in ai").finish(Finish::MaxTokens)]);
        let report = talk.header("x-shuttle-tools", "search").ask(&gateway).await.report;
        let [failed, cut_off] = [&report["warnings"][0], &report["warnings"][1]];
        assert_eq!(report["status"], "Degraded");
        assert_eq!([&failed["reason"], &cut_off["reason"]], ["tool_call_failed", "answer_incomplete"]);
        assert!(failed["message"].as_str().unwrap().contains("`search` failed with http_status"), "{failed}");
    }
}
