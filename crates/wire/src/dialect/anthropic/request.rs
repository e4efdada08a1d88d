//! Reads a client's Messages request.

use bytes::Bytes;
use serde::Deserialize;

use super::history::ClientMessage;
use super::respond::MessagesClient;
use crate::dialect::Dialect;
use crate::dialect::downstream::Request;
use crate::dialect::downstream::fields::{List, Open, Originals, required, within};
use crate::dialect::downstream::intake::{CacheControl, Intake, cache_mark};
use crate::dialect::downstream::openai::Format;
use crate::dialect::downstream::settings::{ESSENTIAL, Rule, SHAPES_REPLY};
use crate::dialect::downstream::toolbox::predefined_tool;
use crate::json::{self, Json, Text};
use crate::{Effort, Error, Settings, Tool, ToolUse};

const RULES: &[(&str, Rule)] = &[
    ("service_tier", Rule::Idle(r#""auto""#)),
    ("thread", Rule::ProviderState),
    ("mcp_servers", ESSENTIAL),
    ("container", ESSENTIAL),
    ("inference_geo", ESSENTIAL),
    ("compaction", SHAPES_REPLY),
];

#[derive(Deserialize)]
struct Body {
    model: Text,
    messages: List<Open<ClientMessage>>,
    system: Option<Json>,
    tools: Option<List<Open<ClientTool>>>,
    tool_choice: Option<Choice>,
    stream: Option<bool>,
    max_tokens: Option<u32>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    stop_sequences: Option<List<Text>>,
    thinking: Option<Open<Thinking>>,
    output_config: Option<Open<OutputConfig>>,
    output_format: Option<Format>,
    cache_control: Option<CacheControl>,
    metadata: Option<Open<Metadata>>,
}

#[derive(Deserialize)]
struct Choice {
    #[serde(rename = "type")]
    kind: Text,
    name: Option<Text>,
    disable_parallel_tool_use: Option<bool>,
}

#[derive(Deserialize)]
struct Thinking {
    #[serde(rename = "type")]
    kind: Text,
    budget_tokens: Option<u32>,
    display: Option<Text>,
}

#[derive(Default, Deserialize)]
struct OutputConfig {
    effort: Option<Json>,
    format: Option<Format>,
}

#[derive(Deserialize)]
struct Metadata {
    user_id: Option<Text>,
}

#[derive(Deserialize)]
struct ClientTool {
    #[serde(rename = "type")]
    kind: Option<Text>,
    name: Option<Text>,
    description: Option<Text>,
    input_schema: Option<Json>,
    strict: Option<bool>,
    defer_loading: Option<bool>,
    /// Arguments always stream as they are written.
    #[serde(rename = "eager_input_streaming")]
    _eager: Option<serde::de::IgnoredAny>,
    cache_control: Option<CacheControl>,
}

pub(super) fn request(body: Bytes, max_nesting: usize) -> Result<(Request, MessagesClient), Error> {
    let mut declarations = Originals::of_tools(body.clone(), max_nesting);
    let (Open::<Body>(body, rest), original) = json::parse_and_keep(body, max_nesting)?;
    let stop = body.stop_sequences.unwrap_or_default().0;
    let client = MessagesClient::new(body.model.clone(), &stop);
    let mut intake = Intake::new(Dialect::Anthropic, body.model, body.stream);
    intake.extras(rest, RULES)?;
    intake.request.user = body.metadata.and_then(|metadata| intake.known("metadata", metadata).user_id);
    let (max_tokens, temperature, top_p) = (body.max_tokens, body.temperature, body.top_p);
    intake.request.prompt.settings = Settings { max_tokens, temperature, top_p, stop, ..Settings::default() };

    let output = body.output_config.map(|config| intake.known("output_config", config)).unwrap_or_default();
    if let Some(format) = output.format.or(body.output_format) {
        intake.format("output_config.format", format)?;
    }
    let asked = intake.read_effort("output_config", "effort", output.effort);
    let effort = body.thinking.and_then(|thinking| effort(&mut intake, thinking, asked));
    intake.effort(effort.or(asked));

    intake.each("tools", body.tools.unwrap_or_default(), |it, at, read| tool(it, read, || declarations.at(at)))?;
    body.system.map_or(Ok(()), |system| intake.claude_system(&system))?;
    intake.items("messages", body.messages, |intake, _, message| intake.claude_message(message))?;
    intake.mark_end(body.cache_control);
    if let Some(choice) = body.tool_choice {
        choose(&mut intake, choice).map_err(|error| within("tool_choice", error))?;
    }
    Ok((intake.finish(original), client))
}

fn effort(intake: &mut Intake, thinking: Open<Thinking>, asked: Option<Effort>) -> Option<Effort> {
    let Thinking { kind, budget_tokens, display } = intake.known("thinking", thinking);
    intake.request.prompt.extras.shows_thinking = display.map(|display| display != "omitted");
    let budgeted = budget_tokens.map(|tokens| intake.budget(tokens));
    match &*kind.decode() {
        "disabled" | "between_tools" => return Some(Effort::None),
        "enabled" | "adaptive" => return Some(asked.or(budgeted).unwrap_or(Effort::High)),
        _ => intake.unknown_kind("thinking.type", &kind),
    }
    None
}

fn tool(
    intake: &mut Intake,
    Open(tool, rest): Open<ClientTool>,
    declaration: impl FnOnce() -> Result<Json, Error>,
) -> Result<(), Error> {
    let ClientTool { kind, name, description, input_schema, strict, cache_control, defer_loading, .. } = tool;
    let tool = match kind.filter(|kind| *kind != "custom").map(|kind| (predefined_tool(kind.escaped()), kind)) {
        Some((Some(predefined), _)) => Tool { name: name.unwrap_or(predefined.name), ..predefined },
        Some((None, kind)) => {
            intake.hosted_tool(kind, declaration()?);
            return Ok(());
        }
        None => {
            let (name, strict) = (required("name", name)?, strict == Some(true));
            Tool { name, description, parameters: input_schema, strict, ..Tool::default() }
        }
    };
    intake.ignore("tools[]", rest);
    intake.declare(Tool { cache: cache_mark(cache_control), ..tool }, defer_loading == Some(true));
    Ok(())
}

fn choose(intake: &mut Intake, choice: Choice) -> Result<(), Error> {
    let settings = &mut intake.request.prompt.settings;
    settings.parallel_tool_calls = choice.disable_parallel_tool_use.map(|disabled| !disabled);
    match &*choice.kind.decode() {
        "auto" => settings.tool_use = ToolUse::Auto,
        "none" => settings.tool_use = ToolUse::None,
        "any" => settings.tool_use = ToolUse::Any,
        "tool" => intake.force(required("name", choice.name)?),
        _ => intake.unknown_kind("tool_choice.type", &choice.kind),
    }
    Ok(())
}
