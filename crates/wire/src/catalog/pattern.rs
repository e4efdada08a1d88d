//! How the data picks out models, whose names each host spells in its own way.

use serde::Deserialize;

/// A name as lower-case words, each followed by `-`: `global.anthropic.claude-opus-4-6-v1` and
/// `anthropic/claude-opus-4.6` both hold the words `claude-opus-4-6-`.
pub(super) struct Words {
    text: String,
    starts: Vec<usize>,
}

impl Words {
    pub fn of(name: &str) -> Self {
        let fold = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
        let text: String = name.chars().map(fold).chain(['-']).collect();
        Self { starts: text.match_indices('-').map(|(dash, _)| dash + 1).chain([0]).collect(), text }
    }
}

/// A run of words in a name. `gpt-5` picks `gpt-5-mini` but not the later version `gpt-5.4`; `gpt-5.*` picks both.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub(super) struct Pattern {
    words: String,
    any_version: bool,
}

impl From<String> for Pattern {
    fn from(pattern: String) -> Self {
        let stem = pattern.strip_suffix(".*");
        let mut words = Words::of(stem.unwrap_or(&pattern)).text;
        words.pop();
        Self { words, any_version: stem.is_some() }
    }
}

impl Pattern {
    pub fn picks(&self, name: &Words) -> bool {
        let ends_in_digit = self.words.ends_with(|c: char| c.is_ascii_digit());
        let after = |start: &usize| name.text.as_bytes()[*start..].strip_prefix(self.words.as_bytes());
        name.starts.iter().filter_map(after).any(|rest| match rest {
            [b'-', b'1'..=b'9', b'-', ..] if ends_in_digit => self.any_version,
            [b'-', ..] => true,
            // As in `qwen3`.
            [b'0'..=b'9', ..] => !ends_in_digit,
            _ => false,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_picks_snapshots_and_spellings_but_not_later_versions() {
        for (pattern, name, picked) in [
            ("claude-opus-4-6", "global.anthropic.claude-opus-4-6-v1", true),
            ("claude-opus-4-6", "anthropic/Claude-Opus-4.6", true),
            ("claude-opus-5", "claude-opus-5@20260101", true),
            ("claude-opus-5", "claude-opus-5-7", false),
            ("claude-opus-4.*", "claude-opus-4-7", true),
            ("gpt-5", "gpt-5-2025-08-07", true),
            ("gpt-5", "gpt-50", false),
            ("qwen", "Qwen3-32B", true),
            ("mini", "gemini-4", false),
            ("mini", "minimax-m2", false),
        ] {
            assert_eq!(Pattern::from(pattern.to_owned()).picks(&Words::of(name)), picked, "{pattern} in {name}");
        }
    }
}
