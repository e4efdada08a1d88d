//! Times as the tables hold them, in seconds since 1970, and as queries write them.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, de};

pub(crate) const HOUR: i64 = 3600;
pub(crate) const DAY: i64 = 24 * HOUR;

pub(crate) fn now() -> i64 {
    Timestamp::now().as_second()
}

pub(crate) fn floor(second: i64, span: i64) -> i64 {
    second - second.rem_euclid(span)
}

pub(crate) fn ceil(second: i64, span: i64) -> i64 {
    floor(second + span - 1, span)
}

pub(crate) fn timestamp(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or(if second < 0 { Timestamp::MIN } else { Timestamp::MAX })
}

/// RFC 3339, or a date, which stands for its start in UTC.
pub(crate) fn from_query<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Timestamp>, D::Error> {
    let Some(text) = Option::<String>::deserialize(input)? else { return Ok(None) };
    let text = text.trim();
    // An offset's `+` that was not escaped in the query string arrives as a space.
    let with_offset = || text.rsplit_once(' ').and_then(|(time, offset)| format!("{time}+{offset}").parse().ok());
    let time = text.parse().ok().or_else(|| format!("{text}T00:00Z").parse().ok()).or_else(with_offset);
    time.map(Some).ok_or_else(|| de::Error::custom("expected a time like 2027-01-31T09:00:00Z, or a date"))
}
