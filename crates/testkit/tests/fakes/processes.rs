//! The gateway driver, over a script that stands in for the binary; and the `fake-provider` command.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use toolgate_testkit::{ADMIN_KEY, Answer, FakeProvider, Gateway, Host, Request, ToolServer};

const STAND_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fakes/stand-in.sh");

#[tokio::test]
async fn a_gateway_is_configured_started_and_restarted() {
    let (fake, server) = (FakeProvider::start(Host::Anthropic).await, ToolServer::start().await);
    server.on("*", Answer::json(json!({})));
    let builder = Gateway::builder(STAND_IN).provider(&fake).provider_as("lab", &fake).dev();
    let mut gateway = builder.env("PORT", server.port().to_string()).start().await;

    let config: toml::Table = std::fs::read_to_string(gateway.dir().join("toolgate.toml")).unwrap().parse().unwrap();
    assert_eq!(config["providers"]["anthropic"]["base_url"].as_str(), Some(&*fake.base_url()));
    assert_eq!(config["providers"]["lab"]["dialect"].as_str(), Some("anthropic"));
    assert!(gateway.stdout().ends_with(&format!("--dev key={} home=\n", fake.key())), "{}", gateway.stdout());
    assert_eq!(gateway.files_containing(&fake.key()), [gateway.dir().join("stdout.log")]);
    gateway.post("/x", json!({"a": 1})).await.ok();
    assert_eq!(server.last().header("authorization"), Some(&*format!("Bearer {ADMIN_KEY}")));

    let first = gateway.pid();
    gateway.restart().await;
    assert_ne!(gateway.pid(), first);
    assert!(!gateway.terminate().await.success());
    let failure = gateway.restart_with(|settings| settings.without_env("PORT")).await.unwrap_err();
    assert!(failure.log.contains("no port"), "{failure}");
}

#[tokio::test]
#[should_panic(expected = "the preset groq needs a loopback base_url")]
async fn a_preset_is_never_left_at_its_real_address() {
    Gateway::builder(STAND_IN).env("GROQ_API_KEY", "key").start().await;
}

#[tokio::test]
async fn the_command_serves_until_its_input_closes() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fake-provider"));
    let mut child = command.args(["anthropic", "openai"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let urls: Value = serde_json::from_str(&line).unwrap();
    let request = Request::new("POST", &format!("{}/responses", urls["openai"].as_str().unwrap())).key("key");
    let reply = request.json(&json!({"model": "gpt-5.5", "input": "Hello"})).await;
    drop(child.stdin.take());
    assert!(child.wait().unwrap().success());
    assert_eq!(reply.ok()["output"][0]["content"][0]["text"], "You said: Hello");
}
