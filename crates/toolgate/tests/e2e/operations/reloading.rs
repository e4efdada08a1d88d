//! SIGHUP, and the gateway's own TLS.

use std::path::Path;
use std::time::Duration;

use serde_json::json;
use tokio::process::Command;
use toolgate_testkit::{ADMIN_KEY, Gateway, Reply};

use super::site::*;
use crate::support::*;

#[tokio::test]
async fn a_reload_serves_the_new_config_and_a_bad_one_changes_nothing() {
    let site = Site::sqlite().await;
    let gateway = site.node().start().await;
    site.provider.push(Reply::text("One two three").pace(Duration::from_millis(100)));
    let mut under_way = ask(&gateway, json!({"stream": true})).stream().await;
    under_way.until("content.delta").await;

    ask(&gateway, json!({"model": "smart"})).await.expect_status(404);
    assert!(gateway.reload(|config| config + "\n[aliases]\nsmart = \"lab/small\"").await);
    ask(&gateway, json!({"model": "smart"})).await.ok();
    assert_eq!(under_way.rest().await.last().unwrap().name, "run.completed");

    assert!(!gateway.reload(|config| config.replace("smart = \"lab/small\"", "other = \"no-such-model\"")).await);
    assert!(gateway.log().contains("toolgate.toml, line") && gateway.log().contains("no-such-model"));
    assert!(!gateway.reload(|_| "[providers".to_owned()).await);
    ask(&gateway, json!({"model": "smart"})).await.ok();
}

fn new_certificate(folder: &Path, name: &str) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    std::fs::write(folder.join(name), made.cert.pem()).unwrap();
    std::fs::write(folder.join("both.pem"), made.cert.pem() + &made.signing_key.serialize_pem()).unwrap();
}

async fn is_trusted(gateway: &Gateway, roots: &Path) -> bool {
    let mut command = Command::new(BINARY);
    command.arg("models").env_clear().env("SSL_CERT_FILE", roots).env("TOOLGATE_ADMIN_KEY", ADMIN_KEY);
    command.env("TOOLGATE_URL", gateway.origin().replace("http", "https")).output().await.unwrap().status.success()
}

#[tokio::test]
async fn tls_is_served_and_a_reload_takes_up_a_renewed_certificate() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second, both] = ["first", "second", "both.pem"].map(|name| folder.path().join(name));
    new_certificate(folder.path(), "first");
    let gateway = gateway().toml(format!("[tls]\ncertificate = {both:?}\nkey = {both:?}")).start().await;
    assert!(is_trusted(&gateway, &first).await && gateway.get("/healthz").try_send().await.is_err());

    new_certificate(folder.path(), "second");
    assert!(gateway.reload(|same| same).await);
    assert!(is_trusted(&gateway, &second).await && !is_trusted(&gateway, &first).await);
    assert!(!gateway.reload(|_| format!("[tls]\ncertificate = {first:?}\nkey = {both:?}")).await);
    assert!(gateway.log().contains("does not belong to the certificate"));
    assert!(!gateway.reload(|_| String::new()).await && is_trusted(&gateway, &second).await);
}
