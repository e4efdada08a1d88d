//! Decompresses a request's body, within the limits that a plain one has.

use std::io::Read;

use bytes::Bytes;
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use toolgate_tools::compression::{DecodeError, decompressor};
use toolgate_wire::{Error, Reason};

use super::in_flight::Share;

const FIRST_STEP_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub struct Encoding(&'static str);

impl Encoding {
    /// `None` for a plain body.
    pub fn of(headers: &HeaderMap) -> Result<Option<Self>, Error> {
        match headers.get(CONTENT_ENCODING).map(|name| name.as_bytes().to_ascii_lowercase()).as_deref() {
            None | Some(b"" | b"identity") => Ok(None),
            Some(b"gzip" | b"x-gzip") => Ok(Some(Self("gzip"))),
            Some(b"zstd") => Ok(Some(Self("zstd"))),
            Some(_) => Err(Error::invalid("Content-Encoding", "it must be `gzip` or `zstd`")),
        }
    }

    /// Stops one byte past `limit`. It blocks.
    pub fn decode(self, body: &[u8], limit: usize, share: &mut Share) -> Result<Bytes, Error> {
        let broken = |cause: DecodeError| Error::new(Reason::InvalidJson, format!("The body cannot be read: {cause}."));
        let mut decoder = decompressor(self.0, body).map_err(broken)?;
        let mut plain = Vec::new();
        while plain.len() <= limit {
            let step = plain.len().max(FIRST_STEP_BYTES).min(limit + 1 - plain.len());
            share.grow(step)?;
            plain.reserve_exact(step);
            if decoder.by_ref().take(step as u64).read_to_end(&mut plain).map_err(|it| broken(it.into()))? < step {
                break;
            }
        }
        Ok(plain.into())
    }
}
