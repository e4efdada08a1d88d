//! Every field is carried, passed on, warned of, or refused by name.

use serde_json::{Value, json};
use toolgate_testkit::{Host, Reply, ToolChoice};

use super::Stage;
use super::client::{Api, Talk};
use crate::support::*;

fn saying(api: Api, content: Value) -> Value {
    json!({api.history(): [{"role": "user", "content": content}]})
}

#[tokio::test]
async fn what_cannot_be_honoured_is_refused_by_name() {
    let Stage { gateway, model, .. } = Stage::new(Host::Gemini, gateway()).await;
    let stored = json!([{"type": "image", "source": {"type": "file", "file_id": "f"}}]);
    for (api, fields, name) in [
        (Api::Chat, json!({"n": 2}), "`n`"),
        (Api::Chat, json!({"logprobs": true}), "`logprobs`"),
        (Api::Chat, json!({"modalities": ["text", "audio"]}), "`modalities`"),
        (Api::Chat, json!({"web_search_options": {}}), "`web_search_options`"),
        (Api::Chat, json!({"temperature": "hot"}), "`temperature`"),
        (Api::Chat, json!({"tool_choice": {"type": "function", "function": {"name": "other"}}}), "`tool_choice`"),
        (Api::Chat, saying(Api::Chat, json!([{"type": "text", "text": 7}])), "`messages[0].content[0].text`"),
        (Api::Chat, saying(Api::Chat, json!([{"type": "file", "file": {"file_id": "f"}}])), "content[0].file.file_id`"),
        (Api::Responses, json!({"max_output_tokens": 0}), "`max_output_tokens`"),
        (Api::Responses, json!({"background": true, "store": false}), "`store`"),
        (Api::Responses, json!({"include": ["message.output_text.logprobs"]}), "`include`"),
        (Api::Responses, json!({"tools": [{"type": "web_search"}]}), "`web_search`"),
        (Api::Responses, json!({"input": [{"type": "compaction", "encrypted_content": "x"}]}), "`compaction`"),
        (Api::Messages, json!({"mcp_servers": [{"type": "url"}]}), "`mcp_servers`"),
        (Api::Messages, saying(Api::Messages, stored), "`messages[0].content[0].source.file_id`"),
    ] {
        let refusal = Talk::new(api, &model.model(), true).with(fields).send(&gateway).await.expect_status(400);
        assert!(refusal["error"]["message"].as_str().unwrap().contains(name), "{name} in {refusal}");
    }
    assert_eq!(model.count(), 0);
}

#[tokio::test]
async fn a_field_passes_to_its_own_dialect_and_is_a_warning_on_another() {
    let (gateway, upstreams) = gateway_with(&[Host::Vllm, Host::Anthropic]).await;
    let fields = json!({"top_k": 5, "brand_new": 1, "n": 1, "logprobs": false, "presence_penalty": 0.0, "audio": null});
    for (Upstream { fake, model }, dropped) in upstreams.iter().zip([&[][..], &["top_k", "brand_new"]]) {
        let said = Talk::new(Api::Chat, model, false).with(fields.clone()).ask(&gateway).await;
        let warned = list(&said.report["warnings"]).iter().map(|it| it["message"].as_str().unwrap().split('`').nth(1));
        assert_eq!(warned.flatten().collect::<Vec<_>>(), dropped);
        for name in ["top_k", "brand_new"] {
            assert_eq!(fake.last().json[name].is_null(), dropped.contains(&name), "{name}");
        }
    }
}

#[tokio::test]
async fn settings_marks_and_files_carry_over() {
    let Stage { gateway, model, .. } = Stage::claude().await;
    let mark = json!({"type": "ephemeral", "ttl": "1h"});
    let note = "data:text/plain,two%20words";
    let parts = [
        json!([{"type": "text", "text": "Read:"}, {"type": "file", "file": {"file_data": note}, "image_url": null}]),
        json!([{"type": "input_text", "text": "Read:"}, {"type": "input_file", "file_data": note}]),
        json!([{"type": "text", "text": "Read:"}, {"type": "document", "source": {"type": "content", "content": "two words"}}]),
    ];
    let settings = [
        json!({"max_completion_tokens": 3000, "tool_choice": "required", "user": "ada", "cache_control": mark}),
        json!({"max_output_tokens": 3000, "tool_choice": "required", "user": "ada"}),
        json!({"max_tokens": 3000, "tool_choice": {"type": "any"}, "metadata": {"user_id": "ada"}, "cache_control": mark}),
    ];
    for ((api, parts), settings) in Api::ALL.into_iter().zip(parts).zip(settings) {
        let said = Talk::new(api, &model.model(), false).with(saying(api, parts)).with(settings).ask(&gateway).await;
        let sent = model.last();
        assert_eq!((sent.transcript.max_tokens, &sent.transcript.tool_choice), (Some(3000), &ToolChoice::Any));
        assert_eq!(record_of(&gateway, &said.report).await["customerId"], "ada");
        if api == Api::Messages {
            assert_eq!(
                (&sent.json["cache_control"], &sent.json["messages"][0]["content"][1]["type"]),
                (&mark, &json!("document"))
            );
            continue;
        }
        assert!(matches!(sent.transcript.texts()[..], ["Read:", file] if file.contains("two words")), "{}", sent.json);
        assert_eq!(sent.json["messages"][0]["content"][1]["cache_control"] == mark, api != Api::Responses);
    }

    let thinking = json!({"type": "enabled", "budget_tokens": 3500});
    let talk =
        Talk::new(Api::Messages, "claude-haiku-4-5", false).with(json!({"max_tokens": 4000, "thinking": thinking}));
    talk.header("anthropic-beta", "some-feature").ask(&gateway).await;
    assert_eq!(
        (&model.last().json["thinking"], model.last().header("anthropic-beta")),
        (&thinking, Some("some-feature"))
    );
}

