//! One node's calls for one tunnel, and the rule that the listener gets each at most once. There is no I/O here.
//!
//! The answer to a poll can be lost, and its calls with it. The listener's next poll lists the calls that it has, and by
//! then it has given up on the earlier poll. So a call that is not listed never arrived, and is queued again.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::protocol::{Base64, Call, PART_BYTES, Part, Poll};

/// How many calls a listener is given at once. The rest wait.
const MAX_SERVING: usize = 256;
pub const MAX_CALLS: usize = 4096;
/// How long a call waits for a listener. It covers the time that a listener takes to find a new node.
const OFFLINE_AFTER: Duration = Duration::from_secs(4);
/// How long a listener that has a call may be silent. It covers the 10 s for which nginx avoids a failed node.
const LOST_AFTER: Duration = Duration::from_secs(15);

pub struct Queue {
    calls: BTreeMap<u64, Entry>,
    pub listener: Option<i64>,
    last_poll: u64,
    is_polling: bool,
    is_closing: bool,
    last_heard: Instant,
}

pub struct Entry {
    pub tool: String,
    pub request: Request<Bytes>,
    pub timeout: Duration,
    pub queued_at: Instant,
    pub stage: Stage,
    pub parts: mpsc::Sender<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Queued,
    /// It went out in the answer to a poll.
    Sent,
    Received {
        next_part: u64,
    },
    /// It went to a listener that another has replaced.
    Orphaned,
}

/// Why a call should stop waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hopeless {
    Offline,
    /// The listener had no room for it in time.
    Busy,
    /// The listener may have placed it.
    Lost,
}

impl Entry {
    /// A call is withdrawn just before its time-out, so that it fails as one that was certainly not placed.
    pub fn send_by(&self) -> Instant {
        self.queued_at + self.timeout - (self.timeout / 5).min(Duration::from_secs(1))
    }
}

impl Queue {
    pub fn new(now: Instant) -> Self {
        let calls = BTreeMap::new();
        Self { calls, listener: None, last_poll: 0, is_polling: false, is_closing: false, last_heard: now }
    }

    pub fn count(&self) -> usize {
        self.calls.len()
    }

    pub fn add(&mut self, id: u64, entry: Entry) {
        self.calls.insert(id, entry);
    }

    pub fn remove(&mut self, id: u64) {
        self.calls.remove(&id);
    }

    /// The poll's listener must hold the tunnel's name. Returns false for a poll that is late, or a repeat.
    pub fn begin_poll(&mut self, poll: &Poll, now: Instant) -> bool {
        let is_new_listener = self.listener.replace(poll.listener) != Some(poll.listener);
        if !is_new_listener && poll.number <= self.last_poll {
            return false;
        }
        (self.last_poll, self.is_polling, self.is_closing, self.last_heard) = (poll.number, true, poll.closing, now);
        for (id, call) in &mut self.calls {
            call.stage = match call.stage {
                Stage::Sent | Stage::Received { .. } if is_new_listener => Stage::Orphaned,
                Stage::Sent if poll.serving.contains(id) => Stage::Received { next_part: 0 },
                Stage::Sent => Stage::Queued,
                stage => stage,
            };
        }
        true
    }

    fn is_current(&self, poll: &Poll) -> bool {
        self.listener == Some(poll.listener) && self.last_poll == poll.number
    }

    pub fn end_poll(&mut self, poll: &Poll, now: Instant) {
        if self.is_current(poll) {
            (self.is_polling, self.last_heard) = (false, now);
        }
    }

    /// The calls to answer a poll with, oldest first. `None` means that it should wait for some.
    pub fn take(&mut self, poll: &Poll, now: Instant) -> Option<Vec<Call>> {
        if !self.is_current(poll) || poll.closing {
            return Some(Vec::new());
        }
        let serving = self.calls.values().filter(|call| call.stage != Stage::Queued).count();
        let queued = self.calls.iter_mut().filter(|(_, call)| call.stage == Stage::Queued && now < call.send_by());
        let (mut taken, mut bytes) = (Vec::new(), 0);
        for (id, call) in queued.take(MAX_SERVING.saturating_sub(serving)) {
            call.stage = Stage::Sent;
            taken.push(Call {
                id: *id,
                tool: call.tool.clone(),
                method: call.request.method().to_string(),
                path: call.request.uri().path_and_query().map(ToString::to_string).unwrap_or_default(),
                headers: call.request.headers().into(),
                body: Base64(call.request.body().clone()),
                timeout_ms: call.timeout.as_millis().try_into().unwrap_or(u64::MAX),
            });
            bytes += call.request.body().len();
            if bytes >= PART_BYTES {
                break;
            }
        }
        Some(taken).filter(|taken| !taken.is_empty())
    }

    /// Where a part goes, if its call still waits for this listener.
    pub fn reader_of(&self, part: &Part) -> Option<mpsc::Sender<Part>> {
        let call = self.calls.get(&part.call).filter(|_| self.listener == Some(part.listener))?;
        matches!(call.stage, Stage::Sent | Stage::Received { .. }).then(|| call.parts.clone())
    }

