//! A run's model turns, tool calls and child runs, in order and on one scale.

use std::collections::HashMap;

use toolgate_model::{Attempt, CallRecord, Run};

/// The child runs that were loaded, by id.
pub type Children = HashMap<String, Run>;

pub struct Step<'a> {
    /// The run that took the step: the page's own, or a child.
    pub run: &'a Run,
    pub depth: usize,
    pub kind: Kind<'a>,
    /// Since the page's run started.
    pub offset_ms: u64,
    pub milliseconds: u64,
}

pub enum Kind<'a> {
    /// With why it was made, if it was not the first of its round.
    Turn(&'a Attempt, Option<&'static str>),
    Call(&'a CallRecord, Option<&'a Run>),
}

pub struct Timeline<'a> {
    pub steps: Vec<Step<'a>>,
    pub span_ms: u64,
}

impl<'a> Timeline<'a> {
    pub fn new(run: &'a Run, children: &'a Children) -> Self {
        let steps = steps(run, children, 0, 0);
        let ends = steps.iter().map(|step| step.offset_ms + step.milliseconds);
        Self { span_ms: ends.fold(run.milliseconds, u64::max), steps }
    }

    /// Where a step's bar starts and how wide it is, in percent. The shortest is still a mark.
    pub fn bar(&self, step: &Step<'_>) -> (String, String) {
        let percent = |milliseconds: u64| milliseconds as f64 * 100.0 / self.span_ms.max(1) as f64;
        let width = percent(step.milliseconds).max(0.6);
        (format!("{:.2}%", percent(step.offset_ms).min(100.0 - width)), format!("{width:.2}%"))
    }
}

fn steps<'a>(run: &'a Run, children: &'a Children, depth: usize, start_ms: u64) -> Vec<Step<'a>> {
    let step =
        |kind, offset_ms: u64, milliseconds| Step { run, depth, kind, offset_ms: start_ms + offset_ms, milliseconds };
    // Each group is a step and the steps of its child, after its place in the run.
    let mut groups = Vec::new();
    for (index, attempt) in run.responses.iter().enumerate() {
        let before = run.responses[..index].last().filter(|before| before.round == attempt.round);
        let cause = before.map(|before| if before.model == attempt.model { "retry" } else { "fallback" });
        groups.push((attempt.round, vec![step(Kind::Turn(attempt, cause), attempt.offset_ms, attempt.milliseconds)]));
    }
    for call in &run.tool_calls {
        let child = call.child_run_id.as_ref().and_then(|id| children.get(id));
        let mut group = vec![step(Kind::Call(call, child), call.offset_ms, call.milliseconds)];
        group.extend(child.into_iter().flat_map(|child| steps(child, children, depth + 1, start_ms + call.offset_ms)));
        groups.push((call.round, group));
    }
    // The sort is stable, so a round's turns stay ahead of its calls.
    groups.sort_by_key(|(round, _)| *round);
    groups.into_iter().flat_map(|(_, group)| group).collect()
}
