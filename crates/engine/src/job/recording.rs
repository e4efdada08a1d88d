//! Starts the recording of a run's transcript.

use toolgate_model::transcript::{FlowAdditions, Recording, TranscriptOptions};
use toolgate_model::{Run, RunRequest, Task};
use toolgate_wire::Prompt;

use super::{Job, Lineage};
use crate::Services;
use crate::documents::RunFiles;
use crate::state::RunState;

/// To be noted before the flow is rendered.
pub(crate) fn flow_additions(request: &RunRequest, lineage: Option<&Lineage>) -> Option<Box<FlowAdditions>> {
    let Task::Flow(asked) = &request.task else { return None };
    Some(Box::new(FlowAdditions::new(asked, lineage.map(|lineage| &lineage.template_values))))
}

impl Job {
    pub async fn start_recording(
        &self,
        services: &Services,
        files: &RunFiles<'_>,
        prompt: &Prompt,
        flow: Option<Box<FlowAdditions>>,
        record: &mut Run,
    ) {
        let Some(secret) = services.journal.transcript_secret() else { return };
        let mut messages = prompt.messages.clone();
        files.digest_input(&mut messages).await;
        let options = TranscriptOptions {
            parameters: prompt.settings.clone(),
            variables: self.options.variables.clone(),
            hosted_tools: prompt.hosted_tools.iter().map(|tool| tool.kind.clone()).collect(),
            flow: flow.map(|flow| *flow),
        };
        record.recording = Recording::start(secret, record, prompt, messages, &options);
    }
}

pub(crate) fn resume_recording(services: &Services, state: &RunState, record: &mut Run) {
    let Some(secret) = services.journal.transcript_secret() else { return };
    let (messages, added) = (&state.prompt.messages, if state.rules.runs_tools { record.messages.len() } else { 0 });
    record.recording =
        Recording::resume(secret, record, &state.prompt, &messages[..messages.len().saturating_sub(added)]);
}
