//! Collects what a page draws.

use hayro::hayro_interpret::font::{self, GlyphRun};
use hayro::hayro_interpret::hayro_cmap::WritingMode;
use hayro::hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps, InterpreterCache,
    InterpreterSettings, Paint, RenderContent, SoftMask, TransformExt, interpret_page,
};
use hayro::hayro_syntax::object::{self, Dict, ObjectIdentifier};
use hayro::hayro_syntax::page::Page;
use hayro::kurbo::{Affine, BezPath, PathEl, PathSeg, Point, Rect, Shape as _, Vec2};

use super::boxes::{MAX_SIDE, Shape};
use super::glyph::{self, Glyph};
use super::symbol_runs::SymbolRuns;
use crate::pdf::tags::{TaggedCell, Tags};
use crate::pdf::text_string;

const UNITS_PER_EM: f64 = 1000.0;
/// In points: the thickest line that is a rule, and the shortest.
const RULE_WIDTH: f64 = 3.0;

#[derive(Default)]
pub struct Drawn {
    pub glyphs: Vec<Glyph>,
    /// Thin lines that are level or upright.
    pub rules: Vec<Rect>,
    /// Small paths, any of which may be a tick box or the mark in one.
    pub shapes: Vec<Shape>,
    /// How many of the glyphs and shapes are the page's own. Those of its annotations follow.
    pub printed_glyphs: usize,
    pub printed_shapes: usize,
    /// The rules of annotations, which may strike out text but make no table.
    pub added_rules: Vec<Rect>,
    /// The direction of most of the text.
    pub angle: i8,
    /// Invisible text, which is what OCR lays over a scan.
    pub has_ocr: bool,
    pub images: usize,
    pub image_area: f64,
    pub paths: usize,
    /// Long slanting lines, which charts and diagrams have and tables do not.
    pub has_figure: bool,
}

impl Drawn {
    pub fn on<'a>(page: &Page<'a>, cache: &InterpreterCache<'a>, tags: &Tags) -> Self {
        let (width, height) = page.render_dimensions();
        let bounds = Rect::new(0.0, 0.0, width.into(), height.into());
        let draw = |render_content, device: &mut Collector| {
            let settings = InterpreterSettings { render_content, ..InterpreterSettings::default() };
            let mut context =
                Context::new(page.initial_transform(true).to_kurbo(), bounds, cache, page.xref(), settings);
            interpret_page(page, &mut context, device);
        };
        let mut device = Collector {
            drawn: Self::default(),
            tags,
            page: page.raw().obj_id(),
            symbol_runs: SymbolRuns::of(page),
            sections: Vec::new(),
            unnamed: Vec::new(),
        };
        draw(RenderContent::PAGE, &mut device);
        let Self { glyphs, rules, shapes, image_area, paths, .. } = &device.drawn;
        let printed = (glyphs.len(), shapes.len(), *image_area, *paths);
        let printed_rules = rules.len();
        if page.raw().contains_key("Annots") {
            (device.page, device.sections) = (None, Vec::new());
            draw(RenderContent::ANNOTATIONS, &mut device);
        }
        let Collector { mut drawn, unnamed, .. } = device;
        (drawn.printed_glyphs, drawn.printed_shapes, drawn.image_area, drawn.paths) = printed;
        drawn.added_rules = drawn.rules.split_off(printed_rules);
        if !unnamed.is_empty() {
            let silent = glyph::silent_codes(page);
            for (index, _) in unnamed.into_iter().filter(|(_, code)| silent.contains(code)) {
                drawn
                    .glyphs
                    .get_mut(index)
                    .filter(|glyph| glyph.letter == char::REPLACEMENT_CHARACTER)
                    .map(Glyph::erase);
            }
        }
        drawn
    }

    pub fn is_garbled(&self) -> bool {
        glyph::unknown(&self.glyphs[..self.printed_glyphs]) * 3 > self.printed_glyphs
    }

    /// Turns the lines and shapes as most of the text is turned, and returns that turn.
    pub fn turn_upright(&mut self) -> Affine {
        let mut counts = [0usize; 36];
        self.glyphs.iter().for_each(|glyph| counts[glyph.angle as usize] += 1);
        self.angle = [27, 18, 9, 0].into_iter().max_by_key(|angle| counts[*angle as usize]).unwrap_or(0);
        let turn = super::turn(self.angle);
        let shapes = self.shapes.iter_mut().map(|shape| &mut shape.bounds);
        for bounds in self.rules.iter_mut().chain(&mut self.added_rules).chain(shapes) {
            *bounds = turn.transform_rect_bbox(*bounds);
        }
        turn
    }

    /// Puts a glyph on the line of the text that is level with `place`, and among that text in the order of drawing.
    pub fn insert(&mut self, mut glyph: Glyph, place: Rect) {
        let mut at = self.glyphs.len();
        if let Some(index) = self.nearest_level_with(place) {
            let neighbour = &self.glyphs[index];
            (glyph.baseline, glyph.size) = (neighbour.baseline, neighbour.size);
            at = index + usize::from(neighbour.left < glyph.left);
            // A blank that is written on stays whole, to be erased.
            at += self.glyphs[at..].iter().take_while(|glyph| matches!(glyph.letter, '_' | '.' | '…')).count();
        }
        self.glyphs.insert(at, Glyph { angle: self.angle, starts_run: true, ..glyph });
    }

    pub fn nearest_level_with(&self, place: Rect) -> Option<usize> {
        let is_level =
            |glyph: &Glyph| (glyph.centre().y - place.center().y).abs() < (0.5 * place.height()).max(0.5 * glyph.size);
        let distance = |glyph: &Glyph| {
            (place.x0 - glyph.right).max(glyph.left - place.x1).abs() + (glyph.centre().y - place.center().y).abs()
        };
        let level = self
            .glyphs
            .iter()
            .enumerate()
            .filter(|(_, glyph)| glyph.angle == self.angle && is_level(glyph) && glyph.letter > ' ');
        level.min_by(|(_, a), (_, b)| distance(a).total_cmp(&distance(b))).map(|(index, _)| index)
    }
}

