//! Who shares a stateful server's session, and what happens when it ends.

use std::collections::HashSet;

use toolgate_testkit::eventually;

use super::*;

#[tokio::test]
async fn only_the_same_key_with_the_same_token_shares_a_session() {
    let setup = Setup::start(STATEFUL).await;
    let (first, second) = tokio::join!(setup.call(), setup.call());
    assert!([first, second].iter().all(|call| call["result"] == "three results"));
    assert_eq!(setup.remote.received("initialize").len(), 1);

    setup.run().header("x-shuttle-callback-token", "token-of-another-caller").await.ok();
    setup.run().key(&setup.run_key().await).await.ok();
    setup.run().header("x-shuttle-customer-id", "acme").await.ok();
    let calls = setup.remote.received("tools/call");
    assert_eq!(calls.iter().map(|call| call.header("mcp-session-id").unwrap()).collect::<HashSet<_>>().len(), 4);
}

#[tokio::test]
async fn an_expired_session_is_renewed_and_closed_without_the_token() {
    let setup = Setup::start(STATEFUL).await;
    setup.call().await;
    setup.remote.sessions.lock().clear();
    assert_eq!(setup.call().await["result"], "three results");
    assert_eq!((setup.remote.received("initialize").len(), setup.remote.received("tools/call").len()), (2, 3));

    let closing = || setup.remote.http.requests().into_iter().find(|request| request.method == "DELETE");
    let closing = eventually("the old session's end", closing).await;
    assert_eq!((closing.header("x-tool-token"), closing.header("x-key")), (None, Some(SECRET)));
}

#[tokio::test]
async fn a_call_is_retried_only_once() {
    let setup = Setup::start(STATEFUL).await;
    setup.remote.script(|_| Answer::text("Bad Request: No valid session ID provided").status(400));
    assert_eq!(setup.call().await["failure"]["code"], 400);
    assert_eq!(setup.remote.received("tools/call").len(), 2);
}
