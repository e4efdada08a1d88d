//! The checks that a parser makes while it decodes, for the slices that are never decoded.

use std::sync::LazyLock;

use bytes::Bytes;
use bytestring::ByteString;
use memchr::memmem::Finder;

use crate::{Error, Reason};

const MAX_VALUES: usize = 1_000_000;

/// A caller's body as text that every provider's parser will take.
pub(super) fn request_text(mut body: Bytes) -> Result<ByteString, Error> {
    if body.starts_with("\u{feff}".as_bytes()) {
        body = body.slice(3..);
    }
    ByteString::try_from(mended(body))
        .map_err(|cause| Error::new(Reason::InvalidJson, format!("The body is not UTF-8: {cause}.")))
}

/// JavaScript makes half a pair whenever it cuts a string inside an emoji, and providers refuse the whole body.
pub(super) fn mended(json: Bytes) -> Bytes {
    let halves = lone_surrogates(&json);
    if halves.is_empty() {
        return json;
    }
    let mut mended = Vec::from(json);
    for at in halves {
        mended[at..at + 6].copy_from_slice(br"\ufffd");
    }
    mended.into()
}

pub(super) fn lone_surrogates(body: &[u8]) -> Vec<usize> {
    static ESCAPE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(br"\u"));
    let unit = |at: usize| {
        let digits = body.get(at..at + 6)?.strip_prefix(br"\u").filter(|digits| digits[0] | 0x20 == b'd')?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok().filter(|unit| *unit >= 0xD800)
    };
    let mut lone = Vec::new();
    let mut paired_until = 0;
    for at in ESCAPE.find_iter(body) {
        let Some(first) = unit(at).filter(|_| at >= paired_until) else { continue };
        if body[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1 {
            continue;
        }
        if first < 0xDC00 && unit(at + 6).is_some_and(|second| second >= 0xDC00) {
            paired_until = at + 12;
        } else {
            lone.push(at);
        }
    }
    lone
}

/// Whether valid JSON has `depth` levels or more.
pub(super) fn reaches_depth(json: &str, depth: usize) -> bool {
    if memchr::memchr_iter(b'{', json.as_bytes()).count() + memchr::memchr_iter(b'[', json.as_bytes()).count() < depth {
        return false;
    }
    let mut level = 0;
    outside_strings(json).any(|byte| {
        match byte {
            b'{' | b'[' => level += 1,
            b'}' | b']' => level -= 1,
            _ => {}
        }
        level >= depth
    })
}

/// Parsed, a value of two bytes takes dozens, so a body within its limit could still take gigabytes.
pub(super) fn check_value_count(json: &str) -> Result<(), Error> {
    let may_have_more = json.len() > MAX_VALUES && memchr::memchr_iter(b',', json.as_bytes()).count() >= MAX_VALUES;
    if may_have_more && outside_strings(json).filter(|byte| *byte == b',').nth(MAX_VALUES - 1).is_some() {
        let message =
            format!("The body has more than {MAX_VALUES} JSON values. Send bulky data as a string or a file.");
        return Err(Error::new(Reason::LimitExceeded, message));
    }
    Ok(())
}

fn outside_strings(json: &str) -> impl Iterator<Item = u8> {
    let (mut in_string, mut is_escaped) = (false, false);
    json.bytes().filter(move |byte| {
        in_string ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        !in_string
    })
}
