use rand::SeedableRng;
use rand::rngs::StdRng;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use toolgate_model::Status;
use toolgate_store::{Claim, Claimant, OpenError, Store};
use toolgate_testkit::Postgres;

use crate::definitions::assert_same;
use crate::lists::varied_runs;
use crate::support::*;

async fn fill(store: &Store) -> SecretString {
    put_tool(store, json!({"name": "search", "webUrl": "/s", "headers": {"X-Key": "secret"}})).await;
    let runs: Vec<_> =
        varied_runs(&mut StdRng::seed_from_u64(1), 1100).iter().map(|run| in_state(run, Status::Succeeded)).collect();
    save_all(store, &runs).await;
    store.claim(&Claimant::new("key_a", "order", [0; 32], "run_1"), None).await.unwrap();
    store.ensure_admin(None).await.unwrap().unwrap()
}

async fn assert_copied(original: &Store, copy: &Store, admin: &SecretString) {
    assert_same(&copy.definitions(), &original.definitions());
    assert!(copy.authenticate(admin.expose_secret()).is_ok());
    assert_ne!(copy.claim(&Claimant::new("key_a", "order", [0; 32], "run_2"), None).await.unwrap(), Claim::Won);
    for filter in [json!({}), json!({"tag": "a", "model": "small"})] {
        assert_eq!(listed(copy, filter.clone()).await, listed(original, filter).await);
    }
    let query = json!({"groupBy": "day,customer,model"});
    assert_eq!(json!(usage(copy, query.clone()).await), json!(usage(original, query).await));
}

#[tokio::test]
async fn a_backup_of_a_running_store_restores() {
    let (site, restored) = (Site::sqlite(), Site::sqlite());
    let store = site.open().await;
    let admin = fill(&store).await;
    let (data_dir, file) = (site.options().data_dir, restored.options().data_dir.join("toolgate.db"));
    std::fs::create_dir(restored.options().data_dir).unwrap();
    assert!(Store::backup(site.directory.path(), &file).await.is_err());
    Store::backup(&data_dir, &file).await.unwrap();
    assert!(Store::backup(&data_dir, &file).await.unwrap_err().to_string().contains("already exists"));
    assert_copied(&store, &restored.open().await, &admin).await;
}

#[tokio::test]
async fn a_dump_of_a_running_postgres_restores() {
    let (Some(site), Some(restored)) = (Site::postgres(), Site::postgres()) else { return };
    let store = site.open().await;
    let admin = fill(&store).await;
    Postgres::shared().unwrap().dump_and_restore(site.url.as_ref().unwrap(), restored.url.as_ref().unwrap());
    assert_copied(&store, &restored.open().await, &admin).await;
}

#[tokio::test]
async fn an_installation_moves_to_an_empty_postgres() {
    let (site, Some(target)) = (Site::sqlite(), Site::postgres()) else { return };
    let store = site.open().await;
    let admin = fill(&store).await;
    let copy = async || Store::copy_to(&site.options().data_dir, &target.options().database_url.unwrap()).await;
    assert!(matches!(copy().await, Err(OpenError::InUse(_))));
    store.close().await;
    assert_eq!(copy().await.unwrap(), 1100);
    assert!(matches!(copy().await, Err(OpenError::NotEmpty)));
    assert_copied(&site.open().await, &target.open().await, &admin).await;
    assert_eq!(target.sql("SELECT bytes FROM log_size"), site.sql("SELECT bytes FROM log_size"));
}
