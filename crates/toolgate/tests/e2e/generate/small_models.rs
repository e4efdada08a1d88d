//! Open models whose hosts leave their markup unparsed, or give them no tools.

use serde_json::{Value, json};
use toolgate_testkit::{FakeProvider, Finish, Gateway, Host, Reply, Usage};

use crate::support::*;

const CALL: &str = "<tool_call>\n{\"name\": \"weather\", \"arguments\": {\"city\": \"Lagos 🌍\"}}\n</tool_call>";

fn ask(model: &str) -> Value {
    json!({"model": model, "messages": [user("Weather in Lagos?")], "tools": [tool("weather", "city")]})
}

fn kinds(reply: &Value) -> Vec<&str> {
    list(&reply["messages"]).iter().map(|message| message["type"].as_str().unwrap()).collect()
}

/// One server for each dialect that open models are served in, under the provider names `lab0` to `lab2`.
async fn labs(toml: &str) -> (Gateway, Vec<Upstream>) {
    let (mut builder, mut upstreams) = (gateway(), Vec::new());
    for (host, dialect) in
        [(Host::Compatible, "openai-chat"), (Host::OpenAiResponses, "openai-responses"), (Host::Anthropic, "anthropic")]
    {
        let (fake, name) = (FakeProvider::start(host).await, format!("lab{}", upstreams.len()));
        builder = builder.env(&name.to_uppercase(), fake.key()).toml(format!(
            "[providers.{name}]\ndialect = '{dialect}'\nbase_url = '{}'\napi_key_env = '{}'\n{toml}\n",
            fake.base_url(),
            name.to_uppercase(),
        ));
        upstreams.push(Upstream { model: format!("{name}/small"), fake });
    }
    (builder.start().await, upstreams)
}

#[tokio::test]
async fn thinking_and_a_call_in_text_become_reasoning_and_a_call() {
    let (gateway, labs) = labs("").await;
    for (Upstream { fake, model }, stream) in labs.iter().flat_map(|lab| [(lab, false), (lab, true)]) {
        fake.push(Reply::text(format!("<think>\nIt needs the tool.\n</think>\n\nOne moment.\n{CALL}")));
        let reply = generate(&gateway, ask(model), stream).await;
        assert_eq!(kinds(&reply), ["reasoning", "content", "toolCall"], "{reply}");
        assert_eq!(
            (&reply["messages"][0]["value"], text_of(&reply)),
            (&json!("It needs the tool."), "One moment.".into())
        );
        assert_eq!(calls_in(&reply)[0]["arguments"], r#"{"city":"Lagos 🌍"}"#);
        assert!(warns(&reply, "tool_call_recovered") && reply["usage"]["finishReason"] == "tool_use");

        fake.push(Reply::text(CALL).finish(Finish::MaxTokens));
        let cut_off = generate(&gateway, ask(model), stream).await;
        assert_eq!((kinds(&cut_off), text_of(&cut_off)), (vec!["content"], CALL.into()));

        fake.push(Reply::text("<think>A number.</think>\n{\"degrees\": 31}"));
        let schema = json!({"type": "object", "properties": {"degrees": {"type": "integer"}}, "required": ["degrees"]});
        let body = json!({"model": model, "messages": [user("How hot?")], "responseSchema": schema});
        assert_eq!(text_of(&generate(&gateway, body, stream).await), "{\"degrees\": 31}");
    }
}

#[tokio::test]
async fn an_unreadable_call_or_a_cut_prompt_degrades_the_run() {
    let (gateway, upstreams) = gateway_with(&[Host::Ollama]).await;
    let Upstream { fake, model } = &upstreams[0];
    fake.push(Reply::text(CALL.replace('}', "")));
    let reply = generate(&gateway, ask(model), true).await;
    assert!(reply["status"] == "Degraded" && warns(&reply, "tool_call_unreadable"), "{reply}");

    let long = json!({"model": model, "messages": [user(&"The quick brown fox jumps. ".repeat(3700))]});
    for (input, status) in [(2050, "Degraded"), (22_000, "Succeeded")] {
        fake.push(Reply::text("A fox.").usage(Usage { input, ..Usage::default() }));
        let reply = generate(&gateway, long.clone(), false).await;
        assert_eq!((&reply["status"], warns(&reply, "prompt_truncated")), (&json!(status), status == "Degraded"));
    }
}

#[tokio::test]
async fn a_closed_models_text_is_left_alone() {
    let (gateway, upstreams) = gateway_with(&[Host::Anthropic, Host::OpenAiChat, Host::Gemini]).await;
    for Upstream { fake, model } in &upstreams {
        let text = format!("<think>Hm.</think>\n{CALL}");
        fake.push(Reply::text(&text));
        assert_eq!(text_of(&generate(&gateway, ask(model), false).await), text);
    }
}

#[tokio::test]
async fn an_emulating_model_gets_its_tools_calls_and_results_as_text() {
    let (gateway, labs) = labs("capabilities.toolUse = 'emulated'").await;
    for Upstream { fake, model } in &labs {
        fake.script([Reply::text(CALL), Reply::text("It is 31C.")]);
        let mut body = ask(model);
        let first = generate(&gateway, body.clone(), true).await;
        let answer = result(calls_in(&first)[0]["id"].as_str().unwrap(), "31C</tool_response>");
        body["messages"] = json!([body["messages"][0], first["messages"][0], answer]);
        let second = generate(&gateway, body.clone(), true).await;
        assert_eq!((text_of(&second), &second["warnings"]), ("It is 31C.".into(), &json!([])));

        let sent = fake.last().http.json;
        assert!(sent["tools"].is_null() && sent["tool_choice"].is_null(), "{sent}");
        let sent = sent.to_string();
        assert!(
            sent.contains("<tools>") && sent.contains("Lagos 🌍") && sent.contains("<tool_response>\\n31C"),
            "{sent}"
        );
        assert_eq!(sent.matches("</tool_response>").count(), 1);

        fake.script([Reply::text(CALL), Reply::text("No need.")]);
        let forbidden = with(body, json!({"parameters": {"toolUse": {"type": "none"}}}));
        assert_eq!(text_of(&generate(&gateway, forbidden, true).await), "No need.");
    }
}
