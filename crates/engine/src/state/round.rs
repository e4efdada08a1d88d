//! The calls of one turn that the gateway answers, and how far each has come.

use serde::{Deserialize, Serialize};
use toolgate_model::{Approval, CallRecord, Run, Wait, WaitKind};
use toolgate_tools::CallOutcome;
use toolgate_wire::{Call, FailureReason, Message, Part, ToolResult};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Round {
    pub calls: Vec<OpenCall>,
    /// Where the first of them goes in the record's `tool_calls`.
    pub first_record: usize,
    /// The run ends with this round, because the turn also calls the caller's own tools, or there is no model.
    pub is_last: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OpenCall {
    pub call: Call,
    pub stage: Stage,
    /// A digest of the request for which approval was asked. No other request may be placed for this call.
    pub binding: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Stage {
    /// It is to be planned, for the first time or again.
    Ready,
    Placed {
        /// It may be placed again if its outcome is lost.
        repeatable: bool,
        /// For an async tool, what to wait for if the tool answers 202.
        result: Option<Box<Wait>>,
    },
    Waiting(Box<Wait>),
    /// Its child run can go on only when one of these is answered.
    ChildWaiting(Vec<Wait>),
    Ended(Box<ToolResult>),
}

impl Stage {
    pub fn waits(&self) -> &[Wait] {
        match self {
            Self::Waiting(wait) => std::slice::from_ref(wait),
            Self::ChildWaiting(waits) => waits,
            _ => &[],
        }
    }
}

/// What happened to one call.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum CallChange {
    /// `record` says where it goes.
    Planned {
        record: Box<CallRecord>,
        stage: Stage,
        binding: Option<String>,
    },
    Moved(Stage),
    /// An approved call is ready again. A denied one ends.
    Decided(Approval),
    Ended(Box<CallEnd>),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CallEnd {
    pub result: ToolResult,
    pub http_status: Option<u16>,
    pub milliseconds: u64,
    pub child_degraded: bool,
}

impl Round {
    pub const EMPTY: Self = Self { calls: Vec::new(), first_record: 0, is_last: false };

    pub fn add(&mut self, call: Call) {
        self.calls.push(OpenCall { call, stage: Stage::Ready, binding: None });
    }

    pub fn has_ended(&self) -> bool {
        self.calls.iter().all(|open| matches!(open.stage, Stage::Ended(_)))
    }

    /// A turn's calls are first planned together, in their order.
    pub fn change(&mut self, position: usize, change: CallChange, record: &mut Run) {
        let (open, logged) = (&mut self.calls[position], record.tool_calls.get_mut(self.first_record + position));
        match (change, logged) {
            (CallChange::Planned { record: planned, stage, binding }, logged) => {
                (open.stage, open.binding) = (stage, binding.or(open.binding.take()));
                match logged {
                    Some(earlier) => *earlier = *planned,
                    None => record.tool_calls.push(*planned),
                }
            }
            (CallChange::Moved(stage), logged) => {
                if let (Stage::Waiting(_), Some(logged)) = (&stage, logged) {
                    logged.http_status = Some(202);
                }
                open.stage = stage;
            }
            (CallChange::Decided(approval), logged) => {
                let denial = (!approval.approved).then(|| denied(&approval));
                logged.into_iter().for_each(|logged| logged.approval = Some(approval.clone()));
                open.stage = Stage::Ready;
                denial.into_iter().for_each(|denial| self.end_unplaced(position, denial, record));
            }
            (CallChange::Ended(end), logged) => {
                if let Some(logged) = logged {
                    (logged.milliseconds, logged.http_status) =
                        (end.milliseconds, end.http_status.or(logged.http_status));
                    (logged.result, logged.failure) = (Some(end.result.content.clone()), end.result.failure.clone());
                }
                open.stage = Stage::Ended(Box::new(end.result));
            }
        }
    }

    /// Takes back the first planning of the turn's calls, none of which was placed.
    pub fn withdraw(&mut self, record: &mut Run) {
        self.calls.iter_mut().for_each(|open| open.stage = Stage::Ready);
        record.tool_calls.truncate(self.first_record);
    }

    /// The results, in the order of the calls. A call that has none gets a failure that gives `why`.
    pub fn close(mut self, why: &str, record: &mut Run) -> Vec<Message> {
        for position in 0..self.calls.len() {
            let outcome = match &self.calls[position].stage {
                Stage::Ended(_) => continue,
                Stage::Waiting(wait) if wait.kind == WaitKind::Result => CallOutcome::unknown(409, why),
                _ => CallOutcome::failed(409, FailureReason::NotRun, format!("The tool was not run. {why}")),
            };
            self.end_unplaced(position, outcome, record);
        }
        let result = |open: OpenCall| if let Stage::Ended(result) = open.stage { Some(*result) } else { None };
        self.calls.into_iter().filter_map(result).map(|result| Part::Result(result).into()).collect()
    }

    fn end_unplaced(&mut self, position: usize, outcome: CallOutcome, record: &mut Run) {
        let result = outcome.into_result(&self.calls[position].call);
        let end = CallEnd { result, http_status: None, milliseconds: 0, child_degraded: false };
        self.change(position, CallChange::Ended(Box::new(end)), record);
    }
}

fn denied(approval: &Approval) -> CallOutcome {
    let said = approval.message.as_deref().filter(|message| !message.trim().is_empty());
    let message = said.map_or("The call was denied.".into(), |said| format!("The call was denied: {said}"));
    CallOutcome::failed(403, FailureReason::Denied, message)
}
