//! What a client cannot carry, or does not, still reaches the model on its next turn.

use serde_json::{Value, json};
use toolgate_testkit::{Answer, Dialect, Gateway, Host, Received, Reply};

use super::client::{Api, Talk};
use super::{Stage, search};
use crate::support::*;

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

fn thoughtful() -> Reply {
    Reply::reasoning("Hm.")
        .and_text("Here.")
        .and_call("show", json!({"what": "a"}))
        .and_call("show", json!({"what": "b"}))
}

fn assert_returned(issued: &Received, next: &Received, context: &Talk) {
    let returned = next.transcript.signatures();
    let all_back = issued.issued_signatures.iter().all(|signature| returned.contains(&signature.as_str()));
    assert!(all_back, "{:?} to {:?}: {:#}", context.api, next.dialect, next.json);
}

async fn delete_run(gateway: &Gateway, report: &Value) {
    gateway.delete(&format!("/api/v1/runs/{}", report["runId"].as_str().unwrap())).await.ok();
}

async fn assert_expired(gateway: &Gateway, talk: &Talk) {
    assert_eq!(talk.send(gateway).await.expect_status(400)["error"]["code"], "state_expired");
}

#[tokio::test]
async fn reasoning_comes_back_with_a_faithful_client_or_from_the_log() {
    let hosts = [&Host::DIALECTS[..], &[Host::DeepSeek, Host::OpenRouter]].concat();
    let (gateway, upstreams) = gateway_with(&hosts).await;
    for Upstream { fake, model } in &upstreams {
        for (mut talk, forgetful) in Talk::every(model).flat_map(|talk| [(talk.clone(), false), (talk, true)]) {
            fake.push(thoughtful());
            let mut said = talk.ask(&gateway).await;
            let issued = fake.last();
            let own = [Dialect::OpenAiChat, Dialect::OpenAiResponses, Dialect::Anthropic][talk.api as usize];
            match forgetful {
                // It has the provider's own call ids, which name no run.
                true if issued.dialect == own => continue,
                true => said.forget(&["reasoning_details", "reasoning_content", "toolgate_state", "encrypted_content"]),
                false => delete_run(&gateway, &said.report).await,
            }
            talk.answer(&said);
            let next = talk.ask(&gateway).await;
            assert_eq!(next.text, "The tools said: shown | shown");
            assert_eq!(next.report["warnings"], json!([]), "{:?} {model} {forgetful}", talk.api);
            assert_returned(&issued, &fake.last(), &talk);
        }
        fake.assert_none_refused();
    }
}

#[tokio::test]
async fn a_conversation_goes_on_with_any_model_and_state_goes_to_no_other() {
    let (gateway, upstreams) = gateway_with(&Host::DIALECTS).await;
    for api in Api::ALL {
        let mut talk = Talk::new(api, "", true);
        for Upstream { fake, model } in upstreams.iter().chain(&upstreams) {
            fake.push(thoughtful());
            talk.body["model"] = json!(model);
            let said = talk.ask(&gateway).await;
            talk.answer(&said);
        }
        assert_eq!(upstreams[5].fake.last().transcript.pairs().len(), 22);
    }
    upstreams.iter().for_each(|upstream| upstream.fake.assert_none_refused());
}

#[tokio::test]
async fn interleaved_thinking_keeps_its_order() {
    let Stage { gateway, model, .. } = Stage::claude().await;
    for mut talk in Talk::every(&model.model()) {
        let opening = Reply::reasoning("One.").and_call("show", json!({})).and_redacted_reasoning();
        model.push(opening.and_text("Also.").and_call("show", json!({})));
        let said = talk.ask(&gateway).await;
        talk.answer(&said);
        talk.ask(&gateway).await;
        let sent = model.last();
        let kinds: Vec<_> = list(&sent.json["messages"][1]["content"]).iter().map(|block| &block["type"]).collect();
        assert_eq!(kinds, ["thinking", "tool_use", "redacted_thinking", "text", "tool_use"]);
    }
}

