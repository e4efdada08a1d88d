//! Decompresses a request's body, within the limits that a plain one has.

use std::io::{self, Read};

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use ruzstd::decoding::StreamingDecoder;
use toolgate_wire::{Error, Reason};

use super::in_flight::Share;

const FIRST_STEP_BYTES: usize = 64 << 10;
/// What RFC 9659 allows zstd in HTTP.
const MAX_WINDOW_BYTES: u64 = 8 << 20;

#[derive(Clone, Copy)]
pub enum Encoding {
    Gzip,
    Zstd,
}

impl Encoding {
    /// `None` for a plain body.
    pub fn of(headers: &HeaderMap) -> Result<Option<Self>, Error> {
        match headers.get(CONTENT_ENCODING).map(|name| name.as_bytes().to_ascii_lowercase()).as_deref() {
            None | Some(b"" | b"identity") => Ok(None),
            Some(b"gzip" | b"x-gzip") => Ok(Some(Self::Gzip)),
            Some(b"zstd") => Ok(Some(Self::Zstd)),
            Some(_) => Err(Error::invalid("Content-Encoding", "it must be `gzip` or `zstd`")),
        }
    }

    /// Stops one byte past `limit`. It blocks.
    pub fn decode(self, body: &[u8], limit: usize, share: &mut Share) -> Result<Bytes, Error> {
        let broken = |cause: io::Error| {
            Error::new(Reason::InvalidJson, format!("The body does not match its `Content-Encoding`: {cause}."))
        };
        let mut decoder: Box<dyn Read + '_> = match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(body)),
            Self::Zstd => Box::new(
                StreamingDecoder::new_with_max_window_size(body, MAX_WINDOW_BYTES)
                    .map_err(io::Error::other)
                    .map_err(broken)?,
            ),
        };
        let mut plain = Vec::new();
        while plain.len() <= limit {
            let step = plain.len().max(FIRST_STEP_BYTES).min(limit + 1 - plain.len());
            share.grow(step)?;
            plain.reserve_exact(step);
            if decoder.by_ref().take(step as u64).read_to_end(&mut plain).map_err(broken)? < step {
                break;
            }
        }
        Ok(plain.into())
    }
}
