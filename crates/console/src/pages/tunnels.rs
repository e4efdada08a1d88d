//! The tunnels whose listeners are connected.

use askama::Template;
use axum::Extension;
use toolgate_egress::Origin;
use toolgate_store::OpenTunnel;

use crate::context::{Asked, PageResult, RequestContext, page};

#[derive(Template)]
#[template(path = "tunnels.html")]
struct TunnelsPage<'a> {
    context: &'a RequestContext,
    tunnels: Vec<OpenTunnel>,
}

impl TunnelsPage<'_> {
    fn is_registered(&self, name: &str) -> bool {
        let origins = &self.context.definitions().origins;
        Origin::tunnel(name).is_ok_and(|origin| origins.live().any(|entry| entry.pattern.matches(&origin)))
    }
}

pub async fn list(Extension((context, _)): Asked) -> PageResult {
    Ok(page(&TunnelsPage { context: &context, tunnels: context.store().tunnels().await? }, None))
}
