//! Asks a model each turn of a recorded run again, and compares what it does.
//!
//! This file makes the prompt. `replayer` asks the model, and is given nothing with which a call could be placed.

mod replayer;

use toolgate_model::transcript::Transcript;
use toolgate_model::{FlowRun, Generate, ReplayRequest, Run, RunOptions, RunRequest, Status, Task};
use toolgate_wire::json::Text;
use toolgate_wire::{Error, Prompt, Reason, Usage, WarningReason};

use self::replayer::{Replayer, recorded_turns};
use crate::job::{Job, Work};
use crate::{Context, Engine};

impl Engine {
    /// Gives the replay's own run, once it is committed. An error means that no run was started.
    ///
    /// The future must be driven to its end, so that its cost is recorded. To stop early, use [`Context::cancel`].
    pub async fn replay(
        &self,
        context: Context,
        recorded: Run,
        mut transcript: Transcript,
        request: ReplayRequest,
    ) -> Result<Run, Error> {
        let key = &context.caller.key;
        check_replayable(&recorded, &transcript)?;
        self.journal.admit()?;
        if key.grant.requests_per_minute.is_some() {
            self.rates.count_start(key).await?;
        }
        let mut record = Run {
            id: context.id.id.clone(),
            timestamp: context.id.timestamp,
            key_id: key.id.clone(),
            replay_of: Some(recorded.id.clone()),
            usage: Usage::free(),
            ..Run::default()
        };
        if !transcript.options.hosted_tools.is_empty() {
            let names = Text::join(&transcript.options.hosted_tools, ", ");
            let message = format!("A replay calls no tool, so those that the provider runs were left out: {names}.");
            record.warnings.add(WarningReason::ParameterDropped, message);
        }
        let (mut added_tools, version) = (std::mem::take(&mut transcript.added_tools), request.version);
        let request = run_request(&recorded, transcript, request)?;
        let (Job { models, tools, answer_schema, is_budgeted, options, .. }, Work::Converse(state)) =
            Job::prepare(self, &context, request, None, &mut record)?
        else {
            return Err(not_replayable(&recorded, "is not a conversation"));
        };

        // A stored tool that a search found is offered only if this version has it too.
        let is_allowed = |name: &str| tools.contains_key(name) || !context.definitions.tools.contains_key(name);
        added_tools.retain(|(_, tool)| version.is_none() || is_allowed(&tool.name.decode()));

        let replayer = Replayer {
            added_tools: &added_tools,
            providers: &self.providers,
            limits: &self.limits,
            journal: &*self.journal,
            budgets: is_budgeted.then_some(&*self.budgets),
            key,
            cancel: &context.cancel,
            max_cost_usd: options.max_cost_usd,
            models: &models,
            answer_schema: answer_schema.as_ref(),
        };
        let record = replayer.replay(&recorded, state.prompt, record).await;
        self.observer.run_ended(&context, &record);
        Ok(record)
    }
}

fn check_replayable(run: &Run, transcript: &Transcript) -> Result<(), Error> {
    let given = recorded_turns(run).last().map_or(0, |last| last.start);
    let has_files = transcript.messages.iter().chain(&run.messages[..given]).any(|it| !it.documents().is_empty());
    let why = match () {
        () if run.replay_of.is_some() => "is a replay itself",
        () if run.status == Status::Pending => "is still under way",
        () if run.warnings.has(WarningReason::ContentNotRecorded) => "has no recorded content",
        () if recorded_turns(run).is_empty() => "has no turn of a model",
        () if transcript.is_partial => "has no whole transcript",
        () if has_files => "has files, which the log does not keep",
        () => return Ok(()),
    };
    Err(not_replayable(run, why))
}

fn not_replayable(run: &Run, why: &str) -> Error {
    Error::new(Reason::NotReplayable, format!("The run {} {why}.", run.id))
}

/// The recorded request, with every tool as a mere declaration. For a version, the request that the flow was run with.
fn run_request(run: &Run, transcript: Transcript, request: ReplayRequest) -> Result<RunRequest, Error> {
    let Transcript { system, messages, tools, response_schema, options: recorded, .. } = transcript;
    let system = system.into_iter().map(Into::into).collect();
    let mut prompt =
        Prompt { system, messages, tools, response_schema, settings: recorded.parameters, ..Prompt::default() };
    let mut options = RunOptions { max_cost_usd: request.max_cost_usd, ..RunOptions::default() };
    if request.version.is_none() {
        let model = request.model.or_else(|| Some(run.model.as_ref()?.id.clone())).unwrap_or_default();
        return Ok(RunRequest { task: Task::Generate(Generate { model, prompt, ..Generate::default() }), options });
    }

    let not_a_flow = || not_replayable(run, "did not run a flow, so it has no other `version`");
    let (name, asked) = run.flow.clone().zip(recorded.flow).ok_or_else(not_a_flow)?;
    prompt.system.drain(..prompt.system.len().saturating_sub(asked.system));
    prompt.messages.drain(..prompt.messages.len().saturating_sub(asked.messages));
    prompt.tools.truncate(asked.tools);
    prompt.response_schema.take_if(|_| !asked.has_schema);
    prompt.settings = asked.parameters;
    options.variables = asked.template_values.unwrap_or(recorded.variables);
    let flow = FlowRun {
        name,
        version: request.version,
        entrypoint: asked.entrypoint,
        override_model: request.model.or(asked.override_model),
        additions: prompt,
        server_tools: asked.server_tools,
    };
    Ok(RunRequest { task: Task::Flow(flow), options })
}
