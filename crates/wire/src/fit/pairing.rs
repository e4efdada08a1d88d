//! Finds each call's result.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::json::Text;
use crate::{Call, Error, Message, Part, Reason, ToolResult};

pub struct Pairing<'a> {
    /// For each call of the conversation, in order, its first result.
    pub(super) first: Vec<&'a ToolResult>,
    /// The calls of the results that follow a running one, by each result's address.
    later: HashMap<usize, &'a Call>,
}

impl<'a> Pairing<'a> {
    /// `None` for a call's first result.
    pub(super) fn call_of_later(&self, result: &ToolResult) -> Option<&'a Call> {
        self.later.get(&std::ptr::from_ref(result).addr()).copied()
    }

    pub(super) fn has_later(&self) -> bool {
        !self.later.is_empty()
    }
}

/// Pairs calls with results, which may come in any order. An id may be used again; its calls are answered in turn.
/// A call whose result says that it is running may have more.
pub fn pair(messages: &[Message]) -> Result<Pairing<'_>, Error> {
    let mut calls: Vec<(usize, &Call, Option<&ToolResult>)> = Vec::new();
    // Only the calls that wait are here, which keeps it small.
    let mut open: HashMap<&Text, VecDeque<usize>> = HashMap::default();
    let (mut running, mut later) = (HashMap::<&Text, &Call>::default(), HashMap::default());
    for (position, message) in messages.iter().enumerate() {
        match &message.part {
            Part::Call(call) => {
                open.entry(&call.id).or_default().push_back(calls.len());
                calls.push((position, call, None));
            }
            Part::Result(result) => {
                let mut waiting = open.remove(&result.id).unwrap_or_default();
                let Some(call) = waiting.pop_front() else {
                    if let Some(call) = running.remove(&result.id) {
                        later.insert(std::ptr::from_ref(result).addr(), call);
                        running.extend(result.is_running().then_some((&result.id, call)));
                        continue;
                    }
                    let problem = match calls.iter().any(|(_, call, _)| call.id == result.id) {
                        true => {
                            "has a second result. Send one result a call, or give the earlier ones the status `running`"
                        }
                        false => "has a result, but no call comes before it",
                    };
                    return Err(unpaired(position, &result.id, problem));
                };
                calls[call].2 = Some(result);
                running.extend(result.is_running().then_some((&result.id, calls[call].1)));
                if !waiting.is_empty() {
                    open.insert(&result.id, waiting);
                }
            }
            _ => {}
        }
    }
    let unanswered = "has no result. Send one for every call, with a failure if the tool did not run";
    let results = calls
        .into_iter()
        .map(|(position, call, result)| result.ok_or_else(|| unpaired(position, &call.id, unanswered)));
    Ok(Pairing { first: results.collect::<Result<_, _>>()?, later })
}

fn unpaired(position: usize, id: &Text, problem: &str) -> Error {
    Error::new(Reason::UnpairedToolCall, format!("The tool call `{id}` (message {position}) {problem}."))
}