    /// Whether this is the part that comes next, and not a repeat.
    pub fn accept(&mut self, part: &Part, now: Instant) -> bool {
        let Some(call) = self.calls.get_mut(&part.call) else { return false };
        let is_next = match call.stage {
            Stage::Sent => part.number == 0,
            Stage::Received { next_part } => part.number == next_part,
            Stage::Queued | Stage::Orphaned => false,
        };
        if is_next {
            (call.stage, self.last_heard) = (Stage::Received { next_part: part.number + 1 }, now);
        }
        is_next
    }

    pub fn silence(&self, now: Instant) -> Duration {
        if self.is_polling { Duration::ZERO } else { now - self.last_heard }
    }

    /// Withdraws the call if waiting longer is of no use.
    pub fn give_up(&mut self, id: u64, now: Instant) -> Option<Hopeless> {
        let Some(call) = self.calls.get(&id) else { return Some(Hopeless::Lost) };
        let silence = if self.listener.is_none() || self.is_closing { Duration::MAX } else { self.silence(now) };
        let is_full = || self.calls.values().filter(|call| call.stage != Stage::Queued).count() >= MAX_SERVING;
        let verdict = match call.stage {
            Stage::Queued if silence.min(now - call.queued_at) >= OFFLINE_AFTER => Hopeless::Offline,
            Stage::Queued if now < call.send_by() => return None,
            Stage::Queued if is_full() => Hopeless::Busy,
            Stage::Queued => Hopeless::Offline,
            Stage::Sent | Stage::Received { .. } if self.silence(now) < LOST_AFTER => return None,
            _ => Hopeless::Lost,
        };
        self.remove(id);
        Some(verdict)
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn queue_of(count: u64, now: Instant) -> Queue {
        let mut queue = Queue::new(now);
        for id in 0..count {
            let (request, (parts, _), timeout) = (Request::default(), mpsc::channel(1), 30 * SECOND);
            queue.add(id, Entry { tool: "t".into(), request, timeout, queued_at: now, stage: Stage::Queued, parts });
        }
        queue
    }

    fn poll(listener: i64, number: u64, serving: &[u64]) -> Poll {
        Poll { listener, node: 0, number, serving: serving.to_vec(), closing: false }
    }

    fn answer(queue: &mut Queue, poll: &Poll, now: Instant) -> Vec<u64> {
        let calls = queue.begin_poll(poll, now).then(|| queue.take(poll, now)).flatten();
        queue.end_poll(poll, now);
        calls.into_iter().flatten().map(|call| call.id).collect()
    }

    #[test]
    fn every_call_arrives_once_whatever_is_lost_late_or_repeated() {
        for seed in 0..20 {
            let (mut random, now) = (StdRng::seed_from_u64(seed), Instant::now());
            let (mut queue, mut polls, mut serving, mut placed) =
                (queue_of(600, now), Vec::new(), Vec::new(), Vec::new());
            for number in 1..200 {
                polls.push(poll(1, number, &serving));
                if random.random_bool(0.7) {
                    let calls = answer(&mut queue, &polls[polls.len() - 1], now);
                    let arrived = if random.random_bool(0.6) { &calls[..] } else { &[] };
                    serving.extend_from_slice(arrived);
                    placed.extend_from_slice(arrived);
                }
                // A poll that the listener has given up on.
                answer(&mut queue, polls.choose(&mut random).unwrap(), now);
                serving.extract_if(.., |_| random.random_bool(0.3)).for_each(|id| queue.remove(id));
            }
            placed.sort_unstable();
            assert_eq!(placed, (0..600).collect::<Vec<_>>(), "seed {seed}");
        }
    }

    #[test]
    fn a_call_never_goes_to_a_second_listener() {
        let now = Instant::now();
        let mut queue = queue_of(1, now);
        assert_eq!(answer(&mut queue, &poll(1, 5, &[]), now), [0]);
        assert!(answer(&mut queue, &poll(2, 1, &[]), now).is_empty());
        assert_eq!(queue.give_up(0, now), Some(Hopeless::Lost));
    }

    #[test]
    fn a_call_that_gives_up_knows_whether_it_may_have_been_placed() {
        let now = Instant::now();
        let mut queue = queue_of(259, now);
        assert_eq!([3, 4].map(|after| queue.give_up(258, now + after * SECOND)), [None, Some(Hopeless::Offline)]);
        assert_eq!(answer(&mut queue, &poll(1, 1, &[]), now).len(), MAX_SERVING);
        let open = poll(1, 2, &(0..256).collect::<Vec<_>>());
        assert!(queue.begin_poll(&open, now) && queue.take(&open, now).is_none());
        assert_eq!([28, 29].map(|after| queue.give_up(257, now + after * SECOND)), [None, Some(Hopeless::Busy)]);
        queue.end_poll(&open, now);
        assert_eq!([14, 15].map(|after| queue.give_up(0, now + after * SECOND)), [None, Some(Hopeless::Lost)]);
    }

    #[test]
    fn a_repeated_part_counts_once() {
        let now = Instant::now();
        let mut queue = queue_of(1, now);
        answer(&mut queue, &poll(1, 1, &[]), now);
        let part =
            |number| Part { listener: 1, node: 0, call: 0, number, head: None, body: Base64::default(), end: None };
        assert_eq!([0, 0, 2, 1, 0].map(|number| queue.accept(&part(number), now)), [true, false, false, true, false]);
        assert!(answer(&mut queue, &poll(1, 2, &[]), now).is_empty());
    }
}
