//! Turns a request into a job that can be run, or refuses it before anything is spent.

mod call;
mod flow;
mod input;
mod recording;
mod render;
mod restore;
mod tools;

use std::sync::Arc;

use foldhash::{HashSet, HashSetExt};
use tokio::time::Instant;
use toolgate_model::{
    Generate, Limits, OnToolFailure, Purpose, Run, RunOptions, RunRequest, Task, Validator, Variables, check_settings,
};
use toolgate_wire::catalog::Model;
use toolgate_wire::{Embeddings, Error, Prompt, Reason, ToolUse, WarningReason};

pub(crate) use self::recording::{flow_additions, resume_recording};
use self::tools::StoredTools;
use crate::family::Family;
use crate::state::{Rules, RunState};
use crate::{Context, Services};

const MAX_FALLBACKS: usize = 16;
const MAX_TAGS: usize = 64;
const MAX_LABEL_BYTES: usize = 256;

/// What a request resolves to. It stays the same for the whole of a run.
pub(crate) struct Job {
    /// In the order in which they are tried, each once. A direct call to a tool has none.
    pub models: Vec<Arc<Model>>,
    /// The tools that the gateway runs.
    pub tools: Arc<StoredTools>,
    pub answer_schema: Option<Arc<Validator>>,
    /// Its key or its customer has a budget.
    pub is_budgeted: bool,
    pub options: RunOptions,
    /// How many runs are above this one.
    pub depth: u32,
    /// Its request came with a callback token, which this node may not have.
    pub had_token: bool,
}

/// What a child run takes over from its parent.
pub(crate) struct Lineage {
    pub parent_run_id: String,
    pub depth: u32,
    pub deadline: Instant,
    /// The rounds of calls that the parent has left.
    pub rounds: u32,
    pub aborts_on_failure: bool,
    pub had_token: bool,
    pub family: Arc<Family>,
    /// They stand in for the request's variables in the flow's templates.
    pub template_values: Variables,
}

pub(crate) enum Work {
    Converse(RunState),
    Embed(Embeddings),
    CountTokens(Prompt),
}

impl Job {
    /// Files the run under its tags and its customer.
    pub fn note_options(options: &RunOptions, run: &mut Run) -> Result<(), Error> {
        check_options(options)?;
        run.tags.clone_from(&options.tags);
        run.customer_id.clone_from(&options.customer_id);
        run.conversation_id.clone_from(&options.conversation_id);
        Ok(())
    }

    /// Fills in the record as it goes, so that a refused run still shows what was asked.
    pub fn prepare(
        services: &Services,
        context: &Context,
        RunRequest { task, mut options }: RunRequest,
        lineage: Option<Box<Lineage>>,
        run: &mut Run,
    ) -> Result<(Self, Work), Error> {
        let (key, limits) = (&context.caller.key, &services.limits);
        Self::note_options(&options, run)?;
        key.check_task(&task)?;
        run.warnings.extend(std::mem::take(&mut options.warnings));
        run.thread = std::mem::take(&mut options.thread);
        options.conversation_id = None;
        options.environment = context.definitions.environment_for(key, options.environment.take())?;
        run.environment.clone_from(&options.environment);

        let (is_flow, purpose) = (matches!(task, Task::Flow(_)), std::mem::take(&mut options.purpose));
        let template_values = lineage.as_ref().map(|lineage| &lineage.template_values);
        let Generate { model, fallbacks, mut prompt, server_tools } = match task {
            Task::Generate(generate) => generate,
            Task::Flow(asked) => flow::expand(asked, context, &mut options, template_values, limits, run)?,
            Task::Call { name, arguments } => return Self::of_call(services, context, name, arguments, options, run),
        };
        check_size(&prompt, limits)?;
        prompt.messages.shrink_to_fit();
        crate::documents::inline_data_urls(&mut prompt.messages);
        input::record_input(run, &prompt, is_flow);

        let models = resolve_models(services, context, &model, &fallbacks, &prompt)?;
        run.model = models.first().map(|model| (&**model).into());
        // It is taken, so that a child run does not inherit it.
        let by_search = options.tool_search.take() == Some(true);
        let (tools, builtins) = tools::offer(&server_tools, by_search, context, &mut prompt)?;
        check_size(&prompt, limits)?;
        check_prompt(&prompt)?;
        run.thread.answer_only = run.thread.hides_calls && !tools.is_empty() && prompt.response_schema.is_some();
        let is_budgeted = services.budgets.is_budgeted(key, options.customer_id.as_deref());
        for model in &models {
            toolgate_wire::check_abilities(&prompt, model)?;
            check_price(&prompt, model, &options, is_budgeted)?;
        }
        for name in prompt.extras.original.iter().flat_map(|original| &original.other_models) {
            let (name, provider) = (name.decode(), &models[0].provider.id);
            key.check_model(&[&name, &format!("{provider}/{name}")])?;
        }
        let answer_schema = prompt.response_schema.as_ref().map(Validator::of).transpose();
        let answer_schema = answer_schema.map_err(|problem| Error::invalid("responseSchema", problem))?;

        let max_rounds = options.max_tool_calls.unwrap_or(u32::MAX).min(limits.tool_rounds);
        if options.max_tool_calls.is_some_and(|asked| asked > max_rounds) {
            let message = format!("`maxToolCalls` became {max_rounds}, this gateway's limit.");
            run.warnings.add(WarningReason::ParameterAdjusted, message);
        }
        let rules = Rules {
            stored_tools: tools.keys().cloned().collect(),
            builtins,
            runs_tools: is_flow || !tools.is_empty(),
            max_rounds: lineage.as_ref().map_or(max_rounds, |parent| parent.rounds.min(max_rounds)),
            aborts_on_failure: options.on_tool_failure == Some(OnToolFailure::Abort)
                || lineage.as_ref().is_some_and(|parent| parent.aborts_on_failure),
        };
        let work = match purpose {
            Purpose::Converse => Work::Converse(RunState::new(prompt, rules)),
            Purpose::CountTokens => Work::CountTokens(prompt),
            Purpose::Embed(embeddings) => Work::Embed(embeddings),
        };
        let own = (0, context.caller.callback_token.is_some());
        let (depth, had_token) = lineage.map_or(own, |parent| (parent.depth, parent.had_token));
        Ok((Self { models, tools: Arc::new(tools), answer_schema, is_budgeted, options, depth, had_token }, work))
    }

