//! Tables that ruling lines mark out.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::fragment::{self, Fragment, Line, Span};
use super::rows::{self, Row};
use crate::pdf::rules::{Rule, Rules};

/// A fragment, with the rules around it. Each is given by its index among the grid's distinct places.
#[derive(Clone, Copy)]
struct Placed<'a> {
    fragment: Fragment<'a>,
    /// Between which two level rules it lies, wherever they run.
    band: usize,
    walls: (usize, usize),
    /// The bands that its cell covers.
    bands: (usize, usize),
}

struct Grid<'r> {
    rules: &'r Rules,
    /// Where its lines are, with its edges whether drawn or not.
    xs: Vec<f64>,
    ys: Vec<f64>,
}

/// A grid makes several tables where its columns change, as on a form or an invoice.
pub fn tables<'a>(rules: &Rules, fragments: &[Fragment<'a>]) -> Vec<Vec<Row<'a>>> {
    let bounds = rules.bounds();
    let places = |rules: &[Rule], first: f64, last: f64| {
        let mut places: Vec<f64> = [first].into_iter().chain(rules.iter().map(|rule| rule.at)).chain([last]).collect();
        places.dedup_by(|next, kept| *next - *kept < 3.0);
        places
    };
    let grid = Grid {
        rules,
        xs: places(&rules.upright, bounds.x0, bounds.x1),
        ys: places(&rules.level, bounds.y0, bounds.y1),
    };
    if grid.xs.len() < 3 || grid.ys.len() < 2 {
        return Vec::new();
    }
    let inside = fragments.iter().filter(|fragment| bounds.contains((anchor(fragment), fragment.middle())));
    let mut placed: Vec<Placed> = inside.map(|fragment| grid.place(*fragment)).collect();
    grid.lift_merged_cells(&mut placed);
    placed.sort_by_key(|placed| placed.band);
    let bands: Vec<&[Placed]> = placed.chunk_by(|a, b| a.band == b.band).collect();
    grid.sections(&bands).into_iter().map(|section| grid.rows(&bands[section])).collect()
}

/// A point near its start, since text may overflow its cell.
fn anchor(fragment: &Fragment) -> f64 {
    fragment.start + (0.5 * fragment.span.width()).min(fragment.size)
}

impl Grid<'_> {
    fn place<'a>(&self, fragment: Fragment<'a>) -> Placed<'a> {
        let (x, y) = (anchor(&fragment), fragment.middle());
        // The nearest rules on either side of one coordinate that cover the other.
        let around = |rules: &[Rule], places: &[f64], along: f64, across: f64| {
            let (before, after) = rules.split_at(rules.partition_point(|rule| rule.at < along));
            let index = |rule: &Rule| places.partition_point(|place| *place <= rule.at).saturating_sub(1);
            let first = before.iter().rfind(|rule| rule.covers(across)).map_or(0, index).min(places.len() - 2);
            (first, after.iter().find(|rule| rule.covers(across)).map_or(places.len() - 1, index).max(first + 1))
        };
        let band = self.ys.partition_point(|place| *place < y).clamp(1, self.ys.len() - 1) - 1;
        Placed {
            fragment,
            band,
            walls: around(&self.rules.upright, &self.xs, x, y),
            bands: around(&self.rules.level, &self.ys, y, x),
        }
    }

    /// The text of a cell that is merged down over several rows goes in the first of them.
    fn lift_merged_cells(&self, placed: &mut [Placed]) {
        let mut merged: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        let mut first_baselines = vec![f64::INFINITY; self.ys.len()];
        for (index, Placed { fragment, band, walls, bands }) in placed.iter().enumerate() {
            if bands.1 - bands.0 > 1 {
                merged.entry((*bands, *walls)).or_default().push(index);
            } else {
                first_baselines[*band] = first_baselines[*band].min(fragment.baseline);
            }
        }
        for (((top, bottom), _), mut members) in merged {
            members.sort_by(|a, b| placed[*a].fragment.baseline.total_cmp(&placed[*b].fragment.baseline));
            let text: Vec<Fragment> = members.iter().map(|index| placed[*index].fragment).collect();
            // A column that merely lacks rules has a line for each row, or a figure in one of them.
            let is_one_text = text.len() <= 3
                && !text[0].is_figure
                && text
                    .windows(2)
                    .all(|pair| pair[1].continues(&pair[0]) && pair[1].step_from(&pair[0]) < rows::LINE_STEP);
            let off_centre =
                text[0].middle().midpoint(text[text.len() - 1].middle()) - self.ys[top].midpoint(self.ys[bottom]);
            let Some(band) = (top..bottom).find(|band| first_baselines[*band].is_finite()) else { continue };
            if is_one_text && (placed[members[0]].band == band || off_centre.abs() < text[0].size) {
                for index in members {
                    (placed[index].band, placed[index].fragment.baseline) = (band, first_baselines[band]);
                    // They are now on one line, where this keeps them in order.
                    placed[index].fragment.start = text[0].start;
                }
            }
        }
    }

    /// The runs of bands that share their columns. A band with no wall belongs only as a subheading within a run.
    fn sections(&self, bands: &[&[Placed]]) -> Vec<Range<usize>> {
        let mut sections: Vec<Range<usize>> = Vec::new();
        let mut known = BTreeSet::new();
        for (index, band) in bands.iter().enumerate() {
            let y = self.ys[band[0].band].midpoint(self.ys[band[0].band + 1]);
            let inner = self.xs[0] + 3.0..self.xs[self.xs.len() - 1] - 3.0;
            let walls = self.rules.upright.iter().filter(|rule| rule.covers(y) && inner.contains(&rule.at));
            let walls: BTreeSet<u64> = walls.map(|rule| rule.at.to_bits()).collect();
            if walls.is_empty() {
                continue;
            }
            let is_bridged =
                |section: &Range<usize>| bands[section.end..index].iter().map(|band| band.len()).sum::<usize>() <= 2;
            match sections
                .last_mut()
                .filter(|section| is_bridged(section) && (walls.is_subset(&known) || walls.is_superset(&known)))
            {
                Some(section) => {
                    section.end = index + 1;
                    known.extend(walls);
                }
                None => {
                    sections.push(index..index + 1);
                    known = walls;
                }
            }
        }
        sections
    }

    fn rows<'a>(&self, bands: &[&[Placed<'a>]]) -> Vec<Row<'a>> {
        let mut between_walls: BTreeMap<_, Vec<Fragment>> = BTreeMap::new();
        bands
            .iter()
            .copied()
            .flatten()
            .for_each(|placed| between_walls.entry(placed.walls).or_default().push(placed.fragment));
        // Two walls may have several columns of figures between them, which only the gaps tell apart.
        between_walls.retain(|_, fragments| {
            let has_gap = |line: &Line| line.windows(2).any(|pair| pair[1].span.left > pair[0].span.right);
            fragments.iter().filter(|fragment| fragment.is_figure).count() > 1
                && fragment::lines(std::mem::take(fragments)).iter().any(has_gap)
        });
        let widened = |placed: &Placed<'a>| match between_walls.contains_key(&placed.walls) {
            true => placed.fragment,
            false => Fragment {
                span: Span { left: self.xs[placed.walls.0] + 1.0, right: self.xs[placed.walls.1] - 1.0 },
                ..placed.fragment
            },
        };
        let (mut lines, mut ranges) = (Vec::new(), Vec::new());
        for band in bands {
            let start = lines.len();
            lines.extend(fragment::lines(band.iter().map(widened).collect()));
            ranges.push(start..lines.len());
        }
        rows::ruled(&lines, &ranges)
    }
}
