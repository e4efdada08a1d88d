//! Following a run from outside, on any node.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::watch;
use toolgate_model::{Run, Status};
use toolgate_wire::Error;

use crate::Store;
use crate::log::read_run;

const EVENTS_AT_ONCE: i64 = 256;

/// The runs that someone on this node follows.
#[derive(Default)]
pub(crate) struct Watchers(Mutex<HashMap<String, watch::Sender<()>>>);

impl Watchers {
    pub fn notify<'a>(&self, run_ids: impl Iterator<Item = &'a String>) {
        let watched = self.0.lock();
        if !watched.is_empty() {
            run_ids.filter_map(|id| watched.get(id)).for_each(|sender| sender.send_replace(()));
        }
    }
}

pub struct RunWatch {
    store: Store,
    run_id: String,
    changes: watch::Receiver<()>,
}

pub enum Progress {
    /// The next events, each with its number.
    Events(Vec<(u64, Vec<u8>)>),
    /// There is nothing new, and the run goes on.
    Pending,
    /// The run has ended or waits, and there are no more events.
    Halted {
        run: Box<Run>,
        last_event: u64,
    },
    Gone,
}

impl Store {
    pub fn watch(&self, run_id: &str) -> RunWatch {
        let changes = self.shared().watchers.0.lock().entry(run_id.to_owned()).or_default().subscribe();
        RunWatch { store: self.clone(), run_id: run_id.to_owned(), changes }
    }
}

impl RunWatch {
    /// Resolves when the run may have changed.
    pub async fn changed(&mut self) {
        _ = tokio::time::timeout(self.store.poll_every(), self.changes.changed()).await;
    }

    /// What there is after the event with the number `after`. With `None`, events are not read.
    pub async fn progress(&self, after: Option<u64>) -> Result<Progress, Error> {
        let id = self.run_id.clone();
        self.store
            .read(move |db| {
                // The record is read before the events, so the events of a run that has halted are all there.
                let sql = "SELECT s.status FROM runs r JOIN series s ON s.id = r.series WHERE r.id = ?1";
                let Some(status) = db.texts(sql, &[(&id).into()])?.pop() else { return Ok(Progress::Gone) };
                let run = if status == Status::Pending.as_str() { None } else { read_run(db, &id)? };
                let sql = "SELECT number, body FROM events WHERE run_id = ?1 AND number > ?2 ORDER BY number LIMIT ?3";
                let page = after.map(|after| [(&id).into(), (after as i64).into(), EVENTS_AT_ONCE.into()]);
                let rows = db.each(sql, page)?.pop().unwrap_or_default().rows;
                let events = rows.iter().map(|row| Ok((row.integer(0)? as u64, row.bytes(1)?.to_vec())));
                Ok(match run.filter(|run| run.status != Status::Pending) {
                    _ if !rows.is_empty() => Progress::Events(events.collect::<Result<_, Error>>()?),
                    Some(run) => {
                        let sql = "SELECT coalesce(max(number), 0) FROM events WHERE run_id = ?1 AND number <= ?2";
                        let last_event = db.integer(sql, &[(&id).into(), (after.unwrap_or(0) as i64).into()])? as u64;
                        Progress::Halted { run: Box::new(run), last_event }
                    }
                    None => Progress::Pending,
                })
            })
            .await
    }
}

impl Drop for RunWatch {
    fn drop(&mut self) {
        let mut watched = self.store.shared().watchers.0.lock();
        // This watch's own receiver is still counted.
        if watched.get(&self.run_id).is_some_and(|sender| sender.receiver_count() == 1) {
            watched.remove(&self.run_id);
        }
    }
}
