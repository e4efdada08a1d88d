//! Ruling lines, and the grids that they form. Distances are in points.

use std::ops::Range;

use hayro::kurbo::Rect;

/// Lines that are this close are one line, or meet.
const TOUCH: f64 = 3.0;
/// A page with more in either direction is a drawing.
const MAX_RULES: usize = 2000;

/// A level or upright line.
#[derive(Clone, Copy)]
pub struct Rule {
    /// Its y if it is level, and its x if it is upright.
    pub at: f64,
    pub start: f64,
    pub end: f64,
}

impl Rule {
    pub fn covers(&self, place: f64) -> bool {
        self.start <= place && place <= self.end
    }

    fn reaches(&self, place: f64) -> bool {
        self.start - TOUCH <= place && place <= self.end + TOUCH
    }
}

/// Each list is sorted by `at`.
#[derive(Default)]
pub struct Rules {
    pub level: Vec<Rule>,
    pub upright: Vec<Rule>,
}

impl Rules {
    pub fn new(lines: &[Rect]) -> Self {
        let (level, upright): (Vec<&Rect>, _) = lines.iter().partition(|line| line.width() > line.height());
        let level =
            merged(level.iter().map(|line| Rule { at: line.center().y, start: line.x0, end: line.x1 }).collect());
        let upright =
            merged(upright.iter().map(|line| Rule { at: line.center().x, start: line.y0, end: line.y1 }).collect());
        if level.len().max(upright.len()) > MAX_RULES { Self::default() } else { Self { level, upright } }
    }

    /// Swaps left and right.
    pub fn mirror(&mut self) {
        self.level.iter_mut().for_each(|rule| (rule.start, rule.end) = (-rule.end, -rule.start));
        self.upright.iter_mut().for_each(|rule| rule.at = -rule.at);
        self.upright.reverse();
    }

    pub fn has_wall(&self, across: Range<f64>, y: f64) -> bool {
        let rest = &self.upright[self.upright.partition_point(|rule| rule.at < across.start)..];
        rest.iter().take_while(|rule| rule.at < across.end).any(|rule| rule.covers(y))
    }

    pub fn bounds(&self) -> Rect {
        let level = self.level.iter().map(|rule| Rect::new(rule.start, rule.at, rule.end, rule.at));
        let upright = self.upright.iter().map(|rule| Rect::new(rule.at, rule.start, rule.at, rule.end));
        level.chain(upright).reduce(|a, b| a.union(b)).unwrap_or_default()
    }

    pub fn is_frame(&self) -> bool {
        self.level.len() == 2 && self.upright.len() == 2
    }

    /// The sets of lines that cross one another, smallest first.
    pub fn grids(&self) -> Vec<Self> {
        let (mut level, mut upright) = (self.level.clone(), self.upright.clone());
        let meet = |a: &Rule, b: &Rule| a.reaches(b.at) && b.reaches(a.at);
        let mut grids = Vec::new();
        while let Some(first) = upright.pop() {
            let mut grid = Self { level: Vec::new(), upright: vec![first] };
            // How many of the grid's lines have been followed.
            let (mut levels, mut uprights) = (0, 0);
            while uprights < grid.upright.len() {
                grid.level.extend(
                    level.extract_if(.., |rule| grid.upright[uprights..].iter().any(|other| meet(rule, other))),
                );
                uprights = grid.upright.len();
                grid.upright
                    .extend(upright.extract_if(.., |rule| grid.level[levels..].iter().any(|other| meet(rule, other))));
                levels = grid.level.len();
            }
            grid.level.sort_by(|a, b| a.at.total_cmp(&b.at));
            grid.upright.sort_by(|a, b| a.at.total_cmp(&b.at));
            grids.extend((!grid.level.is_empty()).then_some(grid));
        }
        grids.sort_by_cached_key(|grid| grid.bounds().area() as u64);
        grids
    }
}

/// A table's border is often drawn cell by cell, and twice where two cells meet.
fn merged(mut pieces: Vec<Rule>) -> Vec<Rule> {
    pieces.sort_by(|a, b| a.at.total_cmp(&b.at));
    let mut rules: Vec<Rule> = Vec::new();
    let mut rest = pieces.as_mut_slice();
    while let Some(at) = rest.first().map(|first| first.at) {
        let (line, after) = rest.split_at_mut(rest.partition_point(|piece| piece.at <= at + TOUCH));
        line.sort_by(|a, b| a.start.total_cmp(&b.start));
        for piece in line {
            match rules.last_mut().filter(|rule| rule.at == at && rule.reaches(piece.start)) {
                Some(rule) => rule.end = rule.end.max(piece.end),
                None => rules.push(Rule { at, ..*piece }),
            }
        }
        rest = after;
    }
    rules
}
