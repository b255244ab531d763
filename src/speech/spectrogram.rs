//! The log-mel spectrogram of one window of audio, as Whisper was trained on.

use std::f64::consts::TAU;
use std::ops::Range;

use rayon::prelude::*;

use crate::{SAMPLE_RATE, vector};

/// Samples from one frame to the next: 10 ms.
pub const HOP: usize = 160;
/// Frames in a window of 30 seconds.
pub const WINDOW_FRAMES: usize = 3000;
pub const FRAMES_PER_SECOND: usize = SAMPLE_RATE / HOP;
/// Decibels in one unit of a spectrogram's values.
pub const DECIBELS: f32 = 40.0;
/// Samples in a frame, which overlaps its neighbours.
const FRAME: usize = 400;
const BINS: usize = FRAME / 2 + 1;
/// The least power, and the orders of magnitude that are kept below a window's greatest.
const LEAST_POWER: f32 = 1e-10;
const DYNAMIC_RANGE: f32 = 8.0;

/// [`WINDOW_FRAMES`] frames, each with one value for each mel band.
pub struct Spectrogram {
    pub values: Vec<f32>,
    pub bands: usize,
    /// The number of frames that have audio. The rest are silence.
    pub frames: usize,
    silence: f32,
}

impl Spectrogram {
    pub fn frame_values(&self, frames: Range<usize>) -> &[f32] {
        &self.values[frames.start * self.bands..frames.end * self.bands]
    }

    /// Replaces the frames from `frames` on by silence.
    pub fn truncate(&mut self, frames: usize) {
        self.frames = self.frames.min(frames);
        self.values[self.frames * self.bands..].fill(self.silence);
    }
}

/// The tables that turn samples into a spectrogram.
pub struct MelFilters {
    /// For each sample in the first half of a frame, its weight in the real and the imaginary part of each bin. The
    /// second half mirrors it. The plain transform takes a few percent of the encoder's time, so there is no FFT.
    basis: Vec<[[f32; BINS]; 2]>,
    /// For each band, its weight on each bin.
    triangles: Vec<[f32; BINS]>,
}

impl MelFilters {
    pub fn new(bands: usize) -> Self {
        let angle = |step: usize| TAU * step as f64 / FRAME as f64;
        let circle: Vec<_> = (0..FRAME).map(|step| angle(step).sin_cos()).collect();
        let weights = |sample: usize| {
            // The middle sample is its own mirror image, and would count twice.
            let hann = (0.5 - 0.5 * angle(sample).cos()) * if sample == FRAME / 2 { 0.5 } else { 1.0 };
            let real = std::array::from_fn(|bin| (hann * circle[bin * sample % FRAME].1) as f32);
            [real, std::array::from_fn(|bin| (hann * circle[bin * sample % FRAME].0) as f32)]
        };
        Self {
            basis: (1..=FRAME / 2).map(weights).collect(),
            triangles: (0..bands).map(|band| triangle(band, bands)).collect(),
        }
    }

    /// Returns the spectrogram of the first 30 seconds of `samples`.
    pub fn apply(&self, samples: &[f32]) -> Spectrogram {
        let (bands, frames) = (self.triangles.len(), samples.len().div_ceil(HOP).min(WINDOW_FRAMES));
        let mut values = vec![LEAST_POWER.log10(); WINDOW_FRAMES * bands];
        values[..frames * bands].par_chunks_mut(bands).enumerate().for_each(|(frame, values)| {
            let power = self.power(samples, frame * HOP);
            for (value, triangle) in values.iter_mut().zip(&self.triangles) {
                *value = vector::dot(triangle, &power).max(LEAST_POWER).log10();
            }
        });
        let floor = (vector::max(&values) - DYNAMIC_RANGE).max(LEAST_POWER.log10());
        let scaled = |value: f32| value.max(floor) * 10.0 / DECIBELS + 1.0;
        values.iter_mut().for_each(|value| *value = scaled(*value));
        Spectrogram { values, bands, frames, silence: scaled(floor) }
    }

    /// Returns the power in each bin, for the frame around `centre`. The audio is mirrored before its start.
    fn power(&self, samples: &[f32], centre: usize) -> [f32; BINS] {
        let sample = |index: usize| samples.get((centre + index).abs_diff(FRAME / 2)).copied().unwrap_or(0.0);
        let (mut real, mut imaginary) = ([0.0; BINS], [0.0; BINS]);
        for (index, [cosines, sines]) in (1..).zip(&self.basis) {
            let (early, late) = (sample(index), sample(FRAME - index));
            vector::add_scaled(&mut real, cosines, early + late);
            vector::add_scaled(&mut imaginary, sines, early - late);
        }
        std::array::from_fn(|bin| real[bin] * real[bin] + imaginary[bin] * imaginary[bin])
    }
}

/// Returns one band's filter, on Slaney's mel scale: linear up to 1 kHz, which is 15 mels, and logarithmic above.
fn triangle(band: usize, bands: usize) -> [f32; BINS] {
    let log_step = 6.4_f64.ln() / 27.0;
    let top = 15.0 + (SAMPLE_RATE as f64 / 2000.0).ln() / log_step;
    let hertz = |mel: f64| 1000.0 * if mel < 15.0 { mel / 15.0 } else { ((mel - 15.0) * log_step).exp() };
    let [low, peak, high] = [band, band + 1, band + 2].map(|edge| hertz(top * edge as f64 / (bands + 1) as f64));
    std::array::from_fn(|bin| {
        let frequency = (bin * SAMPLE_RATE) as f64 / FRAME as f64;
        let height = ((frequency - low) / (peak - low)).min((high - frequency) / (high - peak)).max(0.0);
        (height * 2.0 / (high - low)) as f32
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{noise, tone};

    #[test]
    fn the_power_equals_that_of_a_plain_fourier_transform() {
        let samples = noise(0.1, 1.0);
        let power = MelFilters::new(80).power(&samples, 500);
        for (bin, &actual) in power.iter().enumerate() {
            let term = |index: usize, wave: fn(f64) -> f64| {
                let angle = TAU * index as f64 / FRAME as f64;
                f64::from(samples[300 + index]) * (angle / 2.0).sin().powi(2) * wave(angle * bin as f64)
            };
            let [real, imaginary] = [f64::cos, f64::sin].map(|wave| (0..FRAME).map(|it| term(it, wave)).sum::<f64>());
            assert!((f64::from(actual) - real * real - imaginary * imaginary).abs() < 1e-2, "{bin}");
        }
    }

    #[test]
    fn a_tone_peaks_in_the_band_of_its_pitch() {
        // 80 bands span 45.2 mels, so those at 15 and 35.2 mels are the 27th and the 63rd.
        for (hertz, band) in [(1000.0, 26), (4000.0, 62)] {
            let spectrogram = MelFilters::new(80).apply(&tone(hertz, 1.0, SAMPLE_RATE as u32));
            let frame = spectrogram.frame_values(50..51);
            assert_eq!(frame[band], vector::max(frame), "{hertz}");
        }
    }
}
