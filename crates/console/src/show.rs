//! How values read on a page. Most are methods, since a template cannot tell a value from a reference to it.

use std::hash::{DefaultHasher, Hash, Hasher};

use askama::Template;
use serde::Serialize;
use serde_json::Value;
use toolgate_model::OriginSource;

pub const SOURCES: [OriginSource; 3] =
    [OriginSource::ToolDefinition, OriginSource::EnvironmentBinding, OriginSource::CallerSupplied];

pub trait Count {
    /// `1,204,000`
    fn grouped(&self) -> String;
    /// Of milliseconds.
    fn duration(&self) -> String;
}

impl<T: Copy + Into<u64>> Count for T {
    fn grouped(&self) -> String {
        let digits = (*self).into().to_string();
        digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect::<Vec<_>>().join(",")
    }

    fn duration(&self) -> String {
        match (*self).into() {
            short @ ..1000 => format!("{short} ms"),
            middling @ ..60_000 => format!("{:.2} s", middling as f64 / 1e3),
            long => format!("{} min {} s", long / 60_000, long / 1000 % 60),
        }
    }
}

pub trait Money {
    fn usd(&self) -> String;
}

impl Money for f64 {
    /// Cents, with more digits for a small amount.
    fn usd(&self) -> String {
        if *self >= 9.9995 || *self <= 0.0 {
            let cents = (self * 100.0).round() as u64;
            return format!("${}.{:02}", (cents / 100).grouped(), cents % 100);
        }
        let digits = format!("{self:.*}", (2.0 - self.log10().floor()).clamp(3.0, 9.0) as usize);
        format!("${:0<4}", digits.trim_end_matches('0'))
    }
}

/// An unknown price never reads as zero.
impl Money for Option<f64> {
    fn usd(&self) -> String {
        self.map_or_else(|| "unpriced".into(), |cost| cost.usd())
    }
}

/// A message whose `quoted` parts are set as code.
#[derive(Template)]
#[template(path = "prose.html")]
pub struct Prose<'a> {
    parts: Vec<&'a str>,
}

impl<'a> Prose<'a> {
    pub fn new(text: &'a str) -> Self {
        let parts: Vec<_> = text.split('`').collect();
        Self { parts: if parts.len() % 2 == 1 { parts } else { vec![text] } }
    }
}

/// A name or a number as the API writes it.
pub fn word(value: &impl Serialize) -> String {
    match serde_json::to_value(value).unwrap_or_default() {
        Value::String(name) => name,
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

pub trait Named {
    fn word(&self) -> String;
}

impl<T: Serialize> Named for T {
    fn word(&self) -> String {
        word(self)
    }
}

/// For one segment of a path, or one value in a query.
pub fn encoded(text: &str) -> String {
    let Ok(encoded) = askama::filters::urlencode_strict(text);
    encoded.to_string()
}

/// Tells whether something has changed. It is no secret and no proof.
pub fn fingerprint(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:x}", hasher.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_costs_do_not_read_as_zero() {
        let shown =
            [None, Some(0.0), Some(0.0000042), Some(0.5), Some(0.012345), Some(1234.567)].map(|cost| cost.usd());
        assert_eq!(shown, ["unpriced", "$0.00", "$0.0000042", "$0.50", "$0.0123", "$1,234.57"]);
    }
}
