//! A call's arguments, once they have passed the tool's schema.

use std::sync::Arc;

use toolgate_model::definitions::ToolDefinition;
use toolgate_model::{Validator, Variables};
use toolgate_wire::json::{Json, Text};
use toolgate_wire::{Failure, FailureReason};

#[derive(Default)]
pub struct Arguments {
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
        self.schema.as_ref().is_some_and(|schema| schema.declares(name))
    }
}

pub(crate) fn invalid(problem: String) -> Failure {
    Failure::new(
        422,
        FailureReason::InvalidArguments,
        format!("The arguments are not valid: {problem}. Correct them and call again."),
    )
}
