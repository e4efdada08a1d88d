//! Makes up a text that a regular expression matches.

use regex_syntax::hir::{Class, Hir, HirKind};

const MAX_BYTES: usize = 4096;
/// The characters to take from a class, where it has one of them.
const PLAIN: [char; 5] = ['a', 'A', '1', '0', '-'];

/// As short as it can be with `min_chars`. `None` for a pattern with a look-around or a back-reference.
pub(super) fn matching(pattern: &str, min_chars: usize) -> Option<String> {
    let pattern = regex_syntax::parse(pattern).ok()?;
    let shortest = text(&pattern, &mut 0)?;
    text(&pattern, &mut min_chars.saturating_sub(shortest.chars().count()))
}

/// Repetitions make up the `lacking` characters.
fn text(pattern: &Hir, lacking: &mut usize) -> Option<String> {
    match pattern.kind() {
        HirKind::Empty | HirKind::Look(_) => Some(String::new()),
        HirKind::Literal(literal) => String::from_utf8(literal.0.to_vec()).ok(),
        HirKind::Class(Class::Unicode(class)) => {
            let holds = |c: &char| class.iter().any(|range| (range.start()..=range.end()).contains(c));
            PLAIN.into_iter().find(holds).or(class.iter().next().map(|range| range.start())).map(String::from)
        }
        HirKind::Class(Class::Bytes(class)) => class.iter().next().map(|range| char::from(range.start()).into()),
        HirKind::Capture(group) => text(&group.sub, lacking),
        HirKind::Alternation(branches) => text(branches.first()?, lacking),
        HirKind::Concat(parts) => parts.iter().try_fold(String::new(), |start, part| {
            Some(start + &text(part, lacking)?).filter(|joined| joined.len() <= MAX_BYTES)
        }),
        HirKind::Repetition(repeated) => {
            let once = text(&repeated.sub, &mut 0)?;
            let (chars, least) = (once.chars().count().max(1), repeated.min as usize);
            let times = least.saturating_add(lacking.div_ceil(chars)).min(repeated.max.unwrap_or(u32::MAX) as usize);
            *lacking = lacking.saturating_sub((times - least) * chars);
            (once.len() * times <= MAX_BYTES).then(|| once.repeat(times))
        }
    }
}