    /// Whether one of its tools can write or wait.
    pub fn may_act(&self) -> bool {
        self.tools.values().any(|tool| tool.may_act(self.options.environment.as_deref()))
    }
}

fn resolve_models(
    services: &Services,
    context: &Context,
    first: &String,
    fallbacks: &[String],
    prompt: &Prompt,
) -> Result<Vec<Arc<Model>>, Error> {
    if fallbacks.len() > MAX_FALLBACKS {
        return Err(Error::invalid("fallbacks", format!("there may be at most {MAX_FALLBACKS}")));
    }
    let mut models = Vec::<Arc<Model>>::new();
    for name in [first].into_iter().chain(fallbacks) {
        for model in services.catalog.resolve_for(name, prompt)? {
            context.caller.key.check_model(&[name, &model.id, &model.name])?;
            if models.iter().all(|listed| listed.id != model.id) {
                models.push(model);
            }
        }
    }
    Ok(models)
}

pub(crate) fn check_price(
    prompt: &Prompt,
    model: &Model,
    options: &RunOptions,
    is_budgeted: bool,
) -> Result<(), Error> {
    if (options.max_cost_usd.is_some() || is_budgeted) && prompt.price_on(model).is_none() {
        let with = if model.price.is_some() { " with this request's tier or fallbacks" } else { "" };
        let message = format!(
            "{} has no known price{with}, so spending on it cannot be limited. Set its `price` in the config.",
            model.id
        );
        return Err(Error::new(Reason::PriceUnknown, message));
    }
    Ok(())
}

fn check_options(options: &RunOptions) -> Result<(), Error> {
    if options.tags.len() > MAX_TAGS || options.tags.iter().any(|tag| tag.len() > MAX_LABEL_BYTES) {
        return Err(Error::invalid("tags", format!("there may be {MAX_TAGS} of up to {MAX_LABEL_BYTES} bytes each")));
    }
    if options.customer_id.as_ref().is_some_and(|id| id.len() > MAX_LABEL_BYTES) {
        return Err(Error::invalid("customerId", format!("it may have up to {MAX_LABEL_BYTES} bytes")));
    }
    if options.conversation_id.as_ref().is_some_and(|id| id.is_empty() || id.len() > MAX_LABEL_BYTES) {
        return Err(Error::invalid("conversationId", format!("it takes 1 to {MAX_LABEL_BYTES} bytes")));
    }
    if options.max_cost_usd.is_some_and(|cost| cost < 0.0) {
        return Err(Error::invalid("maxCostUsd", "it may not be negative"));
    }
    Ok(())
}

fn check_size(prompt: &Prompt, limits: &Limits) -> Result<(), Error> {
    let counts = [("messages", prompt.messages.len(), limits.messages), ("tools", prompt.tools.len(), limits.tools)];
    match counts.into_iter().find(|(_, count, limit)| count > limit) {
        Some((field, count, limit)) => {
            let message = format!("The request has {count} `{field}`, and the limit is {limit} (`[limits] {field}`).");
            Err(Error::new(Reason::LimitExceeded, message))
        }
        None => Ok(()),
    }
}

fn check_prompt(prompt: &Prompt) -> Result<(), Error> {
    if prompt.messages.is_empty() && prompt.system.is_empty() {
        return Err(Error::invalid("messages", "there must be at least one"));
    }
    check_settings(&prompt.settings, "parameters")?;
    let mut names = HashSet::with_capacity(prompt.tools.len());
    for (index, tool) in prompt.offered_tools().enumerate() {
        if tool.name.is_empty() {
            return Err(Error::invalid(format!("tools[{index}].name"), "it may not be empty"));
        }
        if !names.insert(&tool.name) {
            return Err(Error::invalid("tools", format!("two tools are named `{}`", tool.name)));
        }
        if tool.parameters.as_ref().is_some_and(|schema| !schema.is_object() && schema.as_str() != "true") {
            return Err(Error::invalid(format!("tools[{index}].parameters"), "it must be a JSON Schema object"));
        }
    }
    // OpenAI's and Anthropic's clients force a tool by its name alone, so it has to be declared.
    if let ToolUse::Use(forced) = &prompt.settings.tool_use
        && prompt.extras.original.is_some()
        && prompt.hosted_tools.is_empty()
        && prompt.tools.iter().all(|tool| tool.name != forced.name)
    {
        return Err(Error::invalid("tool_choice", format_args!("`{}` is not among the tools", forced.name)));
    }
    if prompt.settings.tool_use == ToolUse::Any && names.is_empty() && prompt.hosted_tools.is_empty() {
        return Err(Error::invalid("parameters.toolUse", "`any` needs at least one tool"));
    }
    toolgate_wire::pair(&prompt.messages).map(drop)
}
