//! Remembers which providers, keys and models are failing, so that requests can go straight to the next.
//!
//! ```text
//! serving ── keeps failing, or says Retry-After ─▶ resting ── time is up ─▶ one request tries it ─▶ serving
//!                                                     ▲──────── for twice as long ────────┘ (fails)
//! ```
//!
//! Only requests that have somewhere else to go come here.

use std::hash::BuildHasher;
use std::time::Duration;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use parking_lot::Mutex;
use tokio::time::Instant;
use toolgate_model::Resting;
use toolgate_wire::Reason;
use toolgate_wire::catalog::Model;

const FAILURES_IN_A_ROW: u32 = 3;
const FIRST_REST: Duration = Duration::from_secs(5);
/// Also how long the request that tries a member again has it to itself, since that request may hang.
const LONGEST_REST: Duration = Duration::from_secs(20);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);
/// A rest that ran out this long ago, with nothing sent since, says nothing about the present.
const FORGET_AFTER: Duration = Duration::from_secs(300);
/// Callers can invent models' names.
const MAX_ENTRIES: usize = 4096;

/// A model counts as hanging when several requests in a row have waited this many times longer than it lately took.
const HANG_FACTOR: u32 = 4;
const SHORTEST_HANG: Duration = Duration::from_secs(1);
const ANSWERS_TO_JUDGE_BY: u32 = 8;

/// One way to serve a request.
#[derive(Clone, Copy)]
pub(crate) struct Member<'a> {
    pub model: &'a Model,
    /// The variable that holds the key, if the provider has one.
    pub key: Option<&'a str>,
}

/// How far a failure reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    /// It could not be reached.
    Provider,
    /// No response began in time.
    Model,
    /// The key was refused.
    Key,
    /// Any other failure, since providers set limits and permissions for each key and model.
    KeyAndModel,
}

pub(crate) struct Failure {
    pub scope: Scope,
    pub reason: Reason,
    pub retry_after: Option<Duration>,
    /// One is enough: it will not pass by itself, or it cost the caller a long wait.
    pub is_grave: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Rest {
    pub reason: Reason,
    /// The provider asked for it or refused the key, so it is no use to try even as a last resort.
    pub is_firm: bool,
    /// Attempts that began before this can neither end the rest nor prolong it.
    since: Instant,
    until: Instant,
    length: Duration,
}

#[derive(Default)]
struct Entry {
    provider: String,
    key: Option<String>,
    model: Option<String>,
    failures: u32,
    rest: Option<Rest>,
    /// When the latest attempt that went well began. Older attempts' failures are stale news.
    last_good: Option<Instant>,
    pace: Pace,
}

/// How soon a model's responses begin. It finds a hang long before the first request times out.
#[derive(Default)]
struct Pace {
    answers: u32,
    /// The longest recent wait. It fades with each answer.
    slowest: Duration,
    /// Requests sent since the last response began, and when there came to be several.
    unanswered: u32,
    several_since: Option<Instant>,
}

impl Pace {
    fn hanging_since(&self, now: Instant) -> Option<Instant> {
        let since = self.several_since? + (self.slowest * HANG_FACTOR).max(SHORTEST_HANG);
        (self.answers >= ANSWERS_TO_JUDGE_BY && since <= now).then_some(since)
    }
}

/// It outlives a reload of the config.
#[derive(Default)]
pub struct Health(Mutex<Entries>);

#[derive(Default)]
struct Entries(HashMap<u64, Entry>);

impl Scope {
    const ALL: [Self; 4] = [Self::Provider, Self::Model, Self::Key, Self::KeyAndModel];

    pub fn is_one_key(self) -> bool {
        matches!(self, Self::Key | Self::KeyAndModel)
    }

    fn narrow<'a>(self, Member { model, key }: Member<'a>) -> (Option<&'a str>, Option<&'a str>) {
        (key.filter(|_| self.is_one_key()), matches!(self, Self::Model | Self::KeyAndModel).then_some(&model.id))
    }

    /// The address is part of it, so that a provider that a reload has moved starts afresh.
    fn id(self, member: Member<'_>) -> u64 {
        FixedState::default().hash_one((self, &member.model.provider.id, &member.model.base_url, self.narrow(member)))
    }
}

impl Entries {
    fn get(&mut self, scope: Scope, member: Member<'_>) -> Option<&mut Entry> {
        self.0.get_mut(&scope.id(member))
    }

    fn get_or_add(&mut self, scope: Scope, member: Member<'_>) -> &mut Entry {
        if self.0.len() >= MAX_ENTRIES {
            self.0.retain(|_, entry| entry.rest.is_some());
            if self.0.len() > MAX_ENTRIES / 2 {
                self.0.clear();
            }
        }
        self.0.entry(scope.id(member)).or_insert_with(|| {
            let (provider, (key, model)) = (member.model.provider.id.clone(), scope.narrow(member));
            Entry { provider, key: key.map(Into::into), model: model.map(Into::into), ..Entry::default() }
        })
    }

    fn rest(&mut self, member: Member<'_>, now: Instant) -> Option<Rest> {
        let rests = Scope::ALL.into_iter().filter_map(|scope| self.get(scope, member)?.rest(now));
        rests.filter(|rest| now < rest.until).max_by_key(|rest| rest.is_firm)
    }

