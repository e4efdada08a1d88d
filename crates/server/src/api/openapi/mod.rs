//! The OpenAPI 3.1 description of the API, generated from the handlers' types.

mod run;
mod signature;

use std::collections::HashSet;
use std::sync::LazyLock;

use axum::Json;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

pub use self::signature::Signature;
use crate::web::{AnyKey, ApiResult, ErrorBody};

const SCHEMAS: &str = "#/components/schemas/";
/// Where the schemas of requests stand until they are given names beside those of responses.
const REQUEST_SCHEMAS: &str = "#/requests/";

pub async fn document(_: AnyKey) -> ApiResult<&'static Value> {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(|| super::Routes::description(super::table));
    Ok(Json(&*DOCUMENT))
}

/// Gathers operations. Each method but `begin` and `finish` adds to the latest.
pub struct Description {
    paths: Value,
    path: String,
    method: &'static str,
    ids: HashSet<String>,
    // A type is read and written by different rules: a field with a default may be left out, but is always sent.
    requests: SchemaGenerator,
    responses: SchemaGenerator,
}

impl Default for Description {
    fn default() -> Self {
        let under = |path: &'static str| {
            SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = path.into())
        };
        Self {
            paths: json!({}),
            path: String::new(),
            method: "",
            ids: HashSet::new(),
            requests: under(REQUEST_SCHEMAS).for_deserialize().into_generator(),
            responses: under(SCHEMAS).for_serialize().into_generator(),
        }
    }
}

impl Description {
    /// The operation is named after `handler`, the path of its function.
    pub fn begin(&mut self, method: &'static str, path: &str, handler: &str, summary: &str) {
        let mut names = handler.split('<').next().unwrap_or_default().rsplit("::");
        let (function, module) = (names.next().unwrap_or_default(), names.next().unwrap_or_default());
        let name = if function == module { function.to_owned() } else { format!("{module}_{function}") };
        let numbered = (2..).map(|number| format!("{name}_{number}"));
        let id = [name.clone()].into_iter().chain(numbered).find(|id| self.ids.insert(id.clone()));

        (self.path, self.method) = (path.replace("{*", "{"), method);
        let in_path = self.path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let parameters: Vec<_> = in_path
            .map(|name| {
                let kind = if name == "version" { "integer" } else { "string" };
                json!({"name": name, "in": "path", "required": true, "schema": {"type": kind}})
            })
            .collect();
        *self.operation() = json!({
            "operationId": id,
            "tags": [module],
            "summary": summary,
            "security": [],
            "parameters": parameters,
            "responses": {
                "200": {"description": "Success."},
                "4XX": {"$ref": "#/components/responses/Refused"},
                "5XX": {"$ref": "#/components/responses/Failed"},
            },
        });
    }

    fn operation(&mut self) -> &mut Value {
        &mut self.paths[&self.path][self.method]
    }

    fn success(&mut self) -> &mut Value {
        &mut self.operation()["responses"]["200"]
    }

    fn parameter(&mut self, parameter: Value) {
        if let Some(parameters) = self.operation()["parameters"].as_array_mut() {
            parameters.push(parameter);
        }
    }

    fn needs_key(&mut self) {
        let operation = self.operation();
        operation["security"] = json!([{"bearer": []}, {"apiKey": []}]);
        operation["responses"]["401"] = json!({"$ref": "#/components/responses/Unauthorized"});
    }

    fn needs_role(&mut self, which: &str) {
        self.needs_key();
        self.operation()["description"] = which.into();
        self.operation()["responses"]["403"] = json!({"$ref": "#/components/responses/Forbidden"});
    }

    fn query<T: JsonSchema>(&mut self) {
        let fields = T::json_schema(&mut self.requests).to_value();
        for (name, schema) in fields["properties"].as_object().into_iter().flatten() {
            let required = fields["required"].as_array().is_some_and(|names| names.contains(&name.as_str().into()));
            let mut parameter = json!({"name": name, "in": "query", "required": required, "schema": not_null(schema)});
            if let Some(description) = schema.get("description") {
                parameter["description"] = description.clone();
            }
            self.parameter(parameter);
        }
    }

    fn body<T: JsonSchema>(&mut self) {
        let schema = self.requests.subschema_for::<T>();
        self.operation()["requestBody"] =
            json!({"required": true, "content": {"application/json": {"schema": schema}}});
    }

    fn answer<T: JsonSchema>(&mut self) {
        let schema = self.responses.subschema_for::<T>();
        self.success()["content"]["application/json"] = json!({"schema": schema});
    }

    pub fn foreign(&mut self, protocol: &str, url: &str) {
        self.needs_key();
        let object = json!({"schema": {"type": "object"}});
        if self.method == "post" {
            self.callback_headers();
            self.operation()["requestBody"] = json!({"required": true, "content": {"application/json": object}});
        }
        let operation = self.operation();
        operation["externalDocs"] = json!({"description": protocol, "url": url});
        operation["responses"] = json!({"default": {
            "description": format!("An answer or an error, as {protocol} defines it."),
            "content": {"application/json": object, "text/event-stream": {"schema": {"type": "string"}}},
        }});
    }

    pub fn finish(mut self) -> Value {
        let error_body = self.responses.subschema_for::<ErrorBody>();
        let error = |description: &str| {
            let content = json!({"application/json": {"schema": error_body}});
            json!({"description": description, "headers": run::error_headers(), "content": content})
        };
        let mut schemas = self.responses.take_definitions(true);
        let mut names = Map::new();
        for (name, schema) in self.requests.take_definitions(true) {
            let differs = schemas.get(&name).is_some_and(|written| *written != schema);
            let unique = if differs { format!("{name}Input") } else { name.clone() };
            names.insert(format!("{REQUEST_SCHEMAS}{name}"), format!("{SCHEMAS}{unique}").into());
            schemas.insert(unique, schema);
        }
        schemas.sort_keys();
        let mut document = json!({
            "openapi": "3.1.0",
            "info": {
                "title": "Toolgate",
                "description": "A self-hosted LLM tool gateway",
                "version": env!("CARGO_PKG_VERSION"),
                "license": {"name": env!("CARGO_PKG_LICENSE"), "identifier": env!("CARGO_PKG_LICENSE")},
            },
            "paths": self.paths,
            "components": {
                "securitySchemes": {
                    "bearer": {"type": "http", "scheme": "bearer"},
                    "apiKey": {"type": "apiKey", "in": "header", "name": "x-api-key"},
                },
                "responses": {
                    "Unauthorized": error("The key is missing, unknown or revoked."),
                    "Forbidden": error("The key may not do this."),
                    "Refused": error("The request cannot be served. `reason` is stable; `message` names the way out."),
                    "Failed": error("A provider failed (502, 504), or the gateway cannot take the request now (503)."),
                },
                "schemas": schemas,
            },
        });
        rename_references(&mut document, &names);
        document
    }
}

fn rename_references(value: &mut Value, names: &Map<String, Value>) {
    match value {
        Value::String(text) => {
            if let Some(name) = names.get(text) {
                *value = name.clone();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| rename_references(item, names)),
        Value::Object(fields) => fields.values_mut().for_each(|field| rename_references(field, names)),
        _ => {}
    }
}

/// A query has no way to write `null`: an optional field is just left out.
fn not_null(optional: &Value) -> Value {
    let mut schema = optional["anyOf"].get(0).unwrap_or(optional).clone();
    if let Some(kind) = schema["type"].get(0).cloned() {
        schema["type"] = kind;
    }
    if let Some(fields) = schema.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    schema
}
