//! Pictures, stocks and places in cells. The cell itself holds `#VALUE!`, for programs that do not know them.

use roxmltree::Node;

use crate::office::xml::{self, Element};
use crate::office::{Package, Relations};
use crate::{Error, markdown};

pub struct RichValue {
    pub text: String,
    pub is_picture: bool,
}

/// In the order by which cells refer to them. `None` where the cell's own value is the right one.
pub fn read(package: &mut Package, parts: &Relations) -> Result<Vec<Option<RichValue>>, Error> {
    let metadata = package.read_related(parts, "sheetMetadata")?;
    let values = package.read_related(parts, "rdRichValue")?;
    let structures = package.read_related(parts, "rdRichValueStructure")?;
    let (metadata, values, structures) = (xml::parse(&metadata)?, xml::parse(&values)?, xml::parse(&structures)?);
    let metadata = metadata.root_element();
    let values: Vec<_> = values.root_element().children_named("rv").collect();
    let structures: Vec<_> = structures.root_element().children_named("s").collect();
    let rich = metadata.children_named("futureMetadata").filter(|list| list.attr("name") == Some("XLRICHVALUE"));
    let blocks: Vec<_> = rich.flat_map(|list| list.children_named("bk")).collect();

    let resolve = |entry: Node| {
        let block = blocks.get(entry.child("rc")?.number("v")?)?;
        let value = values.get(block.descendant("rvb")?.number("i")?)?;
        let structure = structures.get(value.number("s")?)?;
        let field = |name| {
            let mut fields = structure.children_named("k").zip(value.children_named("v"));
            fields.find(|(key, _)| key.attr("n") == Some(name))?.1.text()
        };
        let is_picture = structure.attr("t")?.to_ascii_lowercase().ends_with("image");
        let text = if is_picture { markdown::image(field("Text")) } else { field("_DisplayString")?.to_owned() };
        Some(RichValue { text, is_picture })
    };
    Ok(metadata.children_named("valueMetadata").flat_map(|list| list.children_named("bk")).map(resolve).collect())
}
