use std::time::Duration;

use toolgate_egress::*;

use crate::support::*;

const SILENCE: Step = Step::Reply("");

#[tokio::test]
async fn every_kind_of_finished_body_frees_its_connection() {
    let chunked = Step::Reply("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n");
    let server = Server::start(&[&[OK, chunked, Step::Reply("HTTP/1.1 204 No Content\r\n\r\n"), OK, OK]]).await;
    let client = trusted();
    for expected in ["ok", "ok", ""] {
        assert_eq!(text(client.send(post(&server.url())).await).await, expected);
    }
    drop(client.send(post(&server.url())).await.unwrap());
    assert_eq!(text(client.send(post(&server.url())).await).await, "ok");
    assert_eq!(server.connections(), [0; 5]);
}

#[tokio::test]
async fn a_provider_request_that_meets_a_close_is_left_to_its_caller_to_repeat() {
    let server = Server::start(&[&[OK, SILENCE], &[OK]]).await;
    let client = trusted();
    assert_eq!(text(client.send(post(&server.url())).await).await, "ok");
    let error = client.send(post(&server.url())).await.unwrap_err();
    assert!(matches!(error, SendError::Broken(_)) && !error.to_string().contains("hidden"), "{error}");
    assert_eq!(server.connections(), [0, 0]);
}

#[tokio::test]
async fn a_request_is_not_resent_once_a_response_has_begun() {
    for begun in ["HTTP/1.1 200 OK\r\ncontent-", "not HTTP\r\n\r\n"] {
        let server = Server::start(&[&[OK, Step::Reply(begun)], &[OK]]).await;
        let client = trusted();
        text(client.send(get(&server.url())).await).await;
        assert!(matches!(client.send(get(&server.url())).await, Err(SendError::Broken(_))));
        assert_eq!(server.connections(), [0, 0]);
    }
}

#[tokio::test]
async fn a_failed_resend_does_not_claim_that_nothing_was_sent() {
    let server = Server::start(&[&[OK, SILENCE]]).await;
    let client = Trusted::with_network(
        TrustedOptions::default(),
        Scripted::routing("192.0.2.1", server.address).answering(&[&["192.0.2.1"]]),
    );
    text(client.send(get("http://a.test")).await).await;
    assert!(matches!(client.send(get("http://a.test")).await, Err(SendError::Broken(_))));
}

#[tokio::test]
async fn a_tool_call_is_resent_only_if_it_is_a_get() {
    let server = Server::start(&[&[OK, SILENCE], &[OK, SILENCE], &[OK]]).await;
    let client = dev();
    for _ in 0..2 {
        assert_eq!(text(client.send(Reach::Operator, get(&server.url())).await).await, "ok");
    }
    assert!(matches!(client.send(Reach::Operator, post(&server.url())).await, Err(SendError::Broken(_))));
    assert_eq!(server.connections(), [0, 0, 1, 1]);
}

#[tokio::test]
async fn a_post_avoids_a_connection_that_ended_while_idle() {
    for farewell in ["", "HTTP/1.1 408 Request Timeout\r\n\r\n"] {
        let server = Server::start(&[&[OK, Step::Cue, Step::Write(farewell)], &[OK]]).await;
        let client = dev();
        for _ in 0..2 {
            assert_eq!(text(client.send(Reach::Operator, post(&server.url())).await).await, "ok");
            server.cue().await;
        }
        assert_eq!(server.connections(), [0, 1]);
        assert_eq!(server.heads()[0], server.heads()[1]);
    }
}

#[tokio::test]
async fn an_idle_tool_connection_is_closed() {
    let server = Server::start(&[&[OK, Step::Hold]]).await;
    let client = dev();
    text(client.send(Reach::Operator, get(&server.url())).await).await;
    idle_for(60).await;
    server.until_client_closes().await;
}

async fn idle_for(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}

/// The connection that each call took, when each but the first came after a pause of so many seconds.
async fn connections_after(
    pauses: &[u64],
    reply: Step,
    request: fn(&str) -> http::Request<bytes::Bytes>,
) -> Vec<usize> {
    let server = Server::start(&[&[reply; 8][..]; 4]).await;
    let client = dev();
    for pause in [0].iter().chain(pauses) {
        idle_for(*pause).await;
        assert_eq!(text(client.send(Reach::Operator, request(&server.url())).await).await, "ok");
    }
    server.connections()
}

#[tokio::test]
async fn a_get_reuses_a_connection_that_has_been_idle_for_long() {
    assert_eq!(connections_after(&[3, 40, 55], OK, get).await, [0, 0, 0, 1]);
}

#[tokio::test]
async fn a_post_reuses_a_connection_only_well_before_the_server_would_close_it() {
    let announcing = Step::Reply("HTTP/1.1 200 OK\r\nkeep-alive: max=9, timeout=5\r\ncontent-length: 2\r\n\r\nok");
    assert_eq!(connections_after(&[3, 3, 5], announcing, post).await, [0, 0, 0, 1]);
    // The first connection, left idle, shows how long a silent server waits.
    assert_eq!(connections_after(&[3, 3, 3, 20], OK, post).await, [0, 1, 1, 1, 1]);
}

#[tokio::test]
async fn silent_addresses_of_one_family_do_not_hold_up_the_other() {
    let server = Server::start(&[&[OK]]).await;
    let silent = &["2001:db8::1", "2001:db8::2", "2001:db8::3", "2001:db8::4", "2001:db8::5", "192.0.2.1"];
    let network = Scripted { is_silent: true, ..Scripted::routing("192.0.2.1", server.address) }.answering(&[silent]);
    let client = Trusted::with_network(TrustedOptions::default(), network.clone());
    assert_eq!(text(client.send(post("http://a.test")).await).await, "ok");
    assert_eq!(network.dialled.lock()[..2], ["[2001:db8::1]:80", "192.0.2.1:80"]);
}

#[tokio::test]
async fn an_abandoned_request_closes_its_connection() {
    let server = Server::start(&[&[SILENCE, Step::Hold]]).await;
    let client = trusted();
    tokio::select! {
        _ = client.send(post(&server.url())) => panic!("the server does not answer"),
        () = until(|| !server.heads().is_empty()) => {}
    }
    server.until_client_closes().await;
}
