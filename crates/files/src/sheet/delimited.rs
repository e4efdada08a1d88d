//! CSV and its relatives. Values stay exactly as written, so no date or decimal comma is ever misread.

use std::collections::BTreeMap;

use crate::markdown::{self, MAX_CELLS, Rows};
use crate::{Error, Format};

const SAMPLE_BYTES: usize = 64 << 10;

pub fn convert(text: &str, format: Format) -> Result<String, Error> {
    // Excel's way of stating the delimiter.
    let (text, delimiter) = match text.as_bytes() {
        [b's', b'e', b'p', b'=', delimiter, b'\n', ..] => (&text[6..], *delimiter),
        _ => (text, likeliest_delimiter(text, format)),
    };
    let mut rows = Rows::new();
    let mut cells = 0;
    for record in reader(tighten_quotes(text, delimiter)?.as_bytes(), delimiter).records() {
        let record = record.map_err(Error::corrupt)?;
        cells += record.len();
        if cells > MAX_CELLS {
            return Err(markdown::too_many_cells());
        }
        if record.iter().any(|field| !field.trim().is_empty()) {
            rows.push(record.iter().map(str::to_owned).collect());
        }
    }
    super::titled_table(&rows)
}

fn reader(bytes: &[u8], delimiter: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(bytes)
}

/// The delimiter that splits the most rows alike. A comma loses a tie, since it also turns up in numbers and prose.
fn likeliest_delimiter(text: &str, format: Format) -> u8 {
    let sample = &text.as_bytes()[..text.len().min(SAMPLE_BYTES)];
    if format == Format::Tsv && sample.contains(&b'\t') {
        return b'\t';
    }
    let rows_alike = |delimiter: &u8| {
        let mut by_width = BTreeMap::new();
        for record in reader(sample, *delimiter).byte_records().flatten().filter(|record| record.len() > 1) {
            *by_width.entry(record.len()).or_insert(0) += 1;
        }
        by_width.into_values().max()
    };
    let best = b"|,;\t".iter().copied().max_by_key(rows_alike);
    best.filter(|best| rows_alike(best).is_some()).unwrap_or(b',')
}

/// Mends or reports two things that the reader would misread in silence: it takes `a, "b, c"` for three fields, and
/// lets a quote that is never closed swallow the rest of the file.
fn tighten_quotes(text: &str, delimiter: u8) -> Result<String, Error> {
    let delimiter = char::from(delimiter);
    let mut out = String::with_capacity(text.len());
    let mut rest = text;
    while !rest.is_empty() {
        let mut quoted = 0;
        if delimiter != ' ' && rest.trim_start_matches(' ').starts_with('"') {
            rest = rest.trim_start_matches(' ');
            // A doubled quote reads as one quoted stretch straight after another.
            while let Some(inside) = rest[quoted..].strip_prefix('"') {
                let unclosed = || format!("the quote on line {} is never closed", out.matches('\n').count() + 1);
                quoted += 2 + inside.find('"').ok_or_else(|| Error::corrupt(unclosed()))?;
            }
        }
        let end = rest[quoted..].find([delimiter, '\n']).map_or(rest.len(), |end| quoted + end + 1);
        out.push_str(&rest[..end]);
        rest = &rest[end..];
    }
    Ok(out)
}
