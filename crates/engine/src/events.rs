//! What a run tells a caller who is watching it.

use std::task::{self, Poll};

use toolgate_model::{CallRecord, Run};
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
    /// A model's turn that has passed its checks, or the results of a round of calls.
    Messages(&'a [Message]),
    CallStarted(&'a CallRecord),
    /// With a result, or with a failure.
    CallEnded(&'a CallRecord),
}

pub trait Listener: Send {
    fn event(&mut self, event: Event<'_>);

    /// Sends on what has gathered. While the caller reads too slowly, it is pending and keeps it.
    fn poll_flush(&mut self, cx: &mut task::Context<'_>) -> Poll<()>;
}

/// Sees every run once it has ended, child runs and refused ones too. It must not block.
pub trait Observer: Send + Sync {
    fn run_ended(&self, context: &Context, run: &Run);
}
