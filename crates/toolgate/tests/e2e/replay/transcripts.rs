//! What the log keeps of a conversation, and how much room that takes.

use toolgate_testkit::{Answer, Host, Reply};

use super::*;
use crate::waiting::on_both_databases;

on_both_databases!(a_flows_chat_is_whole_at_every_turn, deleting_frees_what_no_other_run_needs);

async fn a_flows_chat_is_whole_at_every_turn(site: Site) {
    let node = site.node().start().await;
    site.add_tool(&node).await;
    site.tools.on("/stock", Answer::text(prose(9, 700)));
    let system = prose(8, 400);
    let template = json!({"name": "main", "model": "lab/small", "systemPrompt": system, "template": "At [[time]].",
                          "tools": ["stock"], "parameters": {"temperature": 0.5}});
    node.put("/api/v1/flows/chat", json!({"templates": [template]})).await.ok();
    let (mut history, mut runs) = (Vec::new(), Vec::new());
    for turn in 0..4 {
        history.push(user(&prose(turn, 300)));
        let body = json!({"messages": history, "parameters": {"time": turn}});
        let reply = node.post("/api/v1/flows/chat/runs", body).await.ok();
        let record = record_of(&node, &reply).await;
        history.extend_from_slice(list(&record["messages"]));
        runs.push((record, [&[user(&format!("At {turn}."))], &history[..]].concat()));
    }
    for (turn, (record, said)) in runs.iter().enumerate() {
        let transcript = transcript_of(&node, record).await;
        assert_eq!(gist(list(&transcript["messages"])), gist(said));
        assert_eq!((&transcript["systemPrompt"], &record["systemPrompt"]), (&json!(system), &json!(system)));
        assert_eq!(
            (&transcript["tools"][0]["name"], &transcript["variables"]),
            (&json!("stock"), &json!({"time": turn}))
        );
        assert_eq!((&transcript["parameters"], transcript.get("partial")), (&json!({"temperature": 0.5}), None));
        // The record reads as it always did, though it no longer holds these texts itself.
        assert_eq!(gist(list(&record["input"])), gist(&[said[0].clone(), user(&prose(turn, 300))]));
        assert_eq!(record["toolCalls"][0]["result"], prose(9, 700));
        assert_eq!([&record["output"], &record["responses"][1]["textResponse"]], [&said.last().unwrap()["value"]; 2]);
    }
}

async fn deleting_frees_what_no_other_run_needs(site: Site) {
    let node = site.node().start().await;
    let (mut history, mut runs) = (Vec::new(), Vec::new());
    let more = json!({"systemPrompt": prose(50, 900), "tools": [tool("idle", &prose(51, 400))], "parameters": {"toolUse": {"type": "none"}}});
    for turn in 0..5 {
        runs.push(say(&node, &mut history, &prose(turn, 900), more.clone()).await);
    }
    let (_, other) = new_key(&[&node], json!({})).await;
    let same = ask(&node, with(json!({"messages": history[..9]}), more)).key(&other).await.ok();
    node.get(&path_of(&runs[4], "/transcript")).key(&other).await.expect_status(404);
    node.get(&path_of(&runs[4], "/responses/0/request")).key(&other).await.expect_status(404);
    assert_ne!(record_of(&node, &same).await["conversationId"], record_of(&node, &runs[4]).await["conversationId"]);

    for run in [&runs[0], &runs[1], &runs[2], &runs[4], &same] {
        node.delete(&path_of(run, "")).await.ok();
    }
    assert_eq!(gist(list(&transcript_of(&node, &runs[3]).await["messages"])), gist(&history[..8]));
    assert_eq!(node.get(&path_of(&runs[3], "/responses/0/request")).await.ok(), site.provider.requests()[3].json);
}

