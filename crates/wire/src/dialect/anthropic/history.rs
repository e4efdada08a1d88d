//! Reads the `system` and `messages` of a client's Messages request.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::dialect::downstream::fields::{List, Open, read, required};
use crate::dialect::downstream::files;
use crate::dialect::downstream::intake::{CacheControl, Intake, Role, Said, cache_mark};
use crate::dialect::downstream::token::unissued;
use crate::dialect::state::BlockState;
use crate::json::{Json, Members, Text};
use crate::{Document, Error, Instruction, Part, Processing, ResultStatus, Source, Tool};

const BILLING_LINE: &str = "x-anthropic-billing-header:";

#[derive(Deserialize)]
pub(super) struct ClientMessage {
    role: Role,
    content: Option<Json>,
}

#[derive(Deserialize)]
struct ClientBlock {
    #[serde(rename = "type")]
    kind: Text,
    text: Option<Text>,
    thinking: Option<Text>,
    tool_name: Option<Text>,
    tool: Option<Json>,
    signature: Option<Json>,
    data: Option<Json>,
    toolgate_state: Option<Json>,
    citations: Option<Json>,
    id: Option<Text>,
    tool_use_id: Option<Text>,
    name: Option<Text>,
    title: Option<Text>,
    input: Option<Json>,
    source: Option<Json>,
    content: Option<Json>,
    is_error: Option<bool>,
    status: Option<Text>,
    cache_control: Option<CacheControl>,
    /// What the SDK or the provider noted on a block of a reply.
    #[serde(rename = "caller")]
    _caller: Option<IgnoredAny>,
    #[serde(rename = "parsed_output")]
    _parsed: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct FileSource {
    #[serde(rename = "type")]
    kind: Text,
    media_type: Option<String>,
    #[serde(alias = "url")]
    data: Option<Text>,
    content: Option<Json>,
}

type Blocks = List<Open<ClientBlock>>;

impl Intake {
    pub(super) fn claude_system(&mut self, system: &Json) -> Result<(), Error> {
        if let Some(text) = system.as_text() {
            self.request.prompt.system.push(text.into());
            return Ok(());
        }
        self.each("system", read::<Blocks>("system", system)?, |this, at, block| {
            let ClientBlock { kind, text, cache_control, .. } = this.known("system[]", block);
            if kind != "text" {
                this.unknown_kind("type", &kind);
                return Ok(());
            }
            let text = required("text", text)?;
            match at == 0 && text.escaped().starts_with(BILLING_LINE) && !text.escaped().contains(r"\n") {
                true => this.notes.has_billing_line = true,
                false => this.request.prompt.system.push(Instruction { text, cache: cache_mark(cache_control) }),
            }
            Ok(())
        })
    }

    pub(super) fn claude_message(&mut self, message: Open<ClientMessage>) -> Result<(), Error> {
        let ClientMessage { role, content } = self.known("messages[]", message);
        // A system turn may only change a setting.
        if content.is_none() && role == Role::System {
            return Ok(());
        }
        let content = required("content", content)?;
        if let Some(text) = content.as_text() {
            return self.say(role, Said::Text(text));
        }
        // Only a block that the gateway does not know is needed as it was written.
        let mut wholes = Vec::<Json>::new();
        self.each("content", read::<Blocks>("content", &content)?, |this, at, Open(mut block, rest)| {
            let mark = cache_mark(block.cache_control.take());
            match (role, block.kind.escaped()) {
                (Role::Assistant, "text" | "thinking" | "redacted_thinking" | "tool_use") => this.model_block(block)?,
                (Role::Assistant, kind) => {
                    if kind == "compaction" {
                        this.bind_to_dialect(&block.kind);
                    }
                    if wholes.is_empty() {
                        wholes = read("", &content)?;
                    }
                    return this.stateful(Part::Opaque, unissued("block", wholes[at].clone()));
                }
                (Role::User, "tool_result") => this.claude_result(block)?,
                (_, "tool_addition" | "tool_removal") => this.change_tools(block)?,
                _ => this.claude_part(block)?.map_or(Ok(()), |said| this.say(role, said))?,
            }
            this.ignore("messages[].content[]", rest);
            this.mark(mark);
            Ok(())
        })
    }

    fn model_block(&mut self, block: ClientBlock) -> Result<(), Error> {
        let signature = block.signature.or(block.data).or(block.toolgate_state);
        let signature = signature.and_then(|signature| signature.as_text()).filter(|it| !it.is_empty());
        let (text, token) = (block.text.or(block.thinking).unwrap_or_default(), self.token(signature.as_ref()));
        let (part, state) = match (block.kind.escaped(), token) {
            ("tool_use", token) => {
                self.carry(token);
                let arguments = block.input.map(|input| input.stringify()).unwrap_or_default();
                return self.call(required("id", block.id)?, required("name", block.name)?, arguments, None);
            }
            ("text", _) => {
                let citations = block.citations.filter(|citations| citations.as_str() != "[]");
                (Part::Content(text), citations.map(|list| Json::object(|state| _ = state.field("citations", list))))
            }
            (_, Some(token)) => return self.thought(token, text),
            ("thinking", None) => (Part::Reasoning(text), signature.as_ref().map(BlockState::signed)),
            (_, None) => {
                (Part::Reasoning(text), signature.map(|data| Json::object(|it| _ = it.field("redacted", data))))
            }
        };
        self.stateful(part, state.and_then(|state| unissued("block", state)))
    }

