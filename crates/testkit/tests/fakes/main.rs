//! The fakes, tested over HTTP as their users meet them.

mod conversation;
mod faults;
mod processes;
mod recordings;
mod refusals;
mod replies;
mod signatures;

use serde_json::Value;
use toolgate_testkit::{Dialect, FakeProvider, Host, Request};

/// A request to the right path with the right headers, for any host.
fn request(fake: &FakeProvider, dialect: Dialect, model: &str, stream: bool, body: &Value) -> Request {
    let pick = |whole, streamed| if stream { streamed } else { whole };
    let generate = pick("generateContent", "streamGenerateContent?alt=sse");
    let path = match (dialect, fake.host()) {
        (Dialect::Anthropic, Host::VertexClaude) => {
            format!("/models/{model}:{}", pick("rawPredict", "streamRawPredict"))
        }
        (Dialect::OpenAiResponses, Host::Perplexity) => "/agent".to_owned(),
        (Dialect::Anthropic, _) => "/messages".to_owned(),
        (Dialect::OpenAiChat, _) => "/chat/completions".to_owned(),
        (Dialect::OpenAiResponses, _) => "/responses".to_owned(),
        (Dialect::Gemini, _) => format!("/models/{model}:{generate}"),
        (Dialect::Bedrock, _) => format!("/model/{model}/{}", pick("converse", "converse-stream")),
        (Dialect::Cohere, _) => "/chat".to_owned(),
    };
    let request = Request::new("POST", &(fake.base_url() + &path)).json(body);
    match fake.host() {
        Host::Gemini => request.header("x-goog-api-key", "key"),
        _ => request.key("key").header("anthropic-version", "2023-06-01"),
    }
}