#[tokio::test]
async fn each_request_comes_back_as_its_provider_got_it() {
    let (node, upstreams) = gateway_with(&Host::DIALECTS).await;
    for Upstream { fake, model } in &upstreams {
        let (mut history, tools) = (Vec::new(), json!([tool("look", &prose(1, 30).replace([' ', '.'], ""))]));
        for turn in 0..6 {
            history.push(user(&if turn % 2 == 0 { "é \"yes\"".into() } else { prose(turn, 300) }));
            let body = json!({"model": model, "systemPrompt": prose(7, 300), "messages": history, "tools": tools});
            let reply = generate(&node, body, turn == 3).await;
            assert_eq!(node.get(&path_of(&reply, "/responses/0/request")).await.text.as_bytes(), fake.last().bytes);
            history.extend_from_slice(list(&reply["messages"]));
            history.extend(calls_in(&reply).iter().map(|call| result(call["id"].as_str().unwrap(), r#"{"a": 1}"#)));
        }

        // A retry sends the same request, and a repair another.
        let sent = fake.count();
        fake.script([
            Reply::error(503, "busy").header("retry-after", "0"),
            Reply::text("no"),
            Reply::text(r#"{"n":1}"#),
        ]);
        let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
        let reply =
            generate(&node, json!({"model": model, "messages": [user("Count.")], "responseSchema": schema}), false)
                .await;
        for (attempt, request) in fake.requests()[sent..].iter().enumerate() {
            assert_eq!(node.get(&path_of(&reply, &format!("/responses/{attempt}/request"))).await.ok(), request.json);
        }
        node.get(&path_of(&reply, "/responses/9/request")).await.expect_status(404);
    }
}

#[tokio::test]
async fn a_compatible_clients_run_has_a_transcript_and_tags() {
    let site = Site::sqlite().await;
    let node = site.node().start().await;
    let messages = json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "One"},
                          {"role": "assistant", "content": "Two"}, {"role": "user", "content": "Three"}]);
    let body =
        json!({"model": "lab/small", "messages": messages, "temperature": 0.25, "metadata": {"team": "billing"}});
    let reply = node.post("/v1/chat/completions", body).await;
    let run = json!({"id": reply.header("x-request-id")});
    let transcript = transcript_of(&node, &run).await;
    let said: Vec<_> = list(&transcript["messages"]).iter().map(|message| &message["value"]).collect();
    assert_eq!(said, ["One", "Two", "Three", "You said: Three"]);
    assert_eq!(transcript["systemPrompt"], "Be brief.");
    assert_eq!(node.get(&path_of(&run, "/responses/0/request")).await.ok(), site.provider.last().json);
    assert_eq!(listed(&node, "tag=team:billing").await, [run["id"].clone()]);
    node.post(GENERATE, with(transcript, json!({"model": "lab/small"}))).await.ok();
}

#[tokio::test]
async fn neither_files_nor_unrecorded_content_reach_the_store() {
    let site = Site::sqlite().await;
    let node = site.node().start().await;
    let file = json!({"name": "a.txt", "source": {"type": "text", "text": "the file's own words"}});
    let messages = json!([with(user("Read."), json!({"documents": [file]})), {"type": "content", "value": "Done."}, user("Again.")]);
    let run = ask(&node, json!({"messages": messages})).await.ok();
    assert_eq!(transcript_of(&node, &run).await["messages"][0]["documents"][0]["source"]["size"], 20);
    assert!(
        node.get(&path_of(&run, "/responses/0/request")).await.text.contains("(a file, which the log does not keep)")
    );
    assert_eq!(replay(&node, &run, json!({})).await.expect_status(422)["reason"], "not_replayable");
    assert!(node.files_containing("own words").is_empty());

    let node = site.node().toml("[log]\nrecord_content = false").start().await;
    let (mut history, more) = (Vec::new(), json!({"systemPrompt": "canary", "variables": {"a": "canary"}}));
    say(&node, &mut history, "canary", more.clone()).await;
    let run = say(&node, &mut history, &prose(1, 5000), more).await;
    let transcript = transcript_of(&node, &run).await;
    assert_eq!((&transcript["partial"], &transcript["messages"]), (&json!(true), &json!([])));
    node.get(&path_of(&run, "/responses/0/request")).await.expect_status(404);
    assert_eq!(replay(&node, &run, json!({})).await.expect_status(422)["reason"], "not_replayable");
    assert!(node.files_containing("canary").is_empty());
}

/// Returns the size of the conversation as JSON, and how much the database's file grew by.
async fn stored_size(host: Host, turns: usize, turn_bytes: usize) -> (usize, usize) {
    let (mut node, upstreams) = gateway_with(&[host]).await;
    let file = node.data_dir().join("toolgate.db");
    let size = || std::fs::metadata(&file).unwrap().len() as usize;
    node.terminate().await;
    let before = size();
    node.restart().await;
    let (mut history, Upstream { fake, model }) = (Vec::new(), &upstreams[0]);
    let tools: Vec<_> =
        (0..10).map(|n| with(tool(&format!("t{n}"), "q"), json!({"description": prose(n, 300)}))).collect();
    let more = json!({"model": model, "systemPrompt": prose(0, 3000), "tools": tools});
    for turn in 0..turns {
        fake.push(Reply::text(prose(2 * turn + 1, turn_bytes * 3 / 4)));
        say(&node, &mut history, &prose(2 * turn, turn_bytes / 4), more.clone()).await;
    }
    node.terminate().await;
    (json!([history, more]).to_string().len(), size() - before)
}

#[tokio::test]
async fn a_conversation_takes_less_than_twice_its_size() {
    let (own, stored) = stored_size(Host::Anthropic, 100, 4000).await;
    assert!(stored < 2 * own, "{own} bytes take {stored}");
}

#[tokio::test]
#[ignore = "a trial, which prints figures"]
async fn trial_of_500_turns() {
    for turn_bytes in [1000, 4000] {
        let (own, stored) = stored_size(Host::Anthropic, 500, turn_bytes).await;
        println!("500 turns of {turn_bytes} bytes: {own} bytes take {stored}, {:.2} times", stored as f64 / own as f64);
    }
}
