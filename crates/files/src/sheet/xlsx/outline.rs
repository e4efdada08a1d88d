//! What a sheet's XML holds besides its values.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem;
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use crate::Error;
use crate::sheet::{Position, position};

#[derive(Default)]
pub struct Outline {
    /// The XML with the cells cut out, which leaves little enough to parse as a tree.
    pub surround: String,
    pub hidden_rows: Vec<Range<u32>>,
    /// Cells that hold a picture or the like, each with its index among the workbook's rich values.
    pub rich_cells: Vec<(Position, usize)>,
    pub has_link_formulas: bool,
}

impl Outline {
    pub fn read(source: &str) -> Result<Self, Error> {
        let bytes = source.as_bytes();
        let start = memmem::find(bytes, b"sheetData").and_then(|at| Some(at + source[at..].find('>')? + 1));
        let end = memmem::rfind(bytes, b"sheetData").and_then(|at| source[..at].rfind('<'));
        let cells = start.zip(end).filter(|(start, end)| start < end).map_or(0..0, |(start, end)| start..end);
        let mut outline = Self { surround: [&source[..cells.start], &source[cells.end..]].concat(), ..Self::default() };

        // Searching is far quicker than parsing, and most sheets have none of these.
        let cells = &source[cells];
        let values = |name: &'static str| {
            memmem::find_iter(cells.as_bytes(), name).filter_map(move |at| cells.as_bytes().get(at + name.len() + 1))
        };
        outline.has_link_formulas = values("HYPERLINK").chain(values("hyperlink(")).next().is_some();
        if values("hidden=").any(|value| matches!(value, b'1' | b't'))
            || values(" ht=").any(|value| *value == b'0')
            || values("vm=").next().is_some()
        {
            outline.read_cells(cells).map_err(Error::corrupt)?;
        }
        Ok(outline)
    }

    fn read_cells(&mut self, cells: &str) -> quick_xml::Result<()> {
        let mut reader = Reader::from_str(cells);
        let mut row = 0u32;
        loop {
            let tag = match reader.read_event()? {
                Event::Start(tag) | Event::Empty(tag) => tag,
                Event::Eof => return Ok(()),
                _ => continue,
            };
            match tag.local_name().as_ref() {
                "row" => {
                    row = attribute(&tag, "r").and_then(|number| number.parse().ok()).unwrap_or(row.saturating_add(1));
                    if is_hidden(attribute(&tag, "hidden").as_deref(), attribute(&tag, "ht").as_deref()) {
                        self.hidden_rows.push(row.saturating_sub(1)..row);
                    }
                }
                "c" => self.rich_cells.extend(rich_cell(&tag)),
                _ => {}
            }
        }
    }
}

fn attribute<'a>(tag: &'a BytesStart, name: &str) -> Option<Cow<'a, str>> {
    Some(tag.try_get_attribute(name).ok()??.value)
}

fn rich_cell(tag: &BytesStart) -> Option<(Position, usize)> {
    let index = attribute(tag, "vm")?.parse::<usize>().ok()?.checked_sub(1)?;
    Some((position(&attribute(tag, "r")?)?, index))
}

/// A row or column is hidden by a flag, or by having no size.
pub fn is_hidden(flag: Option<&str>, size: Option<&str>) -> bool {
    matches!(flag, Some("1" | "true")) || size.is_some_and(|size| size.parse() == Ok(0.0))
}
