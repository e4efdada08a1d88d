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

/// The space before the text, the text, and the space after it.
pub fn trimmed(text: &str) -> (&str, &str, &str) {
    let (before, rest) = text.split_at(text.len() - text.trim_start().len());
    let (core, after) = rest.split_at(rest.trim_end().len());
    (before, core, after)
}

/// A link with no text, or with its address as its text, is written as the bare address.
pub fn link(text: &str, address: &str) -> String {
    let (before, core, after) = trimmed(text);
    if address.is_empty() || core == address {
        return text.to_owned();
    }
    let mut escaped = String::new();
    for character in address.chars() {
        match character {
            '\0'..=' ' | '(' | ')' | '<' | '>' => escaped += &format!("%{:02X}", u32::from(character)),
            _ => escaped.push(character),
        }
    }
    if core.is_empty() && address.contains(':') {
        return format!("{before}<{escaped}>");
    }
    // A stray bracket would end the link's text early.
    let depth = core.chars().try_fold(0usize, |depth, character| match character {
        '[' => Some(depth + 1),
        ']' => depth.checked_sub(1),
        _ => Some(depth),
    });
    let core = if depth == Some(0) || core.contains("\\[") || core.contains("\\]") {
        core.to_owned()
    } else {
        core.replace('[', "\\[").replace(']', "\\]")
    };
    format!("{before}[{core}]({escaped}){after}")
}

/// Office keeps the place within a link's target apart from the target.
pub fn address(target: Option<&str>, place: Option<&str>) -> String {
    let target = target.unwrap_or_default();
    place
        .filter(|place| !place.is_empty() && !target.contains('#'))
        .map_or_else(|| target.to_owned(), |place| format!("{target}#{place}"))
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
    if !cell.bytes().any(|byte| matches!(byte, b'\n' | b'\r' | b'|')) {
        return out.push_str(cell.trim());
    }
    for (index, line) in cell.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()).enumerate() {
        if index > 0 {
            out.push_str("<br>");
        }
        out.push_str(&line.replace('|', "\\|"));
    }
}
