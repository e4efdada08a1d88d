//! Adds a group of runs to the stored sums.

use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

use toolgate_wire::Error;

use super::counts::{COLUMNS, Counts, Tally};
use crate::db::{Db, Value, placeholders};
use crate::digest::key_label;
use crate::log::Series;
use crate::registry::Snapshot;
use crate::time::{DAY, HOUR, floor};

const MAX_KNOWN_LABELS: usize = 1 << 16;

static UPSERT: LazyLock<String> = LazyLock::new(|| {
    let sums = COLUMNS.map(|column| format!("{column} = rollups.{column} + excluded.{column}"));
    format!(
        "INSERT INTO rollups VALUES ({}) ON CONFLICT (grain, since, owner, series) DO UPDATE SET {}",
        placeholders(4 + COLUMNS.len()),
        sums.join(", ")
    )
});

/// What a row of sums is about. Customers can be many, so questions that do not need them read rows without them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Split {
    /// Every run.
    Series = 0,
    /// The runs that have a customer.
    Customer = 1,
    CustomerAndSeries = 2,
    /// The runs of keys that have a budget, by day only.
    Key = 3,
}

impl Split {
    /// `span` is an hour or a day.
    pub fn grain(self, span: i64) -> i64 {
        2 * self as i64 + i64::from(span == DAY)
    }
}

/// The series that the database is known to have.
pub(crate) type KnownLabels = HashSet<i64>;

/// Rows are written in one order on every node, so that nodes cannot deadlock over them.
pub(crate) struct Rollup<'a> {
    snapshot: &'a Snapshot,
    series: BTreeMap<i64, &'a Series>,
    customers: BTreeMap<i64, &'a str>,
    sums: BTreeMap<[i64; 4], Counts>,
}

impl<'a> Rollup<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, series: BTreeMap::new(), customers: BTreeMap::new(), sums: BTreeMap::new() }
    }

    /// A pending run is not counted yet, but lists need its series.
    pub fn add(&mut self, tally: &'a Tally, sign: i64) {
        self.add_under(tally.customer.as_ref(), tally, sign);
    }

    /// For a run whose customer was deleted while it was under way. It still counts against their budget.
    pub fn add_without_customer(&mut self, tally: &'a Tally) {
        self.add_under(None, tally, 1);
        let label = tally.customer.as_ref().map(|(label, _)| *label);
        if let Some(label) = label.filter(|label| !tally.is_pending() && self.snapshot.budgets.contains_key(label)) {
            let sums = self.sums.entry([Split::Customer.grain(DAY), floor(tally.started, DAY), label, 0]).or_default();
            tally
                .elsewhere
                .iter()
                .map(|(_, counts)| counts)
                .chain([&tally.counts])
                .for_each(|counts| sums.add(counts, 1));
        }
    }

    fn add_under(&mut self, customer: Option<&'a (i64, String)>, tally: &'a Tally, sign: i64) {
        self.series.insert(tally.series.id, &tally.series);
        if tally.is_pending() {
            return;
        }
        let key = self.snapshot.has_budget(&tally.series.key_id).then(|| key_label(&tally.series.key_id));
        let elsewhere = tally.elsewhere.iter().map(|(series, counts)| (series, counts));
        for (series, counts) in elsewhere.chain([(&tally.series, &tally.counts)]) {
            self.series.insert(series.id, series);
            let mut add = |split: Split, span, owner, series| {
                let row = [split.grain(span), floor(tally.started, span), owner, series];
                self.sums.entry(row).or_default().add(counts, sign);
            };
            for span in [HOUR, DAY] {
                add(Split::Series, span, 0, series.id);
                if let Some(&(customer, _)) = customer {
                    add(Split::Customer, span, customer, 0);
                    add(Split::CustomerAndSeries, span, customer, series.id);
                }
            }
            key.into_iter().for_each(|key| add(Split::Key, DAY, key, 0));
        }
        self.customers.extend(customer.map(|(label, id)| (*label, id.as_str())));
    }

    /// If the transaction then fails, the caller must clear `known`.
    pub fn write(self, db: &mut Db, known: &mut KnownLabels) -> Result<(), Error> {
        if known.len() > MAX_KNOWN_LABELS {
            known.clear();
        }
        db.each(Series::INSERT, self.series.into_values().filter(|series| known.insert(series.id)).map(Series::row))?;
        let customers = self.customers.into_iter().map(|(label, id)| [label.into(), id.into()]);
        db.each("INSERT INTO customers VALUES (?1, ?2) ON CONFLICT (id) DO NOTHING", customers)?;
        let sums = self
            .sums
            .into_iter()
            .map(|(row, counts)| row.into_iter().chain(counts.0).map(Value::from).collect::<Vec<_>>());
        db.each(&UPSERT, sums).map(drop)
    }
}

/// The end of the last hour in which a run started, unless no run has ended yet.
pub(crate) fn end_of_last_busy_hour(db: &mut Db) -> Result<Option<i64>, Error> {
    let last = db.row("SELECT max(since) FROM rollups WHERE grain = ?1", &[Split::Series.grain(HOUR).into()])?;
    Ok(last.optional_integer(0)?.map(|since| since + HOUR))
}
