//! What OpenAI's two dialects spell alike.

use serde::Deserialize;

use super::fields::{Open, read, required, within};
use super::intake::Intake;
use crate::json::writer::{Object, Serde};
use crate::json::{Json, Text};
use crate::spelling::{Spelling, ToolKind};
use crate::{CacheMark, Error, Reason, Tool, ToolUse, Usage};

#[derive(Deserialize)]
pub(crate) struct Function {
    name: Text,
    description: Option<Text>,
    parameters: Option<Json>,
    strict: Option<bool>,
    #[serde(rename = "type")]
    _kind: Option<Text>,
}

/// Chat Completions nests the details under the name of the type; Responses does not.
#[derive(Deserialize)]
pub(crate) struct Format {
    #[serde(rename = "type")]
    kind: Option<Text>,
    json_schema: Option<Box<Format>>,
    schema: Option<Json>,
    description: Option<Text>,
}

#[derive(Deserialize)]
struct Choice {
    #[serde(rename = "type")]
    kind: Option<Text>,
    #[serde(alias = "allowed_tools", alias = "custom")]
    function: Option<Box<Choice>>,
    name: Option<Text>,
    namespace: Option<Text>,
    mode: Option<Text>,
    #[serde(default)]
    tools: Vec<Choice>,
}

impl Choice {
    fn target(self) -> Option<Text> {
        let name = self.function.and_then(|inner| inner.name).or(self.name);
        let name = name.or(self.kind.filter(|kind| *kind != "function"))?;
        Some(Spelling { kind: ToolKind::Function, name, namespace: self.namespace }.function_name())
    }
}

impl Intake {
    pub(crate) fn function(&mut self, function: Open<Function>, cache: Option<CacheMark>) {
        let Function { name, description, parameters, strict, .. } = self.known("tools[]", function);
        self.declare(
            Tool { name, description, parameters, strict: strict == Some(true), cache, found_by: None },
            false,
        );
    }

    pub(crate) fn format(&mut self, field: &str, format: Format) -> Result<(), Error> {
        self.read_format(field, format).map_err(|error| within(field, error))
    }

    fn read_format(&mut self, field: &str, format: Format) -> Result<(), Error> {
        let kind = required("type", format.kind)?;
        let (schema, description) =
            format.json_schema.map_or((format.schema, format.description), |inner| (inner.schema, inner.description));
        self.request.prompt.response_schema = match &*kind.decode() {
            "text" => None,
            "json_object" => schema.or_else(|| Some(Json::object(|any| _ = any.field("type", "object")))),
            "json_schema" => Some(described(required("schema", schema)?, description)),
            _ => {
                self.unknown_kind(&format!("{field}.type"), &kind);
                None
            }
        };
        Ok(())
    }

    /// Call this once the tools are known.
    pub(crate) fn tool_choice(&mut self, choice: &Json) -> Result<(), Error> {
        if let Some(mode) = choice.as_text() {
            self.mode(&mode);
            return Ok(());
        }
        let mut choice: Choice = read("", choice)?;
        if choice.kind.as_ref().is_none_or(|kind| *kind != "allowed_tools") {
            self.force(required("name", choice.target())?);
            return Ok(());
        }
        let Choice { mode, tools, .. } = choice.function.take().map_or(choice, |inner| *inner);
        self.allow_only(tools.into_iter().filter_map(Choice::target).collect());
        self.mode(&required("mode", mode)?);
        Ok(())
    }

    fn mode(&mut self, mode: &Text) {
        self.request.prompt.settings.tool_use = match &*mode.decode() {
            "auto" => ToolUse::Auto,
            "none" => ToolUse::None,
            "required" | "any" => ToolUse::Any,
            _ => return self.unknown_kind("tool_choice", mode),
        };
    }
}

/// A model reads the description of a format, which other dialects keep inside the schema.
fn described(schema: Json, description: Option<Text>) -> Json {
    #[derive(Deserialize)]
    struct Root {
        description: Option<Json>,
    }
    let lacks_one = || schema.is_object() && schema.parse().is_ok_and(|root: Root| root.description.is_none());
    match description.filter(|description| !description.is_blank() && lacks_one()) {
        Some(description) => Json::object(|root| _ = root.field("description", description).spread(&schema)),
        None => schema,
    }
}

pub(crate) fn check_detail(intake: &mut Intake, detail: Option<Text>) {
    if detail.is_some_and(|detail| detail != "auto") {
        intake.ignored("content[]", "detail");
    }
}

/// The dialects differ only in their `names`: for input, its details, output, and its details.
pub(crate) fn usage<'a, 'b>(body: &'a mut Object<'b>, names: [&'static str; 4], usage: &Usage) -> &'a mut Object<'b> {
    let [input, of_input, output, of_output] = names;
    body.object("usage", |counts| {
        counts
            .field(input, usage.input_tokens)
            .field(output, usage.output_tokens)
            .field("total_tokens", usage.input_tokens.saturating_add(usage.output_tokens))
            .object(of_input, |details| {
                details.field("cached_tokens", usage.cache_read_tokens);
                details.field("cache_write_tokens", usage.cache_write_tokens);
            })
            .object(of_output, |details| _ = details.field("reasoning_tokens", usage.reasoning_tokens));
    })
}

/// The field that an error's message opens with.
pub(crate) fn param(error: &Error) -> Option<&str> {
    let named = error.message.strip_prefix('`').filter(|_| error.reason == Reason::InvalidRequest);
    Some(named?.split_once("`:")?.0)
}

pub(crate) fn error_fields(body: &mut Object<'_>, error: &Error, report: Option<&Json>) {
    let kind = match error.code {
        401 => "authentication_error",
        402 => "insufficient_quota",
        403 => "permission_error",
        429 => "rate_limit_error",
        500.. => "server_error",
        _ => "invalid_request_error",
    };
    body.object("error", |details| {
        details.field("message", &error.message).field("type", kind);
        details.field("param", param(error)).field("code", Serde(error.reason));
    })
    .optional("toolgate", report);
}
