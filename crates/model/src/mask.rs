//! Hides secrets that an endpoint echoes.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use memchr::memmem;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use toolgate_wire::json::Text;

use crate::definitions::COMPONENT;

/// A shorter value is too likely to stand in a reply by chance.
const MIN_SECRET_BYTES: usize = 8;
const MASKED: &str = "[redacted]";
const DOTNET_ESCAPES: &str = "+&<>'\"`";

/// It holds secrets, so it has no `Debug`.
#[derive(Clone)]
pub struct Mask {
    /// Longest first, so that a secret that holds another goes whole.
    spellings: Vec<String>,
}

impl Mask {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let secrets = secrets.into_iter().flat_map(|secret| [secret].into_iter().chain(values_in(secret)));
        let distinct: BTreeSet<_> = secrets.filter(|secret| secret.len() >= MIN_SECRET_BYTES).collect();
        let mut spellings: Vec<_> = distinct.into_iter().flat_map(|it| in_base64(it).chain(escaped(it))).collect();
        spellings.sort_unstable_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        spellings.dedup();
        Self { spellings }
    }

    /// Returns whether there was anything to hide.
    pub fn apply(&self, text: &mut String) -> bool {
        let mut found = false;
        for spelling in &self.spellings {
            if memmem::find(text.as_bytes(), spelling.as_bytes()).is_some() {
                *text = text.replace(spelling.as_str(), MASKED);
                found = true;
            }
        }
        found
    }

    /// For bytes that cannot be edited, such as a file's.
    pub fn finds(&self, bytes: &[u8]) -> bool {
        self.spellings.iter().any(|spelling| memmem::find(bytes, spelling.as_bytes()).is_some())
    }
}

/// An endpoint may echo `Bearer abc` as `abc`, and `a=1; b=2` one cookie at a time.
fn values_in(secret: &str) -> impl Iterator<Item = &str> {
    let cookies = secret.split(';').filter(|part| part.contains('='));
    cookies.chain([secret]).filter_map(|part| part.rsplit([' ', '=']).find(|word| !word.is_empty()))
}

/// The letters that the secret alone decides, at each of the three places where it can start in a longer text.
fn in_base64(secret: &str) -> impl Iterator<Item = String> {
    (0..3).flat_map(|offset| {
        let shifted = [&[0; 2][..offset], secret.as_bytes()].concat();
        let letters = STANDARD_NO_PAD.encode(&shifted)[(offset * 8).div_ceil(6)..shifted.len() * 8 / 6].to_owned();
        let in_url = letters.contains(['+', '/']).then(|| letters.replace('+', "-").replace('/', "_"));
        in_url.into_iter().chain([letters])
    })
}

/// A secret as it is, and as the common JSON, URL and HTML encoders write it.
fn escaped(secret: &str) -> Vec<String> {
    let all_encoded = utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string();
    // Most secrets are of these characters, which no other encoder touches.
    if secret.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.')) {
        return vec![secret.to_owned(), all_encoded];
    }
    let json = Text::from(secret).escaped().to_owned();
    let in_ascii = as_units(&json, |c| !c.is_ascii(), false);
    let backslashed = secret.replace('\\', r"\\");
    let in_url = utf8_percent_encode(secret, COMPONENT).to_string();
    let in_html = secret.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;");
    let lower_hex =
        |at, c: char| if in_url[..at].bytes().rev().take(2).any(|it| it == b'%') { c.to_ascii_lowercase() } else { c };
    vec![
        secret.to_owned(),
        // Python, PHP, Go and .NET each escape more of JSON than they must.
        in_ascii.replace('/', "\\/"),
        in_ascii,
        json.replace('/', "\\/"),
        as_units(&json, |c| "&<>".contains(c), false),
        as_units(&backslashed, |c| DOTNET_ESCAPES.contains(c), true),
        as_units(&backslashed, |c| DOTNET_ESCAPES.contains(c) || !c.is_ascii(), true),
        json,
        in_url.char_indices().map(|(at, c)| lower_hex(at, c)).collect::<String>().replace("%20", "+"),
        in_url.replace("%20", "+"),
        in_url,
        all_encoded,
        in_html.replace('\'', "&#39;"),
        in_html.replace('\'', "&#x27;"),
        in_html,
    ]
}

fn as_units(text: &str, is_escaped: fn(char) -> bool, in_capitals: bool) -> String {
    let unit = |unit: &u16| if in_capitals { format!("\\u{unit:04X}") } else { format!("\\u{unit:04x}") };
    let spell =
        |c: char| if is_escaped(c) { c.encode_utf16(&mut [0; 2]).iter().map(unit).collect() } else { c.to_string() };
    text.chars().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(secret: &str, text: &str) -> String {
        let mut text = text.to_owned();
        assert!(Mask::new([secret, "short"]).apply(&mut text), "{text}");
        text
    }

    #[test]
    fn a_secret_is_hidden_however_it_is_escaped() {
        let echoes = [
            r#"Bearer A+b/"é'-1234"#,
            r#"A+b/\"\u00e9'-1234"#,
            r#"A+b\/\"\u00e9'-1234"#,
            r#"A+b\/\"é'-1234"#,
            r"A\u002Bb/\u0022\u00E9\u0027-1234",
            r"A\u002Bb/\u0022é\u0027-1234",
            "A%2Bb%2F%22%C3%A9%27-1234",
            "A%2bb%2f%22%c3%a9%27-1234",
            "A+b/&quot;é&#39;-1234",
        ];
        for echo in echoes {
            assert_eq!(masked(echoes[0], &format!("<{echo}> short")), "<[redacted]> short");
        }
    }

    #[test]
    fn a_token_with_a_semicolon_is_hidden_without_its_scheme() {
        assert_eq!(masked("Bearer abcd;efgh", "<abcd;efgh>"), "<[redacted]>");
    }

    #[test]
    fn each_cookie_is_hidden_and_its_name_is_not() {
        assert_eq!(masked("session_id=12345678; b=abcdefgh", "session_id: 12345678"), "session_id: [redacted]");
    }

    #[test]
    fn a_secret_is_hidden_wherever_it_stands_in_base64() {
        let secret = "???>>>-token";
        for engine in [STANDARD_NO_PAD, base64::engine::general_purpose::URL_SAFE_NO_PAD] {
            for before in ["", "a", "ab"] {
                let left = masked(secret, &engine.encode(format!("{before}{secret}."))).replace(MASKED, "");
                assert!(left.len() <= 5, "{left}");
            }
        }
    }
}