#[tokio::test]
async fn a_hosted_tool_passes_to_its_own_dialect_and_its_work_comes_back() {
    let (gateway, upstreams) = gateway_with(&[Host::Anthropic, Host::OpenAiResponses]).await;
    let used = json!({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "it"}});
    let found = json!({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []});
    let searched = json!({"type": "web_search_call", "id": "ws_1", "status": "completed"});
    let cases = [
        (Api::Messages, json!({"type": "web_search_20260318", "name": "web_search"}), vec![used, found]),
        (Api::Responses, json!({"type": "web_search"}), vec![searched]),
    ];
    for (Upstream { fake, model }, (api, declaration, work)) in upstreams.iter().zip(cases) {
        for stream in [false, true] {
            fake.push(work.iter().cloned().fold(Reply::empty(), Reply::and_native).and_call("show", json!({})));
            let mut talk = Talk::new(api, model, stream);
            talk.body["tools"].as_array_mut().unwrap().push(declaration.clone());
            let said = talk.ask(&gateway).await;
            talk.answer(&said);
            talk.ask(&gateway).await;
            assert_eq!(fake.last().json["tools"], talk.body["tools"]);
            for block in work.iter().map(Value::to_string) {
                assert!(talk.body.to_string().contains(&block) && fake.last().json.to_string().contains(&block));
            }
        }
    }
}

#[tokio::test]
async fn every_refusal_has_its_dialects_shape() {
    let gateway = gateway().toml("[limits]\nbody_bytes = 2000").start().await;
    for api in Api::ALL {
        let path = format!("/api{}", api.path());
        let post = |body: Value| gateway.post(&path, body);
        for (request, status, anthropic_type) in [
            (post(json!({})).body("application/json", "{"), 400, "invalid_request_error"),
            (post(json!({})).no_key(), 401, "authentication_error"),
            (post(Talk::new(api, "nothing", false).body), 404, "not_found_error"),
            (gateway.get(&format!("{}/more", api.path())), 404, "not_found_error"),
            (gateway.get(&path), 405, "invalid_request_error"),
            (post(json!("x".repeat(3000))), 413, "request_too_large"),
        ] {
            let body = request.await.expect_status(status);
            assert!(body["error"]["message"].is_string(), "{body}");
            match api {
                Api::Messages => assert_eq!([&body["type"], &body["error"]["type"]], ["error", anthropic_type]),
                _ => assert!(body["error"].get("param").is_some() && body["error"]["code"].is_string(), "{body}"),
            }
        }
    }
}

#[tokio::test]
async fn the_sources_that_a_chat_host_cites_reach_every_client() {
    let (gateway, upstreams) = gateway_with(&[Host::Groq]).await;
    let Upstream { fake, model } = &upstreams[0];
    let cited = json!({"url": "https://b.test/", "title": "B", "start_index": 1, "end_index": 3});
    let message = json!({"content": "Süß.", "annotations": [{"type": "url_citation", "url_citation": cited}]});
    for talk in Talk::every(model) {
        let (streamed, citations) = (talk.body["stream"] == true, ["https://a.test/"]);
        let choice = json!({if streamed { "delta" } else { "message" }: message, "finish_reason": "stop"});
        let reply = json!({"choices": [choice], "citations": citations});
        fake.push(match streamed {
            true => Reply::raw(200, "text/event-stream", format!("data: {reply}\n\ndata: [DONE]\n\n")),
            false => Reply::raw(200, "application/json", reply.to_string()),
        });
        let told = talk.send(&gateway).await.text;
        let expected = match talk.api {
            Api::Chat => json!({"type": "url_citation", "url_citation": cited}),
            _ => with(json!({"type": "url_citation"}), cited.clone()),
        };
        assert!(told.contains(&expected.to_string()) && told.contains(citations[0]), "{told}");
    }
}

#[tokio::test]
async fn a_lower_limit_on_nesting_holds_for_header_values_and_for_items_kept_whole() {
    let gateway = gateway().toml("[limits]\njson_nesting = 4").start().await;
    let ask = |input: Value| gateway.post("/v1/responses", json!({"model": "builtin/probe", "input": input}));
    for (variables, status) in [(r#"{"a": [[[1]]]}"#, 200), (r#"{"a": [[[[1]]]]}"#, 400)] {
        ask(json!("Hi")).header("x-shuttle-variables", variables).await.expect_status(status);
    }
    let refused = ask(json!([{"type": "web_search_call", "action": [[[1]]]}])).await;
    assert!(refused.status == 400 && refused.text.contains("nest"), "{}", refused.text);
}
