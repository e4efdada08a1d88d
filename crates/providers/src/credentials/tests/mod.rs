mod aws;
mod azure;
mod cache;
mod google;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tempfile::NamedTempFile;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use toolgate_egress::{Cleared, Network, Pending, TrustedOptions};

use super::*;

/// Stands for every secret, and must appear in no error.
const CANARY: &str = "canary-41";

/// An issuer on loopback that gives its replies in order, and keeps each request's head and form.
struct FakeIssuer {
    url: String,
    requests: Arc<Mutex<Vec<(String, Form)>>>,
}

type Form = HashMap<String, String>;

impl FakeIssuer {
    async fn start(replies: Vec<(u16, String)>) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let issuer = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = issuer.requests.clone();
        tokio::spawn(async move {
            for (status, reply) in replies {
                let (mut stream, _) = listener.accept().await.unwrap();
                let mut head = String::new();
                while !head.ends_with("\r\n\r\n") {
                    head.push(stream.read_u8().await.unwrap().into());
                }
                let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                let mut body = vec![0; length.unwrap_or(0)];
                stream.read_exact(&mut body).await.unwrap();
                let query = head.split([' ', '?']).nth(2).unwrap_or_default().as_bytes();
                let pairs = || url::form_urlencoded::parse(&body).chain(url::form_urlencoded::parse(query));
                let form = serde_json::from_slice(&body)
                    .unwrap_or_else(|_| pairs().map(|(name, value)| (name.into(), value.into())).collect());
                requests.lock().push((head, form));
                let reply = format!("HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{reply}");
                stream.write_all(reply.as_bytes()).await.unwrap();
            }
        });
        issuer
    }

    fn requests(&self) -> Vec<(String, Form)> {
        self.requests.lock().clone()
    }
}

/// Every metadata service is off, unless the test names its own.
fn env(variables: &[(&str, &str)]) -> Environment {
    let off = [("AWS_EC2_METADATA_DISABLED", "true"), ("NO_GCE_CHECK", "true")];
    off.iter().chain(variables).copied().collect::<HashMap<_, _>>().into_iter().collect()
}

/// Resolves no name, and dials nothing but loopback.
struct LoopbackOnly;

impl Network for LoopbackOnly {
    fn resolve<'a>(&'a self, name: &'a str) -> Pending<'a, Vec<IpAddr>> {
        panic!("{name} is not one of the test's servers")
    }

    fn dial(&self, address: Cleared) -> Pending<'_, TcpStream> {
        assert!(address.get().ip().is_loopback(), "{address:?} is not one of the test's servers");
        Box::pin(TcpStream::connect(address.get()))
    }
}

fn token(value: &str, expires_in: u64) -> (u16, String) {
    (200, serde_json::json!({ "access_token": value, "expires_in": expires_in, "token_type": "Bearer" }).to_string())
}

fn file(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

fn path(file: &NamedTempFile) -> &str {
    file.path().to_str().unwrap()
}

fn client() -> Trusted {
    Trusted::with_network(TrustedOptions::default(), Arc::new(LoopbackOnly))
}

async fn signed(credentials: &Credentials) -> Result<http::HeaderMap, CredentialError> {
    let mut request = Request::post("https://provider.test/").body(Bytes::new()).unwrap();
    credentials.sign(&mut request, &client()).await?;
    Ok(request.into_parts().0.headers)
}

fn secrets(credentials: &Credentials) -> Vec<String> {
    credentials.secrets().iter().map(|secret| secret.expose_secret().into()).collect()
}

#[track_caller]
fn assert_fails<T>(result: Result<T, CredentialError>, naming: &str) -> CredentialError {
    let error = result.err().expect("an error");
    assert!(error.to_string().contains(naming) && !format!("{error:?}").contains(CANARY), "{error}");
    error
}

#[tokio::test]
async fn a_key_is_trimmed_and_marked_sensitive() {
    let credentials = Credentials::header("Authorization", "Bearer ", "\u{feff} key-1\r\n".into()).unwrap();
    assert_eq!(secrets(&credentials), ["key-1"]);
    let headers = tokio::spawn(async move { signed(&credentials).await }).await.unwrap().unwrap();
    assert!(headers["authorization"] == "Bearer key-1" && headers["authorization"].is_sensitive());
    assert!(signed(&Credentials::none()).await.unwrap().is_empty());
}

#[test]
fn an_unusable_key_is_refused_without_being_shown() {
    for (key, naming) in [(" ", "empty"), ("canary-41\nx", "line break"), ("“canary-41”", "not ASCII")] {
        assert_fails(Credentials::header("x-api-key", "", key.into()), naming);
    }
    assert_fails(Credentials::header("x key", "", CANARY.into()), "not a header name");
}
