use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use serde_json::{Value, json};

use super::*;

/// Made for these tests, because ring cannot generate an RSA key. It opens nothing.
const KEY: &[u8] = include_bytes!("throwaway-rsa.der");

fn from_file(text: &str) -> Result<Credentials, CredentialError> {
    Credentials::google_in(env(&[("GOOGLE_APPLICATION_CREDENTIALS", path(&file(text)))]))
}

fn user(token_uri: Option<&str>) -> String {
    let file = json!({ "type": "authorized_user", "client_id": "id", "client_secret": CANARY,
        "refresh_token": "1//canary-41&", "quota_project_id": "billed", "token_uri": token_uri });
    file.to_string()
}

#[tokio::test]
async fn a_service_account_trades_a_signed_assertion_once() {
    let issuer = FakeIssuer::start(vec![token("access-1", 3600)]).await;
    let token_uri = format!("{}/token", issuer.url);
    let pem = format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n", BASE64_STANDARD.encode(KEY));
    let account = json!({ "type": "service_account", "client_email": "robot@project.test", "private_key": pem,
        "private_key_id": "key-7", "token_uri": token_uri });
    let credentials = from_file(&format!("\u{feff}{account}")).unwrap();
    for _ in 0..2 {
        assert_eq!(signed(&credentials).await.unwrap()["authorization"], "Bearer access-1");
    }
    assert_eq!(secrets(&credentials), ["access-1"]);

    let [(_, form)] = &issuer.requests()[..] else { panic!("one exchange") };
    assert_eq!(form["grant_type"], "urn:ietf:params:oauth:grant-type:jwt-bearer");
    let decode = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap();
    let (message, signature) = form["assertion"].rsplit_once('.').unwrap();
    let pair = RsaKeyPair::from_pkcs8(KEY).unwrap();
    let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, pair.public());
    public.verify(message.as_bytes(), &decode(signature)).unwrap();
    let parts: Vec<Value> = message.split('.').map(|part| serde_json::from_slice(&decode(part)).unwrap()).collect();
    assert_eq!(parts[0], json!({ "alg": "RS256", "typ": "JWT", "kid": "key-7" }));
    let issued = parts[1]["iat"].as_i64().unwrap();
    assert!((issued - Timestamp::now().as_second()).abs() < 600);
    let claims = json!({ "iss": "robot@project.test", "scope": "https://www.googleapis.com/auth/cloud-platform",
        "aud": token_uri, "iat": issued, "exp": issued + 3600 });
    assert_eq!(parts[1], claims);
}

#[tokio::test]
async fn gclouds_default_file_is_found_and_its_token_renewed() {
    let issuer = FakeIssuer::start(vec![token("spent", 0), token("renewed", 3600)]).await;
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join(".config/gcloud");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("application_default_credentials.json"), user(None)).unwrap();
    let variables = [("HOME", home.path().to_str().unwrap()), ("CLOUDSDK_AUTH_TOKEN_HOST", &issuer.url)];
    let credentials = Credentials::google_in(env(&variables)).unwrap();
    for expected in ["Bearer spent", "Bearer renewed", "Bearer renewed"] {
        let headers = signed(&credentials).await.unwrap();
        assert_eq!([&headers["authorization"], &headers["x-goog-user-project"]], [expected, "billed"]);
    }
    let (_, form) = &issuer.requests()[0];
    let sent = ["grant_type", "client_id", "client_secret", "refresh_token"].map(|field| &form[field]);
    assert_eq!(sent, ["refresh_token", "id", CANARY, "1//canary-41&"]);
}

#[tokio::test]
async fn the_metadata_server_is_the_last_resort() {
    assert_fails(Credentials::google_in(env(&[])), "no Google credentials");
    let server = FakeIssuer::start(vec![token("machine", 3600)]).await;
    let credentials = Credentials::google_in(env(&[("NO_GCE_CHECK", ""), ("GCE_METADATA_HOST", &server.url)]));
    assert_eq!(signed(&credentials.unwrap()).await.unwrap()["authorization"], "Bearer machine");
    let (head, _) = &server.requests()[0];
    assert!(head.starts_with("GET /computeMetadata/v1/instance/service-accounts/default/token?"));
    assert!(head.contains("metadata-flavor: Google\r\n"));
}

#[tokio::test]
async fn a_refusal_gives_its_code_and_the_way_out() {
    let refusal = json!({ "error": "invalid_grant", "error_description": CANARY });
    let issuer = FakeIssuer::start(vec![(400, refusal.to_string())]).await;
    let credentials = from_file(&user(Some(&issuer.url))).unwrap();
    assert!(!assert_fails(signed(&credentials).await, "(invalid_grant); run `gcloud auth").is_transient());
}

#[tokio::test]
async fn a_workload_identity_is_federated() {
    let (sts, subject) = (FakeIssuer::start(vec![token("federated", 3600)]).await, file("jwt-1"));
    let account = json!({ "type": "external_account", "audience": "//pool", "token_url": sts.url,
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt", "credential_source": { "file": path(&subject) } });
    assert_eq!(signed(&from_file(&account.to_string()).unwrap()).await.unwrap()["authorization"], "Bearer federated");
    assert_eq!(sts.requests()[0].1["subject_token"], "jwt-1");
}

#[tokio::test]
async fn a_secret_is_not_sent_over_plain_http() {
    assert_fails(signed(&from_file(&user(Some("http://issuer.test"))).unwrap()).await, "must use https");
}

#[test]
fn an_unusable_file_is_refused_at_the_start_without_being_quoted() {
    for (text, naming) in [
        (r#"{"private_key": "canary-41"#, "is not JSON"),
        (r#""canary-41""#, "lacks type"),
        (r#"{"type": "other"}"#, "\"other\""),
        (r#"{"type": "service_account", "client_email": "e", "private_key": "canary-41"}"#, "not RSA"),
    ] {
        assert_fails(from_file(text), naming);
    }
    assert_fails(Credentials::google_in(env(&[("GOOGLE_APPLICATION_CREDENTIALS", &user(None))])), "cannot be read");
}
