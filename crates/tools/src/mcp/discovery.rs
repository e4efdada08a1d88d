//! Asks an MCP server for its tools, and writes a definition for each.

use std::collections::{BTreeMap, HashSet};

use rmcp::model::Tool;
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;
use toolgate_model::definitions::{Definitions, SecretMap, ToolDefinition, ToolType, fits_name};
use toolgate_model::{Caller, Mask};
use toolgate_wire::json::null_as_default;
use toolgate_wire::{Error, FailureReason, Reason};

use super::{Connection, McpExchange, ToolRequest};
use crate::{CallOutcome, Tools};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Discovery {
    /// The server's Streamable HTTP endpoint. A relative one is asked at the request's callback origin.
    web_url: String,
    #[serde(default, deserialize_with = "null_as_default")]
    headers: SecretMap,
    #[serde(default, deserialize_with = "null_as_default")]
    secret_query: SecretMap,
    #[serde(default, deserialize_with = "null_as_default")]
    public_headers: BTreeMap<String, String>,
    callback_token_header: Option<String>,
    /// Put before each tool's name, as it is: `crm_`.
    prefix: Option<String>,
    /// The tools to take, by their names on the server. The default is all.
    only: Option<Vec<String>>,
    /// Whether to store the tools: all of them, or on an error none.
    #[serde(default, deserialize_with = "null_as_default")]
    pub save: bool,
}

impl Tools {
    /// The server is reached under the same rules as when one of its tools is called.
    pub async fn discover(
        &self,
        caller: &Caller,
        definitions: &Definitions,
        asked: Discovery,
    ) -> Result<Vec<ToolDefinition>, Error> {
        let Discovery { web_url, headers, secret_query, public_headers, callback_token_header, prefix, only, .. } =
            asked;
        let prefix = prefix.unwrap_or_default();
        if !prefix.chars().all(fits_name) {
            return Err(Error::invalid("prefix", "use letters, digits, `_`, `-`, `.` and `:`"));
        }
        let server = ToolDefinition {
            name: "server".into(),
            tool_type: ToolType::Mcp,
            web_url: Some(web_url),
            headers,
            secret_query,
            public_headers,
            callback_token_header,
            ..ToolDefinition::default()
        };
        // Whatever would be refused when it is saved is refused before anything is dialled.
        Definitions::default().put_tool(server.clone())?;

        let own = caller.callback_token.iter().chain(&caller.key_secret).map(ExposeSecret::expose_secret);
        let mask = Mask::new(own.chain(server.secret_values()));
        let request = ToolRequest::to_server(&self.limits, caller, &server, &definitions.origins);
        let request = request.map_err(|failure| unlisted(failure.into(), &mask))?;
        let deadline = Instant::now() + request.timeout;
        let (exchange, _end) = McpExchange::begin(self, request, deadline);
        let tools = Connection::default().tools(&exchange).await;
        let mut tools = tools.map_err(|fault| unlisted(fault.outcome(&exchange.request, false, &mask), &mask))?;

        if let Some(only) = only {
            let offered: HashSet<_> = tools.iter().map(|tool| &*tool.name).collect();
            if let Some(missing) = only.iter().find(|name| !offered.contains(name.as_str())) {
                return Err(Error::invalid("only", format!("the server has no tool named `{missing}`")));
            }
            let only: HashSet<_> = only.iter().map(String::as_str).collect();
            tools.retain(|tool| only.contains(&*tool.name));
        }
        if tools.len() > self.limits.tools {
            let message = format!("The server has more than {} tools. Choose some with `only`.", self.limits.tools);
            return Err(Error::new(Reason::LimitExceeded, message));
        }
        let mut names = HashSet::new();
        let define = |tool| match definition(&server, &prefix, tool, &mask)? {
            tool if names.insert(tool.name.clone()) => Ok(tool),
            tool => Err(Error::invalid("only", format!("two tools would be named `{}`, so choose one", tool.name))),
        };
        tools.into_iter().map(define).collect()
    }
}

fn definition(server: &ToolDefinition, prefix: &str, tool: Tool, mask: &Mask) -> Result<ToolDefinition, Error> {
    // A definition is stored in clear and shown to models.
    if mask.finds(&serde_json::to_vec(&tool).unwrap_or_default()) {
        return Err(Error::new(Reason::ToolFailed, "The MCP server repeats a secret in its list of tools."));
    }
    Ok(ToolDefinition {
        name: format!("{prefix}{}", tool.name.replace(|c| !fits_name(c), "_")),
        description: tool.description.map(Into::into).or(tool.title),
        parameters: Some((&Value::Object((*tool.input_schema).clone())).into()),
        remote_name: Some(tool.name.into()),
        ..server.clone()
    })
}

fn unlisted(outcome: CallOutcome, mask: &Mask) -> Error {
    let CallOutcome { content, failure, .. } = outcome.masked(mask);
    let (reason, cause) = failure.map(|failure| (failure.reason, failure.message)).unwrap_or_default();
    let reason = reason.unwrap_or(FailureReason::McpError.into());
    let said = if content == cause { String::new() } else { format!(" It said: {content}") };
    let kind = if reason == FailureReason::AddressBlocked { Reason::AddressBlocked } else { Reason::ToolFailed };
    Error::new(kind, format!("The MCP server's tools could not be listed ({reason}). {cause}{said}"))
}
