//! The tool loop as a value. It has no socket and no clock: a driver asks it for the [next step](RunState::next),
//! carries that out, and [applies](RunState::apply) the outcome.

mod round;
mod status;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use toolgate_model::{Run, Status, Wait};
use toolgate_wire::json::Text;
use toolgate_wire::{Call, Error, FinishReason, Message, Part, Prompt, Reason, Tool, ToolUse, WarningReason};

use self::round::Round;
pub(crate) use self::round::{CallChange, CallEnd, OpenCall, Stage};
use crate::builtin::Builtin;
use crate::builtin::long_results::LongResult;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunState {
    /// What the model is given next.
    pub prompt: Prompt,
    pub rules: Rules,
    /// How many turns the model has taken.
    pub turns: u32,
    /// The results of which the model got only the start.
    #[serde(default)]
    pub long_results: Vec<LongResult>,
    child_degraded: bool,
    phase: Phase,
}

/// What the request says about the loop.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Rules {
    /// With `toolSearch`, those that have not been found are here too.
    pub stored_tools: BTreeSet<String>,
    #[serde(default)]
    pub builtins: Vec<Builtin>,
    /// The gateway answers every call that is not to one of the caller's own tools, even one to no tool at all.
    pub runs_tools: bool,
    pub max_rounds: u32,
    pub aborts_on_failure: bool,
}

impl Rules {
    pub fn builtin(&self, name: &str) -> Option<Builtin> {
        self.builtins.iter().copied().find(|builtin| builtin.tool().name == name)
    }

    fn is_gateways(&self, name: &str) -> bool {
        self.stored_tools.contains(name) || self.builtin(name).is_some()
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Phase {
    Asking,
    Calling(Round),
    Answered,
    Failed(Error),
}

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    /// Ask the model for a turn.
    Ask,
    /// Start the calls at these positions in the turn.
    Call(Vec<usize>),
    /// Nothing can start until a call returns, or an answer comes from outside.
    Wait,
    Done,
}

/// What came of a step.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Outcome {
    Turn {
        #[serde(with = "toolgate_wire::stored")]
        messages: Vec<Message>,
        finish: FinishReason,
    },
    /// Of the call at this position in the turn.
    Call(usize, CallChange),
    /// The turn's calls were planned, but not placed after all.
    Withdrawn,
    /// These stored tools are offered from now on.
    Found(#[serde(with = "toolgate_wire::stored")] Vec<Tool>),
    /// So is this tool of the gateway's own.
    Added(Builtin),
    Kept(LongResult),
    Failed(Error),
}

impl RunState {
    pub fn new(prompt: Prompt, rules: Rules) -> Self {
        Self { prompt, rules, turns: 0, long_results: Vec::new(), child_degraded: false, phase: Phase::Asking }
    }

    /// A run with no model, which makes this call and ends.
    pub fn of_call(call: Call, rules: Rules, record: &mut Run) -> Self {
        let mut state = Self::new(Prompt::default(), rules);
        state.take_turn(vec![Part::Call(call).into()], FinishReason::ToolUse, record);
        if let Phase::Calling(round) = &mut state.phase {
            round.is_last = true;
        }
        state
    }

    pub fn offers(&self, name: &str) -> bool {
        self.prompt.offered_tools().any(|tool| tool.name == name)
    }

    /// Whether no other tool has its name.
    pub fn may_add(&self, builtin: Builtin) -> bool {
        !self.offers(&builtin.tool().name) && !self.rules.is_gateways(&builtin.tool().name)
    }

    pub fn next(&self) -> Step {
        match &self.phase {
            Phase::Asking => Step::Ask,
            Phase::Calling(round) => {
                let ready: Vec<_> =
                    (0..round.calls.len()).filter(|at| round.calls[*at].stage == Stage::Ready).collect();
                if ready.is_empty() { Step::Wait } else { Step::Call(ready) }
            }
            Phase::Answered | Phase::Failed(_) => Step::Done,
        }
    }

    /// Moves the run on, and writes what happened into its record.
    pub fn apply(&mut self, outcome: Outcome, record: &mut Run) {
        match (outcome, &mut self.phase) {
            (Outcome::Turn { messages, finish }, Phase::Asking) => self.take_turn(messages, finish, record),
            (Outcome::Call(position, change), Phase::Calling(round)) => {
                self.child_degraded |= matches!(&change, CallChange::Ended(end) if end.child_degraded);
                round.change(position, change, record);
                if round.has_ended() {
                    self.end_round(record);
                }
            }
            (Outcome::Withdrawn, Phase::Calling(round)) => round.withdraw(record),
            (Outcome::Found(tools), _) => self.prompt.tools.extend(tools),
            (Outcome::Added(builtin), _) => {
                self.prompt.tools.push(builtin.tool().declaration());
                self.rules.builtins.push(builtin);
            }
            (Outcome::Kept(long), _) => self.long_results.push(long),
            (Outcome::Failed(_), Phase::Answered | Phase::Failed(_)) => {}
            (Outcome::Failed(error), Phase::Asking | Phase::Calling(_)) => self.fail(error, record),
            _ => debug_assert!(false, "the outcome is of a step that was not the next"),
        }
        record.waiting_for = self.waits().cloned().collect();
    }

