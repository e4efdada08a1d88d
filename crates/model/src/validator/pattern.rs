//! The `pattern` keyword, within a bound on memory.
//!
//! Compiled patterns live in one cache that is weighed by their size. A validator holds only their text, so the memory
//! that they take does not grow with the number of runs under way.

use std::cell::Cell;
use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use fancy_regex::{Expr, Regex, RegexBuilder};
use jsonschema::{Keyword, ValidationError};
use jsonschema_regex::{RepeatedClass, Search, search_form, to_rust_regex};
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use serde_json::Value;

use super::alphabet::{Alphabet, class_of};
use super::effort::parts;

pub(super) const MAX_BACKTRACKS: usize = 100_000;
/// What matching may add to a pattern, on each thread.
pub(super) const MATCH_CACHE_BYTES: usize = 128 << 10;
const CACHED_BYTES: u64 = 128 << 20;
/// For all of one schema's patterns. They must fit in the cache together.
const MAX_SCHEMA_BYTES: usize = 32 << 20;
/// Estimates of a compiled pattern's size: the least, and what each byte of a literal or range of a class adds.
const BASE_BYTES: usize = 8 << 10;
const STATE_BYTES: usize = 100;
/// A smaller pattern is not worth an [`Alphabet`].
const REDUCED_ABOVE_BYTES: usize = 32 << 10;

/// For matching all the texts in one value.
const MAX_MATCHING_TIME: Duration = Duration::from_secs(2);

thread_local! {
    /// What the check under way on this thread has left. `None` once a pattern has been given up on.
    static TIME_LEFT: Cell<Option<Duration>> = const { Cell::new(None) };
}

/// Runs a check, unless its patterns take too much. Calling that a mismatch would pass the value under `not` or `if`.
pub(super) fn within_limits<T>(check: impl FnOnce() -> T) -> Result<T, String> {
    TIME_LEFT.set(Some(MAX_MATCHING_TIME));
    let verdict = check();
    TIME_LEFT.take().map(|_| verdict).ok_or_else(|| "its texts take too long to match against the patterns".into())
}

static COMPILED: LazyLock<Cache<String, Arc<Compiled>, CompiledSize>> =
    LazyLock::new(|| Cache::with_weighter(16, CACHED_BYTES, CompiledSize));

#[derive(Clone)]
struct CompiledSize;

impl Weighter<String, Arc<Compiled>> for CompiledSize {
    fn weight(&self, _: &String, compiled: &Arc<Compiled>) -> u64 {
        compiled.bytes as u64
    }
}

struct Compiled {
    matcher: Matcher,
    bytes: usize,
}

enum Matcher {
    /// `^[a-z]{1,9}$`, which only needs counting.
    Count(RepeatedClass),
    Regex(Box<Regex>, Option<Alphabet>),
}

impl Compiled {
    fn of(pattern: &str) -> Option<Arc<Self>> {
        COMPILED.get_or_insert_with(pattern, || Self::new(pattern).map(Arc::new).ok_or(())).ok()
    }

    fn new(pattern: &str) -> Option<Self> {
        let source = match prepare(pattern)? {
            Search::RepeatedClass(class) => return Some(Self { matcher: Matcher::Count(class), bytes: BASE_BYTES }),
            Search::Collapsed(source) => source,
        };
        let is_large = estimate(&source)? > REDUCED_ABOVE_BYTES;
        let (reduced, alphabet) = is_large.then(|| Alphabet::reduce(&source)).flatten().unzip();
        let source = reduced.unwrap_or(source);
        let bytes = estimate(&source).filter(|bytes| *bytes <= MAX_SCHEMA_BYTES)?;
        let bytes = bytes + alphabet.as_ref().map_or(0, Alphabet::bytes);
        let mut builder = RegexBuilder::new(&source);
        let regex = builder.backtrack_limit(MAX_BACKTRACKS).delegate_dfa_size_limit(MATCH_CACHE_BYTES).build().ok()?;
        Some(Self { matcher: Matcher::Regex(Box::new(regex), alphabet), bytes })
    }

    /// `None` if it takes too much backtracking.
    fn is_match(&self, text: &str) -> Option<bool> {
        match &self.matcher {
            Matcher::Count(class) => Some(class.is_match(text)),
            Matcher::Regex(regex, alphabet) => {
                let text = alphabet.as_ref().map_or(text.into(), |alphabet| alphabet.translate(text));
                regex.is_match(&*text).ok()
            }
        }
    }
}

/// Translates a pattern from ECMAScript's syntax into the cheapest form that the library knows.
fn prepare(pattern: &str) -> Option<Search> {
    if pattern.len() * STATE_BYTES > MAX_SCHEMA_BYTES {
        return None;
    }
    let translated = to_rust_regex(pattern).ok()?;
    search_form(pattern, &translated).or_else(|| Some(Search::Collapsed(translated.into_owned())))
}

