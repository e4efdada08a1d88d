use std::cell::Cell;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;

use super::*;
use crate::credentials::cache::{Cache, Issued};

/// A cache of tokens that live an hour, with a scripted clock and an issuer that numbers its attempts.
struct Rig {
    cache: Cache<u32>,
    attempts: Cell<u32>,
}

impl Rig {
    fn new() -> Self {
        Self { cache: Cache::new(), attempts: Cell::new(0) }
    }

    async fn get(&self, second: u64, issuer_is_up: bool) -> Option<u32> {
        let fetch = async {
            self.attempts.update(|attempts| attempts + 1);
            tokio::task::yield_now().await;
            let issued = Issued { value: self.attempts.get(), lifetime: Duration::from_secs(3600) };
            issuer_is_up.then_some(issued).ok_or(CredentialError::Unavailable("down".into()))
        };
        self.cache.get(|| SystemTime::UNIX_EPOCH + Duration::from_secs(second), fetch).await.ok().as_deref().copied()
    }
}

#[tokio::test]
async fn a_crowd_shares_one_fetch_and_one_failure() {
    let rig = Rig::new();
    assert_eq!(join_all((0..5).map(|_| rig.get(0, false))).await, [None; 5]);
    assert_eq!(join_all((0..5).map(|_| rig.get(2, true))).await, [Some(2); 5]);
}

#[tokio::test]
async fn one_request_renews_early_while_the_rest_go_on() {
    let rig = Rig::new();
    assert_eq!([rig.get(0, true).await, rig.get(3299, true).await], [Some(1); 2]);
    assert_eq!(join_all((0..3).map(|_| rig.get(3300, true))).await, [Some(2), Some(1), Some(1)]);
    assert_eq!(rig.cache.recent(), [Arc::new(2), Arc::new(1)]);
}

#[tokio::test]
async fn a_failed_renewal_matters_only_once_the_token_is_too_old() {
    let rig = Rig::new();
    rig.get(0, true).await;
    assert_eq!([rig.get(3400, false).await, rig.get(3590, false).await], [Some(1), None]);
}

#[tokio::test]
async fn an_abandoned_renewal_blocks_nobody() {
    let rig = Rig::new();
    assert_eq!(rig.get(0, true).now_or_never(), None);
    assert_eq!(rig.get(0, true).await, Some(2));
}
