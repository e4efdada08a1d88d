//! Decides what a file is. Signatures outrank labels, and nothing is decompressed or parsed.

use memchr::memmem;

use crate::format::{FileType, Format, KNOWN, Known};
use crate::office::COMPOUND_SIGNATURE;

const HEAD_BYTES: usize = 1024;

type Verdict<'a> = (Format, &'a str);

/// Identifies a file from its declared media type, its name and its bytes, in at most a few linear scans.
pub fn identify(declared: Option<&str>, name: Option<&str>, bytes: &[u8]) -> FileType {
    let declared = declared.unwrap_or_default().to_ascii_lowercase();
    let mut parts = declared.split(';').map(str::trim);
    let essence = parts.next().unwrap_or_default();
    let charset = parts
        .filter_map(|parameter| parameter.split_once('='))
        .find(|(key, _)| key.trim() == "charset")
        .map(|(_, value)| value.trim_matches([' ', '"', '\'']).to_owned())
        .filter(|value| !value.is_empty());

    let labels: Vec<Verdict> = [by_media_type(essence), name.and_then(by_name)].into_iter().flatten().collect();
    let (format, media_type) = by_signature(bytes, &labels).unwrap_or_else(|| by_labels(bytes, &labels));
    FileType { format, media_type: media_type.to_owned(), charset }
}

fn find(test: impl Fn(&Known) -> bool) -> Option<Verdict<'static>> {
    KNOWN.iter().find(|known| test(known)).map(|known| (known.format, known.media_type))
}

fn usual(format: Format) -> Verdict<'static> {
    find(|known| known.format == format).unwrap_or((format, ""))
}

fn by_media_type(essence: &str) -> Option<Verdict<'_>> {
    match find(|known| known.media_type == essence || known.aliases.contains(&essence)) {
        Some((Format::Other, _)) => None,
        Some(verdict) => Some(verdict),
        None if !is_media_type(essence) => None,
        None if essence.starts_with("text/") => Some((Format::Text, essence)),
        None => Some((Format::Other, essence)),
    }
}

fn is_media_type(text: &str) -> bool {
    let is_token = |token: &str| {
        (1..128).contains(&token.len()) && token.bytes().all(|b| b.is_ascii_alphanumeric() || b"+-._".contains(&b))
    };
    text.split_once('/').is_some_and(|(kind, subtype)| is_token(kind) && is_token(subtype))
}

fn by_name(name: &str) -> Option<Verdict<'static>> {
    let (_, extension) = name.trim().rsplit_once('.')?;
    find(|known| known.extensions.iter().any(|candidate| candidate.eq_ignore_ascii_case(extension)))
}

fn labelled(labels: &[Verdict], format: Format) -> bool {
    labels.iter().any(|label| label.0 == format)
}

fn head(bytes: &[u8]) -> &[u8] {
    let head = &bytes[..bytes.len().min(HEAD_BYTES)];
    head.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(head).trim_ascii_start()
}

fn by_signature<'a>(bytes: &[u8], labels: &[Verdict<'a>]) -> Option<Verdict<'a>> {
    let at = |offset: usize, signature: &[u8]| bytes.get(offset..).is_some_and(|rest| rest.starts_with(signature));
    let format = match bytes {
        [0x89, b'P', b'N', b'G', ..] => Format::Png,
        [0xFF, 0xD8, 0xFF, ..] => Format::Jpeg,
        [b'I', b'I', 42, 0, ..] | [b'M', b'M', 0, 42, ..] => Format::Tiff,
        [b'B', b'M', _, _, _, _, 0, 0, 0, 0, ..] => Format::Bmp,
        _ if at(0, b"GIF87a") || at(0, b"GIF89a") => Format::Gif,
        _ if at(0, b"RIFF") && at(8, b"WEBP") => Format::Webp,
        _ if at(4, b"ftypheic") => return Some((Format::Other, "image/heic")),
        _ if at(4, b"ftypavif") => return Some((Format::Other, "image/avif")),
        _ if at(0, b"{\\rtf") => return Some((Format::Other, "application/rtf")),
        _ if at(0, b"PK\x03\x04") => return Some(archive(bytes, labels)),
        _ if at(0, COMPOUND_SIGNATURE) => return compound_file(bytes, labels),
        // Readers allow rubbish before a PDF's header, but a text may also just mention one.
        _ => match memmem::find(head(bytes), b"%PDF-")? {
            0 => Format::Pdf,
            _ if labelled(labels, Format::Pdf) => Format::Pdf,
            _ => return None,
        },
    };
    Some(usual(format))
}

