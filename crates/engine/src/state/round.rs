//! The calls of one turn that the gateway answers, and how far each has come.

use serde::{Deserialize, Serialize};
use toolgate_model::{CallRecord, Run};
use toolgate_tools::CallOutcome;
use toolgate_wire::{Call, FailureReason, Message, Part, ToolResult};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Round {
    pub calls: Vec<OpenCall>,
    /// Where the first of them goes in the record's `tool_calls`.
    pub first_record: usize,
    /// The turn also calls the caller's own tools, so the run ends with this round.
    pub has_callers_calls: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct OpenCall {
    pub call: Call,
    pub stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Stage {
    New,
    Placed,
    Ended(Box<ToolResult>),
}

impl Stage {
    pub fn is_ready(&self) -> bool {
        *self == Self::New
    }
}

/// How a call ended.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CallEnd {
    pub result: ToolResult,
    pub http_status: Option<u16>,
    pub milliseconds: u64,
    pub child_degraded: bool,
}

impl Round {
    pub const EMPTY: Self = Self { calls: Vec::new(), first_record: 0, has_callers_calls: false };

    pub fn add(&mut self, call: Call) {
        self.calls.push(OpenCall { call, stage: Stage::New });
    }

    pub fn positions(&self, wanted: impl Fn(&Stage) -> bool) -> impl Iterator<Item = usize> {
        self.calls.iter().enumerate().filter(move |(_, open)| wanted(&open.stage)).map(|(position, _)| position)
    }

    pub fn has_ended(&self) -> bool {
        self.calls.iter().all(|open| matches!(open.stage, Stage::Ended(_)))
    }

    /// A turn's calls are first planned together, in their order.
    pub fn plan(&mut self, position: usize, planned: CallRecord, stage: Stage, record: &mut Run) {
        self.calls[position].stage = stage;
        match record.tool_calls.get_mut(self.first_record + position) {
            Some(earlier) => *earlier = planned,
            None => record.tool_calls.push(planned),
        }
    }

    pub fn withdraw(&mut self, position: usize, record: &mut Run) {
        self.calls[position].stage = Stage::New;
        if self.calls.iter().all(|open| open.stage == Stage::New) {
            record.tool_calls.truncate(self.first_record);
        }
    }

    pub fn end(&mut self, position: usize, end: CallEnd, record: &mut Run) {
        if let Some(call) = record.tool_calls.get_mut(self.first_record + position) {
            (call.milliseconds, call.http_status) = (end.milliseconds, end.http_status);
            (call.result, call.failure) = (Some(end.result.content.clone()), end.result.failure.clone());
        }
        self.calls[position].stage = Stage::Ended(Box::new(end.result));
    }

    /// The results, in the order of the calls. A call that has none gets a failure that gives `why`.
    pub fn close(mut self, why: &str, record: &mut Run) -> Vec<Message> {
        for position in 0..self.calls.len() {
            let OpenCall { call, stage } = &self.calls[position];
            if !matches!(stage, Stage::Ended(_)) {
                let outcome = CallOutcome::failed(409, FailureReason::NotRun, format!("The tool was not run. {why}"));
                let result = outcome.into_result(call);
                self.end(
                    position,
                    CallEnd { result, http_status: None, milliseconds: 0, child_degraded: false },
                    record,
                );
            }
        }
        let result = |open: OpenCall| if let Stage::Ended(result) = open.stage { Some(*result) } else { None };
        self.calls.into_iter().filter_map(result).map(|result| Part::Result(result).into()).collect()
    }
}
