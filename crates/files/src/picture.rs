//! Measures an image, and fits it to a model's limits.

use std::io::Cursor;

use image::codecs::gif::GifDecoder;
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngDecoder;
use image::codecs::webp::WebPDecoder;
use image::imageops::FilterType;
use image::metadata::Orientation;
use image::{AnimationDecoder, DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Rgb, RgbImage};

use crate::{Error, Facts, Image, ImageLimits, Note, NoteKind};

const MAX_PIXELS: u64 = 120_000_000;
const JPEG_QUALITY: u8 = 85;
/// An image is not shrunk below this to save bytes: nothing in it could be read.
const SMALLEST_SIDE: u32 = 64;

struct Decoded {
    pixels: DynamicImage,
    format: ImageFormat,
    orientation: Orientation,
    animated: bool,
}

pub fn inspect(bytes: &[u8]) -> Result<Facts, Error> {
    let Decoded { pixels, orientation, animated, .. } = decode(bytes)?;
    let rotated = orientation != Orientation::NoTransforms;
    Ok(Facts { dimensions: Some((pixels.width(), pixels.height())), animated, rotated, ..Facts::default() })
}

pub fn fit(bytes: &[u8], limits: &ImageLimits) -> Result<Image, Error> {
    let Decoded { mut pixels, format, orientation, animated } = decode(bytes)?;
    let fits = accepts(limits, format) && bytes.len() <= limits.max_bytes && scale(&pixels, limits) >= 1.0;
    if fits && !animated && orientation == Orientation::NoTransforms {
        return Ok(Image { changed: false, ..describe(&pixels, format, bytes.to_vec()) });
    }
    // Shrunk first, because turning makes a copy.
    let factor = scale(&pixels, limits);
    pixels = shrink(pixels, factor);
    pixels.apply_orientation(orientation);
    let mut image = encode_within(pixels, format == ImageFormat::Jpeg, limits)?;
    image.notes.extend(animated.then_some(Note { kind: NoteKind::LaterFrames, count: 1 }));
    Ok(image)
}

/// Encodes in the best accepted format that meets the limits, shrinking until one does.
pub fn encode_within(mut pixels: DynamicImage, photograph: bool, limits: &ImageLimits) -> Result<Image, Error> {
    let mut formats = vec![ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::WebP, ImageFormat::Gif];
    if photograph {
        formats.swap(0, 1);
    }
    formats.retain(|format| accepts(limits, *format));
    // The last resorts are no smaller than JPEG.
    formats.truncate(2);
    if formats.is_empty() {
        return Err(Error::CannotFit("none of PNG, JPEG, WebP and GIF is accepted".to_owned()));
    }
    let mut factor = scale(&pixels, limits);
    loop {
        pixels = shrink(pixels, factor);
        let mut smallest = usize::MAX;
        for format in &formats {
            let bytes = encode(&pixels, *format).map_err(|cause| Error::CannotFit(cause.to_string()))?;
            if bytes.len() <= limits.max_bytes {
                return Ok(describe(&pixels, *format, bytes));
            }
            smallest = smallest.min(bytes.len());
        }
        if pixels.width().max(pixels.height()) <= SMALLEST_SIDE {
            return Err(Error::CannotFit(format!("no legible copy is as small as {} bytes", limits.max_bytes)));
        }
        factor = (0.95 * (limits.max_bytes as f64 / smallest as f64).sqrt()).clamp(0.25, 0.9);
    }
}

fn decode(bytes: &[u8]) -> Result<Decoded, Error> {
    let format = image::guess_format(bytes).map_err(|_| Error::corrupt("it does not begin as an image does"))?;
    let failed = |error| match error {
        ImageError::Limits(_) => Error::TooLarge("its pixels do not fit in memory".to_owned()),
        other => Error::corrupt(other),
    };
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(failed)?;
    let (width, height) = decoder.dimensions();
    if u64::from(width) * u64::from(height) > MAX_PIXELS {
        return Err(Error::TooLarge(format!("it has {width}×{height} pixels, and the limit is {MAX_PIXELS}")));
    }
    if format == ImageFormat::Jpeg && !jpeg_is_whole(bytes) {
        return Err(Error::corrupt("the image breaks off before its end"));
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let pixels = DynamicImage::from_decoder(decoder).map_err(failed)?;
    Ok(Decoded { pixels, format, orientation, animated: has_more_frames(bytes, format).unwrap_or(false) })
}

/// The decoder paints what is missing from a JPEG grey, and reports nothing.
fn jpeg_is_whole(bytes: &[u8]) -> bool {
    let mut rest = bytes.get(2..).unwrap_or_default();
    // Segments before the first scan are skipped, since one may hold a whole thumbnail.
    while let [0xFF, 0xC0..=0xD9 | 0xDB..=0xFE, high, low, ..] = rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([*high, *low]))..).unwrap_or_default();
    }
    memchr::memmem::find(rest, b"\xFF\xD9").is_some()
}

