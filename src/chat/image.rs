//! An image in a message: the bytes of its file, checked against the limits and decoded only on demand.

use std::fmt;
use std::io::{Cursor, Read};
use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT};
use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbImage, RgbaImage};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Maximum number of images in one request.
pub const MAX_IMAGES: usize = 32;

/// Maximum size of the decoded pixels, which only an image with 16 bits to a channel reaches before the pixel limit.
const MAX_DECODED_BYTES: u64 = 512_000_000;
const JPEG_QUALITY: u8 = 90;
/// The extensions of images, including those that claw can only name.
const EXTENSIONS: [&str; 13] =
    ["png", "jpg", "jpeg", "jpe", "jfif", "webp", "gif", "heic", "heif", "avif", "bmp", "tif", "tiff"];

/// A PNG, JPEG, WebP or GIF file. Clones share the bytes, and it is serialized as a data URL.
#[derive(Clone)]
pub struct Image(Arc<File>);

struct File {
    bytes: Vec<u8>,
    hash: blake3::Hash,
    format: ImageFormat,
    size: (u32, u32),
}

/// Why an image cannot be used. The message follows the image's name, as in "photo.heic is a HEIC image, ...".
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum ImageError {
    #[error("is not a PNG, JPEG, WebP or GIF image")]
    NotAnImage,
    #[error("is in the {0} format, which claw does not read; save it as JPEG or PNG")]
    Unsupported(&'static str),
    #[error("is over the limit of {} MB for an image; save a smaller copy", Image::MAX_BYTES / 1_000_000)]
    TooManyBytes,
    #[error("has {0} by {1} pixels, which is too many (the limit is {limit} million); save a smaller copy", limit = Image::MAX_PIXELS / 1_000_000)]
    TooManyPixels(u32, u32),
    #[error("is a damaged image ({0}); save it again")]
    Damaged(String),
    #[error("is an address, and claw fetches none; send the image itself, as data:image/png;base64,...")]
    Address,
    #[error("is not valid base64; send the image's bytes in base64")]
    NotBase64,
    #[error("cannot be read: {0}")]
    Unreadable(String),
}

impl Image {
    pub const MAX_BYTES: usize = 40_000_000;
    pub const MAX_PIXELS: u64 = 120_000_000;
    /// Number of tokens to set aside for an image before a model has counted them.
    pub const ESTIMATED_TOKENS: usize = 1200;

    /// Checks the format and the limits from the file's header, without decoding it.
    pub fn new(bytes: impl Into<Vec<u8>>) -> Result<Self, ImageError> {
        let bytes = bytes.into();
        let format = format_of(&bytes)?;
        if bytes.len() > Self::MAX_BYTES {
            return Err(ImageError::TooManyBytes);
        }
        let mut decoder = decoder(&bytes, format)?;
        let (width, height) = decoder.dimensions();
        if width == 0 || height == 0 {
            return Err(ImageError::Damaged("it has no pixels".into()));
        }
        if u64::from(width) * u64::from(height) > Self::MAX_PIXELS || decoder.total_bytes() > MAX_DECODED_BYTES {
            return Err(ImageError::TooManyPixels(width, height));
        }
        let size = if is_on_its_side(orientation(&mut decoder)) { (height, width) } else { (width, height) };
        drop(decoder);
        Ok(Self(Arc::new(File { hash: blake3::hash(&bytes), bytes, format, size })))
    }

    /// Reads an image, and stops reading once it is over the limit.
    pub fn read(source: impl Read) -> Result<Self, ImageError> {
        let mut bytes = Vec::new();
        source.take(Self::MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        Self::new(bytes)
    }

    pub fn open(path: &Path) -> Result<Self, ImageError> {
        Self::read(std::fs::File::open(path).map_err(unreadable)?)
    }

    /// Reads a data URL or bare base64. The format comes from the bytes, since clients often declare the wrong one.
    pub fn from_base64(text: &str) -> Result<Self, ImageError> {
        let data = match text.trim_start().split_once(':') {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("data") => {
                rest.split_once(',').ok_or(ImageError::NotBase64)?.1
            }
            Some(_) => return Err(ImageError::Address),
            None => text,
        };
        // Programs such as `base64` break their output into lines.
        let data: String = data.split_ascii_whitespace().collect();
        let bytes = STANDARD_PAD_INDIFFERENT.decode(&data).or_else(|_| URL_SAFE_PAD_INDIFFERENT.decode(&data));
        Self::new(bytes.map_err(|_| ImageError::NotBase64)?)
    }

    /// Encodes rows of RGB pixels as a PNG.
    pub fn from_rgb(width: u32, height: u32, pixels: Vec<u8>) -> Result<Self, ImageError> {
        let pixels = RgbImage::from_raw(width, height, pixels);
        let pixels = pixels.ok_or_else(|| ImageError::Damaged("it has too few pixels for its size".into()))?;
        let mut bytes = Vec::new();
        pixels.write_to(&mut Cursor::new(&mut bytes), ImageFormat::Png).map_err(damaged)?;
        Self::new(bytes)
    }

    /// True if the path has the extension of an image, even of one that [`Image::new`] would refuse by its name.
    pub fn has_extension(path: &Path) -> bool {
        path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
    }

    /// True if the bytes start as an image does, even one that [`Image::new`] would refuse by its name.
    pub fn has_signature(bytes: &[u8]) -> bool {
        format_of(bytes) != Err(ImageError::NotAnImage)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    pub fn hash(&self) -> blake3::Hash {
        self.0.hash
    }

    pub fn media_type(&self) -> &'static str {
        self.0.format.to_mime_type()
    }

    /// Returns the width and height of the upright image.
    pub fn size(&self) -> (u32, u32) {
        self.0.size
    }

    pub fn to_base64(&self) -> String {
        STANDARD.encode(self.bytes())
    }

    pub fn to_data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type(), self.to_base64())
    }

    /// Decodes the image, or an animation's first frame, as a viewer shows it: upright and opaque.
    pub fn pixels(&self) -> Result<RgbImage, ImageError> {
        self.pixels_within(u32::MAX)
    }

    /// Does what [`Image::pixels`] does, and scales the result down until no side is longer than `max_side`.
    pub fn pixels_within(&self, max_side: u32) -> Result<RgbImage, ImageError> {
        let mut decoder = decoder(self.bytes(), self.0.format)?;
        let orientation = orientation(&mut decoder);
        let mut image = DynamicImage::from_decoder(decoder).map_err(damaged)?;
        if image.color().has_alpha() {
            image = opaque(image.into_rgba8()).into();
        }
        if image.width().max(image.height()) > max_side {
            image = image.thumbnail(max_side, max_side);
        }
        image.apply_orientation(orientation);
        Ok(image.into_rgb8())
    }

    /// Returns a copy of [`Image::pixels_within`] with no metadata, such as the place where a photo was taken. It is a
    /// PNG if this image is lossless and the PNG has at most `max_png_bytes`, and otherwise a JPEG.
    pub fn reduced(&self, max_side: u32, max_png_bytes: usize) -> Result<Self, ImageError> {
        let pixels = self.pixels_within(max_side)?;
        let mut bytes = Vec::new();
        if matches!(self.0.format, ImageFormat::Png | ImageFormat::Gif) {
            pixels.write_to(&mut Cursor::new(&mut bytes), ImageFormat::Png).map_err(damaged)?;
        }
        if bytes.is_empty() || bytes.len() > max_png_bytes {
            bytes.clear();
            pixels.write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY)).map_err(damaged)?;
        }
        Self::new(bytes)
    }
}

