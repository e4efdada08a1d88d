//! Hides secrets that an endpoint echoes.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use aho_corasick::Anchored::No;
use aho_corasick::automaton::Automaton;
use aho_corasick::nfa::contiguous::NFA;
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

/// Up to this many spellings, or this many bytes to scan for them all, it is quicker to look for each in turn than to
/// build the automaton. Nearly every text holds none, so that is usually the end of it.
const FEW_SPELLINGS: usize = 32;
const SHORT_SCAN_BYTES: usize = 4 << 20;

/// It holds secrets, so it has no `Debug`.
#[derive(Clone)]
pub struct Mask {
    spellings: Arc<[String]>,
    /// `None` if the secrets are too large for one.
    automaton: Arc<OnceLock<Option<NFA>>>,
}

impl Mask {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let secrets = secrets.into_iter().flat_map(|secret| [secret].into_iter().chain(values_in(secret)));
        let distinct: BTreeSet<_> = secrets.filter(|secret| secret.len() >= MIN_SECRET_BYTES).collect();
        let mut spellings: Vec<_> = distinct.into_iter().flat_map(|it| in_base64(it).chain(escaped(it))).collect();
        spellings.sort_unstable();
        spellings.dedup();
        Self { spellings: spellings.into(), automaton: Arc::default() }
    }

    /// Returns whether there was anything to hide.
    pub fn apply(&self, text: &mut String) -> bool {
        let echoes = self.echoes(text.as_bytes());
        if echoes.is_empty() {
            return false;
        }
        let (mut masked, mut copied) = (String::with_capacity(text.len()), 0);
        for echo in echoes {
            masked.extend([&text[copied..echo.start], MASKED]);
            copied = echo.end;
        }
        *text = masked + &text[copied..];
        true
    }

    /// For bytes that cannot be edited, such as a file's.
    pub fn finds(&self, bytes: &[u8]) -> bool {
        !self.echoes(bytes).is_empty()
    }

    /// In order. Echoes that overlap are merged, so that hiding one cannot leave a part of another.
    fn echoes(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let mut echoes = Vec::<Range<usize>>::new();
        let is_small = self.spellings.len() <= FEW_SPELLINGS || self.spellings.len() * bytes.len() <= SHORT_SCAN_BYTES;
        if is_small && self.spellings.iter().all(|spelling| memmem::find(bytes, spelling.as_bytes()).is_none()) {
            return echoes;
        }
        let automaton = self.automaton.get_or_init(|| NFA::builder().prefilter(false).build(&*self.spellings).ok());
        let Some((automaton, mut state)) = automaton.as_ref().and_then(|it| Some((it, it.start_state(No).ok()?)))
        else {
            echoes.push(0..bytes.len());
            return echoes;
        };
        for (end, byte) in (1..).zip(bytes) {
            state = automaton.next_state(No, state, *byte);
            if automaton.is_match(state) {
                // A state's first match is its longest, which covers the others that end here.
                let mut start = end - automaton.pattern_len(automaton.match_pattern(state, 0));
                while let Some(overlapped) = echoes.pop_if(|last| last.end > start) {
                    start = start.min(overlapped.start);
                }
                echoes.push(start..end);
            }
        }
        echoes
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
    fn a_token_that_overlaps_a_secret_cannot_uncover_the_rest_of_it() {
        let mut text = "Your request was refused. Key: sk-live-abcdef123456.".to_owned();
        Mask::new(["sk-live-abcdef123456", "Your request was refused. Key: sk-"]).apply(&mut text);
        assert_eq!(text, "[redacted].");
    }

    #[test]
    fn exactly_the_bytes_of_every_echo_are_hidden() {
        use rand::{RngExt, SeedableRng};

        let mut random = rand::rngs::StdRng::seed_from_u64(1);
        let mut letters =
            |count| (0..count).map(|_| if random.random_bool(0.8) { 'a' } else { 'b' }).collect::<String>();
        for _ in 0..100 {
            let (secrets, text) = ([8, 9, 10, 14].map(&mut letters), letters(200));
            let mut expected = BTreeSet::new();
            for (start, secret) in (0..text.len()).flat_map(|start| secrets.iter().map(move |it| (start, it))) {
                expected.extend((start..start + secret.len()).filter(|_| text[start..].starts_with(secret)));
            }
            let echoes = Mask::new(secrets.iter().map(String::as_str)).echoes(text.as_bytes());
            assert!(echoes.into_iter().flatten().eq(expected), "{secrets:?} in {text}");
        }
    }

    #[test]
    fn one_of_a_thousand_secrets_is_found_in_a_long_text() {
        let secrets: Vec<_> = (0..1000).map(|number| format!("sk-{number:04}-of-many")).collect();
        let filler = "sk-0000-of-man ".repeat(10_000);
        let mut text = format!("{filler}{}", secrets[777]);
        Mask::new(secrets.iter().map(String::as_str)).apply(&mut text);
        assert_eq!(text, filler + MASKED);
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
