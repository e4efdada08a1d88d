//! The formats that a processor reads, and the names they go by.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Format {
    /// Plain text of any kind: prose, Markdown, JSON, XML, source code.
    Text,
    Csv,
    Tsv,
    Html,
    Pdf,
    Docx,
    Pptx,
    Xlsx,
    Xls,
    Ods,
    Png,
    Jpeg,
    Gif,
    Webp,
    Bmp,
    Tiff,
    /// No processor reads it, though a model may.
    Other,
}

impl Format {
    pub fn is_text(self) -> bool {
        matches!(self, Self::Text | Self::Csv | Self::Tsv | Self::Html)
    }

    pub fn is_image(self) -> bool {
        matches!(self, Self::Png | Self::Jpeg | Self::Gif | Self::Webp | Self::Bmp | Self::Tiff)
    }
}

/// What a file is, as [`crate::identify`] judged it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileType {
    pub format: Format,
    /// The usual spelling: lower case, with no parameters.
    pub media_type: String,
    /// The declared `charset` parameter.
    pub charset: Option<String>,
}

pub(crate) struct Known {
    pub format: Format,
    pub media_type: &'static str,
    pub aliases: &'static [&'static str],
    pub extensions: &'static [&'static str],
}

const fn known(
    format: Format,
    media_type: &'static str,
    aliases: &'static [&'static str],
    extensions: &'static [&'static str],
) -> Known {
    Known { format, media_type, aliases, extensions }
}

/// A format's first entry holds its usual media type.
pub(crate) const KNOWN: &[Known] = &[
    known(Format::Text, "text/plain", &[], &["txt", "text", "log"]),
    known(Format::Text, "text/markdown", &["text/x-markdown"], &["md", "markdown"]),
    known(Format::Text, "application/json", &["text/json"], &["json"]),
    known(Format::Text, "application/xml", &["text/xml"], &["xml"]),
    known(Format::Text, "application/yaml", &["text/yaml", "application/x-yaml"], &["yaml", "yml"]),
    known(Format::Csv, "text/csv", &["application/csv", "text/x-csv", "text/comma-separated-values"], &["csv"]),
    known(Format::Tsv, "text/tab-separated-values", &["text/tsv"], &["tsv", "tab"]),
    known(Format::Html, "text/html", &["application/xhtml+xml"], &["html", "htm", "xhtml"]),
    known(Format::Pdf, "application/pdf", &["application/x-pdf"], &["pdf"]),
    known(Format::Docx, "application/vnd.openxmlformats-officedocument.wordprocessingml.document", &[], &["docx"]),
    known(Format::Pptx, "application/vnd.openxmlformats-officedocument.presentationml.presentation", &[], &["pptx"]),
    known(Format::Xlsx, "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", &[], &["xlsx", "xlsm"]),
    known(Format::Xls, "application/vnd.ms-excel", &[], &["xls"]),
    known(Format::Ods, "application/vnd.oasis.opendocument.spreadsheet", &[], &["ods"]),
    known(Format::Png, "image/png", &["image/x-png"], &["png"]),
    known(Format::Jpeg, "image/jpeg", &["image/jpg", "image/pjpeg"], &["jpg", "jpeg"]),
    known(Format::Gif, "image/gif", &[], &["gif"]),
    known(Format::Webp, "image/webp", &[], &["webp"]),
    known(Format::Bmp, "image/bmp", &["image/x-ms-bmp"], &["bmp"]),
    known(Format::Tiff, "image/tiff", &[], &["tif", "tiff"]),
    known(Format::Other, "application/octet-stream", &["binary/octet-stream", "application/unknown", "*/*"], &[]),
];