fn format_of(bytes: &[u8]) -> Result<ImageFormat, ImageError> {
    let name = match (image::guess_format(bytes), bytes.get(4..12)) {
        (Ok(format @ (ImageFormat::Png | ImageFormat::Jpeg | ImageFormat::WebP | ImageFormat::Gif)), _) => {
            return Ok(format);
        }
        (_, Some(b"ftypavif" | b"ftypavis")) => "AVIF",
        (_, Some(b"ftypheic" | b"ftypheix" | b"ftyphevc" | b"ftypheim" | b"ftypheis" | b"ftypmif1" | b"ftypmsf1")) => {
            "HEIC"
        }
        (_, Some(b"JXL \r\n\x87\n")) => "JPEG XL",
        (Ok(ImageFormat::Tiff), _) => "TIFF",
        // Text can start with the same two letters, but has no zeros where a BMP's header does.
        (Ok(ImageFormat::Bmp), Some([_, _, 0, 0, 0, 0, ..])) => "BMP",
        _ => return Err(ImageError::NotAnImage),
    };
    Err(ImageError::Unsupported(name))
}

fn decoder(bytes: &[u8], format: ImageFormat) -> Result<impl ImageDecoder, ImageError> {
    ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(damaged)
}

/// Returns the EXIF orientation. Viewers ignore damaged metadata, and so does this.
fn orientation(decoder: &mut impl ImageDecoder) -> Orientation {
    decoder.orientation().unwrap_or(Orientation::NoTransforms)
}