/// About how many bytes the compiled form will take.
fn estimate(source: &str) -> Option<usize> {
    fn states(expr: &Expr) -> usize {
        let inside = expr.children_iter().map(states).fold(0, usize::saturating_add);
        match expr {
            Expr::Repeat { lo, hi, .. } => inside.saturating_mul(if *hi == usize::MAX { *lo } else { *hi }.max(1)),
            Expr::Delegate { inner, .. } => class_of(inner).map_or(inner.len(), |class| class.ranges().len() + 1),
            Expr::Literal { val, .. } => val.len(),
            Expr::Any { .. } => 8,
            _ => inside.max(1),
        }
    }
    Some(states(&Expr::parse_tree(source).ok()?.expr).saturating_mul(STATE_BYTES).saturating_add(BASE_BYTES))
}

/// Refuses a schema whose patterns are too large together. Returns the size of those in `patternProperties`, which the
/// library compiles and the validator holds.
pub(super) fn admit(schema: &Value) -> Result<HeldBytes, String> {
    let (mut seen, mut cached, mut held) = (HashSet::new(), 0, 0_usize);
    for (part, _) in parts(schema) {
        // One that does not compile may be a mere example. Where it is a keyword, the keyword refuses it.
        let pattern = part["pattern"].as_str().filter(|pattern| seen.insert(*pattern));
        cached += pattern.map_or(0, |it| Compiled::of(it).map_or(it.len() * STATE_BYTES, |compiled| compiled.bytes));
        let mut names = part["patternProperties"].as_object().into_iter().flat_map(|named| named.keys());
        loop {
            if held.saturating_add(cached) > MAX_SCHEMA_BYTES {
                let limit = MAX_SCHEMA_BYTES >> 20;
                return Err(format!(
                    "its patterns need over {limit} MiB. Use fewer, or `maxLength` in place of large counts"
                ));
            }
            let Some(name) = names.next() else { break };
            held = held.saturating_add(match prepare(name) {
                Some(Search::Collapsed(source)) => estimate(&source).unwrap_or(BASE_BYTES),
                _ => BASE_BYTES + name.len() * STATE_BYTES,
            });
        }
    }
    HeldBytes::take(held)
}

/// Counts the large patterns that all validators hold together, since runs can keep them alive outside any cache.
#[derive(Debug)]
pub(super) struct HeldBytes(usize);

static HELD: AtomicUsize = AtomicUsize::new(0);

impl HeldBytes {
    const MAX: usize = 256 << 20;
    const ALWAYS_ALLOWED: usize = 256 << 10;

    fn take(bytes: usize) -> Result<Self, String> {
        let (before, taken) = (HELD.fetch_add(bytes, Ordering::Relaxed), Self(bytes));
        if bytes > Self::ALWAYS_ALLOWED && before + bytes > Self::MAX {
            return Err("the gateway has no room now for such large `patternProperties`. Use smaller counts".into());
        }
        Ok(taken)
    }

    pub fn bytes(&self) -> usize {
        self.0
    }
}

impl Drop for HeldBytes {
    fn drop(&mut self) {
        HELD.fetch_sub(self.0, Ordering::Relaxed);
    }
}

pub(super) struct Pattern(String);

impl Pattern {
    pub fn keyword(value: &Value) -> Result<Box<dyn for<'i> Keyword<'i>>, ValidationError<'static>> {
        match value.as_str().filter(|pattern| Compiled::of(pattern).is_some()) {
            Some(pattern) => Ok(Box::new(Self(pattern.to_owned()))),
            None => {
                let quoted = value.to_string();
                Err(ValidationError::custom(format!("{quoted:.200} is not a regular expression, or is too large")))
            }
        }
    }
}

impl<'i> Keyword<'i> for Pattern {
    fn is_valid(&self, value: &'i Value) -> bool {
        let (Some(text), Some(time_left)) = (value.as_str(), TIME_LEFT.get()) else { return true };
        let started = Instant::now();
        let verdict = Compiled::of(&self.0).and_then(|compiled| compiled.is_match(text));
        TIME_LEFT.set(verdict.and(time_left.checked_sub(started.elapsed())));
        verdict.unwrap_or(true)
    }

    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        let problem = || format!("{:.80} does not match \"{:.200}\"", value.to_string(), self.0);
        if self.is_valid(value) { Ok(()) } else { Err(ValidationError::custom(problem())) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pattern_for_names_is_small_and_still_right() {
        for pattern in [r"^\p{L}[\p{L} '-]{1,100}$", r"^(?=.*\p{Lu})(?=[\p{L} '-]{2,101}$)\p{L}"] {
            let compiled = Compiled::new(pattern).unwrap();
            assert!(compiled.bytes < 128 << 10, "{pattern}: {}", compiled.bytes);
            let texts = ["Zoë O'Brien", "Ω語", "R2D2", "A😀", &"É".repeat(101), &"É".repeat(102)];
            assert_eq!(
                texts.map(|text| compiled.is_match(text).unwrap()),
                [true, true, false, false, true, false],
                "{pattern}"
            );
        }
    }

    #[test]
    fn patterns_that_are_too_large_together_are_refused() {
        let names = |count| (0..count).map(|n| (format!(r"^{n}\p{{L}}{{1,100}}$"), json!(true))).collect::<Value>();
        assert!(admit(&json!({"patternProperties": names(2)})).is_ok());
        assert!(admit(&json!({"patternProperties": names(200)})).unwrap_err().contains("32 MiB"));
        assert!(Compiled::new("^(a{1000}b){1000}$").is_none());
    }
}
