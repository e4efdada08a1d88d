//! A call that is held until someone decides.

use std::time::Duration;

use super::*;

on_both_databases!(
    a_call_is_placed_once_it_is_approved,
    a_denial_is_a_result_and_no_fault,
    a_wait_expires,
    a_childs_wait_is_its_parents,
    cancelling_ends_a_waiting_family,
);

fn gated() -> Value {
    json!({"approval": "caller"})
}

async fn a_call_is_placed_once_it_is_approved(site: Site) {
    let desk = Desk::open(site, gated()).await;
    desk.site.provider.push(call_of("refund").and_call("lookup", json!({"order": "o-1"})));
    let response = desk.ask(json!({})).await;
    let run = response.expect_status(202);
    assert_eq!((response.header("x-run-status"), &run["status"]), (Some("Waiting"), &json!("Waiting")));
    let wait = &run["waitingFor"][0];
    assert_eq!((&wait["kind"], &wait["runId"], &wait["name"]), (&json!("approval"), &run["id"], &json!("refund")));
    assert_eq!(wait["targetUrl"], desk.site.tools.url("/refund"));
    assert_eq!((desk.calls_to("/lookup"), desk.calls_to("/refund")), (1, 0));
    assert_eq!(list(&desk.node.get("/api/v1/runs?status=Waiting").await.ok()["data"])[0]["waitingFor"][0], *wait);

    answer(&desk.node, &run, "decision", json!({"approve": true, "by": "the night shift"})).await.ok();
    let ended = settled(&desk.node, &run).await;
    assert_eq!(
        (&ended["status"], &ended["output"]),
        (&json!("Succeeded"), &json!("The tools said: refunded | in stock"))
    );
    let approval = &ended["toolCalls"][0]["approval"];
    assert_eq!((&approval["approved"], &approval["by"]), (&json!(true), &json!("the night shift")));
    assert_eq!((desk.site.tools.last().header("x-tool-token"), ended.get("waitingFor")), (Some(TOKEN), None));

    approve(&desk.node, &run).await.expect_status(200);
    answer(&desk.node, &run, "decision", json!({"approve": false})).await.expect_status(409);
    assert_eq!((desk.calls_to("/lookup"), desk.calls_to("/refund")), (1, 1));
    let usage = desk.node.get("/api/v1/usage").await.ok();
    assert_eq!(
        (&usage["total"]["runs"], &usage["total"]["costUsd"]),
        (&json!(1), &ended["usage"]["costUsd"]),
        "{usage}"
    );
}

async fn a_denial_is_a_result_and_no_fault(site: Site) {
    let desk = Desk::open(site, gated()).await;
    let run = desk.ask(json!({})).await.expect_status(202);
    let decisions = [false, false].map(|approve| json!({"approve": approve, "message": "Too late."}));
    let [first, second] = decisions.map(|body| answer(&desk.node, &run, "decision", body).into_future());
    let (first, second) = tokio::join!(first, second);
    assert_eq!((first.status, second.status, approve(&desk.node, &run).await.status), (200, 200, 409));
    let ended = settled(&desk.node, &run).await;
    assert_eq!(
        (&ended["status"], reason_of(&ended, 0), desk.site.tools.count()),
        (&json!("Succeeded"), &json!("denied"), 0)
    );
    assert!(desk.site.provider.last().transcript.mentions("Too late."));
}

async fn a_wait_expires(site: Site) {
    let desk = Desk::open(site, with(gated(), json!({"waitMs": 300}))).await;
    let run = desk.ask(json!({})).await.expect_status(202);
    until("the wait to expire", async || desk.node.get(&path_of(&run)).await.ok()["status"] == "Degraded").await;
    assert_eq!(reason_of(&settled(&desk.node, &run).await, 0), "approval_expired");
    approve(&desk.node, &run).await.expect_status(409);
    assert_eq!(desk.site.tools.count(), 0);
}

