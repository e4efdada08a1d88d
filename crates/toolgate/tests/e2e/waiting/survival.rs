//! Background runs whose node is killed or stopped.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use toolgate_testkit::{At, Postgres};

use super::*;
use crate::operations::trial;

on_both_databases!(killed_again_and_again, a_stopping_node_hands_its_runs_on);

#[tokio::test]
async fn a_read_is_placed_again_and_a_write_is_not() {
    let mut desk = Desk::open(Site::sqlite().await, json!({})).await;
    desk.tool("quick", json!({"method": "POST"})).await;
    let slow = Answer::text("late").delay(Duration::from_secs(25));
    desk.site.tools.on("/refund", slow.clone()).on_each("/lookup", [slow, Answer::text("shipped")]);
    let order = json!({"order": "o-1"});
    desk.site.provider.push(call_of("refund").and_call("lookup", &order).and_call("quick", &order));
    let run = desk.ask(json!({"background": true, "serverTools": ["refund", "lookup", "quick"]})).await.ok();
    desk.site.tools.wait_for(3).await;
    until("one outcome", async || desk.node.get(&path_of(&run)).await.ok()["toolCalls"][2]["result"] == "in stock")
        .await;

    desk.node.restart().await;
    let waiting = settled(&desk.node, &run).await;
    assert_eq!((&waiting["waitingFor"][0]["kind"], desk.site.tools.count()), (&json!("token"), 3));
    let resume = || desk.node.post(&format!("{}/resume", path_of(&run)), json!({}));
    resume().await.expect_status(400);
    desk.as_app(resume()).await.ok();
    let ended = settled(&desk.node, &run).await;
    assert_eq!(
        (reason_of(&ended, 0), &ended["toolCalls"][1]["result"]),
        (&json!("outcome_unknown"), &json!("shipped"))
    );
    assert_eq!(["/refund", "/lookup", "/quick"].map(|path| desk.calls_to(path)), [1, 2, 1]);
    assert_eq!(
        (desk.site.tools.last().header("x-tool-token"), desk.node.files_containing(TOKEN).len()),
        (Some(TOKEN), 0)
    );
}

#[tokio::test]
async fn a_waiting_run_keeps_its_files() {
    let mut desk = Desk::open(Site::sqlite().await, json!({"approval": "caller"})).await;
    let file = json!({"name": "receipt.txt", "source": {"type": "base64", "data": "UGFpZCAxMiBldXJvcw=="}});
    let messages = [with(user("Hello"), json!({"documents": [file]}))];
    let run = desk.ask(json!({"messages": messages})).await.expect_status(202);
    desk.node.restart().await;
    desk.as_app(approve(&desk.node, &run)).await.ok();
    assert_eq!(settled(&desk.node, &run).await["status"], "Succeeded");
    assert!(desk.site.provider.last().transcript.mentions("Paid 12 euros"));
}

async fn a_stopping_node_hands_its_runs_on(site: Site) {
    let mut desk = Desk::open(site, json!({})).await;
    let stalled = Reply::text("one two three").stall(At::FirstDelta, Duration::from_secs(50));
    desk.site.provider.script([stalled, Reply::text("Again.")]);
    let mut stream = desk.ask(json!({"background": true, "stream": true})).stream().await;
    let delta = stream.until("content.delta").await;
    assert!(desk.node.terminate().await.success());
    desk.node.restart().await;
    let path = format!("/api/v1/runs/{}/events?after={}", delta.json["runId"].as_str().unwrap(), delta.id.unwrap());
    let events: Vec<_> = [delta].into_iter().chain(desk.node.get(&path).await.events()).collect();
    assert_eq!((text_in(&events), &*events.last().unwrap().name), ("Again.".into(), "run.completed"));
}

