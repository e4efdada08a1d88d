//! What the data says of the models.

use serde_json::{Value, from_value};

use super::{everything, model};
use crate::Effort;
use crate::catalog::data::{PRESETS, SHARED_RULES};
use crate::catalog::{Capabilities, ChoiceKind, IdRule, Limits, Quirks, SamplingRule, ThinkingStyle};

#[test]
fn every_rule_is_well_typed_and_every_file_is_used() {
    for rule in SHARED_RULES.iter().chain(PRESETS.values().flat_map(|preset| &preset.rules)) {
        from_value::<Quirks>(Value::Object(rule.quirks.clone())).unwrap();
        from_value::<Capabilities>(Value::Object(rule.capabilities.clone())).unwrap();
        from_value::<Limits>(Value::Object(rule.limits.clone())).unwrap();
    }
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/catalog/providers")).unwrap();
    assert_eq!(files.count(), PRESETS.len());
}

#[test]
fn only_the_probe_is_free() {
    for model in everything().models().filter(|model| model.dialect.is_some()) {
        assert!(model.price.as_ref().is_none_or(|price| price.input > 0.0 && price.output > 0.0), "{}", model.id);
    }
}

#[test]
fn claude_has_its_own_rules_on_every_host() {
    let catalog = everything();
    for (name, forces, can_stop_thinking, bound, samples) in [
        ("claude-opus-5-6", false, false, true, false),
        ("claude-opus-5-9", false, false, true, false),
        ("claude-fable-5-1", false, false, true, false),
        ("claude-mythos-5-1", false, false, false, false),
        ("claude-sonnet-5-5", false, true, true, false),
        ("claude-haiku-5-5", true, true, true, false),
        ("claude-fable-5", true, false, false, false),
        ("claude-sonnet-5", true, true, false, false),
        ("claude-opus-4-8", true, true, false, false),
        ("claude-sonnet-4-6", true, true, false, true),
        ("claude-haiku-4-5", true, true, false, true),
    ] {
        for host in ["anthropic/", "vertex/", "bedrock/eu.anthropic.", "openrouter/anthropic/", "relay/"] {
            let Quirks { tools, thinking, sampling, .. } = &model(&catalog, &format!("{host}{name}")).quirks;
            let found = (
                tools.choices.contains(&ChoiceKind::Named),
                thinking.efforts.contains(&Effort::None),
                thinking.bound_to_prefix,
                sampling.allowed != SamplingRule::Never,
            );
            assert_eq!(found, (forces, can_stop_thinking, bound, samples), "{host}{name}");
        }
    }
    assert_eq!(model(&catalog, "claude-haiku-4-5").quirks.thinking.style, ThinkingStyle::Budget);
}

#[test]
fn a_snapshot_has_its_models_quirks_and_limits_but_no_price() {
    let catalog = everything();
    for (id, suffix) in [("anthropic/claude-sonnet-5", "-20270101"), ("openai/gpt-5.4-mini", "-2027-01-01")] {
        let (listed, snapshot) = (model(&catalog, id), model(&catalog, &format!("{id}{suffix}")));
        assert_eq!((&snapshot.quirks, snapshot.limits, &snapshot.price), (&listed.quirks, listed.limits, &None));
    }
}

#[test]
fn an_unknown_host_gets_cautious_defaults() {
    let catalog = everything();
    let unknown = model(&catalog, "lab/anything");
    assert!(unknown.capabilities.tool_use && unknown.capabilities.media_types.contains(&"image/png".into()));
    assert!(unknown.quirks.tools.ignores_choice && !unknown.quirks.chat.max_completion_tokens);
    assert_eq!((unknown.quirks.history.call_ids, &unknown.price), (IdRule::Slug40, &None));
    assert!(model(&catalog, "lab/gpt-6.2-sol").quirks.thinking.bars_tools);
    assert_eq!(model(&catalog, "lab/Mistral-Small-3.2").quirks.history.call_ids, IdRule::Nine);
}

#[test]
fn state_is_shared_within_a_vendor_and_not_across_a_marketplace() {
    let catalog = everything();
    assert_eq!(model(&catalog, "claude-opus-5").issuer, model(&catalog, "claude-sonnet-5").issuer);
    assert_ne!(model(&catalog, "openrouter/a/b").issuer, model(&catalog, "openrouter/c/d").issuer);
}

#[test]
fn on_bedrock_only_writer_refuses_the_mark_of_a_failed_result() {
    let catalog = everything();
    let refuses = |name| model(&catalog, &format!("bedrock/{name}")).quirks.history.refuses_failure_flag;
    let names = ["us.writer.palmyra-x5-v1:0", "us.meta.llama4-scout-17b-instruct-v1:0", "acme.unlisted"];
    assert_eq!(names.map(refuses), [true, false, false]);
}

#[test]
fn embedding_models_have_their_publishers_prices() {
    let catalog = everything();
    let price = |id| model(&catalog, id).price.as_ref().map(|price| price.input);
    let ids = ["openai/text-embedding-3-small", "mistral/codestral-embed-2505", "lab/text-embedding-3-small"];
    assert_eq!(ids.map(price), [Some(0.02), Some(0.15), None]);
}

#[test]
fn a_model_has_a_price_in_each_region_and_under_its_dated_id() {
    let catalog = everything();
    let input = |id| model(&catalog, id).price.as_ref().map(|price| price.input);
    assert_eq!(input("bedrock/global.anthropic.claude-sonnet-5"), Some(2.0));
    assert_eq!(input("bedrock/us.anthropic.claude-sonnet-5"), Some(2.2));
    assert_eq!(input("bedrock/eu.anthropic.claude-sonnet-5"), Some(2.2));
    assert_eq!(input("vertex/claude-haiku-4-5@20251001"), Some(1.0));
    assert_eq!(input("bedrock/mars.anthropic.claude-sonnet-5"), None);
}
