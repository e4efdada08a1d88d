//! Gives each call an id that the provider accepts and no other call has.

use foldhash::{HashSet, HashSetExt};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::catalog::IdRule;
use crate::json::Text;

/// A call's id depends only on the calls before it, so a longer history never changes it.
pub(super) struct Ids {
    rule: IdRule,
    used: HashSet<Text>,
}

impl Ids {
    pub fn new(rule: IdRule, calls: usize) -> Self {
        Self { rule, used: HashSet::with_capacity(calls) }
    }

    pub fn next(&mut self, id: &Text) -> Text {
        let original = id.decode();
        if accepts(self.rule, &original) && self.used.insert(id.clone()) {
            return id.clone();
        }
        // The position salts the second try, so that an id used ten thousand times does not probe ten thousand.
        let position = (self.used.len() as u64) << 32;
        let mut salt = 0;
        loop {
            let alias = Text::from(match self.rule {
                IdRule::Nine => scramble(original.as_bytes(), salt, 9),
                _ => format!("call_{}", scramble(original.as_bytes(), salt, 20)),
            });
            if self.used.insert(alias.clone()) {
                return alias;
            }
            salt = salt.max(position) + 1;
        }
    }
}

pub(super) fn accepts(rule: IdRule, id: &str) -> bool {
    let slug = || id.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
    let within = |max| !id.trim().is_empty() && id.len() <= max;
    match rule {
        IdRule::Slug40 => within(40) && slug(),
        IdRule::Slug64 => within(64) && slug(),
        IdRule::Any40 => within(40),
        IdRule::Any64 => within(64),
        IdRule::Nine => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
    }
}

/// Up to 21 letters and digits that stand for `bytes`, the same in every process and release.
pub(crate) fn scramble(bytes: &[u8], salt: u64, length: usize) -> String {
    const DIGITS: &[u8; 62] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    let quotients = std::iter::successors(Some(xxh3_128_with_seed(bytes, salt)), |rest| Some(rest / 62));
    quotients.take(length).map(|rest| char::from(DIGITS[(rest % 62) as usize])).collect()
}
