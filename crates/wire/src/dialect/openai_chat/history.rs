//! Reads the `messages` of a client's Chat Completions request.

use serde::Deserialize;

use super::shapes::{ContentPart, ReasoningField, WireCall};
use crate::dialect::downstream::fields::{List, Open, read, required};
use crate::dialect::downstream::intake::{CacheControl, Intake, Role, Said, cache_mark};
use crate::dialect::downstream::token::unissued;
use crate::dialect::downstream::{files, openai};
use crate::json::writer::Serde;
use crate::json::{Json, Text, TextOr};
use crate::spelling::{ToolKind, wrap_input};
use crate::{CacheMark, Error, Part, ResultStatus};

#[derive(Deserialize)]
pub(super) struct ClientMessage {
    role: Role,
    content: Option<Json>,
    name: Option<Text>,
    tool_call_id: Option<Text>,
    tool_calls: Option<List<WireCall>>,
    refusal: Option<Text>,
    reasoning_content: Option<Text>,
    reasoning: Option<Text>,
    reasoning_details: Option<List<Json>>,
    cache_control: Option<CacheControl>,
    /// The SDK's own reading of `content`, which it sends back with it.
    #[serde(rename = "parsed")]
    _parsed: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct ClientPart {
    #[serde(rename = "type")]
    kind: Text,
    text: Option<Text>,
    refusal: Option<Text>,
    thinking: Option<TextOr<Vec<ContentPart>>>,
    signature: Option<Text>,
    file: Option<Json>,
    image_url: Option<Json>,
    video_url: Option<Json>,
    document_url: Option<Json>,
    input_audio: Option<Json>,
    document_name: Option<Text>,
    cache_control: Option<CacheControl>,
}

#[derive(Default, Deserialize)]
struct Attachment {
    url: Option<Text>,
    detail: Option<Text>,
    #[serde(alias = "file_data")]
    data: Option<Text>,
    format: Option<Text>,
    filename: Option<Text>,
    file_id: Option<Text>,
}

#[derive(Deserialize)]
struct Detail {
    text: Option<Text>,
    #[serde(alias = "data")]
    signature: Option<Text>,
}

impl Intake {
    pub(super) fn chat_message(&mut self, Open(mut message, rest): Open<ClientMessage>) -> Result<(), Error> {
        if let Some((name, _)) = rest.iter().find(|(name, _)| name == "audio" || name == "function_call") {
            self.untranslatable(name, "only a model of this dialect can take it");
        }
        self.ignore("messages[]", rest);
        let role = message.role;
        if message.name.is_some() && role != Role::Tool {
            self.ignored("messages[]", "name");
        }
        if role == Role::Assistant {
            self.thoughts(&mut message)?;
        }

        let (mut returned, mut result_mark) = (Vec::new(), None);
        let mut take = |intake: &mut Self, said, mark: Option<CacheMark>| {
            if role != Role::Tool {
                return intake.say(role, said).map(|()| intake.mark(mark));
            }
            returned.push(said);
            result_mark = mark.or(result_mark);
            Ok(())
        };
        match message.content.or(message.refusal.map(Json::from)) {
            Some(content) => match content.as_text() {
                Some(text) => take(self, Said::Text(text), None)?,
                None => {
                    self.each("content", read::<List<Open<ClientPart>>>("content", &content)?, |this, _, mut part| {
                        let mark = cache_mark(part.0.cache_control.take());
                        this.chat_part(part, role)?.map_or(Ok(()), |said| take(this, said, mark))
                    })?
                }
            },
            None if role == Role::User => return required("content", None),
            None => {}
        }

        if role == Role::Tool {
            self.result(required("tool_call_id", message.tool_call_id)?, ResultStatus::Completed, returned)?;
        }
        self.each("tool_calls", message.tool_calls.unwrap_or_default(), |this, _, call| this.chat_call(call))?;
        self.mark(cache_mark(message.cache_control).or(result_mark));
        Ok(())
    }

