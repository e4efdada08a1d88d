//! What a user's config changes, and how its faults are told.

use super::{catalog, model};
use crate::catalog::{Auth, CatalogConfig, IdRule, Tier};

#[test]
fn a_config_changes_only_what_it_states() {
    let config = r#"
        [providers.anthropic]
        base_url = " http://127.0.0.1:9001/v1// "
        quirks.history.callIds = "nine"
        [models."anthropic/claude-sonnet-5"]
        limits.outputTokens = 99
        [providers.lab]
        dialect = "openai-chat"
        base_url = "http://127.0.0.1:8080/v1"
        api_key_env = "LAB_KEY"
        [models."lab/tiny"]
        tier = "high"
        capabilities = { toolUse = false }
        price = { input = 2, output = 10.0 }
    "#;
    let catalog = catalog(config, &[("LAB_KEY", "k")]).unwrap();
    let sonnet = model(&catalog, "claude-sonnet-5");
    assert_eq!((sonnet.base_url.as_str(), &sonnet.provider.auth), ("http://127.0.0.1:9001/v1", &Auth::None));
    assert_eq!((sonnet.limits.output_tokens, sonnet.limits.context_tokens), (Some(99), Some(1_000_000)));
    assert_eq!(sonnet.quirks.history.call_ids, IdRule::Nine);
    assert!(sonnet.quirks.history.refuses_blank_results);

    let tiny = model(&catalog, "tiny");
    assert_eq!((tiny.tier, tiny.capabilities.tool_use, tiny.price.as_ref().unwrap().input), (Tier::High, false, 2.0));
    assert!(!tiny.capabilities.media_types.is_empty());
    let bearer =
        Auth::Header { name: "authorization".into(), prefix: "Bearer ".into(), variables: vec!["LAB_KEY".into()] };
    assert_eq!(tiny.provider.auth, bearer);
}

#[test]
fn a_bad_key_or_value_at_any_depth_gives_its_line() {
    for (table, bad) in [
        ("providers.lab", "baseurl = 1"),
        ("providers.lab.capabilities", "tooluse = true"),
        ("providers.lab.quirks.tools", "choice = []"),
        ("providers.lab.quirks.tools", "choices = ['some']"),
        ("models.'lab/a'.quirks", "history.callIds = 9"),
        ("models.'lab/a'.limits", "outputTokens = -1"),
        ("models.'lab/a'", "price = { input = 1, output = 1, cached = 1 }"),
        ("aliases", "smart = 1"),
    ] {
        let error = toml::from_str::<CatalogConfig>(&format!("[{table}]\n\n{bad}")).unwrap_err();
        assert!(error.to_string().contains("line 3"), "{error}");
    }
}

#[test]
fn a_config_that_cannot_be_served_names_its_cause() {
    for (config, cause) in [
        ("providers.antropic = {}", "needs a `dialect`"),
        ("providers.lab.dialect = 'gemini'", "needs a `base_url`"),
        ("providers.openai.base_url = 'localhost:80/v1'", "http://"),
        ("providers.openai.base_url = 'http://me:hunter2@localhost'", "no user or password"),
        ("providers.openai.base_url = 'http://localhost/v1?key=hunter2'", "no `?`"),
        ("providers.openai.api_key_env = 'MY_KEY'", "MY_KEY, which is not set"),
        ("providers.openai.api_key_env = 'sk-hunter2'", "not the key itself"),
        ("providers.openai.api_key_env = '${MY_KEY}'", "without `$`"),
        ("providers.groq.base_url = 'http://localhost/v1/chat/completions/'", "stop before `/chat/completions`"),
        ("providers.anthropic.base_url = 'http://localhost/v1/messages'", "stop before `/messages`"),
        ("aliases.a = 'lap/small'", "No provider is named `lap`"),
        ("providers.openai.region = 'eu'", "Bedrock only"),
        ("providers.bedrock.region = 'x.test/'", "plain name"),
        ("providers.vertex = {}", "`project`"),
        ("providers.azure = {}", "`resource`"),
        ("providers.builtin = {}", "choose another"),
        ("models.small = {}", "`provider/name`"),
        ("models.'openai/x'.price = { input = -1, output = nan }", "0 or more"),
        ("aliases.a = 'claude-sonet-5'", "`claude-sonnet-5`"),
        ("aliases.a = []", "names no model"),
        ("aliases = { a = 'b', b = ['builtin/probe', 'a'] }", "a > b > a"),
    ] {
        let error = catalog(config, &[]).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{config}: {error}");
    }
}

#[test]
fn bedrock_prefers_a_token_and_signs_only_where_that_is_meant() {
    let reach = |config, variables: &[_]| {
        let nova = model(&catalog(config, variables).unwrap(), "bedrock/nova");
        (nova.provider.auth.clone(), nova.base_url.clone())
    };
    let signed = |region: &str| Auth::AwsSigV4 { region: region.into() };
    let (auth, url) = reach("", &[("AWS_BEARER_TOKEN_BEDROCK", "t"), ("AWS_DEFAULT_REGION", "eu-west-1")]);
    assert!(matches!(auth, Auth::Header { .. }) && url.contains(".eu-west-1."));
    assert_eq!(reach("providers.bedrock.region = 'us-west-2'", &[("AWS_REGION", "eu-west-1")]).0, signed("us-west-2"));
    assert_eq!(reach("", &[("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "s")]).0, signed("us-east-1"));
    let proxy = "providers.bedrock.base_url = 'http://127.0.0.1:1'";
    assert_eq!(reach(proxy, &[]).0, Auth::None);
    assert_eq!(reach(proxy, &[("AWS_ACCESS_KEY_ID", "id")]).0, signed("us-east-1"));
}

#[test]
fn vertex_serves_each_publisher_under_its_own_path() {
    let catalog = catalog("providers.vertex = { project = 'acme', location = 'eu' }", &[]).unwrap();
    let (gemini, claude) = (model(&catalog, "vertex/gemini-3.8-flash"), model(&catalog, "vertex/claude-sonnet-5"));
    assert!(gemini.base_url.ends_with(".eu.rep.googleapis.com/v1/projects/acme/locations/eu/publishers/google"));
    assert_eq!(claude.base_url, gemini.base_url.replace("publishers/google", "publishers/anthropic"));
    assert_eq!(claude.provider.auth, Auth::GoogleOAuth);
    assert!(claude.dialect != gemini.dialect && claude.issuer != gemini.issuer && claude.quirks.vertex);
}
