//! Word's styles, as far as they make a paragraph a heading or a list item, or a run a symbol.

use std::collections::HashMap;
use std::iter::successors;

use roxmltree::Node;

use crate::office::xml::Element;
use crate::symbols::SymbolFont;

/// Styles may be based on each other in a circle.
const MAX_ANCESTORS: usize = 16;

pub struct Styles<'a>(HashMap<&'a str, Node<'a, 'a>>);

impl<'a> Styles<'a> {
    pub fn new(root: Node<'a, 'a>) -> Self {
        Self(root.children_named("style").filter_map(|style| Some((style.attr("styleId")?, style))).collect())
    }

    /// From 1 to 6.
    pub fn heading_level(&self, paragraph: Node) -> Option<usize> {
        let level = self.lineage(paragraph).find_map(|node| {
            // Built-in styles keep their English names in every language, unlike their ids.
            let name = node.property("name").unwrap_or_default().to_ascii_lowercase();
            let named =
                if name == "title" { Some(1) } else { name.strip_prefix("heading ").and_then(|n| n.parse().ok()) };
            named.or_else(|| Some(node.child("pPr")?.child("outlineLvl")?.number("val")?.saturating_add(1)))
        })?;
        (1..=9).contains(&level).then_some(level.min(6))
    }

    /// The id of the paragraph's list, and its depth in it.
    pub fn list_place(&self, paragraph: Node) -> Option<(usize, usize)> {
        let inherited = |name| {
            self.lineage(paragraph).find_map(|node| node.child("pPr")?.child("numPr")?.child(name)?.number("val"))
        };
        Some((inherited("numId")?, inherited("ilvl").unwrap_or(0)))
    }

    /// Takes a run's properties.
    pub fn symbol_font(&self, run: Node) -> Option<SymbolFont> {
        let of_style = || self.0.get(run.property("rStyle")?)?.child("rPr")?.child("rFonts");
        let fonts = run.child("rFonts").or_else(of_style)?;
        SymbolFont::named(fonts.attr("ascii").or(fonts.attr("hAnsi"))?)
    }

    /// The paragraph, its style, and the styles behind that.
    fn lineage<'n>(&'n self, paragraph: Node<'n, 'n>) -> impl Iterator<Item = Node<'n, 'n>> {
        let parent = |node: &Node<'n, 'n>| -> Option<Node<'n, 'n>> {
            let id = node.property("basedOn").or_else(|| node.child("pPr")?.property("pStyle"))?;
            self.0.get(id).copied()
        };
        successors(Some(paragraph), parent).take(MAX_ANCESTORS)
    }
}
