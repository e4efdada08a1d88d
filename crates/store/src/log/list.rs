//! Reading runs. Each filter walks an index from its newest match, so a rare value costs no more than a common one.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_model::{OriginSource, Run, RunId, Status};
use toolgate_wire::{Error, Reason};

use super::conversations::first_run;
use super::entry::Facet;
use super::{RunSummary, SeriesFilter, segment};
use crate::db::{Bindings, Db};
use crate::families::{ANSWERED_WAITS, without_answered};
use crate::transcripts::read_record;
use crate::{Store, time};

const DEFAULT_LIMIT: u32 = 50;
const MAX_LIMIT: u32 = 1000;
pub(super) const AFTER_ALL_IDS: &str = "\u{10ffff}";

/// A run must pass every filter that is given.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RunFilter {
    pub status: Option<Status>,
    pub flow: Option<String>,
    /// The id or the bare name of the model that took the last turn.
    pub model: Option<String>,
    pub environment: Option<String>,
    pub tag: Option<String>,
    pub customer_id: Option<String>,
    /// The name of a tool that the gateway was asked to run.
    pub tool: Option<String>,
    pub origin_source: Option<OriginSource>,
    /// Runs that started at or after this time (RFC 3339) or date.
    #[serde(deserialize_with = "time::from_query")]
    #[schemars(with = "Option<String>")]
    pub since: Option<Timestamp>,
    /// Runs that started before this time or date.
    #[serde(deserialize_with = "time::from_query")]
    #[schemars(with = "Option<String>")]
    pub until: Option<Timestamp>,
    pub key_id: Option<String>,
    pub parent_run_id: Option<String>,
    pub conversation_id: Option<String>,
    /// The replays of this run.
    pub replay_of: Option<String>,
    /// Words that must all be in the input, the output or the calls, in any case. Double quotes make a phrase.
    pub q: Option<String>,
    /// The `nextCursor` of the page before.
    pub cursor: Option<String>,
    /// The most runs on a page: 50 by default, and never more than 1,000.
    #[schemars(range(min = 1))]
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunPage {
    /// Newest first.
    pub data: Vec<RunSummary>,
    /// Null on the last page.
    pub next_cursor: Option<String>,
    /// The ids of the runs on this page whose records this gateway cannot read. Absent when there are none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unreadable: Vec<String>,
    /// A search by `q` ran out of time at runs of this age. `nextCursor` goes on from there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub searched_until: Option<Timestamp>,
}

impl Store {
    pub async fn run(&self, id: &str) -> Result<Option<Run>, Error> {
        let id = id.to_owned();
        self.read(move |db| read_run(db, &id)).await
    }

    pub async fn runs(&self, filter: RunFilter) -> Result<RunPage, Error> {
        let limit = filter.limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT) as usize;
        if limit == 0 {
            return Err(Error::new(Reason::InvalidQuery, "`limit` must be at least 1."));
        }
        if filter.cursor.as_ref().is_some_and(|cursor| !cursor.starts_with("run_")) {
            return Err(Error::new(Reason::InvalidQuery, "`cursor` must be the `nextCursor` of an earlier page."));
        }
        if let Some(query) = filter.q.clone().filter(|query| !query.trim().is_empty()) {
            return self.runs_with_words(filter, &query, limit).await;
        }
        self.read(move |db| {
            let mut ids = matching_ids(db, &filter, limit + 1)?;
            let next_cursor = (ids.len() > limit).then(|| ids[limit - 1].clone());
            ids.truncate(limit);
            let found =
                db.each("SELECT coalesce(summary, record) FROM runs WHERE id = ?1", ids.iter().map(|id| [id.into()]))?;
            let mut page = RunPage { next_cursor, ..RunPage::default() };
            for (id, found) in ids.into_iter().zip(found) {
                match found.rows.first().map(|row| row.json(0)) {
                    Some(Ok(summary)) => page.data.push(RunSummary::with_conversation(summary)),
                    Some(Err(_)) => page.unreadable.push(id),
                    None => {}
                }
            }
            Ok(page)
        })
        .await
    }
}

pub(crate) fn read_run(db: &mut Db, id: &str) -> Result<Option<Run>, Error> {
    // One statement, so that the run cannot move on between its record, its segments and its waits.
    let sql = format!(
        "SELECT record, CAST(NULL AS BYTEA), CAST(NULL AS BYTEA), CAST(NULL AS BYTEA), CAST(NULL AS BIGINT)
         FROM runs WHERE id = ?1
         UNION ALL SELECT NULL, body, NULL, NULL, NULL FROM chapters WHERE run_id = ?1
         UNION ALL SELECT NULL, NULL, {ANSWERED_WAITS}"
    );
    let (rows, mut run, mut segments, mut answered) = (db.query(&sql, &[id.into()])?, None, Vec::new(), Vec::new());
    for row in &rows {
        run = run.or(row.optional_bytes(0)?);
        segments.extend(row.optional_json(1)?);
        answered.extend(row.optional_bytes(2)?.map(|_| row));
    }
    let run = run.map(|record| read_record(db, record)).transpose()?.flatten();
    run.map(|run| without_answered(segment::restored(run, segments), &answered, 2)).transpose()
}

