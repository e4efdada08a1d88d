//! Runs, cost, latency and tool failures over time.

use askama::Template;
use axum::Extension;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use toolgate_store::{Dimension, Store, Totals, UsageQuery, UsageRow};
use toolgate_wire::Error;

use crate::chart::{Chart, Series, Style};
use crate::context::{Asked, PageResult, RequestContext, page};
use crate::form::Form;
use crate::show::{Count, Money, encoded, word};

/// The groups that get a colour of their own. The stylesheet has one more, for all the others.
const CHARTED: usize = 6;
const LISTED: usize = 100;

#[derive(Template)]
#[template(path = "usage.html")]
struct Usage<'a> {
    context: &'a RequestContext,
    form: &'a Form,
    total: Totals,
    since: Timestamp,
    charts: [Chart; 4],
    legend: Vec<&'a str>,
    groups: &'a [Group],
    unlisted: usize,
}

/// What the table can be sorted by, highest first.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Order {
    #[default]
    Cost,
    Runs,
    Tokens,
    Latency,
    Failures,
}

impl Order {
    fn sort(self, rows: &mut [UsageRow]) {
        let measure = |totals: &Totals| match self {
            Self::Cost => totals.cost_usd.unwrap_or_default(),
            Self::Runs => totals.runs as f64,
            Self::Tokens => (totals.input_tokens + totals.output_tokens) as f64,
            Self::Latency => totals.milliseconds as f64 / totals.runs.max(1) as f64,
            Self::Failures => totals.tool_failures as f64,
        };
        rows.sort_by(|a, b| measure(&b.totals).total_cmp(&measure(&a.totals)).then(b.totals.runs.cmp(&a.totals.runs)));
    }
}

impl Usage<'_> {
    fn latency(&self, totals: &Totals) -> String {
        totals.milliseconds.checked_div(totals.runs).map_or_else(|| "–".into(), |mean| mean.duration())
    }
}

struct Group {
    value: Option<String>,
    name: String,
    /// The query that lists its runs.
    filter: Option<String>,
    totals: Totals,
}

/// The hours or days that the charts span, the present one last.
struct Periods {
    unit: Dimension,
    starts: Vec<Timestamp>,
}

/// For each period: runs, dollars, milliseconds and tool failures.
type Sums = Vec<[f64; 4]>;

impl Periods {
    fn new(range: &str) -> Result<Self, Error> {
        let (unit, seconds, count) = match range {
            "24h" => (Dimension::Hour, 3600, 24),
            "7d" => (Dimension::Day, 86_400, 7),
            "30d" => (Dimension::Day, 86_400, 30),
            _ => return Err(Error::invalid("range", "it must be `24h`, `7d` or `30d`")),
        };
        let present = Timestamp::now().as_second() / seconds;
        let start = |period| Timestamp::UNIX_EPOCH + SignedDuration::from_secs(period * seconds);
        Ok(Self { unit, starts: (present + 1 - count..=present).map(start).collect() })
    }

    fn labels(&self) -> Vec<String> {
        let format = if self.unit == Dimension::Hour { "%H:%M" } else { "%b %-d" };
        self.starts.iter().map(|start| start.strftime(format).to_string()).collect()
    }

    fn query(&self, group_by: &[Dimension]) -> UsageQuery {
        UsageQuery { group_by: group_by.to_vec(), since: self.starts.first().copied(), ..UsageQuery::default() }
    }

    fn sums<'a>(&self, rows: impl IntoIterator<Item = &'a UsageRow>) -> Sums {
        let starts: Vec<_> = self.starts.iter().map(Timestamp::to_string).collect();
        let mut sums = vec![[0.0; 4]; starts.len()];
        for UsageRow { group, totals } in rows {
            // A day is named by its date, with which its start begins.
            let named = group.get(&self.unit).and_then(Option::as_deref);
            let Some(period) = named.and_then(|name| starts.iter().position(|start| start.starts_with(name))) else {
                continue;
            };
            let cost = totals.cost_usd.unwrap_or_default();
            let added = [totals.runs as f64, cost, totals.milliseconds as f64, totals.tool_failures as f64];
            sums[period].iter_mut().zip(added).for_each(|(sum, more)| *sum += more);
        }
        sums
    }
}

