use serde_json::json;

use super::*;

const APP: [(&str, &str); 2] = [("AZURE_TENANT_ID", "tenant"), ("AZURE_CLIENT_ID", "app")];

fn app_with(proof: (&str, &str), entra: &FakeIssuer) -> Credentials {
    Credentials::azure_in(env(&[APP[0], APP[1], proof, ("AZURE_AUTHORITY_HOST", &entra.url)])).unwrap()
}

#[tokio::test]
async fn an_app_signs_in_with_its_secret_or_its_workload_identity() {
    let federated = file("jwt-1");
    for (proof, field, sent) in [
        (("AZURE_CLIENT_SECRET", CANARY), "client_secret", CANARY),
        (("AZURE_FEDERATED_TOKEN_FILE", path(&federated)), "client_assertion", "jwt-1"),
    ] {
        let entra = FakeIssuer::start(vec![token("access-1", 3600)]).await;
        let credentials = app_with(proof, &entra);
        for _ in 0..2 {
            assert_eq!(signed(&credentials).await.unwrap()["authorization"], "Bearer access-1");
        }
        let [(head, form)] = &entra.requests()[..] else { panic!("one exchange") };
        assert!(head.starts_with("POST /tenant/oauth2/v2.0/token "));
        assert_eq!([&form["scope"], &form[field]], ["https://cognitiveservices.azure.com/.default", sent]);
        assert_eq!(secrets(&credentials), ["access-1"]);
    }
}

#[tokio::test]
async fn a_managed_identity_is_asked_for_a_token() {
    let reply = json!({"access_token": "machine", "expires_on": "32000000000"});
    let agent = FakeIssuer::start(vec![(200, reply.to_string())]).await;
    let credentials = Credentials::azure_in(env(&[("IDENTITY_ENDPOINT", &agent.url), ("IDENTITY_HEADER", "h")]));
    assert_eq!(signed(&credentials.unwrap()).await.unwrap()["authorization"], "Bearer machine");
    assert_eq!(agent.requests()[0].1["resource"], "https://cognitiveservices.azure.com");
}

#[tokio::test]
async fn a_refused_or_half_configured_app_is_an_error() {
    let refusal = json!({"error": "invalid_client", "error_description": CANARY});
    let entra = FakeIssuer::start(vec![(401, refusal.to_string())]).await;
    let secret = ("AZURE_CLIENT_SECRET", CANARY);
    assert!(!assert_fails(signed(&app_with(secret, &entra)).await, "(invalid_client); check").is_transient());
    assert_fails(Credentials::azure_in(env(&[APP[0], secret])), "without AZURE_CLIENT_ID");
}
