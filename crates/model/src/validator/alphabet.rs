//! Makes a pattern over all of Unicode as cheap as one over ASCII.
//!
//! A regex engine copies a class for each repetition, and `\p{L}` has hundreds of ranges, so `\p{L}{1,100}` takes 7 MiB.
//! But a pattern tells only a few groups of characters apart. One character can stand in for each group, in the pattern
//! and in the text alike. ASCII characters stand for themselves.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt::Write;

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

const MAX_GROUPS: usize = 64;
const MAX_CLASSES: usize = 256;

/// The first character of each range beyond ASCII, in order, with the stand-in for that range.
pub(super) struct Alphabet(Vec<(char, char)>);

impl Alphabet {
    /// The pattern over stand-ins, and their alphabet. `None` if it has a backreference or a flag, which compare
    /// characters in other ways, or tells too many groups apart.
    pub fn reduce(pattern: &str) -> Option<(String, Self)> {
        let (mut tokens, mut rest) = (Vec::new(), pattern);
        let (mut groups, mut seen) = (vec![range('\u{80}', char::MAX)], HashSet::new());
        while !rest.is_empty() {
            let (token, after) = rest.split_at_checked(token_length(rest)?)?;
            let is_boundary = matches!(token, r"\b" | r"\B");
            let class = match token.as_bytes() {
                _ if is_boundary => Some(class_of(r"\w")?),
                [b'[' | b'\\' | 0x80.., ..] => Some(class_of(token)?),
                _ => None,
            };
            let class = class.filter(|class| !class.is_ascii());
            if let Some(class) = class.as_ref().filter(|_| seen.insert(token)) {
                groups = split(groups, class);
            }
            if groups.len() > MAX_GROUPS || seen.len() > MAX_CLASSES {
                return None;
            }
            tokens.push((token, class.filter(|_| !is_boundary)));
            rest = after;
        }

        let stand_in = |group: &ClassUnicode| group.ranges()[0].start();
        let mut kept = range('\0', '\x7f');
        groups.iter().map(stand_in).for_each(|first| kept.push(ClassUnicodeRange::new(first, first)));
        let reduced = tokens.into_iter().map(|(token, class)| class.map_or(token.into(), |it| spell(it, &kept)));
        let ranges = groups.iter().flat_map(|group| group.iter().map(move |range| (range.start(), stand_in(group))));
        let mut ranges: Vec<_> = ranges.collect();
        ranges.sort_unstable();
        Some((reduced.collect(), Self(ranges)))
    }

    pub fn translate<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let stand_in = |c: char| self.0[..self.0.partition_point(|(first, _)| *first <= c)].last().map_or(c, |it| it.1);
        if text.is_ascii() { text.into() } else { text.chars().map(stand_in).collect() }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

/// The characters that a class, an escape or a single character matches.
pub(super) fn class_of(token: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(token).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class),
        HirKind::Class(Class::Bytes(class)) => class.to_unicode_class(),
        HirKind::Literal(literal) => str::from_utf8(&literal.0).ok()?.parse().ok().map(|only| range(only, only)),
        _ => None,
    }
}

fn range(first: char, last: char) -> ClassUnicode {
    ClassUnicode::new([ClassUnicodeRange::new(first, last)])
}

/// Divides each group into the part that is in the class and the part that is not.
fn split(groups: Vec<ClassUnicode>, class: &ClassUnicode) -> Vec<ClassUnicode> {
    let halves = groups.into_iter().flat_map(|mut outside| {
        let mut inside = outside.clone();
        inside.intersect(class);
        outside.difference(class);
        [inside, outside]
    });
    halves.filter(|half| !half.ranges().is_empty()).collect()
}

fn spell(mut class: ClassUnicode, kept: &ClassUnicode) -> Cow<'static, str> {
    class.intersect(kept);
    let mut spelled = "[".to_owned();
    for range in class.iter() {
        _ = write!(spelled, r"\x{{{:x}}}-\x{{{:x}}}", u32::from(range.start()), u32::from(range.end()));
    }
    (spelled + "]").into()
}

/// The length of the class, escape, group name or character that `rest` starts with.
fn token_length(rest: &str) -> Option<usize> {
    let through = |end: char| rest.find(end).map(|at| at + 1);
    match rest.as_bytes() {
        [b'\\', b'p' | b'P' | b'x' | b'u', b'{', ..] => through('}'),
        [b'\\', b'u', ..] => Some(6),
        [b'\\', b'x', ..] => Some(4),
        [b'\\', b'p' | b'P', ..] => Some(3),
        [b'\\', ..] => rest[1..].chars().next().map(|escaped| 1 + escaped.len_utf8()),
        [b'[', ..] => class_length(rest),
        [b'(', b'?', b':' | b'=' | b'!', ..] | [b'(', b'?', b'<', b'=' | b'!', ..] => Some(3),
        [b'(', b'?', b'<', ..] | [b'(', b'?', b'P', b'<', ..] => through('>'),
        [b'(', b'?', ..] => None,
        _ => rest.chars().next().map(char::len_utf8),
    }
}

fn class_length(rest: &str) -> Option<usize> {
    let (mut depth, mut bytes) = (0, rest.bytes().zip(1..));
    while let Some((byte, length)) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'[' => depth += 1,
            b']' if depth == 1 => return Some(length),
            b']' => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use fancy_regex::Regex;
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn a_reduced_pattern_matches_the_same_texts() {
        let pieces = r"\p{Lu} \P{Ll} \p{Greek} [^aé] [\]\p{Nd}-] [a-ÿ&&[^é]] é \u00e9 \x{3b1} \xe9 . a \. \s \b ^ $ ? + {1,2} |
                       (?=é) (?!\p{Ll}) (?<=[αβ]) (?<ñ>α) ( ) [ ] \ \1 (?i)";
        let pieces: Vec<_> = pieces.split_whitespace().collect();
        let letters: Vec<_> = "aA.]7 éÉèαβΩ٣\u{a0}\u{2028}語😀".chars().collect();
        let (mut random, mut compared) = (StdRng::seed_from_u64(1), 0);
        for _ in 0..600 {
            let pattern: String =
                (0..random.random_range(1..5)).map(|_| *pieces.choose(&mut random).unwrap()).collect();
            let (Some((reduced, alphabet)), Ok(original)) = (Alphabet::reduce(&pattern), Regex::new(&pattern)) else {
                continue;
            };
            let reduced = Regex::new(&reduced).unwrap();
            for _ in 0..30 {
                let text: String =
                    (0..random.random_range(0..5)).map(|_| letters.choose(&mut random).unwrap()).collect();
                let verdict = reduced.is_match(&*alphabet.translate(&text)).unwrap();
                assert_eq!(verdict, original.is_match(&*text).unwrap(), "{pattern} on {text}");
                compared += 1;
            }
        }
        assert!(compared > 5000, "{compared}");
    }
}
