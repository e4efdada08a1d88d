//! Undoes a response's `Content-Encoding`. The gateway asks for none, but some servers and stores compress regardless.

use std::io::{self, Read};

use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use ruzstd::decoding::StreamingDecoder;

/// Each further coding could multiply the work.
const MAX_CODINGS: usize = 2;
/// What RFC 9659 allows zstd in HTTP.
const MAX_WINDOW_BYTES: u64 = 8 << 20;
const BUFFER_BYTES: usize = 8192;

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("it is larger than the limit once it is decompressed")]
    TooLarge,
    #[error("its Content-Encoding, `{0:.64}`, is not gzip, deflate, br or zstd")]
    Unknown(String),
    #[error("it is not compressed as its Content-Encoding says ({0})")]
    Broken(#[from] io::Error),
}

/// In the order in which they were applied.
pub(crate) fn codings(headers: &HeaderMap) -> Vec<String> {
    let listed = headers.get_all(CONTENT_ENCODING).iter().flat_map(|value| value.to_str().unwrap_or("?").split(','));
    let names = listed.map(|name| name.trim().to_ascii_lowercase());
    // Some servers put the charset here.
    names.filter(|name| !matches!(name.as_str(), "" | "identity" | "none" | "utf-8")).collect()
}

pub(crate) fn decode(codings: &[String], body: Bytes, limit: usize) -> Result<Bytes, DecodeError> {
    if codings.len() > MAX_CODINGS {
        return Err(DecodeError::Unknown(codings.join(", ")));
    }
    codings.iter().rev().try_fold(body, |body, coding| {
        let mut plain = Vec::new();
        decompressor(coding, &body)?.take(limit as u64 + 1).read_to_end(&mut plain)?;
        if plain.len() > limit { Err(DecodeError::TooLarge) } else { Ok(plain.into()) }
    })
}

/// Reads `body` as it was before one coding, named in lower case, was applied.
pub fn decompressor<'a>(coding: &str, body: &'a [u8]) -> Result<Box<dyn Read + 'a>, DecodeError> {
    Ok(match coding {
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(body)),
        "deflate" => Box::new(ZlibDecoder::new(body)),
        "br" => Box::new(brotli_decompressor::Decompressor::new(body, BUFFER_BYTES)),
        "zstd" => {
            Box::new(StreamingDecoder::new_with_max_window_size(body, MAX_WINDOW_BYTES).map_err(io::Error::other)?)
        }
        other => return Err(DecodeError::Unknown(other.to_owned())),
    })
}