/// A run whose agent's child waits for an approval.
async fn waiting_family(desk: &Desk) -> Value {
    let template = json!({"name": "main", "model": "lab/small", "template": "Help.", "tools": ["refund"]});
    desk.node.put("/api/v1/flows/help", json!({"templates": [template]})).await.ok();
    desk.node.put("/api/v1/tools/helper", json!({"name": "helper", "toolType": "agent", "flow": "help"})).await.ok();
    let run = desk.ask(json!({"serverTools": ["helper"]})).await.expect_status(202);
    assert_eq!(run["waitingFor"][0]["runId"], run["toolCalls"][0]["childRunId"]);
    run
}

async fn a_childs_wait_is_its_parents(site: Site) {
    let desk = Desk::open(site, gated()).await;
    let run = waiting_family(&desk).await;
    let child = json!({"id": run["waitingFor"][0]["runId"]});
    assert_eq!(settled(&desk.node, &child).await["status"], "Waiting");
    // The parent's id leads to the child's call too.
    let through_parent =
        format!("{}/calls/{}/decision", path_of(&run), run["waitingFor"][0]["callId"].as_str().unwrap());
    desk.node.post(&through_parent, json!({"approve": true})).await.ok();
    let ended = settled(&desk.node, &run).await;
    assert_eq!(ended["output"], "The tools said: The tools said: refunded");
    assert_eq!((&ended["usage"]["outputTokens"], desk.calls_to("/refund")), (&json!(80), 1));
    assert_eq!(settled(&desk.node, &child).await["status"], "Succeeded");
    desk.node.post(&through_parent, json!({"approve": true})).await.expect_status(200);
}

async fn cancelling_ends_a_waiting_family(site: Site) {
    let desk = Desk::open(site, gated()).await;
    let run = waiting_family(&desk).await;
    for _ in 0..2 {
        desk.node.post(&format!("{}/cancel", path_of(&run)), json!({})).await.ok();
        assert_eq!(settled(&desk.node, &run).await["status"], "Cancelled");
    }
    let child = settled(&desk.node, &json!({"id": run["waitingFor"][0]["runId"]})).await;
    assert_eq!((&child["status"], reason_of(&child, 0)), (&json!("Cancelled"), &json!("not_run")));
    approve(&desk.node, &run).await.expect_status(409);
    assert_eq!(desk.site.tools.count(), 0);
}

#[tokio::test]
async fn only_those_who_may_decide_do() {
    let desk = Desk::open(Site::sqlite().await, gated()).await;
    desk.tool("refund", json!({"approval": "caller", "environmentOverrides": {"production": {"approval": "admin"}}}))
        .await;
    let ((_, own), (_, other)) = (new_key(&[&desk.node], json!({})).await, new_key(&[&desk.node], json!({})).await);
    let run = desk.ask(json!({"environment": "production"})).key(&own).await.expect_status(202);
    approve(&desk.node, &run).key(&other).await.expect_status(404);
    approve(&desk.node, &run).key(&own).await.expect_status(403);
    desk.node
        .post(&format!("{}/calls/none/decision", path_of(&run)), json!({"approve": true}))
        .await
        .expect_status(404);
    answer(&desk.node, &run, "decision", json!({"approved": true})).await.expect_status(422);
    answer(&desk.node, &run, "result", json!({"content": "refunded"})).await.expect_status(409);
    assert_eq!(settled(&desk.node, &run).await["status"], "Waiting");

    let run = desk.ask(json!({})).key(&own).await.expect_status(202);
    approve(&desk.node, &run).key(&own).await.ok();
    assert_eq!(settled(&desk.node, &run).await["status"], "Succeeded");
}

#[tokio::test]
async fn nobody_is_asked_about_a_call_that_cannot_be_placed() {
    let desk = Desk::open(Site::sqlite().await, gated()).await;
    desk.site.provider.push(Reply::call("refund", json!({"order": 7})));
    assert_eq!(reason_of(&desk.ask(json!({})).await.expect_status(200), 0), "invalid_arguments");
}

