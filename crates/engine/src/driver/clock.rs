//! A run's time limit, and its caller's leaving.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep_until};
use tokio_util::sync::{CancellationToken, WaitForCancellationFuture};
use toolgate_wire::{Error, Reason};

/// A stream waits once for every event, so the timer and the watch on the caller are set up only once.
pub(crate) struct Clock<'a> {
    cancel: &'a CancellationToken,
    earlier_ms: u64,
    started: Instant,
    pub deadline: Instant,
    /// It may be due too early. It is moved only when it fires.
    timer: Pin<Box<Sleep>>,
    cancelled: Pin<Box<WaitForCancellationFuture<'a>>>,
}

impl<'a> Clock<'a> {
    /// `earlier_ms` have passed since the run started, and it has `allowed` left, unless its parent's time ends sooner.
    pub fn start(cancel: &'a CancellationToken, earlier_ms: u64, allowed: Duration, parents: Option<Instant>) -> Self {
        let started = Instant::now();
        let deadline = parents.map_or(started + allowed, |parents| parents.min(started + allowed));
        let (timer, cancelled) = (Box::pin(sleep_until(deadline)), Box::pin(cancel.cancelled()));
        Self { cancel, earlier_ms, started, deadline, timer, cancelled }
    }

    /// The same clock, for a wait that encloses others.
    pub fn twin(&self) -> Self {
        Self { started: self.started, ..Self::start(self.cancel, self.earlier_ms, self.remaining(), None) }
    }

    /// Since the run started, waits included.
    pub fn elapsed_ms(&self) -> u64 {
        self.earlier_ms + self.started.elapsed().as_millis() as u64
    }

    pub fn remaining(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// Gives back the time that the run has spent waiting.
    pub fn extend(&mut self, waited: Duration) {
        self.deadline += waited;
    }

    /// Whether anything new may start.
    pub fn check(&self) -> Result<(), Error> {
        match () {
            () if self.cancel.is_cancelled() => Err(cancelled()),
            () if Instant::now() >= self.deadline => Err(self.out_of_time()),
            () => Ok(()),
        }
    }

    fn out_of_time(&self) -> Error {
        let allowed = self.deadline.saturating_duration_since(self.started).as_secs_f64();
        Error::new(Reason::TimeLimitReached, format!("The run used up its {allowed:.1} s (`[limits] run_timeout_ms`)."))
    }

    /// The outcome of `work`, or `None` if `until` comes first. It is an error if the run must end first.
    pub fn bound<T>(
        &mut self,
        until: Option<Instant>,
        mut work: impl Future<Output = T> + Unpin,
    ) -> impl Future<Output = Result<Option<T>, Error>> {
        poll_fn(move |cx| match Pin::new(&mut work).poll(cx) {
            Poll::Ready(done) => Poll::Ready(Ok(Some(done))),
            Poll::Pending => self.poll_until(cx, until).map_ok(|()| None),
        })
    }

    fn poll_until(&mut self, cx: &mut Context<'_>, until: Option<Instant>) -> Poll<Result<(), Error>> {
        if self.cancelled.as_mut().poll(cx).is_ready() {
            return Poll::Ready(Err(cancelled()));
        }
        let until = until.filter(|until| *until < self.deadline);
        let due = until.unwrap_or(self.deadline);
        if self.timer.deadline() > due {
            self.timer.as_mut().reset(due);
        }
        loop {
            ready!(self.timer.as_mut().poll(cx));
            if self.timer.deadline() == due {
                return Poll::Ready(until.map(drop).ok_or_else(|| self.out_of_time()));
            }
            self.timer.as_mut().reset(due);
        }
    }
}

fn cancelled() -> Error {
    Error::new(Reason::Cancelled, "The caller left before the run ended.")
}
