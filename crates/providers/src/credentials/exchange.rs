//! One request to an issuer of credentials.

use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Request, StatusCode, Uri};
use toolgate_egress::Trusted;

use super::CredentialError;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY: usize = 64 * 1024;

pub(super) struct Issuer {
    pub name: &'static str,
    /// What to do when it refuses.
    pub way_out: &'static str,
}

impl Issuer {
    /// The body of a successful reply.
    pub async fn ask(&self, client: &Trusted, request: Request<Bytes>) -> Result<String, CredentialError> {
        let Self { name, way_out } = self;
        let unavailable = |cause: String| CredentialError::Unavailable(format!("{name} is unavailable: {cause}"));
        let exchange = async {
            let (head, body) = client.send(request).await.map_err(|error| error.to_string())?.into_parts();
            Ok((head.status, body.bytes(MAX_REPLY).await.map_err(|error| error.to_string())?))
        };
        let late = |_| Err(format!("no answer in {TIMEOUT:?}"));
        let (status, body) = tokio::time::timeout(TIMEOUT, exchange).await.unwrap_or_else(late).map_err(unavailable)?;
        let body = String::from_utf8_lossy(&body);
        if status.is_success() {
            return Ok(body.into_owned());
        }
        let code = error_code(&body);
        let answer =
            format!("it answered {status}{}", code.as_ref().map_or(String::new(), |code| format!(" ({code})")));
        // STS gives these two passing faults the status 400.
        let passing = matches!(code.as_deref(), Some("Throttling" | "IDPCommunicationError"));
        if passing || status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            return Err(unavailable(answer));
        }
        Err(CredentialError::Refused(format!("{name} refused: {answer}; {way_out}")))
    }

    pub fn garbled(&self) -> CredentialError {
        CredentialError::Unavailable(format!("{} answered without usable credentials", self.name))
    }
}

/// OAuth's or STS's code, if it is a plain word. The rest of a refusal may quote the secret that was sent.
fn error_code(body: &str) -> Option<String> {
    let oauth = || Some(serde_json::from_str::<serde_json::Value>(body).ok()?.get("error")?.as_str()?.to_owned());
    let code = xml_text(body, "Code").map(str::to_owned).or_else(oauth)?;
    (code.len() <= 40 && code.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')).then_some(code)
}

/// The text of the first `element`. What is read from STS is base64, words and times, so it holds no entities.
pub(super) fn xml_text<'a>(xml: &'a str, element: &str) -> Option<&'a str> {
    let (_, rest) = xml.split_once(&format!("<{element}>"))?;
    Some(rest.split_once('<')?.0.trim())
}

pub(super) fn get(uri: &Uri) -> Request<Bytes> {
    let mut request = Request::new(Bytes::new());
    *request.uri_mut() = uri.clone();
    request
}

pub(super) fn post_form(uri: &Uri, fields: &[(&str, &str)]) -> Request<Bytes> {
    let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    let mut request = get(uri).map(|_| form.into());
    *request.method_mut() = Method::POST;
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
    request
}
