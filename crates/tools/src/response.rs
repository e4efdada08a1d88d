//! Reads an HTTP response as text or as a file.

use bytes::Bytes;
use http::HeaderMap;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use percent_encoding::percent_decode_str;
use toolgate_files::{FileType, Format, identify};
use toolgate_wire::{Document, Error, Processing, Source};

use crate::encoding::{offload, to_base64};

fn media_type(headers: &HeaderMap) -> Option<&str> {
    headers.get(CONTENT_TYPE)?.to_str().ok()
}

/// Whether the headers leave it open that a file follows, which may be larger than text.
pub(crate) fn may_be_file(headers: &HeaderMap) -> bool {
    !media_type(headers).is_some_and(|kind| kind.starts_with("application/json") || kind.starts_with("text/plain"))
}

/// The type of a body that is a tool's answer in words, or `None` for a file.
pub(crate) fn text_type(headers: &HeaderMap, path: &str, body: &[u8]) -> Option<FileType> {
    // An endpoint that deletes `/reports/q3.pdf` does not answer with a PDF.
    let name = (may_be_file(headers) && !body.is_empty()).then(|| name(headers, path)).flatten();
    let file = identify(media_type(headers), name.as_deref(), body);
    let is_text = match file.format {
        Format::Text => true,
        // Web frameworks label any string as HTML.
        Format::Html => !is_page(body),
        _ => body.is_empty(),
    };
    is_text.then_some(file)
}

fn is_page(body: &[u8]) -> bool {
    let head = String::from_utf8_lossy(&body[..body.len().min(1024)]).to_ascii_lowercase();
    head.trim_start_matches(['\u{FEFF}', ' ', '\t', '\r', '\n']).starts_with('<')
        && ["<!doctype html", "<html", "<body"].iter().any(|tag| head.contains(tag))
}

pub async fn document(headers: &HeaderMap, path: &str, body: Bytes) -> Result<Document, Error> {
    let (name, media_type) = (name(headers, path), media_type(headers).map(str::to_owned));
    let source = Source::Base64(offload(body.len(), move || to_base64(&body)).await?);
    Ok(Document { name, media_type, source, processing: Processing::Auto })
}

/// The name in `Content-Disposition`, else the last part of the path.
fn name(headers: &HeaderMap, path: &str) -> Option<String> {
    let decoded = |encoded: &str| percent_decode_str(encoded).decode_utf8_lossy().into_owned();
    let header = headers.get(CONTENT_DISPOSITION).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let header = header.unwrap_or_default();
    let extended = parameter(&header, "filename*=").and_then(|value| Some(decoded(value.splitn(3, '\'').nth(2)?)));
    let names = [extended, parameter(&header, "filename=").map(str::to_owned), Some(decoded(path))];
    names.into_iter().flatten().find_map(|name| {
        let last = name.rsplit(['/', '\\']).map(str::trim).find(|part| !part.is_empty())?;
        Some(last.replace(char::is_control, " "))
    })
}

fn parameter<'a>(header: &'a str, key: &str) -> Option<&'a str> {
    let value = header[header.to_ascii_lowercase().find(key)? + key.len()..].trim_start();
    value.strip_prefix('"').map_or_else(|| value.split(';').next(), |quoted| quoted.split('"').next())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_named_by_its_header_or_its_path() {
        let cases = [
            ("attachment; filename=\"a; b.pdf\"; size=3", "a; b.pdf"),
            ("attachment; FileName=a.pdf; size=3", "a.pdf"),
            ("attachment; filename=cafe.pdf; filename*=UTF-8''caf%C3%A9.pdf", "café.pdf"),
            ("attachment; filename=\"C:\\out\\a.pdf\"", "a.pdf"),
            ("attachment; filename=\"\"", "q 3.pdf"),
            ("inline", "q 3.pdf"),
        ];
        for (header, expected) in cases {
            let headers = HeaderMap::from_iter([(CONTENT_DISPOSITION, header.parse().unwrap())]);
            assert_eq!(name(&headers, "/reports/q%203.pdf").as_deref(), Some(expected));
        }
    }
}
