//! Shares a few slots for heavy work between keys.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// One key can fill all slots but one. Its further work waits in a lane of its own, so another key waits behind at
/// most a few of its jobs, and behind none if it is the only other.
pub(crate) struct FairQueue {
    slots: Arc<Semaphore>,
    slots_per_key: usize,
    waiting_per_key: usize,
    lanes: Mutex<HashMap<String, Weak<Semaphore>>>,
}

/// Frees its slot when it is dropped.
pub(crate) struct Slot {
    _permits: [OwnedSemaphorePermit; 2],
}

impl FairQueue {
    pub fn new(slots_per_key: usize, waiting_per_key: usize) -> Self {
        let slots = Arc::new(Semaphore::new(slots_per_key + 1));
        Self { slots, slots_per_key, waiting_per_key, lanes: Mutex::default() }
    }

    /// `None` if too much of this key's work is waiting already.
    pub async fn enter(&self, key_id: &str) -> Option<Slot> {
        let in_lane = self.lane(key_id)?.acquire_owned().await.ok()?;
        Some(Slot { _permits: [in_lane, self.slots.clone().acquire_owned().await.ok()?] })
    }

    /// Each job that runs or waits holds one reference to its lane.
    fn lane(&self, key_id: &str) -> Option<Arc<Semaphore>> {
        let mut lanes = self.lanes.lock();
        if let Some(lane) = lanes.get(key_id).and_then(Weak::upgrade) {
            return (Arc::strong_count(&lane) <= self.slots_per_key.saturating_add(self.waiting_per_key))
                .then_some(lane);
        }
        lanes.retain(|_, lane| lane.strong_count() > 0);
        let lane = Arc::new(Semaphore::new(self.slots_per_key));
        lanes.insert(key_id.to_owned(), Arc::downgrade(&lane));
        Some(lane)
    }
}
