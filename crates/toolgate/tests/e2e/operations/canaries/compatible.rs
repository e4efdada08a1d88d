//! The routes for OpenAI's and Anthropic's clients.

use super::*;

pub(super) const ROUTES: [&str; 3] = ["/v1/chat/completions", "/v1/responses", "/v1/messages"];

pub(super) fn request(trial: &Trial, route: &str, model: &str, stream: bool) -> Request {
    let turns = if route == "/v1/responses" { "input" } else { "messages" };
    let body = json!({"model": model, turns: [{"role": "user", "content": "Hello"}], "stream": stream});
    trial.as_app(trial.node.post(route, body)).header("x-shuttle-tools", "stock")
}

pub(super) async fn use_routes(trial: &Trial) {
    for route in ROUTES {
        let run = |stream| request(trial, route, "lab/small", stream);
        trial.send(run(false).no_key().header("x-api-key", "canary-wrong-key"), 401).await;
        trial.send(run(true).key(&trial.broke), 429).await;
        trial.send(run(true).header("x-shuttle-callback-url", with_password(&trial.host)), 400).await;
        for status in [200, 403] {
            trial.stock_echoes(move |answer| answer.status(status));
            for (model, stream) in [("lab/small", status == 200), ("flow/restock", status != 200)] {
                assert_masked(&trial.send(request(trial, route, model, stream), 200).await);
            }
        }
        trial.with_failing_provider(run).await;
    }
}

/// Each with its path at the provider.
pub(super) fn errands(trial: &Trial) -> [(&'static str, Request); 2] {
    let count = json!({"model": "claude-sonnet-5", "messages": [{"role": "user", "content": "Hello"}]});
    let embed = json!({"model": "openai/small", "input": "Hello"});
    [("/embeddings", embed), ("/messages/count_tokens", count)]
        .map(|(path, body)| (path, trial.as_app(trial.node.post(&format!("/v1{path}"), body))))
}

pub(super) async fn embed_and_count(trial: &Trial) {
    for (path, errand) in errands(trial) {
        for status in [400, 401, 503, 200] {
            trial.host.on_with(path, move |sent| {
                Answer::json(json!({"error": {"message": echo(sent)}})).status(status).header("retry-after-ms", "1")
            });
            assert_masked(&trial.send(errand.clone(), None).await);
        }
        trial.host.on_with(path, |sent| Answer::json(json!({"data": echo(sent)})));
        trial.send(errand, 502).await;
    }
}
