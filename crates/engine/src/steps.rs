//! A run's state as it is stored: one snapshot, and then each outcome. Reading it back applies them in order.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use toolgate_model::{Attempt, Run, RunOptions, Trace};
use toolgate_wire::{Usage, Warning};

use crate::state::{Outcome, RunState};

/// What a run was started with, beside its state and its record. No secret is in it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Setup {
    pub models: Vec<String>,
    pub options: RunOptions,
    pub depth: u32,
    pub had_token: bool,
    pub trace: Trace,
    /// The two fields of the record's thread that its JSON leaves out.
    pub hides_calls: bool,
    pub keeps_files: bool,
}

/// Where the driver stood.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Position {
    /// The model in use.
    pub model: usize,
    /// How much of its time the run has left. Waiting takes none.
    pub remaining_ms: u64,
}

#[derive(Serialize, Deserialize)]
struct Snapshot<'a> {
    setup: Setup,
    position: Position,
    state: Cow<'a, RunState>,
    record: Cow<'a, Run>,
}

/// An outcome, with what the record has gained beside it.
#[derive(Serialize, Deserialize)]
struct Increment<'a> {
    attempts: Cow<'a, [Attempt]>,
    warnings: Cow<'a, [Warning]>,
    usage: Usage,
    position: Position,
    outcome: Option<Cow<'a, Outcome>>,
}

/// A run's steps, from its snapshot on.
#[derive(Default)]
pub(crate) struct Steps {
    /// How many have been taken to be stored.
    stored: u32,
    unsaved: Vec<Vec<u8>>,
    /// How many of the record's attempts and warnings the steps hold.
    attempts: usize,
    warnings: usize,
    /// A child keeps its steps, so that its parent can enter it again.
    kept: Option<Vec<Vec<u8>>>,
}

pub(crate) struct Restored {
    pub setup: Setup,
    pub position: Position,
    pub state: RunState,
    pub record: Run,
    pub steps: Steps,
}

impl Steps {
    pub fn has_begun(&self) -> bool {
        self.stored > 0 || !self.unsaved.is_empty()
    }

    pub fn begin(&mut self, setup: Setup, position: Position, state: &RunState, record: &Run) {
        self.kept = (setup.depth > 0).then(Vec::new);
        self.push(&Snapshot { setup, position, state: Cow::Borrowed(state), record: Cow::Borrowed(record) }, record);
    }

    /// `record` is as it was before the outcome is applied.
    pub fn add(&mut self, outcome: Option<&Outcome>, position: Position, record: &Run) {
        let (attempts, warnings) = (&record.responses[self.attempts..], &record.warnings[self.warnings..]);
        let (usage, outcome) = (record.usage, outcome.map(Cow::Borrowed));
        self.push(
            &Increment { attempts: attempts.into(), warnings: warnings.into(), usage, position, outcome },
            record,
        );
    }

    fn push(&mut self, step: &impl Serialize, record: &Run) {
        (self.attempts, self.warnings) = (record.responses.len(), record.warnings.len());
        let step = serde_json::to_vec(step).unwrap_or_default();
        self.kept.iter_mut().for_each(|kept| kept.push(step.clone()));
        self.unsaved.push(step);
    }

    /// The steps that are yet to be stored, with their numbers.
    pub fn take(&mut self) -> Vec<(u32, Vec<u8>)> {
        let first = self.stored;
        self.stored += self.unsaved.len() as u32;
        (first..).zip(self.unsaved.drain(..)).collect()
    }

    pub fn take_kept(&mut self) -> Vec<Vec<u8>> {
        self.kept.take().unwrap_or_default()
    }

    pub fn restore(stored: Vec<Vec<u8>>) -> serde_json::Result<Restored> {
        let Snapshot { setup, mut position, state, record } =
            serde_json::from_slice(stored.first().map_or(&[], Vec::as_slice))?;
        let (mut state, mut record) = (state.into_owned(), record.into_owned());
        (record.thread.hides_calls, record.thread.keeps_files) = (setup.hides_calls, setup.keeps_files);
        for step in &stored[1..] {
            let increment: Increment<'_> = serde_json::from_slice(step)?;
            record.responses.extend_from_slice(&increment.attempts);
            increment.warnings.iter().for_each(|it| record.warnings.add(it.reason.clone(), it.message.clone()));
            (record.usage, position) = (increment.usage, increment.position);
            increment.outcome.into_iter().for_each(|outcome| state.apply(outcome.into_owned(), &mut record));
        }
        let (attempts, warnings) = (record.responses.len(), record.warnings.len());
        let steps = Self {
            stored: stored.len() as u32,
            unsaved: Vec::new(),
            attempts,
            warnings,
            kept: (setup.depth > 0).then_some(stored),
        };
        Ok(Restored { setup, position, state, record, steps })
    }
}
