//! Reads the description from a file or a URL.

use std::path::Path;
use std::time::Duration;

use http::header::{ACCEPT, LOCATION};
use http::{Request, StatusCode};
use serde_json::Value;
use toolgate_egress::{Trusted, TrustedOptions};
use url::Url;

use super::swagger;
use crate::Fatal;
use crate::document::{InputFile, MAX_BYTES};

const MAX_REDIRECTS: usize = 5;
const TIMEOUT: Duration = Duration::from_secs(60);

/// The description, in OpenAPI 3's shape.
pub async fn read(source: &Path) -> Result<Value, Fatal> {
    let url = source.to_str().and_then(|text| Url::parse(text).ok());
    let InputFile { label, value, .. } = match url.filter(|url| matches!(url.scheme(), "http" | "https")) {
        Some(url) => {
            // The query may hold a key.
            let label = format!("{}{}", url.origin().ascii_serialization(), url.path());
            let fetched = tokio::time::timeout(TIMEOUT, fetch(url)).await;
            let bytes = fetched.unwrap_or_else(|_| Err(format!("it took over {} s", TIMEOUT.as_secs()).into()));
            let bytes = bytes.map_err(|cause| format!("cannot read {label}: {cause}"))?;
            InputFile::parse(label, &bytes)?
        }
        None => InputFile::read(source)?,
    };
    // Unquoted in YAML, `3.1` is a number.
    let has_version = |field: &str, major| value[field].to_string().trim_matches('"').starts_with(major);
    match (has_version("openapi", "3."), has_version("swagger", "2")) {
        (true, _) => Ok(value),
        (_, true) => Ok(swagger::upgrade(&value)),
        _ => Err(format!("{label} has neither `openapi: 3.x` nor `swagger: '2.0'`").into()),
    }
}

async fn fetch(mut url: Url) -> Result<Vec<u8>, Fatal> {
    let client = Trusted::new(TrustedOptions::default());
    for _ in 0..=MAX_REDIRECTS {
        url.set_fragment(None);
        let request = Request::get(url.as_str()).header(ACCEPT, "application/json, application/yaml, */*;q=0.5");
        let (head, body) = client.send(request.body(Default::default())?).await?.into_parts();
        let is_page = head.headers.get("content-type").is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
        match (head.status, head.headers.get(LOCATION)) {
            (status, Some(target)) if status.is_redirection() => url = url.join(target.to_str()?)?,
            (StatusCode::OK, _) => {
                let bytes = body.bytes(MAX_BYTES).await?;
                return match is_page && bytes.trim_ascii_start().starts_with(b"<") {
                    true => Err("it is a web page. Give the description's own URL, such as /openapi.json".into()),
                    false => Ok(bytes.into()),
                };
            }
            (status, _) => return Err(format!("it answered {status}. If it needs a key, download it first").into()),
        }
    }
    Err(format!("it redirected more than {MAX_REDIRECTS} times").into())
}