/// Tells zip-based formats apart by the names in the archive's directory.
fn archive<'a>(bytes: &[u8], labels: &[Verdict<'a>]) -> Verdict<'a> {
    if memmem::find(head(bytes), b"mimetypeapplication/vnd.oasis.opendocument.spreadsheet").is_some() {
        return usual(Format::Ods);
    }
    let directory = memmem::rfind(bytes, b"PK\x05\x06")
        .and_then(|end| bytes.get(end + 16..)?.first_chunk())
        .and_then(|offset| bytes.get(u32::from_le_bytes(*offset) as usize..))
        .unwrap_or_default();
    let main_parts =
        [("word/document", Format::Docx), ("ppt/presentation", Format::Pptx), ("xl/workbook.xml", Format::Xlsx)];
    if let Some((_, format)) = main_parts.iter().find(|(part, _)| memmem::find(directory, part.as_bytes()).is_some()) {
        return usual(*format);
    }
    // A download that broke off has no directory. Its label leads to the processor that will say so.
    let zipped = |label: &&Verdict| matches!(label.0, Format::Docx | Format::Pptx | Format::Xlsx | Format::Ods);
    let other = || labels.iter().find(|label| label.0 == Format::Other);
    labels.iter().find(zipped).or_else(other).copied().unwrap_or((Format::Other, "application/zip"))
}

/// Tells apart what Office keeps in a compound file, by the names of its streams.
fn compound_file<'a>(bytes: &[u8], labels: &[Verdict<'a>]) -> Option<Verdict<'a>> {
    let has = |stream: &str| {
        let name: Vec<u8> = stream.bytes().chain([0]).flat_map(|letter| [letter, 0]).collect();
        memmem::find(bytes, &name).is_some()
    };
    if has("EncryptedPackage") {
        // Which kind of document is inside is itself encrypted; any of the three processors reports that.
        let format = [Format::Xlsx, Format::Pptx].into_iter().find(|format| labelled(labels, *format));
        return Some(usual(format.unwrap_or(Format::Docx)));
    }
    let workbook = has("Workbook") || has("Book");
    if workbook && labelled(labels, Format::Xls) {
        Some(usual(Format::Xls))
    } else if has("WordDocument") {
        Some((Format::Other, "application/msword"))
    } else if has("PowerPoint Document") {
        Some((Format::Other, "application/vnd.ms-powerpoint"))
    } else {
        workbook.then(|| usual(Format::Xls))
    }
}

/// For bytes with no signature: text, or a damaged file of the kind that its labels say.
fn by_labels<'a>(bytes: &[u8], labels: &[Verdict<'a>]) -> Verdict<'a> {
    let head = head(bytes);
    let utf16 = matches!(head, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]);
    if !utf16 && head.iter().any(|byte| matches!(byte, 0..=8 | 14..=25)) {
        return labels.first().copied().unwrap_or(usual(Format::Other));
    }
    let opens = |tag: &str| head.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag.as_bytes()));
    let html = ["<!doctype html", "<html", "<head>", "<body", "<table"].into_iter().any(opens);
    let is_media = |media_type: &str| media_type.starts_with("audio/") || media_type.starts_with("video/");
    match labels {
        // Web applications send whatever they print as text/html.
        [(Format::Html, _), table @ (Format::Csv | Format::Tsv, _)] if !opens("<") => *table,
        [text, ..] | [_, text] if text.0.is_text() => *text,
        // "Export to Excel" often writes a web page or delimited text, and Windows labels CSV as Excel's.
        _ if labelled(labels, Format::Xls) => usual(if html { Format::Html } else { Format::Csv }),
        [binary, ..] | [_, binary] if binary.0 != Format::Other || is_media(binary.1) => *binary,
        _ => usual(if html { Format::Html } else { Format::Text }),
    }
}