struct Collector<'t> {
    drawn: Drawn,
    tags: &'t Tags,
    page: Option<ObjectIdentifier>,
    symbol_runs: SymbolRuns,
    sections: Vec<Section>,
    /// The index and code of each glyph that its font does not name.
    unnamed: Vec<(usize, u32)>,
}

/// A stretch of marked content that is still open.
struct Section {
    first_glyph: usize,
    /// The text that it says its glyphs stand for.
    actual_text: Option<String>,
    cell: Option<TaggedCell>,
}

impl<'a> Device<'a> for Collector<'_> {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, mode: &DrawMode) {
        let Some(first) = run.glyphs().first() else { return };
        let symbols = self.symbol_runs.font(run);
        self.drawn.has_ocr |= matches!(mode, DrawMode::Invisible);
        // The glyphs of a run share their font, size and direction.
        let [a, b, c, d, ..] = (props.transform * first.transform()).as_coeffs();
        let is_vertical = matches!(run.writing_mode(), WritingMode::Vertical);
        let along = if is_vertical { Vec2::new(-c, -d) } else { Vec2::new(a, b) };
        let (unit, size) = (along.length(), Vec2::new(c, d).length() * UNITS_PER_EM);
        if !(unit * size).is_normal() {
            return;
        }
        let direction = along / unit;
        let to_line = Affine::new([direction.x, -direction.y, direction.y, direction.x, 0.0, 0.0]) * props.transform;
        let angle = (along.atan2().to_degrees() / 10.0).round().rem_euclid(36.0) as i8;
        let cell = self.sections.last().and_then(|section| section.cell);

        let start = self.drawn.glyphs.len();
        for source in run.glyphs() {
            let advance = match &**source {
                _ if is_vertical => Some(UNITS_PER_EM as f32),
                font::Glyph::Outline(outline) => outline.advance_width(),
                font::Glyph::Type3(drawn) => drawn.advance_width(),
            };
            let Point { x: left, y: baseline } = to_line * source.transform().translation().to_point();
            let right = left + unit * advance.map_or(UNITS_PER_EM / 2.0, f64::from).max(0.0);
            let starts_run = self.drawn.glyphs.len() == start;
            let mut glyph = Glyph {
                letter: '\0',
                spelling: None,
                left,
                right,
                baseline,
                size,
                angle,
                starts_run,
                struck: false,
                link: None,
                cell,
            };
            let said = source.as_unicode();
            if said.is_none() {
                self.unnamed.push((self.drawn.glyphs.len(), source.char_code()));
            }
            glyph.read(said, source.char_code(), symbols);
            if (right + baseline).is_finite() {
                self.drawn.glyphs.push(glyph);
            }
        }
        close_letter_spacing(&mut self.drawn.glyphs[start..]);
    }

    fn draw_image(&mut self, image: Image<'a, '_>, props: ImageDrawProps<'a>) {
        self.drawn.images += 1;
        self.drawn.image_area +=
            props.transform.determinant().abs() * f64::from(image.width()) * f64::from(image.height());
    }

    fn draw_path(&mut self, path: &BezPath, props: DrawProps<'a>, mode: &DrawMode) {
        let drawn = &mut self.drawn;
        // A whole line of outlined letters may be one path; a rectangle has five elements.
        drawn.paths += path.elements().len().div_ceil(5);
        let path = props.transform * path;
        let stroked = matches!(mode, DrawMode::Stroke(_) | DrawMode::FillAndStroke(..));
        let filled = matches!(mode, DrawMode::Fill(_) | DrawMode::FillAndStroke(..));
        let is_rule = |bounds: &Rect| bounds.size().min_side() <= RULE_WIDTH && bounds.size().max_side() > RULE_WIDTH;
        let mut outer: Option<Rect> = None;
        for piece in
            path.elements().chunk_by(|_, next| !matches!(next, PathEl::MoveTo(_))).filter(|piece| piece.len() > 1)
        {
            let bounds = piece.bounding_box();
            if !bounds.is_finite() || !matches!(piece[0], PathEl::MoveTo(_)) {
                continue;
            }
            let is_small = bounds.size().max_side() <= MAX_SIDE;
            if is_rule(&bounds) {
                drawn.rules.push(bounds);
                continue;
            }
            for segment in hayro::kurbo::segments(piece.iter().copied()) {
                let PathSeg::Line(line) = segment else { continue };
                let extent = line.bounding_box();
                drawn.has_figure |= !is_small && extent.size().min_side() > 10.0;
                drawn.rules.extend((stroked && is_rule(&extent) && extent.size().min_side() < 1.0).then_some(extent));
            }
            if is_small && bounds.size().min_side() > 1.0 {
                // A piece within another of the same path is a hole in it.
                let is_hole = filled && outer.replace(bounds).is_some_and(|outer| outer.contains_rect(bounds));
                drawn.shapes.push(Shape::new(piece, bounds, stroked, filled, is_dark(&props.paint) && !is_hole));
            }
        }
    }

    fn begin_marked_content(&mut self, _: &[u8], properties: Option<&Dict<'_>>) {
        let actual_text = properties.and_then(|properties| properties.get::<object::String>("ActualText"));
        let own = properties.and_then(|properties| self.tags.cell(self.page?, properties.get("MCID")?));
        self.sections.push(Section {
            first_glyph: self.drawn.glyphs.len(),
            actual_text: actual_text.map(|text| text_string(&text)),
            cell: own.or(self.sections.last().and_then(|outer| outer.cell)),
        });
    }

    fn end_marked_content(&mut self) {
        let Some(Section { first_glyph, actual_text: Some(text), .. }) = self.sections.pop() else { return };
        let Some((first, rest)) = self.drawn.glyphs[first_glyph..].split_first_mut() else { return };
        first.spell(&text);
        for glyph in rest {
            if (glyph.baseline - first.baseline).abs() < 0.6 * first.size {
                (first.left, first.right) = (first.left.min(glyph.left), first.right.max(glyph.right));
            }
            glyph.erase();
        }
    }

    fn push_clip_path(&mut self, _: &ClipPath) {}
    fn pop_clip(&mut self) {}
    fn push_transparency_group(&mut self, _: f32, _: Option<SoftMask<'a>>, _: BlendMode, _: bool, _: bool) {}
    fn pop_transparency_group(&mut self) {}
}

fn is_dark(paint: &Paint) -> bool {
    let Paint::Color(colour) = paint else { return false };
    let [red, green, blue, opacity] = colour.to_rgba().components();
    opacity > 0.5 && 0.3 * red + 0.6 * green + 0.1 * blue < 0.6
}

/// The letters of a spaced-out heading are all the same way apart, and still one word. Figures so set may be several.
fn close_letter_spacing(run: &mut [Glyph]) {
    let gap = |pair: &[Glyph]| (pair[1].left - pair[0].right) / pair[0].size;
    if run.len() < 4 || !run.windows(2).all(|pair| gap(pair) > 0.08) {
        return;
    }
    let spacing = run.windows(2).map(gap).fold(f64::INFINITY, f64::min);
    if spacing < 0.5 && run.iter().any(|glyph| glyph.letter.is_alphabetic()) {
        run.iter_mut().for_each(|glyph| glyph.right += spacing * glyph.size);
    }
}