pub async fn show(Extension((context, mut form)): Asked) -> PageResult {
    let by = form.choice("by")?.unwrap_or(Dimension::Model);
    form.set("by", word(&by));
    form.set("range", form.text("range").unwrap_or_else(|| "24h".into()));
    let periods = Periods::new(form.get("range"))?;

    let mut ranking = context.store().usage(periods.query(&[by])).await?;
    form.choice::<Order>("sort")?.unwrap_or_default().sort(&mut ranking.data);
    let sought = form.get("q").trim().to_lowercase();
    let groups = ranking.data.iter().map(|row| group(&context, by, row));
    let mut groups = groups.filter(|group| group.name.to_lowercase().contains(&sought));
    let (groups, unlisted) = (groups.by_ref().take(LISTED).collect::<Vec<_>>(), groups.count());
    // With many customers, each charted one is read by its id. The runs without a customer have none.
    let is_few = ranking.data.len() <= CHARTED;
    let can_chart = |group: &&Group| by != Dimension::Customer || is_few || group.value.is_some();
    let charted: Vec<_> = groups.iter().filter(can_chart).take(CHARTED).collect();
    let sums = split(context.store(), &periods, by, &charted, ranking.data.len()).await?;
    let legend: Vec<_> =
        charted.iter().map(|group| group.name.as_str()).chain(["all others"]).take(sums.len()).collect();

    let labels = periods.labels();
    let chart = |title, style, measure: fn(&[f64; 4]) -> Option<f64>, show: fn(f64) -> String| {
        let series =
            legend.iter().zip(&sums).map(|(name, sums)| Series { name, values: sums.iter().map(measure).collect() });
        Chart::new(title, style, &labels, &series.collect::<Vec<_>>(), show)
    };
    let count = |count: f64| (count.round() as u64).grouped();
    let cost_title = if ranking.total.unpriced_runs > 0 { "Cost, without unpriced runs" } else { "Cost" };
    let charts = [
        chart("Runs", Style::StackedBars, |[runs, ..]| Some(*runs), count),
        chart(cost_title, Style::StackedBars, |[_, cost, ..]| Some(*cost), |cost| cost.usd()),
        chart(
            "Mean latency",
            Style::Lines,
            |[runs, _, time, _]| (*runs > 0.0).then(|| time / runs),
            |mean| (mean as u64).duration(),
        ),
        chart("Tool failures", Style::StackedBars, |[.., failures]| Some(*failures), count),
    ];
    let (total, since) = (ranking.total, periods.starts.first().copied().unwrap_or_default());
    Ok(page(&Usage { context: &context, form: &form, total, since, charts, legend, groups: &groups, unlisted }, None))
}

fn group(context: &RequestContext, by: Dimension, row: &UsageRow) -> Group {
    let value = row.group.get(&by).cloned().flatten();
    let name = match &value {
        Some(id) if by == Dimension::Key => context.key_name(id),
        Some(name) => name.clone(),
        None => format!("no {}", word(&by)),
    };
    let suffix = if matches!(by, Dimension::Key | Dimension::Customer) { "Id" } else { "" };
    let filter = value.as_ref().map(|value| format!("{}{suffix}={}", word(&by), encoded(value)));
    Group { value, name, filter, totals: row.totals }
}

/// The sums of each charted group, then those of all others if there are any.
async fn split(
    store: &Store,
    periods: &Periods,
    by: Dimension,
    charted: &[&Group],
    groups: usize,
) -> Result<Vec<Sums>, Error> {
    let (mut sums, mut rest) = (Vec::new(), Sums::new());
    if by == Dimension::Customer && groups > CHARTED {
        // There can be any number of customers, so only the charted ones are read.
        for group in charted {
            let query = UsageQuery { customer_id: group.value.clone(), ..periods.query(&[periods.unit]) };
            sums.push(periods.sums(&store.usage(query).await?.data));
        }
        rest = periods.sums(&store.usage(periods.query(&[periods.unit])).await?.data);
        for own in &sums {
            rest.as_flattened_mut().iter_mut().zip(own.as_flattened()).for_each(|(rest, own)| *rest -= own);
        }
        // Subtracting dollars can leave a speck where there is nothing.
        rest.as_flattened_mut().iter_mut().filter(|rest| **rest < 1e-10).for_each(|rest| *rest = 0.0);
    } else {
        let rows = store.usage(periods.query(&[periods.unit, by])).await?.data;
        let is_of = |row: &UsageRow, group: &Group| row.group.get(&by) == Some(&group.value);
        sums.extend(charted.iter().map(|group| periods.sums(rows.iter().filter(|row| is_of(row, group)))));
        rest.extend(periods.sums(rows.iter().filter(|row| !charted.iter().any(|group| is_of(row, group)))));
    }
    sums.extend((groups > charted.len()).then_some(rest));
    Ok(sums)
}
