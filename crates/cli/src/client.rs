//! The commands' way to a running gateway.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use clap::Args;
use http::{HeaderMap, HeaderValue, Method, Request, Response};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use sse_stream::SseStream;
use toolgate_egress::{Body, Origin, SendError, Trusted, TrustedOptions};
use toolgate_server::config::variable;

use crate::Fatal;

const DEFAULT_URL: &str = "http://127.0.0.1:4747";
const KEY_VARIABLES: [&str; 2] = ["TOOLGATE_API_KEY", "TOOLGATE_ADMIN_KEY"];
const MAX_REPLY_BYTES: usize = 512 << 20;
/// Until the reply's head. A run's stream may then last as long as the gateway lets it.
const TIMEOUT: Duration = Duration::from_secs(120);
const COMPONENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Args, Clone)]
#[command(next_help_heading = "Gateway")]
pub struct Connection {
    /// Where the gateway is [default: $TOOLGATE_URL, else http://127.0.0.1:4747]
    #[arg(long, global = true, value_name = "URL")]
    url: Option<String>,
    /// A gateway key [default: $TOOLGATE_API_KEY, else $TOOLGATE_ADMIN_KEY]
    #[arg(long, global = true)]
    key: Option<String>,
}

/// Where the caller's own tools are.
#[derive(Args, Default)]
pub struct Callback {
    /// The origin that serves the tools with relative URLs
    #[arg(long, env = "TOOLGATE_CALLBACK_URL", value_name = "URL")]
    pub callback_url: Option<String>,
    /// A secret that the gateway shows to that origin
    #[arg(long, env = "TOOLGATE_CALLBACK_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    pub callback_token: Option<String>,
}

#[derive(Clone)]
pub struct Client {
    base: String,
    headers: HeaderMap,
    key_source: &'static str,
    timeout: Duration,
}

pub type Events = SseStream<Body>;

/// The gateway's own error.
#[derive(Debug, thiserror::Error)]
pub struct Refusal {
    pub body: Value,
    hint: Option<String>,
}

impl From<Value> for Refusal {
    fn from(body: Value) -> Self {
        Self { body, hint: None }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = |name: &str| self.body[name].as_str();
        write!(f, "{} [{}]", field("message").unwrap_or_default(), field("reason").unwrap_or_default())?;
        let record = field("runId").map(|id| format!("`toolgate runs {id}` shows the run."));
        self.hint.clone().or(record).map_or(Ok(()), |hint| write!(f, "\n{hint}"))
    }
}

impl Connection {
    pub fn client(self) -> Result<Client, Fatal> {
        let url = self.url.or_else(|| variable("TOOLGATE_URL")).unwrap_or_else(|| DEFAULT_URL.to_owned());
        let from_environment = || KEY_VARIABLES.into_iter().find_map(|name| Some((name, variable(name)?)));
        let (key_source, key) = self.key.map(|key| ("--key", key)).or_else(from_environment).ok_or(
            "there is no gateway key. Set TOOLGATE_API_KEY or pass --key; `toolgate serve` prints one at its first start",
        )?;
        Ok(Client { key_source, ..Client::new(&url, &key)? })
    }
}

impl Client {
    pub fn new(url: &str, key: &str) -> Result<Self, Fatal> {
        Origin::parse(url).map_err(|cause| format!("the gateway's URL should look like {DEFAULT_URL}: {cause}"))?;
        // People paste the URL that they gave an SDK or a browser.
        let url = url.trim().trim_end_matches('/');
        let base =
            ["/api/v1", "/v1", "/console"].iter().find_map(|end| url.strip_suffix(end)).unwrap_or(url).to_owned();
        let mut headers = HeaderMap::new();
        headers.insert("content-type", HeaderValue::from_static("application/json"));
        headers.insert("x-api-key", header_value("the key", key)?);
        Ok(Self { base, headers, key_source: "--key", timeout: TIMEOUT })
    }

    /// For requests that take as long as a model does. The gateway's own limits end them.
    pub fn without_timeout(self) -> Self {
        Self { timeout: Duration::MAX, ..self }
    }

