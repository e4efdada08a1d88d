//! A cloud's credentials, from an issuer on loopback all the way to the provider.

use serde_json::json;
use toolgate_testkit::{Answer, FakeProvider, Host, ToolServer};

use super::site::ask;
use crate::support::gateway;

#[tokio::test]
async fn bedrock_is_signed_with_the_instances_role_once_it_is_used() {
    let (fake, metadata) = (FakeProvider::start(Host::Bedrock).await, ToolServer::start().await);
    let keys = json!({"Code": "Success", "AccessKeyId": "INSTANCE", "SecretAccessKey": "canary-secret",
        "Token": "canary-token", "Expiration": "2999-01-01T00:00:00Z"});
    metadata.on("*", Answer::text("role")).on("/latest/meta-data/iam/security-credentials/role", Answer::json(keys));
    let config = format!("[providers.bedrock]\nregion = \"eu-west-1\"\nbase_url = \"{}\"", fake.base_url());
    let node = gateway().toml(config).env("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.origin());
    let node = node.without_env("AWS_EC2_METADATA_DISABLED").start().await;
    ask(&node, json!({"model": "builtin/probe"})).await.ok();
    assert_eq!(metadata.count(), 0);
    for _ in 0..2 {
        ask(&node, json!({"model": fake.model()})).await.ok();
    }
    assert!(fake.last().header("authorization").unwrap().contains("Credential=INSTANCE/"));
    assert_eq!((metadata.count(), node.files_containing("canary").len()), (3, 0));
}

#[tokio::test]
async fn azure_without_a_key_gets_a_token_from_entra() {
    let (fake, entra) = (FakeProvider::start(Host::Vllm).await, ToolServer::start().await);
    entra.on("/tenant/oauth2/v2.0/token", Answer::json(json!({"access_token": "from-entra", "expires_in": 3600})));
    let node = gateway().toml(format!("[providers.azure]\nbase_url = \"{}\"", fake.base_url()));
    let node = node.env("AZURE_TENANT_ID", "tenant").env("AZURE_CLIENT_ID", "app").env("AZURE_CLIENT_SECRET", "secret");
    let node = node.env("AZURE_AUTHORITY_HOST", entra.origin()).without_env("AZURE_TOKEN_CREDENTIALS").start().await;
    ask(&node, json!({"model": "azure/deployment"})).await.ok();
    assert_eq!(fake.last().header("authorization"), Some("Bearer from-entra"));
}
