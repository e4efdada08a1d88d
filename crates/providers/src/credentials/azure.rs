//! Access tokens for Azure OpenAI, from Microsoft Entra.

use reqsign_azure_storage::{
    AzureCliCredentialProvider, ClientCertificateCredentialProvider, ClientSecretCredentialProvider, Credential,
    ImdsCredentialProvider, WorkloadIdentityCredentialProvider,
};

use super::CredentialError;
use super::environment::Environment;
use super::exchange::Exchange;
use super::token::Token;

const RESOURCE: &str = "https://cognitiveservices.azure.com";
const SCOPE: &str = "https://cognitiveservices.azure.com/.default";

const SECRET: &str = "AZURE_CLIENT_SECRET";
const CERTIFICATE: &str = "AZURE_CLIENT_CERTIFICATE_PATH";
const FEDERATED_TOKEN: &str = "AZURE_FEDERATED_TOKEN_FILE";
/// Azure's own libraries read it too: `dev` asks only the command line, and `prod` never does.
const SELECTOR: &str = "AZURE_TOKEN_CREDENTIALS";

const WAYS_IN: &str = "set AZURE_OPENAI_API_KEY, or AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET, \
    or run under a managed or workload identity, or run `az login`";

pub(super) fn check(env: &Environment) -> Result<(), CredentialError> {
    let needed = ["AZURE_TENANT_ID", "AZURE_CLIENT_ID"];
    [SECRET, CERTIFICATE, FEDERATED_TOKEN].into_iter().try_for_each(|proof| env.require_with(proof, &needed))
}

pub(super) async fn token(env: &Environment, exchange: &Exchange) -> Result<Token, CredentialError> {
    match discover(env, exchange).await? {
        Some(Credential::BearerToken { token, expires_in }) => {
            Ok(Token { secret: token.into(), expires_at: expires_in })
        }
        _ => Err(CredentialError::Invalid("no Azure credentials were found".into()).with_way_out(WAYS_IN)),
    }
}

async fn discover(env: &Environment, exchange: &Exchange) -> Result<Option<Credential>, CredentialError> {
    let check = |proof| format!("check AZURE_TENANT_ID, AZURE_CLIENT_ID and {proof}");
    let command_line = AzureCliCredentialProvider::new().with_scope(SCOPE);
    if env.is(SELECTOR, "dev") {
        exchange.ask(&command_line, WAYS_IN).await
    } else if env.get(SECRET).is_some() {
        exchange.ask(&ClientSecretCredentialProvider::new().with_scope(SCOPE), &check(SECRET)).await
    } else if env.get(CERTIFICATE).is_some() {
        exchange.ask(&ClientCertificateCredentialProvider::new().with_scope(SCOPE), &check(CERTIFICATE)).await
    } else if env.get(FEDERATED_TOKEN).is_some() {
        exchange.ask(&WorkloadIdentityCredentialProvider::new().with_scope(SCOPE), &check(FEDERATED_TOKEN)).await
    } else {
        // No variable says whether a machine has a managed identity. One that has none is usually a developer's.
        let is_expected = env.is(SELECTOR, "prod")
            || ["AZURE_CLIENT_ID", "IDENTITY_ENDPOINT", "MSI_ENDPOINT"].iter().any(|name| env.get(name).is_some());
        match exchange.ask(&ImdsCredentialProvider::new().with_resource(RESOURCE), WAYS_IN).await {
            Err(error) if !is_expected => exchange.ask(&command_line, WAYS_IN).await.map_err(|_| error),
            outcome => outcome,
        }
    }
}
