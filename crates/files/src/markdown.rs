//! The pieces of Markdown that every converter writes.

use crate::Error;

/// The most cells in one table, empty ones included.
pub const MAX_CELLS: usize = 5_000_000;

pub type Rows = Vec<Vec<String>>;

pub fn too_many_cells() -> Error {
    Error::TooLarge(format!("a table has more than {MAX_CELLS} cells"))
}

/// Appends a block, set off by a blank line. A blank block adds nothing.
pub fn push_block(out: &mut String, block: &str) {
    push_after(out, "\n\n", block);
}

pub fn push_after(out: &mut String, separator: &str, text: &str) {
    let text = text.trim_end().trim_start_matches('\n');
    if !text.is_empty() && !out.is_empty() {
        out.push_str(separator);
    }
    out.push_str(text);
}

pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn link(text: &str, target: &str) -> String {
    if text.trim().is_empty() || text.trim() == target {
        return text.to_owned();
    }
    format!("[{text}]({})", target.replace(' ', "%20").replace('(', "%28").replace(')', "%29"))
}

/// Stands where a picture was.
pub fn image(description: Option<&str>) -> String {
    match description.map(one_line).filter(|description| !description.is_empty()) {
        Some(description) => format!("[image: {description}]"),
        None => "[image]".to_owned(),
    }
}

/// A table whose first row is its header. Rows with nothing in them are dropped.
pub fn table(rows: &[Vec<String>]) -> Result<String, Error> {
    let used = |row: &Vec<String>| row.iter().rposition(|cell| !cell.trim().is_empty()).map(|last| last + 1);
    let width = rows.iter().filter_map(used).max().unwrap_or(0);
    if width.saturating_mul(rows.len()) > MAX_CELLS {
        return Err(too_many_cells());
    }
    let mut out = String::new();
    for (index, row) in rows.iter().filter(|row| used(row).is_some()).enumerate() {
        for column in 0..width {
            out.push_str("| ");
            push_cell(&mut out, row.get(column).map_or("", String::as_str));
            out.push(' ');
        }
        out.push_str("|\n");
        if index == 0 {
            out.push_str(&"| --- ".repeat(width));
            out.push_str("|\n");
        }
    }
    Ok(out)
}

fn push_cell(out: &mut String, cell: &str) {
    for (index, line) in cell.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()).enumerate() {
        if index > 0 {
            out.push_str("<br>");
        }
        for character in line.chars() {
            if character == '|' {
                out.push('\\');
            }
            out.push(character);
        }
    }
}
