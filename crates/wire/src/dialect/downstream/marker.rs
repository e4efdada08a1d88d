//! Ids that name a run, so that what its client was not shown, or did not keep, can be found in the log.

use std::collections::BTreeMap;

use crate::json::Text;
use crate::{Message, Part, State};

const RUN_PREFIX: &str = "run_";
const RUN_DIGITS: usize = 30;
/// The issuers of a message that stands for an item of an earlier reply.
const REFERENCES: [(Need, &str); 2] = [(Need::State, "*named-thought"), (Need::History, "*named-item")];

/// How much a conversation depends on a run's record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// It holds reasoning state, without which a model still goes on.
    State,
    /// It holds turns.
    History,
}

pub(crate) fn digits(run_id: &str) -> &str {
    run_id.strip_prefix(RUN_PREFIX).unwrap_or(run_id)
}

fn run_id(digits: &str) -> Option<String> {
    let is_id = digits.len() == RUN_DIGITS && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then(|| format!("{RUN_PREFIX}{digits}"))
}

/// The id for the `position`th call shown. It fits the 40 characters that the strictest clients allow.
pub(super) fn call_id(run_id: &str, need: Need, position: usize) -> Text {
    format!("call_{}{position}_{}", if need == Need::History { 'h' } else { 's' }, digits(run_id)).into()
}

pub(super) struct Marker {
    pub run_id: String,
    pub need: Need,
    pub position: usize,
}

impl Marker {
    pub fn of(id: &Text) -> Option<Self> {
        let rest = id.escaped().strip_prefix("call_")?;
        let history = rest.strip_prefix('h').map(|rest| (Need::History, rest));
        let (need, rest) = history.or_else(|| Some((Need::State, rest.strip_prefix('s')?)))?;
        let (position, digits) = rest.split_once('_')?;
        Some(Self { need, position: position.parse().ok()?, run_id: run_id(digits)? })
    }
}

/// The run behind the id of a response, or of an item in one.
pub fn run_of_response(id: &str) -> Option<String> {
    run_id(id.split('_').nth(1)?)
}

/// Stands for an item that a client names in place of repeating it.
pub(crate) fn reference(run_id: String, need: Need) -> Message {
    let state =
        State { issuer: REFERENCES[need as usize].1.into(), value: Some(Text::from(run_id).into()), preface: None };
    Message { state: Some(state), ..Part::Opaque.into() }
}

pub(super) fn named_run(message: &Message) -> Option<(String, Need)> {
    match (&message.part, &message.state) {
        (Part::Call(call), _) => Marker::of(&call.id).map(|marker| (marker.run_id, marker.need)),
        (Part::Opaque, Some(State { issuer, value: Some(id), .. })) => {
            let (need, _) = REFERENCES.into_iter().find(|(_, name)| issuer == name)?;
            Some((id.as_text()?.to_string(), need))
        }
        _ => None,
    }
}

/// The runs whose records [`super::restore`] wants. For most conversations there is none.
pub fn named_runs(messages: &[Message]) -> BTreeMap<String, Need> {
    let mut runs = BTreeMap::new();
    for (id, need) in messages.iter().filter_map(named_run) {
        runs.entry(id).and_modify(|most: &mut Need| *most = need.max(*most)).or_insert(need);
    }
    runs
}
