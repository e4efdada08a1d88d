//! Replaying recorded turns.

use futures_util::{StreamExt, stream};
use toolgate_testkit::{FakeProvider, Host, Reply};

use super::*;
use crate::console::with_form;

fn verdicts(replay: &Value) -> Vec<&Value> {
    list(&replay["steps"]).iter().map(|step| &step["verdict"]).collect()
}

#[tokio::test]
async fn each_turn_is_asked_with_the_recorded_results() {
    let site = Site::sqlite().await;
    let node = site.node().start().await;
    let refund = json!({"webUrl": site.tools.url("/refund"), "method": "POST"});
    node.put("/api/v1/tools/refund", with(tool("refund", "order"), refund)).await.ok();
    let refund = |order: Value| Reply::call("refund", json!({"order": order}));
    let both = |one: &str, other: &str| refund(one.into()).and_call("refund", json!({"order": other}));
    site.provider.script([both("a", "b"), refund("c".into()), Reply::text("Done.")]);
    let run = ask(&node, json!({"serverTools": ["refund"], "customerId": "ada"})).await.ok();

    site.provider.script([both("b", "a"), refund(7.into()), Reply::text("All done.")]);
    let replayed = replay(&node, &run, json!({"model": "lab/small"})).await.ok();
    assert_eq!(verdicts(&replayed), ["same", "arguments_differ", "same"]);
    assert_eq!([&replayed["verdict"], &replayed["output"]], ["arguments_differ", "All done."]);
    assert_eq!((&replayed["replayOf"], &replayed["usage"]["costUsd"]), (&run["id"], &json!(0.03)));
    assert_eq!(replayed["steps"][1]["recorded"], json!([{"name": "refund", "arguments": r#"{"order":"c"}"#}]));
    assert!(replayed["steps"][1]["replayed"][0]["problem"].is_string());
    let requests = site.provider.requests();
    assert!((0..3).all(|turn| requests[turn].json == requests[turn + 3].json));
    let page = node.get(&format!("/console/runs/{}", replayed["id"].as_str().unwrap())).await.text;
    assert!(page.contains("<ins>{&#34;order&#34;:7}</ins>") || page.contains("&#34;order&#34;: 7</ins>"), "{page}");

    site.provider.script([Reply::text("No."), refund("c".into()), refund("d".into())]);
    let console = format!("/console/runs/{}", run["id"].as_str().unwrap());
    let started = with_form(node.request("POST", &format!("{console}/replay")), &[("model", "lab/small")]).await;
    let second = json!({"id": started.header("location").unwrap().rsplit('/').next()});
    assert_eq!(verdicts(&record_of(&node, &second).await), ["calls_differ", "same", "calls_differ"]);
    assert!(node.get(&console).await.text.contains("calls differ"));
    assert_eq!(site.tools.count(), 3);

    assert_eq!(replay(&node, &replayed, json!({})).await.expect_status(422)["reason"], "not_replayable");
    let id = run["id"].as_str().unwrap();
    assert_eq!(listed(&node, &format!("replayOf={id}")).await, [second["id"].clone(), replayed["id"].clone()]);
    assert!(listed(&node, &format!("parentRunId={id}")).await.is_empty());
    node.delete("/api/v1/runs?customerId=ada").await.ok();
    assert!(listed(&node, "").await.is_empty());
}

#[tokio::test]
async fn another_version_is_rendered_from_the_same_request() {
    let site = Site::sqlite().await;
    let node = site.node().start().await;
    site.add_tool(&node).await;
    let save = async |system: &str, more: Value| {
        let template =
            json!({"name": "main", "model": "lab/small", "systemPrompt": system, "template": "For [[shop]]."});
        node.put("/api/v1/flows/help", json!({"templates": [with(template, more)]})).await.ok();
    };
    save("Old [[shop]]", json!({"tools": ["stock"], "parameters": {"topP": 0.5}})).await;
    let body = json!({"parameters": {"shop": "north"}, "messages": [user("Any left?")], "maxTokens": 77});
    let run = node.post("/api/v1/flows/help/runs", body).await.ok();
    save("New [[shop]]", json!({"responseSchema": {"type": "object", "required": ["n"]}})).await;

    site.provider.script([Reply::text(r#"{"n": 1}"#), Reply::text("no"), Reply::text("still no")]);
    let replayed = replay(&node, &run, json!({"version": 2})).await.ok();
    assert_eq!(verdicts(&replayed), ["calls_differ", "failed"]);
    assert_eq!([&replayed["status"], &replayed["steps"][1]["error"]["reason"]], ["Degraded", "schema_violation"]);
    let asked = &site.provider.requests()[2];
    assert!(asked.transcript.system.starts_with("New north") && asked.transcript.tools.is_empty());
    assert!(asked.transcript.mentions("For north.") && asked.transcript.mentions("Any left?"));
    assert!(asked.json.get("top_p").is_none() && asked.json.to_string().contains("77"));
    assert_eq!(verdicts(&replay(&node, &run, json!({})).await.ok()), ["same", "same"]);
    assert_eq!(site.tools.count(), 1);
}

#[tokio::test]
async fn a_replay_is_held_to_its_keys_limits() {
    let site = Site::sqlite().await;
    let node = site.node().start().await;
    let (_, key) = new_key(&[&node], json!({"models": ["lab/small"], "budgetUsd": 0.02})).await;
    let own = ask(&node, json!({"parameters": {"maxTokens": 20}})).key(&key).await.ok();
    let others = ask(&node, json!({})).await.ok();
    replay(&node, &others, json!({})).key(&key).await.expect_status(404);
    replay(&node, &own, json!({"model": "builtin/probe"})).key(&key).await.expect_status(403);
    replay(&node, &own, json!({})).key(&key).await.ok();
    assert!(replay(&node, &own, json!({})).key(&key).await.expect_status(402)["runId"].is_string());
    let (_, viewer) = new_key(&[&node], json!({"role": "viewer"})).await;
    replay(&node, &own, json!({})).key(&viewer).await.expect_status(403);
    assert_eq!(replay(&node, &own, json!({"version": 1})).await.expect_status(422)["reason"], "not_replayable");
}

/// Records writes, agents, approvals, the caller's own tools and flows, and replays each run on each dialect.
async fn mixed_runs_replay_on_every_dialect(count: usize) {
    let site = Site::sqlite().await;
    let (mut builder, mut fakes) = (site.node(), Vec::new());
    for host in Host::DIALECTS {
        fakes.push(FakeProvider::start(host).await);
        builder = builder.provider(fakes.last().unwrap());
    }
    let node = &builder.start().await;
    node.put("/api/v1/settings/callback-origins", json!({"origins": [site.tools.origin()]})).await.ok();
    site.add_tool(node).await;
    add_agent(node).await;
    let refund = json!({"webUrl": "/refund", "method": "POST", "approval": "caller"});
    node.put("/api/v1/tools/refund", with(tool("refund", "order"), refund)).await.ok();
    let template = json!({"name": "main", "model": "lab/small", "template": "Check.", "tools": ["stock"]});
    node.put("/api/v1/flows/check", json!({"templates": [template]})).await.ok();

    let (fakes, origin) = (&fakes, &site.tools.origin());
    let record = |number: usize| async move {
        let ask = |more| ask(node, with(json!({"model": fakes[number % fakes.len()].model()}), more));
        let own = json!({"tools": [tool("own", "q")]});
        match number % 5 {
            0 => drop(ask(json!({"serverTools": ["stock"], "parameters": {"toolUse": {"type": "any"}}})).await.ok()),
            1 => drop(ask(json!({"serverTools": ["helper"]})).await.ok()),
            2 => drop(node.post("/api/v1/flows/check/runs", json!({})).await.ok()),
            3 => {
                let reply = ask(own.clone()).await.ok();
                let answer = result(calls_in(&reply)[0]["id"].as_str().unwrap(), "mine");
                let messages = [&[user("Hello")], list(&reply["messages"]), &[answer]].concat();
                ask(with(own, json!({"messages": messages}))).await.ok();
            }
            _ => {
                let asked = ask(json!({"serverTools": ["refund"]})).header("x-shuttle-callback-url", origin);
                let run = asked.await.expect_status(202);
                let decision = format!("/calls/{}/decision", run["waitingFor"][0]["callId"].as_str().unwrap());
                node.post(&path_of(&run, &decision), json!({"approve": number.is_multiple_of(2)})).await.ok();
                until("the run to end", async || record_of(node, &run).await["status"] == "Succeeded").await;
            }
        }
    };
    stream::iter(0..count).for_each_concurrent(8, record).await;

    let (runs, calls) = (listed(node, "limit=1000").await, site.tools.count());
    assert!(runs.len() >= count && calls > 0);
    let pairs = runs.iter().flat_map(|id| fakes.iter().map(move |fake| (json!({"id": id}), fake.model())));
    let replays = stream::iter(pairs).for_each_concurrent(8, |(run, model)| async move {
        assert_eq!(replay(node, &run, json!({"model": model})).await.ok()["verdict"], "same", "{run} on {model}");
    });
    replays.await;
    assert_eq!(site.tools.count(), calls);
    fakes.iter().for_each(FakeProvider::assert_none_refused);
}

#[tokio::test]
async fn mixed_runs_replay_on_every_dialect_and_no_tool_is_called() {
    mixed_runs_replay_on_every_dialect(30).await;
}

#[tokio::test]
#[ignore = "a trial, which takes minutes"]
async fn trial_of_a_thousand_mixed_runs() {
    mixed_runs_replay_on_every_dialect(1000).await;
}
