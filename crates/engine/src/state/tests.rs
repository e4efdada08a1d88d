use toolgate_model::CallRecord;
use toolgate_tools::CallOutcome;
use toolgate_wire::{Call, FailureReason, Part, Tool};

use super::*;

/// A run with the stored tool `ours` and the caller's tool `theirs`. Every outcome goes through JSON, as does the state.
struct Loop {
    state: RunState,
    record: Run,
}

impl Loop {
    fn new(rules: Rules) -> Self {
        let tools = ["ours", "theirs"].map(|name| Tool { name: name.into(), ..Tool::default() }).into();
        let prompt = Prompt { messages: vec![Message::user("Hello")], tools, ..Prompt::default() };
        let rules = Rules { stored_tools: ["ours".into()].into(), runs_tools: true, ..rules };
        Self { state: RunState::new(prompt, rules), record: Run::default() }
    }

    fn apply(&mut self, outcome: Outcome) -> Step {
        let stored = serde_json::to_vec(&(&self.state, outcome)).unwrap();
        let (state, outcome) = serde_json::from_slice(&stored).unwrap();
        self.state = state;
        self.state.apply(outcome, &mut self.record);
        self.state.next()
    }

    fn turn(&mut self, names: &[&str], finish: FinishReason) -> Step {
        let calls = names.iter().enumerate().map(|(position, name)| {
            let id = format!("c{}{position}", self.state.turns).into();
            Part::Call(Call { id, name: (*name).into(), arguments: "{}".into() }).into()
        });
        let messages = [Part::Content("Well.".into()).into()].into_iter().chain(calls).collect();
        self.apply(Outcome::Turn { messages, finish })
    }

    fn place(&mut self, position: usize) -> Step {
        let Call { id, name, arguments } = self.state.calls()[position].call.clone();
        let record = Box::new(CallRecord { id, name, arguments, round: self.state.turns, ..CallRecord::default() });
        let stage = Stage::Placed { repeatable: false, result: None };
        self.apply(Outcome::Call(position, CallChange::Planned { record, stage, binding: None }))
    }

    fn end(&mut self, position: usize, outcome: CallOutcome) -> Step {
        let result = outcome.into_result(&self.state.calls()[position].call);
        let end = CallEnd { result, http_status: None, milliseconds: 1, child_degraded: false };
        self.apply(Outcome::Call(position, CallChange::Ended(Box::new(end))))
    }

    fn results(&self) -> Vec<String> {
        let results = self.record.messages.iter().filter_map(Message::result);
        let reason = |result: &toolgate_wire::ToolResult| Some(result.failure.clone()?.reason?.to_string());
        results.map(|result| format!("{} {}", result.id, reason(result).unwrap_or("ok".into()))).collect()
    }

    fn result(&self) -> Result<Status, Reason> {
        self.state.result(&self.record).map_err(|error| error.reason)
    }
}

fn rounds(max_rounds: u32) -> Rules {
    Rules { max_rounds, ..Rules::default() }
}

fn timed_out() -> CallOutcome {
    CallOutcome::failed(504, FailureReason::Timeout, "Late.")
}

#[test]
fn results_reach_the_model_in_the_order_of_the_calls() {
    let mut run = Loop::new(rounds(1));
    assert_eq!(run.turn(&["ours", "ours"], FinishReason::ToolUse), Step::Call(vec![0, 1]));
    assert_eq!([run.place(0), run.place(1)], [Step::Call(vec![1]), Step::Wait]);
    assert_eq!([run.end(1, timed_out()), run.end(0, CallOutcome::default())], [Step::Wait, Step::Ask]);
    assert_eq!(run.results(), ["c00 ok", "c01 timeout"]);
    assert_eq!(run.state.prompt.messages[1..], run.record.messages);
    assert_eq!((run.turn(&[], FinishReason::EndTurn), run.result()), (Step::Done, Ok(Status::Degraded)));
}

#[test]
fn a_call_to_the_callers_own_tool_ends_the_run_after_ours() {
    let mut run = Loop::new(rounds(4));
    assert_eq!(run.turn(&["theirs", "ours"], FinishReason::ToolUse), Step::Call(vec![0]));
    run.place(0);
    assert_eq!((run.end(0, CallOutcome::default()), run.result()), (Step::Done, Ok(Status::Succeeded)));
    assert_eq!(run.results(), ["c01 ok"]);
}

#[test]
fn calls_that_will_not_be_placed_still_get_results() {
    for (limit, finish, expected) in
        [(0, FinishReason::ToolUse, Err(Reason::ToolLimitReached)), (4, FinishReason::MaxTokens, Ok(Status::Degraded))]
    {
        let mut run = Loop::new(rounds(limit));
        assert_eq!((run.turn(&["ours"], finish), run.result()), (Step::Done, expected));
        assert_eq!((run.results(), run.record.tool_calls.len()), (vec!["c00 not_run".to_owned()], 0));
    }
}

#[test]
fn a_failure_aborts_only_when_its_round_has_ended() {
    let mut run = Loop::new(Rules { aborts_on_failure: true, ..rounds(4) });
    run.turn(&["ours", "ours"], FinishReason::ToolUse);
    _ = [run.place(0), run.place(1)];
    assert_eq!([run.end(0, timed_out()), run.end(1, CallOutcome::default())], [Step::Wait, Step::Done]);
    assert_eq!(run.result(), Err(Reason::ToolFailed));
}

#[test]
fn a_forced_choice_binds_the_first_round_only() {
    let mut run = Loop::new(rounds(4));
    run.state.prompt.settings.tool_use = ToolUse::Any;
    run.turn(&["ours"], FinishReason::ToolUse);
    run.place(0);
    run.end(0, CallOutcome::default());
    assert_eq!(run.state.prompt.settings.tool_use, ToolUse::Auto);
}
