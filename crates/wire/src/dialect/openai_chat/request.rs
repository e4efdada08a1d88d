//! Reads a client's Chat Completions request.

use bytes::Bytes;
use serde::Deserialize;

use super::history::ClientMessage;
use super::respond::ChatClient;
use crate::dialect::Dialect;
use crate::dialect::downstream::Request;
use crate::dialect::downstream::fields::{List, Open, Originals, required, within};
use crate::dialect::downstream::intake::{CacheControl, Intake, cache_mark};
use crate::dialect::downstream::openai::{Format, Function};
use crate::dialect::downstream::settings::{ESSENTIAL, Rule, SHAPES_REPLY};
use crate::dialect::downstream::toolbox::custom_tool;
use crate::json::{self, Json, Text};
use crate::prompt::one_or_many;
use crate::spelling::ToolKind;
use crate::{Effort, Error, Settings};

const RULES: &[(&str, Rule)] = &[
    ("n", Rule::Idle("1")),
    ("n", SHAPES_REPLY),
    ("logprobs", SHAPES_REPLY),
    ("top_logprobs", Rule::Idle("0")),
    ("top_logprobs", SHAPES_REPLY),
    ("modalities", Rule::Idle(r#"["text"]"#)),
    ("modalities", SHAPES_REPLY),
    ("audio", SHAPES_REPLY),
    ("functions", SHAPES_REPLY),
    ("function_call", SHAPES_REPLY),
    ("frequency_penalty", Rule::Idle("0")),
    ("presence_penalty", Rule::Idle("0")),
    ("logit_bias", Rule::Idle("{}")),
    ("service_tier", Rule::Idle(r#""auto""#)),
    ("store", Rule::Idle("true")),
    ("web_search_options", ESSENTIAL),
    ("plugins", ESSENTIAL),
    ("moderation", ESSENTIAL),
    ("grammar", ESSENTIAL),
    ("json_schema", ESSENTIAL),
    ("structured_outputs", ESSENTIAL),
    ("guided_json", ESSENTIAL),
    ("guided_regex", ESSENTIAL),
    ("guided_choice", ESSENTIAL),
    ("guided_grammar", ESSENTIAL),
];

#[derive(Deserialize)]
struct Body {
    model: Text,
    messages: List<Open<ClientMessage>>,
    tools: Option<List<Open<ClientTool>>>,
    tool_choice: Option<Json>,
    parallel_tool_calls: Option<bool>,
    response_format: Option<Format>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    max_tokens: Option<u32>,
    max_completion_tokens: Option<u32>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    #[serde(default, deserialize_with = "one_or_many")]
    stop: Vec<Text>,
    #[serde(alias = "random_seed")]
    seed: Option<i64>,
    reasoning_effort: Option<Json>,
    reasoning: Option<Open<Thinking>>,
    thinking: Option<Open<Thinking>>,
    cache_control: Option<CacheControl>,
    user: Option<Text>,
    safety_identifier: Option<Text>,
}

#[derive(Deserialize)]
struct StreamOptions {
    include_usage: Option<bool>,
}

/// The forms that other hosts have added for what OpenAI calls `reasoning_effort`.
#[derive(Deserialize)]
struct Thinking {
    #[serde(rename = "type")]
    kind: Option<Text>,
    enabled: Option<bool>,
    effort: Option<Json>,
    #[serde(alias = "max_tokens")]
    budget_tokens: Option<u32>,
}

#[derive(Deserialize)]
struct ClientTool {
    #[serde(rename = "type")]
    kind: Option<Text>,
    function: Option<Open<Function>>,
    custom: Option<Custom>,
    cache_control: Option<CacheControl>,
}

#[derive(Deserialize)]
struct Custom {
    name: Text,
    description: Option<Text>,
    format: Option<Json>,
}

pub(super) fn request(body: Bytes, max_nesting: usize) -> Result<(Request, ChatClient), Error> {
    let mut declarations = Originals::of_tools(body.clone(), max_nesting);
    let (Open::<Body>(body, rest), original) = json::parse_and_keep(body, max_nesting)?;
    let include_usage = body.stream_options.is_some_and(|options| options.include_usage == Some(true));
    let mut intake = Intake::new(Dialect::OpenaiChat, body.model.clone(), body.stream);
    intake.request.metadata = rest.iter().find(|(name, _)| name == "metadata").map(|(_, labels)| labels.clone());
    intake.extras(rest, RULES)?;
    intake.request.user = body.safety_identifier.or(body.user);
    intake.request.prompt.settings = Settings {
        max_tokens: body.max_completion_tokens.or(body.max_tokens),
        temperature: body.temperature,
        top_p: body.top_p,
        stop: body.stop,
        seed: body.seed,
        parallel_tool_calls: body.parallel_tool_calls,
        ..Settings::default()
    };
    let nested = body.reasoning.and_then(|reasoning| effort(&mut intake, "reasoning", reasoning));
    let switched = body.thinking.and_then(|thinking| effort(&mut intake, "thinking", thinking));
    let plain = intake.read_effort("body", "reasoning_effort", body.reasoning_effort);
    intake.effort(switched.filter(|it| *it == Effort::None).or(plain).or(nested).or(switched));

    intake.each("tools", body.tools.unwrap_or_default(), |it, at, read| tool(it, read, || declarations.at(at)))?;
    intake.items("messages", body.messages, |intake, _, message| intake.chat_message(message))?;
    intake.mark_end(body.cache_control);
    if let Some(choice) = body.tool_choice {
        intake.tool_choice(&choice).map_err(|error| within("tool_choice", error))?;
    }
    body.response_format.map_or(Ok(()), |format| intake.format("response_format", format))?;
    let client = ChatClient::new(body.model, include_usage, intake.notes.spellings.clone());
    Ok((intake.finish(original), client))
}

fn effort(intake: &mut Intake, place: &str, thinking: Open<Thinking>) -> Option<Effort> {
    let thinking = intake.known(place, thinking);
    let enabled = thinking.enabled.or(thinking.kind.map(|kind| kind != "disabled"));
    if enabled == Some(false) {
        return Some(Effort::None);
    }
    let budgeted = thinking.budget_tokens.map(|tokens| intake.budget(tokens));
    intake.read_effort(place, "effort", thinking.effort).or(budgeted).or(enabled.map(|_| Effort::High))
}

fn tool(
    intake: &mut Intake,
    Open(tool, rest): Open<ClientTool>,
    declaration: impl FnOnce() -> Result<Json, Error>,
) -> Result<(), Error> {
    match tool.kind.filter(|kind| *kind != "function") {
        Some(kind) if kind == "custom" => {
            let Custom { name, description, format } = required("custom", tool.custom)?;
            let name = intake.spell(ToolKind::Custom, name, None);
            intake.declare(custom_tool(name, description, format.as_ref()), false);
        }
        Some(kind) => intake.hosted_tool(kind, declaration()?),
        None => {
            intake.ignore("tools[]", rest);
            intake.function(required("function", tool.function)?, cache_mark(tool.cache_control));
        }
    }
    Ok(())
}
