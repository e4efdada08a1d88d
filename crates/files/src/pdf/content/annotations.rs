//! What lies over a page: the fields of a form, links and comments.

use std::iter::successors;

use hayro::hayro_syntax::object::{self, Array, Dict, Name, Object};
use hayro::hayro_syntax::page::Page;
use hayro::kurbo::{Affine, Point, Rect};

use super::boxes;
use super::device::Drawn;
use super::glyph::Glyph;
use crate::NoteKind;
use crate::markdown::{self, one_line};
use crate::note::Tally;
use crate::pdf::text_string;
use crate::symbols::tick_box;

/// An annotation's flags for being hidden, and for being only printed.
const UNSEEN: u32 = 1 << 1 | 1 << 5;
// A field's flags.
const PASSWORD: u32 = 1 << 13;
const PUSH_BUTTON: u32 = 1 << 16;
const DROP_DOWN: u32 = 1 << 17;
/// Fields may be each other's parents in a circle.
const MAX_ANCESTORS: usize = 16;
/// In points: how far above or beside a field its label may stand.
const LABEL_REACH: f64 = 30.0;

#[derive(Default)]
pub struct Annotations {
    /// The addresses that glyphs link to.
    pub links: Vec<String>,
    pub asides: Vec<String>,
}

/// Puts answers where their fields are, and gives glyphs their links.
pub fn apply(page: &Page, to_page: Affine, drawn: &mut Drawn, notes: &mut Tally) -> Annotations {
    let mut found = Annotations::default();
    let Some(annotations) = page.raw().get::<Array>("Annots") else { return found };
    let mut answers = Vec::new();
    for annotation in annotations.filter_iter::<Dict>() {
        let place =
            annotation.get::<[f64; 4]>("Rect").map(|[a, b, c, d]| to_page.transform_rect_bbox(Rect::new(a, b, c, d)));
        let place = place.filter(|place| place.is_finite() && place.area() > 0.0);
        match annotation.get::<Name>("Subtype").as_deref() {
            Some(b"FileAttachment") => notes.add(NoteKind::EmbeddedObject, 1),
            Some(b"Widget") if annotation.get::<u32>("F").unwrap_or(0) & UNSEEN == 0 => {
                answers.extend(found.field(&Field(annotation), place, drawn));
            }
            Some(b"Link") => found.link(&annotation, place, to_page, drawn),
            Some(b"Widget" | b"Popup") => {}
            _ => {
                let is_shown = place.is_some_and(|place| appearance(drawn, place).next().is_some());
                let is_typed = is_shown && annotation.get::<Name>("Subtype").as_deref() == Some(b"FreeText");
                let text = string(&annotation, "Contents").filter(|text| !text.is_empty() && !is_typed);
                found.asides.extend(text.map(|text| format!("Comment: {text}")));
            }
        }
    }
    answers.into_iter().for_each(|(glyph, place)| drawn.insert(glyph, place));
    found
}

impl Annotations {
    fn link(&mut self, link: &Dict, place: Option<Rect>, to_page: Affine, drawn: &mut Drawn) {
        let Some(address) = link.get::<Dict>("A").and_then(|action| address(&action)) else { return };
        // A link that runs over several lines has four corners for each.
        let corners: Vec<f64> = link.get::<Array>("QuadPoints").map(|all| all.iter().collect()).unwrap_or_default();
        let area = |corners: &[f64; 8]| {
            let points = corners.as_chunks().0.iter().map(|[x, y]| to_page * Point::new(*x, *y));
            points.map(|point| Rect::from_points(point, point)).reduce(|a, b| a.union(b))
        };
        let mut areas: Vec<Rect> = corners.as_chunks().0.iter().filter_map(area).collect();
        areas.extend(place.filter(|_| areas.is_empty()));
        let mut has_text = false;
        for glyph in drawn.glyphs.iter_mut().filter(|glyph| glyph.angle == drawn.angle && glyph.link.is_none()) {
            if areas.iter().any(|area| area.contains(glyph.centre())) {
                glyph.link = Some(self.links.len() as u32);
                has_text |= glyph.letter > ' ';
            }
        }
        if !has_text && !self.links.contains(&address) {
            self.asides.push(format!("Link: {}", markdown::link("", &address)));
        }
        self.links.push(address);
    }