#[tokio::test]
async fn an_approval_does_not_hold_for_another_target() {
    let desk = Desk::open(Site::sqlite().await, gated()).await;
    for change in [json!({"webUrl": "/other"}), json!({"method": "DELETE"}), json!({"approval": "admin"})] {
        desk.tool("refund", with(gated(), json!({"method": "POST"}))).await;
        let run = desk.ask(json!({})).await.expect_status(202);
        desk.tool("refund", with(with(gated(), json!({"method": "POST"})), change)).await;
        approve(&desk.node, &run).await.ok();
        assert_eq!(
            (reason_of(&settled(&desk.node, &run).await, 0), desk.site.tools.count()),
            (&json!("tool_changed"), 0)
        );
    }
}

#[tokio::test]
async fn a_decision_does_not_wait_for_a_slow_call_beside_it() {
    let desk = Desk::open(Site::sqlite().await, gated()).await;
    desk.site.tools.on("/lookup", Answer::text("late").delay(Duration::from_secs(25)));
    desk.site.provider.push(call_of("refund").and_call("lookup", json!({"order": "o-1"})));
    let run = desk.ask(json!({"background": true})).await.expect_status(202);
    let record = async || desk.node.get(&path_of(&run)).await.ok();
    until("the wait to show", async || record().await.get("waitingFor").is_some()).await;
    approve(&desk.node, &record().await).await.ok();
    until("the refund's result", async || record().await["toolCalls"][0]["result"] == "refunded").await;
    assert_eq!(record().await["toolCalls"][1]["result"], Value::Null);
}

#[tokio::test]
async fn a_stream_ends_at_the_wait_and_resumes_after_it() {
    let desk = Desk::open(Site::sqlite().await, gated()).await;
    desk.site.provider.push(Reply::text("One moment. ").and_call("refund", json!({"order": "o-1"})));
    let mut events = desk.ask(json!({"stream": true})).await.events();
    let (waiting, id) = events.last().map(|last| (last.json["data"].clone(), last.id.unwrap())).unwrap();
    assert_eq!(events.last().unwrap().name, "run.waiting");
    let resume = async || desk.node.get(&format!("{}/events?after={id}", path_of(&waiting))).await.events();
    assert!(resume().await.iter().map(|event| (&*event.name, event.id)).eq([("run.waiting", Some(id))]));

    approve(&desk.node, &waiting).await.ok();
    events.extend(resume().await);
    assert_eq!(
        (text_in(&events), &*events.last().unwrap().name),
        ("One moment. The tools said: refunded".into(), "run.completed")
    );
    let whole = desk.node.get(&format!("{}/events", path_of(&waiting))).await.events();
    assert!(text_in(&whole) == text_in(&events) && whole.iter().all(|event| event.name != "run.waiting"));
}

#[tokio::test]
async fn a_compatible_request_stays_open_while_its_run_waits() {
    let desk = Desk::open(Site::sqlite().await, gated()).await;
    let body = json!({"model": "lab/small", "messages": [{"role": "user", "content": "Hello"}]});
    let request = desk.as_app(desk.node.post("/v1/chat/completions", body)).header("x-shuttle-tools", "refund");
    let decided = async { approve(&desk.node, &newest_run_once(&desk.node, "Waiting").await).await.ok() };
    let (reply, _) = tokio::join!(request.into_future(), decided);
    assert_eq!(reply.ok()["choices"][0]["message"]["content"], "The tools said: refunded");
}

#[tokio::test]
async fn a_revoked_keys_run_places_no_further_call() {
    let desk = Desk::open(Site::sqlite().await, gated()).await;
    let (id, key) = new_key(&[&desk.node], json!({})).await;
    let waiting = desk.ask(json!({})).key(&key).await.expect_status(202);
    desk.site.provider.always(call_of("lookup").delay(Duration::from_millis(700)));
    let revoked = async {
        desk.site.provider.wait_for(2).await;
        desk.node.delete(&format!("/api/v1/keys/{id}")).await.ok()
    };
    let (looping, _) = tokio::join!(desk.ask(json!({})).key(&key).into_future(), revoked);
    looping.expect_status(401);
    approve(&desk.node, &waiting).await.ok();
    assert_eq!(settled(&desk.node, &waiting).await["error"]["reason"], "unauthorized");
    assert_eq!(desk.site.tools.count(), 0);
}