fn has_more_frames(bytes: &[u8], format: ImageFormat) -> Option<bool> {
    let reader = Cursor::new(bytes);
    match format {
        ImageFormat::Gif => Some(GifDecoder::new(reader).ok()?.into_frames().nth(1).is_some()),
        ImageFormat::WebP => Some(WebPDecoder::new(reader).ok()?.has_animation()),
        ImageFormat::Png => PngDecoder::new(reader).ok()?.is_apng().ok(),
        ImageFormat::Tiff => {
            let number = |at: usize, size: usize| {
                let (digits, add) = (bytes.get(at..at + size)?.iter(), |sum, byte: &u8| sum << 8 | usize::from(*byte));
                Some(if bytes.starts_with(b"II") { digits.rev().fold(0, add) } else { digits.fold(0, add) })
            };
            // A directory is a count, that many 12-byte entries, and the offset of the next page's directory.
            let directory = number(4, 4)?;
            Some(number(directory + 2 + 12 * number(directory, 2)?, 4)? != 0)
        }
        _ => None,
    }
}

fn accepts(limits: &ImageLimits, format: ImageFormat) -> bool {
    limits.media_types.iter().any(|accepted| accepted.eq_ignore_ascii_case(format.to_mime_type()))
}

fn scale(pixels: &DynamicImage, limits: &ImageLimits) -> f64 {
    let (width, height) = (f64::from(pixels.width()), f64::from(pixels.height()));
    (f64::from(limits.max_side) / width.max(height)).min((limits.max_pixels as f64 / (width * height)).sqrt())
}

fn shrink(pixels: DynamicImage, factor: f64) -> DynamicImage {
    if factor >= 1.0 {
        return pixels;
    }
    let side = |side: u32| ((f64::from(side) * factor + 1e-9) as u32).max(1);
    let (width, height) = (side(pixels.width()), side(pixels.height()));
    // Filtering keeps small print sharp, but takes 16 bytes a pixel; averaging takes none, and serves for big steps.
    if factor > 0.5 && u64::from(pixels.width()) * u64::from(height) < 16_000_000 {
        pixels.resize_exact(width, height, FilterType::CatmullRom)
    } else {
        pixels.thumbnail_exact(width, height)
    }
}

fn encode(pixels: &DynamicImage, format: ImageFormat) -> Result<Vec<u8>, ImageError> {
    let mut out = Cursor::new(Vec::new());
    match format {
        ImageFormat::Jpeg => JpegEncoder::new_with_quality(&mut out, JPEG_QUALITY).encode_image(&on_white(pixels))?,
        _ if pixels.color().has_alpha() => pixels.to_rgba8().write_to(&mut out, format)?,
        _ => pixels.to_rgb8().write_to(&mut out, format)?,
    }
    Ok(out.into_inner())
}

/// Merely dropping the alpha channel would turn dark print on a clear ground into a black square.
fn on_white(pixels: &DynamicImage) -> RgbImage {
    if !pixels.color().has_alpha() {
        return pixels.to_rgb8();
    }
    let clear = pixels.to_rgba8();
    RgbImage::from_fn(clear.width(), clear.height(), |x, y| {
        let [red, green, blue, alpha] = clear.get_pixel(x, y).0;
        Rgb([red, green, blue].map(|level| 255 - (u16::from(255 - level) * u16::from(alpha) / 255) as u8))
    })
}

fn describe(pixels: &DynamicImage, format: ImageFormat, bytes: Vec<u8>) -> Image {
    let media_type = format.to_mime_type().to_owned();
    Image { media_type, width: pixels.width(), height: pixels.height(), changed: true, notes: Vec::new(), bytes }
}
