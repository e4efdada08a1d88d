//! Carries out one call to a stored tool. It knows nothing of the loop that the call is part of.
//!
//! Planning is pure, and settles where a call goes before it is written down. A call that fails is a result for the
//! model, never an error of the run.

mod allowance;
mod arguments;
mod body;
pub mod compression;
pub mod encoding;
mod external;
mod fill;
mod mcp;
mod outcome;
mod placeholders;
mod request;
pub mod response;
mod styles;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use toolgate_egress::{Transport, Tunnels};
use toolgate_model::definitions::{Definitions, Method, ToolDefinition, ToolType};
use toolgate_model::{CallRecord, Caller, Limits, Mask, RunOptions};
use toolgate_wire::{Failure, Warnings};

pub use self::allowance::FileAllowance;
pub use self::arguments::Arguments;
pub use self::mcp::Discovery;
pub use self::outcome::CallOutcome;
use self::request::ToolRequest;

/// What all calls share.
pub struct Tools {
    direct: Arc<dyn Transport>,
    tunnels: Arc<dyn Tunnels>,
    limits: Limits,
    mcp: mcp::Connections,
}

/// What a call needs to know of its run. It holds secrets, so it has no `Debug`.
pub struct CallContext {
    pub run_id: String,
    pub caller: Caller,
    pub options: RunOptions,
    pub definitions: Arc<Definitions>,
    /// Hides every secret that the run could have sent anywhere.
    pub mask: Mask,
    pub files: FileAllowance,
    /// When the run's time is over.
    pub deadline: Instant,
    /// Once this is cancelled, a call under way still finishes, but is not retried.
    pub cancel: CancellationToken,
}

/// A call whose arguments and target have been checked.
pub struct PlannedCall(Plan);

enum Plan {
    External(ToolRequest),
    Mcp(mcp::McpCall),
}

impl PlannedCall {
    /// Whether it only reads, so that placing it twice does no harm.
    pub fn is_repeatable(&self) -> bool {
        matches!(&self.0, Plan::External(request) if request.method == Method::Get)
    }

    /// Whether it goes to the caller's own origin, which expects the callback token.
    pub fn wants_token(&self) -> bool {
        self.request().wants_token
    }

    /// Differs between calls that would do different things. Secrets and per-call headers play no part.
    pub fn digest(&self) -> String {
        let remote_name = if let Plan::Mcp(call) = &self.0 { call.remote_name.as_str() } else { "" };
        let ToolRequest { method, target_url, public_headers, body, .. } = self.request();
        let mut hash = ring::digest::Context::new(&ring::digest::SHA256);
        hash.update(format!("{} {target_url} {remote_name} {public_headers:?}\n", method.http()).as_bytes());
        hash.update(body);
        hex::encode(hash.finish())
    }

    fn request(&self) -> &ToolRequest {
        match &self.0 {
            Plan::External(request) => request,
            Plan::Mcp(call) => &call.request,
        }
    }
}

impl Tools {
    pub fn new(direct: Arc<dyn Transport>, tunnels: Arc<dyn Tunnels>, limits: Limits) -> Self {
        Self { direct, tunnels, limits, mcp: mcp::Connections::default() }
    }

    fn transport(&self, request: &ToolRequest) -> Arc<dyn Transport> {
        request.tunnel.clone().map_or_else(|| self.direct.clone(), |call| self.tunnels.clone().transport(call))
    }

    /// Builds the request for an `external` or `mcp` tool, and notes in `record` where it will go.
    pub fn plan(
        &self,
        context: &CallContext,
        tool: &ToolDefinition,
        arguments: &Arguments,
        record: &mut CallRecord,
        warnings: &mut Warnings,
    ) -> Result<PlannedCall, Failure> {
        let request = ToolRequest::new(&self.limits, context, tool, arguments, record, warnings)?;
        let call = PlannedCall(match tool.tool_type {
            ToolType::Mcp => Plan::Mcp(mcp::McpCall::new(tool, request)),
            _ => Plan::External(request),
        });
        record.read_only = call.is_repeatable();
        Ok(call)
    }

    pub async fn place(&self, context: &CallContext, call: PlannedCall) -> CallOutcome {
        match call.0 {
            Plan::External(request) => external::call(self, context, &request).await,
            // Boxed, so that its large state does not weigh on every other call.
            Plan::Mcp(call) => context.files.admit(Box::pin(call.place(self, context)).await),
        }
    }
}

/// How long a call to an endpoint may take.
fn timeout(limits: &Limits, tool: &ToolDefinition) -> Duration {
    Duration::from_millis(tool.timeout_ms.map_or(limits.tool_timeout_ms, u64::from))
}
