//! PDFs: their text, their pages as pictures, and their vital figures.
//!
//! A page is a list of glyphs at positions. They are collected (`glyphs`), joined into unbroken stretches of a line
//! (`fragments`), and set out as paragraphs and tables (`layout`).

mod fragments;
mod glyphs;
mod layout;

use hayro::hayro_interpret::{InterpreterCache, InterpreterSettings, RenderContent};
use hayro::hayro_syntax::object::{self, Array, Dict, Name};
use hayro::hayro_syntax::page::Page;
use hayro::hayro_syntax::{LoadPdfError, Pdf};
use hayro::vello_cpu::color::palette::css::WHITE;
use hayro::{PixmapSettings, RenderCache, RenderSettings};
use image::{DynamicImage, RgbaImage};
use memchr::memmem;

use self::glyphs::Drawn;
use crate::markdown::{one_line, push_block};
use crate::note::Tally;
use crate::{Error, Facts, Image, ImageLimits, NoteKind, UnreadPage, picture};

const MAX_PAGES: usize = 10_000;
/// About 170 dots an inch on A4.
const RENDERED_SIDE: u32 = 2000;
/// A scan may carry this many real characters: a stamp, a page number, a fax header.
const STAMP_GLYPHS: usize = 200;
/// More shapes than a page's background and rules come to.
const DRAWING_PATHS: usize = 8;

fn open(bytes: &[u8]) -> Result<Pdf, Error> {
    if memmem::find(bytes, b"%PDF-").is_none() {
        return Err(Error::corrupt("it has no PDF header"));
    }
    // The library would salvage a download that broke off, and the missing pages would go unnoticed.
    if memmem::rfind(bytes, b"%%EOF") <= memmem::rfind(bytes, b"endobj") {
        return Err(Error::corrupt("the PDF breaks off before its end"));
    }
    let pdf = Pdf::new(bytes.to_vec()).map_err(|error| match error {
        LoadPdfError::Decryption(_) => Error::Encrypted,
        LoadPdfError::Invalid => Error::corrupt("the PDF's structure cannot be read"),
    })?;
    match pdf.pages().len() {
        0 => Err(Error::corrupt("the PDF has no pages")),
        1..=MAX_PAGES => Ok(pdf),
        pages => Err(Error::TooLarge(format!("it has {pages} pages, and the limit is {MAX_PAGES}"))),
    }
}

pub fn inspect(bytes: &[u8]) -> Result<Facts, Error> {
    let pages = Some(open(bytes)?.pages().len() as u32);
    // The library does not tell, but the trailer, which holds this key, is never compressed.
    let has_value = |at: usize| matches!(bytes[at + 8..].trim_ascii_start().first(), Some(b'0'..=b'9' | b'<'));
    Ok(Facts { pages, encrypted: memmem::find_iter(bytes, b"/Encrypt").any(has_value), ..Facts::default() })
}

pub fn convert(bytes: &[u8], notes: &mut Tally, unread: &mut Vec<UnreadPage>) -> Result<String, Error> {
    let pdf = open(bytes)?;
    let cache = InterpreterCache::new();
    let mut out = String::new();
    let (mut has_text, mut damaged) = (false, 0);
    for (number, page) in (1..).zip(pdf.pages().iter()) {
        let drawn = Drawn::on(page, &cache, RenderContent::PAGE);
        let filled_in = Drawn::on(page, &cache, RenderContent::ANNOTATIONS);
        let mut text = String::new();
        if !drawn.is_garbled() {
            let mut fragments = fragments::join(&drawn.glyphs);
            fragments::insert_by_position(&mut fragments, fragments::join(&filled_in.glyphs));
            text = layout::write(fragments)?;
            notes.add(NoteKind::UnknownCharacter, drawn.unknown + filled_in.unknown);
        }
        has_text |= !text.is_empty();
        push_block(&mut out, &format!("--- Page {number} ---"));
        push_block(&mut out, &text);

        let is_damaged = page.raw().contains_key("Contents") && page.page_stream().is_none();
        damaged += usize::from(is_damaged);
        if let Some(reason) = if is_damaged { Some("it is damaged") } else { why_unread(page, &drawn) } {
            let placeholder = format!("[Page {number} could not be read as text: {reason}.]");
            push_block(&mut out, &placeholder);
            unread.push(UnreadPage { number, placeholder: out.len() - placeholder.len()..out.len() });
        } else {
            notes.add(NoteKind::Image, drawn.images + filled_in.images);
            notes.add(NoteKind::Diagram, usize::from(drawn.has_figure));
            push_block(&mut out, if text.is_empty() { "[blank page]" } else { "" });
        }
        annotations(page, &text, notes, &mut out);
    }
    notes.add(NoteKind::UnreadPage, unread.len());
    notes.add(NoteKind::EmbeddedObject, attachments(&pdf).unwrap_or(0));
    match (has_text, unread.len()) {
        (true, _) => Ok(out),
        (false, 0) => Err(Error::NoText),
        (false, pages) if pages == damaged => Err(Error::corrupt("the PDF's pages cannot be decoded")),
        (false, _) => Err(Error::Scanned { pages: pdf.pages().len() as u32 }),
    }
}

