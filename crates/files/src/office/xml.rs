//! XML by local names, so that the strict and the transitional namespaces read alike.

use roxmltree::{Document, Node};

use super::Relations;
use crate::note::Tally;
use crate::symbols::SymbolFont;
use crate::{Error, NoteKind, markdown};

pub fn parse(source: &str) -> Result<Document<'_>, Error> {
    Document::parse(source).map_err(Error::corrupt)
}

pub trait Element<'a>: Copy {
    fn name(self) -> &'a str;
    fn attr(self, name: &str) -> Option<&'a str>;
    /// The `r:id` attribute, which may stand beside a plain `id`.
    fn relation_id(self) -> Option<&'a str>;
    fn children_named(self, name: &'static str) -> impl Iterator<Item = Self>;
    fn descendants_named(self, name: &'static str) -> impl Iterator<Item = Self>;

    fn child(self, name: &'static str) -> Option<Self> {
        self.children_named(name).next()
    }

    fn descendant(self, name: &'static str) -> Option<Self> {
        self.descendants_named(name).next()
    }

    /// The `val` of a child, which is how Word stores a property.
    fn property(self, name: &'static str) -> Option<&'a str> {
        self.child(name)?.attr("val")
    }

    /// Whether a child that stands for a switch is there, and not set to off.
    fn is_on(self, name: &'static str) -> bool {
        self.child(name).is_some_and(|node| !matches!(node.attr("val"), Some("0" | "false" | "off")))
    }

    fn number(self, attribute: &str) -> Option<usize> {
        self.attr(attribute)?.parse().ok()
    }
}

impl<'a, 'input: 'a> Element<'a> for Node<'a, 'input> {
    fn name(self) -> &'a str {
        self.tag_name().name()
    }

    fn attr(self, name: &str) -> Option<&'a str> {
        self.attributes().find(|attribute| attribute.name() == name).map(|attribute| attribute.value())
    }

    fn relation_id(self) -> Option<&'a str> {
        self.attributes().find(|found| found.name() == "id" && found.namespace().is_some()).map(|found| found.value())
    }

    fn children_named(self, name: &'static str) -> impl Iterator<Item = Self> {
        self.children().filter(move |node| node.name() == name)
    }

    fn descendants_named(self, name: &'static str) -> impl Iterator<Item = Self> {
        self.descendants().filter(move |node| node.name() == name)
    }
}

/// The text under a node, with its links, and a line for each paragraph.
pub fn plain_text(node: Node, links: &Relations) -> String {
    let mut out = String::new();
    for node in node.descendants() {
        match node.name() {
            "t" => out.push_str(&run_text(node, links)),
            "p" | "br" => out.push('\n'),
            _ => {}
        }
    }
    out.trim().to_owned()
}

/// The `t` of a run in a slide or a drawing, with its symbols and its link.
pub fn run_text(text: Node, links: &Relations) -> String {
    let written = text.text().unwrap_or_default();
    let Some(style) = text.prev_sibling_element() else { return written.to_owned() };
    let font = |name| SymbolFont::named(style.child(name)?.attr("typeface")?);
    // The symbol font draws only private characters, and the Latin font all the others.
    let (symbol, latin) = (font("sym"), font("latin"));
    let spell = |letter| symbol.filter(|_| letter >= '\u{F000}').or(latin).map_or(letter, |font| font.draws(letter));
    let spelled: String = written.chars().map(spell).collect();
    let address = style.child("hlinkClick").and_then(|click| links.address(click.relation_id()));
    address.filter(|_| !spelled.trim().is_empty()).map(|address| markdown::link(&spelled, address)).unwrap_or(spelled)
}

/// Where a click on a whole shape or picture leads.
pub fn click_address<'a>(shape: Node, links: &'a Relations) -> Option<&'a str> {
    let names = shape.descendants().find(|node| matches!(node.name(), "cNvPr" | "docPr"))?;
    links.address(names.child("hlinkClick")?.relation_id())
}

/// Notes a picture, chart or the like as left out, and returns what stands in its place.
pub fn left_out(drawing: Node, notes: &mut Tally) -> String {
    let (kind, placeholder) = if drawing.descendant("chart").is_some() {
        (NoteKind::Chart, "[chart]".to_owned())
    } else if drawing.descendant("relIds").is_some() {
        (NoteKind::Diagram, "[diagram]".to_owned())
    } else if drawing.descendants().any(|node| matches!(node.name(), "object" | "oleObj" | "videoFile" | "audioFile")) {
        (NoteKind::EmbeddedObject, "[embedded object]".to_owned())
    } else if drawing.descendants().any(|node| matches!(node.name(), "blip" | "imagedata")) {
        (NoteKind::Image, markdown::image(drawing.descendants().find_map(|node| node.attr("descr"))))
    } else {
        return String::new();
    };
    notes.add(kind, 1);
    placeholder
}

/// An equation on one line.
pub fn equation(node: Node) -> String {
    let inner: String = node.children().map(equation).collect();
    let symbol = |name, default| node.first_element_child().and_then(|style| style.property(name)).unwrap_or(default);
    match node.name() {
        "t" => node.text().unwrap_or_default().to_owned(),
        _ if inner.is_empty() => inner,
        "num" => format!("({inner})/"),
        "den" => format!("({inner})"),
        "sup" => format!("^({inner})"),
        "sub" => format!("_({inner})"),
        "deg" => format!("[{inner}]"),
        "rad" => format!("√({inner})"),
        "d" => format!("{}{inner}{}", symbol("begChr", "("), symbol("endChr", ")")),
        "nary" => format!("{}{inner}", symbol("chr", "∫")),
        _ => inner,
    }
}
