//! The cap on the bytes that requests and unread replies hold, shared fairly between keys.

use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use parking_lot::Mutex;
use toolgate_model::Key;
use toolgate_wire::{Error, Reason};

/// What a request holds beside its body, so that the cap also bounds how many small ones are under way.
pub const OVERHEAD_BYTES: usize = 16 << 10;
/// A key may hold this many times what it leaves free. So one key alone gets three quarters, and never all.
const HELD_PER_FREE: usize = 3;

/// Whom bytes are counted against. Requests without a key share the default.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Holder(u64);

impl From<&Key> for Holder {
    fn from(key: &Key) -> Self {
        Self(FixedState::default().hash_one(&key.id))
    }
}

#[derive(Clone)]
pub struct BytesInFlight(Arc<Mutex<Ledger>>);

struct Ledger {
    free: usize,
    held: HashMap<Holder, usize>,
}

impl Ledger {
    /// `own` is what the same request holds already. A key's only request may take all that is free.
    fn has_room(&self, holder: Holder, own: usize, bytes: usize) -> bool {
        let held = self.held.get(&holder).copied().unwrap_or(0);
        let is_fair = |left: usize| held == own || held + bytes <= left.saturating_mul(HELD_PER_FREE);
        self.free.checked_sub(bytes).is_some_and(is_fair)
    }
}

impl BytesInFlight {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(Ledger { free: limit, held: HashMap::default() })))
    }

    pub fn room(&self) -> usize {
        self.0.lock().free
    }

    /// Whether a small request from a key that holds nothing would be admitted.
    pub fn check_ready(&self) -> Result<(), Error> {
        if self.room() >= 2 * OVERHEAD_BYTES { Ok(()) } else { Err(full()) }
    }

    /// Whether a reply of this size may wait to be read. One always may, however large.
    pub fn check_reply(&self, holder: Holder, bytes: usize) -> Result<(), Error> {
        let ledger = self.0.lock();
        if !ledger.held.contains_key(&holder) || ledger.has_room(holder, 0, bytes) { Ok(()) } else { Err(full()) }
    }

    /// An empty share.
    pub fn share(&self, holder: Holder) -> Share {
        Share { all: self.clone(), holder, bytes: 0, overdrawn: 0 }
    }
}

/// Gives its bytes back when it is dropped.
pub struct Share {
    all: BytesInFlight,
    holder: Holder,
    bytes: usize,
    /// The part of `bytes` for which there was no room.
    overdrawn: usize,
}

impl Share {
    pub fn grow(&mut self, bytes: usize) -> Result<(), Error> {
        let mut ledger = self.all.0.lock();
        if !ledger.has_room(self.holder, self.bytes, bytes) {
            return Err(full());
        }
        ledger.free -= bytes;
        *ledger.held.entry(self.holder).or_default() += bytes;
        self.bytes += bytes;
        Ok(())
    }

    /// For bytes that exist already. If there is no room, they hold up their own key's requests and nobody else's.
    pub fn overdraw(&mut self, bytes: usize) {
        if self.grow(bytes).is_err() {
            *self.all.0.lock().held.entry(self.holder).or_default() += bytes;
            self.bytes += bytes;
            self.overdrawn += bytes;
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut ledger = self.all.0.lock();
        ledger.free += self.bytes - self.overdrawn;
        if let Entry::Occupied(mut held) = ledger.held.entry(self.holder) {
            *held.get_mut() -= self.bytes;
            if *held.get() == 0 {
                held.remove();
            }
        }
    }
}

fn full() -> Error {
    overloaded(
        "Requests under way and unread replies fill this key's share of `[limits] bytes_in_flight`. Try again shortly.",
    )
}

pub(super) fn overloaded(message: &str) -> Error {
    Error::new(Reason::Overloaded, message).retry_after(Duration::from_secs(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(all: &BytesInFlight, holder: u64, bytes: usize) -> Option<Share> {
        let mut share = all.share(Holder(holder));
        share.grow(bytes).ok().map(|()| share)
    }

    #[test]
    fn each_greedy_key_leaves_room_for_the_next() {
        let all = BytesInFlight::new(1600);
        let fill = |holder| std::iter::from_fn(|| take(&all, holder, 25)).collect::<Vec<_>>();
        let shares = [1, 2, 3].map(fill);
        assert_eq!(shares.each_ref().map(|held| held.len() * 25), [1200, 300, 75]);
        drop(shares);
        assert!(all.room() == 1600 && all.0.lock().held.is_empty());
    }

    #[test]
    fn an_overdraft_holds_up_only_its_own_key() {
        let all = BytesInFlight::new(100);
        let mut reply = all.share(Holder(1));
        reply.overdraw(500);
        assert!(take(&all, 1, 1).is_none() && take(&all, 2, 100).is_some());
        drop(reply);
        assert!(take(&all, 1, 100).is_some());
    }
}
