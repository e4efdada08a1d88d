//! `toolgate replay`.

mod tally;

use std::cell::Cell;

use clap::Args;
use futures_util::{StreamExt, stream};
use http::Method;
use indicatif::ProgressBar;
use serde_json::{Value, json};
use toolgate_store::{RunPage, RunSummary};
use toolgate_wire::Reason;
use toolgate_wire::catalog::Price;

use self::tally::{Replayed, Report, Tally};
use crate::client::{Client, Connection, Refusal, escape, typed};
use crate::run_filter::RunFilter;
use crate::terminal::{self, Format};
use crate::{Ending, Fatal};

/// Every other run would fail in the same way.
const ENDS_ALL: [Reason; 7] = [
    Reason::Unauthorized,
    Reason::Forbidden,
    Reason::ModelNotFound,
    Reason::PriceUnknown,
    Reason::ProviderAuthFailed,
    Reason::ProviderNotConfigured,
    Reason::FlowNotFound,
];

#[derive(Args)]
pub struct Replay {
    /// The runs to replay [default: the newest that pass the filters]
    ids: Vec<String>,
    /// The model to ask
    #[arg(long, required_unless_present_any = ["version", "baseline"])]
    model: Option<String>,
    /// The version of the runs' flow to ask with
    #[arg(long)]
    version: Option<u32>,
    /// Also ask the recorded model again, to see how often it agrees with itself
    #[arg(long)]
    baseline: bool,
    /// The most runs to take
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Start no replay that is likely to take the cost past this
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_cost: Option<f64>,
    /// Exit with 4 unless this share of the runs agree, such as 0.9 or 90%
    #[arg(long, value_name = "SHARE", value_parser = share)]
    min_agreement: Option<f64>,
    /// Only estimate the cost
    #[arg(long)]
    dry_run: bool,
    /// How many runs to replay at once
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=64))]
    concurrency: u8,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    filter: RunFilter,
    /// Runs whose last turn this model took
    #[arg(long, value_name = "MODEL")]
    recorded_model: Option<String>,
    #[command(flatten)]
    gateway: Connection,
}

/// Holds the replays to `--max-cost`.
struct Purse {
    limit: Option<f64>,
    /// What has been spent, and the estimates of the replays that are under way.
    committed: Cell<f64>,
}

impl Replay {
    pub async fn run(self) -> Result<Ending, Fatal> {
        let client = self.gateway.clone().client()?.without_timeout();
        let runs = self.select(&client).await?;
        if runs.is_empty() {
            return Err("no run passes these filters. `toolgate runs` lists what there is".into());
        }
        let price = self.price(&client).await?;
        let with_baseline = self.baseline && (self.model.is_some() || self.version.is_some());
        let estimate = |run: &RunSummary| {
            let own = if self.model.is_some() {
                price.as_ref().map(|price| price.of(&run.usage))
            } else {
                run.usage.cost_usd
            };
            Some(own? + if with_baseline { run.usage.cost_usd? } else { 0.0 })
        };
        let estimated: Option<f64> = runs.iter().map(estimate).sum();
        terminal::remark(match estimated {
            Some(cost) => format!("Replaying {} runs should cost about ${cost:.4}. No tool is called.", runs.len()),
            None => format!("Replaying {} runs has a cost that cannot be estimated. No tool is called.", runs.len()),
        });
        if self.dry_run {
            let plan = json!({"selected": runs.len(), "estimatedCostUsd": estimated});
            return Ok(self.format.json.then(|| terminal::print_json(&plan)).transpose().map(|_| Ending::Done)?);
        }

        let purse = Purse { limit: self.max_cost, committed: Cell::new(0.0) };
        let (this, client, purse, estimate) = (&self, &client, &purse, &estimate);
        let replays = stream::iter(&runs).map(|run| async move {
            let reserved = estimate(run).unwrap_or_default();
            if !purse.take(reserved) {
                return Ok::<_, Fatal>((run, Err(over_the_limit()), None));
            }
            let asked = json!({"model": this.model, "version": this.version});
            let replayed = replay(client, run, asked, purse, reserved).await?;
            let again = with_baseline && replayed.is_ok();
            let baseline = if again { Some(replay(client, run, json!({}), purse, reserved).await?) } else { None };
            purse.committed.update(|committed| committed - reserved);
            Ok((run, replayed, baseline))
        });
        let mut replays = replays.buffer_unordered(self.concurrency.into());
        let (bar, mut tally, mut baseline) = (ProgressBar::new(runs.len() as u64), Tally::default(), Tally::default());
        while let Some(ended) = replays.next().await {
            let (run, replayed, again) = ended.inspect_err(|_| bar.finish_and_clear())?;
            tally.add(&run.id, replayed);
            again.into_iter().for_each(|again| baseline.add(&run.id, again));
            bar.inc(1);
        }
        bar.finish_and_clear();

        let report = Report {
            model: self.model.clone(),
            version: self.version,
            selected: runs.len(),
            estimated_cost_usd: estimated,
            tally: tally.finish(),
            baseline: with_baseline.then(|| baseline.finish()),
        };
        self.format.show(&json!(report), || report.tables())?;
        Ok(self.ending(&report))
    }

