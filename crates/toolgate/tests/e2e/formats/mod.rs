//! Data that a released binary stored opens whole. `scripts/capture_format.py` made the folders beside this file.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use toolgate_testkit::{Gateway, Postgres};

use crate::operations::site::Site;

const RELEASED: [&str; 1] = ["2"];
/// The captured runs only get older.
const KEEP_ALL: &str = "[log]\nretention_days = 36500\ncustomer_retention_days = 36500";

fn captured(version: &str, file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/formats").join(version).join(file)
}

/// An answer may have gained fields, but has lost and changed nothing.
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().for_each(|(name, then)| assert_holds(&now[name], then, &format!("{place}.{name}")));
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_holds(now, then, &format!("{place}[]")));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

async fn check(site: &Site, node: &Gateway, capture: PathBuf) {
    let capture: Value = serde_json::from_slice(&fs::read(capture).unwrap()).unwrap();
    for (path, then) in capture["answers"].as_object().unwrap() {
        assert_holds(&node.get(path).await.ok(), then, path);
    }

    // The stored key, pin, secret and response all still work.
    let key = capture["key"].as_str().unwrap();
    node.put("/api/v1/settings/callback-origins", json!({"origins": [site.tools.origin()]})).await.ok();
    let run = node.post("/api/v1/flows/support/runs", json!({"parameters": {"order": "o-2"}})).key(key);
    let run = run.header("x-shuttle-callback-url", site.tools.origin()).await.ok();
    assert_eq!((&run["status"], &run["version"]), (&json!("Succeeded"), &json!(1)));
    assert_eq!(site.tools.last().header("x-api-key"), Some("secret-of-the-shop"));
    let next = json!({"model": "lab/small", "input": "And now?", "previous_response_id": capture["response"]});
    node.post("/v1/responses", next).key(key).await.ok();
    assert_eq!(site.provider.last().transcript.texts().len(), 3);
}

#[tokio::test]
async fn every_released_format_opens_on_sqlite() {
    for version in RELEASED {
        let site = Site::sqlite().await;
        let mut node = site.node().toml(KEEP_ALL).start().await;
        node.terminate().await;
        fs::copy(captured(version, "sqlite.db"), node.data_dir().join("toolgate.db")).unwrap();
        node.restart().await;
        check(&site, &node, captured(version, "sqlite.json")).await;
    }
}

#[tokio::test]
async fn every_released_format_opens_on_postgres() {
    for version in RELEASED {
        let Some(site) = Site::postgres().await else { return };
        let restore = format!("\\i '{}'", captured(version, "postgres.sql").display());
        Postgres::shared().unwrap().sql(site.database_url.as_ref().unwrap(), &restore);
        check(&site, &site.node().toml(KEEP_ALL).start().await, captured(version, "postgres.json")).await;
    }
}
