//! Finds each call's result.

use std::collections::{HashMap, VecDeque};

use crate::json::Text;
use crate::{Error, Message, Part, Reason, ToolResult};

/// For each call of a conversation, in order, its result.
pub struct Pairing<'a>(pub(super) Vec<&'a ToolResult>);

/// Pairs calls with results, which may come in any order. An id may be used again; its calls are answered in turn.
pub fn pair(messages: &[Message]) -> Result<Pairing<'_>, Error> {
    let mut calls: Vec<(usize, &Text, Option<&ToolResult>)> = Vec::new();
    let mut open: HashMap<&Text, VecDeque<usize>> = HashMap::new();
    for (position, message) in messages.iter().enumerate() {
        match &message.part {
            Part::Call(call) => {
                open.entry(&call.id).or_default().push_back(calls.len());
                calls.push((position, &call.id, None));
            }
            Part::Result(result) => match open.get_mut(&result.id).map(VecDeque::pop_front) {
                Some(Some(call)) => calls[call].2 = Some(result),
                Some(None) => {
                    return Err(unpaired(position, &result.id, "has a second result. Send one result a call"));
                }
                None => return Err(unpaired(position, &result.id, "has a result, but no call comes before it")),
            },
            _ => {}
        }
    }
    let unanswered = "has no result. Send one for every call, with a failure if the tool did not run";
    let results =
        calls.into_iter().map(|(position, id, result)| result.ok_or_else(|| unpaired(position, id, unanswered)));
    results.collect::<Result<_, _>>().map(Pairing)
}

fn unpaired(position: usize, id: &Text, problem: &str) -> Error {
    Error::new(Reason::UnpairedToolCall, format!("The tool call `{id}` (message {position}) {problem}."))
}