fn why_unread(page: &Page, drawn: &Drawn) -> Option<&'static str> {
    let (width, height) = page.render_dimensions();
    let mostly_picture = drawn.image_area > 0.4 * f64::from(width * height);
    let bare = drawn.glyphs.iter().all(|glyph| glyph.text.trim().is_empty());
    if drawn.is_garbled() {
        Some("its fonts do not say which letters they show")
    } else if (bare && drawn.images > 0) || (mostly_picture && drawn.glyphs.len() < STAMP_GLYPHS && !drawn.has_ocr) {
        Some("it is a scan or a picture")
    } else {
        (bare && drawn.paths > DRAWING_PATHS).then_some("it is a drawing")
    }
}

/// Writes the comments, ticks and answers that the page's text does not show.
fn annotations(page: &Page, shown: &str, notes: &mut Tally, out: &mut String) {
    let Some(annotations) = page.raw().get::<Array>("Annots") else { return };
    let shown = one_line(shown);
    for annotation in annotations.filter_iter::<Dict>() {
        let string = |from: &Dict, key: &str| Some(one_line(&glyphs::text_string(&from.get::<object::String>(key)?)));
        let own = |key| string(&annotation, key);
        let field = |key| own(key).or_else(|| string(&annotation.get::<Dict>("Parent")?, key));
        let unseen = |text: &String| !shown.contains(text);
        let block = match annotation.get::<Name>("Subtype").as_deref() {
            Some(b"FileAttachment") => {
                notes.add(NoteKind::EmbeddedObject, 1);
                None
            }
            Some(b"Widget") => {
                let state = annotation.get::<Name>("AS").map(|state| String::from_utf8_lossy(&state).into_owned());
                let value = state.or_else(|| field("V").filter(unseen));
                value.map(|value| format!("Field {}: {value}", field("TU").or_else(|| field("T")).unwrap_or_default()))
            }
            Some(b"Link" | b"Popup") => None,
            _ => own("Contents").filter(unseen).map(|text| format!("Comment: {text}")),
        };
        push_block(out, &block.unwrap_or_default());
    }
}

fn attachments(pdf: &Pdf) -> Option<usize> {
    let files = pdf.xref().get::<Dict>(pdf.xref().root_id())?.get::<Dict>("Names")?.get::<Dict>("EmbeddedFiles")?;
    Some(files.get::<Array>("Names").map_or(1, |pairs| pairs.raw_iter().count() / 2))
}

/// Whole pages are drawn because scanners often split one into strips or layers, none legible alone.
pub fn render(bytes: &[u8], numbers: &[u32], limits: &ImageLimits) -> Result<Vec<Image>, Error> {
    let pdf = open(bytes)?;
    let cache = RenderCache::new();
    let draw = |number: &u32| {
        let page = number.checked_sub(1).and_then(|index| pdf.pages().get(index as usize));
        let page = page.ok_or_else(|| Error::corrupt(format!("the PDF has no page {number}")))?;
        let (width, height) = page.render_dimensions();
        // The canvas is rounded down to whole pixels.
        let scale = (RENDERED_SIDE.min(limits.max_side) as f32 + 0.5) / width.max(height);
        let canvas = PixmapSettings { x_scale: scale, y_scale: scale, bg_color: WHITE };
        let drawn = hayro::render(page, &cache, &InterpreterSettings::default(), &RenderSettings::default(), &canvas);
        let pixels =
            RgbaImage::from_raw(drawn.width().into(), drawn.height().into(), drawn.data_as_u8_slice().to_vec())
                .ok_or_else(|| Error::corrupt(format!("page {number} cannot be drawn")))?;
        picture::encode_within(DynamicImage::from(pixels).into_rgb8().into(), true, limits)
    };
    numbers.iter().map(draw).collect()
}
