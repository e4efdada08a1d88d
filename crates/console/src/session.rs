//! The session cookie: `KEY_ID.EXPIRY.SIGNATURE`.
//!
//! Only signing out stores anything, so it works on any node and after a restart. The signature covers the hash of the
//! key's secret, so it stops fitting when the key is revoked or rotated.

use std::sync::Arc;

use axum::http::HeaderMap;
use axum::http::header::COOKIE;
use jiff::{SignedDuration, Timestamp};
use subtle::ConstantTimeEq;
use toolgate_model::Key;
use toolgate_store::Store;

const NAME: &str = "toolgate_session";
const LIFETIME: SignedDuration = SignedDuration::from_hours(12);

pub struct Session {
    pub key: Arc<Key>,
    /// What this session's forms must carry.
    pub csrf: String,
    /// In microseconds. It tells a key's sessions apart.
    pub expiry: i64,
}

impl Session {
    pub fn of(store: &Store, headers: &HeaderMap) -> Option<Self> {
        // Another app on the same host may have set cookies that are not text.
        let cookies = headers.get_all(COOKIE).into_iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        let mut ours =
            cookies.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().strip_prefix(NAME)?.strip_prefix('='));
        ours.find_map(|value| Self::open(store, value, Timestamp::now()))
    }

    fn open(store: &Store, value: &str, now: Timestamp) -> Option<Self> {
        let (key_id, rest) = value.split_once('.')?;
        let expiry = rest.split_once('.')?.0.parse().ok().filter(|expiry| *expiry > now.as_microsecond())?;
        let key = store.key(key_id).filter(|_| seal(store, key_id, expiry).is_some_and(|right| same(&right, value)))?;
        let is_live = key.check_not_expired().is_ok() && !store.has_signed_out(key_id, expiry);
        is_live.then_some(Self { key, csrf: store.sign_as(key_id, &format!("form of {expiry}"))?, expiry })
    }
}

fn seal(store: &Store, key_id: &str, expiry: i64) -> Option<String> {
    Some(format!("{key_id}.{expiry}.{}", store.sign_as(key_id, &format!("session until {expiry}"))?))
}

/// A new session, and its `Set-Cookie`.
pub fn start(store: &Store, key: &Key, headers: &HeaderMap) -> Option<(Session, String)> {
    let now = Timestamp::now();
    let value = seal(store, &key.id, (now + LIFETIME).as_microsecond())?;
    Some((Session::open(store, &value, now)?, cookie(&value, LIFETIME, headers)))
}

/// The `Set-Cookie` that ends one.
pub fn end(headers: &HeaderMap) -> String {
    cookie("", SignedDuration::ZERO, headers)
}

/// `Lax`, so that a link to a run from an alert or a chat opens that run.
fn cookie(value: &str, lifetime: SignedDuration, headers: &HeaderMap) -> String {
    let says =
        |name, sign| headers.get(name).and_then(|value| value.to_str().ok()).is_some_and(|value| value.contains(sign));
    let is_https = says("origin", "https://") || says("x-forwarded-proto", "https") || says("forwarded", "proto=https");
    let secure = if is_https { "; Secure" } else { "" };
    format!("{NAME}={value}; Path=/console; Max-Age={}; HttpOnly; SameSite=Lax{secure}", lifetime.as_secs())
}

pub fn same(secret: &str, shown: &str) -> bool {
    secret.as_bytes().ct_eq(shown.as_bytes()).into()
}

#[cfg(test)]
mod tests {
    use toolgate_store::{ADMIN_KEY_ID, Options};

    use super::*;

    #[tokio::test]
    async fn a_session_expires_and_cannot_be_extended() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(Options { data_dir: directory.path().into(), ..Options::default() }).await.unwrap();
        store.ensure_admin(Some(&"the admin key".into())).await.unwrap();
        let opens_at =
            |value: &str, now| Session::open(&store, value, Timestamp::from_microsecond(now).unwrap()).is_some();

        let value = seal(&store, ADMIN_KEY_ID, 1000).unwrap();
        assert!(opens_at(&value, 999));
        assert!(!opens_at(&value, 1000));
        assert!(!opens_at(&value.replace(".1000.", ".2000."), 999));
    }
}
