//! JSON without trees.
//!
//! A document is parsed once. Its strings ([`Text`]) and its free-form values ([`Json`]) stay as slices of the buffer
//! that they arrived in, still escaped, and the [`writer`] copies them straight into the next body.
//!
//! Neither type works inside serde's `tag`, `untagged` or `flatten`, which buffer their input. Use a flat struct with
//! optional fields, or [`TextOr`].

mod brackets;
mod members;
mod raw;
mod screen;
mod text;
mod verbatim;
pub mod writer;

use bytes::Bytes;
use bytestring::ByteString;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};

pub(crate) use brackets::Brackets;
pub use members::Members;
pub use raw::{Json, TextOr};
pub use text::{Text, TextBuf};

use crate::{Error, Reason};

/// The deepest nesting that any setting allows; the JSON library stops here too.
pub const MAX_NESTING: usize = 128;

// serde gives a `Deserialize` no context, so the buffer that slices must share travels beside it, and so does the limit.
scoped_tls::scoped_thread_local!(static SOURCE: ByteString);
scoped_tls::scoped_thread_local!(static NESTING: usize);

/// Parses `buffer`; every [`Text`] and [`Json`] in the result shares it.
pub fn parse<T: DeserializeOwned>(buffer: &ByteString) -> serde_json::Result<T> {
    SOURCE.set(buffer, || serde_json::from_str(buffer))
}

/// Parses a caller's body. Bad JSON and a bad field are different errors, and the second names the field.
pub fn parse_request<T: DeserializeOwned>(body: Bytes, max_nesting: usize) -> Result<T, Error> {
    parse_text(&screen::request_text(body)?, max_nesting)
}

/// The same, and the body as it was written.
pub(crate) fn parse_and_keep<T: DeserializeOwned>(body: Bytes, max_nesting: usize) -> Result<(T, Json), Error> {
    let buffer = screen::request_text(body)?;
    Ok((parse_text(&buffer, max_nesting)?, Json::already_parsed(&buffer)))
}

fn parse_text<T: DeserializeOwned>(buffer: &ByteString, max_nesting: usize) -> Result<T, Error> {
    screen::check_value_count(buffer)?;
    NESTING.set(&max_nesting.min(MAX_NESTING), || parse(buffer).map_err(|error| explain::<T>(buffer, &error)))
}

/// Tracking the path costs time, so only a body that has already failed pays for it.
fn explain<T: DeserializeOwned>(body: &str, error: &serde_json::Error) -> Error {
    if let Err(syntax) = serde_json::from_str::<IgnoredAny>(body) {
        return Error::new(Reason::InvalidJson, format!("The body is not valid JSON: {syntax}."));
    }
    let tracked = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(body));
    match tracked.err().map(|tracked| tracked.path().to_string()) {
        Some(path) if path != "." => Error::invalid(path, error),
        _ => Error::new(Reason::InvalidRequest, format!("The body does not fit this route: {error}.")),
    }
}

/// For `#[serde(default, deserialize_with)]`: many clients write `null` for a field that they did not set.
pub fn null_as_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(input: D) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

fn max_nesting() -> usize {
    if NESTING.is_set() { NESTING.with(|limit| *limit) } else { MAX_NESTING }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Sample {
        text: Text,
        #[serde(default)]
        values: Vec<Json>,
    }

    fn request(body: &str) -> Result<Sample, Error> {
        parse_request(Bytes::from(body.to_owned()), MAX_NESTING)
    }

    #[test]
    fn values_are_counted_and_commas_in_text_are_not() {
        let zeros = "0,".repeat(1_000_000);
        assert!(request(&format!(r#"{{"text":"\"{zeros}"}}"#)).is_ok());
        let refusal = request(&format!(r#"{{"text":"\\","values":[{zeros}0]}}"#)).unwrap_err();
        assert_eq!(refusal.reason, Reason::LimitExceeded);
    }

    #[test]
    fn slices_share_the_buffer_and_stay_escaped() {
        let buffer = ByteString::from(r#"{"text":"a\u0141\n","values":[{"b":1.50, "a":2}]}"#);
        let sample: Sample = parse(&buffer).unwrap();
        assert_eq!(sample.text.escaped(), r"a\u0141\n");
        assert_eq!(sample.text.decode(), "aŁ\n");
        assert_eq!(sample.values[0].as_str(), r#"{"b":1.50, "a":2}"#);
        assert!(buffer.as_bytes().as_ptr_range().contains(&sample.text.escaped().as_ptr()));
    }

    #[test]
    fn a_text_serializes_as_it_came_unless_that_is_no_valid_string() {
        let written = |literal: &str| serde_json::to_string(&parse::<Text>(&literal.into()).unwrap()).unwrap();
        assert_eq!(written(r#""\u0141\n\ud83d\udeb2""#), r#""\u0141\n\ud83d\udeb2""#);
        let mended: String = serde_json::from_str(&written(r#""a\ud83d""#)).unwrap();
        assert!(mended.starts_with("a\u{fffd}"), "{mended}");
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_text_decodes_as_the_library_would(
            literal in r#""([a-zé🚲 ]|\\["\\/bfnrt]|\\u00[0-9a-fA-F]{2}|\\ud83d\\uDE[0-9a-f]{2}){0,12}""#
        ) {
            let text: Text = parse(&literal.as_str().into()).unwrap();
            assert_eq!(text.decode(), serde_json::from_str::<String>(&literal).unwrap());
            assert_eq!(Text::from(&*text.decode()), text);
        }
    }

    #[test]
    fn arguments_that_the_library_would_read_as_another_value_are_refused() {
        assert!(Json::inside(&r#"{"a":{"$serde_json::private::RawValue":"1"}}"#.into()).is_err());
    }

    #[test]
    fn bad_syntax_outranks_a_bad_field() {
        assert_eq!(request(r#"{"other":1,"#).unwrap_err().reason, Reason::InvalidJson);
        let error = request(r#"{"text":7}"#).unwrap_err();
        assert_eq!(error.reason, Reason::InvalidRequest);
        assert!(error.message.contains("`text`"), "{error}");
    }

    #[test]
    fn nesting_is_limited_but_brackets_in_strings_are_not() {
        let nested = |depth| format!(r#"{{"text":"","values":[{}{}]}}"#, "[".repeat(depth), "]".repeat(depth));
        assert!(request(&nested(120)).is_ok());
        assert!(request(&nested(100_000)).unwrap_err().message.contains("nest"));
        assert!(request(&format!(r#"{{"text":"","values":[["\"{}"]]}}"#, "[".repeat(500))).is_ok());
    }

    #[test]
    fn a_byte_order_mark_and_half_a_surrogate_pair_are_tolerated() {
        let sample = request("\u{feff}{\"text\":\"\\ud83d\\udeb2 \\ud83d \\\\ud83d \\uDEB2\"}").unwrap();
        assert_eq!(sample.text.escaped(), r"\ud83d\udeb2 \ufffd \\ud83d \ufffd");
    }
}