fn is_on_its_side(orientation: Orientation) -> bool {
    use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
    matches!(orientation, Rotate90 | Rotate90FlipH | Rotate270 | Rotate270FlipH)
}

/// Lays the image over white, or over black if most of its outlines are light, as those of text for a dark page are.
fn opaque(image: RgbaImage) -> RgbImage {
    let (width, height) = image.dimensions();
    let mut bytes = image.into_raw();
    let is_visible = |pixel: &[u8; 4]| pixel[3] >= 128;
    let edges = bytes.as_chunks().0.windows(2).filter(|pair| is_visible(&pair[0]) != is_visible(&pair[1]));
    let outlines = edges.map(|pair| if is_visible(&pair[0]) { pair[0] } else { pair[1] });
    let luma = |[red, green, blue, _]: [u8; 4]| (3 * u32::from(red) + 6 * u32::from(green) + u32::from(blue)) / 10;
    let light_lead: i64 = outlines.map(|pixel| if luma(pixel) > 180 { 1 } else { -1 }).sum();
    let background = if light_lead > 0 { 0 } else { 255 };

    // The result takes the place of the source, since a large image needs hundreds of megabytes.
    let count = bytes.len() / 4;
    for index in 0..count {
        let alpha = u32::from(bytes[4 * index + 3]);
        for channel in 0..3 {
            let color = u32::from(bytes[4 * index + channel]);
            bytes[3 * index + channel] = ((color * alpha + background * (255 - alpha) + 127) / 255) as u8;
        }
    }
    bytes.truncate(3 * count);
    RgbImage::from_raw(width, height, bytes).expect("three bytes remain of each pixel")
}

fn damaged(error: image::ImageError) -> ImageError {
    ImageError::Damaged(format!("{:.200}", error.to_string().trim()))
}

fn unreadable(error: std::io::Error) -> ImageError {
    ImageError::Unreadable(error.to_string())
}

impl PartialEq for Image {
    fn eq(&self, other: &Self) -> bool {
        self.hash() == other.hash()
    }
}

impl Eq for Image {}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (width, height) = self.size();
        write!(f, "Image({} {width}x{height} {:.8})", self.media_type(), self.hash().to_hex().as_str())
    }
}

impl Serialize for Image {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_data_url())
    }
}

impl<'de> Deserialize<'de> for Image {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        Self::from_base64(&text).map_err(|error| serde::de::Error::custom(format!("the image {error}")))
    }
}

#[cfg(test)]
#[path = "image_tests.rs"]
mod tests;
