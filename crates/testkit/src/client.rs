//! A small HTTP client for loopback. Each request has its own connection, so dropping it hangs up.

use std::future::IntoFuture;
use std::net::Ipv4Addr;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::{net::TcpStream, task::JoinSet, time::timeout};

use crate::loopback::MAX_BODY_BYTES;
use crate::wait::TIMEOUT;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Await it for the whole [`Response`], or call [`Request::stream`].
#[derive(Clone, Debug)]
#[must_use = "a request is sent when it is awaited"]
pub struct Request {
    method: String,
    port: u16,
    path: String,
    headers: HeaderMap,
    body: Bytes,
}

impl Request {
    /// A request to `http://127.0.0.1:PORT/…`; no other host can be named.
    pub fn new(method: &str, url: &str) -> Self {
        let rest = url.strip_prefix("http://127.0.0.1:").expect("a URL on 127.0.0.1");
        let (port, path) = rest.split_once('/').unwrap_or((rest, ""));
        let request = Self {
            method: method.to_owned(),
            port: port.parse().expect("a port"),
            path: format!("/{path}"),
            headers: HeaderMap::new(),
            body: Bytes::new(),
        };
        request.header("host", format!("127.0.0.1:{port}"))
    }

    /// Sets a header, replacing any of that name.
    pub fn header(mut self, name: &str, value: impl AsRef<str>) -> Self {
        let value = HeaderValue::from_bytes(value.as_ref().as_bytes()).expect("a header value");
        self.headers.insert(HeaderName::try_from(name).expect("a header name"), value);
        self
    }

    pub fn key(self, key: &str) -> Self {
        self.header("authorization", format!("Bearer {key}"))
    }

    pub fn no_key(mut self) -> Self {
        self.headers.remove("authorization");
        self
    }

    pub fn json(self, body: &Value) -> Self {
        self.body("application/json", body.to_string())
    }

    pub fn body(mut self, content_type: &str, body: impl Into<Bytes>) -> Self {
        self.body = body.into();
        self.header("content-type", content_type)
    }

    /// Returns once the head has arrived, to read events one by one.
    pub async fn stream(self) -> EventStream {
        self.open().await.expect("an answer")
    }

    /// For a request that may get no whole answer, as when the server is killed.
    pub async fn try_send(self) -> Result<Response, Failure> {
        let mut stream = self.open().await?;
        while stream.fill().await? {}
        let EventStream { status, headers, buffer, .. } = stream;
        let json = serde_json::from_slice(&buffer).unwrap_or_default();
        Ok(Response { status, headers, json, text: String::from_utf8_lossy(&buffer).into_owned(), bytes: buffer })
    }

    async fn open(self) -> Result<EventStream, Failure> {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).await?;
        let (mut sender, driver) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
        let mut connection = JoinSet::new();
        connection.spawn(driver);
        let mut request = http::Request::builder().method(&*self.method).uri(self.path).body(Full::new(self.body))?;
        *request.headers_mut() = self.headers;
        let (head, body) = timeout(TIMEOUT, sender.send_request(request)).await??.into_parts();
        let status = head.status.as_u16();
        Ok(EventStream { status, headers: head.headers, body, buffer: Vec::new(), _connection: connection })
    }
}

impl IntoFuture for Request {
    type Output = Response;
    type IntoFuture = BoxFuture<'static, Response>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let target = format!("{} {}", self.method, self.path);
            self.try_send().await.unwrap_or_else(|cause| panic!("{target} got no whole answer: {cause}"))
        })
    }
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    /// The body, or null when it is not JSON.
    pub json: Value,
    pub text: String,
    pub bytes: Vec<u8>,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).and_then(|value| value.to_str().ok())
    }

    /// The JSON body, after asserting a 2xx status.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!((200..300).contains(&self.status), "status {}: {}", self.status, self.text);
        self.json.clone()
    }

    /// The JSON body, after asserting this status.
    #[track_caller]
    pub fn expect_status(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        self.json.clone()
    }

    /// The body as server-sent events, after asserting a 2xx status.
    #[track_caller]
    pub fn events(&self) -> Vec<Event> {
        self.ok();
        let mut rest = self.bytes.clone();
        std::iter::from_fn(|| Event::take(&mut rest)).collect()
    }
}

/// One server-sent event. Comments are skipped.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// The `event:` field, or empty.
    pub name: String,
    pub id: Option<u64>,
    pub data: String,
    /// The data, or null when it is not JSON, as in `[DONE]`.
    pub json: Value,
}

impl Event {
    /// Removes the first complete event from the buffer.
    fn take(buffer: &mut Vec<u8>) -> Option<Self> {
        let (mut name, mut id, mut data, mut used) = (String::new(), None, Vec::new(), 0);
        for raw in buffer.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")) {
            used += raw.len();
            let line = String::from_utf8_lossy(raw);
            let line = line.trim_end_matches(['\r', '\n']);
            match line.split_once(':').map(|(field, value)| (field, value.strip_prefix(' ').unwrap_or(value))) {
                Some(("event", value)) => name = value.to_owned(),
                Some(("id", value)) => id = value.parse().ok(),
                Some(("data", value)) => data.push(value.to_owned()),
                _ if line.is_empty() && !data.is_empty() => {
                    buffer.drain(..used);
                    let data = data.join("\n");
                    return Some(Self { name, id, json: serde_json::from_str(&data).unwrap_or_default(), data });
                }
                _ => {}
            }
        }
        None
    }
}

/// A response whose body is still arriving. Dropping it hangs up.
pub struct EventStream {
    pub status: u16,
    pub headers: HeaderMap,
    body: Incoming,
    buffer: Vec<u8>,
    _connection: JoinSet<hyper::Result<()>>,
}

impl EventStream {
    /// The next event, or `None` at the end of the body.
    pub async fn next(&mut self) -> Option<Event> {
        loop {
            if let Some(event) = Event::take(&mut self.buffer) {
                return Some(event);
            }
            if !self.fill().await.expect("an unbroken stream") {
                return None;
            }
        }
    }

    /// Skips to the next event of this name.
    pub async fn until(&mut self, name: &str) -> Event {
        let mut skipped = Vec::new();
        while let Some(event) = self.next().await {
            if event.name == name {
                return event;
            }
            skipped.push(event.data);
        }
        panic!("no {name} event (status {}): {skipped:#?} {}", self.status, String::from_utf8_lossy(&self.buffer));
    }

    pub async fn rest(mut self) -> Vec<Event> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            events.push(event);
        }
        events
    }

    pub fn hang_up(self) {}

    /// Reads one more piece of the body; false at its end.
    async fn fill(&mut self) -> Result<bool, Failure> {
        let Some(frame) = timeout(TIMEOUT, self.body.frame()).await? else { return Ok(false) };
        self.buffer.extend_from_slice(&frame?.into_data().unwrap_or_default());
        if self.buffer.len() > MAX_BODY_BYTES {
            return Err("the body is too large".into());
        }
        Ok(true)
    }
}