/// The newest `count` of them. `q` is not applied.
pub(super) fn matching_ids(db: &mut Db, filter: &RunFilter, count: usize) -> Result<Vec<String>, Error> {
    let mut ids = Search::new(filter, count).ids(db)?;
    // A conversation's first run has no facet for it.
    if let Some(first) = filter.conversation_id.as_deref().and_then(first_run).filter(|first| !ids.contains(first)) {
        let others = RunFilter { conversation_id: None, ..filter.clone() };
        let search = Search::new(&others, 1);
        let (from, before) = (search.from.clone().max(first.clone()), search.before.clone().min(first + "0"));
        ids.extend(Search { from, before, ..search }.ids(db)?);
        ids.truncate(count);
    }
    Ok(ids)
}

/// Finds the newest `count` matching ids in `from..before`.
struct Search<'a> {
    series: SeriesFilter<'a>,
    /// The likeliest to be rare comes first.
    facets: Vec<i64>,
    /// Replays share a facet with children, and are not wanted among them.
    without: Option<i64>,
    from: String,
    before: String,
    count: usize,
}

impl<'a> Search<'a> {
    fn new(filter: &'a RunFilter, count: usize) -> Self {
        let series = SeriesFilter {
            status: filter.status,
            key_id: filter.key_id.as_deref(),
            model: filter.model.as_deref(),
            provider: None,
            flow: filter.flow.as_deref(),
            environment: filter.environment.as_deref(),
        };
        let facets = [
            filter.parent_run_id.as_deref().map(Facet::Parent),
            filter.replay_of.as_deref().map(Facet::Parent),
            filter.conversation_id.as_deref().map(Facet::Conversation),
            filter.replay_of.as_ref().map(|_| Facet::Replay),
            filter.customer_id.as_deref().map(Facet::Customer),
            filter.tag.as_deref().map(Facet::Tag),
            filter.tool.as_deref().map(Facet::Tool),
            filter.origin_source.map(Facet::Source),
        ];
        let before = filter.until.map(RunId::floor).into_iter().chain(filter.cursor.clone()).min();
        Self {
            series,
            facets: facets.into_iter().flatten().map(Facet::label).collect(),
            without: filter.parent_run_id.as_ref().map(|_| Facet::Replay.label()),
            from: filter.since.map(RunId::floor).unwrap_or_default(),
            before: before.unwrap_or_else(|| AFTER_ALL_IDS.into()),
            count,
        }
    }

    fn ids(&self, db: &mut Db) -> Result<Vec<String>, Error> {
        let mut bindings = Bindings(vec![(&self.from).into(), (&self.before).into(), (self.count as i64).into()]);
        match (self.facets.split_first(), self.series.condition(&mut bindings)) {
            (None, None) => {
                db.texts("SELECT id FROM runs WHERE id >= ?1 AND id < ?2 ORDER BY id DESC LIMIT ?3", &bindings.0)
            }
            (None, Some(condition)) => self.merge_series(db, &condition, &bindings),
            (Some((first, others)), condition) => {
                let mut sql = format!("SELECT run_id FROM facets f WHERE label = {}", bindings.bind(*first));
                if let Some(condition) = condition {
                    sql += &format!(" AND series IN (SELECT id FROM series s WHERE {condition})");
                }
                let wanted = others.iter().map(|label| (*label, "EXISTS"));
                for (label, test) in wanted.chain(self.without.map(|label| (label, "NOT EXISTS"))) {
                    let label = bindings.bind(label);
                    sql += &format!(" AND {test} (SELECT 1 FROM facets WHERE label = {label} AND run_id = f.run_id)");
                }
                db.texts(&format!("{sql} AND run_id >= ?1 AND run_id < ?2 ORDER BY run_id DESC LIMIT ?3"), &bindings.0)
            }
        }
    }

    /// Only the `count` series with the newest runs can have one on the page. Comparing `(series, id)` as a pair leaves
    /// a planner no choice of index: given `series = ?`, PostgreSQL may walk all ids in the hope of early matches.
    fn merge_series(&self, db: &mut Db, condition: &str, bindings: &Bindings<'_>) -> Result<Vec<String>, Error> {
        let newest_in = |series: &str, limit: &str| {
            format!(
                "SELECT r.id FROM runs r WHERE r.series >= {series} AND (r.series, r.id) < ({series}, ?2)
                 ORDER BY r.series DESC, r.id DESC LIMIT {limit}"
            )
        };
        let sql = format!(
            "WITH heads AS MATERIALIZED (SELECT s.id, ({}) AS newest FROM series s WHERE {condition})
             SELECT id, newest FROM heads WHERE newest >= ?1 ORDER BY newest DESC LIMIT ?3",
            newest_in("s.id", "1")
        );
        let mut ids = Vec::<String>::new();
        for heads in db.query(&sql, &bindings.0)?.chunks(16) {
            if ids.len() == self.count && Some(&heads[0].text(1)?) < ids.last() {
                break;
            }
            let each = heads.iter().map(|head| [head.0[0].clone(), (&self.before).into(), (self.count as i64).into()]);
            let found = db.each(&newest_in("?1", "?3"), each)?;
            for row in found.iter().flat_map(|one| &one.rows) {
                ids.extend(Some(row.text(0)?).filter(|id| *id >= self.from));
            }
            ids.sort_unstable_by(|a, b| b.cmp(a));
            // A run that ends meanwhile can be seen in two series.
            ids.dedup();
            ids.truncate(self.count);
        }
        Ok(ids)
    }
}
