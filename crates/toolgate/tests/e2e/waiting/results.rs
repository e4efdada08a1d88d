//! Async tools, which answer 202 and deliver their result later.

use std::time::Duration;

use super::*;

on_both_databases!(a_result_ends_the_wait, a_result_may_come_before_the_202);

async fn exporting(site: Site, more: Value) -> Desk {
    let desk = Desk::open(site, with(json!({"async": true}), more)).await;
    desk.site.tools.on("/refund", Answer::text("").status(202));
    desk
}

async fn a_result_ends_the_wait(site: Site) {
    let desk = exporting(site, json!({})).await;
    let run = desk.ask(json!({})).await.expect_status(202);
    assert_eq!(run["waitingFor"][0]["kind"], "result");
    let deliver = |body| answer(&desk.node, &run, "result", body);
    deliver(json!({"content": "x".repeat(2 << 20)})).await.expect_status(413);
    deliver(json!({"documents": [{"source": {"type": "base64", "data": "not base64!"}}]})).await.expect_status(422);
    approve(&desk.node, &run).await.expect_status(409);

    let file = json!({"name": "export.txt", "source": {"type": "text", "text": "forty rows"}});
    let result = json!({"content": format!("exported for {TOKEN}"), "documents": [file]});
    deliver(result).await.ok();
    let ended = settled(&desk.node, &run).await;
    assert_eq!(
        (&ended["status"], &ended["toolCalls"][0]["result"]),
        (&json!("Succeeded"), &json!("exported for [redacted]"))
    );
    assert!(desk.site.provider.last().transcript.mentions("forty rows"));
    deliver(json!({"content": "another"})).await.expect_status(409);
    assert_eq!((desk.site.tools.count(), desk.node.files_containing(TOKEN).len()), (1, 0));
}

async fn a_result_may_come_before_the_202(site: Site) {
    let desk = exporting(site, json!({})).await;
    desk.site.tools.on("/refund", Answer::text("").status(202).delay(Duration::from_millis(1500)));
    let early = async {
        let call = desk.site.tools.wait_for(1).await.remove(0);
        let [run, call] =
            ["x-shuttle-run-id", "x-shuttle-tool-call-id"].map(|name| call.header(name).unwrap().to_owned());
        for _ in 0..2 {
            desk.node.post(&format!("/api/v1/runs/{run}/calls/{call}/result"), json!({"content": "done"})).await.ok();
        }
    };
    let (reply, ()) = tokio::join!(desk.ask(json!({})).into_future(), early);
    assert_eq!(settled(&desk.node, &reply.ok()).await["output"], "The tools said: done");
}

#[tokio::test]
async fn a_result_that_fails_or_never_comes_degrades_the_run() {
    let desk = exporting(Site::sqlite().await, json!({})).await;
    let run = desk.ask(json!({})).await.expect_status(202);
    answer(&desk.node, &run, "result", json!({"failure": {"code": 500, "message": "The disk is full."}})).await.ok();
    assert_eq!(settled(&desk.node, &run).await["status"], "Degraded");
    assert!(desk.site.provider.last().transcript.mentions("The disk is full."));

    desk.tool("refund", json!({"method": "POST", "async": true, "waitMs": 200})).await;
    let run = desk.ask(json!({})).await.ok();
    until("the wait to expire", async || desk.node.get(&path_of(&run)).await.ok()["status"] == "Degraded").await;
    assert_eq!(reason_of(&settled(&desk.node, &run).await, 0), "outcome_unknown");
}

#[tokio::test]
async fn an_async_tool_may_answer_at_once() {
    let desk = Desk::open(Site::sqlite().await, json!({"async": true})).await;
    assert_eq!(desk.ask(json!({})).await.expect_status(200)["toolCalls"][0]["result"], "refunded");
}
