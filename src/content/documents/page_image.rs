//! Renders one page of a PDF file as a picture, for a vision model to read.

use hayro::hayro_interpret::InterpreterSettings;
use hayro::hayro_syntax::Pdf;
use hayro::vello_cpu::color::palette::css::WHITE;
use hayro::{PixmapSettings, RenderCache, RenderSettings, render};

use crate::error::ContentError;

/// Length of the picture's longer side. On A4 that is 131 dots an inch, at which small print is still legible.
const LONG_SIDE_PIXELS: f32 = 1536.0;
/// A page with fewer pixels than this that differ from its paper is blank. A model would invent text for it.
const MIN_INK_PIXELS: usize = 100;
/// Difference in brightness, out of 255, between paper and ink.
const MIN_INK_CONTRAST: u8 = 48;

/// Returns the 1-based page as a PNG file, or `None` if it is blank.
pub fn page_image(bytes: &[u8], number: usize) -> Result<Option<Vec<u8>>, ContentError> {
    let pdf = Pdf::new(bytes.to_vec()).map_err(|error| ContentError::damaged(format!("{error:?}")))?;
    let page = pdf.pages().get(number.wrapping_sub(1));
    let page = page.ok_or_else(|| ContentError::Damaged(format!("page {number} cannot be found")))?;
    let (width, height) = page.render_dimensions();
    let scale = LONG_SIDE_PIXELS / width.max(height);
    let settings = PixmapSettings { x_scale: scale, y_scale: scale, bg_color: WHITE };
    let picture =
        render(page, &RenderCache::new(), &InterpreterSettings::default(), &RenderSettings::default(), &settings);

    let mut histogram = [0_usize; 256];
    for pixel in picture.data() {
        histogram[usize::from(pixel.r.min(pixel.g).min(pixel.b))] += 1;
    }
    let count = |brightness: u8| histogram[usize::from(brightness)];
    let paper = (0..=u8::MAX).max_by_key(|&brightness| count(brightness)).unwrap_or(u8::MAX);
    let ink: usize = (0..=u8::MAX).filter(|it| it.abs_diff(paper) >= MIN_INK_CONTRAST).map(count).sum();
    (ink >= MIN_INK_PIXELS).then(|| picture.into_png().map_err(ContentError::damaged)).transpose()
}
