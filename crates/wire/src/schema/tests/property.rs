//! Random schemas, with a validator as the judge.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Map, Value, json};

use super::*;
use crate::schema::keys::is_plain;
use crate::schema::tree::{each, properties};
use crate::schema::{for_output, for_tool, standard};

const ALL_RULES: [SchemaRules; 6] = [OPEN, CLAUDE, OPENAI, GEMINI, COHERE, NO_REFS];

fn name() -> impl Strategy<Value = String> {
    select(&["a", "b", "a b", "a_b", "名前", "", "type", "$ref", "properties", "required", "x/y~"][..])
        .prop_map(Into::into)
}

/// A schema, and a value that is meant to fit it.
fn example() -> impl Strategy<Value = (Value, Value)> {
    let leaves = select(vec![
        (json!({"type": "string", "minLength": 1}), json!("a b")),
        (json!({"type": "string", "nullable": true}), json!(null)),
        (json!({"type": "integer", "minimum": 0, "exclusiveMinimum": true}), json!(1)),
        (json!({"enum": [{"a b": 1}, "x"]}), json!({"a b": 1})),
        (json!({"const": true, "description": "d"}), json!(true)),
        (json!({"$ref": "#/definitions/shared", "title": "t"}), json!({"a b": 2})),
        (json!({"type": "array"}), json!([1])),
        (json!({}), json!({"type": 1})),
    ]);
    let tree = leaves.prop_recursive(3, 12, 3, |inner| {
        let fields = prop::collection::btree_map(name(), (inner.clone(), any::<bool>()), 1..4);
        let object = (fields, any::<bool>()).prop_map(|(fields, closed)| {
            let pick = |part: fn(&(Value, Value)) -> &Value| {
                Map::from_iter(fields.iter().map(|(name, (example, _))| (name.clone(), part(example).clone())))
            };
            let required: Vec<_> = fields.iter().filter(|(_, field)| field.1).map(|(name, _)| name).collect();
            let mut schema = json!({"type": "object", "properties": pick(|pair| &pair.0), "required": required});
            if closed {
                schema["additionalProperties"] = false.into();
            }
            (schema, pick(|pair| &pair.1).into())
        });
        prop_oneof![
            4 => object,
            1 => inner.clone().prop_map(|(schema, value)| (json!({"type": "array", "items": schema}), json!([value]))),
            1 => inner.clone().prop_map(|(schema, value)| (json!({"type": "array", "items": [schema]}), json!([value]))),
            1 => inner.clone().prop_map(|(schema, value)| (json!({"allOf": [schema, {"title": "t"}]}), value)),
            1 => (inner.clone(), inner).prop_map(|(one, other)| (json!({"anyOf": [one.0, other.0]}), one.1)),
        ]
    });
    tree.prop_map(|(mut schema, value)| {
        schema["definitions"] = json!({"shared": {"type": "object", "properties": {"a b": {"type": "integer"}}}});
        (schema, value)
    })
}

/// Keywords holding anything at all.
fn nonsense() -> impl Strategy<Value = Value> {
    let keywords = "type properties required items additionalItems anyOf oneOf allOf not $ref $id id $anchor $defs \
        definitions nullable enum const dependencies minimum exclusiveMinimum additionalProperties description a";
    let keyword = select(keywords.split(' ').map(String::from).collect::<Vec<_>>());
    let texts = ["object", "array", "#", "#/$defs/a", "#/properties", "#/items/0", "#a", "a"].map(Value::from);
    let leaves = select([&texts[..], &[json!(null), json!(true), json!(false), json!(-1)]].concat());
    leaves.prop_recursive(5, 40, 4, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            3 => prop::collection::vec((keyword.clone(), inner), 0..5).prop_map(|pairs| Map::from_iter(pairs).into()),
        ]
    })
}

fn assert_acceptable(sent: &mut Value, rules: &SchemaRules) {
    assert_eq!(sent["type"], "object", "{sent}");
    assert!(["anyOf", "oneOf", "allOf", "$ref", "enum", "not"].iter().all(|keyword| sent.get(keyword).is_none()));
    let whole = sent.clone();
    each(sent, |node, _| {
        assert!(!rules.plain_keys || properties(node).all(|(name, _)| is_plain(name)), "{whole}");
        if let Some(reference) = node.get("$ref").and_then(Value::as_str) {
            assert!(!rules.refuses_refs && whole.pointer(&reference[1..]).is_some(), "{whole}");
        }
    });
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_value_that_fits_the_callers_schema_fits_the_providers((schema, value) in example(), strict: bool) {
        let (schema, given) = (Json::from(&schema), Json::from(&value));
        prop_assert!(jsonschema::is_valid(&standard(&schema).unwrap(), &value));
        for rules in &ALL_RULES {
            let tool = for_tool(Some(&schema), strict, rules).unwrap();
            let (mut sent, arguments) = (tree(&tool.json), tool.to_provider(&given));
            assert_acceptable(&mut sent, rules);
            prop_assert!(jsonschema::meta::is_valid(&sent), "{sent}");
            prop_assert_eq!(&tool.to_caller(&arguments), &given);
            // A union at the root gives up its other types, and says so.
            if arguments.is_object() && tool.lost.is_empty() {
                prop_assert!(jsonschema::is_valid(&sent, &tree(&arguments)), "{sent} refuses {arguments:?}");
            }
            if let Some(output) = for_output(&schema, rules) {
                prop_assert!(!output.reshapes_values());
                prop_assert!(jsonschema::is_valid(&tree(&output.json), &value), "{:?} refuses {value}", output.json);
            }
        }
    }

    #[test]
    fn nonsense_is_refused_or_made_acceptable(schema in nonsense(), strict: bool) {
        let schema = Json::from(&schema);
        for rules in &ALL_RULES {
            for_output(&schema, rules);
            if let Ok(tool) = for_tool(Some(&schema), strict, rules) {
                let mut sent = tree(&tool.json);
                assert_acceptable(&mut sent, rules);
                prop_assert!(jsonschema::meta::is_valid(&sent), "{sent}");
            }
        }
    }
}
