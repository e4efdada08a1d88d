//! Tick boxes that are drawn, and marks that are drawn or typed over a box.

use hayro::kurbo::{self, PathEl, PathSeg, Rect, Shape as _};

use super::device::Drawn;
use super::glyph::Glyph;
use crate::pdf::rules::Rules;
use crate::symbols::{is_empty_box, is_tick, tick_box};

/// In points.
pub const MAX_SIDE: f64 = 26.0;
const MIN_SIDE: f64 = 4.5;
/// A page with more is a map or a plot, and comparing them all would be slow.
const MAX_SHAPES: usize = 2000;

#[derive(Clone, Copy, PartialEq)]
enum Outline {
    Square,
    Round,
    /// A short stroke down and a long one up.
    Tick,
    Other,
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub bounds: Rect,
    outline: Outline,
    stroked: bool,
    filled: bool,
    dark: bool,
}

impl Shape {
    pub fn new(path: &[PathEl], bounds: Rect, stroked: bool, filled: bool, dark: bool) -> Self {
        let segments: Vec<_> = kurbo::segments(path.iter().copied().chain([PathEl::ClosePath])).collect();
        let cover = segments.iter().map(kurbo::ParamCurveArea::signed_area).sum::<f64>().abs() / bounds.area();
        let slants =
            |segment: &PathSeg| matches!(segment, PathSeg::Line(line) if line.bounding_box().size().min_side() > 1.0);
        let outline = match path {
            [PathEl::MoveTo(a), PathEl::LineTo(b), PathEl::LineTo(c)] if stroked => {
                let (left, right) = if a.x < c.x { (a, c) } else { (c, a) };
                let is_tick = left.x < b.x && b.x < right.x && left.y < b.y && b.y - right.y > 1.4 * (b.y - left.y);
                if is_tick { Outline::Tick } else { Outline::Other }
            }
            _ if segments.iter().any(slants) => Outline::Other,
            _ if cover > 0.85 => Outline::Square,
            _ if cover > 0.74 => Outline::Round,
            _ => Outline::Other,
        };
        Self { bounds, outline, stroked, filled, dark }
    }

    fn frame(bounds: Rect) -> Self {
        Self { bounds, outline: Outline::Square, stroked: true, filled: false, dark: true }
    }

