//! Builds the HTTP request for a call.

use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use percent_encoding::{CONTROLS, utf8_percent_encode};
use secrecy::ExposeSecret;
use toolgate_egress::TunnelCall;
use toolgate_model::definitions::{Method, Origins, Target, ToolDefinition};
use toolgate_model::{CallRecord, Caller, Limits, OriginSource, Variables};
use toolgate_wire::{Failure, OpenEnum, WarningReason, Warnings};

use crate::arguments::{Arguments, invalid};
use crate::fill::{self, Filled, fill};
use crate::placeholders::Sources;
use crate::styles::pair;
use crate::{CallContext, body, timeout};

const DEFAULT_TOKEN_HEADER: &str = "x-tool-token";
const RUN_ID: &str = "x-shuttle-run-id";
const CALL_ID: &str = "x-shuttle-tool-call-id";
const TRACEPARENT: &str = "traceparent";
pub(crate) const PER_CALL_HEADERS: [&str; 3] = [RUN_ID, CALL_ID, TRACEPARENT];

/// It holds secrets, so it has no `Debug`.
#[derive(Clone)]
pub(crate) struct ToolRequest {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    /// The one of them that holds the callback token.
    pub token_header: Option<HeaderName>,
    /// For an `mcp` tool, its arguments as a JSON object.
    pub body: Bytes,
    pub accepted_statuses: Vec<u16>,
    pub timeout: Duration,
    /// The URL without its secrets.
    pub target_url: String,
    /// The tool's `publicHeaders`, filled.
    pub public_headers: Vec<(String, String)>,
    pub wants_token: bool,
    /// The origin is the one that the caller named, and not one that an admin stored.
    pub is_caller_supplied: bool,
    pub tunnel: Option<TunnelCall>,
}

impl ToolRequest {
    pub(crate) fn new(
        limits: &Limits,
        context: &CallContext,
        tool: &ToolDefinition,
        arguments: &Arguments,
        record: &mut CallRecord,
        warnings: &mut Warnings,
    ) -> Result<Self, Failure> {
        let options = &context.options;
        let callback = context.caller.callback_origin.as_ref();
        let target = Target::resolve(tool, options.environment.as_deref(), callback, &context.definitions.origins)
            .inspect_err(|refusal| {
                warnings.add(
                    OpenEnum::parse(refusal.code_and_reason().1.into()),
                    format!("The tool `{}` was not called. {refusal}", tool.name),
                );
            })?;
        if target.lacks_callback {
            let message =
                format!("The request sent no X-Shuttle-Callback-Url, so `{}` went to {}.", tool.name, target.origin);
            warnings.add(WarningReason::CallbackOriginMissing, message);
        }

        let call_id = record.id.decode();
        let run = [Some(&*context.run_id), options.customer_id.as_deref(), Some(&*call_id)];
        let mut filled = fill(tool, &target, Sources { run, variables: &options.variables, arguments })?;
        for name in &filled.ignored {
            let message = format!(
                "The model's argument `{name}` to `{}` was left out: that value is not its to give.",
                tool.name
            );
            warnings.add(WarningReason::ArgumentIgnored, message);
        }
        let (format, _) = fill::format(tool);
        let body = filled.body.take().map(|body| body::encode(tool, format, &body)).transpose()?;

        let mut request = Self::to(limits, &context.caller, tool, &target, filled)?;
        // The id is the provider's text, and may hold anything.
        let call_id = utf8_percent_encode(&call_id, CONTROLS).to_string();
        let traceparent = context.caller.trace.header(&context.run_id, record);
        set_headers(
            &mut request.headers,
            [(RUN_ID, &*context.run_id), (CALL_ID, &call_id), (TRACEPARENT, &traceparent)],
        );
        if let Some((bytes, content_type)) = body {
            request.body = bytes.into();
            content_type.into_iter().for_each(|value| _ = request.headers.insert(CONTENT_TYPE, value));
            request.headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        }

        record.target_url = Some(request.target_url.clone());
        record.origin_source = Some(target.source);
        record.withheld_headers = target.withheld();
        Ok(request)
    }

    /// A request to a tool's endpoint that is part of no run.
    pub(crate) fn to_server(
        limits: &Limits,
        caller: &Caller,
        tool: &ToolDefinition,
        origins: &Origins,
    ) -> Result<Self, Failure> {
        let target = Target::resolve(tool, None, caller.callback_origin.as_ref(), origins)?;
        let sources = Sources { run: [None; 3], variables: &Variables::new(), arguments: &Arguments::default() };
        Self::to(limits, caller, tool, &target, fill(tool, &target, sources)?)
    }

    /// Adds the secrets that the target may have. The token replaces a stored header of its name.
    fn to(
        limits: &Limits,
        caller: &Caller,
        tool: &ToolDefinition,
        target: &Target<'_>,
        Filled { path, mut query, headers: public, .. }: Filled,
    ) -> Result<Self, Failure> {
        let path = path.as_str();
        let target_url = url(target, path, &query);
        let secrets = target.secret_query.iter().filter(|_| target.gets_secret_query);
        query.extend(secrets.map(|(name, secret)| pair(name, secret.expose().unwrap_or_default())));
        let uri = url(target, path, &query).parse();
        let uri = uri.map_err(|cause| invalid(format!("they do not fit in a URL ({cause})")))?;

        let filled = public.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let stored = target.headers.iter().filter(|_| target.gets_headers);
        let stored = stored.filter_map(|(name, secret)| Some((name.as_str(), secret.expose()?)));
        let token_header = tool.callback_token_header.as_deref().unwrap_or(DEFAULT_TOKEN_HEADER);
        let token = caller.callback_token.as_ref().filter(|_| target.gets_token);
        let token = token.map(|token| with_scheme(tool.callback_token_scheme.as_deref(), token.expose_secret()));
        let token = token.as_deref().map(|token| (token_header, token));
        let mut headers = HeaderMap::new();
        set_headers(&mut headers, filled.chain(stored).chain(token));

        let token_header = token.and_then(|(name, _)| name.try_into().ok());
        let timeout = timeout(limits, tool);
        let tunnel_call = || TunnelCall { key_id: caller.key.id.clone(), tool: tool.name.clone(), timeout };
        Ok(Self {
            method: tool.method,
            uri,
            headers,
            token_header,
            body: Bytes::new(),
            accepted_statuses: tool.accept_statuses.clone(),
            timeout,
            target_url,
            wants_token: target.gets_token,
            is_caller_supplied: target.source == OriginSource::CallerSupplied,
            tunnel: target.origin.is_tunnel().then(tunnel_call),
            public_headers: public,
        })
    }
}

/// A caller may have put the scheme in its token already.
fn with_scheme(scheme: Option<&str>, token: &str) -> String {
    let is_missing = |scheme: &&str| !token.split_once(' ').is_some_and(|(own, _)| own.eq_ignore_ascii_case(scheme));
    scheme.filter(is_missing).map_or_else(|| token.to_owned(), |scheme| format!("{scheme} {token}"))
}

fn url(target: &Target<'_>, path: &str, query: &[String]) -> String {
    format!("{}{path}{}{}", target.origin, if query.is_empty() { "" } else { "?" }, query.join("&"))
}

/// Of two with one name, in any letter case, the later wins.
fn set_headers<'a>(headers: &mut HeaderMap, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) {
    for (name, value) in pairs {
        // Stored headers were checked when they were saved, and the token came in a header.
        if let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::from_str(value)) {
            value.set_sensitive(true);
            headers.insert(name, value);
        }
    }
}
