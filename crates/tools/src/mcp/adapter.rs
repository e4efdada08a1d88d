//! rmcp's way out: it hands each message to the exchange that it belongs to.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use futures_util::stream::BoxStream;
use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ErrorCode, GetExtensions, JsonRpcMessage, JsonRpcRequest, JsonRpcResponse,
    ProtocolVersion, ServerJsonRpcMessage, ServerResult,
};
use rmcp::transport::streamable_http_client::{StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse};
use sse_stream::Sse;
use toolgate_model::Variables;
use toolgate_wire::json::{Json, writer};

use super::exchange::{Endpoint, SESSION_ID};
use super::{Fault, McpExchange};

/// The exchange that carries the messages which rmcp makes itself: the handshake, and cancellations.
pub(super) type Bearer = Arc<Mutex<Weak<McpExchange>>>;

type Headers = HashMap<HeaderName, HeaderValue>;
type Error = StreamableHttpError<Undelivered>;

/// The cause stays with the exchange, since it may quote a secret.
#[derive(Debug, thiserror::Error)]
#[error("the message was not delivered")]
pub(super) struct Undelivered;

#[derive(Clone)]
pub(super) struct Adapter {
    bearer: Bearer,
    /// For ending the session, long after the last run that used it.
    without_token: Arc<Endpoint>,
}

impl Adapter {
    pub fn new(bearer: Bearer, opener: &McpExchange) -> Self {
        Self { bearer, without_token: Arc::new(opener.endpoint_without_token()) }
    }
}

impl StreamableHttpClient for Adapter {
    type Error = Undelivered;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let own = match &message {
            JsonRpcMessage::Request(request) => request.request.extensions().get::<Weak<McpExchange>>(),
            _ => None,
        };
        let exchange = own.map_or_else(|| self.bearer.lock().upgrade(), Weak::upgrade);
        let exchange = exchange.ok_or(Error::Client(Undelivered))?;
        let delivered =
            exchange.until_ended(deliver(&exchange, &message, with_session(headers, session.as_deref()))).await;
        delivered.ok_or(Error::Client(Undelivered))
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        let headers = with_session(headers, Some(&session));
        let ended = self.without_token.send(http::Method::DELETE, &headers, Vec::new()).await;
        ended.map(drop).map_err(|_| Error::Client(Undelivered))
    }

    /// Nothing that a server says outside a call is of use here.
    async fn get_stream(
        &self,
        _: Arc<str>,
        _: Option<Arc<str>>,
        _: Option<String>,
        _: Option<String>,
        _: Headers,
    ) -> Result<BoxStream<'static, Result<Sse, sse_stream::Error>>, Error> {
        Err(Error::ServerDoesNotSupportSse)
    }
}

fn with_session(headers: Headers, session: Option<&str>) -> HeaderMap {
    let session = session.and_then(|id| Some((SESSION_ID, HeaderValue::from_str(id).ok()?)));
    headers.into_iter().chain(session).collect()
}

async fn deliver(
    exchange: &McpExchange,
    message: &ClientJsonRpcMessage,
    headers: HeaderMap,
) -> Result<StreamableHttpPostResponse, Fault> {
    let mut body = serde_json::to_vec(message)?;
    let JsonRpcMessage::Request(JsonRpcRequest { id, request, .. }) = message else {
        return exchange.post(&headers, body).await.map(|_| StreamableHttpPostResponse::Accepted);
    };
    if matches!(request, ClientRequest::CallToolRequest(_)) {
        body = with_arguments(&body, exchange.place())?;
    }
    let answer = exchange.ask(id, headers, body).await;
    if matches!(request, ClientRequest::DiscoverRequest(_)) && is_from_older_server(&answer) {
        let unknown = ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "server/discover", None);
        return Ok(StreamableHttpPostResponse::Json(JsonRpcMessage::error(unknown, Some(id.clone())), None));
    }
    answer.map(|(message, session)| StreamableHttpPostResponse::Json(message, session))
}

/// Older servers turn `server/discover` down in many ways. rmcp goes on to `initialize` only after one of them.
fn is_from_older_server(answer: &Result<(ServerJsonRpcMessage, Option<String>), Fault>) -> bool {
    match answer {
        Ok((JsonRpcMessage::Response(JsonRpcResponse { result: ServerResult::DiscoverResult(found), .. }), _)) => {
            !found.supported_versions.contains(&ProtocolVersion::V_2026_07_28)
        }
        Ok(_) | Err(Fault::Unreadable(_)) => true,
        Err(Fault::Status(status, _)) => !status.is_redirection() && !matches!(status.as_u16(), 401 | 429 | 502..),
        Err(_) => false,
    }
}

/// Puts back the arguments as the model wrote them: in rmcp's copy, a long number has lost digits.
fn with_arguments(message: &[u8], arguments: &[u8]) -> serde_json::Result<Vec<u8>> {
    let write = |fields: &Variables, out: &mut writer::Object<'_>| {
        fields.iter().for_each(|(name, value)| _ = out.entry(name, value));
    };
    let mut message: Variables = serde_json::from_slice(message)?;
    if let Some(raw) = message.get_mut("params") {
        let mut params: Variables = raw.parse()?;
        params.insert("arguments".into(), serde_json::from_slice(arguments)?);
        *raw = Json::object(|out| write(&params, out));
    }
    let mut body = Vec::new();
    writer::object(&mut body, |out| write(&message, out));
    Ok(body)
}
