//! PDFs: their text, their pages as pictures, and their vital figures.
//!
//! A page is a list of glyphs and lines at positions. Its `content` is read into fragments of text, and its `layout`
//! sets them out as paragraphs and tables, with the help of its `rules` and the file's `tags`.

mod content;
mod layout;
mod rules;
mod tags;

use hayro::hayro_interpret::{InterpreterCache, InterpreterSettings};
use hayro::hayro_syntax::object::{Array, Dict};
use hayro::hayro_syntax::{LoadPdfError, Pdf};
use hayro::vello_cpu::color::palette::css::WHITE;
use hayro::{PixmapSettings, RenderCache, RenderSettings};
use image::{DynamicImage, RgbaImage};
use memchr::memmem;

use self::tags::Tags;
use crate::markdown::push_block;
use crate::note::Tally;
use crate::{Error, Facts, Image, ImageLimits, NoteKind, UnreadPage, picture};

const MAX_PAGES: usize = 10_000;
/// About 170 dots an inch on A4.
const RENDERED_SIDE: u32 = 2000;
const UNCERTAIN: &str = "[The layout of this page is uncertain: a value may not stand beside its own label.]";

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
    let catalog = pdf.xref().get::<Dict>(pdf.xref().root_id()).unwrap_or_default();
    let tags = Tags::read(&catalog);
    let mut out = String::new();
    let (mut has_text, mut damaged) = (false, 0);
    for (number, page) in (1..).zip(pdf.pages().iter()) {
        let content = content::read(page, &cache, &tags, notes);
        let layout::Text { text, is_uncertain } = layout::write(&content, &tags)?;
        has_text |= !text.is_empty();
        notes.add(NoteKind::UncertainLayout, usize::from(is_uncertain));
        push_block(&mut out, &format!("--- Page {number} ---"));
        push_block(&mut out, if is_uncertain { UNCERTAIN } else { "" });
        push_block(&mut out, &text);

        let is_damaged = page.raw().contains_key("Contents") && page.page_stream().is_none();
        damaged += usize::from(is_damaged);
        if let Some(reason) = if is_damaged { Some("it is damaged") } else { content.unread } {
            let placeholder = format!("[Page {number} could not be read as text: {reason}.]");
            push_block(&mut out, &placeholder);
            unread.push(UnreadPage { number, placeholder: out.len() - placeholder.len()..out.len() });
        } else {
            push_block(&mut out, if text.is_empty() { "[blank page]" } else { "" });
        }
        content.asides.iter().for_each(|aside| push_block(&mut out, aside));
    }
    notes.add(NoteKind::UnreadPage, unread.len());
    notes.add(NoteKind::EmbeddedObject, attachments(&catalog).unwrap_or(0));
    notes.add(NoteKind::FormControl, usize::from(is_xml_form(&catalog)));
    match (has_text, unread.len()) {
        (true, _) => Ok(out),
        (false, 0) => Err(Error::NoText),
        (false, pages) if pages == damaged => Err(Error::corrupt("the PDF's pages cannot be decoded")),
        (false, _) => Err(Error::Scanned { pages: pdf.pages().len() as u32 }),
    }
}

/// Decodes a string that is not page content.
fn text_string(bytes: &[u8]) -> String {
    /// PDF's own encoding differs from Latin-1 in the codes from 80 to A0.
    const DIFFERENCES: &str = "•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž\u{FFFD}€";
    if let Some((encoding, _)) = encoding_rs::Encoding::for_bom(bytes) {
        return encoding.decode_with_bom_removal(bytes).0.into_owned();
    }
    let differing = |byte: u8| DIFFERENCES.chars().nth(usize::from(byte.checked_sub(0x80)?));
    bytes.iter().filter(|byte| **byte != 0).map(|byte| differing(*byte).unwrap_or(char::from(*byte))).collect()
}

/// A form that keeps its fields and answers in XFA, which only Adobe's programs show.
fn is_xml_form(catalog: &Dict) -> bool {
    let has_fields = |form: &Dict| form.get::<Array>("Fields").is_some_and(|fields| fields.raw_iter().next().is_some());
    catalog.get::<Dict>("AcroForm").is_some_and(|form| form.contains_key("XFA") && !has_fields(&form))
}

fn attachments(catalog: &Dict) -> Option<usize> {
    let files = catalog.get::<Dict>("Names")?.get::<Dict>("EmbeddedFiles")?;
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