    pub fn with_callback(mut self, callback: &Callback) -> Result<Self, Fatal> {
        for (header, option, value) in [
            ("x-shuttle-callback-url", "--callback-url", &callback.callback_url),
            ("x-shuttle-callback-token", "--callback-token", &callback.callback_token),
        ] {
            if let Some(value) = value.as_deref().filter(|value| !value.trim().is_empty()) {
                self.headers.insert(header, header_value(option, value)?);
            }
        }
        Ok(self)
    }

    pub async fn get(&self, path: &str) -> Result<Value, Fatal> {
        self.call(Method::GET, path, None).await
    }

    /// `path` follows `/api/v1`.
    pub async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, Fatal> {
        let reply = self.send(method, path, body).await?.bytes(MAX_REPLY_BYTES).await?;
        serde_json::from_slice(&reply).map_err(|_| self.stranger("something that is not JSON"))
    }

    /// As [`Self::call`], on connections that are kept. The request may be sent twice, and has no time limit.
    pub async fn call_over<T: DeserializeOwned>(
        &self,
        connections: &Trusted,
        method: Method,
        path: &str,
        body: Vec<u8>,
    ) -> Result<T, Fatal> {
        let response = connections.send(self.request(method, path, body)?).await?;
        let reply = self.successful(response).await?.bytes(MAX_REPLY_BYTES).await?;
        serde_json::from_slice(&reply).map_err(|_| self.stranger("something unexpected"))
    }

    /// Like [`Self::call`], for a route that streams.
    pub async fn events(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Events, Fatal> {
        Ok(SseStream::new(self.send(method, path, body).await?))
    }

    pub fn has_callback_token(&self) -> bool {
        self.headers.contains_key("x-shuttle-callback-token")
    }

    async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Body, Fatal> {
        let request = self.request(method, path, body.map(Value::to_string).unwrap_or_default().into())?;
        // A client of its own has no connection to reuse, and so never sends a request twice.
        let client = Trusted::new(TrustedOptions::default());
        let sent = tokio::time::timeout(self.timeout, client.send(request)).await;
        let sent = sent.map_err(|_| format!("{} did not answer in {} s", self.base, TIMEOUT.as_secs()))?;
        self.successful(sent.map_err(unreachable)?).await
    }

    fn request(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Request<Bytes>, Fatal> {
        let request = Request::builder().method(method).uri(format!("{}/api/v1{path}", self.base));
        let mut request = request.body(body.into())?;
        request.headers_mut().clone_from(&self.headers);
        Ok(request)
    }

    async fn successful(&self, response: Response<Body>) -> Result<Body, Fatal> {
        let (head, reply) = response.into_parts();
        if head.status.is_success() {
            return Ok(reply);
        }
        let body: Value = serde_json::from_slice(&reply.bytes(MAX_REPLY_BYTES).await?).unwrap_or_default();
        if !body["reason"].is_string() {
            return Err(self.stranger(head.status));
        }
        let about_key = matches!(head.status.as_u16(), 401 | 403);
        let hint = about_key.then(|| format!("The key came from {}. Pass another with --key.", self.key_source));
        Err(Refusal { body, hint }.into())
    }

    fn stranger(&self, answer: impl fmt::Display) -> Fatal {
        format!("{} answered {answer}, not as Toolgate does. Check --url or TOOLGATE_URL", self.base).into()
    }
}

fn unreachable(cause: SendError) -> String {
    match cause {
        SendError::Connect(_) => {
            format!("{cause}. Start the gateway with `toolgate serve`, or say where it is with --url or TOOLGATE_URL")
        }
        _ => format!("{cause}. The gateway may have carried the request out, so look before you repeat it"),
    }
}

fn header_value(what: &str, text: &str) -> Result<HeaderValue, String> {
    HeaderValue::from_str(text.trim())
        .map_err(|_| format!("{what} holds a line break or a character that is not ASCII. Copy it again"))
}

/// For one segment of a path, or one side of a query's pair.
pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, COMPONENT).to_string()
}

/// A part of a reply as its type. Texts and schemas are read from JSON's own spelling, not from a tree.
pub fn typed<T: DeserializeOwned>(value: &Value) -> serde_json::Result<T> {
    serde_json::from_str(&value.to_string())
}
