//! The HTTP exchanges made for one call, under that call's headers and limits.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri};
use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, ClientResult, ErrorCode, JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use serde::Deserialize;
use serde_json::Value;
use sse_stream::SseStream;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};
use toolgate_egress::{Body, BodyError, SendError, Transport};
use toolgate_wire::json::Json;

use super::{Fault, PER_CALL_HEADERS, ToolRequest};
use crate::Tools;

pub(super) const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const MAX_ERROR_BYTES: usize = 64 << 10;
const MIN_RESUME_PAUSE: Duration = Duration::from_millis(100);

/// It holds secrets, so it has no `Debug`.
pub(super) struct Endpoint {
    transport: Arc<dyn Transport>,
    uri: Uri,
    headers: HeaderMap,
}

impl Endpoint {
    pub async fn send(&self, method: Method, protocol: &HeaderMap, body: Vec<u8>) -> Result<Response<Body>, SendError> {
        let mut request = Request::new(body.into());
        (*request.method_mut(), *request.uri_mut()) = (method, self.uri.clone());
        let headers = request.headers_mut();
        headers.clone_from(&self.headers);
        headers.extend(protocol.clone());
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        self.transport.deliver(request).await
    }
}

pub(super) struct McpExchange {
    endpoint: Endpoint,
    pub request: ToolRequest,
    deadline: Instant,
    /// Room for the text and for files, in base64.
    pub max_bytes: usize,
    ended: CancellationToken,
    report: Mutex<Report>,
}

/// What rmcp's own results do not tell.
#[derive(Default)]
pub(super) struct Report {
    /// The call itself was sent, and not only the handshake.
    pub placed: bool,
    pub status: Option<StatusCode>,
    /// The last result, as the server wrote it.
    pub result: Option<Json>,
    fault: Option<Fault>,
}

/// Any message from a server.
#[derive(Deserialize)]
struct Message {
    id: Option<RequestId>,
    method: Option<String>,
    result: Option<Json>,
    error: Option<ErrorData>,
}

/// Where a stream that broke off can be taken up again.
#[derive(Default)]
struct ResumePoint {
    event: Option<HeaderValue>,
    pause: Duration,
}

impl McpExchange {
    /// When the guard is dropped, whatever is still under way for the exchange stops and lets go of it.
    pub fn begin(tools: &Tools, mut request: ToolRequest, deadline: Instant) -> (Arc<Self>, DropGuard) {
        let (uri, headers) = (request.uri.clone(), std::mem::take(&mut request.headers));
        let endpoint = Endpoint { transport: tools.transport(&request), uri, headers };
        let max_bytes = tools.limits.tool_response_bytes.saturating_add(tools.limits.file_bytes / 3 * 4);
        let ended = CancellationToken::new();
        let end = ended.clone().drop_guard();
        (Arc::new(Self { endpoint, request, deadline, max_bytes, ended, report: Mutex::default() }), end)
    }

    pub fn endpoint_without_token(&self) -> Endpoint {
        let Endpoint { transport, uri, headers } = &self.endpoint;
        let lasts = |name: &HeaderName| {
            !PER_CALL_HEADERS.contains(&name.as_str()) && self.request.token_header.as_ref() != Some(name)
        };
        let lasting = headers.iter().filter(|(name, _)| lasts(name)).map(|(name, value)| (name.clone(), value.clone()));
        Endpoint { transport: transport.clone(), uri: uri.clone(), headers: lasting.collect() }
    }

    pub async fn in_time<T>(&self, work: impl Future<Output = T>) -> Result<T, Fault> {
        timeout_at(self.deadline, work).await.map_err(|_| Fault::Timeout(self.request.timeout))
    }

    /// A fault is kept for [`Self::fault_or`].
    pub async fn until_ended<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Option<T> {
        self.ended.run_until_cancelled(work).await?.map_err(|fault| self.report.lock().fault = Some(fault)).ok()
    }

    /// The cause of an error that rmcp reports.
    pub fn fault_or(&self, error: impl Display) -> Fault {
        self.report.lock().fault.take().unwrap_or_else(|| Fault::Unreadable(error.to_string()))
    }

    pub fn take_report(&self) -> Report {
        std::mem::take(&mut self.report.lock())
    }

    /// Notes that the call is about to be sent, and gives its arguments.
    pub fn place(&self) -> &[u8] {
        *self.report.lock() = Report { placed: true, ..Report::default() };
        &self.request.body
    }

    /// Any status but a success is a fault.
    pub async fn post(&self, headers: &HeaderMap, body: Vec<u8>) -> Result<Response<Body>, Fault> {
        let response = self.endpoint.send(Method::POST, headers, body).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        self.report.lock().status = Some(status);
        let said = response.into_body().bytes(MAX_ERROR_BYTES).await.unwrap_or_default();
        // The specification says 404, but many servers answer 400 to a session that they have lost.
        let names_session = || memchr::memmem::find(&said.to_ascii_lowercase(), b"session").is_some();
        if headers.contains_key(SESSION_ID) && (status == 404 || (status == 400 && names_session())) {
            return Err(Fault::SessionExpired(status, said));
        }
        Err(Fault::Status(status, said))
    }