#[tokio::test]
async fn the_node_that_holds_the_token_continues_whichever_took_the_decision() {
    let Some(site) = Site::postgres().await else { return };
    let desk = Desk::open(site, json!({"approval": "caller"})).await;
    let other = desk.site.node().start().await;
    let run = desk.ask(json!({})).await.expect_status(202);
    approve(&other, &run).await.ok();
    let events = other.get(&format!("{}/events", path_of(&run))).await.events();
    assert_eq!(text_in(&events), "The tools said: refunded");
    assert_eq!((desk.site.tools.count(), desk.site.tools.last().header("x-tool-token")), (1, Some(TOKEN)));
}

/// Each run reads, is approved, refunds, and answers. Runs are started and answered until the node is killed.
async fn killed_again_and_again(site: Site) {
    let mut desk = Desk::open(site, json!({"approval": "caller"})).await;
    desk.site.tools.on("/refund", Answer::text("refunded").delay(Duration::from_millis(15)));
    desk.site.provider.respond_with(|request| match request.transcript.results().len() {
        0 => call_of("lookup"),
        1 => call_of("refund"),
        _ => Reply::text("It is done.").pace(Duration::from_millis(3)),
    });
    let (kills, mut started, mut approved) = (trial::size(2, 50), Vec::new(), Vec::new());
    for kill in 0..kills {
        let kill_at = Instant::now() + Duration::from_millis(300 + kill * 37 % 200);
        while Instant::now() < kill_at {
            started.push(desk.ask(json!({"background": true})).await.ok());
            answer_waits(&desk, &mut approved).await;
        }
        desk.node.kill();
        // A dead node's lease would otherwise take 20 seconds to end.
        desk.site.database_url.iter().for_each(|url| _ = Postgres::shared().unwrap().sql(url, "DELETE FROM nodes"));
        desk.node.restart().await;
    }

    let mut refunds = HashMap::<_, usize>::new();
    for run in &started {
        while settled(&desk.node, run).await["status"] == "Waiting" {
            answer_waits(&desk, &mut approved).await;
        }
    }
    for call in desk.site.tools.requests() {
        assert_eq!(call.header("x-tool-token"), Some(TOKEN));
        *refunds.entry(call.header("x-shuttle-run-id").unwrap().to_owned()).or_default() +=
            usize::from(call.path == "/refund");
    }
    let mut unknown = 0;
    for run in &started {
        let (ended, refunds) =
            (settled(&desk.node, run).await, refunds.get(run["id"].as_str().unwrap()).copied().unwrap_or(0));
        let is_unknown = reason_of(&ended, 1) == "outcome_unknown";
        assert!(
            ended["output"] == "It is done." && (refunds == 1 || (is_unknown && refunds == 0)),
            "{refunds} {ended}"
        );
        assert_eq!(approved.iter().filter(|id| **id == run["id"]).count(), 1, "a decision was lost: {ended}");
        assert_eq!(text_in(&desk.node.get(&format!("{}/events", path_of(run))).await.events()), "It is done.");
        unknown += usize::from(is_unknown);
    }
    assert!(desk.node.files_containing(TOKEN).is_empty());
    if let Some(url) = &desk.site.database_url {
        let tables = "runs chapters steps waits events families claims".split(' ');
        let rows = tables.map(|table| Postgres::shared().unwrap().sql(url, &format!("SELECT * FROM {table}")));
        let in_hex: String = TOKEN.bytes().map(|byte| format!("{byte:02x}")).collect();
        assert!(!rows.collect::<String>().contains(&in_hex));
    }
    println!("{kills} kills: {} runs, of whose refunds {unknown} have an unknown outcome", started.len());
}

/// Approves, or hands the token over, for every run that waits.
async fn answer_waits(desk: &Desk, approved: &mut Vec<Value>) {
    for listed in list(&desk.node.get("/api/v1/runs?status=Waiting&limit=1000").await.ok()["data"]) {
        let run = desk.node.get(&path_of(listed)).await.ok();
        match run["waitingFor"][0]["kind"].as_str() {
            Some("approval") => approved.push(approve(&desk.node, &run).await.ok()["id"].take()),
            Some(_) => _ = desk.as_app(desk.node.post(&format!("{}/resume", path_of(&run)), json!({}))).await,
            None => {}
        }
    }
}
