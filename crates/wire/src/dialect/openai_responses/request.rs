//! Reads a client's Responses request.

use bytes::Bytes;
use serde::Deserialize;

use super::echo::echo;
use super::forward::Forwarder;
use super::history::Input;
use super::respond::ResponsesClient;
use super::tools::Scope;
use crate::dialect::Dialect;
use crate::dialect::downstream::fields::{List, Open, Originals, read, within};
use crate::dialect::downstream::intake::Intake;
use crate::dialect::downstream::openai::Format;
use crate::dialect::downstream::settings::{ESSENTIAL, Rule, SHAPES_REPLY};
use crate::dialect::downstream::{Keep, Request, run_of_response};
use crate::json::{self, Json, Members, Text};
use crate::{Error, Settings, ToolUse};

pub(super) const ENCRYPTED_REASONING: &str = "reasoning.encrypted_content";

const RULES: &[(&str, Rule)] = &[
    ("conversation", Rule::ProviderState),
    ("prompt", Rule::ProviderState),
    ("top_logprobs", Rule::Idle("0")),
    ("top_logprobs", SHAPES_REPLY),
    ("truncation", Rule::Idle(r#""disabled""#)),
    ("service_tier", Rule::Idle(r#""auto""#)),
    ("moderation", ESSENTIAL),
];

#[derive(Deserialize)]
struct Body {
    model: Text,
    input: Option<Input>,
    instructions: Option<Text>,
    previous_response_id: Option<Text>,
    store: Option<bool>,
    background: Option<bool>,
    tools: Option<List<Json>>,
    tool_choice: Option<Json>,
    parallel_tool_calls: Option<bool>,
    text: Option<Json>,
    reasoning: Option<Json>,
    include: Option<List<Text>>,
    stream: Option<bool>,
    max_output_tokens: Option<u32>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    metadata: Option<Json>,
    user: Option<Text>,
    safety_identifier: Option<Text>,
}

#[derive(Deserialize)]
struct Output {
    format: Option<Format>,
}

#[derive(Deserialize)]
struct Thinking {
    effort: Option<Json>,
    summary: Option<Text>,
    generate_summary: Option<Text>,
}

pub(super) fn request(body: Bytes, max_nesting: usize) -> Result<(Request, ResponsesClient), Error> {
    let originals = Originals::of_input(body.clone(), max_nesting);
    let (Open::<Body>(body, rest), original) = json::parse_and_keep(body, max_nesting)?;
    let echo = echo(&repeated(&body, &rest), body.tools.as_ref().map_or(&[], |tools| &tools.0));
    let mut intake = Intake::new(Dialect::OpenaiResponses, body.model, body.stream);
    intake.request.metadata.clone_from(&body.metadata);
    intake.extras(rest, RULES)?;
    include(&mut intake, body.include.unwrap_or_default().0);
    let previous = body.previous_response_id.and_then(|id| own_response(&mut intake, id));
    let forwarder = Forwarder::new(previous.clone(), body.store != Some(false));
    let request = &mut intake.request;
    request.user = body.safety_identifier.or(body.user);
    request.previous = previous;
    request.background = body.background == Some(true);
    request.keep = match (body.store, request.background) {
        (Some(false), true) => {
            return Err(Error::invalid("store", "a `background` response must be stored to be read"));
        }
        (Some(false), false) => Keep::No,
        (None, false) => Keep::Perhaps,
        _ => Keep::Yes,
    };
    request.prompt.system.extend(body.instructions.map(Into::into));
    request.prompt.settings = Settings {
        max_tokens: body.max_output_tokens,
        temperature: body.temperature,
        top_p: body.top_p,
        parallel_tool_calls: body.parallel_tool_calls,
        ..Settings::default()
    };
    if let Some(reasoning) = body.reasoning {
        let Thinking { effort, summary, generate_summary } = intake.known("reasoning", read("reasoning", &reasoning)?);
        let effort = intake.read_effort("reasoning", "effort", effort);
        intake.effort(effort);
        intake.request.prompt.extras.shows_thinking = summary.or(generate_summary).map(|_| true);
    }
    if let Some(text) = body.text {
        let Output { format } = intake.known("text", read("text", &text)?);
        format.map_or(Ok(()), |format| intake.format("text.format", format))?;
    }

    intake.response_tools(body.tools.unwrap_or_default(), Scope::default())?;
    body.input.map_or(Ok(()), |input| intake.input(input, originals))?;
    if let Some(choice) = body.tool_choice {
        intake.tool_choice(&choice).map_err(|error| within("tool_choice", error))?;
    }
    if intake.request.compacts {
        intake.request.prompt.settings.tool_use = ToolUse::None;
    }
    let client = ResponsesClient::new(echo, intake.notes.spellings.clone(), forwarder);
    Ok((intake.finish(original), client))
}

/// The id, if it is one of the gateway's. Any other names a response that a provider stores.
fn own_response(intake: &mut Intake, id: Text) -> Option<Text> {
    if run_of_response(id.escaped()).is_some() {
        return Some(id);
    }
    intake.provider_state("previous_response_id", "previous_response_id");
    intake.untranslatable("previous_response_id", "only the provider that stores the response can continue it");
    intake.has_remote_history = true;
    None
}

/// Encrypted reasoning is always included. The rest concerns a provider's own tools.
fn include(intake: &mut Intake, mut wanted: Vec<Text>) {
    wanted.retain(|name| *name != ENCRYPTED_REASONING);
    if wanted.iter().any(|name| name.escaped().ends_with("logprobs")) {
        intake.untranslatable("include", "only a model of this dialect returns log probabilities");
    }
    intake.request.prompt.extras.include = wanted;
}

/// The members of the request that a response may repeat.
fn repeated(body: &Body, rest: &[(String, Json)]) -> Members {
    Members::of(&Json::object(|sent| {
        sent.field("model", &body.model)
            .optional("instructions", body.instructions.as_ref())
            .optional("previous_response_id", body.previous_response_id.as_ref())
            .optional("store", body.store)
            .optional("background", body.background)
            .optional("max_output_tokens", body.max_output_tokens)
            .optional("temperature", body.temperature)
            .optional("top_p", body.top_p)
            .optional("metadata", body.metadata.as_ref())
            .optional("safety_identifier", body.safety_identifier.as_ref())
            .optional("parallel_tool_calls", body.parallel_tool_calls)
            .optional("tool_choice", body.tool_choice.as_ref())
            .optional("text", body.text.as_ref())
            .optional("reasoning", body.reasoning.as_ref());
        rest.iter().for_each(|(name, value)| _ = sent.entry(name, value));
    }))
}
