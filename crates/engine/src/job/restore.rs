//! Resolves a stored run's job again, on today's catalog and definitions.

use std::sync::Arc;

use toolgate_model::Validator;
use toolgate_wire::Error;

use super::Job;
use crate::state::RunState;
use crate::steps::Setup;
use crate::{Context, Services};

impl Job {
    /// Also gives the reason why the run cannot go on, if one of its models is gone. A deleted tool fails its calls.
    pub fn restore(services: &Services, context: &Context, setup: Setup, state: &RunState) -> (Self, Option<Error>) {
        let Setup { models, options, depth, had_token, .. } = setup;
        let models: Result<Vec<_>, _> = models.iter().map(|id| services.catalog.resolve(id)).collect();
        let schema = state.prompt.response_schema.as_ref().map(Validator::of).transpose();
        let schema = schema.map_err(|problem| Error::invalid("responseSchema", problem));
        let fault = models.as_ref().err().or(schema.as_ref().err()).cloned();

        let stored = state.rules.stored_tools.iter();
        let tools = stored.filter_map(|name| Some((name.clone(), context.definitions.tools.get(name)?.clone())));
        let job = Self {
            models: models.unwrap_or_default().concat(),
            tools: Arc::new(tools.collect()),
            answer_schema: schema.unwrap_or_default(),
            is_budgeted: services.budgets.is_budgeted(&context.caller.key, options.customer_id.as_deref()),
            options,
            depth,
            had_token,
        };
        (job, fault)
    }
}
