//! Ids, bare names and aliases.

use super::{catalog, everything, model};
use crate::Reason;

#[test]
fn a_bare_name_means_its_publishers_own_api() {
    let catalog = everything();
    for id in ["anthropic/claude-sonnet-5", "openai/gpt-6.2-sol", "google/gemini-3.8-flash", "builtin/probe"] {
        assert_eq!(model(&catalog, id.split_once('/').unwrap().1).id, id);
    }
    let entry = serde_json::to_value(model(&catalog, "claude-sonnet-5").entry()).unwrap();
    assert_eq!([&entry["tier"], &entry["publisher"], &entry["provider"]], ["high", "Anthropic", "Anthropic"]);
    assert_eq!([&entry["price"]["input"], &entry["price"]["output"]], [2.0, 10.0]);
    assert_eq!(entry["capabilities"]["toolUse"], true);
}

#[test]
fn a_name_that_cannot_be_served_says_what_to_do() {
    let catalog = catalog("[providers.groq]", &[("OPENAI_API_KEY", "k"), ("ANTHROPIC_API_KEY", " ")]).unwrap();
    for (name, reason, hint) in [
        ("claude-sonnet-5", Reason::ProviderNotConfigured, "ANTHROPIC_API_KEY"),
        ("mistral/anything", Reason::ProviderNotConfigured, "MISTRAL_API_KEY"),
        ("groq/openai/gpt-oss-20b", Reason::ProviderNotConfigured, "GROQ_API_KEY"),
        ("ollama/qwen3", Reason::ProviderNotConfigured, "[providers.ollama]"),
        ("claude-sonet-5", Reason::ModelNotFound, "`claude-sonnet-5`"),
        ("opnai/gpt-6-sol", Reason::ModelNotFound, "`openai/gpt-6-sol`"),
        ("builtin/other", Reason::ModelNotFound, "`builtin/probe`"),
        ("openai/../files", Reason::InvalidRequest, "`..`"),
        ("openai/", Reason::InvalidRequest, "blank"),
        ("openai/a\nb", Reason::InvalidRequest, "control"),
    ] {
        let error = catalog.resolve(name).unwrap_err();
        assert_eq!(error.reason, reason, "{name}");
        assert!(error.message.contains(hint), "{error}");
    }
}

#[test]
fn an_alias_keeps_its_order_and_skips_inactive_providers() {
    let config = r#"
        [aliases]
        smart = ["claude-sonnet-5", "google/gemini-3.8-flash", "cheap", "builtin/probe"]
        cheap = "builtin/probe"
        idle = "claude-sonnet-5"
        "gemini-3.8-flash" = ["gemini-3.8-flash", "cheap"]
    "#;
    let catalog = catalog(config, &[("GEMINI_API_KEY", "k")]).unwrap();
    for alias in ["smart", "gemini-3.8-flash"] {
        let ids: Vec<_> = catalog.resolve(alias).unwrap().iter().map(|model| model.id.clone()).collect();
        assert_eq!(ids, ["google/gemini-3.8-flash", "builtin/probe"]);
    }
    assert_eq!(catalog.resolve("idle").unwrap_err().reason, Reason::ProviderNotConfigured);
    assert_eq!(catalog.aliases().map(|(_, models)| models.len()).collect::<Vec<_>>(), [1, 2, 0, 2]);
}

#[test]
fn with_no_key_and_no_config_there_is_only_the_probe() {
    let catalog = catalog("", &[("AWS_ACCESS_KEY_ID", "id"), ("AZURE_OPENAI_API_KEY", "k")]).unwrap();
    assert_eq!(catalog.models().map(|model| &model.id).collect::<Vec<_>>(), ["builtin/probe"]);
    assert_eq!(catalog.providers().count(), 1);
}
