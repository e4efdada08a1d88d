//! Bytes to text. The encoding is stated or it is UTF-8: a guess could garble the text unnoticed.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

use crate::{Error, FileType, Format};

/// Decodes a text file, with `\n` for every line ending.
pub fn decode(bytes: &[u8], file: &FileType) -> Result<String, Error> {
    Ok(decode_text(bytes, file)?.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Decodes text as it was written. Nothing is parsed, so it is safe to call anywhere.
pub fn decode_text<'a>(bytes: &'a [u8], file: &FileType) -> Result<Cow<'a, str>, Error> {
    let (encoding, mark) = match Encoding::for_bom(bytes) {
        Some(marked) => marked,
        None => (stated_encoding(bytes, file)?, 0),
    };
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
    text.ok_or_else(|| Error::Encoding(format!("it is not valid {}", encoding.name())))
}

fn stated_encoding(bytes: &[u8], file: &FileType) -> Result<&'static Encoding, Error> {
    let Some(label) = &file.charset else { return Ok(stated_in_markup(bytes, file).unwrap_or(UTF_8)) };
    Encoding::for_label(label.as_bytes()).ok_or_else(|| Error::Encoding(format!("{label:.40} is not a known charset")))
}

fn stated_in_markup(bytes: &[u8], file: &FileType) -> Option<&'static Encoding> {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(4096)]).to_ascii_lowercase();
    let in_page = head.split_once("charset=").filter(|_| file.format == Format::Html);
    let (_, rest) = in_page.or_else(|| head.strip_prefix("<?xml")?.split_once("encoding="))?;
    let label = rest.split(['"', '\'', ' ', ';', '/', '>']).find(|word| !word.is_empty())?;
    // A label that could be read as ASCII cannot be right in naming UTF-16.
    Encoding::for_label(label.as_bytes()).map(Encoding::output_encoding)
}
