//! A seeded property test: any valid conversation reaches every host whole, and as the same bytes from any process.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use toolgate_testkit::{FakeProvider, Gateway, Host, Received, Reply};

use crate::support::*;

/// `TOOLGATE_CONVERSATIONS` asks for more.
const CONVERSATIONS: usize = 40;

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

/// Models whose rules differ from those of their host's usual one.
const OTHER_MODELS: &[(Host, &str)] = &[
    (Host::Anthropic, "claude-opus-5-6"),
    (Host::Anthropic, "claude-haiku-4-5"),
    (Host::OpenAiResponses, "gpt-6.2-sol"),
    (Host::VertexGemini, "claude-sonnet-5-6"),
    (Host::Bedrock, "global.amazon.nova-2-lite-v1:0"),
    (Host::Bedrock, "us.meta.llama4-maverick-17b-instruct-v1:0"),
    (Host::Bedrock, "mistral.mistral-large-3-675b-instruct"),
    (Host::Bedrock, "us.writer.palmyra-x5-v1:0"),
    (Host::OpenRouter, "anthropic/claude-sonnet-5"),
];

#[derive(Clone, Debug)]
enum Step {
    User,
    Content,
    /// A user's PDF or picture, with or without words.
    File {
        is_pdf: bool,
        with_text: bool,
    },
    Blank(&'static str, &'static str),
    ForeignReasoning,
    /// With the order in which their results come, and whether the user speaks before they do.
    Calls(Vec<Exchange>, u8, bool),
    /// A real turn, with real signatures, from the host at this index.
    TurnOf(usize),
}

#[derive(Clone, Debug)]
struct Exchange {
    id: String,
    tool: usize,
    malformed: bool,
    failed: bool,
    blank: bool,
}

fn tools() -> Vec<Value> {
    let long = |end: &str| format!("{}{end}", "mcp__warehouse__".repeat(9));
    let folder = json!({"type": "object", "properties": {"name": {"type": ["string", "null"]}, "children": {"type": "array", "items": {"$ref": "#/$defs/Folder"}}}});
    vec![
        json!({"name": "plain"}),
        json!({"name": "fn.stock:1", "parameters": {}}),
        json!({"name": "fn:stock.1", "description": " ", "parameters": {"properties": {"a b": {"type": "array"}, "a_b": {"const": 1}, "$filter": {}}}}),
        json!({"name": "9-lives", "parameters": {"anyOf": [tool("", "email")["parameters"], tool("", "badge")["parameters"]]}}),
        json!({"name": "天気 を見る", "parameters": {"$ref": "#/$defs/Folder", "$defs": {"Folder": folder}}}),
        json!({"name": long("a"), "parameters": {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "allOf": [{"additionalProperties": false}]}}),
        json!({"name": long("b"), "parameters": {"type": "object", "properties": {"type": {"enum": [1, "x", null]}, "n": {"type": "integer", "exclusiveMinimum": 0}}}}),
    ]
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let known =
        select(&["call_0", "fn.stock:1", "fn:stock.1", "toolu_01A", "abcDEF123", "a+/=", "", " ", "идент \"1\""][..]);
    let id =
        prop_oneof![4 => known.prop_map(String::from), 1 => (30..1300_usize).prop_map(|length| "x".repeat(length))];
    let rarely = || proptest::bool::weighted(0.15);
    let exchange = (id, 0..tools().len(), rarely(), rarely(), rarely())
        .prop_map(|(id, tool, malformed, failed, blank)| Exchange { id, tool, malformed, failed, blank });
    let calls = (prop::collection::vec(exchange, 1..4), any::<u8>(), rarely());
    let step = prop_oneof![
        3 => Just(Step::User),
        2 => Just(Step::Content),
        3 => any::<(bool, bool)>().prop_map(|(is_pdf, with_text)| Step::File { is_pdf, with_text }),
        2 => (select(&["user", "content"][..]), select(&["", " \n"][..])).prop_map(|(kind, text)| Step::Blank(kind, text)),
        1 => Just(Step::ForeignReasoning),
        4 => calls.prop_map(|(exchanges, order, interrupted)| Step::Calls(exchanges, order, interrupted)),
        2 => (0..Host::DIALECTS.len()).prop_map(Step::TurnOf),
    ];
    prop::collection::vec(step, 1..8)
}

