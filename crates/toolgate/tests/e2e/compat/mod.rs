//! The routes for OpenAI's and Anthropic's clients.

mod client;
mod fields;
mod loops;
mod operations;
mod recordings;
mod state;
mod transport;

use serde_json::json;
use toolgate_testkit::{Answer, FakeProvider, Gateway, GatewayBuilder, Host, Reply, ToolServer};

use crate::support::*;

/// A gateway with a scripted model, and a stored tool `search`.
struct Stage {
    gateway: Gateway,
    model: FakeProvider,
    app: ToolServer,
}

impl Stage {
    async fn new(host: Host, builder: GatewayBuilder) -> Self {
        let (model, app) = (FakeProvider::start(host).await, ToolServer::start().await);
        let gateway = builder.provider(&model).dev().start().await;
        app.on("/search", Answer::text("three results"));
        gateway.put("/api/v1/tools/search", json!({"name": "search", "webUrl": app.url("/search")})).await.ok();
        Self { gateway, model, app }
    }

    async fn claude() -> Self {
        Self::new(Host::Anthropic, gateway()).await
    }
}

fn search() -> Reply {
    Reply::call("search", json!({}))
}
