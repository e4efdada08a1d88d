//! Figures as a Markdown table.

use std::fmt;

/// The first column holds labels; the others hold figures, and are aligned to the right.
pub struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(headings: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut table = Self { rows: Vec::new() };
        table.row(headings);
        table
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<String>>) {
        self.rows.push(cells.into_iter().map(Into::into).collect());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, cells) in self.rows.iter().enumerate() {
            writeln!(formatter, "| {} |", cells.join(" | "))?;
            if index == 0 {
                writeln!(formatter, "|---|{}", "--:|".repeat(cells.len().saturating_sub(1)))?;
            }
        }
        Ok(())
    }
}

/// Not a number when there are no samples.
pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut sorted: Vec<f64> = samples.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    match sorted.len() {
        0 => f64::NAN,
        count => sorted[(count - 1) / 2].midpoint(sorted[count / 2]),
    }
}