    /// The present turn's calls that the gateway answers.
    pub fn calls(&self) -> &[OpenCall] {
        &self.round().calls
    }

    /// What the run needs from outside, its children's needs included.
    pub fn waits(&self) -> impl Iterator<Item = &Wait> {
        self.calls().iter().flat_map(|open| open.stage.waits())
    }

    /// Where the call at a position is in the record's `tool_calls`, once it has been planned.
    pub fn record_index(&self, position: usize) -> usize {
        self.round().first_record + position
    }

    /// How a run that is [done](Step::Done) ended.
    pub fn result(&self, record: &Run) -> Result<Status, Error> {
        match &self.phase {
            Phase::Failed(error) => Err(error.clone()),
            _ => Ok(status::of_answered(record, self.child_degraded)),
        }
    }

    fn round(&self) -> &Round {
        static NO_CALLS: Round = Round::EMPTY;
        if let Phase::Calling(round) = &self.phase { round } else { &NO_CALLS }
    }

    fn take_turn(&mut self, messages: Vec<Message>, finish: FinishReason, record: &mut Run) {
        self.turns += 1;
        record.usage.finish_reason = Some(finish);
        record.output = Text::join(messages.iter().filter_map(Message::content), "");
        let round = self.round_of(&messages, record);
        self.append(messages, record);
        self.phase = Phase::Answered;
        if round.calls.is_empty() {
            return;
        }
        if finish != FinishReason::ToolUse {
            let results = round.close("The turn was cut off.", record);
            return self.append(results, record);
        }
        self.phase = Phase::Calling(round);
        let limit = self.rules.max_rounds;
        if self.turns > limit {
            let message = format!("The model still wants tools after {limit} rounds of calls (`maxToolCalls`).");
            self.fail(Error::new(Reason::ToolLimitReached, message), record);
        }
    }

    /// Sorts a turn's calls into the gateway's and the caller's.
    fn round_of(&self, messages: &[Message], record: &mut Run) -> Round {
        let mut round = Round { first_record: record.tool_calls.len(), ..Round::EMPTY };
        for call in messages.iter().filter_map(Message::call) {
            let offered = self.prompt.offered_tools().any(|tool| tool.name == call.name)
                || self.prompt.hosted_tools.iter().any(|tool| tool.declares(&call.name));
            if self.rules.runs_tools && (!offered || self.rules.is_gateways(&call.name.decode())) {
                round.add(call.clone());
                continue;
            }
            round.is_last = true;
            if !offered {
                let message = format!("The model called `{}`, which it was not offered.", call.name);
                record.warnings.add(WarningReason::ToolUnknown, message);
            }
        }
        round
    }

    fn end_round(&mut self, record: &mut Run) {
        let Phase::Calling(round) = std::mem::replace(&mut self.phase, Phase::Asking) else { return };
        let calls = &record.tool_calls[round.first_record..];
        let failed = calls.iter().find_map(|call| Some((&call.name, call.failure.as_ref()?)));
        if let Some((name, failure)) = failed.filter(|_| self.rules.aborts_on_failure) {
            let reason = failure.reason.as_deref().unwrap_or_default();
            let message = format!("The tool `{name}` failed ({reason}). {}", failure.message);
            self.phase = Phase::Failed(Error::new(Reason::ToolFailed, message));
        } else if round.is_last {
            self.phase = Phase::Answered;
        } else if self.prompt.settings.tool_use.forces_a_call() {
            // A forced choice binds the first round only, or the loop could never end.
            self.prompt.tools = self.prompt.offered_tools().cloned().collect();
            self.prompt.settings.tool_use = ToolUse::Auto;
        }
        let results = round.close("", record);
        self.append(results, record);
    }

    /// Every open call gets a result, so that the conversation can still be continued.
    fn fail(&mut self, error: Error, record: &mut Run) {
        if let Phase::Calling(round) = std::mem::replace(&mut self.phase, Phase::Failed(error.clone())) {
            let results = round.close(&error.message, record);
            self.append(results, record);
        }
    }

    fn append(&mut self, messages: Vec<Message>, record: &mut Run) {
        if self.rules.runs_tools {
            self.prompt.messages.extend_from_slice(&messages);
        }
        record.messages.extend(messages);
    }
}