#[tokio::test]
async fn a_signature_straight_from_a_provider_works_in_its_dialect() {
    let hosts = [Host::Anthropic, Host::OpenAiResponses, Host::Gemini];
    let (gateway, upstreams) = gateway_with(&hosts).await;
    let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": "raw-one"});
    let call = json!({"type": "tool_use", "id": "c1", "name": "show", "input": {}});
    let reasoning = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "raw-one"});
    let item = json!({"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "show", "arguments": "{}"});
    let turns = [
        (Api::Messages, vec![json!({"role": "assistant", "content": [thinking, call]})]),
        (Api::Responses, vec![reasoning, item]),
    ];
    for (own, (api, turn)) in turns.into_iter().enumerate() {
        let said = super::client::Said { turn, calls: vec![("c1".into(), "show".into())], ..Default::default() };
        for (position, Upstream { fake, model }) in upstreams.iter().enumerate() {
            fake.as_recorded();
            let mut talk = Talk::new(api, model, false);
            talk.answer(&said);
            assert_eq!(warns(&talk.ask(&gateway).await.report, "reasoning_dropped"), position != own);
            assert_eq!(fake.last().text().contains("raw-one"), position == own);
        }
    }
}

#[tokio::test]
async fn encrypted_reasoning_before_a_final_answer_goes_back_from_every_client() {
    let (gateway, upstreams) = gateway_with(&[Host::OpenAiResponses]).await;
    let Upstream { fake, model } = &upstreams[0];
    // A Chat Completions client reaches this model in its own dialect, which has no reasoning.
    for mut talk in Talk::every(model).filter(|talk| talk.api != Api::Chat) {
        fake.script([Reply::reasoning("Hm.").and_text("Here."), Reply::text("Again.")]);
        let said = talk.ask(&gateway).await;
        let issued = fake.last();
        assert!(!issued.issued_signatures.is_empty());
        talk.answer(&said);
        talk.body[talk.api.history()].as_array_mut().unwrap().push(json!({"role": "user", "content": "More."}));
        talk.ask(&gateway).await;
        assert_returned(&issued, &fake.last(), &talk);
    }
}

#[tokio::test]
async fn hidden_calls_are_restored_for_their_key_after_a_restart() {
    let Stage { mut gateway, model, app } = Stage::claude().await;
    let other = gateway.post("/api/v1/keys", json!({"name": "other", "role": "run"})).await.ok();
    let mut waiting = Vec::new();
    for talk in Talk::every(&model.model()) {
        model.script([search(), thoughtful().and_call("search", json!({}))]);
        let mut talk = talk.header("x-shuttle-tools", "search");
        let said = talk.ask(&gateway).await;
        assert!(said.calls.len() == 2 && said.calls.iter().all(|(id, name)| id.len() <= 40 && name == "show"));
        talk.answer(&said);
        waiting.push((talk, said.report, model.last()));
    }
    gateway.restart().await;
    for (talk, report, issued) in waiting {
        assert_expired(
            &gateway,
            &talk.clone().header("authorization", format!("Bearer {}", other["key"].as_str().unwrap())),
        )
        .await;
        let answer = talk.ask(&gateway).await.text;
        assert!(answer.contains("shown | shown") && answer.contains("three results"), "{answer}");
        assert_eq!(model.last().transcript.pairs().len(), 4);
        assert_returned(&issued, &model.last(), &talk);
        delete_run(&gateway, &report).await;
        assert_expired(&gateway, &talk).await;
    }
    assert_eq!(app.count(), 12);
}

#[tokio::test]
async fn a_hidden_result_keeps_its_file() {
    let Stage { gateway, model, app } = Stage::claude().await;
    let pdf = include_bytes!("../../../../files/tests/fixtures/page.pdf");
    app.on("/search", Answer::bytes("application/pdf", &pdf[..]));
    model.push(search().and_call("show", json!({})));
    let mut talk = Talk::new(Api::Chat, &model.model(), false).header("x-shuttle-tools", "search");
    let said = talk.ask(&gateway).await;
    talk.answer(&said);
    talk.ask(&gateway).await;
    assert_eq!(model.last().transcript.files()[0].data, pdf);
}

#[tokio::test]
async fn without_recorded_content_reasoning_is_a_warning_and_history_an_error() {
    let Stage { gateway, model, app: _app } =
        Stage::new(Host::Gemini, gateway().toml("[log]\nrecord_content = false")).await;
    let mut talk = Talk::new(Api::Chat, &model.model(), false);
    let mut said = talk.ask(&gateway).await;
    said.forget(&["reasoning_details"]);
    talk.answer(&said);
    assert!(warns(&talk.ask(&gateway).await.report, "reasoning_dropped"));

    model.push(search().and_call("show", json!({})));
    let mut talk = Talk::new(Api::Responses, &model.model(), false).header("x-shuttle-tools", "search");
    let said = talk.ask(&gateway).await;
    talk.answer(&said);
    assert_expired(&gateway, &talk).await;
    assert!(gateway.files_containing("Find it.").is_empty());
}

#[tokio::test]
async fn responses_chain_whole_or_not_at_all() {
    let Stage { gateway, model, .. } = Stage::claude().await;
    let respond = async |more: Value| gateway.post("/v1/responses", with(json!({"model": model.model()}), more)).await;
    let after = |previous: &Value| json!({"previous_response_id": previous["id"], "input": "Go on."});
    let seed = json!([{"role": "developer", "content": "Be brief."}, {"role": "user", "content": "One"},
        {"role": "assistant", "content": "Two"}, {"role": "user", "content": "Three"}]);
    let first = respond(json!({"instructions": "Only now.", "input": seed})).await.ok();
    let second = respond(after(&first)).await.ok();
    respond(after(&second)).await.ok();
    let sent = model.last().transcript;
    assert_eq!(sent.system, "Be brief.");
    assert_eq!(sent.texts(), ["One", "Two", "Three", "You said: Three", "Go on.", "You said: Go on.", "Go on."]);

    let named = json!([{"role": "user", "content": "Three"}, {"type": "item_reference", "id": first["output"][0]["id"]},
        {"role": "user", "content": "Four"}]);
    respond(json!({"input": named})).await.ok();
    assert_eq!(model.last().transcript.texts(), ["Three", "You said: Three", "Four"]);

    let image = json!({"type": "input_image", "image_url": format!("data:image/png;base64,{PIXEL}")});
    let long = "long ".repeat(60_000);
    let transcript = json!([{"role": "user", "content": long}, {"role": "assistant", "content": "So?"}, {"role": "user", "content": "More"}]);
    for (input, unasked) in
        [(json!([{"role": "user", "content": [image]}]), 200), (json!(long), 200), (transcript, 400)]
    {
        for (store, status) in [(json!(true), 200), (json!(false), 400), (Value::Null, unasked)] {
            model.push(Reply::text("Seen."));
            let kept = respond(json!({"input": input, "store": store})).await.ok();
            let before = model.last().transcript.items;
            respond(after(&kept)).await.expect_status(status);
            assert!(model.last().transcript.items.starts_with(&before));
            let record = record_of(&gateway, &kept["toolgate"]).await.to_string();
            assert!(record.len() < long.len() && !record.contains(PIXEL));
        }
    }
    delete_run(&gateway, &first["toolgate"]).await;
    for gone in [second, json!({"id": "resp_of_another_service"})] {
        assert_eq!(respond(after(&gone)).await.expect_status(400)["error"]["code"], "state_expired");
    }
}
