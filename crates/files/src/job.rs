//! What can be asked of a file, and what comes back.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::note::Tally;
use crate::office::{Package, docx, pptx};
use crate::{Error, FileType, Format, Note, Processor, html, pdf, picture, sheet, text};

/// With the file's bytes, a job fixes the output, so the two make a cache key.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Job {
    pub file: FileType,
    pub task: Task,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Task {
    /// Runs a processor that makes text. Gives [`Output::Text`].
    Extract(Processor),
    /// Runs `image-fit`. Gives [`Output::Images`], with one image.
    FitImage(ImageLimits),
    /// Draws pages of a PDF, counted from 1, for a vision model. Gives [`Output::Images`], in the same order.
    RenderPages { pages: Vec<u32>, limits: ImageLimits },
    /// Checks that the file opens, and measures it. Gives [`Output::Facts`].
    Inspect,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ImageLimits {
    pub media_types: Vec<String>,
    /// Of the image itself, before base64.
    pub max_bytes: usize,
    pub max_side: u32,
    pub max_pixels: u64,
}

impl Default for ImageLimits {
    /// Modest limits, for when the model's own are unknown.
    fn default() -> Self {
        let media_types = vec!["image/png".to_owned(), "image/jpeg".to_owned()];
        Self { media_types, max_bytes: 3_750_000, max_side: 2000, max_pixels: 4_000_000 }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Output {
    Text(Extracted),
    Images(Vec<Image>),
    Facts(Facts),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extracted {
    /// Never blank.
    pub text: String,
    pub notes: Vec<Note>,
    pub unread_pages: Vec<UnreadPage>,
}

/// A page of a PDF that shows something which could not be read as text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnreadPage {
    pub number: u32,
    /// The bytes of the text that say so, for a vision model's reading to replace.
    pub placeholder: Range<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub width: u32,
    pub height: u32,
    /// False when these are the very bytes that came in.
    pub changed: bool,
    pub notes: Vec<Note>,
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    pub pages: Option<u32>,
    /// Width and height, as stored.
    pub dimensions: Option<(u32, u32)>,
    /// A PDF that is encrypted yet opens without a password. Providers may refuse it; `pdf-text` reads it.
    pub encrypted: bool,
    /// An image with several frames or pages.
    pub animated: bool,
    /// An image that is upright only once its EXIF orientation is applied.
    pub rotated: bool,
}

/// Runs a job in this process, with no cap on time or memory. Parsers may panic on damaged input.
pub fn run(job: &Job, bytes: &[u8]) -> Result<Output, Error> {
    let Job { file, task } = job;
    match task {
        Task::Extract(processor) => extract(*processor, file, bytes).map(Output::Text),
        Task::FitImage(limits) if file.format.is_image() => Ok(Output::Images(vec![picture::fit(bytes, limits)?])),
        Task::FitImage(_) => Err(wrong_processor(Processor::ImageFit, file)),
        Task::RenderPages { pages, limits } if file.format == Format::Pdf => {
            pdf::render(bytes, pages, limits).map(Output::Images)
        }
        Task::RenderPages { .. } => Err(wrong_processor(Processor::Vision, file)),
        Task::Inspect => inspect(file, bytes).map(Output::Facts),
    }
}

fn wrong_processor(processor: Processor, file: &FileType) -> Error {
    Error::WrongProcessor { processor, media_type: file.media_type.clone() }
}

fn extract(processor: Processor, file: &FileType, bytes: &[u8]) -> Result<Extracted, Error> {
    let mut notes = Tally::default();
    let mut unread_pages = Vec::new();
    // Text formats have no signature, so a caller who names a processor knows better than the file's label.
    let any_text = file.format.is_text();
    let decoded = || text::decode(bytes, file);
    let text = match (processor, file.format) {
        (Processor::Text, _) if any_text => decoded()?,
        (Processor::HtmlMarkdown, _) if any_text => html::convert(&decoded()?, &mut notes)?,
        (Processor::SpreadsheetMarkdown, Format::Html) => html::convert(&decoded()?, &mut notes)?,
        (Processor::SpreadsheetMarkdown, format) if any_text => sheet::delimited::convert(&decoded()?, format)?,
        (Processor::SpreadsheetMarkdown, Format::Xlsx) => sheet::xlsx::convert(bytes, &mut notes)?,
        (Processor::SpreadsheetMarkdown, Format::Xls) => sheet::xls::convert(bytes, &mut notes)?,
        (Processor::SpreadsheetMarkdown, Format::Ods) => sheet::ods::convert(bytes, &mut notes)?,
        (Processor::DocxMarkdown, Format::Docx) => docx::convert(bytes, &mut notes)?,
        (Processor::PptxMarkdown, Format::Pptx) => pptx::convert(bytes, &mut notes)?,
        (Processor::PdfText, Format::Pdf) => pdf::convert(bytes, &mut notes, &mut unread_pages)?,
        _ => return Err(wrong_processor(processor, file)),
    };
    if text.trim().is_empty() {
        return Err(Error::NoText);
    }
    Ok(Extracted { text, notes: notes.0, unread_pages })
}

fn inspect(file: &FileType, bytes: &[u8]) -> Result<Facts, Error> {
    match file.format {
        Format::Pdf => return pdf::inspect(bytes),
        format if format.is_image() => return picture::inspect(bytes),
        format if format.is_text() => drop(text::decode(bytes, file)?),
        Format::Docx | Format::Pptx | Format::Xlsx | Format::Ods => drop(Package::open(bytes)?),
        Format::Xls => drop(sheet::xls::open(bytes)?),
        _ => {}
    }
    Ok(Facts::default())
}
