//! The schemas of tools.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::*;
use crate::schema::{Adapted, SchemaError, for_tool, standard};

fn adapt(schema: &Value, rules: &SchemaRules) -> Arc<Adapted> {
    for_tool(Some(&schema.into()), false, rules).unwrap()
}

#[test]
fn a_schema_that_needs_no_change_keeps_its_bytes_but_not_its_buffer() {
    let schema = raw(r##"{ "$defs": {"F": {"type": "object", "properties": {"in": {"$ref": "#/$defs/F"}}}},
        "type": "object", "properties": {"z": {"maximum": 1.50}, "a": {"$ref": "#"}, "definitions": {},
        "nullable": {"default": {"$ref": "x", "nullable": true, "a b": 1}, "enum": [{"items": [1]}]}} }"##);
    for rules in [OPEN, CLAUDE, OPENAI, GEMINI] {
        let adapted = for_tool(Some(&schema), false, &rules).unwrap();
        assert_eq!(adapted.json, schema);
        assert_ne!(adapted.json.as_str().as_ptr(), schema.as_str().as_ptr());
        assert!(adapted.lost.is_empty() && !adapted.reshapes_values());
        assert!(Arc::ptr_eq(&adapted, &for_tool(Some(&raw(schema.as_str())), false, &rules).unwrap()));
    }
}

