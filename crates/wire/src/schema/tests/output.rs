//! The schemas of answers.

use serde_json::{Map, Value, json};

use super::*;
use crate::schema::for_output;

/// `-` for emulated, `loose` for sent without enforcement, else how many constraints are left to the gateway.
fn outcome(schema: &Value, rules: &SchemaRules) -> String {
    match for_output(&schema.into(), rules) {
        None => "-".into(),
        Some(adapted) if adapted.strict => adapted.lost.len().to_string(),
        Some(_) => "loose".into(),
    }
}

#[test]
fn each_mode_takes_what_it_can_express() {
    let text = json!({"type": "string"});
    let optional = Map::from_iter((0..25).map(|n| (format!("p{n}"), text.clone())));
    // In the order Claude, OpenAI, Gemini, Cohere.
    for (schema, expected) in [
        (
            json!({"type": "object", "properties": {"a": text}, "required": ["a"], "additionalProperties": false}),
            "0 0 0 0",
        ),
        (object_of(text.clone()), "0 loose 0 0"),
        (object_of(json!({"type": "integer", "minimum": 1, "multipleOf": 2})), "2 loose 1 2"),
        (object_of(json!({"type": "string", "pattern": "^(?!x)"})), "1 loose 1 1"),
        (object_of(json!({"oneOf": [text, {"const": 1}]})), "1 loose 1 1"),
        (object_of(json!({"type": "object", "additionalProperties": text})), "- loose 0 -"),
        (object_of(json!({"type": "object"})), "- loose - -"),
        (object_of(json!({})), "- loose - -"),
        (object_of(json!({"type": "array", "items": {"$ref": "#"}})), "- loose - -"),
        (json!({"type": "object", "properties": {"next": {"$ref": "#"}}}), "- loose 0 -"),
        (json!({"type": "object", "properties": {"a": text}, "required": ["b"]}), "- loose - -"),
        (json!({"type": "object", "properties": {"a b": text}, "required": ["a b"]}), "- loose 0 0"),
        (json!({"type": "object", "properties": optional}), "- loose 0 -"),
        (json!({"type": "array", "items": text}), "- - 0 -"),
        (json!({"anyOf": [object_of(text.clone()), text]}), "- - 0 -"),
        (json!({"$ref": "#/$defs/A", "$defs": {"A": object_of(text.clone())}}), "0 loose 0 0"),
        (json!({}), "- - - -"),
    ] {
        assert_eq!(
            [CLAUDE, OPENAI, GEMINI, COHERE].map(|rules| outcome(&schema, &rules)).join(" "),
            expected,
            "{schema}"
        );
        assert_eq!(outcome(&schema, &OPEN), "loose");
    }
}

#[test]
fn claude_gets_closed_objects_in_the_callers_order_and_the_losses_are_placed() {
    let schema =
        raw(r#"{"type":"object","properties":{"working":{"type":"string"},"minimum":{"type":"number","minimum":0}}}"#);
    let adapted = for_output(&schema, &CLAUDE).unwrap();
    let properties = r#"{"working":{"type":"string"},"minimum":{"type":"number"}}"#;
    let expected = format!(r#"{{"type":"object","properties":{properties},"additionalProperties":false}}"#);
    assert_eq!(adapted.json.as_str(), expected);
    assert_eq!(adapted.lost, ["`minimum` at `/properties/minimum`"]);
}
