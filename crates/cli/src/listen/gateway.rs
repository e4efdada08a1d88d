//! The listener's requests to the gateway. Each of them may safely be sent twice.

use std::time::Duration;

use http::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use toolgate_egress::{Origin, Trusted, TrustedOptions};
use toolgate_server::tunnels::POLL_FOR;
use toolgate_server::tunnels::protocol::{Heartbeat, Part, Poll, Status, Work};

use crate::Fatal;
use crate::client::Client;

/// Longer than a dead listener's lease, which the first heartbeat may have to wait out.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Nothing that is only a courtesy may keep the user waiting after Ctrl-C.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(2);
pub const POLL_TIMEOUT: Duration = POLL_FOR.saturating_add(TIMEOUT);

pub struct Gateway {
    pub listener: i64,
    client: Client,
    connections: Trusted,
    path: String,
}

impl Gateway {
    pub fn new(client: Client, options: TrustedOptions, tunnel: &Origin) -> Self {
        let path = format!("/tunnels/{}", tunnel.authority());
        Self { listener: rand::random(), client, connections: Trusted::new(options), path }
    }

    pub async fn heartbeat(&self, target: &Origin) -> Result<Status, Fatal> {
        self.ask(Method::PUT, "", &Heartbeat { listener: self.listener, target: target.to_string() }, TIMEOUT).await
    }

    pub async fn poll(&self, poll: &Poll) -> Result<Work, Fatal> {
        self.ask(Method::POST, "/polls", poll, if poll.closing { CLOSING_TIMEOUT } else { POLL_TIMEOUT }).await
    }

    pub async fn respond(&self, part: &Part) -> Result<Work, Fatal> {
        // A small part that hangs has met a dead connection. A large one may be on a slow line.
        let limit = TIMEOUT + Duration::from_secs((part.body.0.len() >> 14) as u64);
        self.ask(Method::POST, "/parts", part, limit).await
    }

    /// If this fails, the name is free a few seconds later.
    pub async fn release(&self) {
        _ = self.ask::<Value>(Method::DELETE, &format!("?listener={}", self.listener), &(), CLOSING_TIMEOUT).await;
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        rest: &str,
        body: &impl Serialize,
        limit: Duration,
    ) -> Result<T, Fatal> {
        let body = if method == Method::DELETE { Vec::new() } else { serde_json::to_vec(body)? };
        let path = format!("{}{rest}", self.path);
        let answer = self.client.call_over(&self.connections, method, &path, body);
        tokio::time::timeout(limit, answer).await.map_err(|_| format!("the gateway did not answer within {limit:?}"))?
    }
}
