//! Reads the `input` of a client's Responses request.

use std::fmt;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::items::ContentPart;
use super::tools::Scope;
use crate::dialect::downstream::fields::{List, Open, Originals, read, required};
use crate::dialect::downstream::intake::{Intake, Role, Said};
use crate::dialect::downstream::marker::{Need, reference, run_of_response};
use crate::dialect::downstream::token::{Token, unissued};
use crate::dialect::downstream::{files, openai};
use crate::json::{Json, Text, TextOr};
use crate::spelling::{ToolKind, wrap_input};
use crate::{Error, Message, Part, ResultStatus, State};

const SUMMARY_REQUEST: &str = "Your context is about to be replaced by a summary, which you write now. Say what the user \
    wants, what has been decided and done, and what remains, with every name, path and value that the work needs. \
    Answer with the summary alone.";

/// Not a [`TextOr`], which would go over a long transcript once more.
pub(super) enum Input {
    Text(Text),
    Items(List<Open<ClientItem>>),
}

impl<'de> Deserialize<'de> for Input {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Self::Text(Text::EMPTY))
    }
}

impl<'de> Visitor<'de> for Input {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or an array")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        List::deserialize(SeqAccessDeserializer::new(items)).map(Self::Items)
    }
}

#[derive(Deserialize)]
pub(super) struct ClientItem {
    #[serde(rename = "type")]
    kind: Option<Text>,
    id: Option<Text>,
    role: Option<Role>,
    content: Option<Json>,
    output: Option<Json>,
    summary: Option<Json>,
    encrypted_content: Option<Text>,
    toolgate_state: Option<Text>,
    phase: Option<Text>,
    call_id: Option<Text>,
    name: Option<Text>,
    namespace: Option<Text>,
    arguments: Option<TextOr<Json>>,
    #[serde(alias = "operation", alias = "action")]
    input: Option<Json>,
    execution: Option<Text>,
    tools: Option<Json>,
    status: Option<Json>,
    #[serde(rename = "async")]
    is_async: Option<bool>,
    #[serde(rename = "parsed_arguments")]
    _parsed: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct ClientPart {
    #[serde(rename = "type")]
    kind: Text,
    text: Option<Text>,
    refusal: Option<Text>,
    annotations: Option<Vec<Json>>,
    image_url: Option<Text>,
    file_url: Option<Text>,
    file_data: Option<Text>,
    file_id: Option<Text>,
    filename: Option<Text>,
    detail: Option<Text>,
    input_audio: Option<Audio>,
    #[serde(rename = "parsed")]
    _parsed: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Audio {
    data: Text,
    format: Option<Text>,
}

impl Intake {
    pub(super) fn input(&mut self, input: Input, mut originals: Originals) -> Result<(), Error> {
        match input {
            Input::Text(text) => {
                self.items("input", List(vec![text]), |it, _, text| it.say(Role::User, Said::Text(text)))
            }
            Input::Items(items) => self.items("input", items, |this, at, item| this.item(item, || originals.at(at))),
        }
    }

    fn item(
        &mut self,
        Open(item, rest): Open<ClientItem>,
        whole: impl FnOnce() -> Result<Json, Error>,
    ) -> Result<(), Error> {
        let token = self.token(item.encrypted_content.as_ref().or(item.toolgate_state.as_ref()));
        if item.id.as_ref().is_some_and(|id| run_of_response(id.escaped()).is_some()) {
            self.note_gateway_item();
        }
        let implied = if item.role.is_none() && item.id.is_some() { "item_reference" } else { "message" };
        let kind = item.kind.clone();
        let kind = kind.as_ref().map_or(implied, Text::escaped);
        let is_clients = |kind: &ToolKind| self.is_run_by_client(*kind, &item);
        match (kind, ToolKind::of_call(kind).filter(is_clients), ToolKind::of_output(kind).filter(is_clients)) {
            ("message", ..) => self.message(item, token)?,
            (_, Some(kind), _) => {
                self.carry(token);
                self.response_call(kind, item)?;
            }
            (.., Some(kind)) => self.response_output(kind, item)?,
            ("reasoning", ..) => return self.reasoning(item, token, whole),
            ("item_reference", ..) => return self.refer(&required("id", item.id)?, whole),
            ("additional_tools", ..) => _ = self.found_tools(item.tools)?,
            ("compaction_trigger", ..) => {
                self.request.compacts = true;
                self.push(Message::user(SUMMARY_REQUEST))?;
            }
            ("compaction", ..) if let Some(summary) = token.and_then(|token| token.text) => {
                self.push(Message::user(Text::join(
                    [&"[A summary of the conversation so far]".into(), &summary],
                    "\n",
                )))?;
            }
            (kind, ..) => {
                // What a provider's own tool did can be left out, with a warning. What the client gives the model cannot.
                match kind {
                    "tool_search_output" => _ = self.found_tools(item.tools)?,
                    "mcp_list_tools" | "shell_call_output" => {}
                    _ if kind.ends_with("_call") => {}
                    _ => self.bind_to_dialect(&kind.into()),
                }
                return self.stateful(Part::Opaque, unissued("item", whole()?));
            }
        }
        self.ignore("input[]", rest);
        Ok(())
    }

    /// A search or a shell may also be the provider's.
    fn is_run_by_client(&self, kind: ToolKind, item: &ClientItem) -> bool {
        let is_declared = || self.notes.spellings.get(&kind.tool_type().into()).is_some();
        match kind {
            ToolKind::Search => item.execution.as_ref().map_or_else(is_declared, |by| *by == "client"),
            ToolKind::Shell => is_declared(),
            _ => true,
        }
    }

    fn response_call(&mut self, kind: ToolKind, item: ClientItem) -> Result<(), Error> {
        let state = self.item_state(&item, Vec::new()).filter(|_| kind == ToolKind::Function);
        let name = if kind.is_named() { required("name", item.name)? } else { kind.tool_type().into() };
        let name = self.spell(kind, name, item.namespace);
        let arguments = match (item.arguments, item.input) {
            (Some(arguments), _) => arguments.into_text(),
            (None, Some(input)) => input.as_text().map_or_else(|| input.stringify(), |text| wrap_input(&text)),
            (None, None) => Text::EMPTY,
        };
        let id = required("call_id", item.call_id)?;
        self.async_calls.extend((item.is_async == Some(true)).then(|| id.clone()));
        self.call(id, name, arguments, state)
    }

    fn response_output(&mut self, kind: ToolKind, item: ClientItem) -> Result<(), Error> {
        let parts = match (kind, item.output) {
            (ToolKind::Search, _) => {
                let names = self.found_tools(item.tools)?;
                let opening = if names.is_empty() { "No tool was found." } else { "These tools can now be called:" };
                vec![Said::Text(Text::join([&opening.into()].into_iter().chain(&names), "\n"))]
            }
            (ToolKind::Function | ToolKind::Custom, output) => {
                self.parts("output", &required("output", output)?, &mut Vec::new())?
            }
            (_, output) => {
                output.map(|it| Said::Text(it.as_text().unwrap_or_else(|| it.stringify()))).into_iter().collect()
            }
        };
        let has_failed = item.status.and_then(|status| status.as_text()).is_some_and(|status| status == "failed");
        let id = item.call_id.or(item.id.filter(|_| kind == ToolKind::LocalShell));
        self.result(
            required("call_id", id)?,
            if has_failed { ResultStatus::Failed } else { ResultStatus::Completed },
            parts,
        )
    }

    /// Declares the tools of an item, and returns their names.
    fn found_tools(&mut self, tools: Option<Json>) -> Result<Vec<Text>, Error> {
        let tools = tools.map(|tools| read("tools", &tools)).transpose()?;
        self.response_tools(tools.unwrap_or_default(), Scope::of_input())
    }

    fn message(&mut self, item: ClientItem, token: Option<Token>) -> Result<(), Error> {
        let role = required("role", item.role)?;
        let mut annotations = Vec::new();
        let parts = self.parts("content", required("content", item.content.as_ref())?, &mut annotations)?;
        let mut state = None;
        if role == Role::Assistant {
            state = token.map_or_else(|| self.item_state(&item, annotations), |token| token.state);
        }
        parts.into_iter().try_for_each(|said| match (said, state.take()) {
            (Said::Text(text), state @ Some(_)) => self.stateful(Part::Content(text), state),
            (said, _) => self.say(role, said),
        })
    }

    /// What a provider of this dialect wants back with a text or a call. An id matters only after reasoning.
    fn item_state(&self, item: &ClientItem, annotations: Vec<Json>) -> Option<State> {
        let last = self.request.prompt.messages.last();
        let id = item.id.as_ref().filter(|_| last.is_some_and(|last| matches!(last.part, Part::Reasoning(_))));
        let id = id.map(Text::decode);
        // The gateway's own id for an item ends with the provider's, if there is one.
        let id = id
            .as_deref()
            .and_then(|id| if run_of_response(id).is_some() { id.splitn(4, '_').nth(3) } else { Some(id) });
        let annotations = Some(annotations.as_slice()).filter(|list| !list.is_empty());
        if id.is_none() && item.phase.is_none() && annotations.is_none() {
            return None;
        }
        let state = Json::object(|state| {
            state.optional("id", id).optional("phase", item.phase.as_ref());
            state.optional("annotations", annotations);
        });
        unissued("item", state)
    }

    fn reasoning(
        &mut self,
        item: ClientItem,
        token: Option<Token>,
        whole: impl FnOnce() -> Result<Json, Error>,
    ) -> Result<(), Error> {
        let parts = |name, field: &Option<Json>| field.as_ref().map_or(Ok(List::default()), |list| read(name, list));
        let (List::<ContentPart>(content), List(summary)) =
            (parts("content", &item.content)?, parts("summary", &item.summary)?);
        let text = Text::join(content.iter().chain(&summary).filter_map(|part| part.text.as_ref()), "\n\n");
        if let Some(token) = token {
            return self.thought(token, text);
        }
        if let Some(id) = item.id.filter(|id| run_of_response(id.escaped()).is_some()) {
            return self.refer(&id, whole);
        }
        // With only an id and a summary it is in its provider's storage, which a translated request does not use.
        let stands_alone = !content.is_empty() || item.encrypted_content.is_some_and(|sealed| !sealed.is_empty());
        self.stateful(Part::Reasoning(text), if stands_alone { unissued("item", whole()?) } else { None })
    }

    fn refer(&mut self, id: &Text, whole: impl FnOnce() -> Result<Json, Error>) -> Result<(), Error> {
        let Some(run_id) = run_of_response(id.escaped()) else {
            // The id is from a reply that was forwarded. Its provider has the item, and any other model goes without reasoning.
            self.has_remote_history = true;
            if !id.escaped().starts_with("rs_") {
                self.untranslatable("id", "only the provider that stores this item can read it. Send the item itself");
            }
            return self.stateful(Part::Opaque, unissued("item", whole()?));
        };
        self.push(reference(run_id, if id.escaped().starts_with("rs_") { Need::State } else { Need::History }))
    }

    fn parts(&mut self, name: &'static str, content: &Json, annotations: &mut Vec<Json>) -> Result<Vec<Said>, Error> {
        if let Some(text) = content.as_text() {
            return Ok(vec![Said::Text(text)]);
        }
        let mut parts = Vec::new();
        self.each(name, read::<List<Open<ClientPart>>>(name, content)?, |this, _, part| {
            let part = this.known("input[].content[]", part);
            this.notes.has_document_url |= part.file_url.is_some();
            annotations.extend(part.annotations.into_iter().flatten());
            openai::check_detail(this, part.detail);
            parts.push(match (part.kind.escaped(), part.image_url.or(part.file_url), part.file_data) {
                ("input_text" | "output_text" | "text" | "refusal", ..) => {
                    Said::Text(required("text", part.text.or(part.refusal))?)
                }
                ("input_image" | "input_file", Some(url), _) => Said::File(files::from_url(part.filename, &url)),
                ("input_file", None, Some(data)) => Said::File(files::from_data(part.filename, data)),
                ("input_image" | "input_file", ..) if part.file_id.is_some() => {
                    this.stored_file("file_id");
                    return Ok(());
                }
                ("input_image" | "input_file", ..) => {
                    return Err(Error::invalid("", "it holds neither a URL nor data"));
                }
                ("input_audio", ..) => {
                    let Audio { data, format } = required("input_audio", part.input_audio)?;
                    Said::File(files::from_audio(format, data))
                }
                _ => {
                    this.unknown_kind("type", &part.kind);
                    return Ok(());
                }
            });
            Ok(())
        })?;
        Ok(parts)
    }
}
