//! A call's arguments, once they have passed the tool's schema.

use std::sync::Arc;

use serde_json::Value;
use toolgate_wire::Failure;
use toolgate_wire::json::{Json, Text};

use super::outcome::failure;
use crate::Variables;
use crate::definitions::ToolDefinition;
use crate::validator::Validator;

pub(crate) const INVALID_ARGUMENTS: &str = "invalid_arguments";
/// How far `$ref` and the combinators are followed to find what a schema declares.
const MAX_SCHEMA_HOPS: usize = 4;

pub(super) struct Arguments {
    /// As the model wrote them, so that no number loses a digit.
    pub values: Variables,
    schema: Option<Arc<Validator>>,
}

impl Arguments {
    pub fn check(tool: &ToolDefinition, text: &Text) -> Result<Self, Failure> {
        let not_an_object = |cause| invalid(format!("they must be one JSON object ({cause})"));
        let json = Json::inside(text).map_err(not_an_object)?;
        let values = json.parse().map_err(not_an_object)?;
        let schema = tool.parameters.as_ref().map(Validator::of).transpose().map_err(invalid)?;
        if let Some(schema) = &schema {
            schema.check(&json.parse().map_err(not_an_object)?).map_err(invalid)?;
        }
        Ok(Self { values, schema })
    }

    /// Whether the tool's author meant the model to supply `name`.
    pub fn declares(&self, name: &str) -> bool {
        self.schema.as_ref().is_some_and(|validator| declares(&validator.schema, &validator.schema, name, MAX_SCHEMA_HOPS))
    }
}

fn declares(root: &Value, schema: &Value, name: &str, hops: usize) -> bool {
    let referenced = schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
    let branches = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
    schema["properties"].get(name).is_some()
        || (hops > 0 && branches.chain(referenced).any(|branch| declares(root, branch, name, hops - 1)))
}

pub(super) fn invalid(problem: String) -> Failure {
    failure(422, INVALID_ARGUMENTS, format!("The arguments are not valid: {problem}. Correct them and call again."))
}
