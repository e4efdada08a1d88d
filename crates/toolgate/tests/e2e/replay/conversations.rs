//! Finding runs by their conversation and by their words.

use toolgate_testkit::{Answer, Reply};

use super::*;
use crate::waiting::on_both_databases;

on_both_databases!(
    runs_that_continue_one_another_share_an_id,
    a_run_that_waited_on_a_lost_node_keeps_its_transcript,
    runs_are_found_by_their_words,
);

async fn conversation_of(node: &Gateway, run: &Value) -> String {
    record_of(node, run).await["conversationId"].as_str().unwrap().to_owned()
}

async fn runs_that_continue_one_another_share_an_id(site: Site) {
    let node = site.node().start().await;
    // Both open with the same words, and get the same answer.
    let (mut one, mut other, mut ids) = (Vec::new(), Vec::new(), Vec::new());
    let first = say(&node, &mut one, "Hi", json!({})).await;
    for text in ["two", "three"] {
        ids.insert(0, say(&node, &mut one, text, json!({})).await["id"].take());
    }
    say(&node, &mut other, "Hi", json!({})).await;
    let unrelated = say(&node, &mut other, "else", json!({})).await;
    let conversation = conversation_of(&node, &first).await;
    ids.push(first["id"].clone());
    assert_eq!(listed(&node, &format!("conversationId={conversation}")).await, ids);
    assert_eq!(listed(&node, &format!("conversationId={conversation}&limit=2")).await, ids[..2]);
    assert!(listed(&node, &format!("conversationId={conversation}&status=Failed")).await.is_empty());
    assert_ne!(conversation_of(&node, &unrelated).await, conversation);

    let page = node.get(&format!("/console/runs/{}", ids[1].as_str().unwrap())).await.text;
    for (rel, id) in [("prev", &ids[2]), ("next", &ids[0])] {
        assert!(page.contains(&format!(r#"rel="{rel}" href="/console/runs/{}"#, id.as_str().unwrap())), "{page}");
    }
    assert!(page.contains("Earlier messages (2)") && page.contains("You said: Hi"), "{page}");
    let request = node.get(&format!("/console/runs/{}/responses/0/request", ids[0].as_str().unwrap())).await;
    assert!(request.status == 200 && request.text.contains("three"), "{}", request.text);

    let named = say(&node, &mut one, "four", json!({"conversationId": "ticket-7"})).await;
    let follows = say(&node, &mut one, "five", json!({})).await;
    let by_header = ask(&node, json!({})).header("x-shuttle-conversation-id", "ticket-7").await.ok();
    assert_eq!(
        listed(&node, "conversationId=ticket-7").await,
        [by_header, follows, named].map(|mut run| run["id"].take())
    );
}

async fn a_run_that_waited_on_a_lost_node_keeps_its_transcript(site: Site) {
    let mut node = site.node().start().await;
    let refund = json!({"webUrl": site.tools.url("/refund"), "method": "POST", "approval": "caller"});
    node.put("/api/v1/tools/refund", with(tool("refund", "order"), refund)).await.ok();
    let mut history = Vec::new();
    let first = say(&node, &mut history, &prose(1, 500), json!({})).await;
    history.push(user("Refund it."));
    let waiting = ask(&node, json!({"messages": history, "serverTools": ["refund"]})).await.expect_status(202);
    assert_eq!(list(&transcript_of(&node, &waiting).await["messages"]).len(), 4);

    node.kill();
    node.restart().await;
    let decision = format!("/calls/{}/decision", waiting["waitingFor"][0]["callId"].as_str().unwrap());
    node.post(&path_of(&waiting, &decision), json!({"approve": true})).await.ok();
    until("the run to end", async || record_of(&node, &waiting).await["status"] == "Succeeded").await;
    history.extend_from_slice(list(&record_of(&node, &waiting).await["messages"]));
    assert_eq!(gist(list(&transcript_of(&node, &waiting).await["messages"])), gist(&history));
    for (attempt, request) in site.provider.requests()[1..].iter().enumerate() {
        assert_eq!(node.get(&path_of(&waiting, &format!("/responses/{attempt}/request"))).await.ok(), request.json);
    }
    let next = say(&node, &mut history, "Thanks.", json!({})).await;
    assert_eq!(conversation_of(&node, &next).await, conversation_of(&node, &first).await);
}

async fn runs_are_found_by_their_words(site: Site) {
    let node = site.node().start().await;
    site.add_tool(&node).await;
    site.tools.on("/stock", Answer::text(r#"{"town": "Z\u00fcrich"}"#));
    site.provider.script([Reply::call("stock", json!({"item": "Walnut"})), Reply::text("Plenty left.")]);
    let called = ask(&node, json!({"serverTools": ["stock"]})).await.ok()["id"].take();
    let mut history = Vec::new();
    let first = say(&node, &mut history, "Hello, marmalade", json!({})).await["id"].take();
    let second = say(&node, &mut history, &format!("Hello {} quince", prose(1, 900)), json!({})).await["id"].take();

    for (words, expected) in [
        ("walnut+plenty", vec![&called]),
        ("Z%C3%9CRICH", vec![&called]),
        ("%22plenty+left%22", vec![&called]),
        ("%22left+plenty%22", vec![]),
        ("marmalade", vec![&first]),
        ("quince", vec![&second]),
        ("succeeded", vec![]),
        ("hello&tool=stock", vec![&called]),
    ] {
        assert_eq!(listed(&node, &format!("q={words}")).await.iter().collect::<Vec<_>>(), expected, "{words}");
    }
    let page = node.get("/api/v1/runs?q=hello&limit=2").await.ok();
    assert_eq!(listed(&node, &format!("q=hello&cursor={}", page["nextCursor"].as_str().unwrap())).await, [called]);
    let (_, other) = new_key(&[&node], json!({})).await;
    assert_eq!(node.get("/api/v1/runs?q=hello").key(&other).await.ok()["data"], json!([]));
    let page = node.get("/console/runs?q=quince").await.text;
    assert!(page.contains(second.as_str().unwrap()) && !page.contains(first.as_str().unwrap()));
}
