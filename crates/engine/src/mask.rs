//! Hides secrets that an endpoint echoes.

use std::collections::BTreeSet;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use toolgate_wire::json::Text;

use crate::tools::COMPONENT;

/// A shorter value is too likely to stand in a reply by chance.
const MIN_SECRET_BYTES: usize = 8;
const MASKED: &str = "[redacted]";

/// It holds secrets, so it has no `Debug`.
#[derive(Clone)]
pub(crate) struct Mask {
    /// Longest first, so that a secret that holds another goes whole.
    spellings: Vec<String>,
}

impl Mask {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        // An endpoint may echo `Bearer abc` as `abc`.
        let secrets = secrets
            .into_iter()
            .flat_map(|secret| [secret, secret.rsplit([' ', '=']).find(|word| !word.is_empty()).unwrap_or(secret)]);
        let distinct: BTreeSet<_> = secrets.filter(|secret| secret.len() >= MIN_SECRET_BYTES).collect();
        let mut spellings: Vec<_> = distinct.into_iter().flat_map(spellings).collect();
        spellings.sort_unstable_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        spellings.dedup();
        Self { spellings }
    }

    /// Returns whether there was anything to hide.
    pub fn apply(&self, text: &mut String) -> bool {
        let mut found = false;
        for spelling in &self.spellings {
            if text.contains(spelling.as_str()) {
                *text = text.replace(spelling.as_str(), MASKED);
                found = true;
            }
        }
        found
    }

    /// For bytes that cannot be edited, such as a file's.
    pub fn finds(&self, bytes: &[u8]) -> bool {
        self.spellings.iter().any(|spelling| memchr::memmem::find(bytes, spelling.as_bytes()).is_some())
    }
}

/// A secret as it is, and as the common JSON, URL and HTML encoders write it.
fn spellings(secret: &str) -> Vec<String> {
    let all_encoded = utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string();
    // Most secrets are of these characters, which no other encoder touches.
    if secret.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.')) {
        return vec![secret.to_owned(), all_encoded];
    }
    let json = Text::from(secret).escaped().to_owned();
    let in_url = utf8_percent_encode(secret, COMPONENT).to_string();
    let as_units = |escaped: &str| -> String {
        secret
            .chars()
            .map(|c| if escaped.contains(c) { format!("\\u{:04X}", c as u32) } else { c.to_string() })
            .collect()
    };
    vec![
        secret.to_owned(),
        json.replace('/', "\\/"),
        // .NET and Go escape more of JSON than they must.
        as_units("+&<>'\"`"),
        json.replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e"),
        json,
        in_url.replace("%20", "+"),
        in_url,
        all_encoded,
        secret.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;"),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_however_it_is_spelled() {
        let mask = Mask::new(["Bearer a+b/c\"d-1234", "short"]);
        for echo in ["Bearer a+b/c\"d-1234", "a+b\\/c\\\"d-1234", "a%2Bb%2Fc%22d-1234", "a\\u002Bb/c\\u0022d-1234"] {
            let mut text = format!("<{echo}> short");
            assert!(mask.apply(&mut text));
            assert_eq!(text, "<[redacted]> short");
        }
    }
}