    fn ending(&self, report: &Report) -> Ending {
        let agreement = report.tally.runs.share();
        match self.min_agreement {
            Some(least) if agreement.is_none_or(|agreement| agreement < least) => {
                terminal::remark(format!("Fewer than {}% of the runs agree.", (least * 1e4).round() / 100.0));
                Ending::Differs
            }
            _ if agreement.is_none() => Ending::Failed,
            _ if report.tally.has_failures() || report.baseline.as_ref().is_some_and(Tally::has_failures) => {
                Ending::InPart
            }
            _ => Ending::Done,
        }
    }

    /// Newest first. Replays are runs too, and are passed over.
    async fn select(&self, client: &Client) -> Result<Vec<RunSummary>, Fatal> {
        let (mut runs, mut cursor, limit) = (Vec::new(), None, self.limit as usize);
        for id in &self.ids {
            runs.push(typed(&client.get(&format!("/runs/{}", escape(id.trim()))).await?)?);
        }
        while self.ids.is_empty() {
            let path = self.filter.path(json!({"model": self.recorded_model, "cursor": cursor, "limit": 200}));
            let page: RunPage = typed(&client.get(&path).await?)?;
            runs.extend(page.data.into_iter().filter(|run| run.replay_of.is_none()));
            cursor = page.next_cursor;
            if runs.len() >= limit && (runs.len() > limit || cursor.is_some()) {
                terminal::remark(format!("These are the newest {limit} runs. --limit takes more."));
                runs.truncate(limit);
            }
            if runs.len() == limit || cursor.is_none() {
                break;
            }
        }
        Ok(runs)
    }

    async fn price(&self, client: &Client) -> Result<Option<Price>, Fatal> {
        let Some(name) = &self.model else { return Ok(None) };
        let models = client.get("/models").await?;
        let named = |field: &str| models["data"].as_array()?.iter().find(|model| model[field] == **name);
        Ok(named("id")
            .or_else(|| named("name"))
            .map(|model| typed::<Option<Price>>(&model["price"]))
            .transpose()?
            .flatten())
    }
}

/// The inner error is the gateway's, and concerns only this run.
async fn replay(
    client: &Client,
    run: &RunSummary,
    mut asked: Value,
    purse: &Purse,
    reserved: f64,
) -> Result<Result<Replayed, Value>, Fatal> {
    asked["maxCostUsd"] = json!(purse.limit.map(|limit| (limit - purse.committed.get() + reserved).max(0.0)));
    let spend = |run: &Value| purse.committed.update(|sum| sum + run["usage"]["costUsd"].as_f64().unwrap_or_default());
    let refusal = match client.call(Method::POST, &format!("/runs/{}/replay", escape(&run.id)), Some(&asked)).await {
        Ok(reply) => {
            spend(&reply);
            return Ok(Ok(typed(&reply)?));
        }
        Err(error) => error.downcast::<Refusal>()?,
    };
    // Without a model, each run is asked on its own, and only some of those may be gone.
    let concerns_all = !asked["model"].is_null() || !asked["version"].is_null();
    if concerns_all && typed(&refusal.body["reason"]).is_ok_and(|reason: Reason| ENDS_ALL.contains(&reason)) {
        return Err(refusal);
    }
    if let Some(id) = refusal.body["runId"].as_str().filter(|_| purse.limit.is_some()) {
        spend(&client.get(&format!("/runs/{}", escape(id))).await?);
    }
    Ok(Err(refusal.body))
}

impl Purse {
    fn take(&self, usd: f64) -> bool {
        let committed = self.committed.get();
        let fits = self.limit.is_none_or(|limit| committed < limit && committed + usd <= limit + 1e-9);
        self.committed.set(if fits { committed + usd } else { committed });
        fits
    }
}

fn over_the_limit() -> Value {
    json!({"reason": Reason::CostLimitReached, "message": "It would have taken the cost past --max-cost."})
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse().ok();
    amount.filter(|amount: &f64| amount.is_finite() && *amount >= 0.0).ok_or("expected dollars, such as 2.50")
}

/// A bare number above 1 is a percentage too.
fn share(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').parse::<f64>().ok();
    let share = number.map(|number| if text.contains('%') || number > 1.0 { number / 100.0 } else { number });
    share.filter(|share| (0.0..=1.0).contains(share)).ok_or("expected a share, such as 0.9 or 90%")
}