    fn may_be_box(&self) -> bool {
        let size = self.bounds.size();
        let fits = size.min_side() >= MIN_SIDE && size.max_side() <= MAX_SIDE.min(1.5 * size.min_side());
        fits && matches!(self.outline, Outline::Square | Outline::Round)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Empty,
    Ticked,
    /// Filled in. This is a tick only where other boxes are empty; elsewhere it is a bullet or a chart's key.
    Solid,
}

struct Found {
    bounds: Rect,
    state: State,
    is_labelled: bool,
    /// The glyphs that it replaces.
    glyphs: Vec<usize>,
}

/// Replaces each box, with whatever is in it, by one glyph.
pub fn read(drawn: &mut Drawn) {
    let mut shapes = std::mem::take(&mut drawn.shapes);
    let short: Vec<Rect> = drawn.rules.iter().filter(|rule| rule.size().max_side() <= MAX_SIDE).copied().collect();
    let squares = Rules::new(&short).grids().into_iter().filter(Rules::is_frame);
    shapes.extend(squares.map(|square| Shape::frame(square.bounds())));
    let typed = drawn
        .glyphs
        .iter()
        .filter(|glyph| glyph.letter > '~' && is_empty_box(glyph.letter) && glyph.angle == drawn.angle);
    shapes.extend(
        typed.map(|glyph| Shape::frame(Rect::from_center_size(glyph.centre(), (0.8 * glyph.size, 0.8 * glyph.size)))),
    );
    if shapes.len() > MAX_SHAPES {
        return;
    }

    let mut outlines: Vec<&Shape> = shapes.iter().filter(|shape| shape.may_be_box()).collect();
    outlines.sort_by(|a, b| b.bounds.area().total_cmp(&a.bounds.area()));
    let mut seen: Vec<Rect> = Vec::new();
    let mut found = Vec::new();
    for outline in &outlines {
        let bounds = outline.bounds;
        if seen.iter().any(|outer| outer.contains(bounds.center())) {
            continue;
        }
        seen.push(bounds);
        // Squares that share a side are a table's cells, or the boxes for a word's letters.
        let shares_side = |other: &&Shape| {
            !bounds.contains(other.bounds.center()) && bounds.inflate(0.15, 0.15).overlaps(other.bounds)
        };
        if !outlines.iter().any(shares_side) {
            found.extend(examine(outline, &shapes, drawn));
        }
    }

    found.iter().flat_map(|found| &found.glyphs).for_each(|index| drawn.glyphs[*index].erase());
    let is_like = |a: Rect, b: Rect| (0.8..1.25).contains(&(a.width() / b.width()));
    for Found { bounds, state, is_labelled, .. } in &found {
        let among_empty = || found.iter().any(|other| other.state == State::Empty && is_like(other.bounds, *bounds));
        let letter = match state {
            State::Solid if !among_empty() && !is_labelled => continue,
            State::Solid if !among_empty() => '■',
            _ => tick_box(*state != State::Empty),
        };
        drawn.rules.retain(|rule| !bounds.inflate(1.5, 1.5).contains_rect(*rule));
        drawn.insert(glyph(letter, *bounds), *bounds);
    }
    for tick in shapes.iter().filter(|shape| shape.outline == Outline::Tick && shape.bounds.width() >= MIN_SIDE) {
        if !drawn.has_figure && !seen.iter().any(|outer| outer.overlaps(tick.bounds)) {
            drawn.insert(glyph('✓', tick.bounds), tick.bounds);
        }
    }
}

pub fn glyph(letter: char, bounds: Rect) -> Glyph {
    let size = bounds.height().clamp(6.0, 12.0);
    // It is set narrow, so that a space parts it from its label.
    let inset = 0.2 * bounds.width();
    Glyph {
        letter,
        left: bounds.x0 + inset,
        right: bounds.x1 - inset,
        baseline: bounds.center().y + 0.35 * size,
        size,
        ..Glyph::default()
    }
}

fn examine(outline: &Shape, shapes: &[Shape], drawn: &Drawn) -> Option<Found> {
    let bounds = outline.bounds;
    let is_within =
        |shape: &&Shape| bounds.contains(shape.bounds.center()) && shape.bounds.width() < 2.0 * bounds.width();
    let (layers, marks): (Vec<&Shape>, Vec<&Shape>) = shapes.iter().filter(is_within).partition(|shape| {
        matches!(shape.outline, Outline::Square | Outline::Round) && shape.bounds.width() > 0.72 * bounds.width()
    });
    let has_dark_fill = layers.iter().any(|layer| layer.filled && layer.dark);
    let is_solid = layers.iter().rfind(|layer| layer.filled).is_some_and(|top| top.dark);
    // A border may also be a dark square under a slightly smaller light one.
    let is_framed =
        layers.iter().any(|layer| layer.stroked) || (has_dark_fill && !is_solid && outline.outline == Outline::Square);
    let is_marked = marks.iter().any(|mark| mark.dark != is_solid || (mark.stroked && !is_solid));

    let is_inside = |glyph: &Glyph| glyph.letter > ' ' && glyph.angle == drawn.angle && bounds.contains(glyph.centre());
    let glyphs: Vec<usize> = (0..drawn.glyphs.len()).filter(|index| is_inside(&drawn.glyphs[*index])).collect();
    let letters = || glyphs.iter().map(|index| drawn.glyphs[*index].letter);
    let is_typed = letters().any(is_empty_box);
    let is_ticked = is_marked || letters().any(is_tick);
    // A typed box with nothing over it is already right.
    if !letters().all(|letter| is_tick(letter) || is_empty_box(letter)) || (is_typed && !is_ticked && glyphs.len() == 1)
    {
        return None;
    }

    let label = drawn.nearest_level_with(bounds.inflate(0.0, 0.5 * bounds.height())).map(|index| &drawn.glyphs[index]);
    let is_near = label.is_some_and(|label| (bounds.x0 - label.right).max(label.left - bounds.x1) < 2.5 * label.size);
    // A box may be alone on its line, under a heading. Any other shape needs text beside it.
    let is_plain_box = is_framed && outline.outline == Outline::Square;
    let text_size = label.or_else(|| drawn.glyphs.last().filter(|_| is_plain_box))?.size;
    let is_plausible = match outline.outline {
        Outline::Round => is_framed && !drawn.has_figure,
        _ if is_framed => is_near || !drawn.has_figure,
        _ => is_solid && (is_near || !drawn.has_figure),
    };
    let state = if is_ticked {
        State::Ticked
    } else if is_solid {
        State::Solid
    } else {
        State::Empty
    };
    (is_plausible && (0.55..2.5).contains(&(bounds.height() / text_size))).then_some(Found {
        bounds,
        state,
        is_labelled: is_near,
        glyphs,
    })
}
