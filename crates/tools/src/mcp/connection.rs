//! One client of one server, which shakes hands on its first use.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    ClientCapabilities, ClientConfig, ClientRequest, GetExtensions, Implementation, ListToolsRequest,
    PaginatedRequestParams, ProtocolVersion, ServerResult, Tool,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, PeerRequestOptions, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceError};
use tokio::sync::OnceCell;
use tokio::time::timeout;
use toolgate_egress::BodyError;

use super::adapter::{Adapter, Bearer};
use super::{Fault, McpExchange};

const MAX_PAGES: usize = 100;
const MAX_CALLS_AT_ONCE: usize = 4096;
/// How long a server has to take the news that a call was given up.
const CANCEL_TIMEOUT: Duration = Duration::from_millis(250);

type Client = RunningService<RoleClient, ClientConfig>;

#[derive(Default)]
pub(super) struct Connection {
    client: OnceCell<Client>,
    bearer: Bearer,
    schemas_learnt: OnceCell<()>,
}

impl Connection {
    pub async fn request(
        &self,
        exchange: &Arc<McpExchange>,
        mut request: ClientRequest,
    ) -> Result<ServerResult, Fault> {
        let client = self.client(exchange).await?;
        let failed = |error| match error {
            ServiceError::McpError(error) => Fault::Refused(error),
            other => exchange.fault_or(other),
        };
        request.extensions_mut().insert(Arc::downgrade(exchange));
        let sent = exchange.in_time(client.send_cancellable_request(request, PeerRequestOptions::no_options()));
        let mut pending = sent.await?.map_err(failed)?;
        match exchange.in_time(&mut pending.rx).await {
            Ok(answer) => answer.unwrap_or(Err(ServiceError::TransportClosed)).map_err(failed),
            Err(late) => {
                *self.bearer.lock() = Arc::downgrade(exchange);
                _ = timeout(CANCEL_TIMEOUT, pending.cancel(None)).await;
                Err(late)
            }
        }
    }

    /// All the server's tools, each once. A server that repeats a cursor has nothing more to say.
    pub async fn tools(&self, exchange: &Arc<McpExchange>) -> Result<Vec<Tool>, Fault> {
        let (mut tools, mut names, mut cursors) = (Vec::new(), HashSet::new(), HashSet::new());
        let (mut cursor, mut bytes) = (None, 0);
        for _ in 0..MAX_PAGES {
            let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let ServerResult::ListToolsResult(page) = self.request(exchange, request.into()).await? else {
                return Err(Fault::Unreadable("its list of tools is malformed".into()));
            };
            bytes += exchange.take_report().result.map_or(0, |page| page.as_str().len());
            if bytes > exchange.max_bytes {
                return Err(BodyError::TooLarge { limit: exchange.max_bytes }.into());
            }
            tools.extend(page.tools.into_iter().filter(|tool| names.insert(tool.name.clone())));
            cursor = page.next_cursor.filter(|next| !next.is_empty() && cursors.insert(next.clone()));
            if cursor.is_none() {
                return Ok(tools);
            }
        }
        Err(Fault::Unreadable(format!("its list of tools does not end within {MAX_PAGES} pages")))
    }

    /// rmcp repeats arguments in `Mcp-Param-*` headers only for tools that it has seen listed.
    pub async fn learn_schemas(&self, exchange: &Arc<McpExchange>) -> Result<(), Fault> {
        if self.client(exchange).await?.peer_info().is_some_and(|server| server.protocol_version.has_initialize()) {
            return Ok(());
        }
        let learn = async || self.tools(exchange).await.map(drop);
        exchange.in_time(self.schemas_learnt.get_or_try_init(learn)).await?.copied()
    }

    async fn client(&self, exchange: &Arc<McpExchange>) -> Result<&Client, Fault> {
        exchange.in_time(self.client.get_or_try_init(|| self.open(exchange))).await?
    }

    async fn open(&self, exchange: &Arc<McpExchange>) -> Result<Client, Fault> {
        *self.bearer.lock() = Arc::downgrade(exchange);
        // The URL may hold secrets, so rmcp is not told it.
        let mut config = StreamableHttpClientTransportConfig::default();
        config.max_concurrent_requests = MAX_CALLS_AT_ONCE;
        config.reinit_on_expired_session = false;
        let transport = StreamableHttpClientTransport::with_client(Adapter::new(self.bearer.clone(), exchange), config);
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        let name = Implementation::new("toolgate", env!("CARGO_PKG_VERSION"));
        let client = ClientConfig::new(ClientCapabilities::default(), name).serve_with_lifecycle(transport, lifecycle);
        client.await.map_err(|error| exchange.fault_or(error))
    }
}
