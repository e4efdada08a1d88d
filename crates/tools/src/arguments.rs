//! A call's arguments, once they have passed the tool's schema.

use std::sync::Arc;

use toolgate_model::definitions::ToolDefinition;
use toolgate_model::{Validator, Variables, plain, same_value};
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

    /// Fails if the model gave `name` another value than the one that would be sent in its place.
    pub fn check_agrees(&self, name: &str, sent: Option<&Json>) -> Result<(), Failure> {
        let given = self.values.get(name).filter(|given| plain(given).is_some());
        if given.is_none_or(|given| sent.is_some_and(|sent| same_value(given, sent))) {
            return Ok(());
        }
        // The other value is not quoted, because it may not be for the model to know.
        let message = format!("The call was not placed, because in this run `{name}` is fixed to another value.");
        Err(Failure::new(422, FailureReason::ArgumentConflict, message))
    }
}

pub(crate) fn invalid(problem: String) -> Failure {
    Failure::new(
        422,
        FailureReason::InvalidArguments,
        format!("The arguments are not valid: {problem}. Correct them and call again."),
    )
}
