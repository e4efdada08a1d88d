//! XML by local names, so that the strict and the transitional namespaces read alike.

use roxmltree::{Document, Node};

use crate::note::Tally;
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

/// The text under a node, with a line for each paragraph.
pub fn plain_text(node: Node) -> String {
    let pieces = node.descendants().filter_map(|node| match node.name() {
        "t" => node.text(),
        "p" | "br" => Some("\n"),
        _ => None,
    });
    pieces.collect::<String>().trim().to_owned()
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
