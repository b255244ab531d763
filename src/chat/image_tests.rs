use image::{ImageEncoder, Rgb, Rgba};

use super::*;

fn encoded(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Vec::new();
    image.into().write_to(&mut Cursor::new(&mut bytes), format).unwrap();
    bytes
}

/// Returns a picture of 32 by 16 pixels whose left half is black and whose right half is white.
fn halves() -> RgbImage {
    RgbImage::from_fn(32, 16, |x, _| Rgb([if x < 16 { 0 } else { 255 }; 3]))
}

const FORMATS: [ImageFormat; 4] = [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::WebP, ImageFormat::Gif];

#[test]
fn every_format_gives_the_same_picture() {
    for format in FORMATS {
        let image = Image::new(encoded(halves(), format)).unwrap();
        assert_eq!((image.size(), image.media_type()), ((32, 16), format.to_mime_type()));
        let pixels = image.pixels().unwrap();
        assert!(pixels[(4, 8)][0] < 10 && pixels[(28, 8)][0] > 245, "{format:?}");
    }
}

#[test]
fn a_photo_taken_upright_is_turned_and_its_copy_has_no_metadata() {
    // A TIFF header, and one entry: orientation 6, a quarter turn clockwise.
    let exif = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
    let mut bytes = Vec::new();
    let mut encoder = JpegEncoder::new(&mut bytes);
    encoder.set_exif_metadata(exif.to_vec()).unwrap();
    halves().write_with_encoder(encoder).unwrap();
    let photo = Image::new(bytes).unwrap();
    let pixels = photo.pixels().unwrap();
    assert_eq!((photo.size(), pixels.dimensions()), ((16, 32), (16, 32)));
    assert!(pixels[(8, 4)][0] < 10 && pixels[(8, 28)][0] > 245);

    let copy = photo.reduced(16, usize::MAX).unwrap();
    assert_eq!(copy.size(), (8, 16));
    assert!(!copy.bytes().windows(4).any(|it| it == b"Exif"));
}

#[test]
fn dark_and_light_strokes_on_a_transparent_background_stay_visible() {
    for (ink, paper) in [(0, 255), (255, 0)] {
        let strokes = RgbaImage::from_fn(9, 3, |x, _| Rgba([ink, ink, ink, if x % 3 == 1 { 255 } else { 0 }]));
        let pixels = Image::new(encoded(strokes, ImageFormat::Png)).unwrap().pixels().unwrap();
        assert_eq!((pixels[(7, 2)], pixels[(8, 2)]), (Rgb([ink; 3]), Rgb([paper; 3])));
    }
}

#[test]
fn a_thin_image_keeps_a_pixel_when_it_is_scaled_down() {
    let line = Image::from_rgb(500, 1, vec![0; 1500]).unwrap();
    assert_eq!(line.pixels_within(10).unwrap().dimensions(), (10, 1));
}

#[test]
fn too_many_pixels_are_refused_from_the_header() {
    let mut bytes = encoded(halves(), ImageFormat::Gif);
    bytes[6..10].copy_from_slice(&[0x30, 0x75, 0x20, 0x4e]);
    assert_eq!(Image::new(bytes), Err(ImageError::TooManyPixels(30_000, 20_000)));
}

#[test]
fn other_formats_are_named() {
    assert_eq!(Image::new(*b"\0\0\0\x18ftypheic\0\0\0\0"), Err(ImageError::Unsupported("HEIC")));
    assert_eq!(Image::new(*b"\0\0\0\x1cftypavif\0\0\0\0"), Err(ImageError::Unsupported("AVIF")));
    assert_eq!(Image::new(*b"BMW sales by month"), Err(ImageError::NotAnImage));
}

#[test]
fn base64_is_read_as_clients_write_it() {
    let image = Image::new(encoded(halves(), ImageFormat::Jpeg)).unwrap();
    let plain = image.to_base64();
    let in_lines = format!("{}\r\n{}\n", &plain[..76], &plain[76..]);
    let url_safe = plain.replace('+', "-").replace('/', "_").replace('=', "");
    for text in [image.to_data_url(), format!("data:image/png;base64,{plain}"), in_lines, url_safe, plain] {
        assert_eq!(Image::from_base64(&text).as_ref(), Ok(&image));
    }
    assert_eq!(Image::from_base64("https://example.com/a.png"), Err(ImageError::Address));
    assert_eq!(Image::from_base64("photo.png"), Err(ImageError::NotBase64));
}

#[test]
fn a_cut_or_changed_file_gives_an_error_or_pixels_of_the_stated_size() {
    for format in FORMATS {
        let whole = encoded(halves(), format);
        for index in (0..whole.len()).step_by(5) {
            let mut changed = whole.clone();
            changed[index] ^= 1;
            for image in [&whole[..index], &changed].into_iter().filter_map(|bytes| Image::new(bytes).ok()) {
                let size = image.pixels().map_or(image.size(), |pixels| pixels.dimensions());
                assert_eq!(size, image.size(), "{format:?} at {index}");
            }
        }
    }
}