/// Every text, argument and result holds a mark of its own, so that it can be found wherever it ends up.
#[derive(Default)]
struct Conversation {
    messages: Vec<Value>,
    texts: Vec<String>,
    /// The mark in a call's arguments, and the marks that its result must hold.
    pairs: Vec<(String, Vec<String>)>,
    has_picture: bool,
}

impl Conversation {
    fn say(&mut self, kind: &str) {
        self.texts.push(format!("text-{} \"é\"\n🚲", self.messages.len()));
        self.messages.push(json!({"type": kind, "value": self.texts.last()}));
    }

    fn attach(&mut self, is_pdf: bool, with_text: bool) {
        match with_text {
            true => self.say("user"),
            false => self.messages.push(user("")),
        }
        let pdf = STANDARD.encode(include_bytes!("../../../../files/tests/fixtures/page.pdf"));
        let source = json!({"type": "base64", "data": if is_pdf { &pdf } else { PIXEL }});
        self.messages.last_mut().unwrap()["documents"] = json!([{"source": source}]);
        self.has_picture |= !is_pdf;
    }

    fn exchange(&mut self, mut exchanges: Vec<Exchange>, order: u8, interrupted: bool) {
        // Within one turn an id can stand for only one call.
        exchanges.sort_by_key(|exchange| exchange.id.clone());
        exchanges.dedup_by_key(|exchange| exchange.id.clone());
        let mut results = Vec::new();
        for Exchange { id, tool, malformed, failed, blank } in exchanges {
            let [argument, content, why] =
                ["argument", "result", "failure"].map(|kind| format!("{kind}-{};", self.pairs.len()));
            let arguments = if malformed {
                format!("{{\"a b\": \"{argument}")
            } else {
                json!({"a b": argument, "$ref": 1}).to_string()
            };
            self.messages.push(call(&id, tools()[tool]["name"].as_str().unwrap(), arguments));
            let mut answer = result(&id, if blank { "" } else { &content });
            if failed {
                answer["result"]["failure"] = json!({"success": false, "code": 504, "message": why});
            }
            results.push(answer);
            self.pairs
                .push((argument, [(!blank).then_some(content), failed.then_some(why)].into_iter().flatten().collect()));
        }
        if interrupted {
            self.say("user");
        }
        let count = results.len();
        results.rotate_left(usize::from(order) % count);
        self.messages.extend(results);
    }

    async fn take_turn(&mut self, gateway: &Gateway, upstream: &Upstream) {
        let [argument, content] = ["argument", "result"].map(|kind| format!("{kind}-{};", self.pairs.len()));
        upstream.fake.push(Reply::reasoning("Hm.").and_call("plain", json!({"q": argument})));
        let reply = generate(
            gateway,
            json!({"model": upstream.model, "systemPrompt": "Rule.", "messages": self.messages, "tools": tools()}),
            true,
        )
        .await;
        assert_eq!(reply["status"], "Succeeded", "{reply}");
        self.messages.extend_from_slice(list(&reply["messages"]));
        self.messages.push(result(calls_in(&reply)[0]["id"].as_str().unwrap(), &content));
        self.pairs.push((argument, vec![content]));
    }

