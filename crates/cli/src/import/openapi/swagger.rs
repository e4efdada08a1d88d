//! Rewrites the requests of a Swagger 2 document as OpenAPI 3 describes them. Its references stay valid.

use serde_json::{Map, Value, json};

use super::METHODS;
use super::schema::{Object, entries, list, resolve};

/// What a parameter says of itself. All else that it has is its schema.
const OWN_FIELDS: [&str; 6] = ["name", "in", "description", "required", "collectionFormat", "allowEmptyValue"];
const FORM: &str = "application/x-www-form-urlencoded";

pub fn upgrade(old: &Value) -> Value {
    let mut new = old.clone();
    new["openapi"] = "3.0.3".into();
    new["servers"] = json!([{"url": old["basePath"]}]);
    let scheme = |(name, scheme): (&String, &Value)| match scheme["type"] == "basic" {
        true => (name.clone(), json!({"type": "http", "scheme": "basic"})),
        false => (name.clone(), scheme.clone()),
    };
    new["components"] = json!({"securitySchemes": Map::from_iter(entries(&old["securityDefinitions"]).map(scheme))});
    for (path, item) in entries(&old["paths"]) {
        let Ok(item) = resolve(old, item) else { continue };
        let operations = entries(item).filter(|(method, own)| METHODS.contains(&method.as_str()) && own.is_object());
        new["paths"][path] = operations.map(|(method, own)| (method.clone(), operation(old, item, own))).collect();
    }
    new
}

fn operation(document: &Value, item: &Value, own: &Value) -> Value {
    let (mut parameters, mut body) = (Vec::new(), None);
    let (mut fields, mut encoding, mut required) = (Map::new(), Map::new(), Vec::new());
    for written in list(&item["parameters"]).chain(list(&own["parameters"])) {
        // A reference that leads nowhere is reported when the operation is read.
        let old = resolve(document, written).unwrap_or(written);
        let (name, mut new) = (old["name"].as_str().unwrap_or_default(), style(old));
        let mut schema: Object = entries(old).map(|(key, value)| (key.clone(), value.clone())).collect();
        schema.retain(|key, _| !OWN_FIELDS.contains(&key.as_str()));
        match old["in"].as_str() {
            Some("body") => body = Some(old),
            Some("formData") => {
                schema.extend(old.get("description").map(|text| ("description".to_owned(), text.clone())));
                fields.insert(name.to_owned(), schema.into());
                encoding.insert(name.to_owned(), new.into());
                required.retain(|other| *other != name);
                required.extend((old["required"] == true).then_some(name));
            }
            Some(_) => {
                new.extend(OWN_FIELDS.iter().filter_map(|key| Some((key.to_string(), old.get(key)?.clone()))));
                new.insert("schema".to_owned(), schema.into());
                parameters.push(new.into());
            }
            None => parameters.push(written.clone()),
        }
    }

    let consumed = own.get("consumes").unwrap_or(&document["consumes"]);
    let content = |fits: fn(&str) -> bool, usual, media: Value| {
        let kinds: Vec<_> = list(consumed).filter_map(Value::as_str).filter(|kind| fits(kind)).collect();
        Map::from_iter(
            if kinds.is_empty() { vec![usual] } else { kinds }.iter().map(|kind| (kind.to_string(), media.clone())),
        )
    };
    let mut new = own.clone();
    new["parameters"] = Value::Array(parameters);
    if let Some(body) = body {
        let content = content(|_| true, "application/json", json!({"schema": body["schema"]}));
        new["requestBody"] = json!({"required": body["required"], "content": content});
    } else if !fields.is_empty() {
        let schema =
            json!({"type": "object", "properties": fields, "required": required, "additionalProperties": false});
        let content = content(|kind| kind.contains("form"), FORM, json!({"schema": schema, "encoding": encoding}));
        new["requestBody"] = json!({"content": content});
    }
    new
}

/// Swagger's lists are set apart by commas unless they say otherwise.
fn style(parameter: &Value) -> Object {
    let is_pair = parameter["in"] == "query" || parameter["in"] == "formData";
    let (style, explode) = match parameter["collectionFormat"].as_str().unwrap_or("csv") {
        _ if parameter["type"] != "array" => return Map::new(),
        "csv" => (if is_pair { "form" } else { "simple" }, false),
        "multi" => ("form", true),
        "ssv" => ("spaceDelimited", false),
        "pipes" => ("pipeDelimited", false),
        other => (other, false),
    };
    Map::from_iter([("style".to_owned(), style.into()), ("explode".to_owned(), explode.into())])
}