    /// A field's appearance may be stale or missing, or show a whole list, so its value takes its place.
    fn field(&mut self, field: &Field, place: Option<Rect>, drawn: &mut Drawn) -> Option<(Glyph, Rect)> {
        let flags = field.get::<u32>("Ff").unwrap_or(0);
        let is_button = field.get::<Name>("FT").map_or(field.0.contains_key("AS"), |kind| &*kind == b"Btn");
        let state = is_button.then(|| field.state());
        let value = field.value().filter(|_| !is_button && flags & PASSWORD == 0);
        // A script formats the value, and only the appearance has its result.
        let is_formatted = field.get::<Dict>("AA").is_some_and(|actions| actions.contains_key("F"));
        let is_shown = place.is_some_and(|place| appearance(drawn, place).any(|glyph| glyph.letter > ' '));
        let is_list = field.get::<Array>("Opt").is_some() && flags & DROP_DOWN == 0;
        let keeps_appearance = match is_button {
            true => flags & PUSH_BUTTON != 0,
            false => is_shown && flags & PASSWORD == 0 && (is_formatted || (value.is_none() && !is_list)),
        };
        if keeps_appearance {
            return None;
        }
        if let Some(place) = place {
            appearance(drawn, place).for_each(Glyph::erase);
            let added = drawn.shapes.split_off(drawn.printed_shapes);
            drawn.shapes.extend(added.into_iter().filter(|shape| !place.contains(shape.bounds.center())));
            drawn.added_rules.retain(|rule| !place.inflate(1.0, 1.0).contains_rect(*rule));
        }

        let has_label = |place: &Rect| {
            let reach = Rect::new(f64::MIN, place.y0 - LABEL_REACH, f64::MAX, place.y1 + LABEL_REACH / 2.0);
            drawn.glyphs[..drawn.printed_glyphs]
                .iter()
                .any(|glyph| glyph.letter > ' ' && reach.contains(glyph.centre()))
        };
        let Some(place) = place.filter(has_label) else {
            let name = ["TU", "T"].into_iter().find_map(|key| field.get::<object::String>(key));
            let name = name.map(|name| one_line(&text_string(&name))).unwrap_or_default();
            self.asides.extend(state.or(value).map(|answer| format!("Field {name}: {answer}")));
            return None;
        };
        if let Some(state) = state {
            return Some((boxes::glyph(tick_box(state != "Off"), place), place));
        }
        // The answer stands on the first line of a tall field.
        let line = Rect { y1: place.y1.min(place.y0 + 22.0), ..place };
        let (mut glyph, value) = (boxes::glyph(' ', line), value?);
        glyph.spell(&value);
        let width = (0.5 * glyph.size * value.chars().count() as f64).min(place.width() - 4.0).max(0.0);
        glyph.left = match field.get::<u8>("Q") {
            Some(1) => place.center().x - width / 2.0,
            Some(2) => place.x1 - 2.0 - width,
            _ => place.x0 + 2.0,
        };
        glyph.right = glyph.left + width;
        Some((glyph, line))
    }
}

/// The glyphs that annotations drew in a place.
fn appearance(drawn: &mut Drawn, place: Rect) -> impl Iterator<Item = &mut Glyph> {
    let upright = drawn.angle;
    let is_within = move |glyph: &&mut Glyph| {
        let turn = upright - glyph.angle;
        place.contains(if turn == 0 { glyph.centre() } else { super::turn(turn) * glyph.centre() })
    };
    // Text that is too long for its field is drawn on past its edge, so a run goes as its first glyph does.
    let mut within = false;
    drawn.glyphs[drawn.printed_glyphs..].iter_mut().filter(move |glyph| {
        within = is_within(glyph) || (within && !glyph.starts_run);
        within
    })
}

fn string(from: &Dict, key: &str) -> Option<String> {
    Some(one_line(&text_string(&from.get::<object::String>(key)?)))
}

fn address(action: &Dict) -> Option<String> {
    let file = || action.get::<Dict>("F").and_then(|file| string(&file, "UF").or_else(|| string(&file, "F")));
    string(action, "URI").or_else(|| string(action, "F")).or_else(file).filter(|address| !address.is_empty())
}

struct Field<'a>(Dict<'a>);

impl<'a> Field<'a> {
    /// A widget takes what it lacks from the fields above it.
    fn get<T: TryFrom<Object<'a>>>(&self, key: &str) -> Option<T> {
        let lineage = successors(Some(self.0.clone()), |field| field.get::<Dict>("Parent"));
        lineage.take(MAX_ANCESTORS).find_map(|field| field.get::<Object>(key))?.try_into().ok()
    }

    /// The name of a button's state, which is `Off` unless it is ticked.
    fn state(&self) -> String {
        let states = self.0.get::<Dict>("AP").and_then(|appearances| appearances.get::<Dict>("N"));
        // The buttons of a group share one value, which names the state of the chosen one.
        let is_own = |value: &Name| states.as_ref().is_none_or(|states| states.contains_key(&**value));
        let state = self.0.get::<Name>("AS").or_else(|| self.get::<Name>("V").filter(is_own));
        state
            .filter(|state| !state.is_empty())
            .map_or_else(|| "Off".to_owned(), |state| String::from_utf8_lossy(&state).into_owned())
    }

    fn value(&self) -> Option<String> {
        let text = |object: Object| match object {
            Object::String(text) => Some(text_string(&text)),
            Object::Name(name) => Some(String::from_utf8_lossy(&name).into_owned()),
            Object::Number(number) => Some(number.as_f64().to_string()),
            Object::Stream(stream) => Some(text_string(&stream.decoded().ok()?)),
            _ => None,
        };
        let values: Vec<String> = match self.get::<Object>("V")? {
            Object::Array(values) => values.iter::<Object>().filter_map(text).collect(),
            value => vec![text(value)?],
        };
        let options = self.get::<Array>("Opt");
        // An option may be a pair of the value that is stored and the text that is shown.
        let pairs = options.iter().flat_map(|options| options.filter_iter::<Array>());
        let pairs: Vec<Vec<String>> = pairs.map(|pair| pair.iter::<Object>().filter_map(text).collect()).collect();
        let shown = |value| {
            pairs.iter().find(|pair| pair.first() == Some(value)).and_then(|pair| pair.last()).unwrap_or(value).as_str()
        };
        Some(one_line(&values.iter().map(shown).collect::<Vec<_>>().join(", "))).filter(|value| !value.is_empty())
    }
}
