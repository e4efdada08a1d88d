//! A file's bytes, however they were spelled, with what they are and their hash.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::percent_decode_str;
use ring::digest::{SHA256, digest};
use toolgate_files::{FileType, Format, identify};
use toolgate_tools::encoding::{standard, to_base64};
use toolgate_wire::Error;
use toolgate_wire::json::Text;

use super::unreadable;

pub(crate) struct Content {
    /// Only this spelling is kept, since it is mostly a slice of the request. Bytes are made again when a job needs them.
    pub spelling: Spelling,
    pub file: FileType,
    pub size: usize,
    pub sha256: [u8; 32],
}

pub(crate) enum Spelling {
    /// Standard and padded, with nothing else in it.
    Base64(Text),
    Text(Text),
}

impl Content {
    pub(super) fn of_base64(data: Text, declared: Option<&str>, name: Option<&str>) -> Result<Self, Error> {
        if let Ok(bytes) = standard().decode(data.escaped()) {
            return Ok(Self::new(Spelling::Base64(data), identify(declared, name, &bytes), &bytes));
        }
        let data = data.decode();
        let (stated, bytes) = match split_data_url(&data) {
            Some((header, payload)) => {
                let payload: Vec<u8> = percent_decode_str(payload).collect();
                let is_base64 = header.to_ascii_lowercase().trim_end().ends_with("base64");
                (Some(header), if is_base64 { decode_loosely(&payload)? } else { payload })
            }
            None => (None, decode_loosely(data.as_bytes())?),
        };
        let file = identify(better_label(declared, stated).as_deref(), name, &bytes);
        Ok(Self::new(Spelling::Base64(to_base64(&bytes)), file, &bytes))
    }

    pub(super) fn of_text(text: Text, declared: Option<&str>, name: Option<&str>) -> Self {
        let plain = text.decode();
        // Its labels may be those of the file that the text was taken from.
        let file = Some(identify(declared, name, plain.as_bytes())).filter(|file| file.format.is_text());
        let (format, media_type) =
            file.map_or((Format::Text, "text/plain".into()), |file| (file.format, file.media_type));
        Self::new(Spelling::Text(text.clone()), FileType { format, media_type, charset: None }, plain.as_bytes())
    }

    fn new(spelling: Spelling, file: FileType, bytes: &[u8]) -> Self {
        let mut sha256 = [0; 32];
        sha256.copy_from_slice(digest(&SHA256, bytes).as_ref());
        Self { spelling, file, size: bytes.len(), sha256 }
    }

    pub(super) fn bytes(&self) -> Vec<u8> {
        match &self.spelling {
            Spelling::Base64(clean) => standard().decode(clean.escaped()).unwrap_or_default(),
            Spelling::Text(text) => text.decode().into_owned().into_bytes(),
        }
    }
}

/// What stands between `data:` and the comma, and what follows.
pub(super) fn split_data_url(text: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = text.trim_start().split_at_checked(5)?;
    scheme.eq_ignore_ascii_case("data:").then(|| rest.split_once(','))?
}

/// Takes line breaks, the URL-safe alphabet and missing padding.
fn decode_loosely(spelled: &[u8]) -> Result<Vec<u8>, Error> {
    let standard = |letter: &u8| match letter {
        b'-' => b'+',
        b'_' => b'/',
        other => *other,
    };
    let mut letters: Vec<u8> = spelled.iter().filter(|letter| !letter.is_ascii_whitespace()).map(standard).collect();
    while letters.pop_if(|last| *last == b'=').is_some() {}
    STANDARD_NO_PAD
        .decode(letters)
        .map_err(|_| unreadable("its `data` is not base64; for plain text, use a `text` source"))
}

/// The caller's media type, completed by the one that came with the bytes.
pub(super) fn better_label(declared: Option<&str>, stated: Option<&str>) -> Option<String> {
    let says_something = |label: &&str| label.contains('/') && !label.to_ascii_lowercase().contains("/octet-stream");
    match (declared.filter(says_something), stated) {
        // The first `charset` counts.
        (Some(declared), Some(stated)) => Some(format!("{declared};{stated}")),
        (useful, _) => useful.or(stated).or(declared).map(str::to_owned),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_clean_base64() {
        let spellings =
            ["+/+/YQ==", "+/+/\r\n YQ==\n", "-_-_YQ", " DATA:image/png;base64,%2B/+/YQ%3D%3D", "data:,%FB%FF%BFa"];
        for spelled in spellings {
            let content = Content::of_base64(spelled.into(), None, None).unwrap();
            assert!(matches!(&content.spelling, Spelling::Base64(clean) if clean.escaped() == "+/+/YQ=="), "{spelled}");
            assert_eq!(content.bytes(), b"\xFB\xFF\xBFa");
        }
        assert!(Content::of_base64("not base64!".into(), None, None).is_err());
    }

    #[test]
    fn clean_base64_is_not_copied() {
        let data = Text::from("YWJj");
        let content = Content::of_base64(data.clone(), None, None).unwrap();
        assert!(matches!(&content.spelling, Spelling::Base64(kept) if std::ptr::eq(kept.escaped(), data.escaped())));
    }

    #[test]
    fn a_data_url_completes_the_declared_type() {
        for declared in [None, Some("application/octet-stream"), Some("TEXT/CSV")] {
            let file =
                Content::of_base64("data:text/csv;charset=latin1;base64,YQ==".into(), declared, None).unwrap().file;
            assert_eq!((file.format, file.charset.as_deref()), (Format::Csv, Some("latin1")));
        }
    }
}
