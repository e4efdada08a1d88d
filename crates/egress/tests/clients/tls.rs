//! TLS, HTTP/2 and the proxy.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::{Barrier, Notify};
use tokio_rustls::TlsAcceptor;
use toolgate_egress::*;

use crate::support::*;

const STREAMS_A_CONNECTION: usize = 3;
const CROWD: usize = 10;

/// Answers with the protocol and the request's body. `/crowd` waits for all of a crowd, and `/reset` fails.
struct TlsServer {
    address: SocketAddr,
    certificate: rcgen::Certificate,
    connections: AtomicUsize,
    requests: AtomicUsize,
    crowd: Barrier,
    go_away: Notify,
}

impl TlsServer {
    #[expect(deprecated, reason = "ring is the only provider that is built")]
    async fn start(protocol: &str) -> Arc<Self> {
        let pair =
            rcgen::generate_simple_self_signed(["api.test", "localhost", "127.0.0.1"].map(String::from)).unwrap();
        let mut config = ServerConfig::builder()
            .with_no_client_auth()
            .with_single_cert(vec![pair.cert.der().clone()], pair.signing_key.into())
            .unwrap();
        config.alpn_protocols = vec![protocol.into(), "http/1.1".into()];
        let acceptor = TlsAcceptor::from(Arc::new(config));
        let (listener, address) = listen().await;
        let server = Arc::new(Self {
            address,
            certificate: pair.cert,
            connections: 0.into(),
            requests: 0.into(),
            crowd: Barrier::new(CROWD),
            go_away: Notify::new(),
        });
        let shared = server.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                shared.connections.fetch_add(1, SeqCst);
                tokio::spawn(shared.clone().serve(acceptor.accept(stream)));
            }
        });
        server
    }

    async fn serve(self: Arc<Self>, handshake: tokio_rustls::Accept<TcpStream>) {
        let Ok(stream) = handshake.await else { return };
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http2().max_concurrent_streams(STREAMS_A_CONNECTION as u32);
        let service = service_fn(|request| self.clone().answer(request));
        let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            _ = &mut connection => return,
            () = self.go_away.notified() => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, &'static str> {
        self.requests.fetch_add(1, SeqCst);
        match request.uri().path() {
            "/crowd" => _ = self.crowd.wait().await,
            "/reset" => return Err("reset"),
            _ => {}
        }
        let version = format!("{:?}", request.version());
        let body = request.collect().await.unwrap().to_bytes();
        Ok(Response::new([version.as_bytes(), &body].concat().into()))
    }

    /// Trusts this server, and takes whatever is dialled at 127.0.0.1 to `destination`.
    fn network(&self, destination: SocketAddr) -> Arc<Scripted> {
        let mut roots = RootCertStore::empty();
        roots.add(self.certificate.der().clone()).unwrap();
        Scripted { roots: Some(roots), ..Scripted::routing("127.0.0.1", destination) }.answering(&[&["127.0.0.1"]])
    }

    fn client(&self) -> Trusted {
        Trusted::with_network(TrustedOptions::default(), self.network(self.address))
    }
}

#[tokio::test]
async fn the_protocol_is_negotiated_and_large_bodies_pass_both_ways() {
    let large = "x".repeat(3 << 20);
    for (protocol, version) in [("h2", "HTTP/2.0"), ("http/1.1", "HTTP/1.1")] {
        let server = TlsServer::start(protocol).await;
        let client = server.client();
        for _ in 0..2 {
            let request = post("https://api.test").map(|_| large.clone().into());
            assert!(text(client.send(request).await).await == format!("{version}{large}"));
        }
        assert_eq!(server.connections.load(SeqCst), 1);
    }
}

#[tokio::test]
async fn tools_are_called_over_http1() {
    let server = TlsServer::start("h2").await;
    let client = Guarded::with_network(Policy { dev: true, allow: vec![] }, TIMEOUT, server.network(server.address));
    assert_eq!(text(client.send(Reach::Operator, get("https://127.0.0.1")).await).await, "HTTP/1.1");
}

#[tokio::test]
async fn a_wrong_name_or_an_unknown_issuer_is_refused() {
    let (server, stranger) = (TlsServer::start("h2").await, TlsServer::start("h2").await);
    for (url, destination) in [("https://other.test", server.address), ("https://api.test", stranger.address)] {
        let client = Trusted::with_network(TrustedOptions::default(), server.network(destination));
        let error = client.send(get(url)).await.unwrap_err();
        assert!(matches!(&error, SendError::Connect(cause) if cause.contains("certificate")), "{error}");
    }
}

#[tokio::test]
async fn a_stalled_handshake_times_out_as_unsent() {
    let (server, mute) = (TlsServer::start("h2").await, Server::start(&[&[Step::Hold]]).await);
    let options = TrustedOptions { connect_timeout: Duration::from_millis(50), proxy: None };
    let error = Trusted::with_network(options, server.network(mute.address)).send(get("https://api.test")).await;
    assert_eq!(error.unwrap_err().to_string(), "could not connect to https://api.test: timed out after 50ms");
}

