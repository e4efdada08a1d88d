//! The parts of a fitted turn, and how calls, results and files become them.

use super::FittedTool;
use crate::json::writer::Encode;
use crate::json::{Json, Text, TextBuf};
use crate::schema::Adapted;
use crate::{CacheMark, Call, Document, Failure, ResultStatus, Source, ToolResult, WarningReason, Warnings};

pub(crate) struct Piece {
    pub kind: PieceKind,
    /// State that this very model can read. Reasoning and opaque pieces always have it.
    pub state: Option<Json>,
    pub cache: Option<CacheMark>,
}

pub(crate) enum PieceKind {
    /// Never blank.
    Text(Text),
    /// Only in a user's turn, which then has text too.
    File(File),
    /// Never last in its turn.
    Reasoning(Text),
    Opaque,
    Call(FittedCall),
    /// First in the turn after its call's, in the order of the calls.
    Result(FittedResult),
}

/// A file that the model reads as it is.
pub(crate) struct File {
    pub name: String,
    pub media_type: String,
    pub base64: Text,
}

pub(crate) struct FittedCall {
    pub id: Text,
    pub name: Text,
    /// Always an object.
    pub arguments: Json,
    /// The same, inside a string.
    pub arguments_text: Text,
}

pub(crate) struct FittedResult {
    pub id: Text,
    pub name: Text,
    /// Says so in words if the call failed, since some dialects have no other way. Blank only where that is accepted.
    pub content: Text,
    /// The dialect's own mark of failure is to be set.
    pub failed: bool,
    /// The dialect's own mark of a call that is still running is to be set.
    pub running: bool,
    pub files: Vec<File>,
    /// The tools that are declared here, and not in the request's list.
    pub found: Vec<FittedTool>,
}

impl Piece {
    pub(super) fn text(text: impl Into<Text>) -> Self {
        PieceKind::Text(text.into()).into()
    }

    pub(super) fn size_hint(&self) -> usize {
        let file = |file: &File| file.base64.escaped().len() + file.name.len() + 160;
        let payload = match &self.kind {
            PieceKind::Text(text) | PieceKind::Reasoning(text) => text.escaped().len(),
            PieceKind::File(only) => file(only),
            PieceKind::Opaque => 0,
            PieceKind::Call(call) => call.arguments_text.escaped().len(),
            PieceKind::Result(result) => result.content.escaped().len() + result.files.iter().map(file).sum::<usize>(),
        };
        192 + payload + self.state.as_ref().map_or(0, |state| state.as_str().len())
    }
}

impl From<PieceKind> for Piece {
    fn from(kind: PieceKind) -> Self {
        Self { kind, state: None, cache: None }
    }
}

impl File {
    pub fn is_image(&self) -> bool {
        self.media_type.starts_with("image/")
    }

    /// Its name, for a host that tells a PDF by the extension.
    pub fn typed_name(&self) -> String {
        let untyped = self.media_type == "application/pdf" && !self.name.ends_with(".pdf");
        format!("{}{}", self.name, if untyped { ".pdf" } else { "" })
    }

    pub fn data_url(&self) -> impl Encode {
        DataUrl(self)
    }

    /// A document as a file, or as labelled text. The engine has already fetched and converted it.
    pub(super) fn or_text(document: &Document) -> Result<Self, Text> {
        let name = document.label();
        let mut labelled = TextBuf::default();
        labelled.push_str(&format!("<file name={name:?}>\n"));
        match (&document.source, &document.media_type) {
            (Source::Base64(base64), Some(media_type)) => {
                return Ok(Self { name: name.to_owned(), media_type: media_type.clone(), base64: base64.clone() });
            }
            (Source::Text(text), _) => labelled.push(text),
            _ => labelled.push_str("The content of this file is not available."),
        };
        labelled.push_str("\n</file>");
        Err(labelled.finish())
    }
}

/// Written in place, since a copy would be as large as the file.
struct DataUrl<'a>(&'a File);

impl Encode for DataUrl<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        format!("data:{};base64,", self.0.media_type).encode(out);
        out.pop();
        out.extend_from_slice(self.0.base64.escaped().as_bytes());
        out.push(b'"');
    }
}

impl FittedCall {
    /// Arguments that are not an object still reach the model, inside one.
    pub(super) fn new(call: &Call, id: Text, name: Text, reshaping: Option<&Adapted>, warnings: &mut Warnings) -> Self {
        let arguments = match (Json::inside(&call.arguments).ok(), reshaping) {
            (Some(arguments), None) if arguments.is_object() => {
                return Self { id, name, arguments, arguments_text: call.arguments.clone() };
            }
            (Some(arguments), Some(schema)) => Some(schema.to_provider(&arguments)).filter(Json::is_object),
            _ => call.arguments.is_blank().then_some(Json::EMPTY_OBJECT),
        };
        let arguments = arguments.unwrap_or_else(|| {
            let message =
                format!("The arguments of the call `{}` are not a JSON object, and were sent inside one.", call.id);
            warnings.add(WarningReason::ArgumentsMalformed, message);
            Json::object(|wrapper| _ = wrapper.field("malformed_arguments", &call.arguments))
        });
        Self { id, name, arguments_text: arguments.stringify(), arguments }
    }

    pub(super) fn told(&self) -> Text {
        format!("[Called the tool `{}` (call {}) with: {}]", self.name, self.id, self.arguments.as_str()).into()
    }
}

impl FittedResult {
    /// The result with every file inside it. Its failure and its text files are part of its content.
    pub(super) fn new(result: &ToolResult, id: &Text, name: &Text, async_results: bool) -> Self {
        let mut texts = Vec::new();
        if result.is_running() && !async_results {
            texts.push(
                "The call is still running, and its result will come in a later message. Do not call it again.".into(),
            );
        }
        let unexplained = (result.status == Some(ResultStatus::Failed)).then(Failure::default);
        let failure = result.failure.as_ref().or(unexplained.as_ref());
        if let Some(failure) = failure {
            let code = failure.code.map(|code| format!(" (code {code})")).unwrap_or_default();
            let repeated = result.content == failure.message.as_str();
            texts.push(
                format!("Error: the tool call failed{code}. {}", if repeated { "" } else { &failure.message }).into(),
            );
        }
        let mut files = Vec::new();
        let mut attached = Vec::new();
        for document in &result.documents {
            match File::or_text(document) {
                Ok(file) => files.push(file),
                Err(text) => attached.push(text),
            }
        }
        let content = if texts.is_empty() && attached.is_empty() {
            result.content.clone()
        } else {
            Text::join(texts.iter().chain([&result.content]).chain(&attached).filter(|text| !text.is_blank()), "\n")
        };
        let running = result.is_running() && async_results;
        Self {
            id: id.clone(),
            name: name.clone(),
            content,
            failed: failure.is_some(),
            running,
            files,
            found: Vec::new(),
        }
    }

    pub(super) fn told(&self) -> Text {
        let mut told = TextBuf::default();
        told.push_str(&format!("[The tool `{}` (call {}) returned:]\n", self.name, self.id)).push(&self.content);
        told.finish()
    }
}
