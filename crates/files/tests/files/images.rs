#![allow(clippy::unwrap_used, reason = "test support")]

use std::io::Cursor;

use image::codecs::gif::GifEncoder;
use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, Frame, ImageEncoder, ImageFormat, Rgb, RgbImage, RgbaImage};
use toolgate_files::{Error, Image, ImageLimits, Job, NoteKind, Output, Task, run};

use crate::support::{assert_fails, inspect, job};

pub fn sample(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
    let noise = |x: u32, y: u32| Rgb([7919, 104_729, 1_299_709].map(|prime| ((x * 31 + y * y) % prime * 97) as u8));
    encoded(RgbImage::from_fn(width, height, noise).into(), format)
}

fn encoded(pixels: DynamicImage, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    pixels.write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn fit(bytes: &[u8], limits: ImageLimits) -> Result<Image, Error> {
    match run(&Job { task: Task::FitImage(limits), ..job("", bytes) }, bytes)? {
        Output::Images(mut images) => Ok(images.remove(0)),
        other => panic!("{other:?}"),
    }
}

#[test]
fn an_image_that_fits_is_untouched() {
    let png = sample(40, 20, ImageFormat::Png);
    let image = fit(&png, ImageLimits::default()).unwrap();
    assert_eq!((image.changed, image.bytes), (false, png));
}

#[test]
fn every_format_converts_and_keeps_its_shape() {
    for format in [ImageFormat::Png, ImageFormat::Gif, ImageFormat::WebP, ImageFormat::Bmp, ImageFormat::Tiff] {
        let image = fit(&sample(40, 20, format), ImageLimits { max_side: 30, ..Default::default() }).unwrap();
        assert_eq!((image.media_type.as_str(), image.notes.len()), ("image/png", 0));
        assert_eq!(inspect(&image.bytes).unwrap().dimensions, Some((30, 15)));
    }
}

#[test]
fn pixel_and_byte_limits_are_met_or_reported() {
    let png = sample(200, 100, ImageFormat::Png);
    let image = fit(&png, ImageLimits { max_pixels: 5000, ..Default::default() }).unwrap();
    assert_eq!((image.width, image.height), (100, 50));
    assert!(fit(&png, ImageLimits { max_bytes: 4000, ..Default::default() }).unwrap().bytes.len() <= 4000);
    assert_fails(fit(&png, ImageLimits { max_bytes: 10, ..Default::default() }), "10 bytes");
}

#[test]
fn a_photograph_is_turned_upright() {
    let mut jpeg = Vec::new();
    let mut encoder = JpegEncoder::new(&mut jpeg);
    // One tag: orientation 6, a quarter turn clockwise.
    encoder.set_exif_metadata(b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0".to_vec()).unwrap();
    encoder.encode_image(&RgbImage::from_fn(32, 16, |x, _| Rgb([if x < 16 { 0 } else { 255 }; 3]))).unwrap();
    assert!(inspect(&jpeg).unwrap().rotated);
    let upright = image::load_from_memory(&fit(&jpeg, ImageLimits::default()).unwrap().bytes).unwrap().to_luma8();
    assert_eq!(upright.dimensions(), (16, 32));
    assert!(upright[(8, 4)].0[0] < 20 && upright[(8, 28)].0[0] > 235);
}

#[test]
fn a_clear_ground_turns_white_in_a_jpeg() {
    let limits = ImageLimits { media_types: vec!["image/jpeg".to_owned()], ..Default::default() };
    let image = fit(&encoded(RgbaImage::new(8, 8).into(), ImageFormat::Png), limits).unwrap();
    assert_eq!(image::load_from_memory(&image.bytes).unwrap().to_luma8()[(4, 4)].0, [255]);
}

#[test]
fn dropped_frames_are_noted() {
    let mut gif = Vec::new();
    GifEncoder::new(&mut gif).encode_frames([(); 2].map(|()| Frame::new(RgbaImage::new(4, 4)))).unwrap();
    assert_eq!(fit(&gif, ImageLimits::default()).unwrap().notes[0].kind, NoteKind::LaterFrames);
}

#[test]
fn cut_off_and_vast_images_are_refused() {
    for format in [ImageFormat::Png, ImageFormat::Jpeg] {
        let bytes = sample(64, 64, format);
        assert_fails(inspect(&bytes[..bytes.len() * 3 / 4]), "corrupt");
    }
    let mut gif = sample(4, 4, ImageFormat::Gif);
    gif[6..10].fill(0xFF);
    assert_fails(inspect(&gif), "65535×65535 pixels");
}
