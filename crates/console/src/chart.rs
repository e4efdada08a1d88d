//! Lays out a chart over time. Positions are in percent, so the SVG fills any width and its text keeps its size.

use askama::Template;

/// The room left between two periods' bars, as a share of a period's width.
const GAP: f64 = 0.24;

pub struct Series<'a> {
    pub name: &'a str,
    /// One for each period. None where there is nothing to measure.
    pub values: Vec<Option<f64>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// For what adds up.
    StackedBars,
    Lines,
}

#[derive(Template)]
#[template(path = "chart.html")]
pub struct Chart {
    title: &'static str,
    style: Style,
    /// From the top down.
    scale: [String; 3],
    /// The first, middle and last.
    periods: Vec<String>,
    marks: Vec<Mark>,
}

struct Mark {
    series: usize,
    tip: String,
    /// The middle of its top.
    x: f64,
    y: f64,
    width: f64,
    height: f64,
    /// The mark of the period before, if that has one.
    previous: Option<(f64, f64)>,
}

impl Chart {
    pub fn new(
        title: &'static str,
        style: Style,
        periods: &[String],
        all: &[Series<'_>],
        show: fn(f64) -> String,
    ) -> Self {
        let mut stacks = vec![0.0; periods.len()];
        let mut tops = Vec::new();
        for (index, series) in all.iter().enumerate() {
            for (period, value) in series.values.iter().enumerate() {
                let Some(value) = value.filter(|value| style == Style::Lines || *value > 0.0) else { continue };
                stacks[period] = if style == Style::Lines { value } else { stacks[period] + value };
                tops.push((index, period, value, stacks[period]));
            }
        }
        let ceiling = round_up(tops.iter().map(|(.., top)| *top).fold(0.0, f64::max));
        let slot = 100.0 / periods.len() as f64;
        let mut marks = Vec::<Mark>::new();
        for (series, period, value, top) in tops {
            let follows = period > 0 && all[series].values[period - 1].is_some();
            marks.push(Mark {
                series,
                tip: format!("{}, {}: {}", all[series].name, periods[period], show(value)),
                x: (period as f64 + 0.5) * slot,
                y: 100.0 - top * 100.0 / ceiling,
                width: slot * (1.0 - GAP),
                height: value * 100.0 / ceiling,
                previous: marks.last().filter(|_| follows).map(|mark| (mark.x, mark.y)),
            });
        }
        let labelled = [periods.first(), periods.get(periods.len() / 2), periods.last()];
        let scale = [ceiling, ceiling / 2.0, 0.0].map(show);
        Self { title, style, scale, periods: labelled.into_iter().flatten().cloned().collect(), marks }
    }
}

/// The next number that is round, and whose half is too.
fn round_up(value: f64) -> f64 {
    if value <= 0.0 {
        return 2.0;
    }
    let unit = 10f64.powf(value.log10().floor());
    [2.0, 4.0, 6.0, 8.0].map(|step| step * unit).into_iter().find(|round| *round >= value).unwrap_or(10.0 * unit)
}
