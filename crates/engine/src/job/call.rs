//! The job of a call that the caller makes itself, with no model.

use std::sync::Arc;

use toolgate_model::{Run, RunOptions};
use toolgate_wire::json::Text;
use toolgate_wire::{Call, Error, Reason};

use super::tools::StoredTools;
use super::{Job, Work};
use crate::state::{Rules, RunState};
use crate::{Context, Services};

impl Job {
    pub(super) fn of_call(
        services: &Services,
        context: &Context,
        name: String,
        arguments: Text,
        options: RunOptions,
        run: &mut Run,
    ) -> Result<(Self, Work), Error> {
        let caller = &context.caller;
        let tool =
            context.definitions.tool(&name).map_err(|missing| Error::new(Reason::ToolUnknown, missing.message))?;
        // An agent's run may take as many rounds as its parent has left.
        let max_rounds = services.limits.tool_rounds.saturating_add(1);
        let rules = Rules { stored_tools: [name.clone()].into(), runs_tools: true, max_rounds, ..Rules::default() };
        // An id of its own, since a tool may use it as an idempotency key.
        let id = format!("call_{}", run.id.trim_start_matches("run_")).into();
        let state = RunState::of_call(Call { id, name: name.as_str().into(), arguments }, rules, run);
        let job = Self {
            models: Vec::new(),
            tools: Arc::new(StoredTools::from_iter([(name, tool.clone())])),
            answer_schema: None,
            is_budgeted: services.budgets.is_budgeted(&caller.key, options.customer_id.as_deref()),
            options,
            depth: 0,
            had_token: caller.callback_token.is_some(),
        };
        Ok((job, Work::Converse(state)))
    }
}
