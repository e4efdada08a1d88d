//! Runs that go on without their caller, and readers who follow them.

use std::time::Duration;

use toolgate_testkit::At;

use super::*;

on_both_databases!(a_reader_who_resumes_after_any_event_ends_with_the_runs_text, a_run_under_way_can_be_cancelled);

async fn a_reader_who_resumes_after_any_event_ends_with_the_runs_text(site: Site) {
    let desk = Desk::open(site, json!({})).await;
    let slowly = |reply: Reply| reply.pace(Duration::from_millis(30));
    desk.site.provider.script([
        slowly(Reply::text("Let me look that up. ").and_call("lookup", json!({"order": "o-1"}))),
        slowly(Reply::text("This turn is lost half way.").reset(At::FirstDelta)),
        slowly(Reply::text("It is in stock, and ships today.")),
    ]);
    let mut stream = desk.ask(json!({"background": true, "stream": true})).stream().await;
    let run = json!({"id": stream.until("content.delta").await.json["runId"]});
    stream.hang_up();

    let path = format!("{}/events", path_of(&run));
    let all = desk.node.get(&path).await.events();
    assert_eq!((&*all[0].name, &*all.last().unwrap().name), ("run.started", "run.completed"));
    assert!(all.is_sorted_by(|a, b| a.id.unwrap() < b.id.unwrap()) && all.iter().any(|it| it.name == "turn.restarted"));
    assert_eq!(text_in(&all), "Let me look that up. It is in stock, and ships today.");
    for (position, event) in all.iter().enumerate().take(all.len() - 1) {
        let rest = desk.node.get(&path).header("last-event-id", event.id.unwrap().to_string()).await.events();
        assert!(rest.iter().map(|it| (it.id, &it.data)).eq(all[position + 1..].iter().map(|it| (it.id, &it.data))));
    }
}

async fn a_run_under_way_can_be_cancelled(site: Site) {
    let desk = Desk::open(site, json!({})).await;
    for (background, turn) in [(true, 1), (false, 2)] {
        desk.site.provider.push(Reply::text("one two").stall(At::FirstDelta, Duration::from_secs(50)));
        let mut stream = desk.ask(json!({"background": background, "stream": true})).stream().await;
        let run = json!({"id": stream.until("content.delta").await.json["runId"]});
        desk.node.post(&format!("{}/cancel", path_of(&run)), json!({})).await.ok();
        assert_eq!(stream.until("run.failed").await.json["data"]["reason"], "cancelled");
        assert_eq!(
            (&settled(&desk.node, &run).await["status"], desk.site.provider.count()),
            (&json!("Cancelled"), turn)
        );
    }
}

#[tokio::test]
async fn a_cancel_lets_a_placed_call_finish() {
    let desk = Desk::open(Site::sqlite().await, json!({})).await;
    desk.site.tools.on("/refund", Answer::text("refunded").delay(Duration::from_millis(600)));
    let run = desk.ask(json!({"background": true})).await.expect_status(202);
    assert_eq!(run["status"], "Pending");
    desk.site.tools.wait_for(1).await;
    desk.node.post(&format!("{}/cancel", path_of(&run)), json!({})).await.ok();
    let ended = settled(&desk.node, &run).await;
    assert_eq!((&ended["status"], &ended["toolCalls"][0]["result"]), (&json!("Cancelled"), &json!("refunded")));
    assert_eq!(desk.site.provider.count(), 1);
}

#[tokio::test]
async fn a_bad_request_is_refused_at_once_and_a_wait_has_an_end() {
    let desk = Desk::open(Site::sqlite().await, json!({})).await;
    desk.ask(json!({"background": true, "serverTools": ["none"]})).await.expect_status(422);
    desk.site.provider.push(Reply::text("Late.").delay(Duration::from_secs(50)));
    let run = desk.ask(json!({"background": true})).await.expect_status(202);
    assert_eq!(desk.node.get(&format!("{}?wait=0.2", path_of(&run))).await.ok()["status"], "Pending");
    desk.node.get(&format!("{}?wait=-1", path_of(&run))).await.expect_status(400);
    let (_, other) = new_key(&[&desk.node], json!({})).await;
    desk.node.get(&format!("{}/events", path_of(&run))).key(&other).await.expect_status(404);
    desk.node.post(&format!("{}/cancel", path_of(&run)), json!({})).key(&other).await.expect_status(404);
}

#[tokio::test]
async fn a_repeated_key_finds_the_background_run() {
    let desk = Desk::open(Site::sqlite().await, json!({"approval": "caller"})).await;
    let start = async || desk.ask(json!({"background": true})).header("idempotency-key", "one").await.ok();
    let run = settled(&desk.node, &start().await).await;
    assert_eq!(start().await["waitingFor"], run["waitingFor"]);
    approve(&desk.node, &run).await.ok();
    settled(&desk.node, &run).await;
    assert_eq!((&start().await["status"], desk.calls_to("/refund")), (&json!("Succeeded"), 1));
}

#[tokio::test]
async fn without_recorded_content_the_state_is_kept_only_until_the_end() {
    const SAID: &str = "a-canary-in-the-prompt";
    let site = Site::sqlite().await;
    let node = site.node().toml("[log]\nrecord_content = false");
    let mut desk = Desk::open_with(site, node, json!({"approval": "caller"})).await;
    desk.site.provider.push(Reply::text(SAID).and_call("refund", json!({"order": SAID})));
    let run = desk.ask(json!({"messages": [user(SAID)]})).await.expect_status(202);
    assert!(settled(&desk.node, &run).await["waitingFor"][0]["arguments"].as_str().unwrap().contains(SAID));
    approve(&desk.node, &run).await.ok();
    assert_eq!(settled(&desk.node, &run).await["status"], "Succeeded");
    assert!(desk.site.provider.last().transcript.mentions(SAID));
    desk.node.terminate().await;
    assert!(desk.node.files_containing(SAID).is_empty());
}

#[tokio::test]
async fn a_deleted_run_does_not_go_on() {
    let desk = Desk::open(Site::sqlite().await, json!({"approval": "caller"})).await;
    let run = desk.ask(json!({})).await.expect_status(202);
    desk.node.delete(&path_of(&run)).await.ok();
    approve(&desk.node, &run).await.expect_status(404);
    assert_eq!(desk.site.tools.count(), 0);
}
