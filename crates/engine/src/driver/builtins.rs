//! Offers `read_result` and the tools that a search has found, and answers calls to the built-in tools.

use foldhash::{HashSet, HashSetExt};
use serde::de::DeserializeOwned;
use toolgate_model::definitions::Selector;
use toolgate_tools::encoding::offload;
use toolgate_tools::{Arguments, CallOutcome};
use toolgate_wire::json::Json;
use toolgate_wire::{Call, Failure, FailureReason, Part, Tool, WarningReason};

use super::Driver;
use crate::builtin::Builtin;
use crate::builtin::long_results::{self, LongResult, Reading};
use crate::builtin::tool_search::{self, Search};
use crate::state::{Outcome, RunState};

/// Work for a blocking thread: the first search builds an index, and a result may be large.
pub(super) type Answering = Box<dyn FnOnce() -> CallOutcome + Send>;

impl Driver<'_> {
    /// What is due is read from the conversation, so it is the same when a caller sends that back in a new request.
    pub(super) fn offer_due_tools(&mut self, state: &mut RunState) {
        let may_search = state.rules.builtins.contains(&Builtin::SearchTools);
        let (mut searches, mut found, mut has_long_result) = (HashSet::new(), Vec::<Tool>::new(), false);
        for message in &state.prompt.messages {
            match &message.part {
                Part::Call(call) if may_search && call.name == tool_search::NAME => _ = searches.insert(&call.id),
                Part::Result(result) if searches.remove(&result.id) => {
                    for name in tool_search::found_in(&result.content) {
                        let is_new = !state.offers(&name) && found.iter().all(|tool| tool.name != name.as_str());
                        let tool = self.job.tools.get(&name).filter(|_| is_new);
                        found.extend(tool.map(|tool| Tool { found_by: Some(result.id.clone()), ..tool.declaration() }));
                    }
                }
                Part::Result(result) => has_long_result |= long_results::is_shortened(&result.content),
                _ => {}
            }
        }
        if !found.is_empty() {
            self.apply(state, Outcome::Found(found));
        }
        if has_long_result && state.may_add(Builtin::ReadResult) {
            self.apply(state, Outcome::Added(Builtin::ReadResult));
        }
    }

    /// Nothing, if the call is to a stored tool, or is one too many.
    pub(super) fn plan_builtin(&self, state: &RunState, position: usize) -> Option<Result<Answering, Failure>> {
        let call = &state.calls().get(position).filter(|_| position < self.services.limits.calls_per_turn)?.call;
        let name = call.name.decode();
        match state.rules.builtin(&name) {
            Some(Builtin::SearchTools) => Some(self.plan_search(call)),
            Some(Builtin::ReadResult) => Some(plan_reading(state, call)),
            None if state.rules.builtins.contains(&Builtin::SearchTools) && !state.offers(&name) => {
                let message = format!("You have no tool named `{name}`. Find tools with `{}`.", tool_search::NAME);
                Some(Err(Failure::new(404, FailureReason::ToolUnknown, message)))
            }
            None => None,
        }
    }

    fn plan_search(&self, call: &Call) -> Result<Answering, Failure> {
        let search: Search = arguments(Builtin::SearchTools, call)?;
        let (definitions, allowed) = (self.context.definitions.clone(), self.job.tools.clone());
        Ok(Box::new(move || answer(search.run(&definitions, |tool| allowed.contains_key(&tool.name)))))
    }

    /// Applies the tool's `select`, and then shortens a result that is still too long.
    pub(super) async fn trim_result(&mut self, state: &mut RunState, position: usize, outcome: &mut CallOutcome) {
        let Call { id, name, .. } = state.calls()[position].call.clone();
        let Some(tool) = self.job.tools.get(&*name.decode()) else { return };
        // The response to an accepted status, such as 404, has another shape.
        let is_usual = outcome.failure.is_none() && outcome.http_status.is_none_or(|status| status < 300);
        if let Some(path) = tool.select.clone().filter(|_| is_usual && !outcome.content.is_empty()) {
            let whole = outcome.content.clone();
            let select = move || Selector::parse(&path)?.apply(&whole).map_err(|why| why.to_string());
            match offload(outcome.content.len(), select).await.unwrap_or_else(|error| Err(error.message)) {
                Ok(part) => outcome.content = part,
                Err(why) => {
                    let message = format!("The `select` of `{name}` was not applied, because {why}.");
                    self.record.warnings.add(WarningReason::SelectNotApplied, message);
                }
            }
        }

        let (size, model) = (outcome.content.len(), self.job.models.get(self.model));
        let Some(page_bytes) = long_results::page_bytes(size, tool, model.map(|model| &**model)) else { return };
        let message = format!("A result of `{name}` has {size} bytes, and was shortened to its first {page_bytes}.");
        self.record.warnings.add(WarningReason::ResultShortened, message);
        let may_read_on = state.may_add(Builtin::ReadResult) || state.rules.builtins.contains(&Builtin::ReadResult);
        if model.is_some() && may_read_on {
            self.apply(state, Outcome::Kept(LongResult::shorten(&mut outcome.content, id, page_bytes)));
        } else {
            outcome.content.truncate(outcome.content.floor_char_boundary(page_bytes));
            outcome.content += &format!("\n\n[This is only the start of {size} bytes. Ask the tool for less.]");
        }
    }
}

fn plan_reading(state: &RunState, call: &Call) -> Result<Answering, Failure> {
    let reading: Reading = arguments(Builtin::ReadResult, call)?;
    let Some(long) = state.long_results.iter().find(|long| long.call_id == reading.call_id).cloned() else {
        let kept: Vec<_> = state.long_results.iter().map(|long| &long.call_id).collect();
        let problem =
            format!("`callId` is not among the results that are kept, {kept:?}. If need be, call its tool again");
        return Err(invalid(problem));
    };
    Ok(Box::new(move || long.read(&reading).map_or_else(|problem| invalid(problem).into(), answer)))
}

fn arguments<T: DeserializeOwned>(builtin: Builtin, call: &Call) -> Result<T, Failure> {
    Arguments::check(builtin.tool(), &call.arguments)?;
    Json::inside(&call.arguments).and_then(|json| json.parse()).map_err(|cause| invalid(cause.to_string()))
}

fn invalid(problem: String) -> Failure {
    Failure::new(422, FailureReason::InvalidArguments, format!("The arguments are not valid: {problem}."))
}

fn answer(content: String) -> CallOutcome {
    CallOutcome { content, ..CallOutcome::default() }
}
