//! The fakes accept what the real hosts were recorded accepting. No exchange is left out.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;
use toolgate_testkit::{Dialect, FakeProvider, Host};

const FILES: [(&str, Dialect); 7] = [
    ("anthropic", Dialect::Anthropic),
    ("openai-chat", Dialect::OpenAiChat),
    ("openai-responses", Dialect::OpenAiResponses),
    ("gemini", Dialect::Gemini),
    ("bedrock", Dialect::Bedrock),
    ("mistral", Dialect::OpenAiChat),
    ("cohere", Dialect::Cohere),
];

/// A host with no fake of its own is held to the rules that all hosts of its dialect share.
fn host(address: &str, dialect: Dialect) -> Host {
    let is = |name| address.contains(name);
    match dialect {
        Dialect::Anthropic => Host::Anthropic,
        Dialect::Bedrock => Host::Bedrock,
        Dialect::Cohere => Host::Cohere,
        Dialect::Gemini if is("aiplatform") => Host::VertexGemini,
        Dialect::Gemini => Host::Gemini,
        _ if is("api.openai.com") => Host::OpenAiResponses,
        _ if is("azure") => Host::Azure,
        _ if is("mistral") => Host::Mistral,
        _ if is("deepseek") => Host::DeepSeek,
        _ if is("groq") => Host::Groq,
        _ if is("x.ai") => Host::Xai,
        _ if is("openrouter") => Host::OpenRouter,
        _ if is("ollama") => Host::Ollama,
        Dialect::OpenAiChat => Host::Compatible,
        Dialect::OpenAiResponses => Host::Vllm,
    }
}

#[tokio::test]
async fn every_accepted_request_is_accepted() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/recordings");
    if !folder.is_dir() {
        return eprintln!("skipped: there are no recordings in {}", folder.display());
    }
    let mut fakes = HashMap::new();
    for host in Host::ALL {
        fakes.entry(host).or_insert(FakeProvider::start(host).await).as_recorded();
    }

    let (mut accepted, mut wrong) = (0, Vec::new());
    for (file, dialect) in FILES {
        for line in std::fs::read_to_string(folder.join(format!("{file}.jsonl"))).unwrap().lines() {
            let exchange: Value = serde_json::from_str(line).unwrap();
            if exchange["status"] != 200 {
                continue;
            }
            let field = |name: &str| exchange[name].as_str().unwrap();
            let mut segments = field("path").rsplit('/');
            let model = match dialect {
                Dialect::Bedrock => segments.nth(1),
                _ => segments.next().and_then(|last| last.split(':').next()),
            };
            let fake = &fakes[&host(field("host"), dialect)];
            let reply =
                crate::request(fake, dialect, model.unwrap(), exchange["stream"] == true, &exchange["request"]).await;
            match reply.status {
                200 => accepted += 1,
                _ => wrong.push(format!("{} on {:?}: {}", field("id"), fake.host(), reply.text)),
            }
        }
    }
    eprintln!("{accepted} requests accepted");
    assert!(wrong.is_empty() && accepted > 0, "{}", wrong.join("\n"));
}