    fn assert_arrived(&self, received: &Received, case: &str) {
        let seen = &received.transcript;
        assert!(self.texts.iter().all(|text| seen.mentions(text)), "{case}: {}", received.text());
        assert!(!received.text().contains("foreign"), "{case}: {}", received.text());
        let told_as_text = seen.calls().is_empty();
        for (index, (argument, marks)) in self.pairs.iter().enumerate() {
            let arrived = if told_as_text {
                seen.mentions(argument) && marks.iter().all(|mark| seen.mentions(mark))
            } else {
                let (call, result) = seen.pairs()[index];
                call.arguments.to_string().contains(argument) && marks.iter().all(|mark| result.content.contains(mark))
            };
            assert!(arrived, "{case}, call {index}: {}", received.text());
        }
    }
}

#[tokio::test]
async fn any_valid_conversation_continues_on_any_model() {
    let hosts: Vec<_> = Host::ALL.into_iter().filter(|host| *host != Host::VertexClaude).collect();
    let (gateway, upstreams) = gateway_with(&hosts).await;
    let twin =
        upstreams.iter().fold(crate::support::gateway(), |twin, upstream| twin.provider(&upstream.fake)).start().await;
    let others = OTHER_MODELS.iter().map(|(host, name)| {
        (
            &upstreams[hosts.iter().position(|listed| listed == host).unwrap()].fake,
            format!("{}/{name}", host.provider()),
        )
    });
    let targets: Vec<(&FakeProvider, String)> =
        upstreams.iter().map(|upstream| (&upstream.fake, upstream.model.clone())).chain(others).collect();

    let mut runner = TestRunner::deterministic();
    for number in 0..std::env::var("TOOLGATE_CONVERSATIONS").map_or(CONVERSATIONS, |count| count.parse().unwrap()) {
        let mut conversation = Conversation::default();
        for step in steps().new_tree(&mut runner).unwrap().current() {
            match step {
                Step::User => conversation.say("user"),
                Step::Content => conversation.say("content"),
                Step::File { is_pdf, with_text } => conversation.attach(is_pdf, with_text),
                Step::Blank(kind, text) => conversation.messages.push(json!({"type": kind, "value": text})),
                Step::ForeignReasoning => {
                    let data = json!({"issuer": "elsewhere", "state": {"signature": "foreign"}});
                    conversation.messages.push(json!({"type": "reasoning", "value": "foreign thoughts", "data": data}));
                }
                Step::Calls(exchanges, order, interrupted) => conversation.exchange(exchanges, order, interrupted),
                Step::TurnOf(host) => conversation.take_turn(&gateway, &upstreams[host]).await,
            }
        }
        let extras = [
            json!({"tools": tools()}),
            json!({}),
            json!({"tools": tools(), "parameters": {"toolUse": {"type": "none"}, "reasoning": {"effort": "high"}}}),
            json!({"tools": tools()[2..], "parameters": {"temperature": 0, "topP": 1, "seed": 7, "stop": ["END"], "maxTokens": 999_999, "parallelToolCalls": false}}),
            json!({"tools": tools(), "parameters": {"temperature": 1.5, "reasoning": {"effort": "none"}, "maxTokens": 2000}}),
        ];
        let request = with(
            json!({"systemPrompt": "Rule.", "messages": conversation.messages}),
            extras[number % extras.len()].clone(),
        );
        for (index, (fake, model)) in targets.iter().enumerate() {
            let (case, request) =
                (format!("conversation {number} on {model}"), with(request.clone(), json!({"model": model})));
            let reply = generate(&gateway, request.clone(), false).await;
            // Some models see no pictures.
            if conversation.has_picture && reply["reason"] == "file_unreadable" {
                continue;
            }
            assert_eq!(reply["status"], "Succeeded", "{case}: {reply}\n{}", fake.last().text());
            let received = fake.last();
            conversation.assert_arrived(&received, &case);
            if (number + index) % 4 == 0 {
                generate(&twin, request, false).await;
                assert_eq!(fake.last().text(), received.text(), "{case} in another process");
            }
        }
    }
    upstreams.iter().for_each(|upstream| upstream.fake.assert_none_refused());
}
