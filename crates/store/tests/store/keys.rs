use futures_util::future::join_all;
use secrecy::ExposeSecret;
use serde_json::json;
use toolgate_store::{Claim, Claimant};
use toolgate_wire::Reason;

use crate::support::*;

on_both!(a_key_works_until_it_is_revoked, there_is_always_an_admin, one_claim_wins);

async fn a_key_works_until_it_is_revoked(site: Site) {
    let store = site.open().await;
    let unknown = store.editor(None).create_key(parse(json!({"name": "ci", "environment": "moon"}))).await;
    assert_eq!(unknown.unwrap_err().reason, Reason::EnvironmentUnknown);
    let (key, secret) = store.editor(None).create_key(parse(json!({"name": "ci", "models": ["lab/*"]}))).await.unwrap();

    let store = site.reopen(store).await;
    assert_eq!(store.authenticate(secret.expose_secret()), Ok(key.clone()));
    assert_eq!(store.keys(), std::slice::from_ref(&key));
    assert!(store.authenticate(&key.id).is_err() && !site.holds(secret.expose_secret()));

    store.editor(None).revoke_key(&key.id).await.unwrap();
    assert!(store.authenticate(secret.expose_secret()).is_err());
    assert_eq!(store.editor(None).revoke_key(&key.id).await.unwrap_err().reason, Reason::NotFound);
    assert!(site.reopen(store).await.key(&key.id).is_none());
}

async fn there_is_always_an_admin(site: Site) {
    let store = site.open().await;
    assert!(store.ensure_admin(Some(&"from-the-environment\n".into())).await.unwrap().is_none());
    assert_eq!(store.authenticate("from-the-environment").unwrap().id, "key_admin");
    assert_eq!(store.editor(None).revoke_key("key_admin").await.unwrap_err().reason, Reason::Conflict);

    let store = site.reopen(store).await;
    assert!(store.authenticate("from-the-environment").is_err());
    let made = store.ensure_admin(Some(&" ".into())).await.unwrap().unwrap();
    assert!(store.authenticate(made.expose_secret()).unwrap().is_admin() && store.authenticate("").is_err());
    assert!(store.ensure_admin(None).await.unwrap().is_none());
}

async fn one_claim_wins(site: Site) {
    let store = site.open().await;
    let runs: Vec<_> = (0..16).map(|index| format!("run_{index}")).collect();
    let claims = join_all(
        runs.iter().map(async |run| store.claim(&Claimant::new("key_a", "order\0-1", [1; 32], run), None).await),
    )
    .await;
    let winner = &runs[claims.iter().position(|claim| *claim == Ok(Claim::Won)).unwrap()];
    let taken = |same_request| Ok(Claim::Taken { run_id: winner.clone(), same_request, is_abandoned: false });
    assert_eq!(claims.iter().filter(|claim| **claim == taken(true)).count(), 15);

    let later = |key| Claimant::new(key, "order\0-1", [2; 32], "run_later");
    let again = async |key| store.claim(&later(key), None).await;
    assert_eq!(again("key_a").await, taken(false));
    assert_eq!(again("key_b").await, Ok(Claim::Won));
    assert_eq!(store.claim(&later("key_a"), Some("run_other")).await, taken(false));
    assert_eq!(store.claim(&later("key_a"), Some(winner)).await, Ok(Claim::Won));
    site.sql("UPDATE claims SET expires = expires - 86400");
    assert_eq!(again("key_a").await, Ok(Claim::Won));
    until("the expired claim is gone", async || site.sql("SELECT count(*) FROM claims") == Some(1)).await;
}
