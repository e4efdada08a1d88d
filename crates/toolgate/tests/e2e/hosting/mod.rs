//! The loop that the gateway runs.

mod agents;
mod calls;
mod definitions;
mod flows;
mod limits;
mod long_results;
mod many_tools;
mod requests;
mod secrets;
mod trust;
mod urls;
mod who_answers;

use serde_json::{Value, json};
use toolgate_testkit::{Answer, FakeProvider, Gateway, GatewayBuilder, Host, Reply, Request, ToolServer};

use crate::support::*;

const TOKEN: &str = "token-of-the-caller-41";

/// A gateway with a scripted model, a registered app, and a flow `main` whose tool is `search`.
struct Shop {
    gateway: Gateway,
    model: FakeProvider,
    app: ToolServer,
}

impl Shop {
    async fn open() -> Self {
        Self::open_with(gateway().dev()).await
    }

    async fn open_with(builder: GatewayBuilder) -> Self {
        let (model, app) = (FakeProvider::start(Host::Anthropic).await, ToolServer::start().await);
        app.on("/search", Answer::text("three results"));
        let shop = Self { gateway: builder.provider(&model).start().await, model, app };
        shop.register(&[shop.app.origin()]).await;
        shop.tool(json!({})).await;
        shop.flow("main", json!({})).await;
        shop
    }

    async fn register(&self, origins: &[String]) {
        self.gateway.put("/api/v1/settings/callback-origins", json!({"origins": origins})).await.ok();
    }

    /// Replaces `search`.
    async fn tool(&self, more: Value) {
        let definition = with(with(tool("search", "q"), json!({"webUrl": "/search"})), more);
        self.gateway.put("/api/v1/tools/search", definition).await.ok();
    }

    /// Saves a flow of one template, and returns its version.
    async fn flow(&self, name: &str, more: Value) -> Value {
        let template = with(
            json!({"name": "main", "model": self.model.model(), "template": "Find it.", "tools": ["search"]}),
            more,
        );
        self.gateway.put(&format!("/api/v1/flows/{name}"), json!({"templates": [template]})).await.ok()["version"]
            .take()
    }

    fn run_without_origin(&self, body: Value) -> Request {
        self.gateway.post("/api/v1/flows/main/runs", body)
    }

    fn run(&self, body: Value) -> Request {
        self.as_app(self.run_without_origin(body))
    }

    fn as_app(&self, request: Request) -> Request {
        request.header("x-shuttle-callback-url", self.app.origin()).header("x-shuttle-callback-token", TOKEN)
    }

    /// Runs the flow with a model that calls `search` once with these arguments, then answers.
    async fn call(&self, arguments: impl ToString, body: Value) -> Value {
        self.model.push(Reply::call("search", arguments));
        self.run(body).await.ok()
    }
}

fn search(q: &str) -> Reply {
    Reply::call("search", json!({"q": q}))
}

/// Why the run's first call failed.
fn failure_of(run: &Value) -> &Value {
    &run["toolCalls"][0]["failure"]["reason"]
}
