//! `[egress] proxy`: a provider behind a proxy, over TLS and HTTP/2 as the hosted ones are.

use std::convert::Infallible;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use toolgate_testkit::{Gateway, GatewayBuilder, Request};

use super::site::*;
use crate::support::{gateway, generate, text_of};

/// Whatever name it is asked for, its tunnel ends at its own TLS server, which passes requests to a fake provider.
struct Proxy {
    port: u16,
    tls: TlsAcceptor,
    certificate: NamedTempFile,
    provider: String,
    heads: Mutex<Vec<String>>,
}

impl Proxy {
    #[expect(deprecated, reason = "ring is the only provider that is built")]
    async fn start(site: &Site) -> Arc<Self> {
        let made = rcgen::generate_simple_self_signed(["provider.invalid".to_owned()]).unwrap();
        let certificate = NamedTempFile::new().unwrap();
        std::fs::write(&certificate, made.cert.pem()).unwrap();
        let config = ServerConfig::builder().with_no_client_auth();
        let mut config = config.with_single_cert(vec![made.cert.der().clone()], made.signing_key.into()).unwrap();
        config.alpn_protocols = vec!["h2".into()];

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, tls) = (listener.local_addr().unwrap().port(), Arc::new(config).into());
        let proxy =
            Arc::new(Self { port, tls, certificate, provider: site.provider.base_url(), heads: Mutex::default() });
        let shared = proxy.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(shared.clone().tunnel(socket));
            }
        });
        proxy
    }

    async fn tunnel(self: Arc<Self>, socket: TcpStream) -> std::io::Result<()> {
        let (mut socket, mut head) = (BufReader::new(socket), String::new());
        while socket.read_line(&mut head).await? > "\r\n".len() {}
        self.heads.lock().push(head.clone());
        if !head.contains(&format!("Basic {}\r\n", BASE64_STANDARD.encode("user:canary@proxy"))) {
            return socket.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\ncontent-length: 0\r\n\r\n").await;
        }
        socket.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
        let secured = TokioIo::new(self.tls.accept(socket).await?);
        let service = service_fn(|request| self.clone().pass_on(request));
        http2::Builder::new(TokioExecutor::new())
            .serve_connection(secured, service)
            .await
            .map_err(std::io::Error::other)
    }

    async fn pass_on(
        self: Arc<Self>,
        request: http::Request<Incoming>,
    ) -> Result<http::Response<Full<Bytes>>, Infallible> {
        let (head, body) = request.into_parts();
        let mut passed = Request::new("POST", &format!("{}{}", self.provider, head.uri.path()));
        for (name, value) in &head.headers {
            passed = passed.header(name.as_str(), value.to_str().unwrap());
        }
        let reply = passed.body("application/json", body.collect().await.unwrap().to_bytes()).await;
        let response = http::Response::builder().status(reply.status);
        Ok(response.header("content-type", &reply.headers["content-type"]).body(reply.bytes.into()).unwrap())
    }

    /// Its providers have names that no resolver answers for. Only that of `lab` is on the certificate.
    fn url(&self, password: &str) -> String {
        format!("http://user:{password}@127.0.0.1:{}", self.port)
    }

    async fn gateway(&self, password: &str) -> Gateway {
        self.unaware_gateway().toml(format!("egress.proxy = {:?}", self.url(password))).start().await
    }

    fn unaware_gateway(&self) -> GatewayBuilder {
        let provider = |host| {
            format!(r#"{{ dialect = "openai-chat", base_url = "https://{host}.invalid", api_key_env = "LAB_KEY" }}"#)
        };
        let config = format!(
            "limits.provider_retries = 0\nproviders.lab = {}\nproviders.other = {}",
            provider("provider"),
            provider("other"),
        );
        let node = gateway().toml(config).dev().env("LAB_KEY", "canary-provider").env("TOOLGATE_LOG", "trace");
        node.env("SSL_CERT_FILE", self.certificate.path().to_str().unwrap())
    }
}

#[tokio::test]
async fn providers_are_reached_through_one_tunnel_and_tools_without_it() {
    let site = Site::sqlite().await;
    let proxy = Proxy::start(&site).await;
    let node = proxy.gateway("canary%40proxy").await;
    site.add_tool(&node).await;
    for stream in [false, true] {
        let reply = generate(&node, question(json!({"serverTools": ["stock"]})), stream).await;
        assert_eq!(text_of(&reply), "The tools said: in stock");
    }
    let heads = proxy.heads.lock().clone();
    assert!(matches!(&heads[..], [head] if head.starts_with("CONNECT provider.invalid:443 HTTP/1.1\r\n")), "{heads:?}");
    assert!(!heads[0].contains("canary-provider"));
    let asked = site.provider.last();
    assert_eq!((asked.key(), asked.header("proxy-authorization")), (Some("canary-provider"), None));
    assert_eq!(site.tools.last().header("proxy-authorization"), None);

    // The tunnel's far end has to prove its name, whatever the proxy says.
    let refused = ask(&node, json!({"model": "other/small"})).await;
    assert!(refused.expect_status(502)["message"].as_str().unwrap().contains("certificate"), "{}", refused.text);
    assert_eq!(site.provider.count(), 4);
    assert!(node.files_containing("canary").is_empty());
}

#[tokio::test]
async fn a_refusal_names_the_proxy_and_not_its_password() {
    let site = Site::sqlite().await;
    let proxy = Proxy::start(&site).await;
    let node = proxy.gateway("canary-wrong").await;
    let refused = ask(&node, json!({})).await;
    let message = refused.expect_status(502)["message"].to_string();
    assert!(
        message.contains("through the proxy") && message.contains("407") && !message.contains("canary"),
        "{message}"
    );
    assert!(site.provider.count() == 0 && node.files_containing("canary").is_empty());
}

#[tokio::test]
async fn the_usual_variable_names_a_proxy_too() {
    let site = Site::sqlite().await;
    let proxy = Proxy::start(&site).await;
    let without_scheme = proxy.url("canary%40proxy").replace("http://", "");
    let node = proxy.unaware_gateway().env("https_proxy", without_scheme).env("NO_PROXY", "other.test").start().await;
    ask(&node, json!({})).await.ok();
    assert_eq!(proxy.heads.lock().len(), 1);
    let refused = gateway().env("HTTPS_PROXY", proxy.url("canary").replace("http", "socks5")).try_start().await;
    assert!(refused.is_err_and(|failure| failure.log.contains("HTTPS_PROXY") && !failure.log.contains("canary")));
}
