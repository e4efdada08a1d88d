//! What a run shares with its descendants while this node drives them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use toolgate_model::{Answer, Inbox, WaitId};

pub(crate) struct Family {
    /// The first run's id.
    pub id: String,
    pub epoch: i64,
    /// Stops every run of the family at its next safe point.
    pub stop: CancellationToken,
    /// How many child runs it has started.
    pub descendants: AtomicU32,
    /// Changes when an answer arrives.
    pub news: watch::Sender<()>,
    flags: Mutex<Flags>,
    answers: Mutex<HashMap<WaitId, Answer>>,
    /// The steps of each child run that is not being driven.
    pub children: Mutex<HashMap<String, Vec<Vec<u8>>>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Flags {
    /// It has a row in the store, so it can go on after this node has let go of it.
    pub is_stored: bool,
    /// It goes on without a caller.
    pub is_background: bool,
    /// Someone asked for it to end.
    pub is_cancelled: bool,
    /// Its caller has left. Its records are being closed, but its steps stay as they are for a retry.
    pub is_frozen: bool,
}

impl Family {
    pub fn new(id: String, epoch: i64, stop: CancellationToken, flags: Flags) -> Self {
        let (descendants, news, answers, children) = Default::default();
        Self { id, epoch, stop, descendants, news, flags: Mutex::new(flags), answers, children }
    }

    pub fn flags(&self) -> MutexGuard<'_, Flags> {
        self.flags.lock()
    }

    pub fn deliver(&self, Inbox { answers, is_cancelled }: Inbox) {
        self.answers.lock().extend(answers);
        if is_cancelled {
            self.flags().is_cancelled = true;
            self.stop.cancel();
        }
        self.news.send_replace(());
    }

    pub fn answers(&self) -> MutexGuard<'_, HashMap<WaitId, Answer>> {
        self.answers.lock()
    }
}

/// The families that this node drives.
#[derive(Default)]
pub(crate) struct Driven(Mutex<DrivenState>);

#[derive(Default)]
struct DrivenState {
    families: HashMap<String, Arc<Family>>,
    is_stopping: bool,
}

impl Driven {
    pub fn add(&self, family: &Arc<Family>) {
        let mut state = self.0.lock();
        if state.is_stopping && family.flags().is_background {
            family.stop.cancel();
        }
        state.families.insert(family.id.clone(), family.clone());
    }

    /// Leaves a later driver of the same family in place.
    pub fn remove(&self, family: &Arc<Family>) {
        let families = &mut self.0.lock().families;
        if families.get(&family.id).is_some_and(|driven| Arc::ptr_eq(driven, family)) {
            families.remove(&family.id);
        }
    }

    pub fn get(&self, id: &str) -> Option<Arc<Family>> {
        self.0.lock().families.get(id).cloned()
    }

    /// Stops the families that another node can continue, now and from now on.
    pub fn hand_on(&self) {
        let mut state = self.0.lock();
        state.is_stopping = true;
        state.families.values().filter(|family| family.flags().is_background).for_each(|family| family.stop.cancel());
    }
}
