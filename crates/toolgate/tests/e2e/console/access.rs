//! Signing in, the end of a session, and forms from elsewhere.

use serde_json::json;
use toolgate_testkit::{ADMIN_KEY, Gateway, Request};

use super::{ORIGINS, between, with_form};
use crate::support::gateway;

pub fn sign_in(gateway: &Gateway, key: &str, next: &str) -> Request {
    with_form(gateway.request("POST", "/console/sign-in").no_key(), &[("key", key), ("next", next)])
}

/// The cookie of a session.
pub struct Browser(String);

impl Browser {
    pub async fn signed_in(gateway: &Gateway, key: &str) -> Self {
        Self(between(sign_in(gateway, key, "").await.header("set-cookie").unwrap(), "", ";").to_owned())
    }

    pub fn request(&self, gateway: &Gateway, method: &str, path: &str) -> Request {
        gateway.request(method, path).no_key().header("cookie", format!("theme=dünkel; {}", self.0))
    }

    async fn is_signed_in(&self, gateway: &Gateway) -> bool {
        self.request(gateway, "GET", "/console").await.status == 200
    }

    pub async fn token(&self, gateway: &Gateway) -> String {
        between(&self.request(gateway, "GET", ORIGINS).await.text, r#"name="csrf" value=""#, "\"").to_owned()
    }
}

async fn new_key(gateway: &Gateway, grant: serde_json::Value) -> [String; 2] {
    let made = gateway.post("/api/v1/keys", grant).await.ok();
    ["id", "key"].map(|field| made[field].as_str().unwrap().to_owned())
}

#[tokio::test]
async fn signing_in_leads_back_to_the_page_that_was_asked_for() {
    let gateway = gateway().start().await;
    assert_eq!(gateway.get("/").no_key().await.header("location"), Some("/console"));
    let turned_away = gateway.get("/console/runs?status=Failed").no_key().await;
    let form = gateway.get(turned_away.header("location").unwrap()).no_key().await.text;
    let next = between(&form, r#"name="next" value=""#, "\"");

    let signed_in = sign_in(&gateway, &format!(" {ADMIN_KEY}\n"), next).await;
    assert_eq!(signed_in.header("location"), Some("/console/runs?status=Failed"));
    let cookie = signed_in.header("set-cookie").unwrap();
    assert!(cookie.ends_with("; Path=/console; Max-Age=43200; HttpOnly; SameSite=Lax"), "{cookie}");
    assert!(!cookie.contains(ADMIN_KEY));

    for elsewhere in
        ["https://other.test/console/", "//other.test", "/\\other.test", "/console.other.test", "/console/\r\nx: y"]
    {
        assert_eq!(sign_in(&gateway, ADMIN_KEY, elsewhere).await.header("location"), Some("/console"));
    }
    let proxied = gateway.request("POST", "/console/sign-in").header("x-forwarded-proto", "https");
    assert!(with_form(proxied, &[("key", ADMIN_KEY)]).await.header("set-cookie").unwrap().ends_with("; Secure"));
}

#[tokio::test]
async fn a_run_key_does_not_get_in() {
    let gateway = gateway().start().await;
    let [_, runner] = new_key(&gateway, json!({"name": "app", "role": "run"})).await;
    for (key, status) in [(runner.as_str(), 403), ("tg_no_such_key", 401)] {
        let refused = sign_in(&gateway, key, "").await;
        assert_eq!((refused.status, refused.header("set-cookie")), (status, None));
        assert!(!refused.text.contains(key));
        assert_eq!(gateway.get("/console").key(key).await.status, status);
    }
    assert_eq!(gateway.get("/console").await.status, 200);
    assert_eq!(gateway.post("/console/playground/generate", json!({})).no_key().await.status, 401);

    let browser = Browser::signed_in(&gateway, ADMIN_KEY).await;
    assert_eq!(browser.request(&gateway, "GET", "/api/v1/keys").await.status, 401);
    assert!(!Browser(browser.0[..browser.0.len() - 1].to_owned()).is_signed_in(&gateway).await);
}

#[tokio::test]
async fn a_session_outlives_a_restart_but_not_its_key() {
    let mut gateway = gateway().start().await;
    let [id, key] = new_key(&gateway, json!({"name": "on call", "role": "admin"})).await;
    let (stored, from_variable) =
        (Browser::signed_in(&gateway, &key).await, Browser::signed_in(&gateway, ADMIN_KEY).await);

    gateway.restart().await;
    assert!(stored.is_signed_in(&gateway).await);
    gateway.delete(&format!("/api/v1/keys/{id}")).await.ok();
    assert!(!stored.is_signed_in(&gateway).await);

    assert!(from_variable.is_signed_in(&gateway).await);
    gateway.restart_with(|same| same.env("TOOLGATE_ADMIN_KEY", format!("{ADMIN_KEY}_next"))).await.unwrap();
    assert!(!from_variable.is_signed_in(&gateway).await);
}

#[tokio::test]
async fn a_change_needs_its_own_sessions_token_and_this_site() {
    let gateway = gateway().start().await;
    let (browser, other) =
        (Browser::signed_in(&gateway, ADMIN_KEY).await, Browser::signed_in(&gateway, ADMIN_KEY).await);
    let token = browser.token(&gateway).await;
    let save = |token: &str| {
        with_form(browser.request(&gateway, "POST", ORIGINS), &[("origins", "app.shop.test"), ("csrf", token)])
    };
    let signing_in = with_form(gateway.request("POST", "/console/sign-in"), &[("key", ADMIN_KEY)]);
    for refused in [
        save(""),
        save(&other.token(&gateway).await),
        save(&token).header("origin", "https://other.test"),
        save(&token).header("origin", "null"),
        save(&token).header("sec-fetch-site", "same-site"),
        signing_in.header("sec-fetch-site", "cross-site"),
        browser.request(&gateway, "POST", "/console/playground/generate").json(&json!({})),
    ] {
        assert_eq!(refused.await.status, 403);
    }
    assert_eq!(gateway.get("/api/v1/settings/callback-origins").await.ok()["origins"], json!([]));
    assert_eq!(save(&token).header("origin", gateway.origin()).await.status, 303);
}

#[tokio::test]
async fn the_playground_runs_under_the_signed_in_keys_limits() {
    let gateway = gateway().start().await;
    let [id, key] = new_key(&gateway, json!({"name": "staging", "role": "admin", "environment": "staging"})).await;
    let browser = Browser::signed_in(&gateway, &key).await;
    let token = browser.token(&gateway).await;
    let run = |environment: &str| {
        let body = json!({"model": "builtin/probe", "environment": environment, "messages": [{"type": "user", "value": "Hi"}]});
        browser.request(&gateway, "POST", "/console/playground/generate").header("x-csrf-token", &token).json(&body)
    };
    assert_eq!(run("production").await.expect_status(403)["reason"], "forbidden");
    let reply = run("staging").await.ok();
    assert_eq!(gateway.get(&format!("/api/v1/runs/{}", reply["id"].as_str().unwrap())).await.ok()["keyId"], id);
}
