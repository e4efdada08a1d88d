use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use toolgate_model::transcript::{Recording, TranscriptOptions};
use toolgate_model::{Journal, Run};
use toolgate_store::{LogSettings, Store};
use toolgate_wire::{Message, Part, Prompt};

use crate::support::*;

on_both!(
    branching_conversations_survive_any_order_of_deletion,
    retention_frees_transcripts_and_older_records_are_partial
);

fn recorded(store: &Store, mut run: Run, history: &[Message], answer: &str) -> Run {
    let prompt = Prompt { messages: history.to_vec(), ..Prompt::default() };
    (run.input, run.messages) = (history[history.len() - 1..].to_vec(), vec![Part::Content(answer.into()).into()]);
    let secret = store.transcript_secret().unwrap();
    run.recording = Recording::start(secret, &run, &prompt, history.to_vec(), &TranscriptOptions::default());
    run
}

fn assert_empty(site: &Site) {
    for table in ["transcripts", "chunks", "chunk_bodies", "facets"] {
        assert_eq!(site.sql(&format!("SELECT count(*) FROM {table}")), Some(0), "{table}");
    }
    assert_eq!(site.sql("SELECT bytes FROM log_size"), Some(0));
}

async fn branching_conversations_survive_any_order_of_deletion(site: Site) {
    let (store, mut random) = (site.open().await, StdRng::seed_from_u64(20));
    let mut histories = vec![vec![Message::user("Hi"), Part::Content("Hello".into()).into()]];
    let mut runs = Vec::new();
    for turn in 0..60 {
        let mut history = histories[random.random_range(histories.len().saturating_sub(4)..histories.len())].clone();
        if random.random_bool(0.2) {
            history.remove(random.random_range(2..=history.len()).min(history.len() - 1));
            history.push(Part::Content("edited".into()).into());
        }
        history.extend((0..[1, 1, 1, 30][turn % 4]).map(|line| Message::user(format!("{} {line}", turn % 7))));
        let key = ["key_a", "key_b"][usize::from(turn % 5 == 0)];
        let run = recorded(&store, run(json!({"keyId": key})), &history, &"so ".repeat(random.random_range(1..400)));
        histories.push([&history[..], &run.messages].concat());
        runs.push((run, history));
    }
    for group in runs.chunks(7) {
        save_all(&store, group.iter().map(|(run, _)| run)).await;
    }
    save_all(&store, runs[..5].iter().map(|(run, _)| run)).await;

    runs.shuffle(&mut random);
    while let Some((run, history)) = runs.pop() {
        let read = store.run(&run.id).await.unwrap().unwrap();
        assert_eq!((&read.input, &read.messages), (&run.input, &run.messages));
        assert_eq!(store.transcript(&read).await.unwrap().messages, history);
        assert!(store.editor(None).delete_run(&run.id).await.unwrap());
    }
    assert_empty(&site);
}

async fn retention_frees_transcripts_and_older_records_are_partial(site: Site) {
    let store = site.open().await;
    let history = [Message::user("Hi"), Part::Content("Hello".into()).into(), Message::user("Go on")];
    let (old, plain) = (recorded(&store, run_at(ago(72), json!({})), &history, &"so ".repeat(400)), run(json!({})));
    save_all(&store, [&old, &plain]).await;
    assert!(store.transcript(&plain).await.unwrap().is_partial);
    store.close().await;

    let store = site.open_with(LogSettings { retention_days: 1, ..LogSettings::default() }).await;
    until("the old run to go", async || status(&store, &old).await.is_none()).await;
    store.editor(None).delete_run(&plain.id).await.unwrap();
    assert_empty(&site);
}
