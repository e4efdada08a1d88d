//! Waiting for something that should happen.

use std::time::Duration;

use tokio::time::{Instant, sleep};

/// Enough for a busy machine.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(60);

/// Waits until `probe` gives a value, and panics naming `what` if it never does.
pub async fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let since = Instant::now();
    loop {
        match probe() {
            Some(found) => return found,
            None => pause(what, since).await,
        }
    }
}

/// As [`eventually`], for a condition that has to be asked for. Returns how long it took.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) -> Duration {
    let since = Instant::now();
    while !holds().await {
        pause(what, since).await;
    }
    since.elapsed()
}

async fn pause(what: &str, since: Instant) {
    assert!(since.elapsed() < TIMEOUT, "gave up waiting: {what}");
    sleep((since.elapsed() / 4).clamp(Duration::from_millis(5), Duration::from_millis(20))).await;
}
