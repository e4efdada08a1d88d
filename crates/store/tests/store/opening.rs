use std::fs;
use std::os::unix::fs::PermissionsExt;

use toolgate_store::{OpenError, Options, Store};

use crate::support::*;

on_both!(a_wrong_key_stops_the_start, a_newer_database_is_refused);

async fn refusal(options: Options) -> OpenError {
    Store::open(options).await.err().unwrap()
}

async fn a_wrong_key_stops_the_start(site: Site) {
    site.open().await.close().await;
    let with = |key: Option<&str>| Options { secret_key: key.map(Into::into), ..site.options() };
    assert!(matches!(refusal(with(Some(&"ab".repeat(32)))).await, OpenError::WrongKey));
    assert!(matches!(refusal(with(Some("abcd"))).await, OpenError::MalformedKey(_)));
    assert!(matches!(refusal(with(None)).await, OpenError::KeyMissing(_) | OpenError::KeyRequired));
    assert!(Store::open(with(Some(&format!(" {}\r\n", SECRET_KEY.to_uppercase())))).await.is_ok());
}

async fn a_newer_database_is_refused(site: Site) {
    site.open().await.close().await;
    site.sql("INSERT INTO toolgate_format VALUES (999)");
    assert!(matches!(refusal(site.options()).await, OpenError::Newer { found: 999, .. }));
}

#[tokio::test]
async fn a_data_directory_is_private_and_has_one_user() {
    let site = Site::sqlite();
    let options = Options { secret_key: None, ..site.options() };
    let store = Store::open(options.clone()).await.unwrap();
    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let modes: Vec<_> = fs::read_dir(&options.data_dir).unwrap().map(|entry| mode(&entry.unwrap().path())).collect();
    assert_eq!((mode(&options.data_dir), modes), (0o700, vec![0o600; 5]));

    assert!(matches!(refusal(options.clone()).await, OpenError::InUse(_)));
    store.close().await;
    assert!(Store::open(options).await.is_ok());
}

#[tokio::test]
async fn a_bad_url_is_not_quoted() {
    for url in [
        "mysql://me:canary@127.0.0.1/db",
        "postgres://me:canary@127.0.0.1:port/db",
        "postgres://me@127.0.0.1:port?canary=1",
    ] {
        let error = refusal(Options { database_url: Some(url.into()), ..Site::sqlite().options() }).await;
        assert!(
            matches!(error, OpenError::InvalidUrl(_)) && !format!("{error} {error:?}").contains("canary"),
            "{error}"
        );
    }
}