    fn claude_result(&mut self, block: ClientBlock) -> Result<(), Error> {
        let status = match block.status.as_ref().map(Text::escaped) {
            Some("running") => ResultStatus::Running,
            Some("failed") => ResultStatus::Failed,
            _ if block.is_error == Some(true) => ResultStatus::Failed,
            _ => ResultStatus::Completed,
        };
        let mut parts = Vec::new();
        match block.content.map(|content| (content.as_text(), content)) {
            Some((Some(text), _)) => parts.push(Said::Text(text)),
            Some((None, list)) => self.each("content", read::<Blocks>("content", &list)?, |this, _, block| {
                let block = this.known("messages[].content[]", block);
                this.claude_part(block).map(|part| parts.extend(part))
            })?,
            None => {}
        }
        self.result(required("tool_use_id", block.tool_use_id)?, status, parts)
    }

    /// From here on the model has a tool, or no longer has it.
    fn change_tools(&mut self, block: ClientBlock) -> Result<(), Error> {
        let tool = Members::of(&required("tool", block.tool)?);
        let text = |path| tool.get(path).and_then(|value| value.as_text());
        match (text("name").filter(|_| tool.is("type", "tool_reference")), text("definition.name")) {
            (Some(name), _) if block.kind == "tool_addition" => self.load_tool(&name),
            (Some(name), _) => self.unload_tool(name),
            (None, Some(name)) if tool.get("definition.input_schema").is_some() => {
                let (description, parameters) = (text("definition.description"), tool.get("definition.input_schema"));
                self.redeclare(Tool { name, description, parameters, ..Tool::default() });
            }
            _ => self.ignored("messages[].content[]", "tool"),
        }
        Ok(())
    }

    /// `None` for a block that only a model of this dialect can take.
    fn claude_part(&mut self, block: ClientBlock) -> Result<Option<Said>, Error> {
        if block.citations.is_some_and(|citations| citations.as_str().contains("true")) {
            self.ignored("messages[].content[]", "citations");
        }
        match block.kind.escaped() {
            "text" => return Ok(Some(Said::Text(required("text", block.text)?))),
            "tool_reference" => {
                let name = required("tool_name", block.tool_name)?;
                self.load_tool(&name);
                return Ok(Some(Said::Text(format!("The tool `{name}` can now be called.").into())));
            }
            "search_result" => {
                let origin = block.source.and_then(|source| source.as_text());
                let name = Text::join(block.title.iter().chain(&origin), ", ");
                return Ok(Some(text_file(Some(name), plain_text(&required("content", block.content)?)?)));
            }
            "image" | "document" => {
                let FileSource { kind, media_type, data, content } =
                    read("source", &required("source", block.source)?)?;
                match kind.escaped() {
                    "base64" => {
                        let source = Source::Base64(required("source.data", data)?);
                        return Ok(Some(Said::File(files::document(block.title, media_type, source))));
                    }
                    "text" => return Ok(Some(text_file(block.title, Source::Text(required("source.data", data)?)))),
                    "url" => {
                        self.notes.has_document_url |= block.kind == "document";
                        return Ok(Some(Said::File(files::from_url(block.title, &required("source.url", data)?))));
                    }
                    "content" => match plain_text(&required("source.content", content)?) {
                        Ok(source) => return Ok(Some(text_file(block.title, source))),
                        Err(_) => {
                            self.untranslatable("source.content", "only a document of text blocks can be translated")
                        }
                    },
                    "file" => self.stored_file("source.file_id"),
                    _ => self.unknown_kind("source.type", &kind),
                }
            }
            "container_upload" => self.stored_file("file_id"),
            _ => self.unknown_kind("type", &block.kind),
        }
        Ok(None)
    }
}

/// This dialect takes a text as a document, so it needs no processing.
fn text_file(name: Option<Text>, source: Source) -> Said {
    Said::File(Document { processing: Processing::None, ..files::document(name, None, source) })
}

/// A document that is written out as text blocks.
fn plain_text(content: &Json) -> Result<Source, Error> {
    #[derive(Deserialize)]
    struct TextBlock {
        text: Text,
    }
    let joined =
        || read("content", content).map(|List::<TextBlock>(it)| Text::join(it.iter().map(|it| &it.text), "\n"));
    content.as_text().map_or_else(joined, Ok).map(Source::Text)
}