    fn recover(&mut self, scopes: [Scope; 2], member: Member<'_>, started: Instant) {
        for scope in scopes {
            let Some(entry) = self.get(scope, member) else { continue };
            // However late, any response shows that a model does not hang.
            if entry.rest.is_none_or(|rest| rest.since <= started || scope == Scope::Model) {
                (entry.failures, entry.rest, entry.last_good) = (0, None, entry.last_good.max(Some(started)));
            }
        }
    }
}

impl Entry {
    fn rest(&mut self, now: Instant) -> Option<Rest> {
        if self.rest.is_none()
            && let Some(since) = self.pace.hanging_since(now)
        {
            let (reason, until) = (Reason::ProviderTimeout, since + FIRST_REST);
            self.begin(Rest { reason, is_firm: false, since, until, length: FIRST_REST });
        }
        self.rest.take_if(|rest| now > rest.until + FORGET_AFTER);
        self.rest
    }

    fn begin(&mut self, rest: Rest) {
        if self.rest.is_none() {
            let (Self { provider, key, model, .. }, reason) = (&*self, <&str>::from(rest.reason));
            tracing::warn!(provider, key, model, reason, "resting; requests go to the next key or model");
        }
        (self.rest, self.pace.unanswered, self.pace.several_since) = (Some(rest), 0, None);
    }
}

impl Health {
    /// By provider.
    pub fn resting(&self) -> Vec<Resting> {
        let (now, mut entries) = (Instant::now(), self.0.lock());
        let resting = entries.0.values_mut().filter_map(|entry| {
            let Rest { reason, until, .. } = entry.rest(now)?;
            let (provider, key, model) = (entry.provider.clone(), entry.key.clone(), entry.model.clone());
            Some(Resting { provider, key, model, reason: reason.into(), remaining: until - now })
        });
        let mut resting: Vec<_> = resting.collect();
        resting.sort_unstable();
        resting
    }

    /// Why requests should pass the member over, if they should.
    pub(crate) fn rest(&self, member: Member<'_>) -> Option<Rest> {
        self.0.lock().rest(member, Instant::now())
    }

    /// Like [`Self::rest`], for a request that is about to be sent. If a rest has run out, this request is the one to try.
    pub(crate) fn admit(&self, member: Member<'_>) -> Result<(), Rest> {
        let (now, mut entries) = (Instant::now(), self.0.lock());
        entries.rest(member, now).map_or(Ok(()), Err)?;
        for scope in Scope::ALL {
            if let Some(rest) = entries.get(scope, member).and_then(|entry| entry.rest.as_mut()) {
                (rest.since, rest.until) = (now, now + LONGEST_REST);
            }
        }
        Ok(())
    }

    pub(crate) fn sent(&self, member: Member<'_>) {
        let mut entries = self.0.lock();
        let pace = &mut entries.get_or_add(Scope::Model, member).pace;
        pace.unanswered = pace.unanswered.saturating_add(1);
        if pace.unanswered == FAILURES_IN_A_ROW {
            pace.several_since = Some(Instant::now());
        }
    }

    /// A response has begun, whatever its status.
    pub(crate) fn answered(&self, member: Member<'_>, started: Instant) {
        let mut entries = self.0.lock();
        entries.recover([Scope::Provider, Scope::Model], member, started);
        let pace = &mut entries.get_or_add(Scope::Model, member).pace;
        let slowest = pace.slowest.mul_f32(0.98).max(started.elapsed());
        *pace = Pace { answers: pace.answers.saturating_add(1), slowest, ..Pace::default() };
    }

    /// The model has begun to write. A rest ends now, since a stream may last for minutes; one more failure starts another.
    pub(crate) fn writing(&self, member: Member<'_>, started: Instant) {
        let mut entries = self.0.lock();
        for scope in [Scope::Key, Scope::KeyAndModel] {
            entries.get(scope, member).and_then(|entry| entry.rest.take_if(|rest| rest.since <= started));
        }
    }

    /// The provider has done its part, even if that was to refuse a bad request.
    pub(crate) fn served(&self, member: Member<'_>, started: Instant) {
        self.0.lock().recover([Scope::Key, Scope::KeyAndModel], member, started);
    }

    pub(crate) fn failed(&self, member: Member<'_>, started: Instant, failure: &Failure) {
        let (now, mut entries) = (Instant::now(), self.0.lock());
        if failure.scope == Scope::Provider {
            // A request that has failed is not hanging.
            let pace = &mut entries.get_or_add(Scope::Model, member).pace;
            (pace.unanswered, pace.several_since) = (0, None);
        }
        let entry = entries.get_or_add(failure.scope, member);
        if entry.last_good.is_some_and(|good| started < good) && failure.retry_after.is_none() {
            return;
        }
        entry.failures += 1;
        let asked = failure.retry_after.map(|wait| wait.min(LONGEST_RETRY_AFTER));
        let length = match entry.rest {
            Some(rest) if started < rest.since => return,
            Some(rest) => (rest.length * 2).clamp(FIRST_REST, LONGEST_REST).max(asked.unwrap_or_default()),
            None if failure.is_grave || entry.failures >= FAILURES_IN_A_ROW => asked.unwrap_or(FIRST_REST),
            None => return,
        };
        let is_firm =
            asked.is_some() || matches!(failure.reason, Reason::ProviderAuthFailed | Reason::ProviderQuotaExhausted);
        entry.begin(Rest { reason: failure.reason, is_firm, since: now, until: now + length, length });
    }
}
