//! Finds runs by words. An index would slow every write, so this reads the records, newest first, for a bounded time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use toolgate_model::transcript::main_text;
use toolgate_model::{Run, RunId};
use toolgate_wire::json::Text;
use toolgate_wire::{Error, Reason};

use super::list::{matching_ids, read_run};
use super::{RunFilter, RunPage, RunSummary};
use crate::Store;
use crate::db::Db;
use crate::transcripts::is_condensed;

const TIME_FOR_A_PAGE: Duration = Duration::from_millis(700);
/// Each batch is a short transaction of its own, so that other callers get their turn in between.
const BATCH: usize = 256;
const MAX_WORDS: usize = 16;

/// In lower case. A phrase in double quotes is one of them.
struct Words(Vec<String>);

impl Words {
    fn parse(query: &str) -> Result<Self, Error> {
        let parts = query.split('"').enumerate();
        let words =
            parts.flat_map(|(at, part)| if at % 2 == 1 { vec![part] } else { part.split_whitespace().collect() });
        let words: Vec<_> = words.filter(|word| !word.trim().is_empty()).map(str::to_lowercase).collect();
        if words.len() > MAX_WORDS {
            return Err(Error::new(Reason::InvalidQuery, format!("`q` may have up to {MAX_WORDS} words or phrases.")));
        }
        Ok(Self(words))
    }

    /// False if a record cannot have them. Only letters and digits of ASCII are sure to stand unescaped in its JSON.
    fn may_be_in(&self, record: &[u8]) -> bool {
        let Ok(record) = String::from_utf8(record.to_ascii_lowercase()) else { return false };
        let mut parts = self.0.iter().flat_map(|word| word.split(|c: char| !c.is_ascii_alphanumeric()));
        parts.all(|part| record.contains(part))
    }

    fn are_in(&self, run: &Run) -> bool {
        let messages = || run.input.iter().chain(&run.messages);
        let names = messages().filter_map(|message| Some(&message.call()?.name));
        let mut missing: Vec<_> = self.0.iter().collect();
        for text in messages().filter_map(main_text).chain(names).chain([&run.output]) {
            let text = plain(text).to_lowercase();
            missing.retain(|word| !text.contains(*word));
            if missing.is_empty() {
                return true;
            }
        }
        false
    }
}

/// Arguments and results are mostly JSON, which may spell a letter as an escape.
fn plain(text: &Text) -> String {
    let text = text.decode();
    let respelled = text.contains("\\u").then(|| serde_json::from_str::<Value>(&text).ok()).flatten();
    respelled.map_or_else(|| text.to_string(), |value| format!("{text}\n{value}"))
}

impl Store {
    pub(super) async fn runs_with_words(&self, filter: RunFilter, query: &str, limit: usize) -> Result<RunPage, Error> {
        let (words, until) = (Arc::new(Words::parse(query)?), Instant::now() + TIME_FOR_A_PAGE);
        let mut page = RunPage { next_cursor: filter.cursor.clone(), ..RunPage::default() };
        loop {
            let (words, filter) = (words.clone(), RunFilter { cursor: page.next_cursor.take(), ..filter.clone() });
            page = self.read(move |db| read_batch(db, &filter, &words, limit, until, page)).await?;
            let Some(cursor) = page.next_cursor.as_ref().filter(|_| page.data.len() < limit) else { return Ok(page) };
            if Instant::now() >= until {
                return Ok(RunPage { searched_until: RunId::start_of(cursor), ..page });
            }
        }
    }
}

/// Adds to the page, and leaves its cursor at the last run that was read. It reads at least one.
fn read_batch(
    db: &mut Db,
    filter: &RunFilter,
    words: &Words,
    limit: usize,
    until: Instant,
    mut page: RunPage,
) -> Result<RunPage, Error> {
    let ids = matching_ids(db, filter, BATCH + 1)?;
    // A record that is under way may leave out its earlier rounds, and large ones are read one at a time.
    let sql = "SELECT CASE WHEN length(record) < 65536 AND NOT EXISTS (SELECT 1 FROM chapters WHERE run_id = ?1)
               THEN record END FROM runs WHERE id = ?1";
    let records = db.each(sql, ids.iter().take(BATCH).map(|id| [id.into()]))?;
    for (position, (id, found)) in ids.iter().zip(&records).enumerate() {
        let record = found.rows.first().map(|row| row.optional_bytes(0)).transpose()?.flatten();
        if record.is_none_or(|record| is_condensed(record) || words.may_be_in(record)) {
            match read_run(db, id) {
                Ok(run) => page
                    .data
                    .extend(run.filter(|run| words.are_in(run)).map(|run| RunSummary::from(&run).with_conversation())),
                Err(_) => page.unreadable.push(id.clone()),
            }
        }
        page.next_cursor = (position + 1 < ids.len()).then(|| id.clone());
        if page.data.len() == limit || Instant::now() >= until {
            break;
        }
    }
    Ok(page)
}
