//! The numbered events of a background run, as they are stored for readers on any node.

use serde::{Deserialize, Serialize};
use toolgate_model::{CallRecord, Run};
use toolgate_wire::Message;
use toolgate_wire::json::Text;
use toolgate_wire::reply::{Delta, DeltaKind};

use crate::Event;

/// An [`Event`] that owns its data.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LoggedEvent {
    Started,
    Delta { attempt: usize, delta: Delta },
    TurnRestarted,
    Message(Message),
    CallStarted(CallRecord),
    CallEnded(CallRecord),
}

impl LoggedEvent {
    /// `run` is any state of the run's record.
    pub fn as_event<'a>(&'a self, run: &'a Run) -> Event<'a> {
        match self {
            Self::Started => Event::Started(run),
            Self::Delta { attempt, delta } => Event::Delta { attempt: *attempt, delta },
            Self::TurnRestarted => Event::TurnRestarted,
            Self::Message(message) => Event::Messages(std::slice::from_ref(message)),
            Self::CallStarted(call) => Event::CallStarted(call),
            Self::CallEnded(call) => Event::CallEnded(call),
        }
    }

    /// What tells a delta's part from others, and its piece of text.
    fn piece(&mut self) -> Option<((usize, usize), &mut Text)> {
        let Self::Delta { attempt, delta } = self else { return None };
        match &mut delta.kind {
            DeltaKind::Content(text) | DeltaKind::Reasoning(text) | DeltaKind::Call { arguments: text, .. } => {
                Some(((*attempt, delta.part), text))
            }
            _ => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct EventLog {
    /// The number of the last event that has been taken.
    pub last: u64,
    /// Each with the further pieces of text that have been merged into it.
    unsaved: Vec<(LoggedEvent, Vec<Text>)>,
    /// The last event is a delta of a turn that has not ended.
    is_in_a_turn: bool,
}

impl EventLog {
    /// For a run whose events have not been logged so far.
    pub fn from_record(record: &Run) -> Self {
        let mut log = Self::default();
        Event::replay(record, |event| log.add(event));
        log
    }

    /// Goes on after a stored event. If that is in the middle of a turn, readers are told to discard the turn.
    pub fn after(last: u64, event: &[u8]) -> Self {
        let is_in_a_turn = matches!(serde_json::from_slice(event), Ok(LoggedEvent::Delta { .. }));
        let mut log = Self { last, unsaved: Vec::new(), is_in_a_turn };
        log.restart_turn();
        log
    }

    pub fn restart_turn(&mut self) {
        if self.is_in_a_turn {
            self.add(Event::TurnRestarted);
        }
    }

    pub fn add(&mut self, event: Event<'_>) {
        self.is_in_a_turn = matches!(event, Event::Delta { .. });
        match event {
            Event::Started(_) => self.push(LoggedEvent::Started),
            Event::Delta { attempt, delta } => self.push(LoggedEvent::Delta { attempt, delta: delta.clone() }),
            Event::TurnRestarted => self.push(LoggedEvent::TurnRestarted),
            Event::Messages(messages) => messages.iter().for_each(|it| self.push(LoggedEvent::Message(it.clone()))),
            Event::CallStarted(call) => self.push(LoggedEvent::CallStarted(call.clone())),
            Event::CallEnded(call) => self.push(LoggedEvent::CallEnded(call.clone())),
        }
    }

    fn push(&mut self, mut event: LoggedEvent) {
        if let (Some((part, text)), Some((last, more))) = (event.piece(), self.unsaved.last_mut())
            && last.piece().is_some_and(|(last_part, _)| last_part == part)
        {
            return more.push(text.clone());
        }
        self.unsaved.push((event, Vec::new()));
    }

    /// The events that are yet to be stored. `strip` takes out of a message what the log must not keep.
    pub fn take(&mut self, strip: impl Fn(&mut Message)) -> Vec<(u64, Vec<u8>)> {
        let encode = |(mut event, more): (LoggedEvent, Vec<Text>)| {
            if let Some((_, text)) = event.piece().filter(|_| !more.is_empty()) {
                *text = Text::join([&*text].into_iter().chain(&more), "");
            }
            if let LoggedEvent::Message(message) = &mut event {
                strip(message);
            }
            self.last += 1;
            (self.last, serde_json::to_vec(&event).unwrap_or_default())
        };
        self.unsaved.drain(..).map(encode).collect()
    }
}
