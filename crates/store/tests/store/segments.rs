//! A long run, saved at every round.

use futures_util::future::try_join_all;
use serde_json::json;
use toolgate_model::{Journal, Offset, Run, Status};
use toolgate_store::{LogSettings, RunSummary, Store};

use crate::support::*;

on_both!(
    each_round_is_written_once_and_read_back_whole,
    states_that_share_a_commit_lose_nothing,
    an_interrupted_run_keeps_its_rounds_until_it_is_deleted,
    no_segment_is_written_without_content,
);

const RESULT_BYTES: i64 = 9000;
const SEGMENTS: &str = "SELECT count(*) FROM chapters";
const MISCOUNTED: &str = "SELECT bytes - (SELECT coalesce(sum(length(record)), 0) FROM runs)
    - (SELECT coalesce(sum(length(body)), 0) FROM chapters) FROM log_size";

/// Each state of a run of nine rounds: with a call placed, and then with its result.
fn states() -> Vec<Run> {
    let question = json!([{"type": "user", "value": "Count the stock."}]);
    let mut now = run(json!({"status": "Pending", "systemPrompt": "Be exact.", "input": question}));
    let mut states = Vec::new();
    for round in 1..10 {
        let (id, content) = (format!("call_{round}"), round.to_string().repeat(RESULT_BYTES as usize));
        let call = json!({"id": id, "name": "count", "arguments": format!("{{\"shelf\":{round}}}")});
        now.messages.push(parse(json!({"type": "toolCall", "call": call})));
        now.tool_calls.push(parse(call));
        states.push(now.clone());
        now.messages.push(parse(json!({"type": "toolResult", "result": {"id": id, "content": content}})));
        now.tool_calls.last_mut().unwrap().result = Some(content.into());
        states.push(now.clone());
    }
    states
}

async fn save_at_once(store: &Store, states: &[Run]) {
    let mut offset = Offset::default();
    let saves: Vec<_> = states.iter().map(|state| store.save_progress(state, &mut offset)).collect();
    try_join_all(saves).await.unwrap();
}

async fn each_round_is_written_once_and_read_back_whole(site: Site) {
    let (store, states, mut offset) = (site.open().await, states(), Offset::default());
    for state in &states {
        store.save_progress(state, &mut offset).await.unwrap();
        assert_eq!(store.run(&state.id).await.unwrap().as_ref(), Some(state));
        let summary = RunSummary { conversation_id: state.conversation(), ..state.into() };
        assert_eq!(store.runs(Default::default()).await.unwrap().data, [summary]);
    }
    assert!(site.sql("SELECT length(record) FROM runs").unwrap() < 3 * RESULT_BYTES);
    assert_eq!((site.sql(SEGMENTS), site.sql(MISCOUNTED)), (Some(4), Some(0)));

    let ended = in_state(states.last().unwrap(), Status::Succeeded);
    store.save(&ended).await.unwrap();
    assert_eq!(store.run(&ended.id).await.unwrap(), Some(ended));
    assert_eq!((site.sql(SEGMENTS), site.sql(MISCOUNTED)), (Some(0), Some(0)));
}

async fn states_that_share_a_commit_lose_nothing(site: Site) {
    let (store, going, ending) = (site.open().await, states(), states());
    save_at_once(&store, &going).await;
    assert_eq!(store.run(&going[0].id).await.unwrap().as_ref(), going.last());

    let (ended, mut offset) = (in_state(ending.last().unwrap(), Status::Succeeded), Offset::default());
    ending.iter().for_each(|state| drop(store.save_progress(state, &mut offset)));
    store.save(&ended).await.unwrap();
    assert_eq!(store.run(&ended.id).await.unwrap(), Some(ended));
    assert_eq!((site.sql(SEGMENTS), site.sql(MISCOUNTED)), (Some(4), Some(0)));
}

async fn an_interrupted_run_keeps_its_rounds_until_it_is_deleted(site: Site) {
    let (store, states) = (site.open().await, states());
    save_at_once(&store, &states).await;
    let (store, last) = (site.reopen(store).await, states.last().unwrap());
    until("the run is interrupted", async || status(&store, last).await == Some(Status::Interrupted)).await;
    let found = store.run(&last.id).await.unwrap().unwrap();
    assert_eq!(&Run { status: Status::Pending, error: None, ..found }, last);
    assert_eq!(usage(&store, json!({})).await.total.tool_calls, 9);

    assert!(store.editor(None).delete_run(&last.id).await.unwrap());
    assert_eq!((site.sql(SEGMENTS), site.sql(MISCOUNTED)), (Some(0), Some(0)));
}

async fn no_segment_is_written_without_content(site: Site) {
    let store = site.open_with(LogSettings { record_content: false, ..LogSettings::default() }).await;
    save_at_once(&store, &states()).await;
    assert!(site.sql(SEGMENTS) == Some(0) && !site.holds("Count the stock."));
}
