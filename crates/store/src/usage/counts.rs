//! What one run adds to the sums.

use std::array;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolgate_model::{Attempt, Run, Status};

use crate::digest::customer_label;
use crate::log::Series;

/// The summed columns of `rollups`, in the order of [`Counts`].
pub(super) const COLUMNS: [&str; 11] = [
    "runs",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
    "nano_usd",
    "unpriced_runs",
    "milliseconds",
    "tool_calls",
    "tool_failures",
];

/// The position of `nano_usd`.
const COST: usize = 6;

/// Far above any true figure of one attempt, and low enough that a provider's nonsense cannot overflow a sum.
const MAX_COUNT: u64 = 1 << 32;
const MAX_ATTEMPT_NANO_USD: i64 = 1 << 44;

/// Money is summed in integers, so that the order of the runs does not matter.
pub(crate) fn nano_usd(usd: f64) -> i64 {
    ((usd * 1e9).round() as i64).max(0)
}

pub(crate) fn usd(nano_usd: i64) -> f64 {
    nano_usd as f64 / 1e9
}

/// A run's `usage` includes its children's, which are counted as runs of their own. Its attempts do not.
pub(crate) fn spent_by(run: &Run) -> i64 {
    run.responses.iter().map(cost).sum()
}

fn cost(attempt: &Attempt) -> i64 {
    attempt.usage.cost_usd.map_or(0, nano_usd).min(MAX_ATTEMPT_NANO_USD)
}

fn bounded(count: u64) -> i64 {
    count.min(MAX_COUNT) as i64
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Counts(pub [i64; COLUMNS.len()]);

impl Counts {
    fn of_run(run: &Run) -> Self {
        let used_anything = |attempt: &Attempt| attempt.error.is_none() || attempt.usage.input_tokens > 0;
        let unpriced = run.responses.iter().any(|attempt| attempt.usage.cost_usd.is_none() && used_anything(attempt));
        let failures = run.tool_calls.iter().filter(|call| call.failure.is_some()).count() as i64;
        Self([1, 0, 0, 0, 0, 0, 0, unpriced.into(), bounded(run.milliseconds), run.tool_calls.len() as i64, failures])
    }

    fn of_attempt(attempt: &Attempt) -> Self {
        let used = &attempt.usage;
        let [input, output, read, written, reasoning] = [
            used.input_tokens,
            used.output_tokens,
            used.cache_read_tokens,
            used.cache_write_tokens,
            used.reasoning_tokens,
        ]
        .map(bounded);
        Self([0, input, output, read, written, reasoning, cost(attempt), 0, 0, 0, 0])
    }

    pub fn add(&mut self, other: &Self, sign: i64) {
        self.0 = array::from_fn(|index| self.0[index].saturating_add(sign * other.0[index]));
    }
}

#[derive(Clone)]
pub(crate) struct Tally {
    pub series: Series,
    /// Its label and its id.
    pub customer: Option<(i64, String)>,
    pub(super) started: i64,
    pub(super) counts: Counts,
    /// What was spent on models other than the run's last.
    pub(super) elsewhere: Vec<(Series, Counts)>,
}

impl Tally {
    pub fn of(run: &Run) -> Self {
        let model = run.model.as_ref().map(|model| model.id.as_str());
        let (mut counts, mut elsewhere) = (Counts::of_run(run), Vec::new());
        for attempt in &run.responses {
            let used = Counts::of_attempt(attempt);
            if model == Some(&attempt.model) {
                counts.add(&used, 1);
            } else if used != Counts::default() {
                elsewhere.push((Series::of(run, Some(&attempt.model)), used));
            }
        }
        let customer = run.customer_id.clone().map(|id| (customer_label(&id), id));
        Self { series: Series::of(run, model), customer, started: run.timestamp.as_second(), counts, elsewhere }
    }

    /// In billionths of a dollar.
    pub fn spent(&self) -> i64 {
        let all = self.elsewhere.iter().map(|(_, counts)| counts).chain([&self.counts]);
        all.map(|counts| counts.0[COST]).sum()
    }

    pub fn is_pending(&self) -> bool {
        self.series.status == Status::Pending
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub runs: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub reasoning_tokens: u64,
    /// The cost of what has a price. Null if only models without one were used.
    pub cost_usd: Option<f64>,
    /// Runs that used a model with no known price.
    pub unpriced_runs: u64,
    /// The runs' durations, summed.
    pub milliseconds: u64,
    pub tool_calls: u64,
    pub tool_failures: u64,
}

impl From<Counts> for Totals {
    fn from(counts: Counts) -> Self {
        let [
            runs,
            input,
            output,
            read,
            written,
            reasoning,
            cost,
            unpriced_runs,
            milliseconds,
            tool_calls,
            tool_failures,
        ] = counts.0.map(|count| count.max(0) as u64);
        Self {
            runs,
            input_tokens: input,
            output_tokens: output,
            cache_read_tokens: read,
            cache_write_tokens: written,
            reasoning_tokens: reasoning,
            cost_usd: (cost > 0 || unpriced_runs == 0).then(|| usd(cost as i64)),
            unpriced_runs,
            milliseconds,
            tool_calls,
            tool_failures,
        }
    }
}