    /// The answer to the request `id`, and the session that it opens, if any.
    pub async fn ask(
        &self,
        id: &RequestId,
        mut headers: HeaderMap,
        body: Vec<u8>,
    ) -> Result<(ServerJsonRpcMessage, Option<String>), Fault> {
        let (head, body) = self.post(&headers, body).await?.into_parts();
        self.report.lock().status = Some(head.status);
        let session = head.headers.get(SESSION_ID);
        headers.extend(session.map(|session| (SESSION_ID, session.clone())));
        let media_type = head.headers.get(CONTENT_TYPE).map(|kind| kind.as_bytes().to_ascii_lowercase());
        let answer = if media_type.is_some_and(|kind| kind.starts_with(b"text/event-stream")) {
            self.follow(id, headers, body).await?
        } else {
            let message = serde_json::from_slice(&body.bytes(self.max_bytes).await?)?;
            self.answer_to(id, message)?.ok_or_else(|| Fault::Unreadable("it answers another request".into()))?
        };
        Ok((answer, session.and_then(|session| session.to_str().ok()).map(str::to_owned)))
    }

    fn answer_to(&self, asked: &RequestId, message: Message) -> Result<Option<ServerJsonRpcMessage>, Fault> {
        Ok(match message {
            // A server that could not read the request cannot name it.
            Message { error: Some(error), .. } => Some(JsonRpcMessage::error(error, Some(asked.clone()))),
            Message { id: Some(id), result: Some(raw), .. } if id.to_string() == asked.to_string() => {
                let result = serde_json::from_value(raw.parse::<Value>()?)?;
                self.report.lock().result = Some(raw);
                Some(JsonRpcMessage::response(result, asked.clone()))
            }
            _ => None,
        })
    }

    /// A server may close a stream early and have the client come back for the rest. That repeats no request.
    async fn follow(&self, id: &RequestId, headers: HeaderMap, mut body: Body) -> Result<ServerJsonRpcMessage, Fault> {
        let mut resume_point = ResumePoint::default();
        loop {
            let answer = self.read_events(id, &headers, body, &mut resume_point).await;
            let (Err(Fault::Body(BodyError::Broken(_))), Some(event)) = (&answer, &resume_point.event) else {
                return answer;
            };
            sleep(resume_point.pause.max(MIN_RESUME_PAUSE)).await;
            let mut headers = headers.clone();
            headers.insert("last-event-id", event.clone());
            match self.endpoint.send(Method::GET, &headers, Vec::new()).await {
                Ok(resumed) if resumed.status() == StatusCode::OK => body = resumed.into_body(),
                _ => return answer,
            }
        }
    }

    async fn read_events(
        &self,
        id: &RequestId,
        headers: &HeaderMap,
        body: Body,
        resume_point: &mut ResumePoint,
    ) -> Result<ServerJsonRpcMessage, Fault> {
        let mut events = SseStream::from_bytes_stream(chunks(body, self.max_bytes));
        while let Some(event) = events.next().await {
            let event = event?;
            resume_point.event = event.id.and_then(|id| id.try_into().ok()).or(resume_point.event.take());
            resume_point.pause = event.retry.map_or(resume_point.pause, Duration::from_millis);
            let is_message = event.event.is_none_or(|name| name.is_empty() || name == "message");
            let Some(data) = event.data.filter(|data| is_message && !data.trim().is_empty()) else { continue };
            match serde_json::from_str(&data)? {
                Message { id: Some(id), method: Some(method), .. } => self.reply(id, method, headers).await?,
                message => {
                    if let Some(answer) = self.answer_to(id, message)? {
                        return Ok(answer);
                    }
                }
            }
        }
        Err(BodyError::Broken("the stream ended without an answer".into()).into())
    }

    /// A server waits for the answer to its own request. The gateway declares no capability, so it serves only `ping`.
    async fn reply(&self, id: RequestId, method: String, headers: &HeaderMap) -> Result<(), Fault> {
        let reply: ClientJsonRpcMessage = match method.as_str() {
            "ping" => JsonRpcMessage::response(ClientResult::empty(()), id),
            _ => JsonRpcMessage::error(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, method, None), Some(id)),
        };
        _ = self.endpoint.send(Method::POST, headers, serde_json::to_vec(&reply)?).await;
        Ok(())
    }
}

fn chunks(body: Body, limit: usize) -> BoxStream<'static, Result<Bytes, BodyError>> {
    let next = move |(mut body, room): (Body, usize)| async move {
        let Some(chunk) = body.chunk().await? else { return Ok(None) };
        let room = room.checked_sub(chunk.len()).ok_or(BodyError::TooLarge { limit })?;
        Ok(Some((chunk, (body, room))))
    };
    stream::try_unfold((body, limit), next).boxed()
}
