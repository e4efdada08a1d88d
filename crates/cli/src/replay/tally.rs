//! Sums up many replays, for people and for programs.

use std::collections::{BTreeMap, BTreeSet};

use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use toolgate_model::{ReplayCall, ReplayStep, TurnSummary, Verdict};
use toolgate_wire::Reason;

use crate::terminal::{or_dash, table};

const MAX_RUNS_SHOWN: usize = 20;
const MAX_CALLS_CHARS: usize = 60;

#[derive(Deserialize)]
pub struct Replayed {
    id: String,
    verdict: Verdict,
    steps: Vec<ReplayStep>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub model: Option<String>,
    pub version: Option<u32>,
    pub selected: usize,
    pub estimated_cost_usd: Option<f64>,
    #[serde(flatten)]
    pub tally: Tally,
    pub baseline: Option<Tally>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    pub runs: Agreement,
    steps: Agreement,
    /// Over the steps in which either side called the tool.
    tools: BTreeMap<String, Agreement>,
    /// Over the steps in which the recorded model called no tool.
    answers: Agreement,
    recorded: Side,
    replayed: Side,
    differing: Vec<Difference>,
    /// By reason.
    skipped: BTreeMap<String, Vec<Skipped>>,
}

#[derive(Clone, Copy, Default)]
pub struct Agreement {
    same: u64,
    total: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Side {
    /// Calls whose arguments do not fit their tool, and answers that do not fit `responseSchema`.
    schema_failures: usize,
    /// Turns that were cut off or refused.
    incomplete_turns: usize,
    cost_usd: Option<f64>,
    median_turn_ms: Option<u64>,
    #[serde(skip)]
    turn_ms: Vec<u64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Difference {
    run_id: String,
    replay_id: String,
    verdict: Verdict,
    /// The first step with that verdict.
    round: u32,
    recorded: Vec<ReplayCall>,
    replayed: Vec<ReplayCall>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Skipped {
    run_id: String,
    message: String,
}

impl Agreement {
    fn add(&mut self, verdict: Verdict) {
        self.same += u64::from(verdict == Verdict::Same);
        self.total += 1;
    }

    pub fn share(self) -> Option<f64> {
        (self.total > 0).then(|| self.same as f64 / self.total as f64)
    }

    /// Rounded down, so that 100% means all.
    fn cell(self) -> String {
        let Self { same, total } = self;
        or_dash((same * 100).checked_div(total).map(|percent| format!("{percent}% ({same}/{total})")))
    }
}

impl Serialize for Agreement {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut fields = out.serialize_struct("Agreement", 3)?;
        fields.serialize_field("agreement", &self.share())?;
        fields.serialize_field("same", &self.same)?;
        fields.serialize_field("total", &self.total)?;
        fields.end()
    }
}

impl Default for Side {
    fn default() -> Self {
        Self { schema_failures: 0, incomplete_turns: 0, cost_usd: Some(0.0), median_turn_ms: None, turn_ms: Vec::new() }
    }
}

impl Side {
    fn add(&mut self, calls: &[ReplayCall], turn: &TurnSummary) {
        self.schema_failures += calls.iter().filter(|call| call.problem.is_some()).count();
        self.incomplete_turns += usize::from(turn.finish_reason.is_some_and(|finish| !finish.is_whole()));
        self.cost_usd = self.cost_usd.zip(turn.cost_usd).map(|(sum, cost)| sum + cost);
        self.turn_ms.push(turn.milliseconds);
    }
}

impl Tally {
    /// An error is the body of the gateway's.
    pub fn add(&mut self, run_id: &str, replayed: Result<Replayed, Value>) {
        let Replayed { id: replay_id, verdict, steps } = match replayed {
            Ok(replayed) => replayed,
            Err(error) => {
                let [reason, message] =
                    ["reason", "message"].map(|field| error[field].as_str().unwrap_or_default().to_owned());
                return self.skipped.entry(reason).or_default().push(Skipped { run_id: run_id.into(), message });
            }
        };
        self.runs.add(verdict);
        for step in &steps {
            self.steps.add(step.verdict);
            self.recorded.add(&step.recorded, &step.recorded_turn);
            self.replayed.add(&step.replayed, &step.replayed_turn);
            self.replayed.schema_failures +=
                step.error.iter().filter(|it| it.reason == Reason::SchemaViolation).count();
            if step.recorded.is_empty() {
                self.answers.add(step.verdict);
            }
            for name in
                step.recorded.iter().chain(&step.replayed).map(|call| call.name.to_string()).collect::<BTreeSet<_>>()
            {
                let is_named = |call: &&ReplayCall| call.name == &*name;
                let verdict = Verdict::of(step.recorded.iter().filter(is_named), step.replayed.iter().filter(is_named));
                self.tools.entry(name).or_default().add(verdict);
            }
        }
        if let Some(step) = steps.into_iter().find(|step| step.verdict == verdict && verdict != Verdict::Same) {
            let ReplayStep { round, recorded, replayed, .. } = step;
            self.differing.push(Difference { run_id: run_id.into(), replay_id, verdict, round, recorded, replayed });
        }
    }

    pub fn finish(mut self) -> Self {
        for side in [&mut self.recorded, &mut self.replayed] {
            side.turn_ms.sort_unstable();
            side.median_turn_ms = side.turn_ms.get(side.turn_ms.len() / 2).copied();
        }
        self.differing.sort_by(|a, b| (b.verdict, &b.run_id).cmp(&(a.verdict, &a.run_id)));
        self
    }

    /// Whether a run that could have been replayed was not.
    pub fn has_failures(&self) -> bool {
        self.skipped.keys().any(|reason| reason != <&str>::from(Reason::NotReplayable))
    }

    fn skipped_lines(&self, heading: &str) -> Option<String> {
        let mut counts = BTreeMap::<_, usize>::new();
        for (reason, runs) in &self.skipped {
            for Skipped { run_id, message } in runs {
                // Other messages differ in their details, so the first stands for all.
                let own = message.strip_prefix(&format!("The run {run_id} ")).map(|why| format!("It {why}"));
                *counts.entry((reason, own.unwrap_or_else(|| runs[0].message.clone()))).or_default() += 1;
            }
        }
        let rows = counts.into_iter().map(|((reason, message), count)| [count.to_string(), reason.clone(), message]);
        (!self.skipped.is_empty()).then(|| table([heading, "REASON", "WHY"], rows))
    }
}

impl Report {
    pub fn tables(&self) -> String {
        let Self { tally, baseline, .. } = self;
        let agreement = |label: &str, of: &dyn Fn(&Tally) -> Agreement| {
            [label.to_owned(), String::new(), of(tally).cell(), baseline.iter().map(|it| of(it).cell()).collect()]
        };
        let figure = |label: &str, of: &dyn Fn(&Side) -> String| {
            [
                label.to_owned(),
                of(&tally.recorded),
                of(&tally.replayed),
                baseline.iter().map(|it| of(&it.replayed)).collect(),
            ]
        };
        let mut rows = vec![agreement("Runs that agree", &|it| it.runs), agreement("Steps that agree", &|it| it.steps)];
        for name in tally.tools.keys() {
            rows.push(agreement(&format!("  {name}"), &|it| it.tools.get(name).copied().unwrap_or_default()));
        }
        rows.extend([
            agreement("  (an answer)", &|it| it.answers),
            figure("Schema failures", &|side| side.schema_failures.to_string()),
            figure("Cut off or refused", &|side| side.incomplete_turns.to_string()),
            figure("Cost", &|side| crate::report::dollars(side.cost_usd)),
            figure("Median turn", &|side| or_dash(side.median_turn_ms.map(|ms| format!("{ms} ms")))),
        ]);
        let mut parts =
            vec![table(["", "RECORDED", "REPLAYED", if baseline.is_some() { "BASELINE" } else { "" }], rows)];

        let row = |it: &Difference| {
            let verdict = it.verdict.as_str().to_owned();
            [
                it.run_id.clone(),
                it.round.to_string(),
                verdict,
                calls(&it.recorded),
                calls(&it.replayed),
                it.replay_id.clone(),
            ]
        };
        if !tally.differing.is_empty() {
            let headings = ["DIFFERS", "STEP", "VERDICT", "RECORDED", "REPLAYED", "REPLAY"];
            let more = tally.differing.len().saturating_sub(MAX_RUNS_SHOWN);
            let more = if more > 0 { format!("\nAnd {more} more, which --json lists.") } else { String::new() };
            parts.push(table(headings, tally.differing.iter().take(MAX_RUNS_SHOWN).map(row)) + &more);
        }
        parts.extend(tally.skipped_lines("NOT REPLAYED"));
        parts.extend(baseline.iter().filter_map(|it| it.skipped_lines("NO BASELINE")));
        parts.join("\n\n")
    }
}

fn calls(calls: &[ReplayCall]) -> String {
    let all =
        calls.iter().map(|call| format!("{} {}", call.name, call.canonical_arguments())).collect::<Vec<_>>().join(", ");
    match all.char_indices().nth(MAX_CALLS_CHARS) {
        _ if calls.is_empty() => "(no call)".into(),
        Some((end, _)) => format!("{}…", &all[..end]),
        None => all,
    }
}