#[test]
fn no_schema_is_an_empty_object() {
    for schema in [None, Some("{}"), Some("true"), Some("null"), Some("[]"), Some(r#"{"properties":[]}"#)] {
        let adapted = for_tool(schema.map(raw).as_ref(), false, &CLAUDE).unwrap();
        assert_eq!((adapted.json.as_str(), adapted.lost.len()), (r#"{"type":"object","properties":{}}"#, 0));
    }
    assert_eq!(for_tool(Some(&raw(r#""object""#)), false, &OPEN).unwrap_err(), SchemaError::NotASchema);
}

#[test]
fn older_and_looser_forms_become_the_current_draft() {
    for (written, sent, lost) in [
        (json!({"minimum": 1, "exclusiveMinimum": true}), json!({"exclusiveMinimum": 1}), 0),
        (json!({"maximum": 1, "exclusiveMaximum": false}), json!({"maximum": 1}), 0),
        (
            json!({"properties": {"b": {"required": true}, "c": {"required": false}}}),
            json!({"properties": {"b": {}, "c": {}}, "required": ["b"]}),
            0,
        ),
        (
            json!({"type": "array", "items": [{"type": "INTEGER"}], "additionalItems": false}),
            json!({"type": "array", "prefixItems": [{"type": "integer"}], "items": {}, "maxItems": 1}),
            0,
        ),
        (json!({"type": "array"}), json!({"type": "array", "items": {}}), 0),
        (
            json!({"type": "string", "enum": ["x"], "nullable": true}),
            json!({"type": ["string", "null"], "enum": ["x", null]}),
            0,
        ),
        (json!({"const": 1, "nullable": true}), json!({"anyOf": [{"const": 1}, {"type": "null"}]}), 0),
        (
            json!({"dependencies": {"b": ["c"], "c": {"required": ["d", "d"]}}}),
            json!({"dependentRequired": {"b": ["c"]}, "dependentSchemas": {"c": {"required": ["d"]}}}),
            0,
        ),
        (json!({"type": "any", "description": null, "required": null}), json!({}), 0),
        (json!(true), json!({}), 0),
        (json!({"type": "date", "minLength": "3"}), json!({}), 2),
        (json!({"$ref": "https://example.test/other.json"}), json!({}), 1),
        (json!({"$ref": "#/$defs/missing"}), json!({}), 1),
    ] {
        let adapted = adapt(&object_of(written.clone()), &OPENAI);
        assert_eq!((tree(&adapted.json), adapted.lost.len()), (object_of(sent), lost), "{written}");
    }
}

#[test]
fn every_kind_of_reference_ends_in_the_roots_definitions() {
    let schema = json!({
        "$id": "https://example.test/order.json", "type": "object",
        "properties": {
            "a": {"$ref": "#/definitions/List%3CT%3E"}, "b": {"$ref": "#/properties/f/items/0"}, "c": {"$ref": "#here"},
            "d": {"$ref": "parts/part.json"}, "e": {"$ref": "#/components/schemas/E"}, "f": {"items": [{"const": "b"}]},
        },
        "definitions": {
            "List<T>": {"const": "a"},
            "C": {"$anchor": "here", "const": "c"},
            "D": {"$id": "parts/part.json", "$ref": "#/definitions/C", "definitions": {"C": {"const": "d"}}},
        },
        "components": {"schemas": {"E": {"$ref": "#/components/schemas/F"}, "F": {"const": "e"}}},
    });
    let inlined = adapt(&schema, &NO_REFS);
    for name in ["a", "b", "c", "d", "e"] {
        assert_eq!(tree(&inlined.json)["properties"][name], json!({"const": name}));
    }
    let kept = adapt(&schema, &GEMINI);
    assert!(inlined.lost.is_empty() && kept.lost.is_empty());
    assert!(["definitions", "components", "$id"].iter().all(|gone| !kept.json.as_str().contains(gone)), "{kept:?}");
}

#[test]
fn references_are_written_out_only_where_refused_and_within_a_budget() {
    let step = |n: usize| {
        let next = json!({"$ref": format!("#/$defs/d{}", n + 1)});
        (format!("d{n}"), if n < 20 { json!({"properties": {"l": next, "r": next}}) } else { json!({}) })
    };
    let mut doubling = object_of(json!({"$ref": "#/$defs/d0"}));
    doubling["$defs"] = Map::from_iter((0..=20).map(step)).into();
    let folder = object_of(json!({"$ref": "#"}));
    for (schema, error) in [(doubling, SchemaError::GrowsTooLarge), (folder, SchemaError::TooDeep)] {
        assert_eq!(tree(&adapt(&schema, &CLAUDE).json), schema);
        assert_eq!(for_tool(Some(&(&schema).into()), false, &NO_REFS).unwrap_err(), error);
    }
    assert_eq!(for_tool(Some(&raw(r##"{"$ref":"#"}"##)), false, &OPEN).unwrap_err(), SchemaError::TooDeep);
}

#[test]
fn a_union_at_the_root_becomes_one_object_that_tells_of_the_choice() {
    let branch =
        |kind, field: &str| json!({"properties": {"by": {"const": kind}, field: {}}, "required": ["by", field]});
    let adapted = adapt(&json!({"anyOf": [branch("mail", "email"), branch("id", "badge"), {"type": "null"}]}), &CLAUDE);
    let expected = json!({
        "type": "object",
        "description": r#"Give one of these sets of properties: {by = "mail", email}; or {by = "id", badge}."#,
        "properties": {"by": {"anyOf": [{"const": "mail"}, {"const": "id"}]}, "email": {}, "badge": {}},
        "required": ["by"],
    });
    assert_eq!(adapted.json, Json::from(&expected));
    assert_eq!(adapted.lost, ["`anyOf` at the root"]);
}

#[test]
fn an_intersection_at_the_root_loses_nothing() {
    let base = json!({"type": "object", "properties": {"z": {"minimum": 1}}, "required": ["z"]});
    let more = json!({"properties": {"a": {}, "z": {"maximum": 9}}, "required": ["a"]});
    let adapted = adapt(&json!({"allOf": [{"$ref": "#/$defs/Base"}, more], "$defs": {"Base": base}}), &CLAUDE);
    let sent = tree(&adapted.json);
    assert_eq!(sent["properties"].to_string(), r#"{"z":{"allOf":[{"minimum":1},{"maximum":9}]},"a":{}}"#);
    assert_eq!((&sent["required"], adapted.lost.len()), (&json!(["z", "a"]), 0));
}

#[test]
fn another_type_at_the_root_is_wrapped_and_unwrapped() {
    let adapted = adapt(&json!({"type": "array", "items": {"$ref": "#"}}), &OPEN);
    let (value, sent) = (raw("[[], [[]]]"), tree(&adapted.json));
    assert!(jsonschema::is_valid(&sent, &tree(&adapted.to_provider(&value))), "{sent}");
    assert_eq!(adapted.to_caller(&adapted.to_provider(&value)), value);
}

#[test]
fn refused_names_get_distinct_stand_ins_and_come_back() {
    let long = "n".repeat(70);
    let inner =
        json!({"type": "array", "items": {"properties": {"名前": {}, "": {}, &long: {}}, "required": ["名前"]}});
    let schema = json!({"type": "object", "properties": {"a b": {}, "a_b": {}, "a/b": inner}, "required": ["a b"]});
    let adapted = adapt(&schema, &CLAUDE);
    let value =
        raw(&format!(r#"{{"a b":"a b", "a_b":1.50,"a/b" :[{{"名前":"\"a b\":","":1e400,"{long}":{{"x y":0}}}}]}}"#));
    let sent = adapted.to_provider(&value);
    assert!(sent.as_str().starts_with(r#"{"a_b_"#) && sent.as_str().contains(r#":"a b", "a_b":1.50,"#), "{sent:?}");
    assert!(!sent.as_str().contains("名前") && adapted.json.as_str().contains(r#""title":"名前""#));
    assert_eq!(adapted.to_caller(&sent), value);
    assert!(!adapt(&schema, &OPENAI).reshapes_values());
}

#[test]
fn strict_is_granted_only_where_it_costs_no_constraint() {
    let closed = |property| {
        let mut schema = object_of(property);
        schema["additionalProperties"] = false.into();
        schema
    };
    let mut optional = closed(json!({"type": "string"}));
    optional["required"] = json!([]);
    for (schema, on_openai, on_claude) in [
        (closed(json!({"type": "string"})), true, true),
        (closed(json!({"type": "integer", "minimum": 1})), true, false),
        (object_of(json!({"type": "string"})), false, true),
        (optional, false, true),
        (closed(json!({"type": "object"})), false, false),
    ] {
        for (rules, strict) in [(OPENAI, on_openai), (CLAUDE, on_claude)] {
            let adapted = for_tool(Some(&(&schema).into()), true, &rules).unwrap();
            assert_eq!(adapted.strict, strict, "{schema} {:?}", rules.mode);
            assert!(strict || tree(&adapted.json) == schema);
        }
    }
}

#[test]
fn the_standard_form_is_given_only_when_it_is_whole() {
    let nullable = raw(r#"{"$schema":"http://json-schema.org/draft-04/schema#","type":"string","nullable":true}"#);
    assert_eq!(standard(&nullable), Some(json!({"type": ["string", "null"]})));
    assert_eq!(standard(&raw(r#"{"$ref":"other.json"}"#)), None);
}
