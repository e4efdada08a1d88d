//! What a run tells a caller who is watching it.

use std::task::{self, Poll};

use toolgate_model::{CallRecord, Run, Wait, WaitKind};
use toolgate_wire::Message;
use toolgate_wire::reply::Delta;

use crate::Context;

/// A run's end is not an event: it is what [`crate::Engine::run`] returns.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The request is sound, and its first turn is about to begin.
    Started(&'a Run),
    /// `attempt` and the delta's `part` together name one part of one turn.
    Delta {
        attempt: usize,
        delta: &'a Delta,
    },
    /// The turn whose deltas came last is being asked for again. Readers discard them.
    TurnRestarted,
    /// A model's turn that has passed its checks, or the results of a round of calls.
    Messages(&'a [Message]),
    CallStarted(&'a CallRecord),
    /// With a result, or with a failure.
    CallEnded(&'a CallRecord),
}

impl Event<'_> {
    /// The events of a run so far, made from its record.
    pub fn replay(run: &Run, mut send: impl FnMut(Event<'_>)) {
        send(Event::Started(run));
        Delta::replay(&run.messages).for_each(|delta| send(Event::Delta { attempt: 0, delta: &delta }));
        run.messages.chunks(1).for_each(|message| send(Event::Messages(message)));
        for call in &run.tool_calls {
            let is_held_back =
                |wait: &Wait| wait.run_id == run.id && wait.call_id == call.id && wait.kind != WaitKind::Result;
            match call.result {
                Some(_) => send(Event::CallEnded(call)),
                None if run.waiting_for.iter().any(is_held_back) => {}
                None => send(Event::CallStarted(call)),
            }
        }
    }
}

pub trait Listener: Send {
    fn event(&mut self, event: Event<'_>);

    /// Forgets the present turn's deltas. Returns false if the caller has seen any of them.
    fn restart_turn(&mut self) -> bool {
        false
    }

    /// Sends on what has gathered. While the caller reads too slowly, it is pending and keeps it.
    fn poll_flush(&mut self, cx: &mut task::Context<'_>) -> Poll<()>;
}

/// Sees every run once it has ended, child runs and refused ones too. It must not block.
pub trait Observer: Send + Sync {
    fn run_ended(&self, context: &Context, run: &Run);
}
