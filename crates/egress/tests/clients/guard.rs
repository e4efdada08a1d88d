use std::sync::Arc;

use toolgate_egress::*;

use crate::support::*;

fn guarded(allow: &[&str], network: &Arc<Scripted>) -> Guarded {
    let policy = Policy { dev: false, allow: allow.iter().map(|range| range.parse().unwrap()).collect() };
    Guarded::with_network(policy, TIMEOUT, network.clone())
}

#[tokio::test]
async fn literals_are_checked_however_they_are_spelt() {
    let network = Scripted::default().answering(&[]);
    for host in ["127.0.0.1", "2130706433", "0x7f.1", "0177.0.0.1", "[::1]", "[::ffff:7f00:1]", "A.localhost."] {
        let error = guarded(&[], &network).send(Reach::Operator, get(&format!("http://{host}/"))).await.unwrap_err();
        assert!(matches!(error, SendError::Blocked { kind: AddressKind::Loopback, .. }), "{host}: {error}");
    }
    assert!(network.resolved.lock().is_empty() && network.dialled.lock().is_empty());
}

#[tokio::test]
async fn one_refused_answer_refuses_the_host() {
    let network = Scripted::default().answering(&[&["192.0.2.1", "10.0.0.1"], &["192.0.2.1", "::ffff:10.0.0.1"]]);
    let client = guarded(&["192.0.2.0/24"], &network);
    for _ in 0..2 {
        let error = client.send(Reach::Operator, get("http://tools.shop.test/hidden")).await.unwrap_err();
        assert_eq!(
            error.to_string(),
            "tools.shop.test is, or resolves to, a private address, which is not public; \
             to reach it, start the gateway with --dev, or add its range to [egress] allow"
        );
    }
    assert!(network.dialled.lock().is_empty());
}

#[tokio::test]
async fn checked_answers_are_dialled_in_turn_and_a_new_connection_is_checked_afresh() {
    let server = Server::start(&[&[Step::Reply("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\nok")]]).await;
    let network =
        Scripted::routing("192.0.2.2", server.address).answering(&[&["192.0.2.1", "192.0.2.2"], &["10.0.0.1"]]);
    let client = guarded(&["192.0.2.0/24"], &network);
    assert_eq!(text(client.send(Reach::Operator, get("http://shop.test:81")).await).await, "ok");
    let rebound = client.send(Reach::Operator, get("http://shop.test:81")).await;
    assert!(matches!(rebound, Err(SendError::Blocked { .. })));
    assert_eq!(*network.dialled.lock(), ["192.0.2.1:81", "192.0.2.2:81"]);
    assert!(
        server.heads()[0].starts_with("GET / HTTP/1.1\r\n") && server.heads()[0].contains("host: shop.test:81\r\n")
    );
}

#[tokio::test]
async fn localhost_is_whichever_loopback_address_is_allowed() {
    for (allow, address, dialled) in [("127.0.0.0/8", "127.0.0.1", "127.0.0.1:80"), ("::1/128", "::1", "[::1]:80")] {
        let server = Server::start(&[&[OK]]).await;
        let network = Scripted::routing(address, server.address).answering(&[]);
        let response = guarded(&[allow], &network).send(Reach::Operator, get("http://app.localhost")).await;
        assert_eq!(text(response).await, "ok");
        assert_eq!(*network.dialled.lock(), [dialled]);
    }
}

#[tokio::test]
async fn a_provider_on_localhost_needs_no_look_up() {
    let server = Server::start(&[&[OK]]).await;
    let network = Scripted::routing("::1", server.address).answering(&[]);
    let client = Trusted::with_network(TrustedOptions::default(), network.clone());
    assert_eq!(text(client.send(get("http://localhost")).await).await, "ok");
    assert_eq!(*network.dialled.lock(), ["127.0.0.1:80", "[::1]:80"]);
}

#[tokio::test]
async fn a_caller_cannot_ride_on_the_operators_connection() {
    let server = Server::start(&[&[OK, OK]]).await;
    let client = Guarded::new(Policy { dev: false, allow: vec!["127.0.0.0/8".parse().unwrap()] }, TIMEOUT);
    assert_eq!(text(client.send(Reach::Operator, get(&server.url())).await).await, "ok");
    assert!(matches!(client.send(Reach::CallerChosen, get(&server.url())).await, Err(SendError::Blocked { .. })));
    assert_eq!(server.connections(), [0]);
}

#[tokio::test]
async fn a_redirect_is_returned_unfollowed() {
    let redirect = Step::Reply("HTTP/1.1 307 Moved\r\nlocation: /next\r\ncontent-length: 0\r\n\r\n");
    let server = Server::start(&[&[redirect, OK]]).await;
    assert_eq!(dev().send(Reach::Operator, get(&server.url())).await.unwrap().status(), 307);
    assert_eq!(server.connections(), [0]);
}

#[tokio::test]
async fn headers_are_completed_and_cannot_misframe_the_body() {
    let server = Server::start(&[&[OK, OK]]).await;
    let client = dev();
    let mut own = get(&server.url());
    for (name, value) in [("user-agent", "mine"), ("content-length", "9"), ("transfer-encoding", "chunked")] {
        own.headers_mut().insert(name, value.parse().unwrap());
    }
    text(client.send(Reach::Operator, own).await).await;
    text(client.send(Reach::Operator, post(&server.url())).await).await;
    let (host, version) = (server.address, env!("CARGO_PKG_VERSION"));
    let line = "/hidden?key=hidden HTTP/1.1\r\n";
    assert_eq!(
        server.heads(),
        [
            format!("GET {line}user-agent: mine\r\nhost: {host}\r\n\r\n"),
            format!("POST {line}user-agent: toolgate/{version}\r\nhost: {host}\r\ncontent-length: 0\r\n\r\n"),
        ]
    );
}

#[tokio::test]
async fn a_failure_to_connect_names_its_cause_and_nothing_secret() {
    let network = Scripted::default().answering(&[&["192.0.2.1"], &[]]);
    let client = Trusted::with_network(TrustedOptions::default(), network);
    for (url, message) in [
        ("http://a.test/hidden", "http://a.test: connection refused"),
        ("http://a.test/hidden", "http://a.test: the name has no address"),
        ("http://a.test/hidden", "http://a.test: no such name"),
        ("http://me:hidden@a.test", "the URL: it must not hold a user name or password"),
        ("http://a.test:99999", "the URL: its port must be a number from 1 to 65535"),
        ("/hidden", "the URL: it must start with http:// or https://"),
    ] {
        assert_eq!(client.send(get(url)).await.unwrap_err().to_string(), format!("could not connect to {message}"));
    }
}
