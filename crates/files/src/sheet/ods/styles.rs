//! The styles of cells, as far as they change what a cell says.

use std::collections::HashMap;
use std::iter::successors;

use roxmltree::Node;

use crate::office::xml::Element;
use crate::sheet::display::Font;
use crate::sheet::number_format::NumberFormat;
use crate::symbols::SymbolFont;

/// Styles may be based on each other in a circle.
const MAX_ANCESTORS: usize = 16;

pub struct CellStyle {
    /// Enough of the number format to tell what its colours mean. Only a format with several sections has one.
    pub colours: Option<NumberFormat>,
    pub font: Font,
}

/// By name. Takes the roots of the parts that hold styles.
pub fn read<'a>(roots: [Node<'a, 'a>; 2]) -> HashMap<&'a str, CellStyle> {
    let lists = roots.into_iter().flat_map(|root| root.children()).filter(|list| list.name().ends_with("styles"));
    let (cells, numbers): (HashMap<_, _>, HashMap<_, _>) = lists
        .flat_map(|list| list.children())
        .filter(|style| style.attr("family").is_none_or(|family| family == "table-cell"))
        .filter_map(|style| Some((style.attr("name")?, style)))
        .partition(|(_, style)| style.name() == "style");
    let resolve = |style: Node<'a, 'a>| {
        let parent = |style: &Node<'a, 'a>| cells.get(style.attr("parent-style-name")?).copied();
        let lineage = || successors(Some(style), parent).take(MAX_ANCESTORS);
        let text = |name| lineage().find_map(|style| style.child("text-properties")?.attr(name));
        let number = lineage().find_map(|style| numbers.get(style.attr("data-style-name")?));
        CellStyle {
            colours: number.and_then(|number| outline(*number, &numbers)),
            font: Font {
                symbols: text("font-name").and_then(SymbolFont::named),
                struck: text("text-line-through-style").is_some_and(|line| line != "none"),
            },
        }
    };
    cells.iter().map(|(name, style)| (*name, resolve(*style))).collect()
}

/// A number style names other styles for its conditions, and is itself the last section.
fn outline(style: Node, numbers: &HashMap<&str, Node>) -> Option<NumberFormat> {
    let mut code = String::new();
    for map in style.children_named("map") {
        let condition = map.attr("condition")?.trim_start_matches("value()").replace("!=", "<>");
        code += &format!("[{condition}]{};", section(*numbers.get(map.attr("apply-style-name")?)?));
    }
    (!code.is_empty()).then(|| NumberFormat::parse(&(code + &section(style))))
}

fn section(style: Node) -> String {
    let colour = match style
        .child("text-properties")
        .and_then(|text| text.attr("color"))
        .map(str::to_ascii_lowercase)
        .as_deref()
    {
        None => "",
        Some("#000000") => "[black]",
        Some("#ffffff") => "[white]",
        Some("#ff0000") => "[red]",
        Some("#00ff00") => "[green]",
        Some("#0000ff") => "[blue]",
        Some("#ffff00") => "[yellow]",
        Some("#ff00ff") => "[magenta]",
        Some("#00ffff") => "[cyan]",
        Some(_) => "[color9]",
    };
    let literals: String = style.children().filter_map(|piece| piece.text()).collect();
    format!("{colour}\"{}\"{}", literals.replace('"', ""), if style.name() == "text-style" { "@" } else { "0" })
}
