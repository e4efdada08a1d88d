//! Viewers, keys that expire or are rotated, the audit list, and a new secret key.

use serde_json::{Value, json};
use tokio::process::Command;
use toolgate_testkit::{ADMIN_KEY, Gateway, Reply};

use super::site::*;
use crate::console::access::Browser;
use crate::console::with_form;
use crate::support::*;

#[tokio::test]
async fn a_viewer_reads_everything_and_every_other_route_refuses_it() {
    let site = Site::sqlite().await;
    let node = site.node().start().await;
    site.add_tool(&node).await;
    add_agent(&node).await;
    let run = ask(&node, json!({})).await.ok()["id"].as_str().unwrap().to_owned();
    let (_, viewer) = new_key(&[&node], json!({"role": "viewer"})).await;
    for path in ["runs", &format!("runs/{run}"), "usage", "tools", "tools/stock", "flows/help"] {
        node.get(&format!("/api/v1/{path}")).key(&viewer).await.ok();
        assert_eq!(node.get(&format!("/console/{path}")).key(&viewer).await.status, 200, "{path}");
    }
    for path in ["/api/v1/keys", "/api/v1/audit", "/metrics", "/console/settings/keys", "/console/settings/audit"] {
        assert_eq!(node.get(path).key(&viewer).await.status, 403, "{path}");
    }

    for (path, methods) in node.get("/api/v1/openapi.json").await.ok()["paths"].as_object().unwrap() {
        let path: Vec<_> = path.split('/').map(|part| if part.starts_with('{') { &run } else { part }).collect();
        let path = path.join("/");
        for method in methods.as_object().unwrap().keys().filter(|method| *method != "get" && path != "/api/mcp") {
            let response = node.request(&method.to_uppercase(), &path).key(&viewer).json(&json!({})).await;
            assert_eq!(response.status, 403, "{method} {path}: {}", response.text);
        }
    }
    let listed = node.post("/api/mcp", json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})).key(&viewer).await;
    let tools = listed.ok()["result"]["tools"].take();
    assert!(list(&tools).len() > 2 && list(&tools).iter().all(|tool| tool["annotations"]["readOnlyHint"] == true));

    let browser = Browser::signed_in(&node, &viewer).await;
    let token = browser.token(&node).await;
    for path in ["/console/tools/stock/delete", "/console/playground/generate"] {
        assert_eq!(with_form(browser.request(&node, "POST", path), &[("csrf", &token)]).await.status, 403);
    }
    assert_eq!((site.provider.count(), node.get("/api/v1/tools/stock").await.status), (1, 200));
}

#[tokio::test]
async fn signing_out_ends_that_session_for_good() {
    let mut node = gateway().start().await;
    let (leaving, staying) = (Browser::signed_in(&node, ADMIN_KEY).await, Browser::signed_in(&node, ADMIN_KEY).await);
    let token = leaving.token(&node).await;
    with_form(leaving.request(&node, "POST", "/console/sign-out"), &[("csrf", &token)]).await.expect_status(303);
    node.restart().await;
    assert_eq!(leaving.request(&node, "GET", "/console").await.status, 303);
    assert_eq!(staying.request(&node, "GET", "/console").await.status, 200);
}

#[tokio::test]
async fn a_rotated_key_keeps_its_runs_conversations_and_idempotency_keys() {
    let site = Site::sqlite().await;
    let node = site.node().start().await;
    let (id, first) = new_key(&[&node], json!({})).await;
    let once = |key: &str| ask(&node, json!({})).key(key).header("idempotency-key", "refund-7");
    let run = once(&first).await.ok()["id"].take();
    let said = node.post("/v1/responses", json!({"model": "lab/small", "input": "Hi"})).key(&first).await.ok();

    let rotate = || node.request("POST", &format!("/api/v1/keys/{id}/rotate"));
    let secret = |rotated: Value| (rotated["id"] == id).then(|| rotated["key"].as_str().unwrap().to_owned()).unwrap();
    let second = secret(rotate().json(&json!({"graceSeconds": 3600})).await.ok());
    for key in [&first, &second] {
        assert_eq!(once(key).await.ok()["id"], run);
    }
    let third = secret(rotate().await.ok());
    for key in [&first, &second] {
        assert!(once(key).await.expect_status(401)["message"].as_str().unwrap().contains("rotated"));
    }
    node.get(&format!("/api/v1/runs/{}", run.as_str().unwrap())).key(&third).await.ok();
    let next = json!({"model": "lab/small", "input": "More", "previous_response_id": said["id"]});
    node.post("/v1/responses", next).key(&third).await.ok();
    rotate().key(&third).await.expect_status(403);
    node.request("POST", "/api/v1/keys/key_admin/rotate").await.expect_status(409);
}