    fn chat_part(&mut self, part: Open<ClientPart>, role: Role) -> Result<Option<Said>, Error> {
        let part = self.known("messages[].content[]", part);
        let kind = part.kind.decode();
        match &*kind {
            "text" | "refusal" => return Ok(Some(Said::Text(required("text", part.text.or(part.refusal))?))),
            "thinking" if role == Role::Assistant => {
                let text = part.thinking.map(ContentPart::thought).unwrap_or_default();
                return self.plain_thought(ReasoningField::Thinking, text, part.signature).map(|()| None);
            }
            "image_url" | "video_url" | "document_url" | "input_audio" | "file" => {}
            _ => {
                self.unknown_kind("type", &part.kind);
                return Ok(None);
            }
        }
        let file = required(
            &kind,
            part.image_url.or(part.file).or(part.input_audio).or(part.video_url).or(part.document_url),
        )?;
        let file = match file.as_text() {
            Some(data) if kind == "input_audio" => Attachment { data: Some(data), ..Attachment::default() },
            Some(url) => Attachment { url: Some(url), ..Attachment::default() },
            None => read(&kind, &file)?,
        };
        openai::check_detail(self, file.detail);
        let is_inline = file.url.as_ref().or(file.data.as_ref()).is_none_or(|it| !it.escaped().starts_with("http"));
        self.notes.has_document_url |= kind != "image_url" && !is_inline;
        Ok(Some(Said::File(match (file.url, file.data) {
            (Some(url), _) => files::from_url(part.document_name, &url),
            (None, Some(data)) if kind == "input_audio" => files::from_audio(file.format, data),
            // OpenRouter takes an address here too.
            (None, Some(url)) if url.escaped().starts_with("https:") => files::from_url(file.filename, &url),
            (None, Some(data)) => files::from_data(file.filename, data),
            (None, None) if file.file_id.is_some() => {
                self.stored_file("file.file_id");
                return Ok(None);
            }
            (None, None) => return Err(Error::invalid(kind, "it holds neither a URL nor data")),
        })))
    }

    fn chat_call(&mut self, call: WireCall) -> Result<(), Error> {
        let is_custom = call.custom.is_some() && call.function.is_none();
        let function = required("function", call.function.or(call.custom))?;
        let mut name = required("function.name", function.name)?;
        let mut arguments = function.arguments.map(TextOr::into_text).unwrap_or_default();
        if is_custom {
            (name, arguments) = (self.spell(ToolKind::Custom, name, None), wrap_input(&arguments));
        }
        let state = call
            .extra_content
            .and_then(|extra| unissued("extra_content", Json::object(|state| _ = state.field("extra_content", extra))));
        self.call(required("id", call.id)?, name, arguments, state)
    }

    /// `reasoning_details` hold all that the plain fields do, so those count only without them.
    fn thoughts(&mut self, message: &mut ClientMessage) -> Result<(), Error> {
        let details = message.reasoning_details.take().unwrap_or_default();
        if details.0.is_empty() {
            let plain = message.reasoning_content.take().map(|text| (ReasoningField::ReasoningContent, text));
            let plain = plain.or(message.reasoning.take().map(|text| (ReasoningField::Reasoning, text)));
            return plain.map_or(Ok(()), |(field, text)| self.plain_thought(field, text, None));
        }
        let mut foreign = Vec::new();
        self.each("reasoning_details", details, |this, _, whole| {
            let Detail { text, signature } = read("", &whole)?;
            match this.token(signature.as_ref()) {
                Some(token) => this.thought(token, text.unwrap_or_default())?,
                None => foreign.push(whole),
            }
            Ok(())
        })?;
        if foreign.is_empty() {
            return Ok(());
        }
        let state = Json::object(|state| _ = state.field("reasoning_details", foreign.as_slice()));
        self.stateful(Part::Reasoning(Text::EMPTY), unissued("reasoning_details", state))
    }

    fn plain_thought(&mut self, field: ReasoningField, text: Text, signature: Option<Text>) -> Result<(), Error> {
        if text.is_empty() {
            return Ok(());
        }
        let name = ["reasoning_content", "reasoning", "thinking"][field as usize];
        let state = Json::object(|state| _ = state.field("field", Serde(field)).optional("signature", signature));
        self.stateful(Part::Reasoning(text), unissued(name, state))
    }
}
