//! The commands that need no running gateway: `check`, `backup` and `copy-store`.

use std::fs;

use toolgate_testkit::{FakeProvider, Host, Postgres, Reply};

use super::{apply, command, contains_all, feed, stored, toolgate};
use crate::support::gateway;

const TOOL: &str = "tools: [{name: search, webUrl: /search}]";

#[tokio::test]
async fn check_contacts_a_provider_only_when_asked() {
    let (claude, dir) = (FakeProvider::start(Host::Anthropic).await, tempfile::tempdir().unwrap());
    let config = format!("[providers.anthropic]\nbase_url = \"{}\"\n", claude.base_url());
    let check = async |options: &str, config: &str, key: &str| {
        fs::write(dir.path().join("toolgate.toml"), config).unwrap();
        let mut command = command(&format!("check --config toolgate.toml {options}"));
        feed(command.current_dir(dir.path()).env("ANTHROPIC_API_KEY", key), "").await
    };
    let shown = check("", &config, &claude.key()).await.exits(0).out;
    contains_all(&shown, &["provider anthropic", "ANTHROPIC_API_KEY"]);
    assert!(!shown.contains(&claude.key()));
    assert_eq!(claude.count(), 0);

    claude.script([Reply::text("OK"), Reply::error(401, "invalid x-api-key")]);
    assert_eq!(check("--contact --json", &config, &claude.key()).await.exits(0).json()["checks"][2]["ok"], true);
    contains_all(
        &check(&format!("--contact {}", claude.model()), &config, &claude.key()).await.exits(1).out,
        &["FAILED"],
    );
    assert_eq!(claude.count(), 2);

    check("", &format!("{config}base = 1"), &claude.key()).await.complains(&["toolgate.toml, line 3"]);
    check("", &format!("{config}api_key_env = \"LAB_KEY\""), "").await.complains(&["LAB_KEY"]);
}

#[tokio::test]
async fn a_backup_of_a_running_gateway_can_be_restored() {
    let mut gateway = gateway().start().await;
    apply(&gateway, "", TOOL).await.exits(0);
    let before = stored(&gateway).await;
    toolgate(&gateway, "backup copy.db --data-dir data").await.exits(0);
    toolgate(&gateway, "backup copy.db --data-dir data").await.complains(&["already exists"]);

    apply(&gateway, "--prune", "{}").await.exits(0);
    gateway.terminate().await;
    fs::rename(gateway.dir().join("copy.db"), gateway.data_dir().join("toolgate.db")).unwrap();
    gateway.restart().await;
    assert_eq!(stored(&gateway).await, before);
}

#[tokio::test]
async fn an_installation_moves_to_postgres() {
    let Some(postgres) = Postgres::start() else { return };
    let url = postgres.new_database();
    let mut gateway = gateway().env("TOOLGATE_SECRET_KEY", "ab".repeat(32)).start().await;
    apply(&gateway, "", TOOL).await.exits(0);
    let (before, copy) = (stored(&gateway).await, format!("copy-store --data-dir data --json --to {url}"));
    toolgate(&gateway, &copy).await.complains(&["Stop it"]);
    gateway.terminate().await;
    assert_eq!(toolgate(&gateway, &copy).await.exits(0).json()["runs"], 0);
    gateway.restart_with(|settings| settings.env("TOOLGATE_DATABASE_URL", url)).await.unwrap();
    assert_eq!(stored(&gateway).await, before);
}
