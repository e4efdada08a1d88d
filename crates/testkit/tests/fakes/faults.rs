//! Scripted faults, as a client sees them.

use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use toolgate_testkit::{Answer, At, FakeProvider, Host, Reply, Request, ToolServer};

use crate::conversation::Conversation;
use crate::replies::payloads;

const FOR_EVER: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn errors_arrive_where_they_are_scripted() {
    for host in Host::DIALECTS {
        let fake = FakeProvider::start(host).await;
        let (whole, streamed) = (Conversation::question(host, ""), Conversation::question(host, "").streamed());
        let says = || Reply::text("alpha omega");

        fake.push(Reply::error(429, "Slow down").header("retry-after", "7"));
        let reply = streamed.to(&fake).await;
        assert_eq!(
            (reply.status, reply.header("retry-after"), reply.text.contains("Slow down")),
            (429, Some("7"), true)
        );

        fake.push(Reply::error_in_200(500, "Broke"));
        assert!(whole.to(&fake).await.ok().to_string().contains("Broke"));

        fake.push(says().fail(At::FirstDelta, 503, "Busy"));
        let events = payloads(host.dialect(), &streamed.to(&fake).await);
        let [.., delta, error] = &events[..] else { panic!("{events:?}") };
        assert!(delta.to_string().contains("alpha") && error.to_string().contains("Busy"), "{events:?}");

        fake.push(says().cut(At::End));
        let events = payloads(host.dialect(), &streamed.to(&fake).await);
        let text = json!(events).to_string();
        let ends = ["end_turn", "\"stop\"", "response.completed", "STOP", "COMPLETE"];
        assert!(text.contains("omega") && !ends.iter().any(|end| text.contains(end)), "{text}");

        for broken in [says().reset(At::FirstDelta), Reply::disconnect()] {
            fake.push(broken);
            assert!(streamed.to(&fake).try_send().await.is_err());
        }
        assert!(fake.requests().iter().all(|request| !request.hung_up() && request.refusal.is_none()));
    }
}

#[tokio::test]
async fn a_client_that_leaves_is_noticed() {
    let fake = FakeProvider::start(Host::Anthropic).await;
    let question = Conversation::question(Host::Anthropic, "");
    fake.script([Reply::text("one two").stall(At::FirstDelta, FOR_EVER), Reply::sensible().delay(FOR_EVER)]);

    let mut stream = question.clone().streamed().to(&fake).stream().await;
    assert_eq!(stream.until("content_block_delta").await.json["delta"]["text"], "one ");
    assert!(!fake.last().hung_up());
    stream.hang_up();
    fake.last().wait_for_hang_up().await;

    let waiting = tokio::spawn(question.to(&fake).into_future());
    fake.wait_for(2).await;
    waiting.abort();
    fake.last().wait_for_hang_up().await;
}

#[tokio::test]
async fn a_socket_can_close_after_offering_to_stay_open() {
    let server = ToolServer::start().await;
    server.on("/", Answer::text("done").then_close());
    let mut socket = tokio::net::TcpStream::connect(("127.0.0.1", server.port())).await.unwrap();
    socket.write_all(b"GET / HTTP/1.1\r\nhost: here\r\n\r\n").await.unwrap();
    let mut reply = String::new();
    socket.read_to_string(&mut reply).await.unwrap();
    assert!(reply.ends_with("done") && !reply.contains("connection: close"), "{reply}");
}

#[tokio::test]
async fn the_tool_server_answers_by_path_and_records() {
    let server = ToolServer::start().await;
    server.on_each("/flaky", [Answer::text("").status(503), Answer::json(json!({"ok": true}))]);
    server.on_with("/echo", |request| Answer::text(request.query_value("q").unwrap_or_default()));
    let get = |path| Request::new("GET", &server.url(path));

    for status in [503, 200, 200] {
        get("/flaky").await.expect_status(status);
    }
    get("/other").await.expect_status(404);
    assert_eq!(get("/echo?q=a%26b+c").header("x-tool-token", "t").await.text, "a&b c");
    assert_eq!((server.count(), server.last().header("x-tool-token")), (5, Some("t")));
    assert!(server.requests().iter().all(|request| !request.hung_up()));
}