#[tokio::test]
async fn more_streams_than_a_connection_allows_open_more_connections() {
    let server = TlsServer::start("h2").await;
    let client = server.client();
    text(client.send(get("https://localhost")).await).await;
    let mut opened = Vec::new();
    for _ in 0..2 {
        let mut crowd = tokio::task::JoinSet::new();
        for client in vec![client.clone(); CROWD] {
            crowd.spawn(async move { text(client.send(get("https://localhost/crowd")).await).await });
        }
        assert_eq!(tokio::time::timeout(TIMEOUT, crowd.join_all()).await.unwrap(), ["HTTP/2.0"; CROWD]);
        opened.push(server.connections.load(SeqCst));
    }
    assert!(opened[0] <= 1 + CROWD - STREAMS_A_CONNECTION && opened[1] == opened[0], "{opened:?}");
}

#[tokio::test]
async fn a_server_that_goes_away_loses_no_request() {
    let server = TlsServer::start("h2").await;
    let client = server.client();
    for pause in [0, 0, 0, 1, 1, 20, 0] {
        assert_eq!(text(client.send(post("https://localhost")).await).await, "HTTP/2.0");
        server.go_away.notify_waiters();
        if pause > 0 {
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
    }
    assert_eq!(server.requests.load(SeqCst), 7);
}

#[tokio::test]
async fn a_reset_stream_is_not_resent() {
    let server = TlsServer::start("h2").await;
    let client = server.client();
    text(client.send(get("https://localhost")).await).await;
    assert!(matches!(client.send(post("https://localhost/reset")).await, Err(SendError::Broken(_))));
    assert_eq!(server.requests.load(SeqCst), 2);
}

fn proxied(network: Arc<Scripted>) -> Trusted {
    let proxy = Some(Proxy { url: "http://me:p%40ss@proxy.test:3128".parse().unwrap(), except: "direct.test".into() });
    Trusted::with_network(TrustedOptions { proxy, ..TrustedOptions::default() }, network)
}

#[tokio::test]
async fn https_is_tunnelled_through_the_proxy() {
    let server = TlsServer::start("h2").await;
    let (listener, address) = listen().await;
    let upstream = server.address;
    let proxy = tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        let head = read_head(&mut stream).await.unwrap();
        stream.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await.unwrap();
        let mut upstream = TcpStream::connect(upstream).await.unwrap();
        tokio::spawn(async move { tokio::io::copy_bidirectional(&mut stream, &mut upstream).await });
        head
    });
    let network = server.network(address);
    assert_eq!(text(proxied(network.clone()).send(get("https://api.test/x")).await).await, "HTTP/2.0");
    assert_eq!(
        proxy.await.unwrap(),
        "CONNECT api.test:443 HTTP/1.1\r\nhost: api.test:443\r\nproxy-authorization: Basic bWU6cEBzcw==\r\n\r\n"
    );
    assert_eq!(*network.resolved.lock(), ["proxy.test"]);
}

#[tokio::test]
async fn a_proxys_refusal_is_named_and_loopback_bypasses_it() {
    let server = TlsServer::start("h2").await;
    let refusal = Step::Reply("HTTP/1.1 407 No\r\ncontent-length: 0\r\n\r\n");
    let proxy = Server::start(&[&[refusal]]).await;
    let error = proxied(server.network(proxy.address)).send(get("https://api.test")).await.unwrap_err();
    assert!(error.to_string().ends_with("the proxy: it answered 407 Proxy Authentication Required"), "{error}");

    let network = server.network(server.address);
    text(proxied(network.clone()).send(get("https://localhost")).await).await;
    assert_eq!(*network.dialled.lock(), ["127.0.0.1:443"]);
    proxied(network.clone()).send(get("https://direct.test")).await.unwrap_err();
    assert_eq!(*network.resolved.lock(), ["direct.test"]);
}

/// Runs itself again as a child, since a process cannot safely change its own environment.
#[tokio::test]
async fn ssl_cert_file_names_the_roots() {
    if let Ok(url) = std::env::var("TOOLGATE_TEST_TLS_URL") {
        return assert_eq!(text(trusted().send(get(&url)).await).await, "HTTP/2.0");
    }
    let server = TlsServer::start("h2").await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, server.certificate.pem()).unwrap();
    let child = tokio::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "tls::ssl_cert_file_names_the_roots"])
        .env("SSL_CERT_FILE", file.path())
        .env("TOOLGATE_TEST_TLS_URL", format!("https://{}", server.address))
        .output();
    assert!(child.await.unwrap().status.success());
    assert_eq!(server.requests.load(SeqCst), 1);
}