async fn toolgate(node: &Gateway, arguments: &str, variables: &[(&str, &str)]) -> Result<String, String> {
    let mut command = Command::new(BINARY);
    command.args(arguments.split(' ')).env_clear().envs(variables.iter().copied());
    command.env("TOOLGATE_URL", node.origin()).env("TOOLGATE_ADMIN_KEY", ADMIN_KEY);
    let output = command.env("TOOLGATE_DATA_DIR", node.data_dir()).output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap().trim().to_owned();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[tokio::test]
async fn an_expired_key_is_refused_until_it_is_renewed() {
    let node = gateway().start().await;
    node.post("/api/v1/keys", json!({"name": "old", "expiresAt": "2020-01-01T00:00:00Z"})).await.expect_status(422);
    let secret = toolgate(&node, "keys create guest --role viewer --expires-at 3s", &[]).await.unwrap();
    let browser = Browser::signed_in(&node, &secret).await;
    until("the key to expire", async || node.get("/api/v1/runs").key(&secret).await.text.contains("expired at")).await;
    assert_eq!(browser.request(&node, "GET", "/console").await.status, 303);

    let id = node.get("/api/v1/keys").await.ok()["data"][1]["id"].as_str().unwrap().to_owned();
    assert!(toolgate(&node, &format!("keys rotate {id}"), &[]).await.unwrap_err().contains("has expired"));
    let renewed = toolgate(&node, &format!("keys rotate {id} --expires-at 90d"), &[]).await.unwrap();
    node.get("/api/v1/runs").key(&renewed).await.ok();
    assert!(toolgate(&node, "audit --kind key --limit 1", &[]).await.unwrap().contains("rotate"));
}

#[tokio::test]
async fn the_audit_list_says_who_changed_what() {
    for site in [Some(Site::sqlite().await), Site::postgres().await].into_iter().flatten() {
        let node = site.node().start().await;
        let (id, ada) = new_key(&[&node], json!({"role": "admin"})).await;
        let tool = |secret| json!({"name": "pay", "webUrl": site.tools.url("/pay"), "headers": {"X-Key": secret}});
        for secret in ["canary-one", "canary-one", "canary-two"] {
            node.put("/api/v1/tools/pay", tool(secret)).key(&ada).await.ok();
        }
        node.put("/api/v1/tools/pay", json!({"name": "pay"})).key(&ada).await.expect_status(422);
        node.put("/api/v1/customers/acme/budget", json!({"budgetUsd": 5})).key(&ada).await.ok();
        node.post("/api/v1/environments", json!({"name": "moon"})).key(&ada).await.ok();
        node.post("/api/v1/settings/callback-origins", json!({"origin": "https://app.test"})).key(&ada).await.ok();
        node.request("POST", "/console/tools/pay/delete").key(&ada).await.expect_status(303);
        node.delete(&format!("/api/v1/keys/{id}")).await.ok();

        let page = node.get(&format!("/api/v1/audit?keyId={id}&limit=4")).await.ok();
        let rest = node.get(&format!("/api/v1/audit?keyId={id}&cursor={}", page["nextCursor"].as_str().unwrap())).await;
        let entries = [list(&page["data"]), list(&rest.json["data"])].concat();
        let line = |entry: &Value| ["action", "kind", "name"].map(|field| entry[field].as_str().unwrap()).join(" ");
        let expected = "delete tool pay, create origin https://app.test, create environment moon, \
            create budget acme, update tool pay, create tool pay";
        assert_eq!(entries.iter().map(line).collect::<Vec<_>>().join(", "), expected);
        assert!(entries[4]["detail"]["fields"].to_string().contains("X-Key") && entries[0]["keyName"] == "app");

        let all = node.get("/api/v1/audit").await;
        assert_eq!(
            (line(&all.json["data"][0]), &all.json["data"][0]["keyId"]),
            (format!("delete key {id}"), &json!("key_admin"))
        );
        assert!(!all.text.contains("canary") && node.get("/console/settings/audit").await.text.contains("acme"));
    }
}

async fn assert_the_secret_is_sent(site: &Site, node: &Gateway) {
    site.provider.push(Reply::call("pay", "{}"));
    assert_eq!(ask(node, json!({"serverTools": ["pay"]})).await.ok()["status"], "Succeeded");
    assert_eq!(site.tools.last().header("x-key"), Some("the-tools-secret"));
}

fn tool_with_a_secret(site: &Site) -> Value {
    json!({"name": "pay", "webUrl": site.tools.url("/pay"), "headers": {"X-Key": "the-tools-secret"}})
}

#[tokio::test]
async fn rekey_changes_a_key_from_the_environment() {
    let new = "ab".repeat(32);
    for site in [Some(Site::sqlite().await), Site::postgres().await].into_iter().flatten() {
        let mut node = site.node().start().await;
        node.put("/api/v1/tools/pay", tool_with_a_secret(&site)).await.ok();
        let mut variables = vec![("TOOLGATE_SECRET_KEY", SECRET_KEY), ("TOOLGATE_NEW_SECRET_KEY", &new)];
        variables.extend(site.database_url.as_deref().map(|url| ("TOOLGATE_DATABASE_URL", url)));
        assert!(toolgate(&node, "rekey", &variables).await.unwrap_err().contains("Stop"));
        node.terminate().await;
        for _ in 0..2 {
            toolgate(&node, "rekey", &variables).await.unwrap();
        }
        assert!(node.restart_with(|same| same).await.unwrap_err().log.contains("not the one"));
        node.restart_with(|settings| settings.env("TOOLGATE_SECRET_KEY", &new)).await.unwrap();
        assert_the_secret_is_sent(&site, &node).await;
    }
}

#[tokio::test]
async fn rekey_replaces_the_key_file_and_finishes_after_a_crash() {
    let site = Site::sqlite().await;
    let mut node = site.node().without_env("TOOLGATE_SECRET_KEY").start().await;
    node.put("/api/v1/tools/pay", tool_with_a_secret(&site)).await.ok();
    node.terminate().await;
    let file = node.data_dir().join("secret.key");
    let old = std::fs::read(&file).unwrap();
    toolgate(&node, "rekey", &[]).await.unwrap();
    assert_ne!(std::fs::read(&file).unwrap(), old);

    // As if it had died between its commit and the renaming of the file.
    std::fs::rename(&file, file.with_extension("key.next")).unwrap();
    std::fs::write(&file, old).unwrap();
    assert!(node.restart_with(|same| same).await.unwrap_err().log.contains("run it again"));
    toolgate(&node, "rekey", &[]).await.unwrap();
    node.restart().await;
    assert_the_secret_is_sent(&site, &node).await;
}

#[tokio::test]
async fn a_decision_is_audited_and_survives_a_rekey() {
    let site = Site::sqlite().await;
    // With no room for background runs, the decision is still unread when the gateway stops.
    let mut node = site.node().toml("[limits]\nbackground_runs = 0").start().await;
    node.put("/api/v1/tools/pay", with(tool_with_a_secret(&site), json!({"approval": "admin"}))).await.ok();
    site.provider.push(Reply::call("pay", "{}"));
    let waiting = ask(&node, json!({"serverTools": ["pay"]})).await.expect_status(202);
    let [run, call] = ["runId", "callId"].map(|field| waiting["waitingFor"][0][field].as_str().unwrap());
    for _ in 0..2 {
        node.post(&format!("/api/v1/runs/{run}/calls/{call}/decision"), json!({"approve": true, "by": "ada"}))
            .await
            .ok();
    }
    let audited = node.get("/api/v1/audit?kind=call").await.ok();
    let [entry] = list(&audited["data"]) else { panic!("{audited}") };
    assert_eq!((&entry["action"], &entry["detail"]), (&json!("approve"), &json!({"runId": run, "by": "ada"})));
    node.terminate().await;
    assert_eq!(site.tools.count(), 0);

    let new = "cd".repeat(32);
    toolgate(&node, "rekey", &[("TOOLGATE_SECRET_KEY", SECRET_KEY), ("TOOLGATE_NEW_SECRET_KEY", &new)]).await.unwrap();
    node.restart_with(|_| site.node().env("TOOLGATE_SECRET_KEY", &new)).await.unwrap();
    assert_eq!(node.get(&format!("/api/v1/runs/{run}?wait=30")).await.ok()["status"], "Succeeded");
}
