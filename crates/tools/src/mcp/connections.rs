//! The connections that are kept from call to call.

use std::collections::HashMap;
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::Connection;

const CAPACITY: usize = 256;
const IDLE: Duration = Duration::from_secs(300);
const SWEEP_EVERY: Duration = Duration::from_secs(30);

/// A hash of who calls which server, and with what secrets.
pub(super) type Identity = [u8; 32];

/// Each with the time of its last use.
type Kept = Mutex<HashMap<Identity, (Arc<Connection>, Instant)>>;

/// One that is let go closes when the last call on it has ended.
pub(crate) struct Connections {
    kept: Arc<Kept>,
    sweeper: Once,
}

impl Default for Connections {
    fn default() -> Self {
        Self { kept: Arc::default(), sweeper: Once::new() }
    }
}

impl Connections {
    pub(super) fn get(&self, identity: Identity) -> Arc<Connection> {
        self.sweeper.call_once(|| drop(tokio::spawn(sweep(Arc::downgrade(&self.kept)))));
        let mut kept = self.kept.lock();
        if kept.len() >= CAPACITY && !kept.contains_key(&identity) {
            let stalest = kept.iter().min_by_key(|(_, (_, used))| *used).map(|(identity, _)| *identity);
            stalest.and_then(|identity| kept.remove(&identity));
        }
        let (connection, used) = kept.entry(identity).or_insert_with(|| (Arc::default(), Instant::now()));
        *used = Instant::now();
        connection.clone()
    }

    /// A call in parallel may already have put a new one in its place, and that one stays.
    pub(super) fn forget(&self, identity: &Identity, connection: &Arc<Connection>) {
        let mut kept = self.kept.lock();
        if kept.get(identity).is_some_and(|(current, _)| Arc::ptr_eq(current, connection)) {
            kept.remove(identity);
        }
    }
}

async fn sweep(kept: Weak<Kept>) {
    loop {
        sleep(SWEEP_EVERY).await;
        let Some(kept) = kept.upgrade() else { return };
        drop_idle(&kept, Instant::now());
    }
}

fn drop_idle(kept: &Kept, now: Instant) {
    kept.lock().retain(|_, (connection, used)| now < *used + IDLE || Arc::strong_count(connection) > 1);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn identity(number: usize) -> Identity {
        std::array::from_fn(|index| number.to_le_bytes().get(index).copied().unwrap_or_default())
    }

    #[tokio::test]
    async fn the_stalest_connection_makes_room() {
        let connections = Connections::default();
        let stalest = Arc::downgrade(&connections.get(identity(0)));
        sleep(Duration::from_millis(1)).await;
        (1..=CAPACITY).for_each(|number| drop(connections.get(identity(number))));
        assert_eq!(connections.kept.lock().len(), CAPACITY);
        assert!(stalest.upgrade().is_none());
    }

    #[tokio::test]
    async fn a_connection_idles_out_unless_a_call_is_on_it() {
        let connections = Connections::default();
        let (idle, _busy) = (Arc::downgrade(&connections.get(identity(0))), connections.get(identity(1)));
        drop_idle(&connections.kept, Instant::now());
        assert!(idle.upgrade().is_some());
        drop_idle(&connections.kept, Instant::now() + IDLE);
        assert!(idle.upgrade().is_none() && connections.kept.lock().contains_key(&identity(1)));
    }

    #[tokio::test]
    async fn forgetting_an_old_connection_spares_its_successor() {
        let connections = Connections::default();
        let old = connections.get(identity(0));
        connections.forget(&identity(0), &old);
        let new = connections.get(identity(0));
        connections.forget(&identity(0), &old);
        assert!(!Arc::ptr_eq(&old, &new) && Arc::ptr_eq(&new, &connections.get(identity(0))));
    }
}
