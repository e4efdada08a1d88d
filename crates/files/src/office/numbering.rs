//! Works out list labels as Word shows them, so that "see clause 2.1(b)" still points somewhere.

use std::collections::{HashMap, HashSet};

use roxmltree::Node;

use super::xml::Element;
use crate::symbols;

pub const LEVELS: usize = 9;

pub struct Numbering<'a> {
    lists: HashMap<usize, Node<'a, 'a>>,
    definitions: HashMap<usize, Node<'a, 'a>>,
    /// By definition: lists that share one carry on from each other, unless they restart.
    counters: HashMap<usize, [Option<usize>; LEVELS]>,
    begun: HashSet<(usize, usize)>,
}

impl<'a> Numbering<'a> {
    pub fn new(root: Node<'a, 'a>) -> Self {
        let index = |name, id| root.children_named(name).filter_map(|node| Some((node.number(id)?, node))).collect();
        let (lists, definitions) = (index("num", "numId"), index("abstractNum", "abstractNumId"));
        Self { lists, definitions, counters: HashMap::new(), begun: HashSet::new() }
    }

    /// Counts one more item of a list, and returns its label.
    pub fn next_label(&mut self, list_id: usize, depth: usize) -> Option<String> {
        let list = *self.lists.get(&list_id).filter(|_| depth < LEVELS)?;
        let (definition_id, definition) = self.definition(list)?;
        let at_depth = |parent: Node<'a, 'a>, name, depth| {
            parent.children_named(name).find(|node| node.number("ilvl") == Some(depth))
        };
        let level = |depth| {
            let replaced = at_depth(list, "lvlOverride", depth).and_then(|changes| changes.child("lvl"));
            replaced.or_else(|| at_depth(definition, "lvl", depth))
        };
        let start = |depth| level(depth).and_then(|level| level.child("start")?.number("val")).unwrap_or(1);

        let first_use = self.begun.insert((list_id, depth));
        let restart = at_depth(list, "lvlOverride", depth).and_then(|node| node.child("startOverride")?.number("val"));
        let counters = self.counters.entry(definition_id).or_default();
        let next = counters[depth].map_or_else(|| start(depth), |count| count.saturating_add(1));
        counters[depth] = Some(restart.filter(|_| first_use).unwrap_or(next));
        counters[depth + 1..].fill(None);

        let own = level(depth)?;
        if own.property("numFmt") == Some("bullet") {
            let font = own.descendant("rFonts").and_then(|fonts| fonts.attr("ascii"));
            let tick = own.property("lvlText").and_then(|bullet| symbols::box_in(bullet, font));
            return Some(tick.map_or_else(|| "-".to_owned(), |tick| format!("- {tick}")));
        }
        let mut label = own.property("lvlText")?.to_owned();
        for (outer, counter) in counters.iter_mut().enumerate().take(depth + 1) {
            let style =
                level(outer).and_then(|level| level.property("numFmt")).filter(|_| own.child("isLgl").is_none());
            let count = *counter.get_or_insert_with(|| start(outer));
            label = label.replace(&format!("%{}", outer + 1), &spell(count, style.unwrap_or_default()));
        }
        Some(label).filter(|label| !label.trim().is_empty())
    }

    fn definition(&self, list: Node) -> Option<(usize, Node<'a, 'a>)> {
        let id = list.child("abstractNumId")?.number("val")?;
        let own = *self.definitions.get(&id)?;
        let Some(style) = own.property("numStyleLink") else { return Some((id, own)) };
        let linked = self.definitions.iter().filter(|(_, other)| other.property("styleLink") == Some(style));
        linked.map(|(id, other)| (*id, *other)).min_by_key(|(id, _)| *id)
    }
}

/// Writes a count in one of Word's number styles.
pub fn spell(count: usize, style: &str) -> String {
    match style {
        "none" => String::new(),
        "decimalZero" => format!("{count:02}"),
        _ if !(1..4000).contains(&count) => count.to_string(),
        "lowerLetter" => char::from(b'a' + ((count - 1) % 26) as u8).to_string().repeat((count - 1) / 26 + 1),
        "upperLetter" => spell(count, "lowerLetter").to_uppercase(),
        "lowerRoman" => roman(count),
        "upperRoman" => roman(count).to_uppercase(),
        _ => count.to_string(),
    }
}

fn roman(mut count: usize) -> String {
    let values = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    let mut out = String::new();
    for (value, numeral) in values.into_iter().zip("m cm d cd c xc l xl x ix v iv i".split(' ')) {
        out.push_str(&numeral.repeat(count / value));
        count %= value;
    }
    out
}
