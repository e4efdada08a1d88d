//! Answers questions about usage from the fewest rows of sums that can.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize};
use toolgate_model::Status;
use toolgate_wire::{Error, Reason};

use super::counts::{COLUMNS, Counts};
use super::{Split, Totals};
use crate::Store;
use crate::db::{Bindings, Db, Row};
use crate::digest::customer_label;
use crate::log::SeriesFilter;
use crate::time::{self, DAY, HOUR, ceil, floor};

const MAX_GROUPS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Dimension {
    Day,
    Hour,
    Model,
    Provider,
    Flow,
    #[serde(alias = "keyId")]
    Key,
    #[serde(alias = "customerId")]
    Customer,
    Environment,
    Status,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct UsageQuery {
    /// Any of `model`, `provider`, `flow`, `key`, `customer`, `environment`, `status`, `day` and `hour`, with commas.
    #[serde(deserialize_with = "comma_separated")]
    #[schemars(with = "Option<String>")]
    pub group_by: Vec<Dimension>,
    /// A time (RFC 3339) or a date. It is rounded down to the hour.
    #[serde(deserialize_with = "time::from_query")]
    #[schemars(with = "Option<String>")]
    pub since: Option<Timestamp>,
    /// A time or a date, not included. It is rounded up to the hour.
    #[serde(deserialize_with = "time::from_query")]
    #[schemars(with = "Option<String>")]
    pub until: Option<Timestamp>,
    /// An id or a bare name.
    pub model: Option<String>,
    /// As it stands in models' ids.
    pub provider: Option<String>,
    pub flow: Option<String>,
    pub key_id: Option<String>,
    pub customer_id: Option<String>,
    pub environment: Option<String>,
    pub status: Option<Status>,
}

fn comma_separated<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Dimension>, D::Error> {
    let list = Option::<String>::deserialize(input)?.unwrap_or_default();
    let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
    names.map(|name| Dimension::deserialize(name.into_deserializer())).collect()
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct UsageReport {
    /// In the order of their groups' values, time first.
    pub data: Vec<UsageRow>,
    pub total: Totals,
    /// The bounds that were used, in whole hours.
    #[schemars(with = "Option<String>")]
    pub since: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct UsageRow {
    /// The value of each dimension in `groupBy`. It is null for the runs that have none.
    #[serde(flatten)]
    pub group: BTreeMap<Dimension, Option<String>>,
    #[serde(flatten)]
    pub totals: Totals,
}

impl Store {
    /// A run counts in the hour that it started, once it has ended. Tokens and cost go to the model that used them.
    pub async fn usage(&self, mut query: UsageQuery) -> Result<UsageReport, Error> {
        query.group_by.sort_unstable();
        query.group_by.dedup();
        self.read(move |db| query.report(db)).await
    }
}

/// An hour or a day, and the start and end of the rows to read.
type Stretch = (i64, i64, i64);
/// A value for each dimension.
type Group = Vec<Option<String>>;

impl UsageQuery {
    fn report(&self, db: &mut Db) -> Result<UsageReport, Error> {
        let since = self.since.map(|since| floor(since.as_second(), HOUR));
        let until = self.until.map(|until| ceil(until.as_second() + i64::from(until.subsec_nanosecond() > 0), HOUR));
        let stretches = self.stretches(since.unwrap_or(0), until.unwrap_or(floor(i64::MAX / 2, DAY)));

        // Customers' rows are read first: a run that ends in between then cannot make the remainder negative.
        let mut groups = BTreeMap::<Group, Counts>::new();
        let customer_at = self.group_by.iter().position(|dimension| *dimension == Dimension::Customer);
        if self.customer_id.is_some() || customer_at.is_some() {
            for (group, counts) in self.sums(db, true, &stretches)? {
                // The runs without a customer are all runs less those with one.
                if let (Some(at), None) = (customer_at, &self.customer_id) {
                    let mut nobody = group.clone();
                    nobody[at] = None;
                    groups.entry(nobody).or_default().add(&counts, -1);
                }
                groups.entry(group).or_default().add(&counts, 1);
            }
        }
        if self.customer_id.is_none() {
            for (group, counts) in self.sums(db, false, &stretches)? {
                groups.entry(group).or_default().add(&counts, 1);
            }
        }

        let mut total = Counts::default();
        let data = groups.into_iter().filter(|(_, counts)| *counts != Counts::default()).map(|(values, counts)| {
            total.add(&counts, 1);
            UsageRow { group: self.group_by.iter().copied().zip(values).collect(), totals: counts.into() }
        });
        let (data, since, until) = (data.collect(), since.map(time::timestamp), until.map(time::timestamp));
        Ok(UsageReport { data, total: total.into(), since, until })
    }

    /// Whole days where they will do, and hours at the two ends.
    fn stretches(&self, since: i64, until: i64) -> Vec<Stretch> {
        let (first_day, last_day) = (ceil(since, DAY), floor(until, DAY));
        if self.group_by.contains(&Dimension::Hour) || first_day >= last_day {
            return vec![(HOUR, since, until)];
        }
        vec![(HOUR, since, first_day), (DAY, first_day, last_day), (HOUR, last_day, until)]
    }

    fn sums(&self, db: &mut Db, by_customer: bool, stretches: &[Stretch]) -> Result<Vec<(Group, Counts)>, Error> {
        let series = SeriesFilter {
            status: self.status,
            key_id: self.key_id.as_deref(),
            model: self.model.as_deref(),
            provider: self.provider.as_deref(),
            flow: self.flow.as_deref(),
            environment: self.environment.as_deref(),
        };
        // The first three are the grain and the bounds, which differ by stretch.
        let mut bindings = Bindings(vec![0.into(); 3]);
        let mut conditions = "r.grain = ?1 AND r.since >= ?2 AND r.since < ?3".to_owned();
        let series = series.condition(&mut bindings);
        if let Some(condition) = &series {
            conditions += &format!(" AND r.series IN (SELECT id FROM series s WHERE {condition})");
        }
        if let Some(id) = &self.customer_id {
            conditions += &format!(" AND r.owner <> 0 AND r.owner = {}", bindings.bind(customer_label(id)));
        }

        let columns: Vec<_> = self.group_by.iter().map(|dimension| dimension.column(by_customer)).collect();
        let joins_series = columns.iter().any(|column| column.starts_with("s."));
        let split = match (by_customer, joins_series || series.is_some()) {
            (false, _) => Split::Series,
            (true, false) => Split::Customer,
            (true, true) => Split::CustomerAndSeries,
        };
        let sums = COLUMNS.map(|column| format!("CAST(sum(r.{column}) AS BIGINT)")).join(", ");
        let selected: String = columns.iter().map(|column| format!(", {column}")).collect();
        let mut sql = format!("SELECT {sums}{selected} FROM rollups r");
        if joins_series {
            sql += " LEFT JOIN series s ON s.id = r.series";
        }
        if columns.contains(&"c.name") {
            sql += " LEFT JOIN customers c ON c.id = r.owner";
        }
        sql += &format!(" WHERE {conditions}");
        let places = (1..=columns.len()).map(|place| (COLUMNS.len() + place).to_string());
        if let Some(places) = places.reduce(|all, place| format!("{all}, {place}")) {
            sql += &format!(" GROUP BY {places} LIMIT {}", MAX_GROUPS + 1);
        }

        let each = stretches.iter().map(|&(span, since, until)| {
            [&[split.grain(span).into(), since.into(), until.into()], &bindings.0[3..]].concat()
        });
        let outcomes = db.each(&sql, each)?;
        if outcomes.iter().any(|outcome| outcome.rows.len() > MAX_GROUPS) {
            let message = format!("That makes over {MAX_GROUPS} groups. Group by less, or narrow `since` and `until`.");
            return Err(Error::new(Reason::LimitExceeded, message));
        }
        let read = |row: &Row| {
            let values =
                self.group_by.iter().zip(COLUMNS.len()..).map(|(dimension, column)| dimension.read(row, column));
            let mut counts = Counts::default();
            for (column, count) in counts.0.iter_mut().enumerate() {
                *count = row.sum(column)?;
            }
            Ok((values.collect::<Result<_, _>>()?, counts))
        };
        outcomes.iter().flat_map(|outcome| &outcome.rows).map(read).collect()
    }
}

impl Dimension {
    fn column(self, by_customer: bool) -> &'static str {
        match self {
            Self::Day => "r.since - r.since % 86400",
            Self::Hour => "r.since",
            Self::Model => "s.model",
            Self::Provider => "s.provider",
            Self::Flow => "s.flow",
            Self::Key => "s.key_id",
            Self::Customer if by_customer => "c.name",
            // Null, in a form that PostgreSQL can group by.
            Self::Customer => "nullif(r.owner, 0)",
            Self::Environment => "s.environment",
            Self::Status => "s.status",
        }
    }

    fn read(self, row: &Row, column: usize) -> Result<Option<String>, Error> {
        match self {
            Self::Day => Ok(Some(time::timestamp(row.integer(column)?).strftime("%F").to_string())),
            Self::Hour => Ok(Some(time::timestamp(row.integer(column)?).to_string())),
            _ => row.optional_text(column),
        }
    }
}
