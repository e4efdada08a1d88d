//! Finds the conversation that a run continues.
//!
//! A run that has ended has a facet that stands for its conversation's state. A request that sends that history back
//! computes the same label. A conversation's first run has no id stored: it is made from the run's own.

use std::borrow::Cow;

use serde::Deserialize;
use toolgate_model::{Run, conversation_started_by};
use toolgate_wire::Error;

use super::entry::{Entry, Facet};
use super::list::{RunFilter, matching_ids};
use crate::Store;
use crate::db::{Db, Row, damaged};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Earlier {
    id: String,
    conversation_id: Option<String>,
}

impl Store {
    /// The ids of the runs just before and just after this one in its conversation. They are of the same key.
    pub async fn neighbours(&self, run: &Run) -> Result<(Option<String>, Option<String>), Error> {
        let (id, key_id, conversation) = (run.id.clone(), run.key_id.clone(), run.conversation());
        self.read(move |db| {
            let sql =
                "SELECT run_id FROM facets WHERE label = ?1 AND series IN (SELECT id FROM series WHERE key_id = ?2)
                       AND run_id > ?3 ORDER BY run_id LIMIT 1";
            let later =
                db.texts(sql, &[Facet::Conversation(&conversation).label().into(), (&key_id).into(), (&id).into()])?;
            let (conversation_id, key_id, cursor) = (Some(conversation), Some(key_id), Some(id));
            let earlier = matching_ids(db, &RunFilter { conversation_id, key_id, cursor, ..RunFilter::default() }, 1)?;
            Ok((earlier.into_iter().next(), later.into_iter().next()))
        })
        .await
    }
}

/// The run that a conversation's id was made from, if it was made from one.
pub(super) fn first_run(conversation: &str) -> Option<String> {
    conversation.strip_prefix("conv_").filter(|rest| rest.len() == 30).map(|rest| format!("run_{rest}"))
}

/// The entries, each with the id of its conversation if it continues one.
pub(super) fn link<'a>(db: &mut Db, entries: &[&'a Entry]) -> Result<Vec<Cow<'a, Entry>>, Error> {
    let sql = "SELECT run_id FROM facets WHERE label = ?1 AND run_id < ?2 ORDER BY run_id DESC LIMIT 8";
    let wanted = entries.iter().filter_map(|entry| Some([entry.continues?.into(), (&entry.id).into()]));
    let mut found = db.each(sql, wanted)?.into_iter();
    let mut linked = Vec::with_capacity(entries.len());
    for &entry in entries {
        let candidates = entry.continues.and_then(|_| found.next()).unwrap_or_default().rows;
        linked.push(match choose(db, &candidates, &entry.id)? {
            Some(conversation) => Cow::Owned(in_conversation(entry, &conversation)?),
            None => Cow::Borrowed(entry),
        });
    }
    Ok(linked)
}

/// Conversations can open with the very same words. Then the newest that has not gone on yet is taken.
fn choose(db: &mut Db, candidates: &[Row], run_id: &str) -> Result<Option<String>, Error> {
    let mut newest = None;
    for candidate in candidates {
        let rows = db.query("SELECT coalesce(summary, record) FROM runs WHERE id = ?1", &candidate.0)?;
        let Some(Ok(Earlier { id, conversation_id })) = rows.first().map(|row| row.json(0)) else { continue };
        let conversation = conversation_id.unwrap_or_else(|| conversation_started_by(&id));
        let later = "SELECT series FROM facets WHERE label = ?1 AND run_id > ?2 AND run_id < ?3 LIMIT 1";
        let between = [Facet::Conversation(&conversation).label().into(), (&id).into(), run_id.into()];
        if candidates.len() == 1 || db.query(later, &between)?.is_empty() {
            return Ok(Some(conversation));
        }
        newest.get_or_insert(conversation);
    }
    Ok(newest)
}

fn in_conversation(entry: &Entry, conversation: &str) -> Result<Entry, Error> {
    let mut entry = entry.clone();
    entry.facets.push(Facet::Conversation(conversation).label().to_be_bytes());
    for object in [&mut entry.record].into_iter().chain(&mut entry.summary) {
        object.pop();
        object.extend_from_slice(br#","conversationId":"#);
        serde_json::to_writer(&mut *object, conversation).map_err(damaged)?;
        object.push(b'}');
    }
    Ok(entry)
}
